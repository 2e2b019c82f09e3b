"""An MCP server that gives AI agents a file system they can be trusted with."""
