"""What the demo's agents do. A run is one connection, one run id and a few steps."""

import asyncio
import contextlib
import random
import secrets
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, get_args

import httpx2
from mcp import Client, MCPError
from mcp.client.session import ClientRequestContext
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitRequestParams, ElicitResult, Implementation

from mcp_sidecar.demo import access, task_messages
from mcp_sidecar.demo.incidents import Service
from mcp_sidecar.demo.task_client import TaskClient, poll

ToolCall = tuple[str, dict[str, Any]]

MISTAKES: tuple[ToolCall, ...] = (
    ("search_incidents", {"query": "latency", "limit": "ten"}),
    ("restart_everything", {}),
    ("incident_details", {"incident": "the checkout one"}),
    ("service_health", {"service": "check-out"}),
    ("search_incidents", {"query": "timeouts", "limit": 500}),
    ("service_health", {"name": "payments"}),
)


@dataclass(frozen=True)
class Caller:
    tenant: str
    subject: str
    client: str
    version: str
    scopes: tuple[str, ...] = (access.READ,)
    handshake: bool = False
    # Was written against the first definitions, and takes no notice of later ones.
    outdated: bool = False
    # Opens with a revision that does not exist, and then ignores the one that the server offers.
    sloppy: bool = False


@dataclass
class Agent:
    client: Client
    required: dict[str, list[str]]
    service: str

    async def call(self, tool: str, arguments: dict[str, Any]) -> None:
        if "environment" in self.required.get(tool, ()):
            arguments = arguments | {"environment": "production"}
        await self.client.call_tool(tool, arguments)


Step = Callable[[Agent], Awaitable[object]]


async def search(agent: Agent) -> None:
    await agent.call("search_incidents", {"query": random.choice(("latency", "timeouts", agent.service))})


async def check_health(agent: Agent) -> None:
    await agent.call("service_health", {"service": agent.service})


async def check_history(agent: Agent) -> None:
    await agent.call("service_health", {"service": agent.service, "minutes": random.randint(5, 1440)})


async def read_incident(agent: Agent) -> None:
    await agent.call("incident_details", {"incident": f"INC-{random.randint(101, 106)}"})


async def read_missing_incident(agent: Agent) -> None:
    await agent.call("incident_details", {"incident": "INC-999"})


async def list_deploys(agent: Agent) -> None:
    await agent.call("recent_deploys", {"service": agent.service})


async def page_team(agent: Agent) -> None:
    await agent.call("page_team", {"service": agent.service})


async def diagnose(agent: Agent) -> None:
    await agent.call("diagnose", {"service": agent.service})


async def diagnose_deeply(agent: Agent) -> None:
    await agent.call("diagnose", {"service": agent.service, "deep": True})


async def roll_back(agent: Agent) -> None:
    await agent.call("rollback_deploy", {"service": agent.service})


async def _start_task(agent: Agent) -> task_messages.Task:
    arguments = {"service": agent.service, "deep": True}
    created = await agent.client.session.call_tool("diagnose", arguments, allow_claimed=True)
    return task_messages.Task.model_validate(created, from_attributes=True)


async def walk_away_from_task(agent: Agent) -> None:
    task = await _start_task(agent)
    while task.status == "working":
        task = await poll(agent.client.session, task)


async def cancel_task(agent: Agent) -> None:
    task = await _start_task(agent)
    await agent.client.request(task_messages.CANCEL, task_messages.TaskParams(task_id=task.task_id))
    await poll(agent.client.session, task)


async def read_runbook(agent: Agent) -> None:
    await agent.client.list_resource_templates()
    await agent.client.read_resource(f"runbook://{agent.service}")


async def draft_postmortem(agent: Agent) -> None:
    await agent.client.get_prompt("postmortem", {"incident": "INC-101"})


