"""JSON-RPC and MCP error codes."""

from mcp_sidecar.protocol.messages import read_members, text
from mcp_sidecar.protocol.views import Error

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002  # before 2026-07-28
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
URL_ELICITATION_REQUIRED = -32042  # 2025-11-25 only

_DEFINED = {PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR}
_DEFINED |= {HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION, URL_ELICITATION_REQUIRED}


def code_of(error: Error) -> int | None:
    return error.code if type(error.code) is int and abs(error.code) < 2**63 else None


def final_code(error: Error) -> int | None:
    """The code, or the one that replaced it if it is the release candidate's.

    -32000 to -32019 have no fixed meaning, so a code alone proves nothing: its data or its words must agree.
    """
    code = code_of(error)
    if code not in (-32001, -32003, -32004):
        return code
    words, data = (text(error.message) or "")[:200].lower(), read_members(error.data)
    if code == -32001 and "header" in words and "match" in words:
        return HEADER_MISMATCH
    if code == -32003 and ("requiredCapabilities" in data or "client capabilit" in words):
        return MISSING_CAPABILITY
    if code == -32004 and ("supported" in data or "protocol version" in words):
        return UNSUPPORTED_VERSION
    return code


def is_reserved_but_undefined(code: int) -> bool:
    return -32768 <= code <= -32020 and code not in _DEFINED
