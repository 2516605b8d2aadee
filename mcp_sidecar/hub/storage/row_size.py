"""How much room a record takes in the rows of the reports, which are not compressed.

Retention by size removes from the server that has the most, so each must be charged for what it really takes.
"""

from msgspec.structs import astuple, replace

from mcp_sidecar.counting.derive import derive
from mcp_sidecar.hub.batch import Entry

MAX_ROW_BYTES = 128 << 10  # far more than the rows of any record that a sidecar writes

_USUAL_ROW_BYTES = 120
_USUAL_LINE_BYTES = 1000


def row_bytes(entry: Entry) -> int:
    event = entry.event
    if len(entry.line) <= _USUAL_LINE_BYTES and not event.violations:
        return _USUAL_ROW_BYTES
    try:
        calls, others = derive([replace(event, violations=None)])
    except (ValueError, ArithmeticError):  # it will get no rows
        return 0
    texts = [value for row in (*calls.values(), *others) for value in astuple(row) if isinstance(value, str)]
    own_row = max(_USUAL_ROW_BYTES, len("".join(texts).encode()))
    # Each violation has a row that repeats the event's.
    return own_row + sum(own_row + len(each.path) + len(each.keyword) for each in event.violations or ())
