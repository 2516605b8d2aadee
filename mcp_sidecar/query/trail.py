"""Several sources as one: stores, running sidecars and collected logs."""

import contextlib
import heapq
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.logs import STDIN, LogFile
from mcp_sidecar.store.counts import Count, CountQuery
from mcp_sidecar.store.database import STORE_FILE
from mcp_sidecar.store.local import LocalStore
from mcp_sidecar.store.runs import Runs
from mcp_sidecar.store.source import Filter, Record, Source, Status

_URL = re.compile(r"https?://", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:([\w.-]+|\[[\da-f:]+\])?:)?(\d+)/?")
_FOLLOW_SECONDS = 0.25
_IMPORT_EVENTS = 5000


def locate(text: str, token: str | None) -> Source | LogFile:
    """What someone means by a URL, a port, a folder or a file."""
    path = Path(text).expanduser()
    if text == STDIN:
        return LogFile(text)
    if path.is_dir() or (path.name == STORE_FILE and path.exists()):
        return LocalStore(path if path.is_dir() else path.parent)
    if path.exists():
        return LogFile(str(path))
    if address := _ADDRESS.fullmatch(text):
        text = f"http://{address[1] or '127.0.0.1'}:{address[2]}"
    if not _URL.match(text):
        raise UsageError(
            f"there is no file or folder {text}: --from takes a log file, a data folder or a console's URL"
        )
    return source_at(text, token)


def source_at(name: str, token: str | None) -> Source:
    """The source that has this `name`."""
    if not _URL.match(name):
        return LocalStore(Path(name))
    from mcp_sidecar.query.remote import RemoteStore  # urllib is slow to import

    return RemoteStore(name, token)


def merged(streams: Sequence[Iterable[Record]], backward: bool = False) -> Iterable[Record]:
    """In order of time, with a record that is in several streams given once."""
    if len(streams) == 1:
        return streams[0]
    return once(heapq.merge(*streams, key=lambda record: record.event.time, reverse=backward))


def once(records: Iterable[Record]) -> Iterator[Record]:
    seen: defaultdict[str, Runs] = defaultdict(Runs)
    return (
        record for record in records if record.event.seq is None or seen[record.event.instance].add(record.event.seq)
    )


@contextlib.contextmanager
def imported(logs: Sequence[Iterable[Record]]) -> Iterator[LocalStore]:
    """Logs as a temporary store, so that every question is answered by the same code."""
    import tempfile

    from mcp_sidecar.settings import Settings
    from mcp_sidecar.store.writer import Writer

    with tempfile.TemporaryDirectory(prefix="mcp-sidecar-") as folder:
        keep_all = Settings(data_dir=Path(folder), retention=2.0**40, retention_size=2**60)
        with contextlib.closing(Writer(keep_all, "", "import")) as writer:
            records = once(merged(logs))
            while some := list(islice(records, _IMPORT_EVENTS)):
                events, lines = zip(*some, strict=True)
                writer.open_calls.observe(events, lines)
                writer.write(events, lines)
        yield LocalStore(Path(folder))


class Trail:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.damaged = 0

    @cached_property
    def _distinct(self) -> Sequence[Source]:
        """One source for each store: sidecars may share a folder, and a copy of a store repeats its totals."""
        if len(self.sources) == 1:
            return self.sources
        statuses = sorted(
            ((source.status(), source) for source in self.sources), key=lambda pair: pair[0].last_time or 0
        )
        return list({status.store_id: source for status, source in statuses}.values())

    def records(self, wanted: Filter, backward: bool = False, deadline: float | None = None) -> Iterable[Record]:
        """Raises TimeoutError once `time.monotonic()` passes the deadline."""
        return merged([self.scan(source, wanted, backward, deadline) for source in self.sources], backward)

    def scan(
        self, source: Source, wanted: Filter, backward: bool, deadline: float | None = None, cursor: int | None = None
    ) -> Iterator[Record]:
        end = None
        while True:
            page = source.page(wanted, cursor, backward)
            self.damaged += page.damaged
            yield from page.records
            # A busy store may grow faster than we read, so stop at what was there at the start.
            end = page.newest if end is None else end
            if not page.more or (not backward and page.cursor >= end):
                return
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
            cursor = page.cursor

    def follow(self, wanted: Filter, recent: int | None) -> Iterator[list[Record]]:
        """The `recent` latest records (None for all), then new ones as they are stored."""
        cursors = {source: source.page(Filter(until=0), backward=True).newest for source in self._distinct}
        past = [self.scan(source, wanted, True, cursor=cursor + 1) for source, cursor in cursors.items()]
        yield list(islice(merged(past, backward=True), recent))[::-1]
        while True:
            pages = {source: source.page(wanted, cursor) for source, cursor in cursors.items()}
            cursors = {source: page.cursor for source, page in pages.items()}
            yield list(merged([page.records for page in pages.values()]))
            if not any(page.more for page in pages.values()):
                time.sleep(_FOLLOW_SECONDS)

    def counts(self, query: CountQuery) -> list[Count]:
        """Several sources may each have a row for the same key."""
        return [count for source in self._distinct for count in source.counts(query)]

    def status(self) -> Status:
        statuses = [source.status() for source in self._distinct]
        return Status(
            store_id="+".join(status.store_id for status in statuses),
            first_time=min((status.first_time for status in statuses if status.first_time), default=None),
            last_time=max((status.last_time for status in statuses if status.last_time), default=None),
            open_counts=dict(sum((Counter(status.open_counts) for status in statuses), Counter())),
            open_calls=sorted((call for status in statuses for call in status.open_calls), key=lambda call: call.since),
        )
