"""Prometheus metrics, counted from redacted events."""

from mcp_sidecar.export.metrics.sink import MetricsSink

__all__ = ["MetricsSink"]
