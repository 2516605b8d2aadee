"""One look at a task, the same whichever revision and message it came in."""

import contextlib
from datetime import datetime

from msgspec import Raw, Struct

from mcp_sidecar.protocol.messages import text
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.results import Task, input_methods
from mcp_sidecar.tracking.exchange import Answer

# A TTL is the server's word, and a call must not stay open for ever on it.
_MAX_TTL_SECONDS = 30 * 86400


class TaskNews(Struct, gc=False):
    task_id: str
    at: float
    status: str | None
    asked: dict[str, str]  # by hashed key, the method of each open request for input
    updated: float = 0  # by the server's clock
    ttl: float | None = None
    answer: Answer | None = None  # how the call ended, where the message tells
    credentials: tuple[str, ...] = ()  # of the stream that a notification came on


def asked_in(input_requests: Raw) -> dict[str, str]:
    return {ref_of(key): method for key, method in input_methods(input_requests).items()}


def news_of(task: Task, task_id: str, at: float) -> TaskNews:
    news = TaskNews(task_id, at, text(task.status), asked_in(task.input_requests))
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        news.updated = datetime.fromisoformat(task.last_updated_at).timestamp()
    ttl_ms = task.ttl_ms or task.ttl
    if type(ttl_ms) in (int, float) and ttl_ms > 0:
        news.ttl = min(ttl_ms, _MAX_TTL_SECONDS * 1000) / 1000
    return news
