"""The one thread that writes. Servers take turns, and those that wait together share a commit."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from mcp_sidecar.hub.batch import BadBatch, Batch, read_batch
from mcp_sidecar.hub.storage.store import HubStore

Result = TypeVar("Result")

_COMMIT_BYTES = 2 << 20
_COMMIT_BATCHES = 64


class Upload(NamedTuple):
    server: str
    sender: str | None
    body: bytes
    coding: str


class Writer:
    def __init__(self, store: HubStore) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "hub-writer")
        self._uploads: deque[tuple[Upload, Future[Batch]]] = deque()  # from the event loop to the thread
        # The thread's own. The server whose turn is next comes first.
        self._waiting: dict[str, deque[tuple[Upload, Future[Batch]]]] = {}

    async def append(self, upload: Upload) -> Batch:
        """Returns once the batch is committed. Raises BadBatch or DatabaseUnavailable."""
        done = Future[Batch]()
        self._uploads.append((upload, done))
        self._thread.submit(self._commit_some)
        return await asyncio.wrap_future(done)

    async def run(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._thread.submit(work))

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _commit_some(self) -> None:
        group: list[tuple[Batch, Future[Batch]]] = []
        size = 0
        while size < _COMMIT_BYTES and len(group) < _COMMIT_BATCHES and (turn := self._next_turn()):
            upload, done = turn
            if not done.set_running_or_notify_cancel():  # the hub is stopping
                continue
            try:
                batch = read_batch(*upload)
            except BadBatch as error:
                done.set_exception(error)
                size += _COMMIT_BYTES // 8  # a stream of bad batches must not hold up the good ones in this group
                continue
            except Exception as error:
                done.set_exception(error)
                continue
            group.append((batch, done))
            size += batch.size
        if group:
            self._commit(group)

    def _commit(self, group: list[tuple[Batch, Future[Batch]]]) -> None:
        try:
            self._store.append([batch for batch, _ in group])
        except Exception as error:
            for _, done in group:
                done.set_exception(error)
        else:
            for batch, done in group:
                batch.entries.clear()
                done.set_result(batch)

    def _next_turn(self) -> tuple[Upload, Future[Batch]] | None:
        while self._uploads:
            arrived = self._uploads.popleft()
            self._waiting.setdefault(arrived[0].server, deque()).append(arrived)
        for server in self._waiting:
            queue = self._waiting.pop(server)
            turn = queue.popleft()
            if queue:
                self._waiting[server] = queue
            return turn
        return None
