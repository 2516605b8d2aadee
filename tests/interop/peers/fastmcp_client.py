from fastmcp import Client
from fastmcp.client.transports import SSETransport, StdioTransport
from fastmcp_tasks import call_tool_task
from mcp.types import CallToolResult
from plumbing import ANSWER, SAMPLED, follow_plans, poll_until_stuck_or_done, transcript


async def elicit(message, response_type, params, context):
    return ANSWER


async def sample(messages, params, context):
    return SAMPLED["content"]["text"]


def target(plan):
    if plan["transport"] == "stdio":
        return StdioTransport(plan["command"][0], plan["command"][1:], keep_alive=False)
    return SSETransport(plan["url"]) if plan["transport"] == "sse" else plan["url"]


async def follow(plan):
    async def call(name, arguments, task=False):
        if not task:
            return await client.call_tool_mcp(name, arguments)
        handle = await call_tool_task(client, name, arguments)
        await poll_until_stuck_or_done(handle.status)
        return CallToolResult(content=(await handle.result()).content)

    async with Client(target(plan), elicitation_handler=elicit, sampling_handler=sample) as client:
        return await transcript(plan, await client.list_tools(), call)


follow_plans(follow)
