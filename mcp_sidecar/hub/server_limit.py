"""`--server-limit`: a server that has too much in the database gets no more in. Nothing is removed."""

import asyncio
import logging
import time

from mcp_sidecar.hub.storage.backend import Backend, DatabaseUnavailable

log = logging.getLogger(__name__)

_EVERY_SECONDS = 2.0
_PAUSE_FACTOR = 10  # adding up a large database is slow, so the pause is this many times as long


class ServerLimit:
    def __init__(self, backend: Backend, max_bytes: int | None) -> None:
        self._backend = backend
        self._max_bytes = max_bytes
        self.full_servers: set[str] = set()

    async def measure(self) -> None:
        if self._max_bytes is None:
            return
        try:
            full = await asyncio.to_thread(self._read_full_servers)
        except DatabaseUnavailable as error:
            log.warning("cannot check --server-limit: %s", error)
            return
        for server in full - self.full_servers:
            log.warning("%s has reached --server-limit, so its events wait in its sidecars", server)
        self.full_servers = full

    async def keep_measuring(self) -> None:
        took = 0.0
        while self._max_bytes is not None:
            await asyncio.sleep(max(_EVERY_SECONDS, _PAUSE_FACTOR * took))
            started = time.monotonic()
            await self.measure()
            took = time.monotonic() - started

    def _read_full_servers(self) -> set[str]:
        with self._backend.reading() as db:
            query = "SELECT server FROM segments GROUP BY server HAVING sum(bytes) >= ?"
            return {server for (server,) in db.execute(query, (self._max_bytes,))}
