"""Tasks: their states, their durability, and keys that make a retry safe."""

import asyncio
import itertools
import time
from asyncio.subprocess import DEVNULL
from collections.abc import Iterator

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.conversation import Conversation, complete, has_ended
from mcp_sidecar.check.probe import Probe, first_task, listings
from mcp_sidecar.check.replies import Json, mapping
from mcp_sidecar.check.results import Failed, Skipped, fail_on
from mcp_sidecar.net.spawn import server_environment

_RESTART_SECONDS = 120
_PAYLOADS = {"completed": "result", "failed": "error", "input_required": "inputRequests"}


async def _task(probe: Probe) -> Conversation:
    found = await first_task(probe)
    if isinstance(found, str):
        raise Skipped(found)
    return found


@check(
    "tasks.transitions",
    "A task can be read as soon as it exists, has only defined states with what each carries, and never leaves "
    "a terminal one, even when cancelled.",
    "SEP-2663; 2025-11-25/basic/utilities/tasks",
)
async def transitions(probe: Probe) -> str:
    conversation = await _task(probe)
    fail_on([f"tasks/get gave {poll}" for poll in conversation.polls if not poll.ok])
    await conversation.poll()
    await conversation.about_task("tasks/cancel")
    await conversation.poll()
    # A server may forget a task that has ended, so these last two polls may be refused.
    polled = [poll.result for poll in conversation.polls if poll.ok]
    states = [conversation.task, *polled]
    trail = " > ".join(status for status, _ in itertools.groupby(str(state.get("status")) for state in states))
    faults = [*_illegal_moves(states), *(_missing_payloads(polled) if probe.client.is_modern else ())]
    if faults:
        raise Failed(*dict.fromkeys(faults), f"{conversation.call.tool}: {trail}")
    if not has_ended(states[-1]):
        raise Skipped(f"{conversation.last}; raise --timeout")
    return f"{conversation.call.tool}: {trail}"


def _illegal_moves(states: list[Json]) -> Iterator[str]:
    for state in states:
        if not has_ended(state) and state.get("status") not in ("working", "input_required"):
            yield f"`{state.get('status')}` is not a task state"
    for before, after in itertools.pairwise(states):
        if has_ended(before) and after.get("status") != before["status"]:
            yield f"the task went from {before['status']} to {after.get('status')}"


def _missing_payloads(states: list[Json]) -> Iterator[str]:
    requests: Json = {}
    for state in states:
        payload = _PAYLOADS.get(str(state.get("status")))
        if payload and payload not in state:
            yield f"a task that is {state['status']} has no `{payload}`"
        for key, request in mapping(state.get("inputRequests")).items():
            if requests.setdefault(key, request) != request:
                yield "one input key stood for two requests"


@check("tasks.restart", "A task can still be read after the server has restarted.", "mcp-sidecar")
async def restart(probe: Probe) -> str:
    command = probe.plan.restart
    if not command:
        raise Skipped("set `restart` in --plan")
    conversation = await Conversation(probe.client, (await _task(probe)).call).start()
    if not conversation.task:
        raise Skipped(f"the call did not become a task this time: {conversation.last}")
    if isinstance(command, str):
        await _run(command)
    deadline = time.monotonic() + _RESTART_SECONDS
    while not (greeting := await probe.client.greet()).ok:
        if time.monotonic() > deadline or not probe.client.is_http:
            raise Failed(f"the server did not come back: {greeting}")
        await asyncio.sleep(0.2)
    poll = await conversation.poll()
    if not poll.ok:
        raise Failed(f"tasks/get after the restart: {poll}")
    await conversation.finish()
    return f"after the restart, the task of {conversation.call.tool} was {poll.result.get('status')}"


async def _run(command: str) -> None:
    # No pipes: a server that the command leaves running would hold them open.
    process = await asyncio.create_subprocess_shell(
        command, env=server_environment(), stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
    )
    try:
        status = await asyncio.wait_for(process.wait(), _RESTART_SECONDS)
    except TimeoutError:
        process.kill()
        raise Failed(f"the restart command did not end within {_RESTART_SECONDS} s") from None
    if status:
        raise Failed(f"the restart command ended with status {status}; run it by hand to see why")


@check("tasks.idempotency", "A call that is repeated with the same idempotency key does not run twice.", "mcp-sidecar")
async def idempotency(probe: Probe) -> str:
    effect = probe.plan.effect
    counter = probe.plan.counter
    if not effect or not effect.idempotency_argument or not counter:
        raise Skipped("name an [effect] with its idempotency_argument, and a [counter], in --plan")
    await listings(probe)
    call = effect.fresh()
    counts = [await probe.count(counter)]
    for _ in range(2):
        reply = (await complete(probe.client, call)).last
        counts.append(await probe.count(counter))
        if counts[1] == counts[0]:
            raise Skipped(f"[effect] did not move the [counter]: {reply}")
    evidence = f"{call.tool} twice with one key: the counter read {', '.join(f'{count:g}' for count in counts)}"
    if counts[2] != counts[1]:
        raise Failed(evidence)
    return evidence
