"""One JSON-RPC request on its way through the server."""

from collections.abc import Callable, Mapping
from typing import Any

from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext

from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.memory import Claim
from fsmcp.wrapper.messages import Message, notification
from fsmcp.wrapper.sessions.requests import REUSED
from fsmcp.wrapper.sessions.session import Session

Notify = Callable[[dict[str, Any]], None]


class Exchange:
    """What a transport knows about a request. It is also the SDK's `DispatchContext`, without a back channel."""

    __slots__ = (
        "caller",
        "cancelled",
        "claim",
        "message",
        "on_cancel",
        "reuses_ids",
        "run",
        "send",
        "session",
        "state",
    )

    transport = TransportContext(kind="fsmcp", can_send_request=False)
    can_send_request = False

    def __init__(
        self, message: Message, caller: Caller, claim: Claim, session: Session | None, run: str | None
    ) -> None:
        self.message = message
        self.caller = caller
        self.claim = claim
        self.session = session
        self.state = session.state if session else {}
        """As it was when the request arrived, so that a later choice of workspace cannot move a call in flight."""
        self.reuses_ids = session is not None and session.requests == REUSED
        self.run = run
        """The name that the caller gave its run, if any."""
        self.send: Notify | None = None
        self.cancelled = False
        self.on_cancel: Callable[[], object] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if self.on_cancel:
            self.on_cancel()

    @property
    def request_id(self) -> str | int | None:
        return self.message.id

    @property
    def progress_token(self) -> str | int | None:
        return self.message.progress_token

    @property
    def message_metadata(self) -> ServerMessageMetadata:
        return ServerMessageMetadata(request_context=self)

    def report(self, done: float, total: float | None, text: str | None) -> None:
        if self.send:
            params = {"progressToken": self.progress_token, "progress": done, "total": total, "message": text}
            self.send(notification("notifications/progress", {k: v for k, v in params.items() if v is not None}))

    async def send_raw_request(self, method: str, params: Mapping[str, Any] | None, opts: object = None) -> Any:
        raise NoBackChannelError(method)
