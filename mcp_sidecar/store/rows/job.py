"""Has another process bring `calls.db` up to date when it falls behind, which keeps that work off the proxy's core."""

import contextlib
import logging
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from mcp_sidecar.store.database import ROWS_FILE, file_uri, retention_of

log = logging.getLogger(__name__)

# Of compressed events: some 15,000 calls, which a report derives in about a third of a second.
_MAX_BACKLOG_BYTES = 2_000_000
_LOOK_EVERY_SECONDS = 3600  # for rows that have expired


class RowsJob:
    def __init__(self, folder: Path, max_store_bytes: int) -> None:
        self._folder = folder
        # In a small store, events must become rows well before retention removes them.
        self._max_backlog = min(_MAX_BACKLOG_BYTES, max_store_bytes // 4)
        self._written = 0
        self._looked_at = float("-inf")
        self._process: subprocess.Popen[bytes] | None = None

    def written(self, store: sqlite3.Connection, size: int) -> None:
        """Call it after each write, outside the transaction."""
        if self._is_running():
            return
        self._written += size
        if self._written * 4 < self._max_backlog and time.monotonic() - self._looked_at < _LOOK_EVERY_SECONDS:
            return
        self._written = 0
        self._looked_at = time.monotonic()
        try:
            if self._is_behind(store):
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "mcp_sidecar.store.rows.local", self._folder.absolute()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
        except (OSError, sqlite3.Error) as error:
            log.warning("cannot bring %s up to date, so the next report will: %s", ROWS_FILE, error)

    def stop(self) -> None:
        if self._process:
            self._process.kill()  # it works in short transactions, and whoever comes next goes on from there
            self._process.wait()
            self._process = None

    def _is_running(self) -> bool:
        if self._process and (status := self._process.poll()) is not None:
            self._process = None
            if status > 0:
                log.warning("%s was not brought up to date; `mcp-sidecar tools` will try, and say why", ROWS_FILE)
        return self._process is not None

    def _is_behind(self, store: sqlite3.Connection) -> bool:
        derived_through, oldest_row = self._progress()
        if oldest_row is not None and oldest_row < retention_of(store)[0]:
            return True
        backlog = 0
        with contextlib.closing(
            store.execute("SELECT length(lines) FROM batches WHERE id > ?", (derived_through,))
        ) as sizes:
            for (size,) in sizes:
                backlog += size
                if backlog >= self._max_backlog:
                    return True
        return False

    def _progress(self) -> tuple[int, int | None]:
        """The last batch that has become rows, and the time of the oldest row."""
        uri = f"{file_uri(self._folder / ROWS_FILE)}?mode=ro"
        try:
            with contextlib.closing(sqlite3.connect(uri, timeout=0, uri=True)) as rows:
                batch, oldest = rows.execute(
                    "SELECT (SELECT value FROM counters WHERE name = 'batch'), (SELECT min(time) FROM activity)"
                ).fetchone()
        except sqlite3.Error:  # there is no such file yet, or the job will set it aside as damaged
            return 0, None
        return batch or 0, oldest
