"""What the sidecar costs off the plain path."""

import contextlib
import functools
import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric import rsa

from benchmarks import load
from benchmarks.canned import TOOL_COUNT
from benchmarks.messages import call, post, records, request
from benchmarks.rig import BenchmarkError, Plan, Program, fetch, own_server
from benchmarks.sidecar import Sidecar, running_sidecar
from benchmarks.tables import number, print_table, progress, spread

_SIZES = {"1 KiB": 2**10, "32 KiB": 2**15, "1 MiB": 2**20, "20 MiB": 20 * 2**20}
_IDLE_STREAMS = 5000
_CLIENTS = 50
_TRACEPARENT = "00-{0:032x}-{0:016x}-01"


@dataclass(frozen=True)
class _Path:
    name: str
    script: Callable[[int], load.Script]  # given the sidecar's port, so that it can prepare
    arguments: Sequence[object] = ()
    evidence: bytes = b'"reason":"ok"'
    logs: bool = False
    size: int = 0
    is_call: bool = True


def run(plan: Plan, folder: Path, collector: int) -> None:
    version, python = next(iter(plan.pythons.items()))
    with _upstream(folder) as (upstream, key):

        def start(arguments: Sequence[object] = (), **options: Any) -> contextlib.AbstractContextManager[Sidecar]:
            return running_sidecar(python, collector, ["--upstream", upstream, *arguments], **options)

        rows = []
        for path in _paths(upstream, key):
            if plan.match in path.name.lower():
                progress(path.name)
                with start(path.arguments, evidence=path.evidence, logs=path.logs) as sidecar:
                    rows.append(_measure(plan, path, sidecar))
        if rows:
            print_table(f"Other paths, {version}", ["Path", "CPU µs a call", "µs a KiB", "Peak MB"], rows)
        for name, measure in (("A scrape at the label cap", _scrape), ("5,000 idle streams", _idle_streams)):
            if plan.match in name.lower():
                progress(name)
                with start(evidence=b'"outcome":') as sidecar:
                    figures = measure(plan, sidecar)
                print_table(f"{name}, {version}", list(figures), [list(map(number, figures.values()))])


def memory_after_rare_calls(plan: Plan, folder: Path, collector: int, python: str) -> list[float]:
    """Resident MB after load with verified JWTs, and then rejections that are checked against the tool's schema."""
    progress("memory after a rejection and a verified JWT")
    with _upstream(folder) as (upstream, key):
        verified = next(path for path in _paths(upstream, key) if path.name == "JWT identity, verified")
        arguments = ["--upstream", upstream, *verified.arguments]
        with running_sidecar(python, collector, arguments, evidence=verified.evidence) as sidecar:
            port = sidecar.program.port
            sidecar.calls = load.flat_out(port, verified.script(port), plan.seconds)
            with load.Connection(port) as connection:
                connection.exchange(post(request(0, "tools/list")))
            load.exactly(port, lambda n: [post(call(n, limit="ten"))], 100)
            sidecar.program.cpu_seconds()  # until no child runs
            if b'"violations":' not in sidecar.program.stdout.read_bytes()[-2000:]:
                raise BenchmarkError("the rejections were not checked against the schema")
            return [sidecar.program.resident_mb()]


@contextlib.contextmanager
def _upstream(folder: Path) -> Iterator[tuple[int, rsa.RSAPrivateKey]]:
    """The server's port, and the key of the JWKS that it also serves."""
    key = rsa.generate_private_key(65537, 2048)
    public = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "bench", "alg": "RS256"}
    with own_server("upstream", folder, json.dumps({"keys": [public]})) as port:
        yield port, key


def _paths(upstream: int, key: rsa.RSAPrivateKey) -> Iterator[_Path]:
    def sending(headers: Callable[[int], dict[str, str]], **arguments: Any) -> Callable[[int], load.Script]:
        return lambda _: lambda n: [post(call(n, **arguments), headers(n))]

    claims = {"iss": "bench", "aud": "mcp", "exp": time.time() + 3600, "scope": "read write", "tenant_id": "acme"}
    tokens = [jwt.encode(claims | {"sub": f"user-{n}"}, key, "RS256", {"kid": "bench"}) for n in range(100)]
    with_token = sending(lambda n: {"Authorization": f"Bearer {tokens[n % len(tokens)]}"})
    verifying = ("--jwks-url", f"http://127.0.0.1:{upstream}/jwks", "--jwt-issuer", "bench", "--jwt-audience", "mcp")
    plain = sending(lambda _: {})

    yield _Path("Plain call", plain)
    yield _Path("Events as OTLP logs too", plain, logs=True)
    yield _Path(
        "Trace context and run id",
        sending(lambda n: {"traceparent": _TRACEPARENT.format(n), "X-Run-Id": f"run-{n // 9}"}),
        evidence=b'"run_id"',
    )
    yield _Path("SSE reply", sending(lambda _: {"X-Reply": "sse"}))
    yield _Path("Compressed reply", sending(lambda _: {"X-Reply": "gzip", "Accept-Encoding": "gzip"}))
    yield _Path("Handshake session", _in_sessions, evidence=b'"protocol_version":"2025-11-25"')
    yield _Path("Rejected call", _rejected, evidence=b'"reason":"invalid_arguments"')
    yield _Path("Task, polled once", lambda _: _task, evidence=b'"event":"task.finished"')
    yield _Path("JWT identity, claimed", with_token, evidence=b'"identity":"claimed"')
    yield _Path("JWT identity, verified", with_token, verifying, evidence=b'"identity":"verified"')
    yield _Path("`--capture all`", plain, ("--capture", "all"), evidence=b'"result":')
    yield _Path("Calls across 1,000 tools", _across_tools)
    yield _Path("Listing 1,000 tools", lambda _: lambda n: [_list_all(n)], is_call=False)
    for label, size in _SIZES.items():
        padding = msgspec.Raw(msgspec.json.encode(records(size - 350)))
        yield _Path(f"Request of {label}", sending(lambda _: {}, records=padding), size=size)
    for label, size in _SIZES.items():
        yield _Path(f"Reply of {label}", sending(functools.partial(_reply_of, size)), size=size)


