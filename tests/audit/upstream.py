"""A small server of revision 2026-07-28, and a client for it, both written from the wire format."""

import contextlib
import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TASK_ID = "Task-Of-The-Test-0001"
DONE = {"content": [{"type": "text", "text": "done"}]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = self.server.answer(request["method"], request["params"])
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
            )

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()


class Upstream(ThreadingHTTPServer):
    """`slow` never answers; `task` makes a task that asks for input once; any other tool succeeds."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._answered, self._closing = False, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, method, params):
        now = "2027-01-01T00:00:00Z"
        task = {"taskId": TASK_ID, "createdAt": now, "lastUpdatedAt": now, "ttlMs": 600_000}
        if method == "tasks/update":
            self._answered = True
            return {}
        if method == "tasks/get" and self._answered:
            return task | {"status": "completed", "result": DONE}
        if method == "tasks/get":
            question = {"method": "elicitation/create", "params": {"message": "Sure?"}}
            return task | {"status": "input_required", "inputRequests": {"sure": question}}
        if params["name"] == "task":
            return task | {"resultType": "task", "status": "working"}
        if params["name"] == "slow":
            self._closing.wait()
        return DONE

    def __exit__(self, *_):
        self._closing.set()
        self.shutdown()
        self.server_close()


def send(sidecar, method, headers=None, **params):
    capabilities = {"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
    params["_meta"] = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "tester", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", sidecar.port, timeout=30)) as connection:
        connection.request("POST", "/mcp", body, {"Content-Type": "application/json"} | (headers or {}))
        return json.load(connection.getresponse())["result"]


def call(sidecar, tool, headers=None, **arguments):
    return send(sidecar, "tools/call", headers, name=tool, arguments=arguments)


def finish_task(sidecar):
    send(sidecar, "tasks/update", taskId=TASK_ID, inputResponses={"sure": {"action": "accept"}})
    send(sidecar, "tasks/get", taskId=TASK_ID)
