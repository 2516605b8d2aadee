"""What the Python peers share. See README.md."""

import asyncio
import json
import socket
import sys

import uvicorn

ANSWER = {"name": "checkout"}
NAME_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
SAMPLED = {"role": "assistant", "content": {"type": "text", "text": "a summary"}, "model": "none"}
POLLS_WHILE_WAITING = 5


def serve(app):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)).run([listener])


def _plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def transcript(plan, tools, call):
    results = []
    for planned in plan["calls"]:
        try:
            results.append(_plain(await call(**planned)))
        except Exception as error:
            results.append({"error": str(error)})
    return {"tools": [_plain(tool) for tool in tools], "results": results}


async def poll_until_stuck_or_done(get_task):
    waits = 0
    while (status := (await get_task()).status) in ("working", "input_required"):
        waits += status == "input_required"
        if waits == POLLS_WHILE_WAITING:
            return
        await asyncio.sleep(0.03)


def follow_plans(follow):
    for line in sys.stdin:
        try:
            answer = asyncio.run(asyncio.wait_for(follow(json.loads(line)), 60))
        except Exception as error:
            answer = {"failed": repr(error)}
        print(json.dumps(answer), flush=True)
