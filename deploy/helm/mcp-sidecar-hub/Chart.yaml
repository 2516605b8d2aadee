apiVersion: v2
name: mcp-sidecar-hub
description: One history for a fleet of mcp-sidecars, which outlives their pods
type: application
version: 0.2.0
