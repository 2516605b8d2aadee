"""Events written through the real chain and sink, and commands run on them."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

import msgspec
from click.testing import CliRunner

from mcp_sidecar.cli.main import cli
from mcp_sidecar.model.entry import Entry
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.chain import Chain
from mcp_sidecar.store.key import load_key
from mcp_sidecar.store.sink import StoreSink

SUCCESS = {"event": "tool.finished", "outcome": "success", "reason": "ok", "decision": "allow"}
BAD_INPUT = {"event": "tool.rejected", "outcome": "invalid_input", "reason": "invalid_arguments"}
DENIED = {"event": "tool.rejected", "outcome": "denied", "reason": "forbidden", "decision": "deny"}

_numbers = count(1)


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


class Recorder:
    """One instance. `lines` is what it would have logged."""

    def __init__(self, folder, instance="one", server="shop", **settings):
        self.settings = Settings(data_dir=folder, **settings)
        self.instance, self.server, self.health, self.lines = instance, server, Health(), []
        self.chain = Chain(load_key(self.settings))
        self.sink = StoreSink(self.settings, server, instance, self.health, load_key(self.settings))

    def emit(self, event, time=None, **fields):
        fixed = {"schema": 1, "event": event, "server": self.server, "instance": self.instance}
        sealed = msgspec.convert(fixed | {"time": time or datetime.now(UTC)} | fields, Event)
        self.lines.append(self.chain.seal(sealed))
        self.sink.accept([Entry(sealed, line=self.lines[-1])])

    def start(self, time=None, **fields):
        """Returns the fields that every event of the call has."""
        number = next(_numbers)
        call = {"call_id": f"{number:016x}", "trace_id": f"{number:032x}", "method": "tools/call", "tool": "search"}
        self.emit("tool.started", time, **call | fields)
        return call | fields

    def call(self, ending=SUCCESS, time=None, **fields):
        call = self.start(time, **fields)
        self.emit(time=time, **{"duration_ms": 12.0, "server_ms": 12.0} | call | ending)
        return call

    def log(self, path):
        path.write_bytes(b"".join(line + b"\n" for line in self.lines))
        return path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sink.close(30)


def command(*arguments, stdin=None):
    """Runs in this process. A usage error is raised; anything else is in the result."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), input=stdin)
    if isinstance(result.exception, UsageError) or not isinstance(result.exception, SystemExit | None):
        raise result.exception
    return result


def answer(*arguments):
    return json.loads(command(*arguments, "--json").stdout)


def stored(folder, *filters):
    return list(map(json.loads, command("audit", "export", "--data-dir", folder, *filters).stdout_bytes.splitlines()))
