"""Clients and servers that misbehave, against a sidecar under a memory cap, while other clients are served."""

import asyncio
import contextlib
import gzip
import zlib
from collections import Counter

import brotli
import pytest

from tests.reliability.load import until
from tests.reliability.scale import scaled
from tests.reliability.stage import CHART_LIMIT, MIB
from tests.support import messages as m
from tests.support.wire import LAST_CHUNK, as_bytes, chunk, http_request

pytestmark = pytest.mark.timeout(scaled(120, 600))
CAP = 256  # MiB
CROWD = scaled(200, 2000)
SUCCEED = {"X-Do": "succeed"}


def call_with(value, member="arguments"):
    """`value` is JSON."""
    return as_bytes(m.old_call("abuse") | {"params": {"name": "abuse", member: "HERE"}}).replace(b'"HERE"', value)


def text_call(size):
    return call_with(b'{"text":"%b"}' % (b"x" * size))


@pytest.fixture
def siege(start_stage):
    """Gives the stage, with `connect` and `ask`. At its end, everything must have been given back."""

    @contextlib.asynccontextmanager
    async def begin(*flags, cap=CAP):
        # In a container with this limit, the sidecar sets its budget to half of it by itself.
        stage = start_stage(f"--max-buffered={cap // 2}MiB", *flags)
        stage.limit_memory(cap)
        descriptors, connections = stage.process.num_fds(), []

        async def connect():
            connections.append(await stage.open_connection())
            return connections[-1]

        async def ask(data):
            return await (await connect()).send(data)

        stage.connect, stage.ask, stage.leaves_nothing = connect, ask, True
        async with stage.load(clients=2, pause=0.01) as load:
            try:
                yield stage
                await load.more(10)
            finally:
                for connection in connections:
                    connection.close()
        peak = stage.mebibytes("VmHWM")
        print(f"peak {peak:.0f} MiB; {load.done} other calls, the slowest {load.slowest:.2f} s")
        assert peak < cap
        assert load.tally == {"right": load.done}
        assert stage.metric("mcp_sidecar_errors_total") == 0, "".join(stage.sidecar.stderr[-5:])
        if stage.leaves_nothing:
            await until(lambda: stage.metric("mcp_sidecar_buffered_bytes") == 0)
            await until(lambda: stage.process.num_fds() <= descriptors + 2)
        stage.server.kill()
        stage.check_each_ran_once(load)
        # While the budget is spent, a reply over 16 KiB is relayed unread.
        stage.check_events(load, excused=[("large", ("tool.finished", "unknown", "not_inspected"))])

    return begin


async def test_slow_senders(siege):
    async with siege("--header-timeout=1s", "--body-timeout=1s") as stage:
        starts = [b"POST /mcp HTTP/1.1\r\nX-Slow: " + b"a" * 30_000, http_request(text_call(30_000))[:-1]] * CROWD
        starts += [http_request(text_call(20 * MIB), SUCCEED)[:-1]] * scaled(8, 24)
        replies = [(await stage.connect()).send(start) for start in starts]
        # Large heads are refused at once while the budget is spent.
        assert {status for status, _ in await asyncio.gather(*replies)} - {503} == {408}


async def test_slow_readers_of_endless_replies(siege):
    async with siege() as stage:
        for _ in range(scaled(100, 1000)):
            connection = await stage.connect()
            connection.transport.pause_reading()
            connection.send(http_request(m.call("abuse"), {"X-Do": "never_end"}))
        await asyncio.sleep(scaled(1, 10))


async def test_large_requests_to_a_server_that_does_not_read(siege):
    async with siege() as stage:
        stage.leaves_nothing = False  # these wait for the server, as they would without us
        for _ in range(scaled(30, 60)):
            (await stage.connect()).send(http_request(text_call(8 * MIB), {"X-Do": "read_nothing"}))
            await asyncio.sleep(0.02)
        await until(lambda: stage.metric("mcp_sidecar_uninspected_total", reason="not_buffered"))


