"""nginx and Envoy, each with one worker."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.canned import RESULT
from benchmarks.rig import TOOLS, Program, free_port

ENVOY_SPAN_BATCH = 512

_NGINX = """
user root; daemon off; master_process off; pid {name}.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log off; keepalive_requests 1000000000; default_type application/json;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    {upstream}
    server {{ listen 127.0.0.1:{port}; location / {{ {action} }} }}
}}
"""


def canned_nginx(folder: Path) -> Program:
    """Answers every request with one result of about 600 bytes, under the id in its X-Id header."""
    reply = f'{{"jsonrpc":"2.0","id":$http_x_id,"result":{json.dumps(RESULT)}}}'
    return _nginx("upstream", folder, "", f"return 200 '{reply}';", measured=False)


def nginx(folder: Path, upstream: int) -> Program:
    pool = f"upstream mcp {{ server 127.0.0.1:{upstream}; keepalive 64; keepalive_requests 1000000000; }}"
    action = 'proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;'
    return _nginx("nginx", folder, pool, action, measured=True)


def _nginx(name: str, folder: Path, upstream: str, action: str, measured: bool) -> Program:
    port, config = free_port(), folder / f"{name}.conf"
    config.write_text(_NGINX.format(name=name, port=port, upstream=upstream, action=action))
    command = [TOOLS / "bin/nginx", "-e", "stderr", "-p", folder, "-c", config]
    return Program(name, command, folder, port, measured=measured)


@contextlib.contextmanager
def envoy(folder: Path, upstream: int, collector: int) -> Iterator[Program]:
    """With its MCP filter, a span for every call and a JSON access log."""
    port, config, log = free_port(), folder / "envoy.json", folder / "envoy.log"
    batching = {"name": "batching", "static_layer": {"tracing.opentelemetry.min_flush_spans": ENVOY_SPAN_BATCH}}
    listener = {"address": _address(port), "filter_chains": [{"filters": [_connection_manager(collector, log)]}]}
    resources = {"listeners": [listener], "clusters": [_cluster("mcp", upstream), _cluster("collector", collector)]}
    config.write_text(json.dumps({"layered_runtime": {"layers": [batching]}, "static_resources": resources}))
    command = [TOOLS / "peers/bin/envoy", "-c", config, "--concurrency", 1, "--disable-hot-restart", "-l", "warn"]
    with Program("envoy", command, folder, port) as program:
        yield program
    log.unlink()


def _connection_manager(collector: int, log: Path) -> dict[str, Any]:
    host = {"name": "all", "domains": ["*"], "routes": [{"match": {"prefix": "/"}, "route": {"cluster": "mcp"}}]}
    export = {"uri": f"http://127.0.0.1:{collector}/v1/traces", "cluster": "collector", "timeout": "10s"}
    line = {
        "time": "%START_TIME%",
        "duration": "%DURATION%",
        "mcp": "%DYNAMIC_METADATA(envoy.filters.http.mcp)%",
        "trace": "%TRACE_ID%",
        "status": "%RESPONSE_CODE%",
    }
    tracer = _extension(
        "envoy.tracers.opentelemetry",
        "config.trace.v3.OpenTelemetryConfig",
        service_name="envoy",
        http_service={"http_uri": export},
    )
    return _extension(
        "envoy.filters.network.http_connection_manager",
        "extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="mcp",
        route_config={"virtual_hosts": [host]},
        http_filters=[
            _extension("envoy.filters.http.mcp", "extensions.filters.http.mcp.v3.Mcp", propagate_trace_context={}),
            _extension("envoy.filters.http.router", "extensions.filters.http.router.v3.Router"),
        ],
        tracing={"provider": tracer},
        access_log=[
            _extension(
                "envoy.access_loggers.file",
                "extensions.access_loggers.file.v3.FileAccessLog",
                path=str(log),
                log_format={"json_format": line},
            )
        ],
    )


def _extension(name: str, message: str, **settings: Any) -> dict[str, Any]:
    return {"name": name, "typed_config": {"@type": f"type.googleapis.com/envoy.{message}", **settings}}


def _cluster(name: str, port: int) -> dict[str, Any]:
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": _address(port)}}]}]
    return {"name": name, "type": "STATIC", "load_assignment": {"cluster_name": name, "endpoints": endpoints}}


def _address(port: int) -> dict[str, Any]:
    return {"socket_address": {"address": "127.0.0.1", "port_value": port}}
