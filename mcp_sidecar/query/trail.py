"""Several sources as one: stores, running sidecars and collected logs."""

import contextlib
import glob
import heapq
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from mcp_sidecar.counting.figures import summed_by
from mcp_sidecar.counting.rows import Row, Total
from mcp_sidecar.model.clock import FOREVER
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import TERMINAL_EVENTS
from mcp_sidecar.query.logs import STDIN, LogFile
from mcp_sidecar.store.database import STORE_FILE
from mcp_sidecar.store.key import KEY_FILE
from mcp_sidecar.store.local import LocalStore
from mcp_sidecar.store.seq_set import SeqSet
from mcp_sidecar.store.source import MAX_ANSWER_ROWS, Filter, Query, Record, Source, Status

if TYPE_CHECKING:  # `trace` needs neither for a single source, and starts sooner without them
    from concurrent.futures import ThreadPoolExecutor

    from mcp_sidecar.query.split_calls import SplitCalls

Answer = TypeVar("Answer")

_URL = re.compile(r"https?://", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:([\w.-]+|\[[\da-f:]+\])?:)?(\d+)/?")
_FOLLOW_SECONDS = 0.25
REORDERED_RECORDS = 2000
_QUERIES_AT_ONCE = 3
_SOURCES_AT_ONCE = 16
_IMPORT_EVENTS = 5000
_MIN_TOTALS_OF_A_SOURCE = 10_000
_OVERLAP_SAMPLE = 20


def locate(text: str, token: str | None) -> list[Source | LogFile]:
    """What someone means by a URL, a port, a folder, a file or a pattern of files."""
    path = Path(text).expanduser()
    if text == STDIN:
        return [LogFile(text)]
    if path.exists():
        return _at_path(path, is_one_of_many=False)
    if address := _ADDRESS.fullmatch(text):
        text = f"http://{address[1] or '127.0.0.1'}:{address[2]}"
    if _URL.match(text):
        return [source_at(text, token)]
    if matches := sorted(glob.glob(str(path), recursive=True)):
        if found := [each for match in matches for each in _at_path(Path(match), is_one_of_many=len(matches) > 1)]:
            return found
        raise UsageError(f"nothing that {text} matches is a log or a data folder")
    raise UsageError(f"there is no file or folder {text}: --from takes logs, a data folder or a console's URL")


def _at_path(path: Path, is_one_of_many: bool) -> list[Source | LogFile]:
    if is_one_of_many:
        from mcp_sidecar.query.manifest import MANIFEST_SUFFIX  # it brings the verifier, which is slow to import

        if path.name.endswith(MANIFEST_SUFFIX):
            return []
    if not path.is_dir():
        return [LocalStore(path.parent) if path.name == STORE_FILE else LogFile(str(path), is_one_of_many)]
    if (path / STORE_FILE).exists() or (path / KEY_FILE).exists():
        return [LocalStore(path)]
    inside = sorted(each for each in path.iterdir() if each.is_file() or (each.is_dir() and not each.is_symlink()))
    found = [found for each in inside if not each.name.startswith(".") for found in _at_path(each, True)]
    return found or ([] if is_one_of_many else [LocalStore(path)])  # a sidecar may be about to write here


def source_at(name: str, token: str | None, is_impatient: bool = False) -> Source:
    """The source that has this `name`. An impatient reader soon takes a remote one to be down."""
    if not _URL.match(name):
        return LocalStore(Path(name))
    from mcp_sidecar.query.remote import RemoteStore  # aiohttp is slow to import

    return RemoteStore(name, token, is_impatient)


def merged(streams: Sequence[Iterable[Record]], backward: bool = False) -> Iterable[Record]:
    """In order of time, with a record that is in several streams given once."""
    if len(streams) == 1:
        return streams[0]
    return once(heapq.merge(*streams, key=lambda record: record.event.time, reverse=backward))


def once(records: Iterable[Record]) -> Iterator[Record]:
    seen: defaultdict[str, SeqSet] = defaultdict(SeqSet)
    return (
        record for record in records if record.event.seq is None or seen[record.event.instance].add(record.event.seq)
    )


