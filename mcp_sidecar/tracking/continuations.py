"""Finds the call that a request continues: a retry with input, a poll of a task, or a redirect followed."""

import hashlib
from collections.abc import Iterable
from itertools import islice

import msgspec

from mcp_sidecar.protocol.messages import Request, read_members, read_value, text
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.exchange import Origin

TASK_METHODS = frozenset({"tasks/get", "tasks/update", "tasks/cancel", "tasks/result"})
MAX_CANDIDATES = 16
_MAX_CANONICAL_BYTES = 65536


def is_retry(request: Request) -> bool:
    params = request.params
    if params.request_state is None and not params.input_responses:
        return False
    return request.method == "tools/call" and bool(params.request_state is not None or answered_keys(request))


def task_key(task_id: str) -> str:
    return f"task:{ref_of(task_id)}"


def request_key(request: Request, origin: Origin, state: object) -> str:
    """The same for every sending of one call by one caller, in one `state`."""
    arguments = request.params.arguments
    # A client may spell the same arguments differently the second time.
    same = (read_value(arguments) or None) if len(arguments) <= _MAX_CANONICAL_BYTES else arguments
    parts = (origin.identity.caller_key, text(request.params.name), state, same)
    return "retry:" + hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


def redirect_key(request: Request, origin: Origin) -> str:
    return request_key(request, origin, ("redirected", request.id))


def continuation_key(request: Request, origin: Origin) -> str | None:
    if request.method in TASK_METHODS:
        task_id = text(request.params.task_id)
        return None if task_id is None else task_key(task_id)
    return request_key(request, origin, request.params.request_state) if is_retry(request) else None


def hashed(keys: Iterable[str]) -> frozenset[str]:
    return frozenset(map(ref_of, keys))


def answered_keys(request: Request) -> frozenset[str]:
    return hashed(read_members(request.params.input_responses))


def likeliest_first(candidates: Iterable[Call], request: Request, origin: Origin) -> list[Call]:
    """Orders the calls that wait under one key."""
    if request.method in TASK_METHODS:
        return _likeliest_task_first(candidates, origin)
    answered = answered_keys(request)
    return sorted(candidates, key=lambda call: (answered.isdisjoint(call.unanswered), call.since))


def _likeliest_task_first(candidates: Iterable[Call], origin: Origin) -> list[Call]:
    session_ref = origin.session_id and ref_of(origin.session_id)  # a server may number tasks afresh in each session
    return sorted(candidates, key=lambda call: (call.facts.session_ref != session_ref, -call.started))


class WaitingCalls:
    def __init__(self) -> None:
        self._by_key: dict[str, dict[str, Call]] = {}

    def add(self, call: Call, key: str) -> None:
        self._by_key.setdefault(key, {})[call.id] = call

    def remove(self, call: Call) -> None:
        if call.key and (calls := self._by_key.get(call.key)):
            calls.pop(call.id, None)
            if not calls:
                del self._by_key[call.key]

    def find(self, key: str, request: Request, origin: Origin) -> Call | None:
        if request.method in TASK_METHODS:
            return self._task_under(key, origin)
        candidates = list(islice(self._by_key.get(key, {}).values(), MAX_CANDIDATES))
        return next(iter(candidates if len(candidates) < 2 else likeliest_first(candidates, request, origin)), None)

    def of_task(self, task_id: str | None, origin: Origin) -> Call | None:
        return None if task_id is None else self._task_under(task_key(task_id), origin)

    def _task_under(self, key: str, origin: Origin) -> Call | None:
        candidates = list(islice(reversed(self._by_key.get(key, {}).values()), MAX_CANDIDATES))
        return next(iter(candidates if len(candidates) < 2 else _likeliest_task_first(candidates, origin)), None)
