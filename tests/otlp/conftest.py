import contextlib
import os
from datetime import UTC, datetime

import msgspec
import pytest

from mcp_sidecar.export.otlp import otlp_sinks
from mcp_sidecar.model.entry import Entry, Span
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.model.trace import TraceContext
from tests.support.otlp import OtlpReceiver

TRACE, SPAN, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "53995c3f42cd8ad8", "00f067aa0ba902b7"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """Sets variables, on top of an environment without any OTEL_* of its own."""
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)

    def set_variables(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_variables


@pytest.fixture
def collector():
    with OtlpReceiver() as receiver:
        yield receiver


@pytest.fixture
def health():
    return Health()


@pytest.fixture
def export(environment, health):
    """Hands entries to new sinks, and closes them."""

    def run(variables, *entries):
        environment(variables)
        with contextlib.ExitStack() as opened:
            for sink in otlp_sinks("orders", "pod-1", health):
                opened.callback(sink.close, 30)
                sink.accept(entries)

    return run


@pytest.fixture
def entry():
    """Makes the entry of a successful call, with these fields changed."""

    def make(*, spanned=True, context=(), **fields):
        usual = {
            "event": "tool.finished",
            "time": datetime(2026, 8, 1, 12, 0, 0, 250001, UTC),
            "trace_id": TRACE,
            "span_id": SPAN,
            "method": "tools/call",
            "tool": "search",
            "transport": "http",
            "outcome": "success",
            "reason": "ok",
            "http_status": 200,
        }
        event = Event(schema=1, server="orders", instance="pod-1", **usual | fields)
        place = {"trace_id": TRACE, "span_id": SPAN, "parent_id": PARENT, "sampled": True} | dict(context)
        span = Span(TraceContext(**place), 1785585600.0, 1785585600.25, "10.1.2.3") if spanned else None
        return Entry(event, span, line=msgspec.json.encode(event))

    return make
