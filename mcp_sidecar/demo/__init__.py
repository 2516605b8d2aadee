"""A sample incident-response server and traffic for it, both on the official SDK (the `demo` extra)."""

import importlib.util

from mcp_sidecar.model.errors import UsageError


def require_sdk() -> None:
    # The module came with SDK 2, so this also catches an SDK 1 that is installed for something else.
    if importlib.util.find_spec("mcp_types") is None or importlib.util.find_spec("mcp") is None:
        raise UsageError(
            "the demo needs version 2 of the MCP SDK: run `pip install 'mcp>=2.4,<3'`, "
            "or reinstall mcp-sidecar with its `demo` extra"
        )
