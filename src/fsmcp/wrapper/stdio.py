"""MCP on stdin and stdout, one message a line. The process is its one caller's session."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import Any, BinaryIO

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import INVALID_REQUEST
from mcp_types.version import LATEST_HANDSHAKE_VERSION

from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.declaration import Effect
from fsmcp.wrapper.errors import Refusal
from fsmcp.wrapper.exchange import Exchange
from fsmcp.wrapper.kernel import Kernel
from fsmcp.wrapper.messages import (
    EDGE_BYTES,
    Message,
    Reply,
    decode,
    encode,
    failure,
    id_in_unreadable,
    id_of,
    parse,
    parse_batch,
)
from fsmcp.wrapper.sessions.requests import mark_of, with_mark
from fsmcp.wrapper.sessions.session import Session

ORDERED_METHODS = ("tools/call", "resources/list", "resources/read")

Answer = asyncio.Task[Reply | None]


class StdioServer:
    """Serves calls as they come, without waiting for replies. Reads run side by side, and each change runs alone."""

    def __init__(self, kernel: Kernel, caller: Caller, *, max_bytes: int) -> None:
        self._kernel = kernel
        self._caller = caller
        self._max_bytes = max_bytes
        self._session = Session.new(caller, LATEST_HANDSHAKE_VERSION)
        self._last_change: set[Answer] = set()
        """The latest change, until it is answered."""
        self._reads_since: set[Answer] = set()
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._room = threading.Semaphore(4)
        # An adapter's stray print must not corrupt the stream, so from here on stdout is stderr.
        self._output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    async def serve(self) -> None:
        """Returns at the end of input or on a signal, once the calls in flight are answered."""
        loop = asyncio.get_running_loop()
        for stop in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop, self._lines.put_nowait, None)
        # A thread, because stdin may be a regular file, which the loop cannot watch.
        threading.Thread(target=self._read_lines, args=(loop,), daemon=True).start()
        async with asyncio.TaskGroup() as calls:
            while (line := await self._lines.get()) is not None:
                self._room.release()
                await self._receive(line, calls)
        with suppress(BrokenPipeError):
            self._output.close()

    def _read_lines(self, loop: asyncio.AbstractEventLoop) -> None:
        with open(os.dup(sys.stdin.fileno()), "rb", buffering=2**16) as lines, suppress(RuntimeError):
            while self._room.acquire() and (line := lines.readline(self._max_bytes + 2)):
                loop.call_soon_threadsafe(self._lines.put_nowait, line + _end_of_line(line, lines))
            loop.call_soon_threadsafe(self._lines.put_nowait, None)

    async def _receive(self, line: bytes, calls: asyncio.TaskGroup) -> None:
        value = None
        try:
            if len(line) - line.endswith(b"\n") > self._max_bytes:
                raise Refusal(413, f"The message is over {self._max_bytes:,} bytes (MAX_REQUEST_BYTES).")
            if line.isspace():
                return
            value = decode(line)
            if isinstance(value, list):
                answers = [self._start(message, calls) for message in parse_batch(value, self._session.revision)]
                calls.create_task(self._reply_to_batch(answers))
                return
            message = parse(value)
        except Refusal as refusal:
            request_id = id_in_unreadable(line) if value is None else id_of(value)
            self._write(failure(request_id, refusal.code, str(refusal)))
            return
        answer = self._start(message, calls, reply=True)
        if message.method == "initialize":
            # It sets the revision in which the next line is read.
            await answer

    def _start(self, message: Message, calls: asyncio.TaskGroup, *, reply: bool = False) -> Answer:
        exchange = self._open(message)
        if message.id is None or message.method not in ORDERED_METHODS:
            return calls.create_task(self._answer_after((), exchange, reply))
        if self._is_change(message):
            answer = calls.create_task(self._answer_after(self._last_change | self._reads_since, exchange, reply))
            self._last_change, self._reads_since = set(), set()
            group = self._last_change
        else:
            answer = calls.create_task(self._answer_after(set(self._last_change), exchange, reply))
            group = self._reads_since
        group.add(answer)
        answer.add_done_callback(group.discard)
        return answer

    def _is_change(self, message: Message) -> bool:
        name = message.params.get("name") if message.params and message.method == "tools/call" else None
        tool = self._kernel.toolbox.tools.get(name) if isinstance(name, str) else None
        return tool is not None and tool.effect is not Effect.READS

    def _open(self, message: Message) -> Exchange:
        if message.id is not None:
            self._session.requests = with_mark(self._session.requests, mark_of(message))
        exchange = self._kernel.exchange(message, self._caller, None if message.has_envelope else self._session)
        if message.progress_token is not None:
            exchange.send = self._write
        if message.id is not None:
            self._session.calls.add(exchange)
        elif message.cancelled_id is not None:
            self._session.cancel(message.cancelled_id)
        return exchange

    async def _answer_after(self, earlier: Collection[Answer], exchange: Exchange, reply: bool) -> Reply | None:
        if earlier:
            await asyncio.wait(earlier)
        if exchange.session:
            # A call works in the workspace that was chosen before it was sent, even if that choice ran only now.
            exchange.state = exchange.session.state
        answer = await self._answer(exchange)
        if not reply:
            return answer
        self._write(answer)
        return None

    async def _reply_to_batch(self, answers: list[Answer]) -> None:
        self._write([reply for reply in await asyncio.gather(*answers) if reply])

    async def _answer(self, exchange: Exchange) -> Reply | None:
        message, revision = exchange.message, self._session.revision
        if message.id is None:
            return None
        try:
            if message.has_envelope:
                if self._session.state and message.method != "server/discover":
                    text = "This revision has no sessions, so the call would miss the session's workspace."
                    return failure(message.id, INVALID_REQUEST, text)
                route = classify_inbound_request({"method": message.method, "params": message.params})
                if isinstance(route, InboundLadderRejection):
                    return failure(message.id, route.code, route.message, route.data)
                revision = route.protocol_version
            reply = await self._kernel.answer(exchange, revision)
        finally:
            self._session.calls.discard(exchange)
            # Progress that is still on its way to the loop must not follow the reply.
            exchange.send = None
            exchange.claim.release()
        if message.method == "initialize" and "result" in reply:
            self._session.revision = reply["result"]["protocolVersion"]
        return None if exchange.cancelled else reply

    def _write(self, message: Any) -> None:
        if message:
            with suppress(BrokenPipeError):
                self._output.writelines((encode(message), b"\n"))
                self._output.flush()


def _end_of_line(start: bytes, lines: BinaryIO) -> bytes:
    """Skips the rest of an overlong line, but for its end, which may hold the message's id."""
    end, piece = b"", start
    while piece and not piece.endswith(b"\n"):
        piece = lines.readline(2**20)
        end = (end + piece)[-EDGE_BYTES:]
    return end
