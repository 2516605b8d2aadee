"""What a query asks of a row, apart from its time."""

from collections.abc import Collection, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from mcp_sidecar.counting.rows import DIMENSIONS
from mcp_sidecar.counting.runs import BY_ID, BY_SESSION
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.rows.schema import ROWS, placeholders
from mcp_sidecar.store.source import MATCHED_FIELDS, Query

NAMED_RUN_PREFIXES = (BY_ID, BY_SESSION)
_MATCHABLE = (*(name for name in DIMENSIONS if ROWS.columns[name] is str), "id")
_FEW_VALUES = 4
_ID_COLUMNS = ("id", "trace_id", "request_id", "session_ref", "task_ref")

Match = tuple[str, Sequence[str]]  # a column, and the values that it may have


class Sql(NamedTuple):
    text: str
    parameters: Sequence[Any]


class Conditions(NamedTuple):
    """A row must meet them all. The last three are those of `Query`."""

    matches: list[list[Match]]  # of each inner list, one is enough
    findable: bool
    named_runs: bool
    sample: int

    @property
    def columns(self) -> set[str]:
        others = {"findable": self.findable, "run": self.named_runs, "time": self.sample > 1}
        return {name for any_of in self.matches for name, _ in any_of} | {name for name in others if others[name]}

    @property
    def sql(self) -> Sql:
        terms = ["(" + " OR ".join(starmap(_is_one_of, any_of)) + ")" for any_of in self.matches]
        if self.findable:
            terms.append("findable = 1")
        if self.named_runs:
            terms.append(f"substr(run, 1, 1) IN {NAMED_RUN_PREFIXES!r}")
        if self.sample > 1:
            terms.append(f'"time" - "time" / {self.sample:d} * {self.sample:d} = 0')
        parameters = [value for any_of in self.matches for _, values in any_of for value in values]
        return Sql(" AND ".join(terms) or "1 = 1", parameters)


def conditions_of(query: Query, by_any_name: bool = False) -> Conditions:
    """`by_any_name` also finds tools that have no label."""
    check_fields(query.match, _MATCHABLE)
    wanted: list[Match] = [*query.match.items()]
    if query.kinds:
        wanted.append(("kind", query.kinds))
    wanted += ((name, values) for name in MATCHED_FIELDS if (values := getattr(query.where, name)))
    matches = [
        [(name, values), ("requested_tool", values)] if name == "tool" and by_any_name else [(name, values)]
        for name, values in wanted
    ]
    if ids := query.where.id:
        matches.append([*((name, ids) for name in _ID_COLUMNS), ("run", [BY_ID + each for each in ids])])
    return Conditions(matches, query.findable, query.named_runs, query.sample)


def _is_one_of(name: str, values: Sequence[str]) -> str:
    """For IN, SQLite searches an index of the values. A few comparisons take half the time."""
    if 0 < len(values) <= _FEW_VALUES:
        return " OR ".join([f'"{name}" = ?'] * len(values))
    return f'"{name}" IN ({placeholders(values) or "NULL"})'


def check_fields(names: Collection[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"there is no field {unknown[0]!r}; use {', '.join(known)}")
