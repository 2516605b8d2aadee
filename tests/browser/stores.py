"""Recorded traffic for the browser tests."""

from datetime import timedelta

from tests.audit.records import SUCCESS
from tests.console.traffic import CRASHED, calls, handshakes, many_troubled_tools

TRACE = "0af7651916cd43dd8448eb211c80319c"
KEY_ERROR = CRASHED | {"error_ref": "e0e0e0e0e0e0", "error_summary": "KeyError: <value>"}
NOT_TEXT = {"kind": "first_content_not_text", "detail": "some clients render this as a failure"}


def record_incidents(recorder, now):
    many_troubled_tools(recorder)
    handshakes(recorder, 1, "success", "ok", now - timedelta(hours=9), client="early", protocol_version="2025-11-25")

    for tool in ("draw", "draw", "paint"):
        drawn = recorder.call(time=now - timedelta(hours=9), tool=tool, client="painter", protocol_version="2026-07-28")
        if tool == "draw":
            recorder.emit("compat.finding", now - timedelta(hours=9), **drawn | NOT_TEXT)

    # A call a minute, each by a subject of its own.
    for minute in range(1, 31):
        recorder.call(time=now - timedelta(minutes=minute), tool="tick", subject=f"user-{minute}", tenant="initech")

    # Release 2.0 crashes whenever a call has a cursor.
    earlier = now - timedelta(minutes=40)
    later = now - timedelta(minutes=35)
    calls(recorder, 100, time=earlier, tool="paged", release="1.0", tenant="acme", arguments={"q": "string(1)"})
    calls(recorder, 60, time=later, tool="paged", release="2.0", tenant="acme", arguments={"q": "string(1)"})
    calls(recorder, 40, KEY_ERROR, later, tool="paged", release="2.0", tenant="acme", arguments={"cursor": "string(1)"})

    # One run of 150 calls in one trace, which ends in a loop.
    for number in range(150):
        ids = {"trace_id": TRACE, "span_id": f"a{number:015x}", "parent_span_id": f"b{number:015x}", "run_id": "long"}
        ending = SUCCESS | ({"repeats": number - 100} if number > 120 else {})
        recorder.call(ending, later + timedelta(seconds=number), tool="step", subject=f"step-{number}", **ids)
