"""Load, misbehaviour and faults through the bridge and the wrapper, within the chart's memory limit."""

import asyncio
import contextlib
import shutil
from collections import Counter

import pytest

from tests.reliability import script
from tests.reliability.load import until
from tests.reliability.scale import scaled
from tests.reliability.stage import CHART_LIMIT, MIB
from tests.reliability.stdio_stages import BridgeStage, WrapperStage
from tests.support import messages as m
from tests.support.wire import as_bytes

pytestmark = pytest.mark.timeout(scaled(120, 900))
BOTH = pytest.mark.parametrize("stage", [BridgeStage, WrapperStage], ids=["bridge", "wrapper"], indirect=True)
MIRRORED = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "abuse"}
# While the budget is spent, a reply over 16 KiB is relayed unread and a request over 16 KiB is refused.
SMALL = {kind: entry for kind, entry in script.OVER_STDIO.items() if kind != "large"}


@pytest.fixture
def stage(tmp_path, request):
    """The default budget is the one that the sidecar would choose under this limit."""
    with getattr(request, "param", BridgeStage)(tmp_path) as running:
        running.limit_memory(CHART_LIMIT)
        yield running
    shutil.rmtree(tmp_path)


async def check_every_call(stage, load):
    assert load.tally == {"right": load.done}
    await until(lambda: stage.metric("mcp_sidecar_buffered_bytes") == 0)
    assert stage.metric("mcp_sidecar_errors_total") == stage.metric("mcp_sidecar_dropped_total") == 0
    peak = stage.mebibytes("VmHWM")
    print(f"peak {peak:.0f} MiB; {load.done} calls, the slowest {load.slowest:.2f} s")
    assert peak < CHART_LIMIT
    stage.check_each_ran_once(load)
    stage.check_events(load)


async def call_once(stage, body, headers=MIRRORED):
    with contextlib.closing(await stage.open_connection()) as connection:
        return await connection.call(body, headers)


@BOTH
async def test_every_call_is_answered_and_counted_once(stage):
    calls, memory = scaled(3000, 200_000), []
    async with stage.load(most=calls) as load:
        for tenth in range(1, 11):
            await load.more(calls * tenth // 10 - load.done)
            memory.append(round(stage.mebibytes()))
    await until(lambda: stage.has_counted(load))
    stage.check_metrics(load)
    await check_every_call(stage, load)
    assert min(memory[-2:]) <= max(memory[:5]) + 16, memory


@BOTH
async def test_messages_of_30_mib_in_both_directions(stage):
    size = 30 * MIB
    async with stage.load(SMALL, clients=2, pause=0.01) as load:
        for number in range(scaled(2, 20)):
            call = m.call("abuse", f"big{number}", {"reply_bytes": size, "text": "x" * size})
            status, reply = await call_once(stage, await asyncio.to_thread(as_bytes, call))
            assert (status, reply.count(b"z")) == (200, size)
    await check_every_call(stage, load)


async def test_large_notifications_to_children_that_do_not_read(stage):
    note = as_bytes(m.notification("note", text="x" * 8 * MIB))
    sessions = []
    for _ in range(6):
        with contextlib.closing(await stage.open_connection()) as connection:
            await connection.call(as_bytes(m.initialize()), {})
            sessions.append({"Mcp-Session-Id": connection.headers[b"mcp-session-id"].decode()})
    shared = stage.child
    busy = [child for child in stage.process.children() if child.cmdline() == shared.cmdline() and child != shared]
    for child in busy:
        child.suspend()
    async with stage.load(SMALL, clients=2, pause=0.01) as load:
        statuses = Counter([(await call_once(stage, note, session))[0] for session in sessions * scaled(5, 30)])
        for child in busy:
            child.resume()
    assert statuses.keys() == {202, 503}
    assert statuses[202] * 8 <= CHART_LIMIT // 4
    await check_every_call(stage, load)


async def test_slow_readers_of_large_replies(stage):
    call = as_bytes(m.call("abuse", "big", {"reply_bytes": 20 * MIB}))
    async with stage.load(SMALL, clients=2, pause=0.01) as load:
        with contextlib.ExitStack() as readers:
            for count in range(1, scaled(12, 60) + 1):
                reader = readers.enter_context(contextlib.closing(await stage.open_connection()))
                reader.transport.pause_reading()
                reader.call(call, MIRRORED)
                await until(
                    lambda count=count: (
                        stage.metric("mcp_tool_finished_total", tool="_other")
                        + stage.metric("mcp_tool_finished_total", tool="abuse")
                        >= count
                    )
                )
            assert stage.metric("mcp_sidecar_refused_total", limit="max_buffered")
    await check_every_call(stage, load)


async def test_the_bridges_child_is_killed_and_restarted(stage):
    one_step = {kind: entry for kind, entry in stage.mix.items() if kind not in script.STEPS}
    async with stage.load(one_step) as load:
        for _ in range(scaled(1, 3)):
            await load.more(scaled(400, 5000))
            stage.child.kill()
        await load.more(400)
    assert "502" in load.results
    for serial, (kind, result, ending) in enumerate(zip(load.kinds, load.results, stage.endings(load), strict=True)):
        runs = sum(stage.ledger.of(serial))
        if result == "right":
            assert (ending, runs) == (script.MIX[kind][1], 1)
        else:
            assert (result, ending, runs <= 1) == ("502", ("tool.finished", "unknown", "upstream_reset"), True)
