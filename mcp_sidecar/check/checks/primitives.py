"""Primitives: lists, schemas, and calls that keep to them."""

from collections import Counter
from collections.abc import Iterator

import jsonschema_rs

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.listings import Listing, list_all
from mcp_sidecar.check.probe import Probe, bad_calls, listings, plain_calls, second_tries
from mcp_sidecar.check.replies import Json, mapping
from mcp_sidecar.check.results import Failed, Skipped, fail_on
from mcp_sidecar.protocol.definitions import definition_hash
from mcp_sidecar.protocol.schemas import Schema

_TOOLS_PAGE = "2026-07-28/server/tools"
_RESULT_BUDGET = 1_000_000  # nothing else waits on this event loop


@check(
    "primitives.stable_lists",
    "Lists end, name nothing twice, and are the same on a new connection and after other requests. "
    "From 2026-07-28, tools keep their order.",
    _TOOLS_PAGE,
)
async def stable_lists(probe: Probe) -> str:
    first = await listings(probe)
    if not any(listing.items or listing.cut_short for listing in first.values()):
        raise Skipped("nothing is listed")
    await probe.client.declare({})
    await probe.client.close()
    second = await list_all(probe.client)
    faults = [listing.cut_short for listing in first.values() if listing.cut_short]
    # Resources are data, which our own calls may have changed.
    faults = faults or [fault for kind in first if kind != "resources" for fault in _drift(first[kind], second[kind])]
    if not faults and probe.client.is_modern and first["tools"].names != second["tools"].names:
        faults.append("tools/list has the same tools in another order")
    fail_on(faults)
    return "the same on a new connection" if probe.client.is_http else "the same from a new process"


def _drift(first: Listing, second: Listing) -> Iterator[str]:
    yield from (f"{first.method} has {name} {times} times" for name, times in Counter(first.names).items() if times > 1)
    before = first.by_name
    after = second.by_name
    for name in sorted(before.keys() | after.keys()):
        if name not in before or name not in after:
            yield f"{first.method} had {name} only the {'first' if name in before else 'second'} time"
        elif definition_hash(before[name]) != definition_hash(after[name]):
            yield f"{first.method} defined {name} differently the second time"


@check(
    "primitives.filtered_lists",
    "A token with fewer permissions is shown less, and a list that depends on the token is not marked `public`.",
    "mcp-sidecar; 2026-07-28/server/utilities/caching",
)
async def filtered_lists(probe: Probe) -> str:
    probe.require_http()
    if not probe.options.restricted_token:
        raise Skipped("give --restricted-token, a token with fewer permissions")
    full = await listings(probe)
    restricted = probe.client_with(probe.options.restricted_token)
    try:
        less = await list_all(restricted)
    finally:
        await restricted.close()
    for kind, listing in less.items():
        if full[kind].items and not listing.first_page.ok and listing.first_page.status != 403:
            raise Skipped(f"{listing.method} with --restricted-token gives {listing.first_page}")
    hidden = {kind: sorted(full[kind].by_name.keys() - less[kind].by_name.keys()) for kind in full}
    shown = {name for listing in less.values() for name in listing.names}
    faults = [f"{name} is listed to the restricted token" for name in probe.plan.hidden if name in shown]
    known = {name for listing in full.values() for name in listing.names}
    faults += [
        f"`hidden` names {name}, which neither token is shown" for name in set(probe.plan.hidden) - known - shown
    ]
    faults += [
        f'{full[kind].method} depends on the token, but has cacheScope "public"'
        for kind, names in hidden.items()
        if names and full[kind].first_page.result.get("cacheScope") == "public"
    ]
    fail_on(faults)
    if not any(hidden.values()):
        raise Failed("the restricted token is shown everything")
    return f"the restricted token is not shown {', '.join(name for names in hidden.values() for name in names)}"


@check(
    "primitives.schemas",
    "Each tool has an input schema of type object, and its schemas are valid and need no outside `$ref`.",
    "2026-07-28/basic/index",
)
async def schemas(probe: Probe) -> str:
    tools = (await listings(probe))["tools"].by_name
    if not tools:
        raise Skipped("no tool is listed")
    fail_on([f"{name}: {fault}" for name, tool in tools.items() for fault in _schema_faults(tool)])
    return f"the schemas of {len(tools)} tool{'s' * (len(tools) > 1)} are valid"


def _schema_faults(tool: Json) -> Iterator[str]:
    if mapping(tool.get("inputSchema")).get("type") != "object":
        yield 'inputSchema lacks "type": "object"'
    for field in ("inputSchema", "outputSchema"):
        try:
            jsonschema_rs.validator_for(mapping(tool.get(field)), offline=True)
        except jsonschema_rs.ValidationError as error:
            yield f"{'/'.join(map(str, [field, *error.instance_path]))}: {error.message}"
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            yield f"{field}: {error}"


@check("primitives.bad_arguments", "Arguments that break the input schema are refused.", _TOOLS_PAGE)
async def bad_arguments(probe: Probe) -> str:
    calls = await bad_calls(probe)
    fail_on([str(call) for call in calls if call.reply.ok])
    refused = [call.tool for call in calls if call.reply.refused]
    if not calls:
        raise Skipped("no read-only tool has arguments to get wrong; set try_bad_arguments on a [[call]] in --plan")
    if len(refused) < len(calls):
        raise Skipped(next(str(call) for call in calls if not call.reply.refused))
    return f"{len(refused)} refused, by {', '.join(dict.fromkeys(refused))}"


@check(
    "primitives.results",
    "A result has `content`, and `structuredContent` that matches the output schema if there is one. "
    "The calls in the plan succeed.",
    _TOOLS_PAGE,
)
async def results(probe: Probe) -> str:
    outcomes = [(call, reply) for call, reply in await plain_calls(probe) if not reply.refused]
    outcomes += [(second.call, second.last) for _, second in await second_tries(probe)]
    faults = []
    matched = []
    for call, reply in outcomes:
        if reply.ok and not reply.wants_input and not reply.task:
            faults += [f"{call.tool}: {fault}" for fault in _result_faults(probe, call.tool, reply.result)]
            matched.append(call.tool)
        elif not reply.ok and any(call is planned for planned in probe.plan.call):
            faults.append(f"the [[call]] to {call.tool} gives {reply}")
    fail_on(faults)
    if not matched:
        call, reply = outcomes[0]
        raise Skipped(f"no made-up call succeeded; name a [[call]] in --plan. {call.tool} gave {reply}")
    return f"well-formed results from {', '.join(matched)}"


def _result_faults(probe: Probe, tool: str, result: Json) -> Iterator[str]:
    if not isinstance(result.get("content"), list):
        yield "no `content` list"
    schema = probe.client.tools.get(tool, {}).get("outputSchema")
    if not isinstance(schema, dict):
        return
    if "structuredContent" not in result:
        yield "an outputSchema, but no `structuredContent`"
        return
    violations = Schema(schema, _RESULT_BUDGET).violations(result["structuredContent"])
    if violations is None:
        raise Skipped(f"the result of {tool} cannot be validated: its schema is unusable, or it is too large")
    yield from (f"`{each.path}` breaks the outputSchema's `{each.keyword}`" for each in violations)
