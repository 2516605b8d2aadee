"""The keys by which a request finds the call that it continues: a retry, a poll, or a redirect followed."""

import hashlib
import hmac
from collections.abc import Iterable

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
    if request.method != "tools/call":
        return False
    return params.request_state is not None or bool(params.input_responses and answered_keys(request))


def answered_keys(request: Request) -> frozenset[str]:
    return frozenset(map(ref_of, read_members(request.params.input_responses)))


def task_key(task_id: str) -> str:
    return f"task:{ref_of(task_id)}"


def request_digest(request: Request, origin: Origin, state: object) -> str:
    """The same for every sending of one call by one caller, in one `state`. It is not keyed, so it is never stored."""
    arguments = request.params.arguments
    # A client may spell the same arguments differently the second time.
    canonical = (read_value(arguments) or None) if len(arguments) <= _MAX_CANONICAL_BYTES else arguments
    parts = (origin.identity.caller_key, text(request.params.name), state, canonical)
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


class ContinuationKeys:
    """Keys are stored, so nobody without `secret` may be able to confirm a guess at the arguments from one.

    `secret` is None where replicas share calls but no key. Only 16 bits of a key then depend on the arguments.
    """

    def __init__(self, secret: bytes | None) -> None:
        self._secret = secret

    def for_retry(self, request: Request, origin: Origin, state: object) -> str:
        digest = request_digest(request, origin, state)
        if self._secret is None:
            return f"retry:{ref_of(f'{origin.identity.caller_key} {text(request.params.name)}')}-{digest[:4]}"
        return "retry:" + hmac.digest(self._secret, f"retry\0{digest}".encode(), "sha256")[:16].hex()

    def for_redirect(self, request: Request, origin: Origin) -> str:
        return self.for_retry(request, origin, ("redirected", request.id))

    def to_look_up(self, request: Request, origin: Origin) -> list[str]:
        """The keys under which the call that `request` continues may be waiting."""
        if request.method in TASK_METHODS:
            task_id = text(request.params.task_id)
            return [] if task_id is None else [task_key(task_id)]
        if not is_retry(request):
            return [self.for_redirect(request, origin)]
        state = request.params.request_state
        # Version 0.1 saved its waiting calls under the plain digest.
        return [self.for_retry(request, origin, state), f"retry:{request_digest(request, origin, state)}"]


def likeliest_first(candidates: Iterable[Call], request: Request, origin: Origin) -> list[Call]:
    """Orders the calls that wait under one key."""
    if request.method in TASK_METHODS:
        return likeliest_task_first(candidates, origin)
    answered = answered_keys(request)
    return sorted(candidates, key=lambda call: (answered.isdisjoint(call.unanswered), call.since))


def likeliest_task_first(candidates: Iterable[Call], origin: Origin) -> list[Call]:
    session_ref = origin.session_id and ref_of(origin.session_id)  # a server may number tasks afresh in each session
    return sorted(candidates, key=lambda call: (call.first_event.session_ref != session_ref, -call.started))
