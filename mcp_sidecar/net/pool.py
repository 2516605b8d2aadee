"""The relay's leg to an HTTP server: a keep-alive pool that never sends a request twice."""

import asyncio
import contextlib
import logging
import socket
import ssl
import sys
import time
from typing import Final

import httptools

from mcp_sidecar.model.health import Health
from mcp_sidecar.net.batching import BatchedConnection
from mcp_sidecar.net.hosts import EndpointRewriter, HostRule
from mcp_sidecar.net.http_message import FULL_READ, HOP_BY_HOP, LAST_CHUNK, Headers, chunked
from mcp_sidecar.net.relay import Client, Relay
from mcp_sidecar.net.tls_transport import TlsTransport
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Upstream

log = logging.getLogger(__name__)

_WITHHELD: Final = HOP_BY_HOP | {b"location"}
_FRAMING: Final = (b"content-length", b"transfer-encoding")
_MAX_REPLY_HEAD: Final = 1 << 20
_MOST_RESERVED: Final = 256
_NO_PARSER: Final = httptools.HttpResponseParser(None)


class Pool:
    def __init__(self, upstream: Upstream, tls: ssl.SSLContext | None, settings: Settings, health: Health) -> None:
        self.upstream = upstream
        self.health = health
        self._tls = tls
        self._settings = settings
        self._idle_seconds = settings.upstream_idle
        self.hosts = HostRule(upstream, settings.rewrite_host, settings.upstream_ip)
        self._idle: dict[_Connection, float] = {}  # with the time until which each may be used; the freshest last
        self._reserved: dict[Client, tuple[_Connection, float]] = {}  # idle too, but each for one client only
        self._loop = asyncio.get_running_loop()
        self._sweeper = self._loop.call_later(settings.upstream_idle / 4, self._sweep)

    def send(self, relay: Relay) -> None:
        now = time.monotonic()
        if self._reserved and (own := self._reserved.pop(relay.client, None)):
            self._idle[own[0]] = own[1]  # the freshest, so it is taken or closed just below
        while self._idle:
            connection, usable_until = self._idle.popitem()
            if now < usable_until and not connection.transport.is_closing():
                connection.send(relay)
                return
            connection.transport.close()
        relay.leg = _Connecting(self, relay)

    async def connect(self) -> "_Connection":
        connection = _Connection(self)
        address = self.upstream.address
        timeout = self._settings.connect_timeout
        tls = TlsTransport(connection, self._tls, timeout, address.host) if self._tls else None
        async with asyncio.timeout(timeout):
            if self.upstream.socket:
                await self._loop.create_unix_connection(lambda: connection, self.upstream.socket)
            else:
                host = self._settings.upstream_ip or address.host
                await self._loop.create_connection(lambda: tls or connection, host, address.port)
            if tls:
                await tls.wait_for_handshake()
        return connection

    async def is_ready(self) -> bool:
        try:
            (await self.connect()).transport.close()
        except OSError:
            return False
        return True

    async def close(self) -> None:
        self._sweeper.cancel()
        for connection in [*self._idle, *(connection for connection, _ in self._reserved.values())]:
            connection.transport.close()

    def put_back(self, connection: "_Connection") -> None:
        usable_until = time.monotonic() + self._idle_seconds
        if connection.owner is None:
            self._idle[connection] = usable_until
            return
        self._reserved[connection.owner] = connection, usable_until
        if len(self._reserved) > _MOST_RESERVED:
            self._reserved.pop(next(iter(self._reserved)))[0].transport.close()

    def discard(self, connection: "_Connection") -> None:
        self._idle.pop(connection, None)

    def _sweep(self) -> None:
        now = time.monotonic()
        for connection in [connection for connection, usable_until in self._idle.items() if usable_until < now]:
            self.discard(connection)
            connection.transport.close()
        for client in [client for client, (_, usable_until) in self._reserved.items() if usable_until < now]:
            self._reserved.pop(client)[0].transport.close()
        self._sweeper = self._loop.call_later(self._settings.upstream_idle / 4, self._sweep)

    def failed(self, relay: Relay, status: int, reason: str, message: str) -> None:
        self.health.upstream_errors[reason] += 1
        ip = self._settings.upstream_ip
        log.warning("%s%s: %s", self.upstream, f" at {ip}" if ip else "", message)
        relay.fail(status, reason, message)


