"""structlog, without the libraries that it would load for coloured tracebacks, greenlets and `logging`."""

from mcp_sidecar.model.lean_imports import deferring, without

__all__ = ["structlog"]

with without("rich", "greenlet"), deferring("structlog.stdlib", "structlog.threadlocal"):
    import structlog
