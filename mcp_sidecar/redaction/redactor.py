"""Turns an entry and the traffic behind it into what the sinks may see."""

import re
from collections.abc import Sequence
from typing import Any, Final

from msgspec import Raw

from mcp_sidecar.model.entry import Entry, Payload, Redacted, Span
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.protocol.lenient_json import REFUSED
from mcp_sidecar.redaction.arguments import ArgumentRefs, read_arguments
from mcp_sidecar.redaction.capture import Capture
from mcp_sidecar.redaction.echoes import echoes_of
from mcp_sidecar.redaction.fields import Fields
from mcp_sidecar.redaction.keyed import keyed_hash
from mcp_sidecar.redaction.names import Names
from mcp_sidecar.redaction.prose import is_tool_name
from mcp_sidecar.redaction.scanner import ELLIPSIS, Scanner
from mcp_sidecar.redaction.schemas import NOWHERE, Place
from mcp_sidecar.redaction.shapes import Shapes, has_secret
from mcp_sidecar.redaction.urls import secrets_in_path
from mcp_sidecar.settings import Settings

_MODES: Final = ("shape", "error-text", "errors", "all")
_TEXT_SIZE: Final = 64 * 1024
_URI_SIZE: Final = 1024
_TRACESTATE_SIZE: Final = 512
_MOST_SCHEMAS: Final = 1024
_SCHEME: Final = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,23}(?=:)")
_HASHED_RESOURCE: Final = re.compile(r"(.{1,40}:#[0-9a-f]{16})([0-9a-f]{8})")


