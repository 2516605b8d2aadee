"""`python -m tests.reliability.server PORT LEDGER [CERTIFICATE]`: plays the server's part of the script, fast.

A request that is not in the script says what it wants in `X-Do`.
"""

import asyncio
import socket
import ssl
import struct
import sys
import zlib

import httptools
import msgspec
import uvloop

from tests.reliability import script
from tests.support import messages as m
from tests.support.wire import LAST_CHUNK, SSE_HEAD, chunk, http_response

MIB = 1 << 20


def on_the_wire(reply):
    if len(reply.parts) == 1:
        return http_response(reply.parts[0], reply.status, reply.headers)
    return SSE_HEAD + b"".join(map(chunk, reply.parts)) + LAST_CHUNK


def is_intact(body, headers, sent):
    """Whether this is the client's message plus the trace context of the header."""
    message, expected = msgspec.json.decode(body), msgspec.json.decode(sent)
    meta = message["params"].setdefault("_meta", {})
    expected["params"].setdefault("_meta", {})
    return meta.pop("traceparent", headers.get("traceparent")) == headers.get("traceparent") and message == expected


def bomb(start, piece, mebibytes):
    """Gzip of `start` and then of `piece` over and over. After a full flush, equal input gives equal output."""
    packer = zlib.compressobj(wbits=31)
    first, each = (
        packer.compress(data) + packer.flush(zlib.Z_FULL_FLUSH) for data in (start, piece * (MIB // len(piece)))
    )
    return first + each * mebibytes


class Connection(asyncio.Protocol):
    def __init__(self, ledger):
        self.ledger, self.parser = ledger, httptools.HttpRequestParser(self)
        self.endless = None

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_begin(self):
        self.headers, self.body, self.checksum = {}, bytearray(), 0

    def on_header(self, name, value):
        self.headers[name.decode().lower()] = value.decode()

    def on_headers_complete(self):
        if self.headers.get("x-do") == "read_nothing":
            self.transport.pause_reading()

    def on_body(self, data):
        self.checksum = zlib.crc32(data, self.checksum)
        if len(self.body) < MIB:
            self.body += data

    def on_message_complete(self):
        if "x-call" in self.headers:
            kind, serial, step = self.headers["x-call"].split()
            self.play(kind, int(serial), int(step))
        elif "x-do" in self.headers:
            getattr(self, self.headers["x-do"])()
        else:
            self.answer(m.result(0, tools=[m.tool(kind) for kind in script.MIX | script.FAULTY]))

    def play(self, kind, serial, step):
        self.ledger.note(serial, step)
        data = on_the_wire(script.reply(kind, serial, step))
        if not is_intact(self.body, self.headers, script.request(kind, serial, step)[0]):
            self.answer(b"this is not what the client sent", 418)
        elif kind.startswith("reset"):
            self.transport.write(b"" if kind == "reset_at_once" else data[:-30])
            self.transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
            self.transport.close()
        elif kind != "hanging":
            self.transport.write(data)

    def answer(self, *arguments, **options):
        self.transport.write(http_response(*arguments, **options))

    def resume_writing(self):
        self.is_full = False
        asyncio.get_running_loop().call_soon(self.pour)

    def pause_writing(self):
        self.is_full = True

    def pour(self):
        while self.endless and not self.is_full and not self.transport.is_closing():
            self.transport.write(self.endless)

    # What `X-Do` can name

    def hang(self):
        pass

    read_nothing = hang

    def succeed(self):
        self.answer(m.text_result(), headers={"X-Checksum": self.checksum})

    def never_end(self):
        self.transport.write(SSE_HEAD + chunk(b'data: {"jsonrpc":"2.0","id":1,"result":{"text":"'))
        self.endless, self.is_full = chunk(b"z" * 65536), False
        self.pour()

    def json_bomb(self):
        self.answer(bomb(b'{"result":"', b"z", 1024), headers={"Content-Encoding": "gzip"})

    def stream_bomb(self):
        data = bomb(b"\n", b"data:1\n\n", 1024)
        pieces = (chunk(data[start : start + 8192]) for start in range(0, len(data), 8192))
        head = SSE_HEAD.replace(b"\r\n\r\n", b"\r\nContent-Encoding: gzip\r\n\r\n")
        self.transport.write(head + b"".join(pieces) + LAST_CHUNK)

    def crowded_result(self):
        self.answer(b'{"jsonrpc":"2.0","id":1,"result":{"content":[%b{}]}}' % (b"{}," * 8 * MIB))

    def open_session(self):
        self.answer(m.initialized(id=1), headers={"Mcp-Session-Id": self.headers["x-name"]})

    def create_task(self):
        self.answer(m.task_created(self.headers["x-name"], ttlMs=3_600_000))

    def ask(self):
        self.answer(m.input_required(state=self.headers["x-name"]))


async def serve(port, ledger, certificate=None):
    tls = None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate)
    loop = asyncio.get_running_loop()
    await loop.create_server(lambda: Connection(ledger), "127.0.0.1", port, backlog=4096, ssl=tls)
    print("listening", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), script.Ledger(sys.argv[2]), *sys.argv[3:]))