class _Connecting:
    """The leg of an exchange that waits for a connection. No byte has been written, so a failure here ran nothing."""

    def __init__(self, pool: Pool, relay: Relay) -> None:
        self._uploaded: list[bytes | None] = []
        self._was_complete = relay.request.is_complete
        self._task = asyncio.create_task(self._connect(pool, relay))
        if not self._was_complete:
            relay.client.pause_upload(True)

    async def _connect(self, pool: Pool, relay: Relay) -> None:
        try:
            connection = await pool.connect()
        except TimeoutError:
            pool.failed(relay, 504, "connect_failed", "the server did not accept a connection within --connect-timeout")
        except (ConnectionRefusedError, FileNotFoundError):
            pool.failed(relay, 502, "connect_refused", "the server refused the connection; is it running?")
        except ssl.SSLCertVerificationError:
            pool.failed(relay, 502, "connect_failed", "the server's certificate is not trusted; see --upstream-ca")
        except OSError as error:
            pool.failed(relay, 502, "connect_failed", f"the server cannot be reached: {error.strerror or 'no route'}")
        else:
            if connection.transport.is_closing():
                pool.failed(relay, 502, "connect_failed", "the server closed the connection at once")
                return
            if not self._was_complete:
                relay.client.pause_upload(False)
            connection.send(relay, is_whole=self._was_complete)
            for chunk in self._uploaded:
                connection.upload(chunk)

    def upload(self, chunk: bytes | None) -> None:
        self._uploaded.append(chunk)

    def pause_reply(self, is_paused: bool) -> None:
        """There is no reply yet."""

    def abort(self) -> None:
        self._task.cancel()


