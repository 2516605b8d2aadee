"""A server that answers one kind of call when told to, and a client for it."""

import contextlib
import json
import queue
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RESULT = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "sunny"}]}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.put((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.server.may_answer.wait(60)
        body = json.dumps(RESULT).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def serving(port):
    with ThreadingHTTPServer(("127.0.0.1", port), _Handler) as server:
        server.received, server.may_answer = queue.Queue(), threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


def call(port, headers=None):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "forecast", "arguments": {}}}
    headers = {"Content-Type": "application/json"} | (headers or {})
    request = urllib.request.Request(f"http://127.0.0.1:{port}/mcp", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)
