"""The stage, with the scripted server as a child of the bridge or of the wrapper."""

import asyncio
import json
import subprocess
import sys
import threading

import msgspec

from tests.reliability import script
from tests.reliability.stage import Event, Stage
from tests.support import messages as m
from tests.support.sidecar import COMMAND, PATIENCE, Sidecar, clean_environment, eventually
from tests.support.wire import as_bytes


class BridgeStage(Stage):
    mix = script.OVER_STDIO

    @property
    def child_command(self):
        return "--", sys.executable, "-m", "tests.reliability.stdio_server", self.ledger.path

    def start(self, folder, flags, options):
        self.start_sidecar(folder, (*flags, *self.child_command), options)

    @property
    def child(self):
        return next(child for child in self.process.children() if "tests.reliability.stdio_server" in child.cmdline())


class _Reply(msgspec.Struct):
    id: str
    error: msgspec.Raw = msgspec.Raw()


class Wrapper(Sidecar):
    """`mcp-sidecar stdio`, with its pipes shared by any number of callers. To `Load` it looks like a connection."""

    is_open = True

    def __init__(self, arguments, log):
        with log.open("wb") as stderr:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
            self.process = subprocess.Popen([*COMMAND, "stdio", *map(str, arguments)], env=clean_environment(), **pipes)
        self.stderr, self._waiting, self._writing = [], {}, threading.Lock()
        ready = eventually(lambda: [line for line in log.read_text().splitlines(True) if '"admin":' in line])
        self.admin_url = json.loads(ready[0])["admin"]
        self._write(as_bytes(m.stateless("tools/list", "0")))
        assert b'"tools"' in self.process.stdout.readline()
        threading.Thread(target=self._read, daemon=True).start()

    def _write(self, body):
        with self._writing:
            self.process.stdin.write(body + b"\n")
            self.process.stdin.flush()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                reply = msgspec.json.decode(line, type=_Reply)
                future = self._waiting.pop(reply.id)
                future.get_loop().call_soon_threadsafe(future.set_result, (400 if reply.error else 200, line[:-1]))

    async def call(self, body, headers):
        future = self._waiting[msgspec.json.decode(body, type=_Reply).id] = asyncio.Future()
        await asyncio.to_thread(self._write, body)
        return await future

    def close(self):
        """One caller has finished."""

    def stop(self):
        self.process.stdin.close()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()


class WrapperStage(BridgeStage):
    def start(self, folder, flags, options):
        arguments = (*flags, "--admin=127.0.0.1:0", "--data-dir", folder / "data", *self.child_command)
        self.sidecar = self.enter_context(Wrapper(arguments, self._events))

    async def open_connection(self):
        return self.sidecar

    def events(self):
        assert self.sidecar.stop() == 0
        with self._events.open("rb") as lines:
            yield from (msgspec.json.decode(line, type=Event) for line in lines if line.startswith(b'{"schema"'))
