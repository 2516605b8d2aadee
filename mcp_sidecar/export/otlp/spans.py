"""Entries as spans, by the OpenTelemetry conventions for MCP."""

import binascii
import functools
import os
import struct
from collections.abc import Iterable
from typing import Any, Final

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, Status

from mcp_sidecar.counting.rules import FAILED_REASONS
from mcp_sidecar.export.otlp.conventions import EARLIER_STATUS_CODE, attribute_of, attributes_of, error_type
from mcp_sidecar.export.otlp.wire import Prefixes, fixed_64_tag, key_values, text_attribute
from mcp_sidecar.model.entry import Entry
from mcp_sidecar.model.entry import Span as ObservedSpan
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.getter import getter_of
from mcp_sidecar.model.trace import TraceContext

# Fields with few values. Each combination is serialised once, as a template.
_SHARED: Final = (
    "event",
    "method",
    "initiator",
    "tool",
    "known_tool",
    "prompt",
    "protocol_version",
    "transport",
    "client",
    "client_version",
    "identity",
    "status",
    "outcome",
    "reason",
    "release",
    "rounds",
    "http_status",
    "rpc_code",
)
# Texts that differ from call to call.
_OWN: Final = ("rpc_id", "call_id", "request_id", "run_id", "session_ref", "task_ref", "resource", "subject", "tenant")
# Fields that most spans lack. Those of a failure repeat, so they have templates of their own.
_OF_FAILURE: Final = ("violations", "error_ref", "error_summary")
_RARE: Final = ("wait_ms", "unread", "argument_values", "result", "error_text")

_shared_values: Final = getter_of(_SHARED)
_own_values: Final = getter_of(_OWN)
_unusual_values: Final = getter_of(_OF_FAILURE + _RARE)
_OWN_PREFIXES: Final = [text_attribute(Span.ATTRIBUTES_FIELD_NUMBER, attribute_of(field)) for field in _OWN]
_PEER: Final = text_attribute(Span.ATTRIBUTES_FIELD_NUMBER, "client.address")
_SPAN: Final = Prefixes(ScopeSpans.SPANS_FIELD_NUMBER)
_TRACE_STATE: Final = Prefixes(Span.TRACE_STATE_FIELD_NUMBER)
_TRACE_ID: Final = Prefixes(Span.TRACE_ID_FIELD_NUMBER)[16].hex()
_SPAN_ID: Final = Prefixes(Span.SPAN_ID_FIELD_NUMBER)[8].hex()
_PARENT_ID: Final = Prefixes(Span.PARENT_SPAN_ID_FIELD_NUMBER)[8].hex()
_START: Final = fixed_64_tag(Span.START_TIME_UNIX_NANO_FIELD_NUMBER)
_END: Final = fixed_64_tag(Span.END_TIME_UNIX_NANO_FIELD_NUMBER)
_from_hex: Final = binascii.a2b_hex
_pack_times: Final = struct.Struct("<cQcQ").pack
_SAMPLED: Final = 1


def encode_spans(entries: Iterable[Entry]) -> list[bytes]:
    """Each sampled span, as a field of `ScopeSpans`."""
    encoded = []
    for entry in entries:
        span = entry.span
        event = entry.event
        if span is None:
            if entry.is_sampled and event.task_ref and event.reason in FAILED_REASONS:
                task = _failed_task(event)
                encoded.append(_SPAN[len(task)] + task)
            continue
        context = span.context
        if not context.sampled:
            continue
        body = _span(event, span)
        encoded.append(_SPAN[len(body)] + body)
        if context.opens_run:
            root = _root_of_run(event, context, span.start, span.end)
            encoded.append(_SPAN[len(root)] + root)
    return encoded


def _span(event: Event, span: ObservedSpan) -> bytes:
    context = span.context
    parent = f"{_PARENT_ID}{context.parent_id}" if context.parent_id else ""
    ids: bytes = _from_hex(f"{_TRACE_ID}{context.trace_id}{_SPAN_ID}{context.span_id}{parent}")
    times: bytes = _pack_times(_START, int(span.start * 1e9), _END, int(span.end * 1e9))
    own = b""
    for index, text in enumerate(_own_values(event)):
        if text is not None:
            own += _field(_OWN_PREFIXES[index], text)
    if span.peer and event.initiator != "server":
        own += _field(_PEER, span.peer)
    if context.tracestate:
        own += _field(_TRACE_STATE, context.tracestate)
    unusual = _unusual_values(event)
    if context.links or any(unusual):
        if any(of_failure := unusual[: len(_OF_FAILURE)]):
            own += _failure_template(of_failure)
        if context.links or any(unusual[len(_OF_FAILURE) :]):
            own += _rare_fields(event, context)
    template: bytes = _template(_shared_values(event))
    return b"%b%b%b%b" % (ids, times, template, own)


