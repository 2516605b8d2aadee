"""The faulty server over HTTP, behind two tokens, with its authorization server."""

import asyncio
import contextlib
import json

from aiohttp import web

from tests.check.faulty_server import VERSION, Refusal, Server

TOKEN = "tok-full-5c1d7e0a9b"
RESTRICTED_TOKEN = "tok-less-83f2aa61d4"


class HttpServer(Server):
    """`seen` has the path and headers of each request. `tamper` may replace any response."""

    def __init__(self, era, *faults):
        super().__init__(era, *faults)
        self.seen = []
        self.tamper = lambda message, body: body

    @contextlib.asynccontextmanager
    async def serving(self, tls=None):
        runner = web.ServerRunner(web.Server(self._route, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.origin = f"http{'s' * bool(tls)}://127.0.0.1:{runner.addresses[0][1]}"
        self.url = f"{self.origin}/mcp"
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _route(self, request):
        self.seen.append((request.path, request.headers))
        if request.path == "/mcp":
            return await self._mcp(request)
        if request.path == "/moved":
            return web.Response(status=307, headers={"Location": self.url})
        if request.path == "/restart":
            self.tasks = {} if "forgets_tasks" in self else self.tasks
            return web.Response()
        if request.path == "/.well-known/oauth-protected-resource/mcp" and "no_metadata" not in self:
            resource = f"{self.origin}/internal" if "metadata_for_another_url" in self else self.url
            return web.json_response({"resource": resource, "authorization_servers": [f"{self.origin}/tenant"]})
        if request.path == "/tenant/.well-known/openid-configuration":
            issuer = f"{self.origin}/tenant" + "/" * ("other_issuer" in self)
            flag = {"authorization_response_iss_parameter_supported": "no_iss" not in self}
            return web.json_response({"issuer": issuer} | flag)
        return web.Response(status=404)

    async def _mcp(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if "Origin" in request.headers and "any_origin" not in self:
            return web.Response(status=403)
        if token not in (TOKEN, RESTRICTED_TOKEN) and not (token and "any_token" in self):
            named = f' resource_metadata="{self.origin}/.well-known/oauth-protected-resource/mcp"'
            return web.Response(status=401, headers={"WWW-Authenticate": "Bearer" + named * self.modern})
        if request.method != "POST":
            return web.Response(status=405)
        message = await request.json()
        if message.get("method") == "notifications/cancelled":
            self.cancel(message["params"]["requestId"])
        if "id" not in message or "method" not in message:
            return web.Response(status=202)
        if refusal := self._refuse_headers(request.headers, message):
            return web.json_response({"jsonrpc": "2.0", "id": message["id"], "error": refusal.error}, status=400)
        return await self._respond(request, message, token == RESTRICTED_TOKEN)

    def _refuse_headers(self, headers, message):
        params = message.get("params", {})
        if not self.modern:
            known = message["method"] == "initialize" or headers["MCP-Protocol-Version"] == "2025-11-25"
            if known or "any_version_header" in self:
                return None
            self.refuse_version(params)
            return Refusal(-32000, "Bad Request")
        query = params.get("arguments", {}).get("query")
        mirrored = {
            "MCP-Protocol-Version": params["_meta"][VERSION],
            "Mcp-Method": message["method"],
            "Mcp-Param-Query": query if isinstance(query, str) else None,
        }
        if "trusts_name_header" not in self:
            mirrored["Mcp-Name"] = params.get("name", params.get("taskId"))
        matches = all(headers.get(name) == value for name, value in mirrored.items())
        return None if matches else Refusal(-32020, "Header mismatch")

    async def _respond(self, request, message, restricted):
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

        async def send(own):
            await stream.prepare(request)
            await stream.write(f": keep-alive\n\ndata: {json.dumps(own)}\n\n".encode())

        try:
            status, body = await self.answer(message, send, restricted)
        except asyncio.CancelledError:
            if self.modern:
                self.cancel(message["id"])
            elif self.slow_calls.pop(message["id"], None):  # a lost connection cancels nothing in this era
                self.effects += 2 if "reruns_after_disconnect" in self else 1
            raise
        body = self.tamper(message, body)
        if not stream.prepared:
            return web.json_response(
                body, status=status, headers={} if self.modern else {"Mcp-Session-Id": "s-41c7e9d2"}
            )
        await send(body)
        return stream
