"""The requests that the benchmarks send."""

from collections.abc import Mapping
from typing import Any

import msgspec

Message = dict[str, Any]

HANDSHAKE_VERSION = "2025-11-25"
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": HANDSHAKE_VERSION,
        "capabilities": {},
        "clientInfo": {"name": "bench", "version": "1"},
    },
}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def request(number: int, method: str, client: str | None = "bench", **params: Any) -> Message:
    """A 2026-07-28 request, or with no `client`, one for a session."""
    if client:
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": client, "version": "1.0.0"},
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def call(number: int, tool: str = "search", client: str | None = "bench", **arguments: Any) -> Message:
    """About 350 bytes. No two have the same id or values, so that no cache is flattered."""
    usual = {"query": f"checkout errors since deploy {number}", "limit": 1 + number % 50}
    return request(number, "tools/call", client, name=tool, arguments=usual | arguments)


def records(size: int) -> list[Message]:
    """About `size` bytes of JSON with plenty of structure, which costs more to read than one long string."""
    record = {"service": "checkout", "level": "error", "count": 17, "text": "upstream timed out after 30 s, twice"}
    return [record] * (size // (len(msgspec.json.encode(record)) + 1))


def post(message: Message, headers: Mapping[str, str] | None = None) -> bytes:
    """The whole HTTP request."""
    body, params = msgspec.json.encode(message), message.get("params", {})
    fields = {
        "Host": "127.0.0.1",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "Content-Length": str(len(body)),
        "MCP-Protocol-Version": "2026-07-28" if "_meta" in params else HANDSHAKE_VERSION,
    }
    if "_meta" in params:
        fields["Mcp-Method"] = message["method"]
        if name := params.get("name") or params.get("taskId"):
            fields["Mcp-Name"] = name
    head = "".join(f"{name}: {value}\r\n" for name, value in (*fields.items(), *(headers or {}).items()))
    return f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + body
