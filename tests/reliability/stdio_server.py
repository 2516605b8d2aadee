"""`python -m tests.reliability.stdio_server LEDGER`: the server's part of the script, over stdio.

A call of `abuse` says what it wants in its arguments.
"""

import sys
from collections import Counter

import msgspec

from tests.reliability import script
from tests.support import messages as m


class Server:
    def __init__(self, ledger):
        self._ledger = ledger
        self._polls = Counter()

    def answer(self, request):
        method, params = request["method"], request.get("params", {})
        if method == "server/discover":
            return m.result(supportedVersions=["2026-07-28"], capabilities={})
        if method == "initialize":
            return m.initialized()
        if method == "tools/list":
            return m.result(tools=[m.tool(kind) for kind in script.MIX])
        if params.get("name") == "abuse":
            return m.text_result("z" * params["arguments"].get("reply_bytes", 0))
        # The bridge replaces ids, so the serial number comes from elsewhere in the message.
        if method == "tasks/get":
            kind, serial = "task", int(params["taskId"].removeprefix("task-"))
            self._polls[serial] += 1
            step = self._polls[serial]
        else:
            kind, serial = params["name"], int(params["arguments"]["query"].strip("qx"))
            step = int("requestState" in params)
        self._ledger.note(serial, step)
        sent = msgspec.json.decode(script.request(kind, serial, step)[0])
        if not params["_meta"].pop("traceparent", None) or params != sent["params"]:
            return m.error(418, "this is not what the client sent")
        return msgspec.json.decode(script.reply(kind, serial, step).parts[0])


if __name__ == "__main__":
    server = Server(script.Ledger(sys.argv[1]))
    for line in sys.stdin.buffer:
        if "id" in (received := msgspec.json.decode(line)):
            sys.stdout.buffer.write(msgspec.json.encode(server.answer(received) | {"id": received["id"]}) + b"\n")
            sys.stdout.buffer.flush()
