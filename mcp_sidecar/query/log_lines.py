"""Finds the events on one line of a collected log, and anything on it that passes for an event without being one."""

import json
import re
from typing import Any

import msgspec

from mcp_sidecar.store.sealed_form import FIELDS, SEALED_START, is_same, read_event

Problem = tuple[str, str]  # its kind and message, as `audit verify` reports them

_BROKEN = ("unreadable", "an event is cut short or broken")
_INSERTED = ("inserted", "this passes for an event, and is not a sealed one")
_EVENT_NAME = (
    r"tool\.(?:started|input_required|resumed|finished|rejected|abandoned|changed)"
    r"|task\.(?:created|input|resumed|finished)|request\.finished|protocol\.initialized|server\.discover"
    r"|session\.ended|catalog\.listed|compat\.finding|sidecar\.(?:started|stopped)"
)
_IS_EVENT_NAME = re.compile(_EVENT_NAME)
_LOOKS_LIKE_AN_EVENT = re.compile(rf'"(?:{_EVENT_NAME})"|"mac"\s*:\s*"[0-9a-f]{{40}}"'.encode())
_ASCII_ESCAPE = re.compile(rb"\\+u00([0-7][0-9a-fA-F])")
# Collectors use these of our names for data of their own, beside the line that they wrap.
_ALSO_COLLECTORS = frozenset(
    {"time", "event", "status", "resource", "kind", "instance", "server", "release", "trace_id", "span_id", "transport"}
)
_DEEPEST = 12


class _Members(list[tuple[str, Any]]):
    """A JSON object that keeps both members of one name."""


def events_in(line: bytes) -> tuple[list[bytes], Problem | None]:
    """The JSON of each event on the line, and what is wrong with the rest of it."""
    return _in_text(line, _DEEPEST)


def _in_text(text: bytes, depth: int) -> tuple[list[bytes], Problem | None]:
    end = text.rfind(b"}") + 1
    # The second start is for a prefix with a brace in it, such as a child's unfinished line on a shared stderr.
    for start in dict.fromkeys((text.find(b"{"), text.find(SEALED_START))):
        if start < 0:
            continue
        candidate = text[start:end]
        around = text[:start] + text[end:]
        if read_event(candidate):
            return [candidate], _problem_in_text(around)
        if _looks_like_an_event(candidate):
            try:
                wrapper = json.loads(candidate.decode(errors="replace"), object_pairs_hook=_Members)
                events, problem = _Wrapper(depth).search(wrapper)
            except (ValueError, RecursionError):
                continue
            return events, problem or _problem_in_text(around if events else text)
    return [], _problem_in_text(text)


def _problem_in_text(text: bytes) -> Problem | None:
    if SEALED_START in text and b'"instance":' in text:
        return _BROKEN
    return _INSERTED if _looks_like_an_event(text) else None


def _looks_like_an_event(text: bytes) -> bool:
    """Also behind JSON's escapes, and in UTF-16, which some readers detect line by line."""
    if b'"' not in text and b"\\" not in text:
        return False
    plain = _ASCII_ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), text.replace(b"\0", b""))
    return _LOOKS_LIKE_AN_EVENT.search(plain.replace(b"\\", b"")) is not None


class _Wrapper:
    """A collector's JSON, which has our line in a field such as `log` or `message`, as text or as an object."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._claims: list[tuple[str, Any]] = []  # what the wrapper itself says under the names of our fields
        self._problem: Problem | None = None

    def search(self, wrapper: _Members) -> tuple[list[bytes], Problem | None]:
        events = self._visit(wrapper, self._depth)
        # A collector may copy fields out of the event. It has no reason to contradict them.
        for event in map(msgspec.json.decode, events if self._claims else ()):
            if not all(is_same(_plain(value), event.get(name)) for name, value in self._claims):
                return events, _INSERTED
        return events, self._problem

    def _visit(self, value: Any, depth: int) -> list[bytes]:
        if not depth:
            raise RecursionError
        if isinstance(value, _Members):
            return self._visit_object(value, depth)
        if isinstance(value, list):
            return [event for item in value for event in self._visit(item, depth - 1)]
        if isinstance(value, str) and "{" in value:
            events, problem = _in_text(value.encode(errors="replace"), depth - 1)
            self._problem = self._problem or problem
            return events
        return []

    def _visit_object(self, members: _Members, depth: int) -> list[bytes]:
        if {"schema", "instance"} <= {name for name, _ in members}:
            text = _encode(members).encode(errors="replace")
            if read_event(text):
                return [text]
            self._problem = _BROKEN  # and it is not searched, because what it holds came from traffic
            return []
        events = []
        claims = []
        for name, value in members:
            inside = self._visit(value, depth - 1)
            events += inside
            if not inside and value is not None and name.casefold() in FIELDS:
                claims.append((name.casefold(), value))
        if any(name == "event" and _IS_EVENT_NAME.fullmatch(str(value)) for name, value in claims):
            self._claims += claims
        elif events:
            self._claims += [claim for claim in claims if claim[0] not in _ALSO_COLLECTORS]
        return events


def _encode(value: Any) -> str:
    if isinstance(value, _Members):
        return "{" + ",".join(f"{_encode(name)}:{_encode(item)}" for name, item in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_encode, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _plain(value: Any) -> Any:
    return json.loads(_encode(value))
