"""An OTLP receiver: `python -m benchmarks.collector PORT`. A GET counts and forgets what was posted to its path.

Nothing is decoded until then, so that the collector takes no CPU from the load generator.
"""

import sys
from collections import defaultdict

from aiohttp import web
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_received: defaultdict[str, list[bytes]] = defaultdict(list)


async def _keep(request: web.Request) -> web.Response:
    _received[request.path].append(await request.read())
    return web.Response(content_type="application/x-protobuf")


async def _count(request: web.Request) -> web.Response:
    bodies = _received.pop(request.path, [])
    if request.path.endswith("/logs"):
        logs = (group for body in bodies for group in ExportLogsServiceRequest.FromString(body).resource_logs)
        return web.json_response(sum(len(scope.log_records) for group in logs for scope in group.scope_logs))
    traces = (group for body in bodies for group in ExportTraceServiceRequest.FromString(body).resource_spans)
    return web.json_response(sum(len(scope.spans) for group in traces for scope in group.scope_spans))


if __name__ == "__main__":
    app = web.Application(client_max_size=2**24)
    app.add_routes([web.post("/v1/{signal}", _keep), web.get("/v1/{signal}", _count)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None, shutdown_timeout=1)
