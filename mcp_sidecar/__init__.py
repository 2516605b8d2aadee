"""A reverse proxy that makes any MCP server observable."""

__version__ = "0.2.0"
