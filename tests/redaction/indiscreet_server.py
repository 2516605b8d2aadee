"""An MCP server that repeats all it is sent, and adds secrets of its own. Run as a script, it speaks stdio."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCHEMA = {
    "type": "object",
    "properties": {
        "note": {"type": "string"},
        "password": {"type": "string"},
        "word": {"type": "string", "writeOnly": True},
        "ages": {"type": "object", "additionalProperties": {"type": "integer"}},
    },
}


class Server(ThreadingHTTPServer):
    """`secret(place)` gives the server's secret for a place. `heard` has every request, as text."""

    def __init__(self, secret):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret, self.heard, self.listings, self.polls = secret, [], 0, 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, method, params, echo):
        """The HTTP status, and the reply's `result` or `error`."""
        secret = self.secret
        said = f"said {secret('plain result')} {secret('result')} {echo}"
        if method in ("initialize", "server/discover"):
            info = {"name": secret("server name"), "version": secret("server version")}
            greeting = {"protocolVersion": "2025-11-25", "supportedVersions": [secret("supported version")]}
            capabilities = {"experimental": {secret("server capability"): {}}, secret("server capability"): {}}
            return 200, {"result": greeting | {"serverInfo": info, "capabilities": capabilities, "instructions": said}}
        if method == "tools/list":
            self.listings += 1
            choice = {secret("schema property"): {"enum": [secret("schema enum")], "default": secret("schema default")}}
            changing = {"description": f"{self.listings} {secret('description')}"}
            changing["inputSchema"] = {"type": "object", "properties": choice if self.listings > 1 else {}}
            tools = [{"name": name, "inputSchema": SCHEMA} for name in ("ok", "fail", "crash", "refuse", "ask", "slow")]
            return 200, {"result": {"tools": [*tools, changing | {"name": secret("listed tool")}]}}
        if method == "tasks/get":
            return 200, {"result": self._task(said)}
        if method == "tools/call":
            return self._call(params, said)
        if method == "tasks/update":
            return 200, {"result": {}}
        return 200, {"error": {"code": -32601, "message": said}}

    def _call(self, params, said):
        name, secret = params.get("name"), self.secret
        content = [{"type": "text", "text": said}, {"type": secret("content type")}]
        if name == "ok":
            return 200, {"result": {"structuredContent": {"api_key": secret("opaque result key")}, "content": content}}
        if name == "ask" and "requestState" not in params:
            asking = {"inputRequests": self._question(), "requestState": secret("opaque request state")}
            return 200, {"result": {"resultType": "input_required"} | asking}
        if name == "slow":
            return 200, {"result": {"resultType": "task", "taskId": secret("opaque task id"), "status": "working"}}
        if name in ("fail", "ask"):
            return 200, {"result": {"isError": True, "content": content}}
        status, code = {"crash": (500, -32603), "refuse": (401, -32000)}.get(name, (400, -32602))
        return status, {"error": {"code": code, "message": said, "data": {"detail": secret("error data")}}}

    def _question(self):
        request = {"method": "elicitation/create", "params": {"message": self.secret("question")}}
        return {self.secret("opaque input key"): request}

    def _task(self, said):
        self.polls += 1
        task = {"taskId": self.secret("opaque task id"), "statusMessage": self.secret("status message")}
        if self.polls == 1:
            return task | {"status": "input_required", "inputRequests": self._question()}
        return task | {"status": "failed", "error": {"code": -32603, "message": f"{task['taskId']} {said}"}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.heard.append(f"{self.path}\n{self.headers}\n{body}")
        message, secret = json.loads(body), self.server.secret
        params = message.get("params", {})
        if params.get("name") == "reset":
            return
        # Values without their names, so that no key gives them away.
        arguments = params.get("arguments", {})
        values = [*self.headers.values(), self.path, arguments.get("password"), arguments.get("word")]
        values += [piece.rpartition("=")[2] for piece in [*self.path.split("&"), *self.headers["Cookie"].split(";")]]
        values += [self.headers["Authorization"].split()[-1], params.get("requestState")]
        status, reply = self.server.answer(message["method"], params, " ".join(filter(None, values)))
        text = json.dumps({"jsonrpc": "2.0", "id": message.get("id")} | reply)
        streams = params.get("name") == "fail"
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Set-Cookie", f"next={secret('opaque set-cookie')}")
        self.send_header("WWW-Authenticate", f'Bearer error_description="{secret("challenge")}"')
        if message["method"] == "initialize":
            self.send_header("Mcp-Session-Id", secret("opaque session id"))
        self.end_headers()
        self.wfile.write((f"id: {secret('opaque event id')}\ndata: {text}\n\n" if streams else text).encode())

    def log_message(self, *_):
        pass


def serve_stdio():
    secrets = f"{os.environ['SERVICE_TOKEN']} {sys.argv[-1]} {os.environ['FOUND_ON_DISK']}"
    print(f"banner {secrets}", flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        print(f"log {secrets}", file=sys.stderr, flush=True)
        result = {"isError": True, "content": [{"type": "text", "text": f"failed with {secrets}"}]}
        if message["method"] == "initialize":
            result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)


if __name__ == "__main__":
    serve_stdio()
