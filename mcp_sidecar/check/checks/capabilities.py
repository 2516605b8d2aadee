"""Capabilities and extensions: neither side's undeclared features are used."""

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.client import MCP, TASKS
from mcp_sidecar.check.probe import Probe, first_task, listings, plain_calls, second_tries
from mcp_sidecar.check.replies import Json, Reply, mapping
from mcp_sidecar.check.results import Failed, Skipped, fail_on
from mcp_sidecar.protocol.error_codes import METHOD_NOT_FOUND, MISSING_CAPABILITY


@check(
    "capabilities.server",
    "The server declares the tools, prompts and resources that it lists, and lists those that it declares.",
    "2026-07-28/server/tools",
)
async def server(probe: Probe) -> str:
    faults = []
    counts = []
    for kind, listing in (await listings(probe)).items():
        declared = probe.capabilities.get(listing.capability) is not None
        has_no_templates = kind == "resourceTemplates" and listing.first_page.code == METHOD_NOT_FOUND
        if listing.items and not declared:
            faults.append(f"{listing.method} lists {len(listing.items)}, but `{listing.capability}` is not declared")
        elif declared and not listing.first_page.ok and not has_no_templates:
            faults.append(f"`{listing.capability}` is declared, but {listing.method} gives {listing.first_page}")
        elif declared:
            counts.append(f"{kind}: {len(listing.items)}")
    fail_on(faults)
    return ", ".join(counts) or "nothing is declared, and nothing is listed"


@check(
    "capabilities.client",
    "A client that declares no capability is asked for no elicitation, sampling or roots, and gets no log messages "
    "that were not agreed on.",
    "2026-07-28/basic/patterns/mrtr",
)
async def client(probe: Probe) -> str:
    calls = await plain_calls(probe)
    faults = [f"{call.tool} asked for {method}" for call, reply in calls for method in dict.fromkeys(reply.asked)]
    if probe.client.is_modern or "logging" not in probe.capabilities:
        why = "no logLevel was set" if probe.client.is_modern else "`logging` is not declared"
        faults += [
            f"{call.tool} sent notifications/message, though {why}"
            for call, reply in calls
            if any(message["method"] == "notifications/message" for message in reply.meanwhile)
        ]
    fail_on(faults)
    answered = [call.tool for call, reply in calls if not reply.lost]
    if not answered:
        raise Skipped(f"no call was answered: {calls[0][1]}")
    return f"nothing was asked for by {', '.join(answered)}"


@check(
    "capabilities.missing",
    "A call that cannot do without a client capability gets -32021 with `data.requiredCapabilities`, and HTTP 400.",
    "2026-07-28/basic/index",
)
async def missing(probe: Probe) -> str:
    probe.require_modern()
    needy = [
        (second.call.tool, plain)
        for plain, second in await second_tries(probe)
        if second.asked or (plain.meant_code == MISSING_CAPABILITY and not second.task)
    ]
    if not needy:
        raise Skipped("no call needed a client capability; name one that asks for input as a [[call]] in --plan")
    fail_on([f"{tool}: {fault}" for tool, plain in needy if (fault := _fault_in_refusal(plain))])
    return "; ".join(f"{tool}: -32021 for {', '.join(_required(plain))}" for tool, plain in needy)


@check(
    "extensions.unknown",
    "A client that declares an extension which the server lacks is served all the same.",
    "2026-07-28/basic/versioning",
)
async def unknown_extension(probe: Probe) -> str:
    probe.require_modern()
    capabilities: Json = {"extensions": {"invalid.mcp-sidecar/unheard-of": {}}}
    reply = await probe.client.request("server/discover", meta={MCP + "clientCapabilities": capabilities})
    if not reply.ok:
        raise Failed(f"server/discover with an unknown extension: {reply}")
    return "server/discover with an unknown extension was answered"


@check(
    "extensions.absent",
    "A client that did not ask for tasks never gets one: it gets a plain result, or -32021 naming the extension.",
    "SEP-2663",
)
async def without_extension(probe: Probe) -> str:
    calls = await plain_calls(probe)
    fail_on([f"{call.tool} returned a task" for call, reply in calls if reply.task])
    with_task = await first_task(probe)
    if isinstance(with_task, str):
        raise Skipped(with_task)
    tool, plain = next((call.tool, reply) for call, reply in calls if call is with_task.call)
    if plain.lost:
        raise Skipped(f"{tool} without a task: {plain}; raise --timeout")
    if plain.refused and probe.client.is_modern:
        # It may lack another capability first, and then it should name that one.
        fault = _fault_in_refusal(plain, None if with_task.asked else TASKS)
        fail_on([f"{tool}: {fault}"] if fault else [])
    return f"{tool} without a task: {plain}"


def _required(reply: Reply) -> list[str]:
    required = mapping(reply.error_data.get("requiredCapabilities"))
    return [name for name in required if name != "extensions"] + list(mapping(required.get("extensions")))


def _fault_in_refusal(reply: Reply, extension: str | None = None) -> str | None:
    if not reply.is_error(MISSING_CAPABILITY, 400):
        return f"refused with {reply}"
    if not _required(reply) or extension not in (None, *_required(reply)):
        return f"-32021 does not name {extension or 'anything'} in `data.requiredCapabilities`"
    return None
