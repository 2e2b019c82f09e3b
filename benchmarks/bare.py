"""The least that a server on the SDK's own transport can do: one tool that reads a file, with no checks."""

import sys
from pathlib import Path

import mcp_types as types
import uvicorn
from mcp.server.lowlevel import Server

BASE, PORT = Path(sys.argv[1]), int(sys.argv[2])


async def call_tool(context, params):
    return types.CallToolResult(content=[types.TextContent(text=(BASE / params.arguments["path"]).read_text())])


# JSON replies with sessions are the SDK's fastest mode.
app = Server("bare", on_call_tool=call_tool).streamable_http_app(json_response=True)
uvicorn.run(app, port=PORT, log_level="warning", access_log=False, loop="uvloop", http="httptools")
