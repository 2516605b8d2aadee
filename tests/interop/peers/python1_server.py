import sys

from mcp.server.fastmcp import Context, FastMCP
from mcp.types import SamplingMessage, TextContent
from plumbing import serve
from pydantic import BaseModel

server = FastMCP("python1", log_level="CRITICAL")


class Name(BaseModel):
    name: str


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def crash() -> str:
    raise RuntimeError("the disk is full")


@server.tool()
async def ask(ctx: Context) -> str:
    return (await ctx.elicit("Which service?", Name)).data.name


@server.tool()
async def sample(ctx: Context) -> str:
    message = SamplingMessage(role="user", content=TextContent(type="text", text="Sum up"))
    return (await ctx.session.create_message([message], max_tokens=9, related_request_id=ctx.request_id)).content.text


if sys.argv[1] == "stdio":
    server.run()
else:
    serve(server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app())
