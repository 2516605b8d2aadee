"""The part of a source that answers from rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

from mcp_sidecar.counting.rows import Row, Total
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.rows.schema import Database
from mcp_sidecar.store.source import Query

Item = TypeVar("Item")


class DamageError(UsageError):
    """If it was the rows that were damaged, they have been set aside, and the next reading derives them again."""


class RowSource(ABC):
    @abstractmethod
    def reading_rows(self) -> AbstractContextManager[Database | None]:
        """A transaction that sees one state of the tables throughout. None if there are none yet."""

    def totals(self, query: Query) -> list[Total]:
        from mcp_sidecar.store.rows import select  # `trace` and `events` start sooner without it

        return self._answer(select.totals, query)

    def rows(self, query: Query) -> list[Row]:
        from mcp_sidecar.store.rows import select

        return self._answer(select.rows, query)

    def _answer(self, ask: Callable[[Database, Query], list[Item]], query: Query) -> list[Item]:
        def attempt() -> list[Item]:
            with self.reading_rows() as db:
                return ask(db, query) if db else []

        with suppress(DamageError):
            return attempt()
        return attempt()
