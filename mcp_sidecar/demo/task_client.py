"""The client's side of the tasks extension: `call_tool` follows a task to its result."""

import asyncio
from collections.abc import Sequence
from typing import Any

from mcp import MCPError
from mcp.client.extension import ClaimContext, ClientExtension, ResultClaim
from mcp.client.session import ClientRequestContext, ClientSession
from mcp.types import INTERNAL_ERROR, CallToolResult, ErrorData, InputRequest

from mcp_sidecar.demo import task_messages as wire


class TaskClient(ClientExtension):
    identifier = wire.EXTENSION

    def claims(self) -> Sequence[ResultClaim[Any]]:
        return [ResultClaim(result_type="task", model=wire.CreatedTask, resolve=_resolve)]


async def poll(session: ClientSession, task: wire.Task) -> wire.DetailedTask:
    await asyncio.sleep(task.poll_interval_ms / 1000)
    return await session.request(wire.GET, wire.TaskParams(task_id=task.task_id))


async def _resolve(created: wire.CreatedTask, context: ClaimContext) -> CallToolResult:
    answered: set[str] = set()
    task = await poll(context.session, created)
    while task.status in ("working", "input_required"):
        for key, request in (task.input_requests or {}).items():
            if key not in answered:
                answered.add(key)
                await _answer(context.session, task, key, request)
        task = await poll(context.session, task)
    if task.result is None:
        raise MCPError(INTERNAL_ERROR, f"The task ended as {task.status}")
    return CallToolResult.model_validate(task.result)


async def _answer(session: ClientSession, task: wire.Task, key: str, request: InputRequest) -> None:
    response = await session.dispatch_input_request(ClientRequestContext(session=session, request_id=key), request)
    if isinstance(response, ErrorData):
        raise MCPError(response.code, response.message)
    await session.request(wire.UPDATE, wire.UpdateParams(task_id=task.task_id, input_responses={key: response}))