def _reply_of(size: int, _: int) -> dict[str, str]:
    return {"X-Reply": str(size)}


def _in_sessions(port: int) -> load.Script:
    sessions = [load.open_session(port) for _ in range(100)]
    return lambda n: [post(call(n, client=None), sessions[n % len(sessions)])]


def _rejected(port: int) -> load.Script:
    _list_tools(port)  # with the schema known, the sidecar also works out the violations
    return lambda n: [post(call(n, limit="ten"))]


def _task(n: int) -> list[bytes]:
    return [post(call(n, "diagnose")), post(request(n, "tasks/get", taskId=f"task-{n}"))]


def _across_tools(port: int) -> load.Script:
    _list_tools(port)
    return lambda n: [post(call(n, _tool(n)))]


def _tool(n: int) -> str:
    return f"tool_{n % TOOL_COUNT}" if n % TOOL_COUNT else "search"


def _list_all(n: int) -> bytes:
    listing = request(n, "tools/list")
    listing["params"]["_meta"]["bench/many"] = True
    return post(listing)


def _list_tools(port: int) -> None:
    with load.Connection(port) as connection:
        connection.exchange(_list_all(0))


def _cpu_per_call(plan: Plan, path: _Path, sidecar: Sidecar) -> list[float]:
    program, costs = sidecar.program, []
    script = path.script(program.port)
    connections = 2 if path.size >= 2**20 else 32
    sidecar.calls += path.is_call * load.flat_out(program.port, script, plan.seconds / 6, connections)
    before = _own_cpu_seconds(program)
    for _ in range(min(plan.rounds, 3)):
        calls = load.flat_out(program.port, script, max(plan.seconds / 4, 0.5), connections)
        sidecar.calls += path.is_call * calls
        costs.append(((after := _own_cpu_seconds(program)) - before) / calls * 1e6)
        before = after
    return costs


def _own_cpu_seconds(program: Program) -> float:
    program.cpu_seconds()  # waits for the work that was put off
    return program.own_cpu_seconds()


def _measure(plan: Plan, path: _Path, sidecar: Sidecar) -> list[str]:
    costs = _cpu_per_call(plan, path, sidecar)
    per_kib = number(statistics.median(costs) / path.size * 1024) if path.size else ""
    return [path.name, spread(costs), per_kib, number(sidecar.program.peak_mb())]


def _scrape(plan: Plan, sidecar: Sidecar) -> dict[str, float]:
    program = sidecar.program
    _list_tools(program.port)
    with load.Connection(program.port) as connection:
        for n in range(TOOL_COUNT):
            for arguments in ({}, {"limit": "ten"}, {"crash": True}):
                connection.exchange(post(call(n, _tool(n), f"client-{n % _CLIENTS}", **arguments)))
                sidecar.calls += 1
    before, durations = program.cpu_seconds(), []
    for _ in range(plan.rounds):
        began = time.perf_counter()
        page = fetch(sidecar.admin, "/metrics")
        durations.append(time.perf_counter() - began)
    return {
        "Series": sum(not line.startswith(b"#") for line in page.splitlines()),
        "Page MB": len(page) / 1e6,
        "Median ms": statistics.median(durations) * 1000,
        "CPU ms": (program.cpu_seconds() - before) / plan.rounds * 1000,
        "Resident MB": program.resident_mb(),
    }


def _idle_streams(plan: Plan, sidecar: Sidecar) -> dict[str, float]:
    program = sidecar.program
    plain = _Path("Plain call", lambda _: lambda n: [post(call(n))])
    alone = statistics.median(_cpu_per_call(plan, plain, sidecar))
    memory = program.resident_mb()
    with contextlib.ExitStack() as streams:
        for n in range(_IDLE_STREAMS):
            stream = streams.enter_context(load.Connection(program.port))
            stream.ask(post(request(n, "subscriptions/listen", notifications={"toolsListChanged": True})))
            stream.read()
        before = program.cpu_seconds()
        time.sleep(plan.seconds)
        return {
            "Idle CPU %": (program.cpu_seconds_so_far() - before) / plan.seconds * 100,
            "KB a stream": (program.resident_mb() - memory) * 1000 / _IDLE_STREAMS,
            "CPU µs a call without them": alone,
            "CPU µs a call beside them": statistics.median(_cpu_per_call(plan, plain, sidecar)),
            "Resident MB": program.resident_mb(),
        }
