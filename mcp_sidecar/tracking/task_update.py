"""One look at a task, the same whichever revision and message it came in."""

import contextlib
from datetime import datetime

from msgspec import Raw, Struct

from mcp_sidecar.protocol import results, views
from mcp_sidecar.protocol.messages import text
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.tracking.exchange import Answer

# A TTL is the server's word, and a call must not stay open for ever on it.
_MAX_SECONDS = 30 * 86400


class TaskUpdate(Struct, gc=False):
    at: float
    status: str | None
    asked: dict[str, str]  # by hashed key, the method of each open request for input
    updated: float = 0  # `lastUpdatedAt`, by the server's clock
    ttl: float | None = None
    answer: Answer | None = None  # how the call ended, where the message tells
    credentials: tuple[str, ...] = ()  # the task id, and those of the stream that a notification came on


def asked_in(input_requests: Raw) -> dict[str, str]:
    return {ref_of(key): method for key, method in results.input_methods(input_requests).items()}


def read_update(task: views.Task, at: float) -> TaskUpdate:
    update = TaskUpdate(at, text(task.status), asked_in(task.input_requests))
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        update.updated = datetime.fromisoformat(task.last_updated_at).timestamp()
    update.ttl = _seconds(task.ttl_ms or task.ttl)
    return update


def _seconds(milliseconds: object) -> float | None:
    if isinstance(milliseconds, int | float) and not isinstance(milliseconds, bool) and milliseconds > 0:
        return min(milliseconds, _MAX_SECONDS * 1000) / 1000
    return None
