"""Transport: headers, origins, and what becomes of a call that its client gives up."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.client import MCP, VERSION_HEADER
from mcp_sidecar.check.conversation import become_capable, complete, params_of
from mcp_sidecar.check.plan import Call, Slow
from mcp_sidecar.check.probe import ABSENT_TOOL, Probe, listings, samples
from mcp_sidecar.check.replies import Json, Reply
from mcp_sidecar.check.results import Failed, Skipped, fail_on
from mcp_sidecar.protocol.error_codes import HEADER_MISMATCH, UNSUPPORTED_VERSION

_HTTP_PAGE = "2026-07-28/basic/transports/streamable-http"
_FOREIGN_ORIGIN = "https://mcp-sidecar-check.invalid"
_FIRST_WITH_403 = "2025-11-25"
_MARGIN = 1.5  # on the time that the plan gives for the slow call


@check(
    "transport.headers",
    "A request whose MCP headers are missing or differ from its body gets -32020 and HTTP 400.",
    _HTTP_PAGE,
)
async def headers(probe: Probe) -> str:
    probe.require_http()
    probe.require_modern()
    request = probe.client.request
    call = params_of(next(iter(await samples(probe)), Call(tool=ABSENT_TOOL)))
    cases = {
        "no Mcp-Method": await request("tools/list", headers={"Mcp-Method": None}),
        "another Mcp-Method": await request("tools/list", headers={"Mcp-Method": "prompts/list"}),
        "another Mcp-Name": await request("tools/call", call, headers={"Mcp-Name": f"not_{ABSENT_TOOL}"}),
    }
    faults = [f"{case}: {reply}" for case, reply in cases.items() if not reply.is_error(HEADER_MISMATCH, 400)]
    # The body's version is unsupported as well, so either refusal is right.
    reply = await request("tools/list", meta={MCP + "protocolVersion": "2999-01-01"})
    if reply.meant_code not in (HEADER_MISMATCH, UNSUPPORTED_VERSION):
        faults.append(f"another {VERSION_HEADER}: {reply}")
    fail_on(faults)
    return f"refused: {', '.join(cases)}, another {VERSION_HEADER}"


@check("transport.origin", "A request from a foreign Origin gets HTTP 403.", _HTTP_PAGE)
async def origin(probe: Probe) -> str:
    probe.require_http()
    reply = await probe.client.request(probe.harmless_method, headers={"Origin": _FOREIGN_ORIGIN})
    any_refusal_will_do = probe.client.revision < _FIRST_WITH_403
    if reply.status != 403 and not (any_refusal_will_do and reply.refused):
        raise Failed(f"Origin {_FOREIGN_ORIGIN}: {reply}")
    return f"Origin {_FOREIGN_ORIGIN}: HTTP {reply.status}"


@check("transport.stdout", "The server writes nothing but MCP messages to stdout.", "2026-07-28/basic/transports/stdio")
async def stdout(probe: Probe) -> str:
    if probe.client.is_http:
        raise Skipped("this applies to stdio only")
    fail_on([f"on stdout: {line}" for line in dict.fromkeys(probe.client.stray_lines)])
    return "every line was a JSON-RPC message"


@check(
    "transport.single_effect",
    "One call has its effect once, however many exchanges it takes.",
    "mcp-sidecar",
)
async def single_effect(probe: Probe) -> str:
    effect = probe.plan.effect
    counter = probe.plan.counter
    if not effect or not counter:
        raise Skipped("name an [effect] and a [counter] in --plan")
    await listings(probe)
    before = await probe.count(counter)
    conversation = await complete(probe.client, effect.fresh())
    times = await probe.count(counter) - before
    if times <= 0:
        raise Skipped(f"[effect] did not move the [counter]: {conversation.last}")
    rounds = f", asking for {', '.join(conversation.asked)}," if conversation.asked else ""
    evidence = f"{effect.tool}{rounds} moved the counter by {times:g}"
    if times > 1:
        raise Failed(evidence)
    return evidence


@check(
    "transport.cancellation",
    "A cancelled call stops. Over HTTP from 2026-07-28, closing the stream cancels; else `notifications/cancelled`.",
    "2026-07-28/basic/patterns/cancellation",
)
async def cancellation(probe: Probe) -> str:
    slow = probe.plan.slow
    counter = probe.plan.counter
    client = probe.client
    if not slow or (not counter and client.is_http and client.is_modern):
        raise Skipped("name a [slow] call and a [counter] in --plan")
    async with _under_way(probe, slow) as (id, answer, before):
        await client.cancel(id, answer)
        await asyncio.sleep(slow.seconds * _MARGIN)
        if answer.done() and not answer.cancelled() and answer.result().ok:
            raise Failed(f"{slow.tool} was cancelled, and still returned its result")
    await _still_serves(probe, "a cancellation")
    if not counter:
        return f"{slow.tool} was cancelled, and returned no result"
    after = await probe.count(counter)
    if after != before:
        raise Failed(f"{slow.tool} was cancelled, yet the counter went from {before:g} to {after:g}")
    return f"{slow.tool} was cancelled, and the counter stayed at {after:g}"


@check(
    "transport.disconnect",
    "When a client drops its connection in a call, the server goes on serving and does not run the call again.",
    "mcp-sidecar",
)
async def disconnect(probe: Probe) -> str:
    probe.require_http()
    slow = probe.plan.slow
    counter = probe.plan.counter
    if not slow or not counter:
        raise Skipped("name a [slow] call and a [counter] in --plan")
    await listings(probe)
    before = await probe.count(counter)
    async with _under_way(probe, slow):
        pass
    await asyncio.sleep(slow.seconds * (1 + _MARGIN))  # time enough to run twice
    await _still_serves(probe, "a dropped connection")
    times = await probe.count(counter) - before
    evidence = f"{slow.tool} lost its connection, and the counter moved by {times:g}"
    if times > 1:
        raise Failed(evidence)
    return evidence


@contextlib.asynccontextmanager
async def _under_way(probe: Probe, slow: Slow) -> AsyncIterator[tuple[int, asyncio.Task[Reply], float]]:
    """The slow call's id, the wait for its answer, and the counter while it runs. Leaving drops the wait."""
    await listings(probe)
    client = probe.client
    counter = probe.plan.counter
    await become_capable(client)
    # Without the tasks extension: a task is meant to outlive its request.
    meta: Json = {MCP + "clientCapabilities": {}} if client.is_modern else {}
    id, answer = await client.begin("tools/call", params_of(slow), meta=meta, extra_seconds=slow.seconds * _MARGIN)
    try:
        await asyncio.sleep(min(slow.seconds / 5, 0.5))
        await client.request(probe.harmless_method)  # sent later, so by its answer the call has arrived
        count = await probe.count(counter) if counter else 0
        if answer.done():
            raise Skipped(f"the [slow] call ended before it could be interrupted: {answer.result()}")
        yield id, answer, count
    finally:
        answer.cancel()


async def _still_serves(probe: Probe, event: str) -> None:
    reply = await probe.client.request(probe.harmless_method)
    if not reply.ok:
        raise Failed(f"after {event}, {probe.harmless_method} gives {reply}")
