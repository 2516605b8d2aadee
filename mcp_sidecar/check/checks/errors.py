"""Errors: a caller can tell whether to fix its input, ask for access, retry, or find out what happened."""

import itertools
import json
import re

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.conversation import complete
from mcp_sidecar.check.plan import Call
from mcp_sidecar.check.probe import BadCall, Probe, bad_calls, listings, once
from mcp_sidecar.check.replies import Reply
from mcp_sidecar.check.results import Failed, Skipped, fail_on
from mcp_sidecar.protocol import error_codes
from mcp_sidecar.verdicts.sdks import reason_in_sdk_words

_IDS_AND_TIMES = re.compile(r"\b[0-9a-fA-F-]{8,}\b|\d+\.\d+")
_RETIRED_CODES = (error_codes.RESOURCE_NOT_FOUND, error_codes.URL_ELICITATION_REQUIRED)


@check(
    "errors.unknown_method",
    "An unknown method gets -32601, and from 2026-07-28 HTTP 404.",
    "2026-07-28/basic/transports/streamable-http",
)
async def unknown_method(probe: Probe) -> str:
    reply = await probe.client.request("mcp-sidecar/no-such-method")
    right_status = reply.status in (None, 404) or not probe.client.is_modern
    if reply.code != error_codes.METHOD_NOT_FOUND or not right_status:
        raise Failed(str(reply))
    return str(reply)


@check(
    "errors.bad_input",
    "A refusal of bad arguments says so: by -32602, in the words of a known SDK, or by naming the argument. "
    "It is no internal error.",
    "mcp-sidecar; 2026-07-28/server/tools",
)
async def bad_input(probe: Probe) -> str:
    # Whoever may not call a tool is told so before its arguments are read.
    refused = [call for call in await bad_calls(probe) if call.reply.refused and call.reply.status not in (401, 403)]
    if not refused:
        raise Skipped("no bad arguments were refused; see primitives.bad_arguments")
    fail_on([str(call) for call in refused if not _blames_the_input(call)])
    return str(refused[0])


def _says_bad_arguments(reply: Reply) -> bool:
    reason = reason_in_sdk_words(reply.error_text)
    return reason == "invalid_arguments" or (reason is None and reply.code == error_codes.INVALID_PARAMS)


def _blames_the_input(call: BadCall) -> bool:
    if call.reply.code == error_codes.INTERNAL_ERROR or (call.reply.status or 0) >= 500:
        return False
    named = re.search(rf"\b{re.escape(call.argument)}\b", call.reply.error_text)
    return _says_bad_arguments(call.reply) or named is not None


@check("errors.denial", "A denial can be told from bad input.", "mcp-sidecar")
async def denial(probe: Probe) -> str:
    return await _told_apart(probe, "denied")


@check("errors.unavailable", "An unavailable dependency can be told from bad input and from a denial.", "mcp-sidecar")
async def unavailable(probe: Probe) -> str:
    return await _told_apart(probe, "unavailable")


@check(
    "errors.unknown_outcome",
    "A call that may have taken effect can be told from bad input, a denial and an unavailable dependency.",
    "mcp-sidecar",
)
async def unknown_outcome(probe: Probe) -> str:
    return await _told_apart(probe, "unknown_outcome")


@once
async def _provoked(probe: Probe) -> dict[str, tuple[Call, Reply]]:
    await listings(probe)
    plan = probe.plan
    token = probe.options.restricted_token
    replies = {}
    for table, call in (
        ("denied", plan.denied),
        ("unavailable", plan.unavailable),
        ("unknown_outcome", plan.unknown_outcome),
    ):
        if call:
            client = probe.client_with(token) if table == "denied" and token else probe.client
            try:
                replies[table] = call, (await complete(client, call)).last
            finally:
                if client is not probe.client:
                    await client.close()
    return replies


async def _told_apart(probe: Probe, table: str) -> str:
    """Each kind is compared with those before it only, so that one confusion is one failure."""
    provoked = await _provoked(probe)
    if table not in provoked:
        raise Skipped(f"name such a call as [{table}] in --plan")
    call, reply = provoked[table]
    if not reply.refused:
        raise Failed(f"{call.tool} should have reported an error, but gave {reply}")
    if _says_bad_arguments(reply):
        raise Failed(f"{call.tool} looks like bad input: {reply}")
    unknown_tool = reason_in_sdk_words(reply.error_text) == "unknown_tool"
    if unknown_tool and call.tool not in probe.client.tools:
        raise Failed(f"[{table}] names a tool that the server does not have: {reply}")
    earlier = [("bad input", bad.tool, bad.reply) for bad in await bad_calls(probe) if _blames_the_input(bad)]
    for name in itertools.takewhile(lambda name: name != table, provoked):
        earlier.append((f"[{name}]", provoked[name][0].tool, provoked[name][1]))
    for name, tool, answer in earlier:
        if _signature(tool, answer) == _signature(call.tool, reply):
            raise Failed(f"{call.tool} looks the same as {name}: {reply}")
    return f"{call.tool}: {reply}"


def _signature(tool: str, reply: Reply) -> tuple[object, ...]:
    """All that a caller has to go on, less what differs between any two calls."""
    details = json.dumps([reply.error_text, reply.error.get("data"), reply.result.get("structuredContent")])
    return reply.status, reply.code, _IDS_AND_TIMES.sub("", re.sub(rf"\b{re.escape(tool)}\b", "", details))


@check(
    "errors.codes",
    "No error has a reserved code that the revision does not define.",
    "2026-07-28/basic/index",
)
async def codes(probe: Probe) -> str:
    seen = probe.client.error_codes
    if not seen:
        raise Skipped("no JSON-RPC error was seen")
    fail_on(
        [
            f"{method} gave {code}"
            for code, method in seen.items()
            if error_codes.is_reserved_but_undefined(code) or (probe.client.is_modern and code in _RETIRED_CODES)
        ]
    )
    return f"seen: {', '.join(map(str, sorted(seen)))}"
