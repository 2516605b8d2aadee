"""Faults under load. No call is duplicated, none fails that the server would have answered, and each ends rightly."""

import asyncio
import signal
import sys
from collections import Counter

import psutil
import pytest

from tests.reliability import script
from tests.reliability.load import until
from tests.reliability.scale import scaled
from tests.reliability.valve import Valve
from tests.support.otlp import OtlpReceiver
from tests.support.sidecar import PATIENCE
from tests.support.valkey import Valkey

pytestmark = pytest.mark.timeout(scaled(120, 600))
PHASE = scaled(400, 5000)  # calls before, during and after a fault
MAY_HAVE_RUN, DID_NOT_RUN = ("tool.finished", "unknown", "upstream_reset"), ("tool.finished", "unavailable")

SABOTAGE = """
import importlib, random, sys
def sabotaged(working):
    def sometimes(*arguments, **options):
        if random.random() < 0.01:
            raise RuntimeError("injected")
        return working(*arguments, **options)
    return sometimes
for name in sys.argv.pop(1).split():
    module, owner, method = f"mcp_sidecar.{name}".rsplit(".", 2)
    owner = getattr(importlib.import_module(module), owner)
    setattr(owner, method, sabotaged(getattr(owner, method)))
from mcp_sidecar.cli.main import main
main()
"""


async def check_nothing_was_harmed(stage, load):
    assert load.tally == {"right": load.done}
    await until(lambda: stage.has_counted(load))
    stage.check_metrics(load)
    stage.check_each_ran_once(load)
    assert stage.metric("mcp_sidecar_buffered_bytes") == 0
    dropped = {s.labels["sink"]: int(s.value) for s in stage.samples("mcp_sidecar_dropped_total") if s.value}
    print(f"{load.done} calls, the slowest {load.slowest:.2f} s; dropped: {dropped}")


