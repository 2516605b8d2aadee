"""Entries as log records. The body is the sealed line, so the audit chain can be verified from a log backend."""

import functools
import struct
from collections.abc import Iterable
from operator import attrgetter

from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN, LogRecord, ScopeLogs

from mcp_sidecar.export.otlp.conventions import attribute_of, attributes_of
from mcp_sidecar.export.otlp.wire import Prefixes, fixed_64_tag, key_values, text_attribute
from mcp_sidecar.model.entry import Entry

_SHARED = ("event", "method", "tool", "outcome", "reason")
_shared_values = attrgetter(*_SHARED)
_ROUTINE_OUTCOMES = (None, "success", "cancelled")

_RECORD = Prefixes(ScopeLogs.LOG_RECORDS_FIELD_NUMBER)
_BODY = Prefixes(LogRecord.BODY_FIELD_NUMBER, AnyValue.STRING_VALUE_FIELD_NUMBER)
_CALL_ID = text_attribute(LogRecord.ATTRIBUTES_FIELD_NUMBER, attribute_of("call_id"))
_TRACE_ID = Prefixes(LogRecord.TRACE_ID_FIELD_NUMBER)[16].hex()
_SPAN_ID = Prefixes(LogRecord.SPAN_ID_FIELD_NUMBER)[8].hex()
_TIME = fixed_64_tag(LogRecord.TIME_UNIX_NANO_FIELD_NUMBER)
_OBSERVED = fixed_64_tag(LogRecord.OBSERVED_TIME_UNIX_NANO_FIELD_NUMBER)
_pack_times = struct.Struct("<cQcQ").pack


def encode_logs(entries: Iterable[Entry]) -> list[bytes]:
    """Each event, as a field of `ScopeLogs`."""
    encoded = []
    for entry in entries:
        event = entry.event
        time = round(event.time.timestamp() * 1e6) * 1000
        parts = [_pack_times(_TIME, time, _OBSERVED, time), _template(_shared_values(event))]
        # The record points at its span, which may be in a later trace than the call's first.
        if trace_id := event.exchange_trace_id or event.trace_id:
            span = f"{_SPAN_ID}{event.span_id}" if event.span_id else ""
            parts.append(bytes.fromhex(f"{_TRACE_ID}{trace_id}{span}"))
        if event.call_id:
            value = event.call_id.encode()
            parts += (_CALL_ID[len(value)], value)
        parts += (_BODY[len(entry.line)], entry.line)
        body = b"".join(parts)
        encoded.append(_RECORD[len(body)] + body)
    return encoded


@functools.lru_cache(maxsize=4096)
def _template(shared: tuple[str | None, ...]) -> bytes:
    fields = dict(zip(_SHARED, shared, strict=True))
    routine = fields["outcome"] in _ROUTINE_OUTCOMES
    return LogRecord(
        event_name=fields["event"] or "",
        severity_number=SEVERITY_NUMBER_INFO if routine else SEVERITY_NUMBER_WARN,
        severity_text="INFO" if routine else "WARN",
        attributes=key_values(attributes_of(fields.items())),
    ).SerializeToString()