class Redactor:
    """Redacting twice must equal redacting once, since a call's later events are built from its redacted first one."""

    def __init__(self, settings: Settings, key: bytes, health: Health, secrets: Sequence[str] = ()) -> None:
        """`secrets` are masked in every event and text, whoever is calling: a child's own, for instance."""
        in_upstream_path = secrets_in_path(settings.upstream.path) if settings.upstream else []
        self.scanner = Scanner(settings, health, [*secrets, *in_upstream_path])
        self._key = key
        self._health = health
        self._max_capture = settings.max_capture
        self._refs = ArgumentRefs(key)
        self._names = Names(self.scanner)
        self._fields = Fields(self._names, bool(settings.redact_pattern), self._failed)
        self._shapes = Shapes(self._names, self.scanner.keys)
        self._mode = settings.capture
        self._tool_modes = dict(settings.capture_tool)
        self._strictest_mode = min([self._mode, *self._tool_modes.values()], key=_MODES.index)
        self._may_capture = {self._mode, *self._tool_modes.values()} != {"shape"}
        self._places: dict[int, Place] = {}  # by the schema's id; the place keeps the schema alive

    def redact(self, entry: Entry, payload: Payload) -> Redacted:
        """Changes `entry` in place. Never raises: a field that cannot be redacted is dropped."""
        event = entry.event
        credentials = payload.credentials
        mode = self._mode_for(event, payload) if self._may_capture else "shape"
        try:
            if event.tool is not None and (payload.input_schema is not None or event.definition_hash is not None):
                self._fields.note_listed(event.tool)
            self._fields.mask(event, credentials)
            if event.known_tool is False and event.tool is not None:
                event.tool = self._unknown_tool(event.tool)
        except Exception:
            self._fields.drop(event)
            self._failed()
        if event.arguments is None and payload.arguments is not None:
            try:
                self._describe_arguments(event, payload.arguments, self._place(payload.input_schema), credentials)
            except Exception:
                self._failed()
        try:
            if event.resource is not None:
                event.resource = self._resource(event.resource, payload, mode in ("errors", "all"))
        except Exception:
            event.resource = None
            self._failed()
        if mode != "shape":
            self._capture(event, payload, with_values=mode != "error-text")
        else:
            event.argument_values = event.result = event.error_text = None
        if entry.span is not None and entry.span.context.tracestate:
            self._tracestate(entry.span, entry.span.context.tracestate, credentials)
        return entry  # type: ignore[return-value]  # calling a NewType takes time

    def text(self, text: str, secrets: Sequence[str] = ()) -> str:
        """Masks a diagnostic, and keeps at most 64 KiB of it. Any thread may call this."""
        try:
            return self.scanner.mask(text, _TEXT_SIZE, echoes_of(tuple(secrets)))
        except Exception:
            return self.scanner.marker("error")

    def _failed(self) -> None:
        """Counted and not logged, since the exception may quote what it failed on."""
        self.scanner.marker("error")
        self._health.errors["redaction"] += 1

    def _unknown_tool(self, name: str) -> str:
        if self._fields.is_listed(name) or is_tool_name(name, may_be_title=not self._fields.has_seen_a_list()):
            return name
        return self._names.prose_marker()

    def _describe_arguments(self, event: Event, raw: Raw, place: Place, credentials: Sequence[str]) -> None:
        try:
            arguments = read_arguments(raw)
        except REFUSED:
            event.arguments = self._shapes.of_bytes(raw, place, credentials)
            event.arguments_ref = self._refs.of_bytes(raw)
        else:
            event.arguments = self._shapes.of_value(arguments, place, credentials)
            event.arguments_ref = self._refs.of_value(arguments, raw)

    def _place(self, schema: dict[str, Any] | None) -> Place:
        if schema is None:
            return NOWHERE
        if (place := self._places.get(id(schema))) is None:
            if len(self._places) >= _MOST_SCHEMAS:
                self._places.clear()
            place = self._places[id(schema)] = Place([schema], schema)
        return place

    def _mode_for(self, event: Event, payload: Payload) -> str:
        """The capture mode that applies to this event: `shape` where its tool's mode takes nothing from it."""
        if event.event == "tool.started":  # later events copy this one, and would all repeat the values
            return "shape"
        if event.tool is None:
            unknown_tool = event.call_id is not None or event.task_ref is not None
        else:
            unknown_tool = "[redacted:" in event.tool or event.tool.endswith(ELLIPSIS)
        mode = self._strictest_mode if unknown_tool else self._tool_modes.get(event.tool or "", self._mode)
        if event.outcome is not None:
            has_failed = event.outcome != "success"
        else:
            has_failed = event.status == "failed" or payload.error_text is not None
        return mode if has_failed or mode == "all" else "shape"

    def _capture(self, event: Event, payload: Payload, *, with_values: bool) -> None:
        error_text = event.error_text or payload.error_text
        event.error_text = None
        if error_text is None and payload.arguments is None and payload.result is None:
            return
        try:
            place = self._place(payload.input_schema)
            capture = Capture(self.scanner, self._max_capture, payload.arguments, place, payload.credentials)
            if with_values and event.argument_values is None:
                event.argument_values = capture.arguments()
            has_lost_a_secret = payload.arguments is None and has_secret(event.arguments or {})
            if has_lost_a_secret or not capture.knows_all_secrets:
                self.scanner.marker("error")  # the answer may echo a secret that we cannot look for
                return
            if error_text is not None:
                event.error_text = capture.text(error_text)
            if with_values and event.result is None and payload.result:
                event.result = capture.result(payload.result)
        except Exception:
            self._failed()

    def _resource(self, uri: str, payload: Payload, captures: bool) -> str:
        hashed = _HASHED_RESOURCE.fullmatch(uri)
        if hashed and hashed[2] == self._proof(hashed[1]):
            return uri
        if captures and uri != payload.listed_resource:
            return self._names.mask(uri, payload.credentials, _URI_SIZE)
        if payload.listed_resource is not None or self._fields.is_listed(uri):
            listed = self._names.mask(payload.listed_resource or uri, (), _URI_SIZE)
            self._fields.note_listed(listed)
            return listed
        scheme = _SCHEME.match(uri)
        known = scheme and self._names.mask(scheme[0], payload.credentials) == scheme[0]
        stand_in = f"{scheme[0].lower() if scheme and known else 'other'}:#{keyed_hash(self._key, 'resource', uri)}"
        return stand_in + self._proof(stand_in)

    def _proof(self, stand_in: str) -> str:
        """A suffix that shows a stand-in to be ours, so that it is not hashed again and no URI can pass for one."""
        return keyed_hash(self._key, "seal", stand_in)[:8]

    def _tracestate(self, span: Span, tracestate: str, credentials: Sequence[str]) -> None:
        """A masked member would mean nothing to its vendor, so it is left out."""
        try:
            members = tracestate[: _TRACESTATE_SIZE + 1].split(",")
            if len(tracestate) > _TRACESTATE_SIZE:
                members.pop()
            # A credential with a comma in it is in no one member.
            if any("," in credential and credential in tracestate for credential in credentials):
                members = []
            kept = ",".join(member for member in members if self._names.mask(member, credentials) == member)
        except Exception:
            kept = ""
            self._failed()
        if kept != tracestate:  # the context is copied, because the server must still get the original
            span.context = span.context.with_tracestate(kept or None)
