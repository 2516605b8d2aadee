"""Records as JSON Lines, or as CSV that a spreadsheet shows as text."""

import codecs
import csv
import io
from collections.abc import Iterable
from datetime import datetime
from typing import BinaryIO

import msgspec

from mcp_sidecar.model.event import Event
from mcp_sidecar.store.source import Record

# A spreadsheet runs a cell that starts with one of these, also after white space; some take the full-width forms too.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_json_lines(records: Iterable[Record], output: BinaryIO) -> None:
    output.writelines(record.line + b"\n" for record in records)


def write_csv(records: Iterable[Record], output: BinaryIO) -> None:
    output.write(codecs.BOM_UTF8)  # or Excel reads it in the local code page
    text = io.TextIOWrapper(output, encoding="utf-8", newline="")
    # Text is always quoted, so that a spreadsheet which splits at `;` cannot start a cell in the middle of one.
    rows = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    rows.writerow(Event.__struct_fields__)
    for event, _ in records:
        rows.writerow([value if value is None else _cell(value) for value in msgspec.structs.astuple(event)])
    text.detach()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return (
            f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n")) else value
        )
    if type(value) in (int, float):
        return value
    return msgspec.to_builtins(value) if isinstance(value, datetime) else msgspec.json.encode(value).decode()
