"""Every server over every transport that it speaks. docs/compatibility.md summarises this table."""

from dataclasses import dataclass

import pytest

from tests.interop.bench import ROUTES, call, names, verdict

CLIENTS = ("python1", "python2", "fastmcp", "typescript1", "typescript2")
KNOW_2026 = {"python2", "fastmcp", "typescript2"}

PLAIN = (call("add", a=1, b=2), call("add", a="one", b=2), call("no_such_tool"), call("crash"))
ASKING = (call("ask"), call("sample"))


@dataclass(frozen=True)
class Server:
    # Over stdio each cell starts the server three times, so it meets only one or two clients there.
    stdio_clients: tuple[str, ...]
    routes: tuple[str, ...] = ROUTES
    plain: tuple[dict, ...] = PLAIN
    asking: tuple[dict, ...] = ASKING
    handshake_revision: str = "2025-11-25"


SERVERS = {
    "python1": Server(("python1", "python2")),
    "python2": Server(("typescript1", "python2")),
    "fastmcp": Server(("python1", "fastmcp"), asking=()),
    "typescript1": Server(("typescript1", "fastmcp")),
    "typescript1.12": Server(("python2",), asking=(), handshake_revision="2025-03-26"),
    "typescript1.20": Server(("python1",), handshake_revision="2025-06-18"),
    "typescript2": Server(("python1", "typescript2"), routes=("http", "stdio", "bridge"), asking=()),
    "everything": Server(
        ("typescript1", "typescript2"),
        plain=(
            call("get-sum", a=1, b=2),
            call("get-sum", a="one", b=2),
            call("no_such_tool"),
            call("get-resource-reference", resourceId=0),  # valid by the schema; the tool then throws
        ),
        asking=(call("trigger-elicitation-request"), call("trigger-sampling-request", prompt="Sum up")),
    ),
}

CELLS = [
    pytest.param((name, route, client), id=f"{name}-{route}-{client}", marks=pytest.mark.xdist_group(name))
    for name, server in SERVERS.items()
    for route in server.routes
    for client in (CLIENTS if route in ("http", "sse") else server.stdio_clients)
]


@pytest.mark.parametrize("cell", CELLS)
def test_the_client_gets_what_it_gets_directly_and_each_call_gets_its_event(bench, cell):
    name, route, client = cell
    server = SERVERS[name]
    calls = [*server.plain, *server.asking]
    # FastMCP's client always shakes hands over HTTP+SSE.
    modern = {name, client} <= KNOW_2026 and (route, client) != ("sse", "fastmcp")

    seen = bench.through_sidecar(*cell, calls)

    assert seen.transcript == bench.directly(*cell, calls)
    assert "3" in seen.transcript["results"][0]["content"][0]["text"]

    plain, asking = seen.chains[:4], seen.chains[4:]
    assert [chain[0]["tool"] for chain in seen.chains] == [planned["name"] for planned in calls]
    assert [verdict(chain) for chain in plain] == [
        ("tool.finished", "success", "ok"),
        ("tool.rejected", "invalid_input", "invalid_arguments"),
        ("tool.rejected", "invalid_input", "unknown_tool"),
        ("tool.finished", "tool_error", "is_error"),
    ]
    assert [len(chain) for chain in plain] == [2, 2, 2, 2]
    assert [violation["keyword"] for violation in plain[1][-1]["violations"]] == ["type"]

    for chain, method in zip(asking, ("elicitation/create", "sampling/createMessage"), strict=False):
        assert names(chain) == ["tool.started", "tool.input_required", "tool.resumed", "tool.finished"]
        assert chain[1]["input_methods"] == [method]
        assert (chain[-1]["outcome"], chain[-1]["rounds"]) == ("success", 1)

    # TypeScript 2 keeps no sessions over HTTP, so nothing ties an older client's calls to its handshake.
    is_anonymous = (name, route) == ("typescript2", "http") and not modern
    for chain in seen.chains:
        assert ("client" not in chain[-1]) == is_anonymous
        assert chain[-1]["protocol_version"] == ("2026-07-28" if modern else server.handshake_revision)

    # Clients of both eras share this sidecar, and some servers describe a tool differently to each.
    assert not [event for event in seen.events if event["event"] == "tool.changed"]
    assert seen.findings_besides(*["sampling"] * bool(server.asking), *["http_sse"] * (route == "sse")) == []
