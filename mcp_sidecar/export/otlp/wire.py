"""The little of protobuf's wire format that joins cached pieces into a message.

Two serialised messages of one type, put end to end, are one message with the fields of both. So whatever records
share is serialised once by opentelemetry-proto, and only ids, times and texts are written for each.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

_FIXED_64 = 1
_DELIMITED = 2
_LONGEST_CACHED = 2048


def fixed_64_tag(field: int) -> bytes:
    return _varint(field << 3 | _FIXED_64)


class Prefixes(dict[int, bytes]):
    """By a payload's size, the bytes to put before it so that it becomes a field of a message.

    `path` leads from that message down to the payload. Each step is a field number, or the bytes of earlier fields.
    """

    def __init__(self, *path: int | bytes) -> None:
        self._path = path

    def __missing__(self, size: int) -> bytes:
        prefix = b""
        for step in reversed(self._path):
            if isinstance(step, int):
                step = _varint(step << 3 | _DELIMITED) + _varint(len(prefix) + size)
            prefix = step + prefix
        if size <= _LONGEST_CACHED:
            self[size] = prefix
        return prefix


def text_attribute(attributes_field: int, key: str) -> Prefixes:
    named = KeyValue(key=key).SerializeToString()
    return Prefixes(attributes_field, named, KeyValue.VALUE_FIELD_NUMBER, AnyValue.STRING_VALUE_FIELD_NUMBER)


def key_values(attributes: Mapping[str, Any]) -> list[KeyValue]:
    """Attributes, without those that are None."""
    return [KeyValue(key=key, value=_any_value(value)) for key, value in attributes.items() if value is not None]


def _any_value(value: Any) -> AnyValue:
    match value:
        case str():
            return AnyValue(string_value=value)
        case bool():
            return AnyValue(bool_value=value)
        case int():
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case _:
            return AnyValue(string_value=msgspec.json.encode(value).decode())


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
