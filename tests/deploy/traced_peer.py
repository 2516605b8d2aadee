"""`server PORT` or `client URL`, on the official Python SDK, exporting spans as the OTEL_ variables say."""

import asyncio
import sys

from mcp import Client
from mcp.server.mcpserver import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def divide(a: int, b: int) -> float:
    return a / b


async def call(url):
    async with Client(url) as client:
        await client.list_tools()
        for b in (2, 0):
            await client.call_tool("divide", {"a": 6, "b": b})


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

if sys.argv[1] == "server":
    server = MCPServer("calculator", log_level="CRITICAL")
    server.add_tool(divide)
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    asyncio.run(call(sys.argv[2]))
