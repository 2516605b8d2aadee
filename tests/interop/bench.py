"""Sends the same calls from a real client to a real server twice: directly, and through the sidecar."""

import contextlib
import functools
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.interop.programs import Client, HttpServer, server_command
from tests.support.sidecar import COMMAND, Sidecar, eventually

ROUTES = ("http", "sse", "stdio", "bridge")
TERMINAL = ("tool.finished", "tool.rejected", "tool.abandoned")


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


@dataclass
class Observed:
    client: str
    transcript: dict
    events: list
    sidecar: Sidecar | None = None

    @property
    def chains(self):
        """The `tool.*` and `task.*` events of each call, in the order of the calls."""
        started = [event["call_id"] for event in self.events if event["event"] == "tool.started"]
        own = [event for event in self.events if re.match(r"task\.|tool\.(?!changed)", event["event"])]
        chains = [[event for event in own if event.get("call_id") == call_id] for call_id in started]
        assert sum(map(len, chains)) == len(own), f"an event belongs to no call: {own}"
        for call_id in started:
            assert len({event["trace_id"] for event in self.events if event.get("call_id") == call_id}) == 1
        return chains

    def findings_besides(self, *deprecated):
        """The findings, but for those about the deprecated features that were really used."""
        # FastMCP's client asks for log messages in every request, which 2026-07-28 deprecates.
        used = {("deprecated_feature", name) for name in (*deprecated, *["logging"] * (self.client == "fastmcp"))}
        findings = [event for event in self.events if event["event"] == "compat.finding"]
        return [finding for finding in findings if (finding["kind"], finding["detail"]) not in used]


def names(chain):
    return [event["event"] for event in chain]


def verdict(chain):
    (last,) = (event for event in chain if event["event"] in TERMINAL)
    return last["event"], last["outcome"], last["reason"]


class Bench:
    """Starting a program costs more than a test does, so each is started once and kept."""

    def __init__(self, running: contextlib.ExitStack, scratch: Path):
        self._running, self._scratch = running, scratch
        self.client = functools.cache(lambda name: running.enter_context(Client(name)))
        self.server = functools.cache(lambda name, transport: running.enter_context(HttpServer(name, transport)))
        self._shared_sidecar = functools.cache(self.new_sidecar)
        self._direct = {}

    def new_sidecar(self, server, route, *flags):
        if route == "bridge":
            target = ("--", *server_command(server, "stdio"))
        else:
            target = ("--upstream", self.server(server, route).origin)
        folder = tempfile.mkdtemp(dir=self._scratch)
        return self._running.enter_context(Sidecar("--drain-timeout", "1s", *flags, *target, data_dir=folder))

    def directly(self, server, route, client, calls):
        if route in ("stdio", "bridge"):
            target = {"transport": "stdio", "command": server_command(server, "stdio")}
        else:
            target = _http_target(route, self.server(server, route).origin)
        key = json.dumps([client, target, calls])
        if key not in self._direct:
            self._direct[key] = self.client(client).follow(calls, **target)
        return self._direct[key]

    def through_sidecar(self, server, route, client, calls, *, own_sidecar=False):
        if route == "stdio":
            return self._wrapped(server, client, calls)
        sidecar = (self.new_sidecar if own_sidecar else self._shared_sidecar)(server, route)
        before = len(sidecar.events())
        transcript = self.client(client).follow(calls, **_http_target(route, sidecar.url))
        return Observed(client, transcript, _once_ended(calls, lambda: sidecar.events()[before:]), sidecar)

    def _wrapped(self, server, client, calls):
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        log = folder / "stderr"
        wrapper = [*COMMAND, "stdio", "--data-dir", str(folder / "data"), "--", *server_command(server, "stdio")]
        command = ["sh", "-c", 'exec "$@" 2>>"$0"', str(log), *wrapper]
        transcript = self.client(client).follow(calls, transport="stdio", command=command)
        return Observed(client, transcript, _once_ended(calls, lambda: events_in(log.read_text())))


def events_in(stderr):
    return [json.loads(line) for line in stderr.split("\n")[:-1] if line.startswith('{"schema"')]


def _http_target(route, origin):
    return (
        {"transport": "sse", "url": f"{origin}/sse"}
        if route == "sse"
        else {"transport": "http", "url": f"{origin}/mcp"}
    )


def _once_ended(calls, read):
    eventually(
        lambda: sum(event["event"] in TERMINAL for event in read()) >= len(calls),
        timeout=15,
        describe=lambda: "\n".join(map(json.dumps, read())),
    )
    return read()
