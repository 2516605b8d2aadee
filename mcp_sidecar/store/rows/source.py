"""The part of a source that answers from rows."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

from mcp_sidecar.counting.rows import Row, Total
from mcp_sidecar.store.rows import select
from mcp_sidecar.store.rows.schema import Database
from mcp_sidecar.store.source import Query


class RowSource(ABC):
    @abstractmethod
    def reading_rows(self) -> AbstractContextManager[Database | None]:
        """A transaction that sees one state of the tables throughout. None if there are none yet."""

    def totals(self, query: Query) -> list[Total]:
        with self.reading_rows() as db:
            return select.totals(db, query) if db else []

    def rows(self, query: Query) -> list[Row]:
        with self.reading_rows() as db:
            return select.rows(db, query) if db else []
