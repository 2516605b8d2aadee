"""Follows one call to its end, through rounds of input and a task, as a fully capable client would."""

import asyncio
import time
from dataclasses import dataclass, field

from mcp_sidecar.check.client import TASKS, Client
from mcp_sidecar.check.plan import Call
from mcp_sidecar.check.replies import Json, Reply, mapping
from mcp_sidecar.protocol.results import TERMINAL_TASK_STATES

_INPUT: Json = {"elicitation": {}, "sampling": {}, "roots": {}}
_MAX_ROUNDS = 8
_TASK_TIMEOUTS = 3  # a task may take this many times as long as a request


@dataclass
class Conversation:
    client: Client
    call: Call
    meta: Json = field(default_factory=dict)  # sent with the first request only
    last: Reply = field(default_factory=Reply)
    asked: list[str] = field(default_factory=list)
    task: Json = field(default_factory=dict)
    polls: list[Reply] = field(default_factory=list)

    async def start(self) -> "Conversation":
        """Up to the result, or to the task that stands for it."""
        client = self.client
        await become_capable(client)
        client.answer = self.call.answer
        params = params_of(self.call)
        support = mapping(client.tools.get(self.call.tool, {}).get("execution")).get("taskSupport")
        if not client.is_modern and support in ("optional", "required"):
            params["task"] = {}
        self.last = await client.request("tools/call", params, meta=self.meta)
        for _ in range(_MAX_ROUNDS):
            self.asked += self.last.asked
            responses = self._responses(self.last.result)
            if not self.last.wants_input or None in responses.values():
                break
            state = {key: value for key, value in self.last.result.items() if key == "requestState"}
            self.last = await client.request("tools/call", params | state | {"inputResponses": responses})
        self.task = self.last.task
        return self

    async def finish(self) -> "Conversation":
        """`last` becomes what the call came to. A task that takes too long is cancelled."""
        if not self.task:
            return self
        patience = self.client.timeout * _TASK_TIMEOUTS
        deadline = time.monotonic() + patience
        answered = set[str]()
        while (poll := await self.poll()).ok and not has_ended(poll.result):
            if time.monotonic() > deadline:
                await self.about_task("tasks/cancel")
                self.last = Reply(lost=f"the task did not end within {patience:g} s")
                return self
            if poll.result.get("status") == "input_required":
                await self._give_input(poll.result, answered)
            interval = poll.result.get("pollIntervalMs", poll.result.get("pollInterval"))
            await asyncio.sleep(min(max(interval, 10), 5000) / 1000 if isinstance(interval, int) else 0.2)
        if not poll.ok:
            self.last = poll
        elif self.client.is_modern:
            self.last = Reply({key: poll.result[key] for key in ("result", "error") if key in poll.result})
        else:
            self.last = await self.about_task("tasks/result")
        return self

    async def poll(self) -> Reply:
        self.polls.append(await self.about_task("tasks/get"))
        return self.polls[-1]

    async def about_task(self, method: str, **params: Json) -> Reply:
        return await self.client.request(method, {"taskId": self.task.get("taskId")} | params)

    def _responses(self, result: Json) -> dict[str, Json | None]:
        requests = mapping(result.get("inputRequests"))
        return {key: self.client.response_to(mapping(request)) for key, request in requests.items()}

    async def _give_input(self, task: Json, answered: set[str]) -> None:
        if not self.client.is_modern:
            await self.about_task("tasks/result")  # the questions come while this waits
        elif new := {key: each for key, each in self._responses(task).items() if each and key not in answered}:
            answered.update(new)
            await self.about_task("tasks/update", inputResponses=new)


async def become_capable(client: Client) -> None:
    await client.declare(_INPUT | ({"extensions": {TASKS: {}}} if client.is_modern else {}))


async def complete(client: Client, call: Call, **meta: str) -> Conversation:
    return await (await Conversation(client, call, meta).start()).finish()


def params_of(call: Call) -> Json:
    return {"name": call.tool, "arguments": call.arguments}


def has_ended(task: Json) -> bool:
    return str(task.get("status")) in TERMINAL_TASK_STATES
