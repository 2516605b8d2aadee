"""`mcp-sidecar check`: a client of its own that probes a server and reports what holds."""
