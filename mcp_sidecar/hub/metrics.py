"""The hub's `--admin` port: metrics and probes. It shows servers' names and no other event data."""

from collections import Counter as Tally

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler

from mcp_sidecar.counting.rules import OTHER
from mcp_sidecar.hub.batch import Batch
from mcp_sidecar.hub.evidence.statements import InstanceStatus

_MAX_SERVER_LABELS = 1000


class Metrics:
    def __init__(self) -> None:
        self.is_ready = False
        self._servers: set[str] = set()
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._records = self._counter("records", "Records received, by what became of them.", "server", "result")
        self.refused_batches = self._counter("refused_batches", "Requests that stored nothing.", "status")
        self._instances = self._gauge(
            "instances", "Instances heard from lately that have not stopped.", "server", "state"
        )
        self._missing = self._gauge("missing_records", "Records that instances heard from lately skipped.", "server")
        self._last_checkpoint = self._gauge("last_checkpoint_timestamp_seconds", "When all records were last signed.")
        self._gauge("database_up", "Whether the database answered last time.").set_function(lambda: self.is_ready)

    def app(self) -> web.Application:
        app = web.Application()
        app.router.add_get("/metrics", make_aiohttp_handler(self._registry))
        app.router.add_get("/healthz", _healthy)
        app.router.add_get("/readyz", self._ready)
        return app

    def count(self, batch: Batch) -> None:
        server = self._label(batch.server)
        for result, records in (("stored", batch.stored), ("repeated", batch.repeated), ("refused", batch.refused)):
            self._records.labels(server, result).inc(records)

    def show(self, instances: list[InstanceStatus], last_checkpoint: int) -> None:
        states = Tally((self._label(instance.server), instance.state) for instance in instances)
        missing = Tally[str]()
        for instance in instances:
            missing[self._label(instance.server)] += instance.missing
        for server in self._servers:
            self._missing.labels(server).set(missing[server])
            for state in ("running", "silent"):
                self._instances.labels(server, state).set(states[server, state])
        self._last_checkpoint.set(last_checkpoint / 1000)

    async def _ready(self, _: web.Request) -> web.Response:
        return web.Response(text="ready\n") if self.is_ready else web.Response(text="no database\n", status=503)

    def _label(self, server: str) -> str:
        label = server if server in self._servers or len(self._servers) < _MAX_SERVER_LABELS else OTHER
        self._servers.add(label)
        return label

    def _counter(self, name: str, help: str, *labels: str) -> Counter:
        return Counter(f"mcp_sidecar_hub_{name}", help, labels, registry=self._registry)

    def _gauge(self, name: str, help: str, *labels: str) -> Gauge:
        return Gauge(f"mcp_sidecar_hub_{name}", help, labels, registry=self._registry)


async def _healthy(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")
