"""The servers and clients in peers/, as processes."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.sidecar import clean_environment, eventually

TOOLS = Path(__file__).parents[2] / ".tools" / "interop"
PEERS = TOOLS / "peers"
PACKAGES = TOOLS / "node_modules" / "@modelcontextprotocol"
NODE = str(TOOLS / "node/bin/node") if (TOOLS / "node").exists() else "node"

_EVERYTHING_MODES = {"http": "streamableHttp", "sse": "sse", "stdio": "stdio"}
_JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", f"-Djava.io.tmpdir={TOOLS}/jvm/tmp"]
_JAVA += ["-Dkotlin-logging.logStartupMessage=false"]  # it would go to stdout, which is a transport
_JAVA += ["-cp", f"{TOOLS}/jvm/classes:{TOOLS}/jvm/dependency/*"]
_COMPILED_SERVERS = {
    "go": [str(TOOLS / "bin/go_server")],
    "mcpgo": [str(TOOLS / "bin/mcpgo_server")],
    "rust": [str(TOOLS / "bin/rust_server")],
    "java": [*_JAVA, "JavaServer"],
    "kotlin": [*_JAVA, "KotlinServer"],
}


def _peer(name, role):
    if name.startswith("typescript"):
        return [NODE, "--preserve-symlinks", "--preserve-symlinks-main", str(PEERS / f"{name}_{role}.mjs")]
    environment = {"python1": "sdk1", "python1_task": "sdk1", "fastmcp": "fastmcp"}.get(name)
    python = TOOLS / environment / "bin/python" if environment else sys.executable
    return [str(python), "-W", "ignore", str(PEERS / f"{name}_{role}.py")]


def server_command(name, transport):
    if name == "go_stateless":
        return [*_COMPILED_SERVERS["go"], "stateless"]
    if name in _COMPILED_SERVERS:
        return [*_COMPILED_SERVERS[name], transport]
    if name == "everything":
        program = PACKAGES / "server-everything/dist/index.js"
        return [NODE, "--import", str(PEERS / "loopback.mjs"), str(program), _EVERYTHING_MODES[transport]]
    if name.startswith("typescript1."):
        return [*_peer("typescript1", "server"), transport, name.replace("typescript", "sdk-")]
    where = [str(TOOLS / "conformance-server")] if name == "conformance" else []
    return [*_peer(name, "server"), *where, transport]


class Program:
    def __init__(self, command, **streams):
        descriptor, self._log = tempfile.mkstemp(suffix=".log")
        self.process = subprocess.Popen(command, env=clean_environment(), stderr=descriptor, text=True, **streams)
        os.close(descriptor)

    def stderr(self):
        return Path(self._log).read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
        os.unlink(self._log)


class HttpServer(Program):
    def __init__(self, name, transport):
        super().__init__(server_command(name, transport), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    @property
    def origin(self):
        def announced():
            assert self.process.poll() is None, self.stderr()
            return re.search(r"Serving (\S+)\n", self.stderr())

        return eventually(announced, timeout=60, describe=self.stderr)[1]


class Client(Program):
    def __init__(self, name):
        super().__init__(_peer(name, "client"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def follow(self, calls, **target):
        print(json.dumps({"calls": calls, **target}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.stderr()
        transcript = json.loads(line)
        assert "failed" not in transcript, f"{transcript['failed']}\n{self.stderr()[-3000:]}"
        return transcript