class _Connection(BatchedConnection, asyncio.Protocol):
    def __init__(self, pool: Pool) -> None:
        super().__init__(_WITHHELD)
        self._pool = pool
        self._parser = httptools.HttpResponseParser(self)
        self._relay: Relay | None = None
        self._rewriter: EndpointRewriter | None = None
        # A server may refuse a request without reading its body, and then take that body for the start of the next
        # request. So once we cannot be sure that a body was read, no other client gets this connection.
        self.owner: Client | None = None
        self._phrase = b""
        self._unparsed = 0
        self._ends_at_eof = False
        self._is_interim = False
        self._is_reusable = False
        self._is_upload_chunked = False
        self._is_paused = False
        self._has_acknowledged = False

    # The request

    def send(self, relay: Relay, *, is_whole: bool = True) -> None:
        self._relay = relay
        self._is_reusable = False
        self._has_acknowledged = False
        request = relay.request
        body = relay.body
        relay.body = b""
        relay.leg = self
        headers = request.headers
        peer = relay.client.peer
        host: bytes = self._pool.hosts.for_upstream(headers.get(b"host", b""))
        traceparent = relay.traceparent or headers.get(b"traceparent")
        # The client's tracestate may belong to another trace than the one that we name, so ours replaces it.
        tracestate = (relay.tracestate or "").encode() if relay.traceparent else headers.get(b"tracestate")
        forwarded_for = headers.get(b"x-forwarded-for")
        chain = b"%b, %b" % (forwarded_for, (peer or "unknown").encode()) if forwarded_for else (peer or "").encode()
        is_whole = is_whole and request.is_complete
        self._is_upload_chunked = not is_whole and b"content-length" not in headers
        if self._is_upload_chunked:
            framing = b"Transfer-Encoding: chunked\r\n"
        elif not is_whole:
            framing = _line(b"Content-Length", headers[b"content-length"])
        elif body or b"content-length" in headers or b"transfer-encoding" in headers:
            framing = b"Content-Length: %d\r\n" % len(body)
        else:
            framing = b""
        head = b"%b %b HTTP/1.1\r\nHost: %b\r\n%b%b%b%b%b\r\n" % (
            request.method,
            request.target,
            host,
            request.fields,
            _line(b"traceparent", traceparent),
            _line(b"tracestate", tracestate),
            _line(b"X-Forwarded-For", chain),
            framing,
        )
        parts = [head, *chunked(body)] if body and self._is_upload_chunked else [head, body]
        self.write(parts)

    def upload(self, chunk: bytes | None) -> None:
        if self._is_upload_chunked:
            self.write([*chunked(chunk)] if chunk else [LAST_CHUNK])
        elif chunk:
            self.write([chunk])

    def pause_writing(self) -> None:
        if self._relay and not self._relay.request.is_complete:
            self._relay.client.pause_upload(True)

    def resume_writing(self) -> None:
        if self._relay:
            self._relay.client.pause_upload(False)

    def pause_reply(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        if is_paused:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    def _read_on(self) -> None:
        if not (self._is_paused or self.transport.is_closing()):
            self.transport.resume_reading()

    def abort(self) -> None:
        self._relay = None
        self._is_reusable = False
        self._pool.discard(self)
        self.transport.abort()

    # The reply

    def data_received(self, data: bytes) -> None:
        self.read_now()
        if self._relay is None:  # nobody asked, and these bytes must never reach the next client
            self.abort()
        else:
            BatchedConnection.data_received(self, data)

    def _read(self, data: bytes) -> None:
        if self._relay is None:
            return
        self._unparsed += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._broke("the server's reply is not valid HTTP/1.1")
        else:
            self._after_read(len(data))

    def _after_read(self, size: int) -> None:
        """The parser's callbacks may have ended the exchange."""
        if self._unparsed > _MAX_REPLY_HEAD:
            self._broke("the server's reply has too large a head")
        elif self._relay:
            self._relay.flush()
            if not (self._has_acknowledged or self.transport.is_closing()):
                self._acknowledge_now()
            if size >= FULL_READ and not (self._is_paused or self.transport.is_closing()):
                # The event loop would read up to 32 times in a row, and other exchanges would wait for all of it.
                self.transport.pause_reading()
                asyncio.get_running_loop().call_soon(self._read_on)
        elif self._is_reusable and not (self._unwritten or self.transport.get_write_buffer_size()):
            if self._is_paused:
                self.pause_reply(False)
            self._pool.put_back(self)
        else:
            self.abort()

    def _acknowledge_now(self) -> None:
        """A server without TCP_NODELAY holds back the rest until we acknowledge, which Linux would delay by 40 ms."""
        self._has_acknowledged = True
        if sys.platform == "linux" and (connection := self.transport.get_extra_info("socket")):
            with contextlib.suppress(OSError):  # a unix socket has no such option
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def on_message_begin(self) -> None:
        self._phrase = b""
        self._is_reusable = False

    def on_status(self, phrase: bytes) -> None:
        self._phrase += phrase

    def on_headers_complete(self) -> None:
        headers, fields, _ = self.take_head()
        relay = self._relay
        status = self._parser.get_status_code()
        self._unparsed = 0
        self._is_interim = status < 200
        if status < 100 or (103 < status < 200 and not headers.keys().isdisjoint(_FRAMING)):
            raise ValueError("the parser would read a body that no client expects")
        if relay is None or self._is_interim:
            return
        if relay.request.size and (status >= 300 or not relay.expects_body_read):
            self.owner = relay.client
        if b"location" in headers:
            fields += b"Location: %b\r\n" % self._public(headers[b"location"], status, relay)
        self._ends_at_eof = b"content-length" not in headers and not _is_chunked(headers)
        relay.reply_head(status, self._phrase, headers, fields)
        if relay.request.method == b"HEAD":  # the parser cannot be told that no body follows
            self._relay = None
            relay.reply_end()
        elif relay.request.method == b"GET" and _may_name_endpoint(relay.request.headers, headers):
            self._rewriter = EndpointRewriter(self._pool.hosts)

    def on_body(self, chunk: bytes) -> None:
        self._unparsed = 0
        if self._rewriter and not self._rewriter.is_done:
            chunk = self._rewriter.feed(chunk)
        if self._relay and chunk:
            self._relay.reply_body(chunk)

    def on_message_complete(self) -> None:
        if self._field_count:  # trailers
            self._drop_fields()
        relay = self._relay
        self._unparsed = 0
        if relay is None or self._is_interim:
            return
        if self._rewriter:
            if rest := self._rewriter.flush():
                relay.reply_body(rest)
            self._rewriter = None
        self._relay = None
        self._ends_at_eof = False
        self._is_reusable = self._parser.should_keep_alive() and relay.request.is_complete
        relay.reply_end()

    def connection_lost(self, error: Exception | None) -> None:
        self.read_now()
        if self._ends_at_eof and error is None:
            self.on_message_complete()
        self._broke("the server closed the connection before it had answered; the request may have run")
        self._parser = _NO_PARSER  # ours refers back to us

    def _broke(self, message: str) -> None:
        relay = self._relay
        self.abort()
        if relay:
            self._pool.failed(relay, 502, "upstream_reset", message)

    def _public(self, location: bytes, status: int, relay: Relay) -> bytes:
        headers = relay.request.headers
        hosts = self._pool.hosts
        host = headers.get(b"host", b"")
        inner = hosts.inner_part(location)
        # Other redirects may lead to an OAuth callback on the client's own loopback, at what looks like our upstream.
        is_ours = hosts.for_upstream(host) != host or status in (307, 308)
        if inner is None or not is_ours or hosts.inner_part(b"//" + host) is not None:
            return location
        scheme = headers.get(b"x-forwarded-proto", b"").split(b",")[0].strip() or relay.client.scheme
        return b"%b://%b%b" % (scheme, host, inner) if host else inner or b"/"


def _line(name: bytes, value: bytes | None) -> bytes:
    return b"%b: %b\r\n" % (name, value) if value else b""


def _is_chunked(headers: Headers) -> bool:
    return headers.get(b"transfer-encoding", b"").lower().rstrip().endswith(b"chunked")


def _may_name_endpoint(asked: Headers, replied: Headers) -> bool:
    is_sse = replied.get(b"content-type", b"").lower().startswith(b"text/event-stream")
    return (
        is_sse
        and b"mcp-session-id" not in asked
        and replied.keys().isdisjoint((b"content-length", b"content-encoding"))
    )
