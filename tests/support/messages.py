"""MCP messages, spelled as the specification spells them."""

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
ASK_NAME = {"method": "elicitation/create", "params": {"message": "Name?", "requestedSchema": {"type": "object"}}}


def envelope(capabilities=None, client="test-client", **more):
    return {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": client, "version": "1.0"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}} | TASKS
        if capabilities is None
        else capabilities,
    } | more


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method} | ({"params": params} if params else {})


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})


def stateless(method, id=1, meta=None, **params):
    return request(method, id, **params, _meta=envelope() | (meta or {}))


def call(name="search", id=1, arguments=None, **params):
    """A 2026-07-28 tool call."""
    return stateless(
        "tools/call", id, name=name, arguments={"query": "disk"} if arguments is None else arguments, **params
    )


def old_call(name="search", id=1, **params):
    return request("tools/call", id, name=name, **{"arguments": {"query": "disk"}} | params)


def initialize(version="2025-11-25", capabilities=None, id=0, client="old-client"):
    declared = {"elicitation": {}, "sampling": {}} if capabilities is None else capabilities
    return request(
        "initialize", id, protocolVersion=version, capabilities=declared, clientInfo={"name": client, "version": "0.9"}
    )


def result(id=1, **members):
    return {"jsonrpc": "2.0", "id": id, "result": members}


def initialized(version="2025-11-25", id=0):
    return result(id, protocolVersion=version, capabilities={"tools": {}}, serverInfo={"name": "s", "version": "4.2"})


def text_result(text="ok", id=1, **members):
    return result(id, content=[{"type": "text", "text": text}], **members)


def tool_failure(text, id=1):
    return text_result(text, id, isError=True)


def error(code, message="no", id=1, **more):
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message} | more}


def input_required(id=1, state="opaque-state", keys=("name",)):
    asked = {"inputRequests": dict.fromkeys(keys, ASK_NAME)} if keys else {}
    return result(id, resultType="input_required", **asked, **({"requestState": state} if state else {}))


def answers(*keys):
    return {key: {"action": "accept", "content": {"name": "octocat"}} for key in keys}


def task_created(task_id, id=1, **members):
    return result(id, resultType="task", taskId=task_id, **{"status": "working", "ttlMs": 60000} | members)


def task_status(task_id, status, id=1, asks=(), **members):
    if asks:
        members["inputRequests"] = dict.fromkeys(asks, ASK_NAME)
    if status == "completed":
        members.setdefault("result", {"content": [{"type": "text", "text": "done"}]})
    return result(id, resultType="complete", taskId=task_id, status=status, **members)


def tool(name="search", required=("query",), **more):
    properties = {"query": {"type": "string"}, "limit": {"type": "integer"}}
    return {
        "name": name,
        "inputSchema": {"type": "object", "properties": properties, "required": list(required)},
    } | more
