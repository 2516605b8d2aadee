"""A real sidecar process, seen only as its users see it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

COMMAND = (sys.executable, "-m", "mcp_sidecar")
PATIENCE = 30


def eventually(probe, timeout=PATIENCE, describe=lambda: ""):
    """The first truthy value of `probe()`."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s\n{describe()}"
        time.sleep(0.01)
    return value


def clean_environment(extra=None):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "MCP_SIDECAR_"))}
    return inherited | (extra or {})


def run_cli(*arguments, env=None, **options):
    """Run a command to its end."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], env=clean_environment(env), capture_output=True, text=True, **options
    )


class Sidecar:
    """`mcp-sidecar run ARGUMENTS` on free loopback ports: `url`, `admin_url` and `console_url`."""

    subcommand = "run"

    def __init__(self, *arguments, data_dir, env=None, read_stdout=True, command=COMMAND):
        self.data_dir = data_dir
        ports = ("--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--console", "127.0.0.1:0")
        self.process = subprocess.Popen(
            [*command, self.subcommand, *ports, "--data-dir", str(data_dir), *map(str, arguments)],
            env=clean_environment(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.stdout, self.stderr = [], []
        streams = [(self.process.stderr, self.stderr)] + read_stdout * [(self.process.stdout, self.stdout)]
        self._readers = [threading.Thread(target=self._collect, args=pair, daemon=True) for pair in streams]
        for reader in self._readers:
            reader.start()
        ready = eventually(self._ready_line, describe=lambda: "".join(self.stderr))
        self.url, self.admin_url, self.console_url = ready["listen"], ready.get("admin"), ready.get("console")
        self.port = int(self.url.rpartition(":")[2])

    @staticmethod
    def _collect(stream, lines):
        with stream:
            for line in stream:
                lines.append(line.decode())

    def _ready_line(self):
        assert self.process.poll() is None, "".join(self.stderr)
        return next((json.loads(line) for line in self.stderr if '"listen":' in line), None)

    def events(self, event=None, **fields):
        """The events so far with this name and these field values. Its own start and stop must be named."""
        wanted = fields | ({"event": event} if event else {})
        named = (seen for seen in map(json.loads, self.stdout[:]) if event or not seen["event"].startswith("sidecar."))
        return [seen for seen in named if all(seen.get(k) == v for k, v in wanted.items())]

    def wait_for(self, event=None, count=1, **fields):
        """The matching events, once there are `count` of them."""
        return eventually(
            lambda: len(found := self.events(event, **fields)) >= count and found,
            describe=lambda: "".join(self.stdout[-20:] + self.stderr[-20:]),
        )

    def wait_for_log(self, words):
        return eventually(
            lambda: [line for line in self.stderr if words in line], describe=lambda: "".join(self.stderr)
        )

    def metrics_text(self):
        with urllib.request.urlopen(f"{self.admin_url}/metrics") as response:
            return response.read().decode()

    def samples(self, name, **labels):
        return [
            sample
            for family in text_string_to_metric_families(self.metrics_text())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there is none."""
        samples = self.samples(name, **labels)
        return sum(sample.value for sample in samples) if samples else None

    def stop(self, with_signal=signal.SIGTERM):
        """End the process and read the rest of its output. Returns its exit status."""
        self.process.send_signal(with_signal)
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        for reader in self._readers:
            reader.join(PATIENCE)
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
