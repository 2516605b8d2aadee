"""How servers say "bad arguments". There is no single signal, so these are the words of each SDK, as data."""

import re
from collections.abc import Iterable

from mcp_sidecar.model.errors import UsageError

_TOOL = r"(?:(?!: ).){1,200}?"
_PYDANTIC = r"\d+ validation errors? for "
_TYPESCRIPT = r"(?:MCP error -32602: )*"

# Each is matched at the start of the error's text. The first that matches decides.
RULES = (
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
    ("unknown_tool", _TYPESCRIPT + r"[Uu]nknown tool(?::| [\"'])"),  # Python, FastMCP, Go, Java, C#
    ("unknown_tool", _TYPESCRIPT + rf"[Tt]ool (?:{_TOOL} )?(?:not found|disabled)"),  # TypeScript, Rust, mcp-go
    # These SDKs have checked the arguments, and may have coerced them: whatever the schema says, the tool ran.
    ("is_error", r"Error executing tool |Error calling tool "),  # Python, FastMCP
    ("is_error", _PYDANTIC),
)
_TEXT_LOOKED_AT = 1000


class RejectionRules:
    def __init__(self, operator_rules: Iterable[tuple[str, str]] = ()) -> None:
        try:
            self._rules = [(reason, re.compile(pattern)) for reason, pattern in (*operator_rules, *RULES)]
        except re.error as error:
            raise UsageError(f"--rejection-rule: {error.pattern!r} is not a regular expression: {error}") from None

    def reason_for(self, error_text: str | None) -> str | None:
        start = (error_text or "")[:_TEXT_LOOKED_AT]
        return next((reason for reason, pattern in self._rules if pattern.match(start)), None)
