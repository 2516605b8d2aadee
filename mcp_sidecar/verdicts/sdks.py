"""The words in which each SDK refuses arguments, a tool's name or a tool's output."""

import re
from functools import cache

_TOOL = r"(?:(?!: ).){1,200}?"
_PYDANTIC = r"\d+ validation errors? for "
_TYPESCRIPT = r"(?:MCP error -32602: )*"
_WRAPPED = r"(?:MCP error -\d+: |Error: |Error (?:executing|calling) tool \S+: )*"

# Each is matched at the start of the error's text. The first that matches decides.
_TEXTS = (
    # The tool ran, and its output was refused.
    ("invalid_output", _TYPESCRIPT + r"(?:Output validation error|Invalid tools/call result)"),  # Python, TypeScript
    ("invalid_output", _TYPESCRIPT + r"(?:Invalid structured content|Tool \S+ has an output schema)"),  # TypeScript
    ("invalid_output", r"validating tool output"),  # Go
    ("invalid_output", rf"Tool \({_TOOL}\) output validation failed"),  # Java
    ("invalid_arguments", rf"Error executing tool {_TOOL}: {_PYDANTIC}\S*Arguments\b"),  # Python
    ("invalid_arguments", _TYPESCRIPT + r"Input validation error: "),  # Python low-level, TypeScript
    ("invalid_arguments", _TYPESCRIPT + r"Invalid arguments for tool "),  # TypeScript to 1.20
    ("invalid_arguments", _PYDANTIC + r"call\["),  # FastMCP
    ("invalid_arguments", r'(?:invalid params: )?validating "arguments": '),  # Go
    ("invalid_arguments", rf"Tool \({_TOOL}\) input validation failed: "),  # Java
    ("invalid_arguments", r"failed to deserialize parameters: "),  # Rust
    ("invalid_arguments", r"input schema validation failed: |failed to bind arguments: "),  # mcp-go
    ("invalid_arguments", r'required argument "[^"]*" not found'),  # mcp-go
    ("unknown_tool", _WRAPPED + r"[Uu]nknown tool(?::| [\"'])"),  # Python, FastMCP, Go, Java, C#
    ("unknown_tool", _WRAPPED + r"[Tt]ool (?:\S{1,200} )?(?:not found|disabled)"),  # TypeScript, Rust, mcp-go
)
_TEXT_LOOKED_AT = 1000


def reason_in_sdk_words(error_text: str) -> str | None:
    start = error_text[:_TEXT_LOOKED_AT]
    return next((reason for reason, pattern in _patterns() if pattern.match(start)), None)


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [(reason, re.compile(pattern)) for reason, pattern in _TEXTS]
