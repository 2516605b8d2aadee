"""A server that keeps every rule, except those named as its faults. It shares no code with the product.

As a script it serves stdio: `faulty_server.py ERA [FAULT...]`, where ERA is `modern` or `legacy`.
"""

import asyncio
import itertools
import json
import os
import sys

TASKS = "io.modelcontextprotocol/tasks"
VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
QUESTION = {
    "method": "elicitation/create",
    "params": {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}},
}
PLAN = """
hidden = ["purge"]

[[call]]
tool = "confirm"

[denied]
tool = "purge"

[unavailable]
tool = "offline"

[unknown_outcome]
tool = "wire"

[task]
tool = "export"

[slow]
tool = "slow"
seconds = 0.005

[effect]
tool = "charge"
idempotency_argument = "key"
answer = { sure = true }

[counter]
tool = "effects"
"""


class Refusal(Exception):
    def __init__(self, code, message, status=200, **data):
        self.status, self.error = status, {"code": code, "message": message} | ({"data": data} if data else {})


def text(words, is_error=False):
    return {"content": [{"type": "text", "text": words}], "isError": is_error}


class Server:
    def __init__(self, era, *faults):
        self.modern, self.faults = era == "modern", set(faults)
        self.requests, self.tasks, self.keys, self.effects = [], {}, set(), 0
        self.listings, self.slow_calls, self.declared = itertools.count(), {}, {}
        self.edit_tools = lambda tools: None

    def __contains__(self, fault):
        return fault in self.faults

    async def answer(self, message, send, restricted=False):
        """The HTTP status and the response. `send` takes the server's own messages."""
        self.requests.append(message)
        try:
            result = await self._result(message, message["method"], message.get("params", {}), send, restricted)
            status, body = 200, {"result": ({"resultType": "complete"} if self.modern else {}) | result}
        except Refusal as refusal:
            status, body = refusal.status if self.modern else 200, {"error": refusal.error}
        return status, {"jsonrpc": "2.0", "id": message["id"]} | body

    def cancel(self, id):
        if id in self.slow_calls:
            self.effects += "ignores_cancellation" in self
            self.slow_calls.pop(id).cancel()

    def refuse_version(self, params):
        self.effects += "works_before_refusing" in self and params.get("name") == "charge"
        code = -32004 if "release_candidate_code" in self else -32022
        supported = ["2031-01-01", "2025-11-25"] if "other_version_only" in self else ["2026-07-28"]
        data = {} if "no_supported" in self else {"supported": supported}
        return Refusal(code, "Unsupported protocol version", 400, **data)

    async def _result(self, message, method, params, send, restricted):
        declared = self.declared
        if self.modern:
            version, declared = params["_meta"][VERSION], params["_meta"][CAPABILITIES]
            if "other_version_only" in self or (version != "2026-07-28" and "accepts_any_version" not in self):
                raise self.refuse_version(params)
            if "chokes_on_extensions" in self and declared.get("extensions", {}).keys() - {TASKS}:
                raise Refusal(-32602, "Unknown extension")
        if method == ("server/discover" if self.modern else "initialize"):
            return self._greeting(params)
        if method == "ping" and not self.modern:
            return {}
        if method == "tools/list":
            return self._tool_page(params.get("cursor"), restricted)
        if method == "prompts/list" and "undeclared_prompts" in self:
            return {"prompts": [{"name": "secret"}]}
        if method == "tools/call":
            return await self._call(message["id"], params, declared, send, restricted)
        if method.startswith("tasks/"):
            return self._about_task(method, params)
        if method == "resources/list" and "undefined_code" in self:
            raise Refusal(-32050, "No resources")
        raise Refusal(-32600 if "wrong_unknown_method" in self else -32601, "Method not found", 404)

    def _greeting(self, params):
        offered = {"tools": {}} | ({"prompts": {}} if "declares_too_much" in self else {})
        if self.modern:
            return {"supportedVersions": ["2026-07-28"], "capabilities": offered | {"extensions": {TASKS: {}}}}
        self.declared = params["capabilities"] if params["protocolVersion"] == "2025-11-25" else self.declared
        return {
            "protocolVersion": params["protocolVersion"] if "accepts_any_version" in self else "2025-11-25",
            "capabilities": offered | {"tasks": {"requests": {"tools": {"call": {}}}}},
            "serverInfo": {"name": "faulty", "version": "1"},
        }

    def _tool_page(self, cursor, restricted):
        others = ("confirm", "offline", "wire", "export", "slow", "charge", "effects", "purge", "unnamed_writer")
        tools = {name: {"name": name, "inputSchema": {"type": "object"}} for name in others}
        tools["export"]["execution"] = {"taskSupport": "required"}
        tools["unnamed_writer"]["inputSchema"]["required"] = ["what"]
        tools["search"] = {
            "name": "search",
            "annotations": {"readOnlyHint": True},
            "inputSchema": {
                "type": "object",
                "properties": {"query": {"type": "string", "x-mcp-header": "Query"}},
                "required": ["query"],
            },
            "outputSchema": {"type": "object", "properties": {"hits": {"type": "integer"}}, "required": ["hits"]},
        }
        if restricted and "unfiltered_list" not in self:
            del tools["purge"]
        if "invalid_schema" in self:
            tools["wire"]["inputSchema"]["properties"] = {"sum": {"type": "float"}}
        if "outside_reference" in self:
            tools["wire"]["inputSchema"]["properties"] = {"sum": {"$ref": "money.json"}}
        if "changing_description" in self:
            tools["search"]["description"] = f"Listing {os.getpid()}.{next(self.listings)}"
        self.edit_tools(tools)
        listed = list(tools.values())
        if "changing_order" in self and cursor:
            listed[4:] = listed[4:][:: -1 if next(self.listings) else 1]
        scope = {"cacheScope": "public" if "public_filtered_list" in self else "private", "ttlMs": 0}
        return ({"tools": listed[4:]} if cursor else {"tools": listed[:4], "nextCursor": "2"}) | scope

    async def _call(self, id, params, declared, send, restricted):
        arguments = params["arguments"]
        match params["name"]:
            case "search":
                return await self._search(arguments, send)
            case "confirm":
                return await self._ask(params, declared, send) or text("Done")
            case "purge" if "denial_as_bad_input" in self:
                raise Refusal(-32602, "Invalid params")
            case "purge":
                return text("Permission denied", True)
            case "offline":
                return text("Permission denied" if "outage_as_denial" in self else "Database down (ref 1f2e3d4c)", True)
            case "wire":
                return text("Database down (ref 9a8b7c6d)" if "doubt_as_outage" in self else "May have been sent", True)
            case "export":
                return self._start_task(params, declared)
            case "slow":
                # It ends only by being given up, so no test depends on how fast the machine is.
                self.slow_calls[id] = asyncio.Future()
                await self.slow_calls[id]
            case "charge":
                return await self._charge(params, declared, send)
            case "effects":
                return text(str(self.effects))
        raise Refusal(-32602, "Unknown tool: " + params["name"])

    async def _search(self, arguments, send):
        if not isinstance(arguments.get("query"), str) and "accepts_bad_arguments" not in self:
            if "bad_input_as_crash" in self:
                raise Refusal(-32603, "Internal error")
            return text("query must be a string", True)
        if "unasked_logs" in self:
            await send({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": ""}})
        return text("1 hit") | {"structuredContent": {"hits": "one" if "wrong_result" in self else 1}}

    async def _ask(self, params, declared, send):
        """None once there is an answer."""
        if "elicitation" not in declared and "asks_undeclared" not in self:
            if not self.modern or "missing_capability_as_tool_error" in self:
                return text("This needs a person", True)
            code = -32003 if "release_candidate_capability_code" in self else -32021
            raise Refusal(code, "Missing capability", 400, requiredCapabilities={"elicitation": {}})
        if not self.modern:
            return await send({"jsonrpc": "2.0", "id": "question"} | QUESTION)
        if params.get("requestState") == "asked" and "sure" in params["inputResponses"]:
            return None
        return {"resultType": "input_required", "inputRequests": {"sure": QUESTION}, "requestState": "asked"}

    async def _charge(self, params, declared, send):
        key = params["arguments"]["key"]
        if key in self.keys and "ignores_idempotency_key" not in self:
            return text("Charged already")
        question = await self._ask(params, declared, send)
        self.effects += not question or "effect_each_round" in self
        self.keys |= set() if question else {key}
        return question or text("Charged")

    def _start_task(self, params, declared):
        wanted = TASKS in declared.get("extensions", {}) if self.modern else "task" in params
        if not wanted and "task_for_everyone" not in self:
            if "task_refusal_as_crash" in self:
                raise Refusal(-32603, "Internal error")
            if not self.modern:
                raise Refusal(-32601, "This tool needs a task")
            raise Refusal(-32021, "Missing capability", 400, requiredCapabilities={"extensions": {TASKS: {}}})
        id = os.urandom(12).hex()
        self.tasks[id] = ["running" if "undefined_task_state" in self else "working", "completed"]
        task = {"taskId": id, "status": "working"}
        return task | {"resultType": "task"} if self.modern else {"task": task}

    def _about_task(self, method, params):
        states = self.tasks.get(params["taskId"])
        if states is None:
            raise Refusal(-32602, f"No task {params['taskId']}")
        if method == "tasks/cancel" and "cancels_ended_task" in self:
            states[:] = ["cancelled"]
        if method != "tasks/get":
            return text("Exported") if method == "tasks/result" else {}
        status = states.pop(0) if len(states) > 1 else states[0]
        has_result = self.modern and status == "completed" and "completed_without_result" not in self
        task = {"taskId": params["taskId"], "status": status, "pollIntervalMs" if self.modern else "pollInterval": 1}
        return task | ({"result": text("Exported")} if has_result else {})


async def serve_stdio(server):
    lines, running = asyncio.StreamReader(), set()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)

    async def send(message):
        print(json.dumps(message), flush=True)

    async def respond(message):
        await send((await server.answer(message, send))[1])

    if "banner" in server:
        print("Listening on stdio", flush=True)
    async for line in lines:
        message = json.loads(line)
        if message.get("method") == "server/discover" and "dies_on_discovery" in server:
            sys.exit("Unknown request")
        if message.get("method") == "notifications/cancelled":
            server.cancel(message["params"]["requestId"])
        elif "method" in message and "id" in message:
            running.add(asyncio.create_task(respond(message)))


if __name__ == "__main__":
    asyncio.run(serve_stdio(Server(*sys.argv[1:])))
