"""The canned server over HTTP: `python -m benchmarks.upstream PORT JWKS`. The X-Reply header picks a reply's form."""

import asyncio
import functools
import gzip
import secrets
import sys
from typing import Any

import httptools
import msgspec
import uvloop

from benchmarks.canned import RESULT, result_of
from benchmarks.messages import records

_STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._write = transport.write
        self._parser = httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_begin(self) -> None:
        self._form, self._body = "", bytearray()

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"x-reply":
            self._form = value.decode()

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._write(
            _respond(msgspec.json.decode(self._body), self._form) if self._body else _json(sys.argv[2].encode())
        )


def _respond(message: dict[str, Any], form: str) -> bytes:
    if "id" not in message:
        return b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"
    if message["method"] == "subscriptions/listen":
        return _STREAM + _chunk(b": idle\n\n")
    result = _large_result(int(form)) if form.isdecimal() else result_of(message)
    body = msgspec.json.encode({"jsonrpc": "2.0", "id": message["id"], "result": result})
    if form == "sse":
        return _STREAM + _chunk(b"event: message\r\ndata: %b\r\n\r\n" % body) + _chunk(b"")
    if form == "gzip":
        return _json(gzip.compress(body, 1), "Content-Encoding: gzip\r\n")
    return _json(body, f"Mcp-Session-Id: {secrets.token_hex()}\r\n" if message["method"] == "initialize" else "")


@functools.cache
def _large_result(size: int) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(RESULT | {"structuredContent": {"records": records(size - 600)}}))


def _json(body: bytes, headers: str = "") -> bytes:
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
    return head.encode() + body


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


async def _serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
