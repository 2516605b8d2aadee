from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, CreateMessageResult, ElicitResult
from plumbing import ANSWER, SAMPLED, follow_plans, poll_until_stuck_or_done, transcript


async def elicit(context, params):
    return ElicitResult(action="accept", content=ANSWER)


async def sample(context, params):
    return CreateMessageResult(**SAMPLED)


def connect(plan):
    if plan["transport"] == "stdio":
        return stdio_client(StdioServerParameters(command=plan["command"][0], args=plan["command"][1:]))
    return (sse_client if plan["transport"] == "sse" else streamable_http_client)(plan["url"])


async def follow(plan):
    async def call(name, arguments, task=False):
        if not task:
            return await session.call_tool(name, arguments)
        task_id = (await session.experimental.call_tool_as_task(name, arguments)).task.taskId
        await poll_until_stuck_or_done(lambda: session.experimental.get_task(task_id))
        return await session.experimental.get_task_result(task_id, CallToolResult)

    async with (
        connect(plan) as streams,
        ClientSession(*streams[:2], elicitation_callback=elicit, sampling_callback=sample) as session,
    ):
        await session.initialize()
        return await transcript(plan, (await session.list_tools()).tools, call)


follow_plans(follow)
