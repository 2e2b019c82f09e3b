"""What can go wrong, by who needs to hear of it."""

from collections.abc import Mapping

from mcp_types import INVALID_REQUEST


class StartupError(Exception):
    """The server cannot start. The message is one line that names the setting at fault."""


class ToolError(Exception):
    """A call failed. The message goes to the caller: it names the cause and says what to try."""


class NotFoundError(ToolError):
    """What the caller asked for does not exist."""


class NoSession(ToolError):
    """A tool has something to remember, and the request has no session to hold it."""

    def __init__(self, tool: str) -> None:
        super().__init__(
            f"{tool} needs a session to remember its result, and this request has none: only a client that sent "
            "initialize has one. Without it, a request works in the whole of its pin, which is set by the URL "
            "/workspaces/{name}/mcp or the header X-Workspace, or on stdio by --workspace."
        )


class Refusal(Exception):
    """A request was turned away before it could do anything."""

    def __init__(
        self, status: int, message: str, *, code: int = INVALID_REQUEST, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers or {}


class Unavailable(Refusal):
    """Something that the server depends on is down, and the request is safe to send again."""

    def __init__(self, message: str) -> None:
        super().__init__(503, message, code=-32000, headers={"retry-after": "1"})
