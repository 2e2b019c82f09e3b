"""The generic half of fsmcp: transports, sessions and access. It knows nothing of files.

The names exported here are the public API for adapters.
"""

from fsmcp.wrapper.adapter import Adapter, Resources, Route, Setup
from fsmcp.wrapper.arguments import Arguments
from fsmcp.wrapper.call import Call, Stopped
from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.declaration import Content, Effect, Tool, tool
from fsmcp.wrapper.durable import sync
from fsmcp.wrapper.errors import NotFoundError, StartupError, ToolError
from fsmcp.wrapper.settings import Environment

__all__ = [
    "Adapter",
    "Arguments",
    "Call",
    "Caller",
    "Content",
    "Effect",
    "Environment",
    "NotFoundError",
    "Resources",
    "Route",
    "Setup",
    "StartupError",
    "Stopped",
    "Tool",
    "ToolError",
    "sync",
    "tool",
]
