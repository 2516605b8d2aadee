"""The `--listen` port, where records come in. It can only append."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Hashable, Iterator

from aiohttp import web
from msgspec.json import encode

from mcp_sidecar.export.shipping import wire
from mcp_sidecar.export.shipping.wire import Failure, Receipt
from mcp_sidecar.hub.batch import CODINGS, MAX_NAME, BadBatch, is_name
from mcp_sidecar.hub.metrics import Metrics
from mcp_sidecar.hub.server_limit import ServerLimit
from mcp_sidecar.hub.storage.backend import DatabaseUnavailable
from mcp_sidecar.hub.tokens import Tokens
from mcp_sidecar.hub.writer import Upload, Writer
from mcp_sidecar.net.host_guard import HostGuard
from mcp_sidecar.settings import Settings

log = logging.getLogger(__name__)

# The bodies that may wait at once. Each counts as at least _MIN_CHARGE, which bounds their number too.
_BYTES_A_SERVER = 16 << 20
_BYTES_A_TOKEN = 64 << 20
_MIN_CHARGE = 64 << 10
_BODY_SECONDS = 20
# With aiohttp's defaults, each connection could hold 1 MiB of headers before it shows a token.
_MAX_HEADER_FIELDS = 48
_MAX_FIELD_BYTES = 4096
_SHUTDOWN_SECONDS = 3
_HEARTBEATS_TO_SILENCE = 4
_TOO_LARGE = f"a body has at most {wire.MAX_BATCH_BYTES >> 20} MiB"
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Ingest:
    def __init__(
        self, settings: Settings, tokens: Tokens, writer: Writer, hub_id: str, metrics: Metrics, limit: ServerLimit
    ) -> None:
        self._tokens = tokens
        self._writer = writer
        self._hub_id = hub_id
        self._metrics = metrics
        self._limit = limit
        self._hosts = HostGuard(settings.allowed_host)
        self._heartbeat_seconds = settings.silent_after / _HEARTBEATS_TO_SILENCE
        self._waiting_bytes = Counter[Hashable]()

    def runner(self) -> web.AppRunner:
        app = web.Application(client_max_size=wire.MAX_BATCH_BYTES + 1)
        app.router.add_post(wire.PATH, self._handle)
        app.router.add_get("/{path:.*}", _explain)
        return web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=False,  # a body keeps its room while it waits, even if its sender has left
            keepalive_timeout=_BODY_SECONDS,  # aiohttp also applies it to a request's unfinished headers
            max_headers=_MAX_HEADER_FIELDS,
            max_field_size=_MAX_FIELD_BYTES,
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            receipt = await self._take(request)
        except BadBatch as error:
            self._metrics.refused_batches.labels(error.status).inc()
            body = encode(Failure(str(error)))
            return web.json_response(body=body, status=error.status, headers=_ADVICE.get(error.status))
        return web.json_response(body=encode(receipt))

    async def _take(self, request: web.Request) -> Receipt:
        server = request.query.get("server", "")
        sender = request.query.get("instance")
        token = self._authorise(request, server)
        if not is_name(server) or not (sender is None or is_name(sender)):
            raise BadBatch(
                400, f"the query needs `server`; it and `instance` have 1 to {MAX_NAME} printable characters"
            )
        # No web page can send this type without a preflight, which we never grant.
        if request.content_type != wire.CONTENT_TYPE:
            raise BadBatch(415, f"Content-Type must be {wire.CONTENT_TYPE}")
        coding = request.headers.get("Content-Encoding", "identity").strip().lower()
        if coding not in CODINGS:
            raise BadBatch(415, f"Content-Encoding must be one of {', '.join(CODINGS)}")
        size = wire.MAX_BATCH_BYTES if request.content_length is None else request.content_length
        if size > wire.MAX_BATCH_BYTES:
            raise BadBatch(413, _TOO_LARGE)
        if server in self._limit.full_servers:
            raise BadBatch(507, "this server has reached the hub's --server-limit: raise that, or shorten --retention")
        with self._room(server, _BYTES_A_SERVER, size), self._room(token, _BYTES_A_TOKEN, size):
            try:
                batch = await self._writer.append(Upload(server, sender, await _body(request), coding))
            except DatabaseUnavailable as error:
                log.warning("%s", error)
                raise BadBatch(503, "the hub cannot use its database just now") from None
        self._metrics.count(batch)
        for refusal in batch.refusals[:1]:
            log.warning("refused %d records of %s: %s", batch.refused, server, refusal.reason)
        return Receipt(
            self._hub_id, self._heartbeat_seconds, batch.stored, batch.repeated, batch.refused, batch.refusals
        )

    def _authorise(self, request: web.Request, server: str) -> bytes:
        """Returns the sender's token."""
        if not self._tokens.are_required:
            if refusal := self._hosts.refusal(request.headers.get("Host"), request.headers.get("Origin")):
                raise BadBatch(403, refusal)
            return b""
        grants = self._tokens.grants_of(request.headers.get("Authorization", ""))
        if not grants:
            raise BadBatch(401, "the hub needs one of its tokens: check --hub-token")
        if not any(grant.server in (None, server) for grant in grants):
            raise BadBatch(403, "this token is for another server: check --name and --hub-token")
        return grants[0].token

    @contextlib.contextmanager
    def _room(self, owner: Hashable, limit: int, size: int) -> Iterator[None]:
        charge = max(size, _MIN_CHARGE)
        if self._waiting_bytes[owner] + charge > limit:
            raise BadBatch(429, "too many batches of this server or token are waiting")
        self._waiting_bytes[owner] += charge
        try:
            yield
        finally:
            self._waiting_bytes[owner] -= charge
            if not self._waiting_bytes[owner]:
                del self._waiting_bytes[owner]


async def _body(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.read()
    except TimeoutError:
        raise BadBatch(408, f"the body took more than {_BODY_SECONDS} s") from None
    except ConnectionError:
        raise BadBatch(400, "the body is cut short") from None
    except web.HTTPRequestEntityTooLarge:
        raise BadBatch(413, _TOO_LARGE) from None


async def _explain(_: web.Request) -> web.Response:
    message = "this port of the hub only takes records; read from its --console address, by default port 9467"
    return web.json_response(body=encode(Failure(message)), status=400)
