"""The hub stores each record once, and answers for all of them."""

import json
import signal
from datetime import UTC, datetime, timedelta

from mcp_sidecar.query.trail import Trail, source_at
from mcp_sidecar.store.source import Filter
from tests.audit.records import DENIED, ago, command
from tests.hub_quick.running import KEY, Sealer
from tests.support.sidecar import eventually


def test_a_server_at_its_limit_gets_no_more_in_and_loses_nothing(start_hub):
    hub = start_hub("--server-limit", "50KiB")
    quiet = Sealer().calls(5)
    flood = Sealer("two", "flood").calls(300)
    assert hub.send(quiet.lines[:4]) == (4, 0, 0)
    assert hub.send(flood.lines[:500], "flood") == (500, 0, 0)
    hub.wait_for_log("flood has reached --server-limit")

    status, answer = hub.post(flood.lines[500:], "flood")
    assert (status, "--server-limit" in answer["error"]) == (507, True)
    assert hub.send(quiet.lines[4:]) == (6, 0, 0)
    hub.stop()
    assert start_hub("--server-limit", "50KiB").post(flood.lines[500:], "flood")[0] == 507
    raised = start_hub("--server-limit", "1MiB")
    assert raised.send(flood.lines[500:], "flood") == (100, 0, 0)
    assert raised.lines("--server", "flood") == flood.lines


def test_each_record_is_stored_once_in_whatever_order_it_comes(start_hub):
    hub = start_hub()
    lines = Sealer().calls(300).lines
    assert hub.send(lines[400:]) == (200, 0, 0)
    assert hub.send(lines[:100] + lines[:1]) == (100, 1, 0)
    assert hub.instances()["one"]["gaps"] == [[101, 400]]
    assert hub.send(lines[::-1]) == (300, 300, 0)
    hub.stop(signal.SIGKILL)

    hub = start_hub()
    assert hub.send(lines) == (0, 600, 0)
    assert sorted(hub.lines()) == sorted(lines)
    assert hub.answer("top", "--by", "server")[0]["calls"] == 300
    assert hub.answer("audit", "verify", "--key", KEY)["ok"]


def test_a_stored_record_is_never_replaced(start_hub):
    hub = start_hub()
    first = Sealer().calls(subject="alice")
    hub.send(first.lines)
    _, receipt = hub.post(Sealer().calls(2, subject="mallory").lines[:2])
    assert receipt["refusals"][0] == {"line": 1, "reason": "another record 1 of its instance is stored already"}
    assert (receipt["stored"], receipt["refused"]) == (0, 2)
    respelt = [json.dumps(json.loads(line), sort_keys=True).encode() for line in first.lines]
    assert hub.send(respelt) == (0, 2, 0)
    assert hub.send(Sealer(server="billing").calls(2).lines[2:], "billing") == (0, 0, 2)
    assert hub.lines() == first.lines


def test_a_call_that_crosses_replicas_is_one_row_and_another_server_cannot_end_it(start_hub):
    hub = start_hub()
    first, second, stranger = Sealer("first"), Sealer("second"), Sealer("third", "billing")
    call = first.start()
    stranger.end(call, DENIED)
    second.end(call)
    for sealer in (stranger, second, first):
        hub.send(sealer.lines, sealer.server)
    (tool,) = hub.answer("top", "--by", "tool", "--server", "shop")
    assert (tool["tool"], tool["calls"]) == ("search", 1)
    assert hub.answer("top", "--by", "tool", "--server", "shop", "--outcome", "success")[0]["calls"] == 1
    assert hub.answer("trace", call["trace_id"])["entries"]


def test_bad_records_are_refused_one_by_one_and_odd_ones_are_kept(start_hub):
    hub = start_hub()
    sealer = Sealer().calls(tenant="nul\0 \1 100% ? '\U0001f600")
    sealer.calls(ending={"event": "tool.finished", "outcome": "success", "result_bytes": 10**30, "server_ms": 1e300})
    sealer.calls(ending={"event": "tool.finished", "outcome": "success", "result_bytes": -1, "server_ms": -5.0})
    sealer.calls(time=datetime(8000, 1, 1, tzinfo=UTC))
    good = json.loads(sealer.lines[0]) | {"seq": 99}
    changes = [{"seq": 0}, {"seq": 2**64}, {"mac": None}, {"schema": 2}, {"server": "billing"}, {"instance": "a\nb"}]
    changes += [{"time": "2027-01-01T00:00:00"}, {"time": "0001-01-01T00:00:00Z"}, {"call_id": "c" * 5000}]
    changes += [{"tool": 7}, {"error_text": "x" * 2**20}]
    bad = [json.dumps(good | change).encode() for change in changes]
    bad += [b"{", b'{"result":' + b"[" * 100_000, json.dumps(good).encode()[:-1] + b',"later":"\xff"}']
    assert hub.send([*bad, *sealer.lines]) == (8, 0, len(bad))
    assert hub.lines() == sealer.lines
    tenants = {each["tenant"]: each["calls"] for each in hub.answer("top", "--by", "tenant")}
    assert tenants["nul\0 \1 100% ? '\U0001f600"] == 1
    assert sum(tenants.values()) == 4
    assert hub.metric("mcp_sidecar_hub_records_total", server="shop", result="refused") == len(bad)


