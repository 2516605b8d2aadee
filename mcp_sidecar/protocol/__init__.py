"""What MCP puts on the wire. No I/O and no clock."""
