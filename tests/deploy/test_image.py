"""The image that build_image.sh makes of the Dockerfile, run with a read-only root."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.deploy.programs import ROOT, Process, attempt, free_ports, run, status_of
from tests.deploy.upstream import RESULT, call, serving

pytestmark = pytest.mark.xdist_group("processes")

# The mounts are in a namespace of their own, and go with the process.
CONFINE = """
root=$1 volume=$2 target=$3 user=$4; shift 4
mount --bind -o ro "$root" "$root"
mount --bind "$volume" "$root$target"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
exec chroot --userspec="$user" "$root" /usr/bin/env -i "$@"
"""


@pytest.fixture(scope="module")
def image():
    built = ROOT / ".build/image"
    assert (built / "inspect.json").exists(), "run `make image`"
    return SimpleNamespace(root=built / "root", **json.loads((built / "inspect.json").read_text())["OCIv1"]["config"])


@pytest.fixture
def confined(image, tmp_path):
    """Gives the command that runs a program in the image, with a volume like a pod's emptyDir."""
    volume = tmp_path / "volume"
    volume.mkdir()
    volume.chmod(0o777)
    (target,) = image.Volumes
    return ["unshare", "--mount", "sh", "-ec", CONFINE, "-", image.root, volume, target, image.User, *image.Env]


def test_it_serves_a_call_and_keeps_its_trail(image, confined):
    upstream, listen, admin = free_ports(3)
    settings = {"UPSTREAM": upstream, "LISTEN": listen, "ADMIN": admin, "CONSOLE": "off"}
    container = confined + [f"MCP_SIDECAR_{name}={value}" for name, value in settings.items()]
    with serving(upstream) as server, Process([*container, *image.Entrypoint, *image.Cmd]) as sidecar:
        sidecar.wait_until(lambda: status_of(f"http://127.0.0.1:{admin}/readyz") == 200)
        assert "Uid:\t65532\t65532" in Path(f"/proc/{sidecar.process.pid}/status").read_text()
        assert call(listen) == RESULT
        trace_id = server.received.get()[1]["params"]["_meta"]["traceparent"].split("-")[1]
        run(*container, "mcp-sidecar", "drain")
        assert sidecar.stop() == 0
        assert trace_id in sidecar.output()
    assert "forecast" in run(*container, "mcp-sidecar", "trace", trace_id)
    run(*container, "mcp-sidecar", "audit", "verify")


def test_without_a_store_it_needs_no_volume(confined, tmp_path):
    (tmp_path / "volume").chmod(0o555)
    upstream, listen, admin = free_ports(3)
    settings = {"UPSTREAM": upstream, "LISTEN": listen, "ADMIN": admin, "CONSOLE": "off", "STORE": "off"}
    container = confined + [f"MCP_SIDECAR_{name}={value}" for name, value in settings.items()]
    with serving(upstream), Process([*container, "mcp-sidecar", "run"]) as sidecar:
        sidecar.wait_until(lambda: status_of(f"http://127.0.0.1:{admin}/readyz") == 200)
        assert call(listen) == RESULT
        assert sidecar.stop() == 0
        assert '"tool.finished"' in sidecar.output()


def test_it_runs_python_3_14_read_only_and_without_the_demo(confined):
    assert run(*confined, "python", "--version").startswith("Python 3.14.")
    assert "(compiled)" in run(*confined, "mcp-sidecar", "--version")
    run(*confined, "python", "-c", "import psycopg")  # for a hub on PostgreSQL
    assert "Read-only file system" in attempt(*confined, "touch", "/tmp/file").stderr
    assert "No module named 'mcp'" in attempt(*confined, "python", "-c", "import mcp").stderr
