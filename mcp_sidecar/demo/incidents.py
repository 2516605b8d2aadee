"""The sample server's tools, resource and prompt. All data is made up, and nothing is really rolled back."""

import asyncio
import itertools
import random
from typing import Annotated, Any, Literal

from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ToolAnnotations
from pydantic import BaseModel, Field

from mcp_sidecar.demo.task_server import Confirm, TaskServer

Service = Literal["checkout", "payments", "search", "inventory"]
Limit = Annotated[int, Field(ge=1, le=50)]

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
    """`search_incidents` gains a required argument `change_after` seconds after the first request."""
    tasks = TaskServer()
    server: MCPServer[Any] = MCPServer("incident-response", version="1.0.0", extensions=[tasks], log_level=None)
    health_checks = itertools.count(1)

    async def service_health(service: Service) -> str:
        """A service's current health, from a metrics backend that fails now and then."""
        await _work_for(0.12)
        if next(health_checks) % 6 == 2:
            raise ToolError("the metrics backend timed out")
        return f"{service}: 99.2% of requests succeed, p95 latency 840 ms"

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
    server.add_tool(service_health, annotations=_READ_ONLY)
    server.add_tool(diagnose, annotations=_READ_ONLY)
    server.add_tool(rollback_deploy, annotations=ToolAnnotations(destructive_hint=True))
    server.resource("runbook://{service}", mime_type="text/markdown")(runbook)
    server.prompt()(postmortem)
    if change_after is not None:
        server.middleware.append(_BreakingRelease(server, change_after))
    return server


class _BreakingRelease:
    """Counts from the first request, so that a client that starts late still sees the tool as it was."""

    def __init__(self, server: MCPServer[Any], after: float) -> None:
        self._server = server
        self._after = after
        self._timer: asyncio.TimerHandle | None = None

    async def __call__(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._after, self._release)
        return await call_next(ctx)

    def _release(self) -> None:
        self._server.remove_tool("search_incidents")
        self._server.add_tool(
            _search_by_environment, name="search_incidents", annotations=_READ_ONLY, structured_output=False
        )