def _field(prefixes: Prefixes, text: str) -> bytes:
    value = text.encode()
    return prefixes[len(value)] + value


def _root_of_run(event: Event, context: TraceContext, start: float, end: float) -> bytes:
    """The parent of a run's spans. Nobody says when a run ends, so it lasts as long as the first exchange."""
    return Span(
        trace_id=bytes.fromhex(context.trace_id),
        span_id=bytes.fromhex(context.parent_id or ""),
        name="run",
        kind=Span.SPAN_KIND_INTERNAL,
        flags=_SAMPLED,
        start_time_unix_nano=int(start * 1e9),
        end_time_unix_nano=int(end * 1e9),
        attributes=key_values(attributes_of([("run_id", event.run_id)])),
    ).SerializeToString()


def _failed_task(event: Event) -> bytes:
    """A poll succeeds even when it finds that the task failed. Without this span, the trace would show no error."""
    end = event.time.timestamp()
    start = end - (event.duration_ms or 0) / 1000
    own = Span(
        trace_id=bytes.fromhex(event.trace_id or ""),
        span_id=os.urandom(8),
        parent_span_id=bytes.fromhex(event.call_id or ""),  # a call's id is that of its first span
        name="task" if event.known_tool is False else f"task {event.tool}",
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=int(start * 1e9),
        end_time_unix_nano=int(end * 1e9),
        attributes=_attributes(event, (*_OWN, *_OF_FAILURE, *_RARE)),
    )
    # Where both halves have a name or a kind, the later one counts.
    return _template(_shared_values(event)) + own.SerializeToString()


@functools.lru_cache(maxsize=4096)
def _template(shared: tuple[Any, ...]) -> bytes:
    fields = dict(zip(_SHARED, shared, strict=True))
    # An event of the shared fields alone, so that nothing of one call can end up in another's span.
    event = Event(schema=0, time=None, server="", instance="", **fields)  # type: ignore[arg-type]
    failure = error_type(event)
    fields |= {
        "initiator": None,
        "known_tool": None,
        "transport": "pipe" if event.transport == "stdio" else "tcp",
        "rpc_code": None if event.rpc_code is None else str(event.rpc_code),
    }
    derived = {
        "gen_ai.operation.name": "execute_tool" if event.method == "tools/call" else None,
        "error.type": failure,
        EARLIER_STATUS_CODE: fields["rpc_code"],
    }
    attributes = [_attribute(key, value) for key, value in (attributes_of(fields.items()) | derived).items()]
    span = Span(
        name=_name(event),
        kind=Span.SPAN_KIND_CLIENT if event.initiator == "server" else Span.SPAN_KIND_SERVER,
        flags=_SAMPLED,
        status=Status(code=Status.STATUS_CODE_ERROR, message=event.reason or "") if failure else None,
    )
    return span.SerializeToString() + b"".join(attributes)


@functools.lru_cache(maxsize=256, typed=True)
def _attribute(key: str, value: object) -> bytes:
    """Two templates differ in few attributes."""
    return Span(attributes=key_values({key: value})).SerializeToString()


@functools.lru_cache(maxsize=512)
def _failure_template(values: tuple[Any, ...]) -> bytes:
    fields = zip(_OF_FAILURE, [value or None for value in values], strict=True)
    return Span(attributes=key_values(attributes_of(fields))).SerializeToString()


def _attributes(event: Event, fields: Iterable[str]) -> list[KeyValue]:
    return key_values(attributes_of([(field, getattr(event, field) or None) for field in fields]))


def _name(event: Event) -> str:
    """Backends index span names, so a name that only the client knows stays in the attributes."""
    if event.method is None or event.reason == "unknown_method":
        return "mcp"
    if event.method == "tools/call" and event.tool and event.known_tool is not False:
        return f"{event.method} {event.tool}"
    if event.method == "prompts/get" and event.prompt and event.outcome == "success":
        return f"{event.method} {event.prompt}"
    return event.method


def _rare_fields(event: Event, context: TraceContext) -> bytes:
    return Span(
        attributes=_attributes(event, _RARE),
        links=[
            Span.Link(
                trace_id=bytes.fromhex(link.trace_id), span_id=bytes.fromhex(link.span_id), flags=int(link.sampled)
            )
            for link in context.links
        ],
    ).SerializeToString()
