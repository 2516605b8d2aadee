"""A server on the official Python SDK, with the SDK's own token checks and metadata: `sdk_server.py http|stdio`."""

import asyncio
import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

READ_ONLY = ToolAnnotations(read_only_hint=True)


class Consent(BaseModel):
    sure: bool


class Page(BaseModel):
    hits: list[str]
    next: int | None = None


class Verifier:
    async def verify_token(self, token):
        return AccessToken(token=token, client_id="check", scopes=[]) if token == "sdk-7c41e09b" else None


def question() -> Elicit[Consent]:
    return Elicit("Sure?", Consent)


def build(**options):
    server, charges = MCPServer("sdk", log_level="CRITICAL", **options), set()

    @server.tool(annotations=READ_ONLY)
    def search(query: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Query"})], limit: int = 5) -> Page:
        return Page(hits=[query])

    @server.tool(annotations=READ_ONLY)
    def charged() -> int:
        return len(charges)

    @server.tool()
    def charge(key: str, consent: Annotated[Consent, Resolve(question)]) -> str:
        charges.add(key)
        return "charged"

    @server.tool()
    async def slow(seconds: float) -> str:
        await asyncio.sleep(seconds)
        charges.add(object())
        return "done"

    @server.tool()
    def offline() -> str:
        raise ToolError("the database is down")

    @server.resource("note://{name}")
    def note(name: str) -> str:
        return name

    @server.prompt()
    def summary(topic: str) -> str:
        return topic

    return server


def serve_http():
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    issuer = f"{origin}/login"
    auth = AuthSettings(issuer_url=issuer, resource_server_url=f"{origin}/mcp", validate_token_resource=False)
    server = build(auth=auth, token_verifier=Verifier())

    @server.custom_route("/.well-known/oauth-authorization-server/login", ["GET"])
    async def issuer_metadata(_request):
        return JSONResponse({"issuer": issuer, "authorization_response_iss_parameter_supported": True})

    print(f"{origin}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])


if __name__ == "__main__":
    serve_http() if sys.argv[1] == "http" else build().run()
