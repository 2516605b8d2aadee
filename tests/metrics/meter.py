"""A metrics sink with a hand-wound clock, fed with events and read back through a scrape."""

from datetime import UTC, datetime

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from mcp_sidecar.export.metrics import MetricsSink
from mcp_sidecar.model.entry import Entry, Snapshot, Span
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.model.trace import TraceContext
from mcp_sidecar.settings import Settings

OPENMETRICS = "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1"
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
WHEN = datetime(2026, 8, 1, tzinfo=UTC)


class Scrape:
    def __init__(self, body):
        # This parser is strict: it refuses repeated series, split families and inconsistent histograms.
        self.all = [sample for family in text_string_to_metric_families(body.decode()) for sample in family.samples]

    def samples(self, name, **labels):
        return [sample for sample in self.all if sample.name == name and labels.items() <= sample.labels.items()]

    def value(self, name, **labels):
        samples = self.samples(name, **labels)
        return sum(sample.value for sample in samples) if samples else None

    def labels(self, name, label):
        return {sample.labels.get(label) for sample in self.samples(name)}


class Meter:
    def __init__(self, **settings):
        self.now, self.health, self.open = 1000.0, Health(), Snapshot({}, {}, 0)
        self.sink = MetricsSink(Settings(**settings), "shop", self.health, lambda: self.open, lambda: self.now)

    def publish(self, name, *, seconds=None, sampled=True, known=True, **fields):
        span = None
        if seconds is not None:
            span = Span(TraceContext(TRACE, SPAN, None, sampled), 64, 64 + seconds)
            fields["exchange_ms"] = seconds * 1000
        event = Event(1, name, WHEN, "shop", "pod", known_tool=None if known else False, **fields)
        self.sink.accept([Entry(event, span)])

    def list(self, *tools, definition_hash="ab12"):
        for tool in tools:
            self.publish("catalog.listed", tool=tool, definition_hash=definition_hash, definition_bytes=300)

    def start(self, tool="search", **fields):
        self.publish("tool.started", tool=tool, method="tools/call", **fields)

    def call(self, tool="search", outcome="success", reason="ok", *, known=True, seconds=0.25, **fields):
        self.start(tool, known=known)
        fields["late_start"] = None if known else True
        rejected = outcome in ("invalid_input", "denied", "protocol_error", "throttled")
        fields |= {"tool": tool, "method": "tools/call", "outcome": outcome, "reason": reason}
        self.publish("tool.rejected" if rejected else "tool.finished", known=known, seconds=seconds, **fields)

    def request(self, method="ping", outcome="success", **fields):
        self.publish("request.finished", seconds=0.25, method=method, outcome=outcome, **fields)

    def scrape(self):
        return Scrape(self.sink.render(OPENMETRICS)[0])
