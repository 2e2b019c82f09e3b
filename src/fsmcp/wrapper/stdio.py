"""MCP on stdin and stdout, one message a line. The process is its one caller's session."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import INVALID_REQUEST
from mcp_types.version import LATEST_HANDSHAKE_VERSION

from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.declaration import Effect
from fsmcp.wrapper.errors import Refusal
from fsmcp.wrapper.exchange import Exchange
from fsmcp.wrapper.kernel import Kernel
from fsmcp.wrapper.messages import Message, Reply, decode, encode, failure, id_of, parse, parse_batch
from fsmcp.wrapper.sessions.requests import mark_of, with_mark
from fsmcp.wrapper.sessions.session import Session


class StdioServer:
    def __init__(self, kernel: Kernel, caller: Caller, *, max_bytes: int) -> None:
        self._kernel = kernel
        self._caller = caller
        self._max_bytes = max_bytes
        self._session = Session.new(caller, LATEST_HANDSHAKE_VERSION)
        self._in_flight: dict[object, Exchange] = {}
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
                loop.call_soon_threadsafe(self._lines.put_nowait, line)
                while line and not line.endswith(b"\n"):
                    line = lines.readline(2**20)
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
                replies = [await self._answer(self._open(m)) for m in parse_batch(value, self._session.revision)]
                self._write([reply for reply in replies if reply])
                return
            message = parse(value)
        except Refusal as refusal:
            self._write(failure(id_of(value), refusal.code, str(refusal)))
            return
        exchange = self._open(message)
        if self._changes_session(message):
            # What was sent after it must see its effect, even if the client did not wait for the reply.
            await self._reply(exchange)
        else:
            calls.create_task(self._reply(exchange))

    def _changes_session(self, message: Message) -> bool:
        name = message.params.get("name") if message.params and message.method == "tools/call" else None
        tool = self._kernel.toolbox.tools.get(name) if isinstance(name, str) else None
        return tool.effect is Effect.SESSION if tool else message.method == "initialize"

    def _open(self, message: Message) -> Exchange:
        if message.id is not None:
            self._session.requests = with_mark(self._session.requests, mark_of(message))
        exchange = self._kernel.exchange(message, self._caller, None if message.has_envelope else self._session)
        if message.progress_token is not None:
            exchange.send = self._write
        if message.id is not None:
            self._in_flight[message.id] = exchange
        elif cancelled := self._in_flight.get(message.cancelled_id):
            cancelled.cancel()
        return exchange

    async def _reply(self, exchange: Exchange) -> None:
        self._write(await self._answer(exchange))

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
            self._in_flight.pop(message.id, None)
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
