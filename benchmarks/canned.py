"""A server that costs next to nothing, over stdio. Each tool's name says how it answers."""

import functools
import json
import sys
from typing import Any

TOOL_COUNT = 1000
RESULT = {"content": [{"type": "text", "text": "INC-2041: checkout is slow in one region. " * 12}], "isError": False}

_TASK = {"createdAt": "2026-08-01T12:00:00Z", "lastUpdatedAt": "2026-08-01T12:00:00Z", "ttlMs": 60000}
_SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "limit": {"type": "integer", "minimum": 1}},
    "required": ["query"],
}


def result_of(message: dict[str, Any]) -> dict[str, Any]:
    params = message.get("params", {})
    match message["method"]:
        case "tools/call":
            return _call(message["id"], params["name"], params["arguments"])
        case "tasks/get":
            return _TASK | {"taskId": params["taskId"], "status": "completed", "result": RESULT}
        case "tools/list":
            return _tools(TOOL_COUNT if params.get("_meta", {}).get("bench/many") else 1)
        case "initialize":
            server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "canned", "version": "1"}}
            return server | {"protocolVersion": params["protocolVersion"]}
    return {}


def _call(number: int, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if arguments["limit"] == "ten":
        return _failure(f"Error executing tool {tool}: 1 validation error for {tool}Arguments\nlimit\n  Not an integer")
    if arguments.get("crash"):
        return _failure(f"Error executing tool {tool}: the index is offline")
    if tool == "diagnose":
        return _TASK | {"resultType": "task", "taskId": f"task-{number}", "status": "working"}
    return RESULT


def _failure(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": True}


@functools.cache
def _tools(count: int) -> dict[str, Any]:
    names = ["search", *(f"tool_{number}" for number in range(1, count))]
    return {"tools": [{"name": name, "description": "Finds incidents.", "inputSchema": _SCHEMA} for name in names]}


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (received := json.loads(line)):
            print(json.dumps({"jsonrpc": "2.0", "id": received["id"], "result": result_of(received)}), flush=True)
