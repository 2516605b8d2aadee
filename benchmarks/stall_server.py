"""`python -m benchmarks.stall_server PORT`: reads any body unparsed, and answers with the file that X-Reply names."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_PLAIN = b'{"jsonrpc":"2.0","id":1,"result":{"content":[]}}'


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        body = Path(self.headers["X-Reply"]).read_bytes() if "X-Reply" in self.headers else _PLAIN
        content_type = self.headers.get("X-Reply-Type", "application/json")
        head = f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode())
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    _Server(("127.0.0.1", int(sys.argv[1])), _Handler).serve_forever()