async def test_conflicting_framing_smuggles_nothing(siege):
    smuggled = http_request(m.call("plain"), {"X-Call": "plain 0 0"})  # it would count as a second run of call 0
    framings = [
        b"Content-Length: 5\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding: chunked\r\nContent-Length: 5",
        b"Content-Length: 5\r\nContent-Length: 500",
        b"Content-Length: 5, 5",
        b"Content-Length: -5",
        b"Transfer-Encoding : chunked",
        b"Transfer-Encoding: xchunked",
        b"Transfer-Encoding:\r\nContent-Length: 5",
        b"Transfer-Encoding: chunked\r\nTransfer-Encoding: identity",
        b"X: y\nContent-Length: 5",
    ]
    async with siege() as stage:
        for framing in framings * (CROWD // 10):
            status, _ = await stage.ask(b"POST /mcp HTTP/1.1\r\nHost: a\r\n%b\r\n\r\n0\r\n\r\n%b" % (framing, smuggled))
            assert status in (400, 501), framing


async def test_oversized_messages(siege):
    body = text_call(33 * MIB)
    requests = [
        (http_request(body, SUCCEED), 413),
        (http_request(headers=SUCCEED | {"Transfer-Encoding": "chunked"}) + chunk(body) + LAST_CHUNK, 413),
        (http_request(m.call(), {"X-Long": "a" * MIB}), 431),
        (b"POST /mcp HTTP/1.1\r\n" + b"a:b\r\n" * MIB, 431),
    ] * scaled(3, 10)
    async with siege() as stage:
        replies = await asyncio.gather(*(stage.ask(request) for request, _ in requests))
        assert [status for status, _ in replies] == [status for _, status in requests]


async def test_a_body_in_tiny_chunks(siege):
    start, _, end = text_call(1).partition(b'"x"')
    body = chunk(start + b'"') + chunk(b"xx") * scaled(300_000, 4_000_000) + chunk(b'"' + end) + LAST_CHUNK
    async with siege() as stage:
        assert (await stage.ask(http_request(headers=SUCCEED | {"Transfer-Encoding": "chunked"}) + body))[0] == 200


async def test_deep_and_crowded_json(siege):
    count = scaled(4, 10) * MIB
    lists = b"[%b0]" % (b"[]," * count)
    bodies = [
        lambda: call_with(b'{"a":%b%b}' % (b"[" * count, b"]" * count)),
        lambda: call_with(b'{"a":' * MIB + b"0" + b"}" * MIB),
        lambda: call_with(b'{"a":%b}' % lists),
        lambda: call_with(lists, "cursor"),
        lambda: call_with(b'{"io.modelcontextprotocol/clientInfo":%b}' % lists, "_meta"),
        lambda: call_with(b'{"a":NaN,"b":"\xf0\x9f\x98\x80%b"}' % (b"x" * 3 * count)),
        lambda: b'{"method":%b}' % lists,
        lambda: b'{"error":{%b"":0}}' % b"".join(b'"%x":0,' % number for number in range(count // 4)),
        lambda: lists,
    ]
    async with siege() as stage:
        for number, make in enumerate(bodies):
            body, connection = await asyncio.to_thread(make), await stage.connect()
            assert (await connection.send(http_request(body, SUCCEED)))[0] == 200
            assert number < 6 or int(connection.headers[b"x-checksum"]) == zlib.crc32(body)
        assert len((await stage.ask(http_request(m.call("abuse"), {"X-Do": "crowded_result"})))[1]) > 24 * MIB


async def test_compression_bombs(siege):
    body = text_call(30 * MIB)
    bombs = [
        ("gzip", gzip.compress(body)),
        ("br", brotli.compress(body, quality=1)),
        ("gzip, gzip", gzip.compress(gzip.compress(body))),
        ("gzip", gzip.compress(text_call(1_000_000))),  # small enough to be read
    ]
    empty_frames = [("zstd", bytes.fromhex("28b52ffd2000010000") * MIB), ("gzip", gzip.compress(b"") * MIB)]
    async with siege() as stage:
        for coding, bomb in bombs * scaled(25, 300):
            (await stage.connect()).send(http_request(bomb, {"Content-Encoding": coding, "X-Do": "hang"}))
        for coding, bomb in empty_frames:
            assert (await stage.ask(http_request(bomb, SUCCEED | {"Content-Encoding": coding})))[0] == 200
        for wish in ("json_bomb", "stream_bomb") * scaled(1, 5):
            status, reply = await stage.ask(http_request(m.call("abuse"), {"X-Do": wish}))
            assert (status, len(reply) > 1_000_000) == (200, True)


FLOODS = {
    "names": lambda name: (m.call(name, meta=m.envelope(client=name)), "succeed"),
    "methods": lambda name: (m.stateless(name), "succeed"),
    "sessions": lambda name: (m.initialize(id=1, client=name), "open_session"),
    "tasks": lambda name: (m.call("abuse", arguments={"query": name}), "create_task"),
    "questions": lambda name: (m.call("abuse", arguments={"query": name}), "ask"),
    "polls": lambda name: (m.stateless("tasks/get", taskId=name), "succeed"),
}


# The long ones pass the 100,000 calls and sessions that are remembered.
@pytest.mark.parametrize(
    ("kinds", "count"),
    scaled(
        [(" ".join(FLOODS), 6600)],
        [("names methods polls", 60_000), ("sessions", 110_000), ("tasks questions", 110_000)],
    ),
)
async def test_a_flood_of_invented(siege, kinds, count):
    kinds, numbers, statuses = kinds.split(), iter(range(count)), Counter()

    async def flood(connection):
        for number in numbers:
            message, wish = FLOODS[kinds[number % len(kinds)]](name := f"invented_{number}")
            statuses[(await connection.send(http_request(message, {"X-Do": wish, "X-Name": name})))[0]] += 1

    async with siege(cap=scaled(CAP, CHART_LIMIT)) as stage:
        await asyncio.gather(*[flood(await stage.connect()) for _ in range(8)])
        assert list(statuses) == [200]
        metrics = await asyncio.to_thread(stage.samples, "mcp_tool_started_total")
        assert len(metrics) <= 1001
