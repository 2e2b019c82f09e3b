"""The contract between the wrapper and an adapter."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Protocol

from mcp_types import ListResourcesResult, ReadResourceResult, ResourceTemplate
from starlette.requests import Request
from starlette.types import ASGIApp

from fsmcp.wrapper.call import Call
from fsmcp.wrapper.declaration import Tool
from fsmcp.wrapper.errors import StartupError

ENTRY_POINT_GROUP = "fsmcp.adapters"


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the wrapper tells an adapter about the server."""

    session_file: Path
    """Callers must never reach this file, or those beside it whose names start with its name."""
    uses_session_file: bool
    """False when sessions live elsewhere. Another server may still keep its own there."""
    may_write: bool
    """False when no caller can use any tool that writes."""


@dataclass(frozen=True, kw_only=True)
class Route:
    """Serves `/{prefix}/{path}`, to the callers that may use `tool`."""

    method: str
    prefix: str
    tool: str
    handle: Callable[[Call, Request, str], Awaitable[ASGIApp]]


class Resources(Protocol):
    """MCP resources under one URI scheme. Both functions run on a thread."""

    scheme: str
    templates: Sequence[ResourceTemplate]
    list_tool: str
    """Listing is open to the callers that may use this tool."""
    read_tool: str

    def list(self, call: Call, cursor: str | None) -> ListResourcesResult: ...

    def read(self, call: Call, uri: str) -> ReadResourceResult: ...


class Adapter:
    """Subclass this, and name the subclass in the entry point group `fsmcp.adapters`."""

    instructions: str = ""
    tools: Sequence[Tool] = ()
    routes: Sequence[Route] = ()
    resources: Resources | None = None

    def __init__(self, setup: Setup) -> None:
        """Read settings here, and raise `StartupError` for a bad one."""

    def running(self) -> AbstractAsyncContextManager[Any]:
        """Entered before the first call, and left after the last."""
        return nullcontext()

    def check(self) -> None:
        """Raise if the adapter cannot serve: `/ready` then gives the message. Runs on a thread."""


def load_adapters(names: Sequence[str], setup: Setup) -> dict[str, Adapter]:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    adapters = {}
    for name in dict.fromkeys(names):
        if name not in installed.names:
            raise StartupError(f"ADAPTERS: {name!r} is not installed. Installed: {', '.join(sorted(installed.names))}")
        with starting(name):
            adapters[name] = installed[name].load()(setup)
            _check(adapters[name])
    return adapters


@contextmanager
def starting(name: str) -> Iterator[None]:
    """Whatever an adapter raises while it starts becomes the one line that stops the server."""
    try:
        yield
    except StartupError:
        raise
    except Exception as error:
        raise StartupError(f"ADAPTERS: {name!r} failed to start: {error!r}") from error


def _check(adapter: Adapter) -> None:
    followed = [route.tool for route in adapter.routes]
    if adapter.resources:
        followed += [adapter.resources.list_tool, adapter.resources.read_tool]
    if unknown := set(followed) - {tool.name for tool in adapter.tools}:
        raise ValueError(f"a route or resource follows the tool {min(unknown)}, which the adapter does not have")
