"""Which fields of an event come from traffic, and how each is masked. A field not named here is masked in full."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Final

import msgspec

from mcp_sidecar.model.event import Event
from mcp_sidecar.model.getter import getter_of
from mcp_sidecar.redaction.echoes import SHORTEST_SECRET
from mcp_sidecar.redaction.names import NAME_SIZE, Names, searchable
from mcp_sidecar.redaction.patterns import PERSONAL, RULE_NAMES
from mcp_sidecar.redaction.prose import is_tool_name

# The sidecar makes these itself, or takes them from traffic only as hex digits or as one of a few known words.
_OURS: Final = {
    *("schema", "event", "time", "server", "instance", "key_id", "seq", "mac"),
    *("trace_id", "span_id", "parent_span_id", "exchange_trace_id", "call_id"),
    *("session_ref", "task_ref", "error_ref", "arguments_ref", "definition_hash"),
    *("outcome", "reason", "decision", "identity", "transport", "initiator", "kind", "evidence", "unread"),
}
_NOT_TEXT: Final = (int, float, bool, datetime, int | None, float | None, bool | None)
_REDACTED_APART: Final = frozenset({"resource", "arguments", "argument_values", "result", "error_text"})
_IDS: Final = ("rpc_id", "request_id", "run_id")
_SIZES: Final = {"detail": 1024, "changes": 1024}
# Credentials are not looked for in these or in `scopes`, or a caller could hide by sending its own name as a cookie.
_WHO: Final = ("subject", "tenant")
_PROTOCOL_WORD: Final = re.compile(
    r"20\d\d-\d\d-\d\d|initialize|ping|server/discover|tools/(?:call|list)|prompts/(?:get|list)|roots/list"
    r"|resources/(?:read|list|templates/list|subscribe|unsubscribe)|tasks/(?:get|update|cancel|result|list)"
    r"|completion/complete|logging/setLevel|subscriptions/listen|elicitation/create|sampling/createMessage"
    r"|notifications/(?:initialized|cancelled|progress)|working|input_required|completed|failed|cancelled"
)
_UUID: Final = re.compile(r"[0-9a-fA-F]{8}-?[0-9a-fA-F]{4}-?[0-9a-fA-F]{4}-?[0-9a-fA-F]{4}-?[0-9a-fA-F]{12}")
_BUILT_IN: Final = frozenset(RULE_NAMES) - {"custom"}
_LONGEST_NUMBER: Final = 40
_MOST_LISTED: Final = 8192
_MOST_CLEAN_BYTES: Final = 8 << 20
_BYTES_AN_ENTRY: Final = 400
_MOST_CALLERS: Final = 16_384
_LARGEST_REMEMBERED: Final = 2048


class Fields:
    """Masks an event's fields in place. A field that cannot be masked is dropped, and `failed` is called."""

    def __init__(self, names: Names, has_custom_patterns: bool, failed: Callable[[], None]) -> None:
        self._names = names
        self._has_custom_patterns = has_custom_patterns
        self._failed = failed
        self._fields = [
            field.name
            for field in msgspec.structs.fields(Event)
            if field.type not in _NOT_TEXT and field.name not in {*_OURS, *_REDACTED_APART, *_IDS, *_WHO}
        ]
        self._values_of = getter_of(self._fields)
        # Most events repeat an earlier one, apart from their ids and their caller. For each set of values that needs
        # no masking, this has the text in which a request's credentials must still be looked for.
        self._clean: dict[tuple[Any, ...], str] = {}
        self._clean_bytes = 0
        self._clean_callers: set[tuple[str | None, str | None]] = set()
        self._listed: set[str] = set()

    def note_listed(self, name: str) -> None:
        """The server published this name, so it is nobody's credential, whatever a client sends as one."""
        if name not in self._listed and len(name) <= _LARGEST_REMEMBERED:
            if len(self._listed) >= _MOST_LISTED:
                self._listed.clear()
            self._listed.add(name)

    def has_seen_a_list(self) -> bool:
        return bool(self._listed)

    def is_listed(self, name: str) -> bool:
        return name in self._listed

    def mask(self, event: Event, credentials: Sequence[str]) -> None:
        values = self._values_of(event)
        try:
            searched = self._clean.get(values)
        except TypeError:  # a field holds a list or a dict
            searched = None
        if searched is None:
            self._mask_each(event, values, credentials)
        else:
            for credential in credentials:
                if credential in searched:
                    self._mask_each(event, values, credentials)
                    break
        if (event.subject, event.tenant) not in self._clean_callers:
            self._mask_caller(event)
        rpc_id = event.rpc_id
        if rpc_id is not None:
            is_number = rpc_id.isdecimal()
            if not is_number or len(rpc_id) >= SHORTEST_SECRET:
                event.rpc_id = self._id(rpc_id, credentials, is_number)
        if event.request_id is not None:
            event.request_id = self._id(event.request_id, credentials, False)
        if event.run_id is not None:
            event.run_id = self._id(event.run_id, credentials, False)

    def drop(self, event: Event) -> None:
        for name in (*self._fields, *_IDS, *_WHO):
            setattr(event, name, None)

    def _mask_caller(self, event: Event) -> None:
        event.subject = event.subject and self._names.mask(event.subject, (), spare=PERSONAL)
        event.tenant = event.tenant and self._names.mask(event.tenant, ())
        if len(self._clean_callers) >= _MOST_CALLERS:
            self._clean_callers.clear()
        self._clean_callers.add((event.subject, event.tenant))

    def _id(self, value: str, credentials: Sequence[str], is_number: bool) -> str:
        """People search by these ids, so a random one that happens to pass for a card number is kept."""
        if not ((is_number and len(value) <= _LONGEST_NUMBER) or _UUID.fullmatch(value)):
            return self._names.mask(value, credentials)
        if not self._has_custom_patterns:
            for credential in credentials:
                if credential in value:
                    break
            else:
                return value
        return self._names.mask(value, credentials, NAME_SIZE, _BUILT_IN)

    def _mask_each(self, event: Event, values: tuple[Any, ...], credentials: Sequence[str]) -> None:
        exposed = []
        for name, value in zip(self._fields, values, strict=True):
            if value is None:
                continue
            try:
                may_be_credential = not self._is_public(name, value)
                mask = self._names.mask if type(value) is str else self._names.mask_within
                masked: Any = mask(value, credentials if may_be_credential else (), _SIZES.get(name, NAME_SIZE))
                if name == "method" and not is_tool_name(masked, may_be_title=False):
                    masked = self._names.prose_marker()
                if may_be_credential:
                    exposed.append(masked)
            except Exception:
                masked = None
                self._failed()
            setattr(event, name, masked)
        self._remember(self._values_of(event), exposed)

    def _is_public(self, field: str, value: object) -> bool:
        if not isinstance(value, str):
            return field == "scopes"
        return (field == "tool" and value in self._listed) or _PROTOCOL_WORD.fullmatch(value) is not None

    def _remember(self, values: tuple[Any, ...], exposed: list[Any]) -> None:
        encoded = msgspec.json.encode(values)
        if len(encoded) > _LARGEST_REMEMBERED or any(isinstance(value, (list, dict)) for value in values):
            return
        self._clean_bytes += _BYTES_AN_ENTRY + 2 * len(encoded)
        if self._clean_bytes > _MOST_CLEAN_BYTES:
            self._clean.clear()
            self._clean_bytes = 0
        self._clean[values] = searchable("\0".join(_strings(msgspec.to_builtins(exposed))))


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        return _strings([*value, *value.values()])
    if isinstance(value, (list, tuple)):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []
