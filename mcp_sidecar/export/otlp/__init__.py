"""Spans and events over OTLP, as the standard `OTEL_*` variables ask."""

from mcp_sidecar.export.otlp.environment import Environment
from mcp_sidecar.export.sink import Sink
from mcp_sidecar.model.health import Health
from mcp_sidecar.model.lean_imports import deferring


def otlp_sinks(server: str, instance: str, health: Health) -> list[Sink]:
    environment = Environment()
    destinations = [found for signal in ("traces", "logs") if (found := environment.destination(signal))]
    if not destinations:
        return []

    # Protobuf and the exporter cost megabytes, which only those who export should pay.
    with deferring("google.protobuf.internal.python_message"):  # for where protobuf has no compiled code
        from mcp_sidecar.export.otlp.sink import OtlpSink, resource_of

    resource = resource_of(server, instance, environment.resource_attributes())
    return [OtlpSink(destination, resource, health) for destination in destinations]
