"""The sample server's tools, resource and prompt. All data is made up, and nothing is really rolled back."""

import asyncio
import itertools
import json
import random
import re
import time
from typing import Annotated, Any, Literal

from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ToolAnnotations
from pydantic import BaseModel, Field

from mcp_sidecar.demo.task_server import Confirm, TaskServer

Service = Literal["checkout", "payments", "search", "inventory"]
Limit = Annotated[int, Field(ge=1, le=50)]

_GOOD_RELEASE = "1.0.0"
_BAD_RELEASE = "1.1.0"
_OUTAGE_SECONDS = 15
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_READ_ONLY = ToolAnnotations(read_only_hint=True)
_INCIDENTS = (
    "INC-101 checkout: latency above 2 s after a deploy",
    "INC-102 payments: timeouts from the card processor",
    "INC-103 search: stale index in one region",
    "INC-104 inventory: connection pool exhausted, timeouts",
    "INC-105 checkout: error rate at 4% after a flag change",
    "INC-106 payments: latency from a slow fraud check",
)


class Confirmation(BaseModel):
    confirmed: bool


async def _work_for(typical_seconds: float) -> None:
    await asyncio.sleep(typical_seconds * random.lognormvariate(0, 0.5))


async def search_incidents(query: str, limit: Limit = 10) -> str:
    """Search past incidents."""
    await _work_for(0.03)
    return "\n".join([line for line in _INCIDENTS if query.lower() in line.lower()][:limit]) or "No incidents."


async def _search_by_environment(query: str, environment: Literal["production", "staging"], limit: Limit = 10) -> str:
    """Search past incidents."""
    return f"In {environment}:\n{await search_incidents(query, limit)}"


async def incident_details(incident: str) -> str:
    """One incident, by its id."""
    await _work_for(0.02)
    # The schema allows any text, so only the tool's own words show that the caller is at fault.
    if not re.fullmatch(r"INC-\d+", incident):
        raise ToolError(f"Invalid incident id: {incident}. It must look like INC-101.")
    for line in _INCIDENTS:
        if line.startswith(f"{incident} "):
            return line
    raise ToolError(f"Incident {incident} was not found.")


class _Backends:
    """The tools whose made-up backends fail, each in its own way."""

    def __init__(self) -> None:
        self.release = _GOOD_RELEASE
        self._health_checks = itertools.count(1)
        self._pages = itertools.count(1)
        self._first_query: float | None = None

    async def service_health(self, service: Service, minutes: int | None = None) -> str:
        """A service's health now, or over the last `minutes`."""
        await _work_for(0.25 if self.release == _BAD_RELEASE else 0.06)
        if next(self._health_checks) % 12 == 2:
            raise ToolError("the metrics backend timed out")
        if minutes and self.release == _BAD_RELEASE:
            raise ToolError("TypeError: unsupported operand type(s) for -: 'datetime' and 'int'")
        return f"{service}: 99.2% of requests succeed, p95 latency 840 ms"

    async def recent_deploys(self, service: Service) -> str:
        """A service's last deploys."""
        await _work_for(0.02)
        self._first_query = self._first_query or time.monotonic()
        if (time.monotonic() - self._first_query) % 60 < _OUTAGE_SECONDS:
            raise ToolError("connect ECONNREFUSED 192.0.2.17:5432")
        return f"{service}: release 41 an hour ago, release 40 yesterday"

    async def page_team(self, service: Service) -> str:
        """Page the team that owns a service."""
        await _work_for(0.05)
        if next(self._pages) % 3 == 1:
            # A failure without `isError`, which the client takes for a success.
            return json.dumps({"success": False, "error": "the pager answered 503 Service Unavailable"})
        return json.dumps({"success": True, "paged": f"{service}-on-call"})


def _ask_before_rollback(service: Service) -> Elicit[Confirmation]:
    return Elicit(f"Roll {service} back to its previous release?", Confirmation)


async def rollback_deploy(service: Service, answer: Annotated[Confirmation, Resolve(_ask_before_rollback)]) -> str:
    """Roll a service back, once a person has confirmed it."""
    await _work_for(0.25)
    return f"{service} runs its previous release." if answer.confirmed else "Nothing was changed."


def runbook(service: str) -> str:
    """What to do first when a service is in trouble."""
    return f"# {service}\n\n1. Check its health.\n2. Search past incidents.\n3. Roll back the last deploy."


def postmortem(incident: str) -> str:
    """Draft a postmortem."""
    return f"Write a blameless postmortem of {incident}: impact, timeline, causes and follow-up work."


def build_server(change_after: float | None) -> MCPServer[Any]:
    """The bad release takes over `change_after` seconds after the first request."""
    tasks = TaskServer()
    backends = _Backends()
    server: MCPServer[Any] = MCPServer("incident-response", version=_GOOD_RELEASE, extensions=[tasks], log_level=None)

    async def diagnose(service: Service, context: Context, deep: bool = False) -> CallToolResult:
        """Look for the cause of an incident. This takes a while, and a deep diagnosis needs a person's consent."""

        async def work(confirm: Confirm) -> str:
            await _work_for(0.5)
            if deep and await confirm(f"Profile {service} in production? It will run slower for a minute."):
                await _work_for(0.5)
                return f"{service} spends most of its time waiting for a database connection."
            return f"{service} became slow at its last deploy."

        return await tasks.run(context, work)

    server.add_tool(search_incidents, annotations=_READ_ONLY, structured_output=False)
    server.add_tool(backends.service_health, annotations=_READ_ONLY)
    server.add_tool(incident_details, annotations=_READ_ONLY)
    server.add_tool(backends.recent_deploys, annotations=_READ_ONLY)
    server.add_tool(backends.page_team, structured_output=False)
    server.add_tool(diagnose, annotations=_READ_ONLY)
    server.add_tool(rollback_deploy, annotations=ToolAnnotations(destructive_hint=True))
    server.resource("runbook://{service}", mime_type="text/markdown")(runbook)
    server.prompt()(postmortem)
    if change_after is not None:
        server.middleware.append(_BadRelease(server, backends, change_after))
    return server


class _BadRelease:
    """Swaps the release in place, so that sessions and tasks go on.

    It counts from the first request, so that a client that starts late still sees the good release.
    """

    def __init__(self, server: MCPServer[Any], backends: _Backends, after: float) -> None:
        self._server = server
        self._backends = backends
        self._after = after
        self._timer: asyncio.TimerHandle | None = None

    async def __call__(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._after, self._release)
        result = await call_next(ctx)
        # The SDK fixes a server's version when it is built, so the new one is written into each result.
        if isinstance(result, dict):
            server_info = result.get("serverInfo") or result.get("_meta", {}).get(_SERVER_INFO)
            if server_info:
                server_info["version"] = self._backends.release
        return result

    def _release(self) -> None:
        self._backends.release = _BAD_RELEASE
        self._server.remove_tool("search_incidents")
        self._server.add_tool(
            _search_by_environment, name="search_incidents", annotations=_READ_ONLY, structured_output=False
        )