def test_events_are_found_by_any_id_and_filter_across_many_pages(start_hub):
    hub = start_hub()
    sealer = Sealer()
    start = ago(hours=5)
    minutes = [start + timedelta(minutes=number) for number in range(220)]
    for number, time in enumerate(minutes):  # each minute is a batch of its own
        sealer.calls(time=time, run_id=f"run-{number % 2}", tenant=f"tenant-{number}")
    hub.send(sealer.lines)
    assert hub.lines("--tool", "search") == sealer.lines
    assert hub.lines("--id", "run-1", "--tenant", "tenant-7", "--tenant", "tenant-8") == sealer.lines[14:16]
    assert hub.lines("--since", minutes[10].isoformat(), "--until", minutes[11].isoformat()) == sealer.lines[20:24]
    assert hub.run("events", "--json", "--limit", 430).stdout_bytes.splitlines() == sealer.lines[10:]


def test_events_come_in_order_of_time_however_late_they_arrived(start_hub):
    hub = start_hub()
    start = ago(hours=1)
    sealers = [Sealer(f"pod-{number}") for number in range(3)]
    lines = []
    for step in range(2400):  # some megabytes, with several records in each millisecond
        sealer = sealers[step % 3].emit(
            "request.finished", start + timedelta(microseconds=300 * step), detail="x" * 1500
        )
        lines.append(sealer.lines[-1])
    for sealer in sealers:
        hub.send(sealer.lines[400:])
        hub.send(sealer.lines[:400])
    source = source_at(hub.console_url, None)
    assert source.page(Filter()).more
    assert [record.line for record in Trail([source]).records(Filter())] == lines
    assert [record.line for record in Trail([source]).records(Filter(), backward=True)] == lines[::-1]
    assert hub.run("events", "--json").stdout_bytes.splitlines() == lines[-100:]

    following = Trail([source]).follow(Filter(), recent=2)
    assert [record.line for record in next(following)] == lines[-2:]
    late = Sealer("late").calls(time=ago(days=1)).lines
    hub.send(late)
    assert [record.line for record in next(following)] == late


def test_the_hub_says_which_instances_stopped_and_where_a_silent_record_ends(start_hub):
    hub = start_hub("--silent-after", "1s", "--checkpoint-interval", "200ms")
    hub.send(Sealer("tidy").emit("sidecar.started").calls().emit("sidecar.stopped").lines, instance="tidy")
    hub.send(Sealer("old").calls().lines)
    killed = Sealer("killed").emit("sidecar.started").calls(3).lines
    hub.send(killed[:2] + killed[4:], instance="killed")
    eventually(lambda: hub.metric("mcp_sidecar_hub_instances", server="shop", state="silent"))
    assert {name: each["state"] for name, each in hub.instances().items()} == {
        "tidy": "stopped",
        "old": "imported",
        "killed": "silent",
    }
    text = hub.run("hub", "instances").stdout
    assert "killed (shop) went silent without stopping; its record ends at seq 7" in text
    assert "lacks seq 3 to 4" in text
    assert hub.metric("mcp_sidecar_hub_missing_records", server="shop") == 2
    eventually(lambda: '"state":"silent"' in "".join(hub.stdout))  # in a signed checkpoint


def test_logs_and_exports_are_imported_once(start_hub, tmp_path):
    hub = start_hub()
    shop, billing = Sealer().calls(3), Sealer("two", "billing").calls(2)
    (tmp_path / "pod.log").write_bytes(b"".join(b"[pod/shop] %b\r\n" % line for line in shop.lines + billing.lines))
    (tmp_path / "export.jsonl").write_bytes(b"\n".join(shop.lines[2:]))
    sources = (tmp_path / "export.jsonl", tmp_path / "pod.log")
    result = command("hub", "import", *sources, "--hub", hub.url)
    assert (result.exit_code, result.stdout) == (0, "Stored 10 records; the hub had 4 already.\n")
    assert sorted(hub.lines()) == sorted(shop.lines + billing.lines)

    short_runs = [line for number in range(250) for line in Sealer(f"run-{number}").calls().lines]
    assert command("hub", "import", "-", "--hub", hub.url, stdin=b"\n".join(short_runs)).stdout.startswith(
        "Stored 500 "
    )
