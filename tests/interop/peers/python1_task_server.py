"""The tasks of 2025-11-25, which only SDK 1's low-level server has."""

import asyncio
import sys

from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types import CallToolResult, TextContent, Tool, ToolExecution
from plumbing import NAME_SCHEMA, serve
from starlette.applications import Starlette
from starlette.routing import Mount

server = Server("python1-tasks")
server.experimental.enable_tasks()


@server.list_tools()
async def list_tools():
    schema = {"type": "object", "properties": {"ask": {"type": "boolean"}, "crash": {"type": "boolean"}}}
    return [Tool(name="job", inputSchema=schema, execution=ToolExecution(taskSupport="required"))]


@server.call_tool()
async def call_tool(name, arguments):
    async def work(task):
        await asyncio.sleep(0.05)
        if arguments.get("crash"):
            raise RuntimeError("the disk is full")
        text = (await task.elicit("Which service?", NAME_SCHEMA)).content["name"] if arguments.get("ask") else "done"
        return CallToolResult(content=[TextContent(type="text", text=text)])

    return await server.request_context.experimental.run_task(work)


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if sys.argv[1] == "stdio":
    asyncio.run(serve_stdio())
else:
    manager = StreamableHTTPSessionManager(server)
    serve(Starlette(routes=[Mount("/", manager.handle_request)], lifespan=lambda _: manager.run()))
