"""TLS between a TCP transport and a protocol.

The event loop's own TLS layer hands OpenSSL whole reads and writes, and OpenSSL's memory buffers never shrink: an idle
connection then keeps three times its largest message. This one works a record at a time, so they stay small.
"""

import asyncio
import contextlib
import ssl
from collections import deque
from collections.abc import Iterable
from typing import Any, cast

_RECORD = 16384
_RECORDS_A_WRITE = 16


class TlsTransport(asyncio.Protocol, asyncio.Transport):
    """It is the TCP transport's protocol, and the transport of `inner`, which hears of the connection at once."""

    def __init__(
        self, inner: asyncio.Protocol, context: ssl.SSLContext, handshake_timeout: float, server_name: str | None = None
    ) -> None:
        """With `server_name` we are the client."""
        asyncio.Transport.__init__(self)
        self._inner: asyncio.Protocol | None = inner
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._unencrypted = deque[memoryview]()
        self._unencrypted_bytes = 0
        self._is_writable = True
        self._is_closing = False
        self._error: Exception | None = None
        self._handshake_timeout = handshake_timeout
        self._handshake = asyncio.Future[Exception | None]()  # its result is the error, if any

    async def wait_for_handshake(self) -> None:
        """Raises what made it fail. Cancelling this closes the connection."""
        try:
            error = await asyncio.shield(self._handshake)
        except asyncio.CancelledError:
            self.abort()
            raise
        if error:
            raise error

    # From the TCP transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._tcp = cast(asyncio.Transport, transport)
        self._handshake_timer = asyncio.get_running_loop().call_later(
            self._handshake_timeout, self._fail, TimeoutError()
        )
        if self._inner:
            self._inner.connection_made(self)
        self.data_received(b"")  # a client speaks first

    def data_received(self, data: bytes) -> None:
        view = memoryview(data)
        plain: list[bytes] = []
        has_ended = False
        try:
            for start in range(0, len(view) or 1, _RECORD):
                self._incoming.write(view[start : start + _RECORD])
                if has_ended := self._decrypt(plain):
                    break
        except ssl.SSLError as error:
            self._error = error
            has_ended = True
        self._send()
        if plain and self._inner and not self._is_closing:
            self._inner.data_received(b"".join(plain))
        if has_ended:
            if self._inner:
                self._inner.eof_received()
            self._unencrypted.clear()
            self._unencrypted_bytes = 0
            self.close()

    def _decrypt(self, plain: list[bytes]) -> bool:
        """Returns whether the peer has ended the connection."""
        try:
            if not self._handshake.done():
                self._tls.do_handshake()
                self._end_handshake(None)
            while chunk := self._tls.read(_RECORD):
                plain.append(chunk)
        except ssl.SSLWantReadError:
            return False
        except ssl.SSLZeroReturnError:
            pass
        return True

    def _end_handshake(self, error: Exception | None) -> None:
        self._handshake_timer.cancel()
        if not self._handshake.done():
            self._handshake.set_result(error)

    def connection_lost(self, error: Exception | None) -> None:
        error = self._error or error
        self._end_handshake(error or ConnectionResetError())
        self._is_closing = True
        self._unencrypted.clear()
        self._unencrypted_bytes = 0
        inner, self._inner = self._inner, None  # it refers back to us
        if inner:
            inner.connection_lost(error)

    def pause_writing(self) -> None:
        self._is_writable = False
        if self._inner:
            self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._is_writable = True
        self._send()
        if self._is_writable and self._inner:
            self._inner.resume_writing()

    # From the inner protocol

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self.writelines([data])

    def writelines(self, parts: Iterable[bytes | bytearray | memoryview]) -> None:
        if not self.is_closing():
            for part in filter(None, parts):
                self._unencrypted.append(memoryview(part))
                self._unencrypted_bytes += len(part)
            self._send()

    def _send(self) -> None:
        """Encrypts only as much as the peer is taking."""
        while not self._tcp.is_closing():
            records = self._encrypt() if self._is_writable else []
            if self._outgoing.pending:  # of the handshake, or an alert
                records.append(self._outgoing.read())
            if not records:
                break
            self._tcp.write(b"".join(records))
        if self._is_closing and not self._unencrypted and not self._tcp.is_closing():
            with contextlib.suppress(ssl.SSLError):  # we do not wait for the peer's close_notify
                self._tls.unwrap()
            self._tcp.write(self._outgoing.read())
            self._tcp.close()

    def _encrypt(self) -> list[bytes]:
        records: list[bytes] = []
        waiting = self._unencrypted
        try:
            while waiting and len(records) < _RECORDS_A_WRITE:
                written = self._tls.write(waiting[0][:_RECORD])
                records.append(self._outgoing.read())
                self._unencrypted_bytes -= written
                if rest := waiting.popleft()[written:]:
                    waiting.appendleft(rest)
        except ssl.SSLWantReadError:  # during a renegotiation; the peer's next bytes bring us back here
            pass
        except ssl.SSLError as error:
            self._fail(error)
            return []
        return records

    def _fail(self, error: Exception) -> None:
        self._error = error
        self.abort()

    def close(self) -> None:
        self._is_closing = True
        self._send()

    def abort(self) -> None:
        self._tcp.abort()

    def is_closing(self) -> bool:
        return self._is_closing or self._tcp.is_closing()

    def can_write_eof(self) -> bool:
        return False

    def pause_reading(self) -> None:
        self._tcp.pause_reading()

    def resume_reading(self) -> None:
        self._tcp.resume_reading()

    def get_write_buffer_size(self) -> int:
        return self._unencrypted_bytes + self._tcp.get_write_buffer_size()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._tcp.set_write_buffer_limits(high, low)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._tcp.get_extra_info(name, default)
