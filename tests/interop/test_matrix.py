"""Every server over every transport that it speaks. docs/compatibility.md summarises this table."""

from dataclasses import dataclass

import pytest

from tests.interop.bench import ROUTES, call, names, verdict

CLIENTS = ("python1", "python2", "fastmcp", "typescript1", "typescript2")
KNOW_2026 = {"python2", "fastmcp", "typescript2", "go", "go_stateless", "mcpgo", "rust"}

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
    last_verdict: tuple[str, str, str] = ("tool.finished", "tool_error", "crashed")


SERVERS = {
    "python1": Server(("python1", "python2")),
    # This SDK hides an exception's message, so nothing shows why the tool failed.
    "python2": Server(("typescript1", "python2"), last_verdict=("tool.finished", "tool_error", "is_error")),
    "fastmcp": Server(("python1", "fastmcp"), asking=()),
    "typescript1": Server(("typescript1", "fastmcp")),
    "typescript1.12": Server(("python2",), asking=(), handshake_revision="2025-03-26"),
    "typescript1.20": Server(("python1",), handshake_revision="2025-06-18"),
    "typescript2": Server(("python1", "typescript2"), routes=("http", "stdio", "bridge"), asking=()),
    "go": Server(("python1", "typescript2"), asking=ASKING[:1]),
    "go_stateless": Server((), routes=("http",), asking=()),
    "mcpgo": Server(("typescript1", "python2"), asking=()),
    "rust": Server(("python1", "typescript2"), ("http", "stdio", "bridge"), asking=()),
    "java": Server(("typescript1", "python2"), asking=ASKING[:1]),
    "kotlin": Server(("python1", "typescript2"), asking=()),
    "everything": Server(
        ("typescript1", "typescript2"),
        plain=(
            call("get-sum", a=1, b=2),
            call("get-sum", a="one", b=2),
            call("no_such_tool"),
            call("get-resource-reference", resourceId=0),  # valid by the schema; the tool's own check refuses it
        ),
        last_verdict=("tool.rejected", "invalid_input", "invalid_arguments"),
        asking=(call("trigger-elicitation-request"), call("trigger-sampling-request", prompt="Sum up")),
    ),
}

NEVER_CONNECTS = ("mcpgo", "sse", "typescript2")
CELLS = [
    pytest.param((name, route, client), id=f"{name}-{route}-{client}", marks=pytest.mark.xdist_group(name))
    for name, server in SERVERS.items()
    for route in server.routes
    for client in (CLIENTS if route in ("http", "sse") else server.stdio_clients)
    if (name, route, client) != NEVER_CONNECTS
]


def agreed_revision(name, route, client):
    if (name, route) == ("java", "sse"):
        return "2024-11-05"
    # Over HTTP the Go SDK serves 2026-07-28 only without sessions. FastMCP's client never asks for it over HTTP+SSE.
    shakes_hands = (name == "go" and route in ("http", "sse")) or (route, client) == ("sse", "fastmcp")
    return "2026-07-28" if {name, client} <= KNOW_2026 and not shakes_hands else SERVERS[name].handshake_revision


def asking_calls(name, route, client):
    # These two wait for each other until the server gives up, with or without the sidecar.
    is_stuck = (name, route) == ("java", "sse") and not client.startswith("typescript")
    return () if is_stuck else SERVERS[name].asking


@pytest.mark.xdist_group("mcpgo")
def test_a_pair_that_cannot_connect_fails_as_it_does_directly(bench):
    for route in (bench.directly, bench.through_sidecar):
        with pytest.raises(AssertionError, match="Mcp-Method: missing required header"):
            route(*NEVER_CONNECTS, PLAIN)


@pytest.mark.parametrize("cell", CELLS)
def test_the_client_gets_what_it_gets_directly_and_each_call_gets_its_event(bench, cell):
    name, route, _ = cell
    server = SERVERS[name]
    calls = [*server.plain, *asking_calls(*cell)]
    revision = agreed_revision(*cell)

    seen = bench.through_sidecar(*cell, calls)

    assert seen.transcript == bench.directly(*cell, calls)
    assert "3" in seen.transcript["results"][0]["content"][0]["text"]

    plain, asking = seen.chains[:4], seen.chains[4:]
    assert [chain[0]["tool"] for chain in seen.chains] == [planned["name"] for planned in calls]
    assert [verdict(chain) for chain in plain] == [
        ("tool.finished", "success", "ok"),
        ("tool.rejected", "invalid_input", "invalid_arguments"),
        ("tool.rejected", "invalid_input", "unknown_tool"),
        server.last_verdict,
    ]
    assert [len(chain) for chain in plain] == [2, 2, 2, 2]
    assert [violation["keyword"] for violation in plain[1][-1]["violations"]] == ["type"]

    for chain, method in zip(asking, ("elicitation/create", "sampling/createMessage"), strict=False):
        assert names(chain) == ["tool.started", "tool.input_required", "tool.resumed", "tool.finished"]
        assert chain[1]["input_methods"] == [method]
        assert (chain[-1]["outcome"], chain[-1]["rounds"]) == ("success", 1)

    # These keep no sessions over HTTP, so only the User-Agent names an older client.
    by_user_agent = name in ("typescript2", "go_stateless") and route == "http" and revision != "2026-07-28"
    for chain in seen.chains:
        assert (chain[-1]["client"] in ("python-httpx", "node")) == by_user_agent
        assert chain[-1]["protocol_version"] == revision

    # Clients of both eras share this sidecar, and some servers describe a tool differently to each.
    assert not [event for event in seen.events if event["event"] == "tool.changed"]
    samples = len(server.asking) == 2
    assert seen.findings_besides(*["sampling"] * samples, *["http_sse"] * (route == "sse")) == []
