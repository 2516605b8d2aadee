"""Prometheus metrics, counted from redacted reports."""

from mcp_sidecar.sinks.metrics.sink import MetricsSink

__all__ = ["MetricsSink"]