@dataclass(frozen=True)
class Run:
    caller: Caller
    calls: tuple[Step, ...]
    reads: tuple[Step, ...] = ()
    pauses: bool = True  # between calls, as a model does to think
    makes_mistakes: bool = True

    async def play(self, url: str, mistakes: Iterator[ToolCall | None]) -> None:
        """`mistakes` says for each call what is sent in its place, if anything."""
        caller = self.caller
        token = access.issue_token(caller.tenant, caller.subject, caller.scopes)
        headers = {"Authorization": f"Bearer {token}", "X-Run-Id": f"run-{secrets.token_hex(4)}"}
        async with httpx2.AsyncClient(headers=headers, timeout=30, trust_env=False) as http:
            if caller.sloppy:
                await _ask_for_unknown_revision(http, url, caller)
            async with _client(http, url, caller) as client:
                tools = (await client.list_tools()).tools
                required = {} if caller.outdated else {t.name: t.input_schema.get("required", []) for t in tools}
                agent = Agent(client, required, random.choice(get_args(Service)))
                for step in self.calls:
                    mistake = next(mistakes) if self.makes_mistakes else None
                    with contextlib.suppress(MCPError):  # the demo provokes refusals on purpose
                        await (agent.call(*mistake) if mistake else step(agent))
                    await asyncio.sleep(random.uniform(0.05, 0.25) if self.pauses else 0)
                for step in self.reads:
                    await step(agent)


def _client(http: httpx2.AsyncClient, url: str, caller: Caller) -> Client:
    return Client(
        streamable_http_client(url, http_client=http),
        mode="legacy" if caller.handshake else "auto",
        client_info=Implementation(name=caller.client, version=caller.version),
        elicitation_callback=_confirm,
        extensions=[TaskClient()],
        read_timeout_seconds=30,
    )


async def _confirm(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
    await asyncio.sleep(random.uniform(0.5, 1.5))  # a person reads the question
    return ElicitResult(action="accept", content={"confirmed": True})


async def _ask_for_unknown_revision(http: httpx2.AsyncClient, url: str, caller: Caller) -> None:
    revision = "2026-09-01"
    meta = {
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientInfo": {"name": caller.client, "version": caller.version},
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    await http.post(
        url,
        json={"jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": {"_meta": meta}},
        headers={
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": revision,
            "Mcp-Method": "server/discover",
        },
    )


_MAY_WRITE = (access.READ, access.WRITE)
_ON_CALL = Caller("acme", "on-call-engineer", "ops-console", "3.2.0", _MAY_WRITE)
_TRIAGE = Caller("acme", "triage-agent", "triage-bot", "1.8.1")
_COMMANDER = Caller("globex", "incident-commander", "ops-console", "3.2.0", _MAY_WRITE)
_RELEASES = Caller("globex", "release-manager", "deploy-assistant", "2.0.4", _MAY_WRITE, handshake=True)
_SUPPORT = Caller("initech", "support-agent", "helpdesk-plugin", "0.9.2", handshake=True, outdated=True)
_AUDITOR = Caller("initech", "auditor", "triage-bot", "1.8.1")
_REPORTS = Caller("initech", "report-job", "nightly-script", "0.1.0", handshake=True, sloppy=True)
_DASHBOARD = Caller("initech", "status-page", "status-poller", "4.1.0")
_STUCK = Caller("globex", "postmortem-agent", "triage-bot", "1.8.1")

# With three of these in each round, initech makes more calls than the other tenants together.
_GREEDY = Run(_DASHBOARD, (check_history, check_health, check_history, search, check_health) * 2, pauses=False)
_LOOPING = Run(_STUCK, (read_missing_incident,) * 25, pauses=False, makes_mistakes=False)

# The first call of a run is the one that it is there to show.
_COMMON = (
    Run(_SUPPORT, (search, check_health, search)),
    Run(_ON_CALL, (diagnose_deeply, check_health, check_health)),
    _GREEDY,
    Run(_TRIAGE, (diagnose, read_incident, diagnose), (read_runbook,)),
    Run(_COMMANDER, (search, roll_back, check_health)),
    _GREEDY,
    Run(_RELEASES, (roll_back, list_deploys), (draft_postmortem,)),
    Run(_TRIAGE, (search, search, check_health, diagnose)),
    _GREEDY,
    Run(_ON_CALL, (page_team, read_incident)),
)
_OCCASIONAL = (
    Run(_AUDITOR, (roll_back, check_health)),
    Run(_COMMANDER, (walk_away_from_task,)),
    Run(_ON_CALL, (cancel_task, check_health)),
    Run(_REPORTS, (check_health,)),
    Run(_TRIAGE, (list_deploys, list_deploys)),
    _LOOPING,
)
OPENING = _COMMON + _OCCASIONAL
ROTATION = tuple(run for occasional in _OCCASIONAL for run in (*_COMMON, occasional))
