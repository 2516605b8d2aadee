import asyncio
import sys

import fastmcp
from fastmcp_tasks import TasksExtension
from mcp.types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from plumbing import NAME_SCHEMA, serve

fastmcp.settings.check_for_updates = "off"
server = fastmcp.FastMCP("fastmcp")
server.add_extension(TasksExtension(url="memory://"))


@server.tool
def add(a: int, b: int) -> int:
    return a + b


@server.tool
def crash() -> str:
    raise RuntimeError("the disk is full")


@server.tool(task=True)
async def job(ctx: fastmcp.Context, ask: bool = False, crash: bool = False) -> str | InputRequiredResult:
    await asyncio.sleep(0.05)
    if crash:
        raise RuntimeError("the disk is full")
    if not ask:
        return "done"
    if ctx.input_responses:
        return ctx.input_responses["service"].content["name"]
    question = ElicitRequest(params=ElicitRequestFormParams(message="Which service?", requested_schema=NAME_SCHEMA))
    return InputRequiredResult(input_requests={"service": question})


if sys.argv[1] == "stdio":
    server.run(show_banner=False)
else:
    serve(server.http_app(transport=sys.argv[1]))
