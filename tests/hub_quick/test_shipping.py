"""A sidecar's store is its outbox."""

import contextlib
import json
import signal
import sqlite3
import subprocess
import sys

import pytest

from mcp_sidecar.export.shipping.client import HubClient
from mcp_sidecar.export.shipping.shipper import Shipper
from mcp_sidecar.model.health import Health
from mcp_sidecar.settings import Settings
from tests.audit.records import Recorder, command
from tests.support import messages as m
from tests.support.sidecar import eventually, run_cli
from tests.support.wire import Upstream, free_port, post


@pytest.fixture
def start(start_sidecar):
    with Upstream() as upstream:
        yield lambda hub, *flags, **options: start_sidecar(
            "--upstream", upstream.url, "--name", "shop", "--hub", hub, *flags, **options
        )


def logged(*sidecars):
    return [line.rstrip("\n").encode() for sidecar in sidecars for line in sidecar.stdout]


def test_a_clean_stop_leaves_nothing_behind_and_a_shared_folder_gives_away_no_other_server(start, start_hub, tmp_path):
    hub = start_hub()
    with Recorder(tmp_path / "data", "private", "diary") as other:
        other.call()
    sidecar = start(hub.url)
    post(sidecar.port, m.call())
    assert sidecar.stop() == 0
    events = [json.loads(line)["event"] for line in hub.lines()]
    assert events == ["sidecar.started", "tool.started", "tool.finished", "sidecar.stopped"]
    assert hub.lines() == logged(sidecar)
    result = command("hub", "import", tmp_path / "data", "--hub", hub.url)
    assert result.stdout == "Stored 2 records; the hub had 4 already.\n"


def test_calls_go_on_without_the_hub_and_the_next_run_sends_what_was_left(start, start_hub):
    port = free_port()
    first = start(port, "--hub-flush-timeout", "100ms")
    assert post(first.port, m.call()).status == 200
    eventually(lambda: first.metric("mcp_sidecar_hub_lag_seconds") > 0.5)
    assert first.metric("mcp_sidecar_errors_total", component="hub")
    assert first.stop() == 0
    first.wait_for_log("stopping with records that the hub has not taken")

    second = start(port)
    hub = start_hub("--listen", port)
    eventually(lambda: second.metric("mcp_sidecar_hub_shipped_total") == 5)
    eventually(lambda: second.metric("mcp_sidecar_hub_lag_seconds") == 0)
    second.stop()
    third = start(port)
    third.stop()
    assert hub.lines() == logged(first, second, third)
    assert hub.metric("mcp_sidecar_hub_records_total", result="stored") == 8
    assert hub.metric("mcp_sidecar_hub_records_total", result="repeated") <= 2  # a request that a stop cut short


def test_a_hub_with_a_new_database_gets_everything_again_and_an_idle_sidecar_is_not_silent(start, start_hub, tmp_path):
    old = start_hub("--silent-after", "2s")
    sidecar = start(old.url)
    post(sidecar.port, m.call())
    eventually(lambda: len(old.lines()) == 3)
    old.stop()
    new = start_hub("--listen", old.port, "--silent-after", "2s", data_dir=tmp_path / "new")
    eventually(lambda: new.lines() == logged(sidecar))
    (first_seen,) = new.instances().values()
    eventually(lambda: new.instances()[first_seen["instance"]]["last_heard"] > first_seen["last_heard"])
    sidecar.stop(signal.SIGKILL)
    eventually(lambda: new.instances()[first_seen["instance"]]["state"] == "silent")


def test_what_leaves_the_outbox_unsent_is_counted_and_blocks_nothing(start, start_hub, tmp_path):
    port = free_port()
    sidecar = start(port)
    store = sqlite3.connect(tmp_path / "data/audit.db", isolation_level=None)
    for batches, action in ((1, "DELETE FROM batches"), (1, "UPDATE batches SET lines = x'00'")):
        eventually(lambda: store.execute("SELECT count(*) FROM batches").fetchone()[0] >= batches)  # noqa: B023
        store.execute(action)
        post(sidecar.port, m.call())
        sidecar.wait_for("tool.finished")
    store.close()
    hub = start_hub("--listen", port)
    eventually(lambda: hub.lines()[-1:] == logged(sidecar)[4:5] != [])
    lost = 5 - len(hub.lines())
    assert lost >= 2
    eventually(lambda: sidecar.metric("mcp_sidecar_dropped_total", sink="hub") == lost)
    assert [each["missing"] for each in hub.instances().values()] == [lost]


def test_the_stdio_wrapper_ships_too_and_keeps_its_token_from_the_server(start_hub, tmp_path):
    hub = start_hub("--hub-token", "writer")
    server = """read request; printf '{"jsonrpc":"2.0","id":1,"result":{"token":"%s"}}\\n' "$MCP_SIDECAR_HUB_TOKEN\""""
    arguments = (
        "stdio",
        "--hub",
        hub.url,
        "--hub-flush-timeout",
        "30s",
        "--data-dir",
        tmp_path,
        "--",
        "sh",
        "-c",
        server,
    )
    result = run_cli(*arguments, input=json.dumps(m.call()) + "\n", env={"MCP_SIDECAR_HUB_TOKEN": "writer"})
    assert json.loads(result.stdout)["result"] == {"token": ""}
    assert hub.lines() == [line.encode() for line in result.stderr.splitlines() if line.startswith('{"schema"')] != []


def test_an_unforeseen_error_is_reported_and_does_not_end_the_shipping(start_hub, tmp_path, monkeypatch, caplog):
    def fail_once(*_):
        monkeypatch.setattr(HubClient, "send", send)
        raise UnicodeError("label empty or too long")  # what the resolver raises for a name with two dots in a row

    hub = start_hub()
    with Recorder(tmp_path / "data") as recorder:
        recorder.call()
    send = HubClient.send
    monkeypatch.setattr(HubClient, "send", fail_once)
    with contextlib.closing(Shipper(Settings(data_dir=tmp_path / "data", hub=hub.url), "shop", "one", Health())):
        eventually(lambda: hub.lines() == recorder.lines)
    assert "label empty" in caplog.text


def test_shipping_needs_the_store():
    result = run_cli("run", "--upstream", "1", "--hub", "2", "--store", "off")
    assert (result.returncode, "leave out --store off" in result.stderr) == (2, True)


def test_a_sidecar_without_a_hub_loads_none_of_it():
    program = "import sys, mcp_sidecar.cli.run, mcp_sidecar.app.proxy, mcp_sidecar.app.wrapper; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    heavy = ("mcp_sidecar.hub", "mcp_sidecar.export.shipping", "aiohttp", "psycopg")
    assert [name for name in loaded if name.startswith(heavy)] == []
