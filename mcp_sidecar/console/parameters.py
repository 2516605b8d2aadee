"""A request's query string as typed values."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from mcp_sidecar.model.clock import DAY, HOUR, now_ms
from mcp_sidecar.store.source import Filter

Shape = TypeVar("Shape", bound=Struct)

# Stands for the calls that have no value in a field, since an empty parameter means that there is no filter.
NO_VALUE = "(none)"


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status = status
        self.message = message


class _Span(Struct):
    span: Annotated[int, Meta(gt=0, le=400 * DAY)] = HOUR


class Parameters:
    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        self._pairs = pairs
        self._known: set[str] = set()

    def read(self, shape: type[Shape], last: bool = True) -> Shape:
        """The `last` reading refuses any parameter that none has taken, so that a typo never widens a filter."""
        given: dict[str, Any] = {}
        for field in structs.fields(shape):
            if values := [value for name, value in self._pairs if name == field.name]:
                given[field.name] = values if field.default == () else values[-1]
        self._known.update(shape.__struct_fields__)
        if last and (unknown := {name for name, _ in self._pairs} - self._known):
            raise Refusal(400, f"There is no parameter {min(unknown)!r}; use {', '.join(sorted(self._known))}.")
        return msgspec.convert(given, shape, strict=False)

    def scope(self) -> Filter:
        """A filter whose period has both ends: `until` or now, and `since` or a `span` before that."""
        span = self.read(_Span, last=False).span
        where = self.read(Filter)
        now = now_ms()
        until = now if where.until is None else max(0, min(where.until, now))
        since = until - span if where.since is None else min(where.since, until + 1)
        with_empty = {
            name: (*values, "")
            for name, values in structs.asdict(where).items()
            if isinstance(values, tuple) and NO_VALUE in values
        }
        return structs.replace(where, since=max(0, since), until=until, **with_empty)