async def test_the_server_is_killed_and_restarted(start_stage):
    stage, may_fail = start_stage(), set()
    async with stage.load(script.ONE_STEP) as load:
        for _ in range(scaled(1, 5)):
            await load.more(PHASE)
            in_flight = {serial for serial, result in enumerate(load.results) if result == "unsent"}
            first = len(load.kinds)
            stage.server.kill()
            await load.more(PHASE // 4)
            await asyncio.to_thread(stage.start_server)
            may_fail |= in_flight | set(range(first, len(load.kinds)))
        await load.more(PHASE)
    endings = stage.endings(load)
    for serial, (kind, result, ending) in enumerate(zip(load.kinds, load.results, endings, strict=True)):
        runs = sum(stage.ledger.of(serial))
        if result == "right":
            assert (ending, runs) == (script.MIX[kind][1], 1)
        else:
            assert serial in may_fail
            assert (ending == MAY_HAVE_RUN and runs <= 1 and result in ("502", "broken")) or (
                (ending[:2], runs, result) == (DID_NOT_RUN, 0, "502")
            )
    failures = Counter(ending[2] for ending, result in zip(endings, load.results, strict=True) if result != "right")
    assert failures["connect_refused"] and failures["upstream_reset"]
    print(f"{load.done} calls; failed: {dict(failures)}")


async def test_the_server_resets_and_hangs_on_some_calls(start_stage):
    stage = start_stage()
    descriptors = stage.process.num_fds()
    async with stage.load(script.MIX | script.FAULTY, clients=32) as load:
        await load.more(3 * PHASE)
    # A reset may overtake the bytes that were sent before it.
    allowed = {"reset_at_once": ["502"], "hanging": ["gave up"]} | dict.fromkeys(script.MIX, ("right",))
    for kind, result in zip(load.kinds, load.results, strict=True):
        assert result in allowed.get(kind, ["502", "broken"]), kind
    await until(lambda: stage.has_counted(load) and stage.process.num_fds() <= descriptors + 2)
    assert stage.metric("mcp_sidecar_buffered_bytes") == 0
    stage.check_metrics(load)
    stage.check_each_ran_once(load)
    stage.check_events(load)
    print(f"{load.done} calls: {load.tally}")


async def test_the_server_freezes_for_a_while(start_stage):
    stage = start_stage()
    async with stage.load(clients=64) as load:
        await load.more(PHASE)
        stage.server.send_signal(signal.SIGSTOP)
        await asyncio.sleep(scaled(0.5, 12))
        stage.server.send_signal(signal.SIGCONT)
        await load.more(PHASE)
    await check_nothing_was_harmed(stage, load)
    stage.check_events(load)


async def test_the_collector_and_valkey_are_down_then_slow(start_stage):
    with OtlpReceiver() as collector, Valkey() as valkey:
        valves = to_collector, to_valkey = Valve(collector.port), Valve(valkey.port)
        await asyncio.gather(*(valve.open() for valve in valves))
        env = collector.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{to_collector.port}"}
        stage = await asyncio.to_thread(start_stage, "--redis-url", f"redis://127.0.0.1:{to_valkey.port}", env=env)
        async with stage.load() as load:
            await load.more(PHASE)
            for valve in valves:
                valve.close()
            await asyncio.gather(load.more(PHASE), asyncio.sleep(scaled(0.5, 10)))
            await asyncio.gather(*(valve.open(delay=scaled(1, 3)) for valve in valves))
            await asyncio.gather(load.more(PHASE), asyncio.sleep(scaled(1, 10)))
            to_collector.delay = to_valkey.delay = 0
            exports = len(collector.exports)
            valkey.client.flushall()
            await until(lambda: len(collector.exports) > exports and valkey.client.dbsize())
        await check_nothing_was_harmed(stage, load)
        await asyncio.to_thread(stage.check_events, load)
        for valve in valves:
            valve.close()


async def test_the_disk_is_full(start_stage):
    stage = start_stage()
    limits = stage.process.rlimit(psutil.RLIMIT_FSIZE)
    async with stage.load() as load:
        await load.more(PHASE)
        stage.process.rlimit(psutil.RLIMIT_FSIZE, (1, limits[1]))
        await until(lambda: stage.metric("mcp_sidecar_dropped_total", sink="store"))
        await load.more(PHASE)
        stage.process.rlimit(psutil.RLIMIT_FSIZE, limits)
        await load.more(PHASE)
    await check_nothing_was_harmed(stage, load)
    stage.check_events(load)


async def test_stdout_is_blocked(start_stage):
    stage = start_stage()
    async with stage.load({kind: script.MIX[kind] for kind in ("plain", "streamed", "failing")}) as load:
        stage.log_reader.send_signal(signal.SIGSTOP)
        await until(lambda: stage.metric("mcp_sidecar_dropped_total", sink="stdout"), timeout=90)
        await load.more(PHASE)
        stage.log_reader.send_signal(signal.SIGCONT)
        await load.more(PHASE)
    await check_nothing_was_harmed(stage, load)
    dropped = stage.metric("mcp_sidecar_dropped_total", sink="stdout")
    assert dropped + sum(event.event in ("tool.started", "tool.finished") for event in stage.events()) == 2 * load.done


@pytest.mark.parametrize("clients", [1, 64])
async def test_sigterm(start_stage, clients):
    stage = start_stage()
    async with stage.load(script.ONE_STEP, clients=clients) as load:
        await load.more(PHASE)
        stage.process.terminate()
        await load.ended()
    assert stage.sidecar.process.wait(PATIENCE) == 0
    # Each client was told to reconnect, and its next call found the port closed.
    assert load.tally == {"right": load.done, "unsent": clients}
    for serial, ending in enumerate(stage.endings(load)):
        expected = (script.MIX[load.kinds[serial]][1], 1) if load.results[serial] == "right" else (None, 0)
        assert (ending, sum(stage.ledger.of(serial))) == expected
    print(f"{load.done} calls")


async def test_the_observer_raises_now_and_then(start_stage):
    places = (
        "proxy.http_tap.HttpTap.__init__ proxy.http_tap.HttpTap.head proxy.http_tap.HttpTap.body "
        "tracking.tracker.Tracker.place tracking.tracker.Tracker.received tracking.tracker.Tracker.replied "
        "tracking.tracker.Tracker.closed tracking.tracker.Tracker.continued_call "
        "identity.identifier.Identifier.identify "
        "protocol.sse.SseParser.feed store.chain.Chain.seal store.sink.StoreSink.accept"
    )
    stage = start_stage(command=(sys.executable, "-c", SABOTAGE, places))
    async with stage.load() as load:
        await load.more(3 * PHASE)
    assert load.tally == {"right": load.done}
    stage.check_each_ran_once(load)
    await until(lambda: stage.metric("mcp_sidecar_buffered_bytes") == 0)
    errors, endings = stage.metric("mcp_sidecar_errors_total"), {}
    for event in stage.events():
        if event.event in ("tool.finished", "tool.rejected") and event.correlated:
            assert event.call_id not in endings
            endings[event.call_id] = event
    # Each exception may cost one call its event or its verdict. An unread refusal is judged by its HTTP status.
    misjudged = [event for event in endings.values() if event.outcome != script.MIX[event.tool][1][1]]
    assert all(event.outcome == ("protocol_error" if event.http_status == 400 else "unknown") for event in misjudged)
    assert load.done - errors <= len(endings) - len(misjudged) < load.done
    print(f"{load.done} calls, {errors:.0f} exceptions; {len(endings)} endings, {len(misjudged)} of them vague")
