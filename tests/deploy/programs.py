"""The programs that setup.sh installs, and processes that end with their test."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import yaml

from tests.support.sidecar import clean_environment, eventually

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools/deploy/bin"
MCP_SIDECAR = Path(sys.executable).with_name("mcp-sidecar")
CHART = ROOT / "deploy/helm/mcp-sidecar"
IMAGES = "server.image=registry.example.com/weather:1,sidecar.image=registry.example.com/mcp-sidecar:1"


def attempt(program, *arguments, env=None, **options):
    command = [TOOLS / program if (TOOLS / program).exists() else program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment(env), cwd=ROOT, **options)


def run(program, *arguments, **options):
    result = attempt(program, *arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def render(values=None, runner=run):
    """The chart's manifests, for a cluster that has the Prometheus Operator."""
    cluster = ("--kube-version", "1.34.0", "--api-versions", "monitoring.coreos.com/v1/PodMonitor")
    arguments = ("weather", CHART, *cluster, "-n", "servers", "--set", IMAGES, "-f", "-")
    return runner("helm", "template", *arguments, input=yaml.safe_dump(values or {}))


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def status_of(url, headers=None):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers or {}), timeout=10) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


class Process:
    def __init__(self, command, env=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 (closed in __exit__)
        self.process = subprocess.Popen(
            list(map(str, command)), env=clean_environment(env), stdout=self._log, stderr=subprocess.STDOUT
        )

    def output(self):
        return Path(self._log.name).read_text()

    def wait_until(self, probe, timeout=60):
        """The first truthy value of `probe()`, as long as the process lives."""

        def checked():
            assert self.process.poll() is None, self.output()[-4000:]
            return probe()

        return eventually(checked, timeout, describe=lambda: self.output()[-4000:])

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._log.close()
