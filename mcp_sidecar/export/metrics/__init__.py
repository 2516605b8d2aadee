"""Prometheus metrics, counted from redacted reports."""

from mcp_sidecar.export.metrics.sink import MetricsSink

__all__ = ["MetricsSink"]
