"""Raw bytes on both sides of the sidecar: a scripted server and a plain client, parsed by h11, not by our parser."""

import contextlib
import json
import socket
import struct
import threading
from dataclasses import dataclass, field

import h11

from tests.support.sidecar import PATIENCE

SSE_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"


def as_bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def _lines(headers):
    pairs = headers.items() if isinstance(headers, dict) else headers
    return "".join(f"{name}: {value}\r\n" for name, value in pairs if value is not None).encode("latin-1")


def http_request(body=b"", headers=None, method="POST", target="/mcp"):
    body = as_bytes(body)
    framing = {"Content-Type": "application/json", "Content-Length": len(body)} if body else {}
    head = _lines({"Host": "localhost"} | framing | (headers or {}))
    return f"{method} {target} HTTP/1.1\r\n".encode() + head + b"\r\n" + body


def http_response(body=b"", status=200, headers=None):
    body = as_bytes(body)
    head = _lines({"Content-Type": "application/json" if body else None, "Content-Length": len(body)} | (headers or {}))
    return b"HTTP/1.1 %d Whatever\r\n" % status + head + b"\r\n" + body


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def sse(message, event_id=None):
    return (f"id: {event_id}\n".encode() if event_id else b"") + b"data: " + as_bytes(message) + b"\n\n"


@dataclass
class Seen:
    """A request or a response as it arrived."""

    fields: list
    method: str = ""
    target: str = ""
    status: int = 0
    body: bytes = b""
    headers: dict = field(init=False)

    def __post_init__(self):
        self.fields = [(name.decode(), value.decode("latin-1")) for name, value in self.fields]
        self.headers = {name.lower(): value for name, value in self.fields}

    @property
    def json(self):
        return json.loads(self.body)


def _next_event(parser, connection):
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(connection.recv(1 << 20))
    return event


class Peer:
    """The server's end of one connection."""

    def __init__(self, connection):
        self.socket = connection

    def send(self, *parts):
        for part in parts:
            self.socket.sendall(part)

    def reply(self, body=b"", status=200, headers=None):
        self.send(http_response(body, status, headers))

    def stream(self, *events):
        self.send(*map(chunk, events))

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def wait_until_closed(self):
        with contextlib.suppress(ConnectionError):
            while self.socket.recv(65536):
                pass


def succeed(request, peer):
    """Answers any JSON-RPC request with an empty success, and anything else with 202."""
    try:
        peer.reply(
            {"jsonrpc": "2.0", "id": request.json["id"], "result": {"content": [{"type": "text", "text": "ok"}]}}
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        peer.reply(status=202)


class Upstream:
    """Calls `script(request, peer)` for each request, on the connection's own thread."""

    def __init__(self, script=succeed, *, path=None, tls=None, port=0):
        self.script, self.requests, self.connections, self._tls = script, [], [], tls
        if path:
            self._listener, self.url = socket.create_server(str(path), family=socket.AF_UNIX), f"unix:{path}"
        else:
            self._listener = socket.create_server(("127.0.0.1", port), backlog=1024)
            self.port = self._listener.getsockname()[1]
            self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError, h11.RemoteProtocolError), contextlib.ExitStack() as stack:
            stack.callback(lambda: connection.close())
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self.connections.append(connection)
            while True:
                parser = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20)
                head, body = _next_event(parser, connection), []
                if not isinstance(head, h11.Request):
                    return
                while isinstance(event := _next_event(parser, connection), h11.Data):
                    body.append(event.data)
                request = Seen(
                    head.headers.raw_items(), head.method.decode(), head.target.decode(), body=b"".join(body)
                )
                self.requests.append(request)
                self.script(request, Peer(connection))

    def close(self):
        for each in (self._listener, *self.connections):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Client:
    """One connection."""

    def __init__(self, port, tls=None):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self._parser, self._unread = None, b""

    def send(self, data):
        self.socket.sendall(data)
        return self

    def head(self, method="POST"):
        left_over = self._parser.trailing_data[0] if self._parser else b""
        self._parser = h11.Connection(h11.CLIENT)
        self._parser.send(h11.Request(method=method, target="/", headers=[("Host", "x")]))
        if left_over:
            self._parser.receive_data(left_over)
        head = _next_event(self._parser, self.socket)
        return Seen(head.headers.raw_items(), status=head.status_code)

    def data(self):
        """The next piece of the body; empty at its end."""
        event = _next_event(self._parser, self.socket)
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    def read(self, count):
        while len(self._unread) < count and (data := self.data()):
            self._unread += data
        wanted, self._unread = self._unread[:count], self._unread[count:]
        return wanted

    def event(self):
        """The JSON of the next server-sent event."""
        while b"\n\n" not in self._unread:
            data = self.data()
            assert data, "the stream has ended"
            self._unread += data
        event, _, self._unread = self._unread.partition(b"\n\n")
        return json.loads(event.partition(b"data: ")[2])

    def rest(self):
        unread, self._unread = self._unread, b""
        return unread + b"".join(iter(self.data, b""))

    def response(self, method="POST"):
        response = self.head(method)
        response.body = self.rest()
        return response

    def request(self, body=b"", headers=None, method="POST", target="/mcp"):
        return self.send(http_request(body, headers, method, target)).response(method)

    def is_closed_by_peer(self):
        try:
            return self.socket.recv(1) == b""
        except ConnectionError:
            return True

    def close(self):
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def post(port, body=b"", headers=None, **options):
    with Client(port) as client:
        return client.request(body, headers, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        return reserved.getsockname()[1]