def in_time_order(records: Iterable[Record]) -> Iterator[Record]:
    """Sidecars that share a store write a batch at a time. Each one's own records stay in the order of its chain."""
    source = iter(records)
    waiting: list[Record] = []
    while more := list(islice(source, REORDERED_RECORDS)):
        instances: dict[str, list[Record]] = {}
        for record in (*waiting, *more):
            instances.setdefault(record.event.instance, []).append(record)
        waiting = list(heapq.merge(*instances.values(), key=lambda record: record.event.time))
        yield from waiting[:-REORDERED_RECORDS]
        del waiting[:-REORDERED_RECORDS]
    yield from waiting


def _opened_when_needed(log: Iterable[Record]) -> Iterator[Record]:
    """A merge takes the first record of every log at once, and a folder may have more files than can be open."""
    if not (isinstance(log, LogFile) and Path(log.path).is_file()):  # a pipe cannot be read twice
        yield from log
    elif first := next(iter(log), None):
        yield first
        yield from islice(log, 1, None)


@contextlib.contextmanager
def imported(logs: Sequence[Iterable[Record]]) -> Iterator[LocalStore]:
    """Logs as a temporary store, so that every question is answered by the same code."""
    import tempfile

    from mcp_sidecar.settings import Settings
    from mcp_sidecar.store.writer import Writer

    with tempfile.TemporaryDirectory(prefix="mcp-sidecar-") as folder:
        keep_all = Settings(data_dir=Path(folder), retention=2.0**40, retention_size=2**60)
        with contextlib.closing(Writer(keep_all, "", "import")) as writer:
            records = once(merged([_opened_when_needed(log) for log in logs]))
            while some := list(islice(records, _IMPORT_EVENTS)):
                events, lines = zip(*some, strict=True)
                writer.write(events, lines)
        yield LocalStore(Path(folder))


def _threads(count: int) -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count)


