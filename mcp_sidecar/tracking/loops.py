"""Follows the calls of each run, to notice a loop and to mark the next try after a rejection.

Paging changes the arguments, and polling that makes progress changes the answer. A loop changes neither.
"""

import zlib
from collections.abc import Hashable
from datetime import datetime, timedelta
from typing import Final

from msgspec import Raw
from msgspec.structs import replace

from mcp_sidecar.counting.runs import LOOP_REPEATS, PAUSE
from mcp_sidecar.model.event import Event
from mcp_sidecar.protocol.results import read_result

# A loop may go round this many different calls.
_REMEMBERED_CALLS: Final = 8
# Up to twice as many are remembered.
_MAX_RUNS: Final = 2000
_REMIND_EVERY: Final = 100
_COMPARED_BYTES: Final = 4096
_PAUSE: Final = timedelta(milliseconds=PAUSE)


class _Run:
    __slots__ = ("answers", "last_call", "rejected_tools", "repeats")

    def __init__(self, time: datetime) -> None:
        # By tool and arguments, the oldest first. Most calls never come again, so an answer is read only once one has.
        self.answers: dict[tuple[str | None, str | None], Hashable] = {}
        self.rejected_tools: tuple[str | None, ...] = ()
        self.repeats = 0
        self.last_call = time


class Loops:
    def __init__(self) -> None:
        self._runs: dict[Hashable, _Run] = {}
        self._older_runs: dict[Hashable, _Run] = {}

    def call_ended(self, event: Event, result: Raw | None) -> Event | None:
        """Sets `repeats` and `after_rejection` on a redacted terminal event. Returns a finding, if one is due."""
        run = self._run_of(event)
        if run is None:
            return None
        if run.rejected_tools or event.outcome == "invalid_input":
            _follow_rejections(run, event)
        call = event.tool, event.arguments_ref
        answer = None
        if call in run.answers and event.arguments_ref:
            answer = event.reason, event.error_ref or _fingerprint(event, result)
            run.repeats = run.repeats + 1 if run.answers.pop(call) in (answer, None) else 0
        else:
            run.repeats = 0
        run.answers[call] = answer
        if len(run.answers) > _REMEMBERED_CALLS:
            del run.answers[next(iter(run.answers))]
        event.repeats = run.repeats or None
        is_due = run.repeats >= LOOP_REPEATS and (run.repeats - LOOP_REPEATS) % _REMIND_EVERY == 0
        return _finding(event) if is_due else None

    def _run_of(self, event: Event) -> _Run | None:
        """None for an anonymous caller over HTTP, who may be any number of agents."""
        key: Hashable = event.run_id or event.session_ref
        if key is None:
            if event.subject is None and event.transport != "stdio":
                return None
            key = event.tenant, event.subject, event.client
        run = self._runs.get(key)
        if run is None:
            if len(self._runs) >= _MAX_RUNS:
                self._older_runs = self._runs
                self._runs = {}
            run = self._older_runs.pop(key) if key in self._older_runs else _Run(event.time)
            self._runs[key] = run
        if event.time - run.last_call > _PAUSE:
            run.answers.clear()
        run.last_call = event.time
        return run


def _follow_rejections(run: _Run, event: Event) -> None:
    if event.outcome in ("denied", "throttled", "protocol_error", "unavailable"):
        return  # nobody looked at its input
    if event.tool in run.rejected_tools:
        event.after_rejection = True
    others = tuple(tool for tool in run.rejected_tools if tool != event.tool)
    run.rejected_tools = (*others[-_REMEMBERED_CALLS:], event.tool) if event.outcome == "invalid_input" else others


def _fingerprint(event: Event, result: Raw | None) -> Hashable:
    """Of what the model sees. A long result is known by its size and its two ends."""
    if result is None:
        return None
    if len(result) > 2 * _COMPARED_BYTES:
        view = memoryview(result)
        return event.result_bytes, zlib.crc32(view[-_COMPARED_BYTES:], zlib.crc32(view[:_COMPARED_BYTES]))
    parts = read_result(result)
    # The size also covers what was left out of a large reply when it was read.
    return event.result_bytes, zlib.crc32(parts.structured_content, zlib.crc32(parts.content))


def _finding(ended: Event) -> Event:
    blank = Event(ended.schema, "compat.finding", ended.time, ended.server, ended.instance)
    about = ("release", "trace_id", "call_id", "run_id", "session_ref", "method", "tool", "known_tool")
    who = ("client", "client_version", "subject", "tenant", "identity")
    detail = f"{ended.repeats} calls in a row repeated earlier ones, and got the same answers"
    return replace(blank, kind="agent_loop", detail=detail, **{name: getattr(ended, name) for name in (*about, *who)})
