"""The messages of the tasks extension (SEP-2663), which the SDK leaves to its extension hooks."""

from typing import Any, Literal

from mcp import Method
from mcp.types import InputRequests, InputResponses, RequestParams, Result

EXTENSION = "io.modelcontextprotocol/tasks"

Status = Literal["working", "input_required", "completed", "failed", "cancelled"]


class Task(Result):
    task_id: str
    status: Status
    created_at: str
    last_updated_at: str
    ttl_ms: int | None
    poll_interval_ms: int = 500


class CreatedTask(Task):
    result_type: Literal["task"] = "task"


class DetailedTask(Task):
    result_type: Literal["complete"] = "complete"
    input_requests: InputRequests | None = None
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


class Acknowledgement(Result):
    result_type: Literal["complete"] = "complete"


class TaskParams(RequestParams):
    task_id: str


class UpdateParams(TaskParams):
    input_responses: InputResponses


GET = Method("tasks/get", TaskParams, DetailedTask, name_param="taskId")
UPDATE = Method("tasks/update", UpdateParams, Acknowledgement, name_param="taskId")
CANCEL = Method("tasks/cancel", TaskParams, Acknowledgement, name_param="taskId")
