"""The server's side of the tasks extension, in memory."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from mcp import MCPError
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context, Extension, MethodBinding, require_client_extension
from mcp.types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    TextContent,
)

from mcp_sidecar.demo import task_messages as wire

TTL_SECONDS = 60
_MARK = "demo/task"
_YES_OR_NO = {"type": "object", "properties": {"confirmed": {"type": "boolean"}}, "required": ["confirmed"]}

Confirm = Callable[[str], Awaitable[bool]]
Work = Callable[[Confirm], Awaitable[str]]


def _now() -> str:
    return datetime.now(UTC).isoformat()


def _text(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)])


async def _refuse(_question: str) -> bool:
    return False


class _RunningTask:
    def __init__(self, work: Work, can_ask: bool) -> None:
        self.state = wire.DetailedTask(
            task_id=secrets.token_urlsafe(),
            status="working",
            created_at=_now(),
            last_updated_at=_now(),
            ttl_ms=TTL_SECONDS * 1000,
        )
        self.answers: dict[str, asyncio.Future[object]] = {}
        self._worker = asyncio.create_task(self._run(work, self._confirm if can_ask else _refuse))

    def cancel(self) -> None:
        if self._worker.cancel():
            self._move("cancelled")

    def _move(self, status: wire.Status, **details: Any) -> None:
        changes = {"status": status, "last_updated_at": _now(), "input_requests": None} | details
        self.state = self.state.model_copy(update=changes)

    async def _run(self, work: Work, confirm: Confirm) -> None:
        result = _text(await work(confirm))
        self._move("completed", result=result.model_dump(mode="json", by_alias=True, exclude_none=True))

    async def _confirm(self, question: str) -> bool:
        key = f"question-{len(self.answers) + 1}"
        self.answers[key] = asyncio.get_running_loop().create_future()
        request = ElicitRequest(params=ElicitRequestFormParams(message=question, requested_schema=_YES_OR_NO))
        self._move("input_required", input_requests={key: request})
        answer = await self.answers[key]
        self._move("working")
        return isinstance(answer, ElicitResult) and bool((answer.content or {}).get("confirmed"))


class TaskServer(Extension):
    identifier = wire.EXTENSION

    def __init__(self) -> None:
        self._tasks: dict[str, _RunningTask] = {}

    async def run(self, context: Context, work: Work) -> CallToolResult:
        """A tool's result: a task if the client knows the extension, else the work done on the spot."""
        capabilities = context.client_capabilities
        if capabilities is None or wire.EXTENSION not in (capabilities.extensions or {}):
            return _text(await work(_refuse))
        task = _RunningTask(work, can_ask=capabilities.elicitation is not None)
        self._tasks[task.state.task_id] = task
        asyncio.get_running_loop().call_later(TTL_SECONDS, lambda: self._tasks.pop(task.state.task_id).cancel())
        # A tool cannot return an extension's result, so it returns a mark that the interceptor exchanges.
        return CallToolResult(content=[], _meta={_MARK: task.state.task_id})

    async def intercept_tool_call(
        self, params: CallToolRequestParams, ctx: ServerRequestContext[Any, Any], call_next: CallNext
    ) -> HandlerResult:
        result = await call_next(ctx)
        if isinstance(result, CallToolResult) and result.meta and _MARK in result.meta:
            state = self._tasks[result.meta[_MARK]].state
            return wire.CreatedTask(**state.model_dump(include=set(wire.Task.model_fields)))
        return result

    def methods(self) -> Sequence[MethodBinding]:
        return [
            wire.GET.server_binding(self._get),
            wire.UPDATE.server_binding(self._update),
            wire.CANCEL.server_binding(self._cancel),
        ]

    def _find(self, ctx: ServerRequestContext[Any, Any], params: wire.TaskParams) -> _RunningTask:
        require_client_extension(ctx, wire.EXTENSION)
        if params.task_id not in self._tasks:
            raise MCPError(INVALID_PARAMS, "Task not found")
        return self._tasks[params.task_id]

    async def _get(self, ctx: ServerRequestContext[Any, Any], params: wire.TaskParams) -> wire.DetailedTask:
        return self._find(ctx, params).state

    async def _update(self, ctx: ServerRequestContext[Any, Any], params: wire.UpdateParams) -> wire.Acknowledgement:
        answers = self._find(ctx, params).answers
        for key, response in params.input_responses.items():
            if key in answers and not answers[key].done():
                answers[key].set_result(response)
        return wire.Acknowledgement()

    async def _cancel(self, ctx: ServerRequestContext[Any, Any], params: wire.TaskParams) -> wire.Acknowledgement:
        self._find(ctx, params).cancel()
        return wire.Acknowledgement()
