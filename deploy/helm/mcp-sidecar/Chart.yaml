apiVersion: v2
name: mcp-sidecar
description: Runs an MCP server with mcp-sidecar in front of it, as a native sidecar
type: application
version: 0.2.0
# A Service finds a named port on a native sidecar from this version on.
kubeVersion: ">=1.33.0-0"
