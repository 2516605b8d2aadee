import sys
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve, Sample
from mcp.types import CreateMessageResult, SamplingMessage, TextContent
from plumbing import serve
from pydantic import BaseModel

server = MCPServer("python2", log_level="CRITICAL")


class Name(BaseModel):
    name: str


def question() -> Elicit[Name]:
    return Elicit("Which service?", Name)


def summary() -> Sample:
    return Sample([SamplingMessage(role="user", content=TextContent(text="Sum up"))], max_tokens=9)


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def crash() -> str:
    raise RuntimeError("the disk is full")


@server.tool()
def ask(answer: Annotated[Name, Resolve(question)]) -> str:
    return answer.name


@server.tool()
def sample(answer: Annotated[CreateMessageResult, Resolve(summary)]) -> str:
    return answer.content.text


if sys.argv[1] == "stdio":
    server.run()
else:
    serve(server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app())
