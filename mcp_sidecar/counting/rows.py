"""The rows that reports read: one for each call, and one for each other event that a figure counts."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

# call: a `tools/call`, however many exchanges it took. request: any other request from a client.
# step: a call asked for input, got it, or became a task. violation: an argument that broke the schema.
# note: a finding, a tool's definition, or a request from the server.
Kind = Literal["call", "request", "step", "violation", "note"]


class Dimensions(Struct, omit_defaults=True, gc=False):
    """What rows can be filtered and grouped by. Unknown values are empty. Most are the event's field of that name."""

    kind: str = ""
    event: str = ""  # for a call, its terminal event; empty while it is open, like its outcome
    server: str = ""
    instance: str = ""
    release: str = ""
    method: str = ""
    tool: str = ""  # the label, so `_other` for a name that the server has not confirmed
    client: str = ""
    client_version: str = ""
    protocol_version: str = ""
    transport: str = ""
    tenant: str = ""
    subject: str = ""
    run: str = ""  # see `counting.runs`
    capabilities: str = ""  # a list, like the next
    argument_names: str = ""
    outcome: str = ""
    reason: str = ""
    error_ref: str = ""
    error_summary: str = ""
    # A violation's keyword and path, a finding's kind, a step's input methods or a definition's hash.
    # For a call, RETRY if the run's last call of this tool was rejected for its input.
    detail: str = ""
    time_bucket: int = 0
    size_bucket: int = 0


class Row(Dimensions, omit_defaults=True, gc=False):
    """A row without an `id` may stand for many, whose own rows are gone."""

    time: int = 0  # for a call, its start
    ended: int = 0  # for a call, once it has
    id: str = ""  # the call's, else the exchange's span
    trace_id: str = ""
    request_id: str = ""
    session_ref: str = ""
    task_ref: str = ""
    requested_tool: str = ""  # where `tool` is `_other`
    arguments_ref: str = ""
    has_start: int = 0  # the call's `tool.started` was seen
    # The row can be looked up by `id`: a step, or a call of which more may be heard.
    findable: int = 0

    count: int = 1
    started: int = 0
    timed: int = 0  # it has a server time
    server_us: int = 0
    sized: int = 0  # it has a result size
    result_bytes: int = 0  # or a definition's size
    repeats: int = 0  # only in a loop


class Total(Dimensions, omit_defaults=True, gc=False):
    """The sums of a group of rows. Only the dimensions that were grouped by are set."""

    start: int = 0  # of its step in time, if it was grouped by time
    count: int = 0
    started: int = 0
    timed: int = 0
    server_us: int = 0
    sized: int = 0
    result_bytes: int = 0
    max_server_us: int = 0
    max_result_bytes: int = 0
    repeats: int = 0  # the most
    first: int = 0  # the times of its first and last row
    last: int = 0
    largest_call: str = ""  # the call with `max_result_bytes`, if grouped by `size_bucket`


DIMENSIONS = Dimensions.__struct_fields__
SUMS = ("count", "started", "timed", "server_us", "sized", "result_bytes")
RETRY = "retry"
# The `event` of a note that marks where the rows fall short of the traffic.
DAMAGED = "rows.damaged"  # some events could not be read
REMOVED = "rows.removed"  # earlier events were removed before they had become rows
CONDENSED = "rows.condensed"  # earlier rows gave way to their totals

_SEPARATOR = "\n"


def joined(names: Sequence[str] | None) -> str:
    """A list as one value."""
    return _SEPARATOR.join(names) if names else ""


def split(value: str) -> list[str]:
    return value.split(_SEPARATOR) if value else []
