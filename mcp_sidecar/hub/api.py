"""What the hub adds to the console's query API, under `/api/hub/`. The console's token guards it."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Meta, Struct

from mcp_sidecar.export.shipping.wire import Failure
from mcp_sidecar.hub.export import Export, Frame, statements
from mcp_sidecar.hub.storage.backend import DatabaseUnavailable
from mcp_sidecar.hub.storage.source import HubSource
from mcp_sidecar.hub.storage.store import HubStore
from mcp_sidecar.model.clock import FOREVER
from mcp_sidecar.store.source import Filter, Time

Result = TypeVar("Result")

_THREADS = 2
_MAX_STREAMS = 4


class InstancesQuery(Struct, forbid_unknown_fields=True):
    server: tuple[str, ...] = ()
    since: Time = 0
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 1000


class ExportQuery(Struct, forbid_unknown_fields=True):
    where: Filter = Filter()
    format: Literal["jsonl", "csv"] = "jsonl"


class HubApi:
    def __init__(self, store: HubStore, source: HubSource) -> None:
        self._store = store
        self._source = source
        self._threads = ThreadPoolExecutor(_THREADS, "hub-api")
        self._streams = 0

    def add_to(self, app: web.Application) -> None:
        for name, handler in (
            ("keys", self._keys),
            ("instances", self._instances),
            ("statements", self._statements),
            ("export", self._export),
        ):
            app.router.add_get(f"/api/hub/{name}", _with_errors(handler))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _keys(self, _: web.Request) -> web.StreamResponse:
        """The public keys as PEM, this hub's first."""

        def read() -> list[str]:
            with self._store.backend.reading() as db:
                return [pem for (pem,) in db.execute("SELECT value FROM hub WHERE name LIKE 'public_key %'")]

        return _json(list(dict.fromkeys([self._store.signer.public_pem, *await self._run(read)])))

    async def _instances(self, request: web.Request) -> web.StreamResponse:
        query = _query(request, InstancesQuery)
        return _json(await self._run(lambda: self._source.instances(query.server, query.since, query.limit)))

    async def _statements(self, request: web.Request) -> web.StreamResponse:
        def frames() -> Iterator[Frame]:
            self._store.checkpoint()
            yield from (("statement", line) for line in statements(self._store, 1, FOREVER))

        return await self._stream(request, frames())

    async def _export(self, request: web.Request) -> web.StreamResponse:
        query = _query(request, ExportQuery)
        return await self._stream(request, Export(self._store, self._source, query.where, query.format).frames())

    async def _stream(self, request: web.Request, frames: Iterator[Frame]) -> web.StreamResponse:
        """Each frame is a line with its kind and size, then so many bytes. The last has the kind `end` or `error`."""
        if self._streams >= _MAX_STREAMS:
            return _json(Failure(f"{_MAX_STREAMS} exports are running already. Try again shortly."), 503)
        self._streams += 1
        try:
            response = web.StreamResponse()
            await response.prepare(request)
            try:
                while frame := await self._run(lambda: next(frames, None)):
                    await response.write(_framed(*frame))
            except DatabaseUnavailable as error:
                await response.write(_framed("error", str(error).encode()))
            else:
                await response.write(_framed("end", b""))
            return response
        finally:
            self._streams -= 1

    async def _run(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._threads.submit(work))


def _with_errors(handler: Handler) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except msgspec.DecodeError as error:
            return _json(Failure(f"query: {error}"), 400)
        except DatabaseUnavailable as error:
            return _json(Failure(str(error)), 503)

    return handle


def _query(request: web.Request, kind: type[Result]) -> Result:
    return msgspec.json.decode(request.query.get("query", "{}"), type=kind)


def _framed(kind: str, content: bytes) -> bytes:
    return f"{kind} {len(content)}\n".encode() + content


def _json(content: object, status: int = 200) -> web.Response:
    return web.json_response(body=msgspec.json.encode(content), status=status)
