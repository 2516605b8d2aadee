"""The CPU that redacting and sealing a call's two events takes, in this process and without any traffic."""

import argparse
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from benchmarks.messages import records
from benchmarks.tables import number, print_table
from mcp_sidecar.model.entry import Entry, Payload
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.redaction.redactor import Redactor
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.chain import Chain

KEY = bytes(32)
SCHEMA = {"properties": {"query": {"type": "string"}, "limit": {"type": "integer"}}}
STARTED = Event(
    *(1, "tool.started", datetime.now(UTC), "bench", "host-0a1b2c3d", "1.0.0"),
    trace_id="a" * 32,
    span_id="b" * 16,
    call_id="c" * 16,
    method="tools/call",
    tool="search",
    protocol_version="2026-07-28",
    transport="http",
    client="bench",
    client_version="1.0.0",
    subject="ann",
    identity="claimed",
)


def usual_arguments(call: int) -> dict[str, Any]:
    return {"query": f"checkout errors since deploy {call}", "limit": 1 + call % 50}


def secret_names(call: int) -> dict[str, Any]:
    return {f"api_key_{call}_{index}_ghp_{'a' * 30}": "x" for index in range(64)}


def text_result(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}]}


def cost(calls: int, capture: str, arguments: Callable[[int], object], result: object) -> float:
    """In µs a call."""
    redactor = Redactor(Settings(capture=capture), KEY, Health())
    chain = Chain(KEY)
    answer = msgspec.Raw(msgspec.json.encode(result))
    sent = [msgspec.Raw(msgspec.json.encode(arguments(call))) for call in range(calls)]
    began = time.process_time()
    for call, raw in enumerate(sent):
        payload = Payload(("a-bearer-token" * 8,), raw, SCHEMA)
        started = redactor.redact(Entry(replace(STARTED, rpc_id=str(call))), payload).event
        payload.result = answer
        finished = redactor.redact(Entry(replace(started, event="tool.finished", outcome="success")), payload).event
        chain.seal(started)
        chain.seal(finished)
    return (time.process_time() - began) / calls * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1000, help="in each of three rounds, of which the best counts")
    calls = parser.parse_args().calls
    short = text_result("3 matches: upstream timed out after 30 s, twice")
    cases = {
        "A plain call": ("shape", usual_arguments, short),
        "64 new argument names that hold secrets": ("shape", secret_names, short),
        "`--capture all`": ("all", usual_arguments, short),
        "`--capture all`, 2 kB of text": ("all", usual_arguments, text_result(str(records(2000)))),
        "`--capture all`, 20 kB of records": ("all", usual_arguments, {"structuredContent": records(20_000)}),
        "`--capture all`, 1 MB of records": ("all", usual_arguments, {"structuredContent": records(1_000_000)}),
    }
    rows = [(name, number(min(cost(calls, *case) for _ in range(3)))) for name, case in cases.items()]
    print_table("Redacting and sealing", ["Call", "CPU, µs"], rows)


if __name__ == "__main__":
    main()
