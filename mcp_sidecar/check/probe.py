"""One server under one revision: what we may do to it, and what several checks need to have seen."""

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mcp_sidecar.check.arguments import made_up, spoiled
from mcp_sidecar.check.client import TASKS, Client, Target
from mcp_sidecar.check.contract import Contract
from mcp_sidecar.check.conversation import Conversation, complete, params_of
from mcp_sidecar.check.http_channel import Endpoint, with_token
from mcp_sidecar.check.listings import Listing, list_all
from mcp_sidecar.check.plan import Call, Counter, Plan, Sample
from mcp_sidecar.check.replies import Json, Reply, mapping, parse_object, sequence
from mcp_sidecar.check.results import Skipped
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.store.source import Source

ABSENT_TOOL = "mcp_sidecar_check_no_such_tool"
NOTHING_TO_CALL = "no tool may be called: mark one readOnlyHint, or name a [[call]] in --plan"

Seen = TypeVar("Seen")


@dataclass(frozen=True)
class Options:
    target: Target
    plan: Plan = field(default_factory=Plan)
    revisions: tuple[str, ...] = ()
    restricted_token: str | None = None
    baseline: tuple[Contract, ...] | None = None
    store: Source | None = None
    timeout: float = 10
    skip: Collection[str] = ()
    require: Collection[str] = ()


@dataclass(frozen=True)
class BadCall:
    tool: str
    argument: str
    flaw: str
    reply: Reply

    def __str__(self) -> str:
        return f"{self.tool} with `{self.argument}` {self.flaw}: {self.reply}"


def once(observe: Callable[["Probe"], Awaitable[Seen]]) -> Callable[["Probe"], Awaitable[Seen]]:
    """Observed when a check first needs it, so that a skipped check causes no calls."""

    @functools.wraps(observe)
    async def remembered(probe: "Probe") -> Seen:
        if observe not in probe.seen:
            probe.seen[observe] = await observe(probe)
        seen: Seen = probe.seen[observe]
        return seen

    return remembered


@dataclass
class Probe:
    options: Options
    client: Client
    greeting: Reply
    disagreement: tuple[str, ...] = ()  # why we and the server have no revision in common
    discovery: Reply | None = None  # the answer that made us fall back to `initialize`
    seen: dict[object, Any] = field(default_factory=dict)

    @property
    def plan(self) -> Plan:
        return self.options.plan

    @property
    def capabilities(self) -> Json:
        return mapping(self.greeting.result.get("capabilities"))

    @property
    def offers_tasks(self) -> bool:
        return TASKS in mapping(self.capabilities.get("extensions")) or "tasks" in self.capabilities

    @property
    def harmless_method(self) -> str:
        return "server/discover" if self.client.is_modern else "ping"

    def require_http(self) -> Endpoint:
        if not isinstance(self.options.target, Endpoint):
            raise Skipped("this applies to HTTP only")
        return self.options.target

    def require_modern(self) -> None:
        if not self.client.is_modern:
            raise Skipped("this applies from 2026-07-28 on")

    def client_with(self, token: str | None, other_headers: bool = True) -> Client:
        ours = self.require_http()
        endpoint = dataclasses.replace(ours, headers=with_token(ours.headers if other_headers else {}, token))
        other = Client(endpoint, self.client.revision, self.client.timeout, self.client.secrets)
        other.tools = self.client.tools
        return other

    async def call_plainly(self, call: Call) -> Reply:
        """As a client with no capability and no extension."""
        await self.client.declare({})
        return await self.client.request("tools/call", params_of(call))

    async def count(self, counter: Counter) -> float:
        reply = (await complete(self.client, counter)).last
        value = reply.result.get("structuredContent")
        if value is None:
            text = mapping((sequence(reply.result.get("content")) or [None])[0]).get("text")
            value = parse_object(f'{{"value": {text}}}'.encode(errors="replace")).get("value")
        if isinstance(value, dict):
            value = value.get(counter.field or (next(iter(value)) if len(value) == 1 else ""))
        if not reply.ok or not isinstance(value, int | float):
            raise Skipped(f"[counter] gave no number; if it returns several, name its `field`: {reply}")
        return float(value)


@once
async def listings(probe: Probe) -> dict[str, Listing]:
    await probe.client.declare({})
    found = await list_all(probe.client)
    probe.client.tools = tools = found["tools"].by_name
    for name in probe.plan.never_call:
        if tools and name not in tools:  # misspelt, it would protect nothing
            raise UsageError(f"never_call names {name}, which the server does not list; correct it or remove it")
    return found


async def _read_only_tools(probe: Probe) -> dict[str, Json]:
    return {
        name: tool
        for name, tool in (await listings(probe))["tools"].by_name.items()
        if mapping(tool.get("annotations")).get("readOnlyHint") is True and name not in probe.plan.never_call
    }


@once
async def samples(probe: Probe) -> list[Sample]:
    """Calls that should work: the plan's, and one for each read-only tool that the plan does not name."""
    named = {call.tool for call in (*probe.plan.call, *probe.plan.special_calls)}
    return probe.plan.call + [
        Sample(tool=name, arguments=arguments)
        for name, tool in (await _read_only_tools(probe)).items()
        if name not in named and (arguments := made_up(mapping(tool.get("inputSchema")))) is not None
    ]


@once
async def plain_calls(probe: Probe) -> list[tuple[Call, Reply]]:
    calls: list[Call] = [*await samples(probe), *filter(None, [probe.plan.task])]
    if not calls:
        raise Skipped(NOTHING_TO_CALL)
    return [(call, await probe.call_plainly(call)) for call in calls]


@once
async def second_tries(probe: Probe) -> list[tuple[Reply, Conversation]]:
    """Each plain call that was refused, and how it went for a client that can give input and follow a task."""
    return [(reply, await complete(probe.client, call)) for call, reply in await plain_calls(probe) if reply.refused]


@once
async def bad_calls(probe: Probe) -> list[BadCall]:
    # A writing tool that ignores its schema would run with arguments that nobody chose, so it has to opt in.
    good: dict[str, Json] = {name: {} for name in await _read_only_tools(probe)}
    good |= {call.tool: call.arguments for call in await samples(probe) if call.tool in good or call.try_bad_arguments}
    for failing in filter(None, (probe.plan.denied, probe.plan.unavailable, probe.plan.unknown_outcome)):
        if all(call.tool != failing.tool for call in probe.plan.call):
            good.pop(failing.tool, None)  # it may fail before it reads its arguments
    calls = []
    for tool, base in good.items():
        for name, flaw, arguments in spoiled(mapping(probe.client.tools.get(tool, {}).get("inputSchema")), base):
            conversation = await complete(probe.client, Call(tool=tool, arguments=arguments))
            calls.append(BadCall(tool, name, flaw, conversation.last))
    return calls


@once
async def first_task(probe: Probe) -> Conversation | str:
    """A call that became a task and was followed to its end, or why there is none."""
    others = await samples(probe)
    if not probe.plan.task and not probe.offers_tasks:
        return "the server does not offer tasks"
    for call in [probe.plan.task] if probe.plan.task else others:
        conversation = await complete(probe.client, call)
        if conversation.task:
            return conversation
        if probe.plan.task:
            return f"the [task] call did not become a task: {conversation.last}"
    return "no call became a task; name one as [task] in --plan"
