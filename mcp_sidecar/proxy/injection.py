"""Puts trace context into request bodies, and stops when the server turns out to refuse it."""

import logging
import re
from typing import Final

from msgspec import Struct

from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.bodies import Body
from mcp_sidecar.protocol.messages import Request
from mcp_sidecar.protocol.results import error_in, read_result
from mcp_sidecar.protocol.splice import Edit, trace_context_edits
from mcp_sidecar.protocol.views import Message
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.exchange import Stream

log = logging.getLogger(__name__)

_MOST_COPIED: Final = 65536  # bytes of tracestate and baggage copied into one body, however many requests it holds
_CHECKED_AT_ONCE: Final = frozenset({"initialize", "tools/list", "tools/call"})
_MOST_CHECKED_AT_ONCE: Final = 100  # of each method: by then, the failures are not of our making
_MOST_METHODS: Final = 64
_LONGEST_METHOD: Final = 128
_SEARCHED_BYTES: Final = 4096
_REFUSALS_BEFORE_TRIAL: Final = 3
_UNKNOWN_KEY: Final = re.compile(
    rb"unknown|unrecogni[sz]ed|unexpected|additional|extra|not (?:allowed|permitted)", re.I
)
_OTHER_CAUSE: Final = re.compile(
    rb"argument|tool|input|required|missing|version|session|found|modelcontextprotocol", re.I
)


class Injection(Struct, gc=False):
    """What we did to one request whose answer can show whether the server takes our edit."""

    method: str
    added_key: bytes | None  # None if we left it unedited, as a trial
    is_key_ours: bool = False  # the client cannot have made the server echo that key


class Injector:
    """Stops for good on either of two kinds of evidence. No request is ever resent.

    - An error says that the key which we added is unknown.
    - Edited requests of one method are refused without a cause, an unedited one succeeds, and the next edited one is
      refused again.
    """

    def __init__(self, settings: Settings) -> None:
        self._is_on = settings.inject == "both"
        self.accepted: set[str] = set()  # the methods of which an edited request has succeeded
        self._refusals: dict[str, int] = {}  # by method, how many refusals named no cause
        self._passed_trial: set[str] = set()
        self._checks: dict[str, int] = {}

    def edits(self, body: Body, stream: Stream) -> list[Edit]:
        edits: list[Edit] = []
        for arrival in stream.arrivals if self._is_on else ():
            request = arrival.request
            if not (request.id or request.params.meta) or (self._refusals and self._is_on_trial(request.method)):
                continue
            tracestate = arrival.context.tracestate
            baggage = stream.origin.baggage
            if (tracestate or baggage) and len(f"{tracestate}{baggage}") * len(stream.arrivals) > _MOST_COPIED:
                tracestate = baggage = None
            edits += trace_context_edits(request, body.source, arrival.context.traceparent, tracestate, baggage)
        return edits

    def checks_at_once(self, method: str) -> bool:
        """Whether this answer should be read before the next request is edited. Ask once for each answer."""
        if not self._is_on or method in self.accepted or method not in _CHECKED_AT_ONCE:
            return False
        self._checks[method] = self._checks.get(method, 0) + 1
        return self._checks[method] <= _MOST_CHECKED_AT_ONCE

    def _is_on_trial(self, method: str) -> bool:
        return self._refusals.get(method, 0) >= _REFUSALS_BEFORE_TRIAL and method not in self._passed_trial

    def injection(self, body: Body, request: Request, was_edited: bool) -> Injection | None:
        if (
            not ((self._is_on or was_edited) and request.id)
            or request.meta.traceparent
            or len(request.method) > _LONGEST_METHOD
        ):
            return None
        if not was_edited:
            return Injection(request.method, None) if self._is_on_trial(request.method) else None
        key = b"traceparent" if request.params.meta else b"_meta"
        return Injection(request.method, key, not (body.restoring or key in body.data or b"\\u00" in body.data))

    def is_refusal_of_edit(self, injection: Injection, answer: Message) -> bool:
        """Learns from the answer, and says whether our edit is known to have caused it."""
        if error := error_in(answer):
            is_invalid = codes.code_of(error) in (codes.INVALID_PARAMS, codes.INVALID_REQUEST)
            return self.blames_edit(injection, bytes(memoryview(answer.error)[:_SEARCHED_BYTES]), is_invalid)
        if (result := read_result(answer.result)).is_error:
            return self.blames_edit(injection, bytes(memoryview(result.content)[:_SEARCHED_BYTES]), False)
        if injection.added_key is None:
            self._passed_trial.add(injection.method)
        elif len(self.accepted) < _MOST_METHODS:
            self.accepted.add(injection.method)
            self._refusals.pop(injection.method, None)
        return False

    def blames_edit(self, injection: Injection, words: bytes, is_invalid: bool) -> bool:
        """Whether a refusal's words blame our edit. `is_invalid` means that its code or status says "malformed"."""
        method = injection.method
        key = injection.added_key
        if key and key in words and _UNKNOWN_KEY.search(words) and b"io.modelcontextprotocol/" not in words:
            if injection.is_key_ours:
                self._stop(method)
                return True
        elif not is_invalid or _OTHER_CAUSE.search(words):
            return False
        if method in self.accepted:
            return False
        if key is None:  # it is refused without our edit too
            self._refusals.pop(method, None)
        elif method in self._passed_trial:
            self._stop(method)
            return True
        elif method in self._refusals or len(self._refusals) < _MOST_METHODS:
            self._refusals[method] = self._refusals.get(method, 0) + 1
        return False

    def _stop(self, method: str) -> None:
        if self._is_on:
            self._is_on = False
            log.warning(
                "the server refused a %s request because the sidecar had put trace context in params._meta. "
                "No more bodies are edited; start with --inject header, so that no request fails this way",
                method,
            )
