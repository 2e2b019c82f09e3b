"""What a running tool knows of its caller, and how it cooperates with the server."""

import asyncio
from collections.abc import Callable, Mapping
from hashlib import blake2s
from time import monotonic
from typing import Any

from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.errors import NoSession
from fsmcp.wrapper.exchange import Exchange

LOOP_SECONDS = 0.004
LOOP_BYTES = 2 * 1024 * 1024
PROGRESS_INTERVAL = 0.1


class Stopped(BaseException):
    """The call was cancelled or ran out of time. Not an `Exception`, so that a tool cannot swallow it by accident."""


class Restart(BaseException):
    """The call has outgrown where it runs. It starts again on a thread, once `size` bytes are free."""

    def __init__(self, size: int = 0) -> None:
        self.size = size


class Call:
    """The first argument of every tool."""

    def __init__(
        self,
        exchange: Exchange,
        *,
        adapter: str,
        tool: str,
        writes: bool,
        may_write: bool,
        timeout: float,
        offers: Callable[[Caller, str], bool],
    ) -> None:
        self.caller = exchange.caller
        self.tool = tool
        self.writes = writes
        self.may_write = may_write
        self.exchange = exchange
        self.adapter = adapter
        self.deadline = monotonic() + timeout
        self.loop_deadline: float | None = None
        self._offers = offers
        self.committed = False
        self.new_state: dict[str, Any] | None = None
        self._loop = asyncio.get_running_loop() if exchange.send else None
        self._next_report = 0.0
        self._reported = -1.0
        self._request: str | None = None

    @property
    def session(self) -> str | None:
        """A key for the caller's session, the same on every replica. The session's id cannot be told from it."""
        session = self.exchange.session
        return session.key if session else None

    @property
    def run(self) -> str:
        """The job that this call is part of: the header `X-Run`, or else its session, or else its credential."""
        if self.exchange.run:
            return self.exchange.run
        if self.session:
            return f"session-{self.session[:10]}"
        return "caller-" + blake2s(self.caller.credential.encode(), digest_size=5, person=b"caller").hexdigest()

    @property
    def request(self) -> str | None:
        """A digest that a retry of this call shares, and no other call. None where a retry cannot be recognised."""
        exchange = self.exchange
        if exchange.session is None or exchange.request_id is None or exchange.reuses_ids:
            return None
        if self._request is None:
            digest = blake2s(ascii((exchange.session.id, exchange.request_id)).encode(), digest_size=16)
            digest.update(exchange.message.canonical())
            self._request = digest.hexdigest()
        return self._request

    @property
    def state(self) -> Mapping[str, Any]:
        """What this adapter had remembered in the session when the call began. Empty where there is no session."""
        state: Mapping[str, Any] = self.exchange.state.get(self.adapter, {})
        return state

    def may_use(self, tool: str) -> bool:
        """Whether the policy gives this caller that tool, for one that does another's work."""
        return self._offers(self.caller, tool)

    def remember(self, state: Mapping[str, Any]) -> None:
        """Replace this adapter's session state with some JSON. It is stored once the tool returns, before the reply."""
        if self.exchange.session is None:
            raise NoSession(self.tool)
        self.new_state = dict(state)

    def checkpoint(self) -> None:
        """Call this often in long work: it ends the call if it was cancelled or ran out of time."""
        if self.committed:
            return
        now = monotonic()
        if now > self.deadline or self.exchange.cancelled:
            raise Stopped
        if self.loop_deadline and now > self.loop_deadline:
            raise Restart

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """A checkpoint that also tells the caller how far the work has come, if they asked."""
        self.checkpoint()
        if self._loop and done > self._reported and (now := monotonic()) >= self._next_report:
            self._next_report, self._reported = now + PROGRESS_INTERVAL, done
            self._loop.call_soon_threadsafe(self.exchange.report, done, total, message)

    def commit(self) -> None:
        """The last checkpoint: from here the call runs to its end, and its real result is reported."""
        if self.committed:
            return
        # Set first: the loop gives up on a late call only while this is false, so the two cannot disagree.
        self.committed = True
        if monotonic() > self.deadline or self.exchange.cancelled:
            self.committed = False
            raise Stopped

    def reserve(self, size: int) -> None:
        """Say that the call is about to hold `size` bytes. It may be started again later, so change nothing first."""
        if self.committed:
            return
        # The server has let go of a late call's claim, and would never release what it took now.
        self.checkpoint()
        if (self.loop_deadline and size > LOOP_BYTES) or not self.exchange.claim.try_hold(size):
            raise Restart(size)

    def will_block(self) -> None:
        """A `quick` tool calls this before it waits for anything, and is started again on a thread."""
        if self.loop_deadline:
            raise Restart
