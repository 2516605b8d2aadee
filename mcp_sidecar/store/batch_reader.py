"""Finds the records that a filter wants in a stored batch."""

import re

import msgspec

from mcp_sidecar.model.event import Event
from mcp_sidecar.store.packing import unpack
from mcp_sidecar.store.source import Filter, Page, Record

_SEARCHED_VALUES = 6
_decode = msgspec.json.Decoder(Event).decode


class BatchReader:
    def __init__(self, wanted: Filter) -> None:
        self._matches = wanted.matcher()
        # Searching a line for a few values is several times quicker than decoding it.
        few = sorted((values for values in wanted.wanted() if len(values) <= _SEARCHED_VALUES), key=len)
        self._searches = [
            re.compile(b"|".join(re.escape(msgspec.json.encode(value)[1:]) for value in values)).search
            for values in few
        ]

    def read(self, packed: bytes, page: Page) -> list[Record]:
        """In the batch's order. What is damaged is counted on the page."""
        try:
            lines = unpack(packed)
        except ValueError:
            page.damaged += 1
            return []
        for search in self._searches:
            lines = list(filter(search, lines))
        records = []
        for line in lines:
            try:
                records.append(Record(_decode(line), line))
            except ValueError:
                page.damaged += 1
        return [record for record in records if self._matches(record.event)]
