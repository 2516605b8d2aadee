"""The sidecar's account of itself, as readings."""

from collections.abc import Iterator

from mcp_sidecar import __version__
from mcp_sidecar.export.metrics import families as f
from mcp_sidecar.export.metrics.series import Reading
from mcp_sidecar.model.health import Health


def read_health(health: Health) -> Iterator[Reading]:
    for family, counts in (
        (f.DROPPED, health.dropped),
        (f.REDACTIONS, health.redactions),
        (f.UNINSPECTED, health.uninspected),
        (f.REFUSED, health.refused),
        (f.UPSTREAM_ERRORS, health.upstream_errors),
        (f.ERRORS, health.errors),
    ):
        # Copied in one step, because other threads go on counting.
        yield from ((family, (label,), count) for label, count in dict(counts).items())
    yield f.STRAY_LINES, (), health.stray_lines
    yield f.CHILD_RESTARTS, (), health.child_restarts
    yield f.CHILDREN, (), health.children
    yield f.CONNECTIONS, (), health.connections
    yield f.BUFFERED, (), health.buffered_bytes
    yield f.BUILD, (__version__,), 1
    if hub := health.hub:
        yield f.HUB_SHIPPED, (), hub.shipped
        yield f.HUB_LAG, (), hub.lag()
