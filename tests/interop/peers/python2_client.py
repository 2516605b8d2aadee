from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.types import CreateMessageResult, ElicitResult
from plumbing import ANSWER, SAMPLED, follow_plans, transcript


async def elicit(context, params):
    return ElicitResult(action="accept", content=ANSWER)


async def sample(context, params):
    return CreateMessageResult(**SAMPLED)


def target(plan):
    if plan["transport"] == "stdio":
        return StdioServerParameters(command=plan["command"][0], args=plan["command"][1:])
    return sse_client(plan["url"]) if plan["transport"] == "sse" else plan["url"]


async def follow(plan):
    async with Client(target(plan), elicitation_callback=elicit, sampling_callback=sample) as client:
        return await transcript(plan, (await client.list_tools()).tools, client.call_tool)


follow_plans(follow)
