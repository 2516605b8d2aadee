"""Limits JSON that is small on the wire and huge once built: 30 MB of `[],` takes 700 MB as lists."""

import re
from collections.abc import Callable
from typing import Any, Final

import msgspec
from msgspec import Raw, Struct

from mcp_sidecar.protocol.lenient_json import STRING

SMALL: Final = 256 * 1024  # whatever it holds, this much may be built
Decode = Callable[[Raw | bytes], Any]


def with_value_limit(decode: Decode, marks: bytes, most: int) -> Decode:
    """Refuses a value that has `most` of these punctuation marks outside its strings."""
    escaped = re.escape(marks)
    too_many = rb'(?:(?:[^"%b]++|%b)*+[%b]){%d}+' % (escaped, STRING, escaped, most)

    def checked(raw: Raw | bytes) -> Any:
        if len(raw) > most and memoryview(raw)[0] != ord('"'):
            data = bytes(raw)
            if sum(map(data.count, marks)) >= most and re.match(too_many, data, re.DOTALL):
                raise msgspec.ValidationError("too many values")
        return decode(raw)

    return checked


def field_by_field(kind: type[Struct], read_value: Callable[[Raw], Any]) -> Decode:
    """Decodes each `Any` field by itself, so that one that cannot be built hides no other."""
    fields = msgspec.structs.fields(kind)
    all_raw = [(each.name, Raw, msgspec.field(default=Raw(), name=each.encode_name)) for each in fields]
    decoder = msgspec.json.Decoder(msgspec.defstruct(kind.__name__, all_raw))

    def decode(raw: Raw | bytes) -> Struct:
        values = zip(fields, msgspec.structs.astuple(decoder.decode(raw)), strict=True)
        return kind(*(value if each.type is Raw else read_value(value) for each, value in values))

    return decode
