"""The kinds of call: what the client sends, what the server answers, and how the call must be reported.

A call has a serial number, which is in its ids, its arguments and its answers, so no two calls share any of them.
"""

import gzip
import mmap
from typing import NamedTuple

from msgspec.json import encode

from tests.support import messages as m

MOST_CALLS, MOST_STEPS = 2_000_000, 3
JSON, SSE = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}

# By kind, which is also the tool's name: its share of the mix, and its terminal event.
MIX = {
    "plain": (40, ("tool.finished", "success", "ok")),
    "streamed": (15, ("tool.finished", "success", "ok")),
    "in_session": (15, ("tool.finished", "success", "ok")),
    "compressed": (4, ("tool.finished", "success", "ok")),
    "large": (1, ("tool.finished", "success", "ok")),
    "asking": (5, ("tool.finished", "success", "ok")),
    "task": (5, ("tool.finished", "success", "ok")),
    "failing": (5, ("tool.finished", "tool_error", "is_error")),
    "invalid": (5, ("tool.rejected", "invalid_input", "invalid_arguments")),
    "denied": (5, ("tool.rejected", "denied", "unauthenticated")),
}
FAULTY = {
    "reset_at_once": (4, ("tool.finished", "unknown", "upstream_reset")),
    "reset_in_json": (4, ("tool.finished", "unknown", "upstream_reset")),
    "reset_in_stream": (4, ("tool.finished", "unknown", "upstream_reset")),
    "hanging": (2, ("tool.finished", "cancelled", "client_disconnected")),
}
STEPS = {"asking": 2, "task": 3}
# The others are about HTTP.
OVER_STDIO = {kind: MIX[kind] for kind in ("plain", "large", "asking", "task", "failing", "invalid")}
ONE_STEP = {kind: entry for kind, entry in MIX.items() if kind not in STEPS}


class Reply(NamedTuple):
    status: int
    headers: dict
    parts: list  # more than one are sent as chunks


def request(kind, serial, step):
    """The message and its headers."""
    id, arguments = f"{serial}.{step}", {"query": f"q{serial}" + "x" * 100_000 * (kind == "large")}
    headers = {"X-Call": f"{kind} {serial} {step}", "Authorization": f"Bearer token-of-caller-{serial % 1000}"}
    if kind == "in_session":
        session = {"Mcp-Session-Id": f"session-{serial % 500}", "MCP-Protocol-Version": "2025-11-25"}
        return encode(m.old_call(kind, id, arguments=arguments)), headers | session
    headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": kind}
    if kind == "task" and step:
        headers |= {"Mcp-Method": "tasks/get", "Mcp-Name": f"task-{serial}"}
        return encode(m.stateless("tasks/get", id, taskId=f"task-{serial}")), headers
    retry = {"requestState": f"state-{serial}", "inputResponses": m.answers("name")} if step else {}
    return encode(m.call(kind, id, arguments, **retry)), headers


def reply(kind, serial, step):
    id = f"{serial}.{step}"
    message = m.text_result(f"answer {serial}" + "y" * 100_000 * (kind == "large"), id)
    if kind == "denied":
        return Reply(401, {"WWW-Authenticate": "Bearer"}, [b"who is %d?" % serial])
    if kind == "invalid":
        return Reply(400, JSON, [encode(m.error(-32602, "Invalid arguments for tool invalid", id))])
    if kind == "compressed":
        return Reply(200, JSON | {"Content-Encoding": "gzip"}, [gzip.compress(encode(message), 1, mtime=0)])
    if kind in ("streamed", "reset_in_stream"):
        progress = m.notification("notifications/progress", progressToken=serial, progress=1)
        return Reply(200, SSE, [b"data: %b\n\n" % encode(each) for each in (progress, message)])
    if kind == "failing":
        message = m.tool_failure(f"the backend of {serial} is away", id)
    elif kind == "asking" and not step:
        message = m.input_required(id, f"state-{serial}")
    elif kind == "task":
        task = f"task-{serial}"
        message = m.task_status(task, ("working", "completed")[step - 1], id) if step else m.task_created(task, id)
    return Reply(200, JSON, [encode(message)])


class Ledger:
    """How often the server has received each request. It is a mapped file, so it outlives a killed server."""

    def __init__(self, path):
        self.path = path
        with open(path, "a+b") as file:
            file.truncate(MOST_CALLS * MOST_STEPS)
            self._counts = mmap.mmap(file.fileno(), 0)

    def note(self, serial, step):
        self._counts[serial * MOST_STEPS + step] += 1

    def of(self, serial):
        return list(self._counts[serial * MOST_STEPS : (serial + 1) * MOST_STEPS])