class Trail:
    """It remembers what it learns of its sources, so make a new one for each report.

    A `tolerant` one goes on without a source that fails, as long as another answers, and names it in `unavailable`.
    """

    def __init__(self, sources: Sequence[Source], tolerant: bool = False) -> None:
        self.sources = sources
        self.damaged = 0
        self.unavailable: dict[str, str] = {}  # the cause, by the source's name
        self._is_tolerant = tolerant
        self._stretches_of_ids: dict[tuple[str, ...], tuple[tuple[int, int], ...]] = {}
        self._split: SplitCalls | None = None

    def records(self, wanted: Filter, backward: bool = False, deadline: float | None = None) -> Iterable[Record]:
        """Raises TimeoutError once `time.monotonic()` passes the deadline."""
        sources = self.sources
        if self._is_tolerant and len(sources) > 1:
            sources = [source for source, _ in self._statuses]
        return merged([self.scan(source, wanted, backward, deadline) for source in sources], backward)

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

    def totals(self, query: Query) -> list[Total]:
        return self._totals(self._narrowed(query))

    def _totals(self, query: Query) -> list[Total]:
        if len(self._distinct) == 1:
            return self._distinct[0].totals(query)
        # What is first over all the sources need not be among the first few of any.
        of_each = replace(query, limit=max(query.limit, _MIN_TOTALS_OF_A_SOURCE))
        totals = [total for _, answer in self._ask(self._distinct, lambda s: s.totals(of_each)) for total in answer]
        if split := self._split_calls(query):
            totals += split.corrections(query)
        sums = summed_by(totals, attrgetter("start", *query.by)).values()
        kept = (total for total in sums if total.count or total.started or total.timed or total.sized)
        return sorted(kept, key=attrgetter(query.order, "last"), reverse=True)[: query.limit]

    def totals_of_each(self, queries: Sequence[Query]) -> list[list[Total]]:
        """A few at a time, since a database works without the GIL."""
        if len(self._distinct) > 1:  # each query goes to all of them at once already
            return list(map(self.totals, queries))
        with _threads(_QUERIES_AT_ONCE) as pool:
            return list(pool.map(self._totals, list(map(self._narrowed, queries))))

    def rows(self, query: Query) -> list[Row]:
        if len(self._distinct) == 1:
            return self._distinct[0].rows(query)
        split = self._split_calls(query)
        rows = self._rows_of_all(replace(query, limit=min(MAX_ANSWER_ROWS, query.limit + len(split or ()))))
        if split:
            rows = [row for row in rows if row not in split] + split.rows(query)
        return sorted(rows, key=attrgetter("time", "id"), reverse=True)[: query.limit]

    def status(self) -> Status:
        statuses = [status for _, status in self._statuses]
        watched = [status.watched_calls for status in statuses]
        return Status(
            store_id="+".join(dict.fromkeys(status.store_id for status in statuses)),
            first_time=min((status.first_time for status in statuses if status.first_time), default=None),
            last_time=max((status.last_time for status in statuses if status.last_time), default=None),
            stranded_calls=[call for status in statuses for call in status.stranded_calls],
            watched_calls=None if None in watched else [call for calls in watched for call in calls or ()],
        )

    @property
    def has_unjoined_calls(self) -> bool:
        """More calls crossed replicas than could be joined, so older ones may count as both open and ended."""
        return self._split is not None and self._split.is_cut_short

    def has_overlap(self) -> bool:
        """Whether different stores hold the same calls, as a hub and one of its sidecars do. It goes by a sample."""
        if len(self._distinct) < 2:
            return False
        latest = Query(match={"event": tuple(TERMINAL_EVENTS)}, limit=_OVERLAP_SAMPLE)
        for _, rows in self._ask(self._distinct, lambda source: source.rows(latest)):
            if whole := [row for row in rows if not row.findable]:
                period = Filter(since=whole[-1].time, until=whole[0].time)
                found = self._rows_of_all(Query(period, latest=True, match={"id": tuple(row.id for row in whole)}))
                copies = Counter((row.server, row.id) for row in found if not row.findable)
                if max(copies.values(), default=0) > 1:
                    return True
        return False

    @cached_property
    def _statuses(self) -> list[tuple[Source, Status]]:
        return self._ask(self.sources, lambda source: source.status())

    @cached_property
    def _distinct(self) -> Sequence[Source]:
        """One source for each store: sidecars may share a folder, and a copy of a store repeats its totals."""
        if len(self.sources) == 1:
            return self.sources
        by_age = sorted(self._statuses, key=lambda pair: pair[1].last_time or 0)
        return list({status.store_id: source for source, status in by_age}.values())

    def _narrowed(self, query: Query) -> Query:
        """Only a pass over all the rows finds an id. One pass then serves every query of a report."""
        ids = query.where.id
        if not ids or query.within:
            return query
        if ids not in self._stretches_of_ids:
            found = self._totals(Query(Filter(id=ids), kinds=(), latest=True))
            self._stretches_of_ids[ids] = tuple((total.first, total.last) for total in found)
        stretches = self._stretches_of_ids[ids]
        return replace(query, within=stretches) if stretches else replace(query, limit=0)

    def _split_calls(self, query: Query) -> "SplitCalls | None":
        """They are looked for again only if a query reaches further back than those before it."""
        from mcp_sidecar.query.split_calls import SplitCalls

        if query.kinds and "call" not in query.kinds:
            return None
        since = -FOREVER if query.where.since is None else query.where.since
        if self._split is None or since < self._split.since:
            self._split = SplitCalls(self._rows_of_all, since)
        return self._split

    def _rows_of_all(self, query: Query) -> list[Row]:
        return [row for _, rows in self._ask(self._distinct, lambda source: source.rows(query)) for row in rows]

    def _ask(self, sources: Sequence[Source], question: Callable[[Source], Answer]) -> list[tuple[Source, Answer]]:
        """All at once, since most are at the other end of a network."""
        with _threads(_SOURCES_AT_ONCE) as pool:
            asked = [
                (source, pool.submit(question, source)) for source in sources if source.name not in self.unavailable
            ]
        answers = []
        for source, answer in asked:
            try:
                answers.append((source, answer.result()))
            except UsageError as error:
                self.unavailable[source.name] = str(error)
                if not self._is_tolerant or len(self.unavailable) == len(self.sources):
                    raise
        return answers
