"""A real hub process, and sealed records to send it."""

import http.client
import json
from datetime import UTC, datetime
from itertools import count
from urllib.parse import urlencode

import msgspec

from mcp_sidecar.model.event import Event
from mcp_sidecar.store.chain import Chain
from mcp_sidecar.store.key import derive_key
from tests.audit.records import SUCCESS, command
from tests.support.sidecar import Sidecar

KEY = "sesame"
_numbers = count(1)


class Hub(Sidecar):
    """`mcp-sidecar hub ARGUMENTS` on free loopback ports. `url` takes events."""

    subcommand = "hub"

    def post(self, body, server="shop", headers=None, **query):
        """The status and the JSON of the answer."""
        body = b"\n".join(body) if isinstance(body, list) else body
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        target = f"/v1/records?{urlencode({'server': server} | query)}"
        try:
            connection.request("POST", target, body, {"Content-Type": "application/x-ndjson"} | (headers or {}))
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def send(self, lines, server="shop", **query):
        """How many were stored, repeated and refused."""
        status, receipt = self.post(lines, server, **query)
        assert status == 200, (receipt, self.stderr)
        return receipt["stored"], receipt["repeated"], receipt["refused"]

    def run(self, *arguments):
        return command(*arguments, "--from", self.console_url)

    def answer(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def lines(self, *filters):
        return self.run("audit", "export", *filters).stdout_bytes.splitlines()

    def instances(self):
        return {each["instance"]: each for each in self.answer("hub", "instances")}

    def save_public_key(self, path):
        path.write_text(self.run("hub", "public-key").stdout)
        return path


class Sealer:
    """One instance of a sidecar. `lines` is what it would have logged."""

    def __init__(self, instance="one", server="shop"):
        self.instance = instance
        self.server = server
        self.lines = []
        self._chain = Chain(derive_key(KEY))

    def emit(self, event, time=None, **fields):
        fixed = {"schema": 1, "event": event, "server": self.server, "instance": self.instance}
        self.lines.append(
            self._chain.seal(msgspec.convert(fixed | {"time": time or datetime.now(UTC)} | fields, Event))
        )
        return self

    def start(self, time=None, **fields):
        """Returns the fields that every event of the call has."""
        number = next(_numbers)
        call = {"call_id": f"{number:016x}", "trace_id": f"{number:032x}", "method": "tools/call", "tool": "search"}
        self.emit("tool.started", time, **call | fields)
        return call | fields

    def end(self, call, ending=SUCCESS, time=None):
        return self.emit(time=time, **{"duration_ms": 12.0, "server_ms": 12.0} | call | ending)

    def calls(self, how_many=1, ending=SUCCESS, time=None, **fields):
        for _ in range(how_many):
            self.end(self.start(time, **fields), ending, time)
        return self
