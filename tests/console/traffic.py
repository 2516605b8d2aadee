"""Endings and incidents to record."""

from itertools import count

from tests.audit.records import BAD_INPUT, SUCCESS, ago

CRASHED = {"event": "tool.finished", "outcome": "tool_error", "reason": "crashed"}
UNAVAILABLE = {"event": "tool.finished", "outcome": "unavailable", "reason": "http_503", "http_status": 503}
SIGNED_OUT = {"event": "tool.rejected", "outcome": "denied", "reason": "unauthenticated", "http_status": 401}
GAVE_UP = {"event": "tool.finished", "outcome": "cancelled", "reason": "client_disconnected"}
NO_QUERY = BAD_INPUT | {"violations": [{"path": "query", "keyword": "required"}]}

_numbers = count(1)


def calls(recorder, times, ending=SUCCESS, time=None, **fields):
    for _ in range(times):
        recorder.call(ending, time or ago(seconds=30), **fields)


def handshakes(recorder, times, outcome, reason, time, **fields):
    for _ in range(times):
        number = next(_numbers)
        ids = {"trace_id": f"f{number:031x}", "span_id": f"f{number:015x}"}
        recorder.emit("request.finished", time, method="initialize", outcome=outcome, reason=reason, **ids, **fields)


def change(recorder, tool, time, breaking):
    changes = [{"path": "query", "kind": "required_added" if breaking else "description_changed", "breaking": breaking}]
    recorder.emit("tool.changed", time, tool=tool, changes=changes, breaking=breaking, definition_hash=str(time))


def many_troubled_tools(recorder):
    """Six with a minor share of bad input, and four whose trouble the overview must not lose among them."""
    for number in range(6):
        calls(recorder, 110, NO_QUERY, tool=f"minor_{number}")
        calls(recorder, 300, tool=f"minor_{number}")
    calls(recorder, 100, CRASHED, tool="broken")
    calls(recorder, 40, UNAVAILABLE, tool="unreachable")
    calls(recorder, 50, SIGNED_OUT, tool="locked")
    calls(recorder, 1, NO_QUERY, tool="locked")
    change(recorder, "changed", ago(minutes=3), breaking=True)
    change(recorder, "changed", ago(minutes=2), breaking=False)
    calls(recorder, 30, tool="changed")
