apiVersion: v2
name: mcp-filesystem
description: fsmcp, an MCP server that gives AI agents a file system
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [mcp, ark, filesystem]
