"""Runs an adapter's function under a deadline, with one thread hop at most."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import Any

from fsmcp.wrapper.call import LOOP_SECONDS, Call, Restart, Stopped
from fsmcp.wrapper.errors import ToolError

THREADS = 48
WRITER_THREADS = 128
"""Tools that write wait for locks and for the disk, so they have threads of their own and hold up no read."""
GRACE_SECONDS = 1.0
"""How long past its deadline a thread has to stop by itself, before the caller is answered without it."""


class Runner:
    """Runs each function where it belongs: on the loop, or on a thread. Threads are made on demand."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="tool")
        self._writer_threads = ThreadPoolExecutor(WRITER_THREADS, thread_name_prefix="tool-writer")

    async def run(self, call: Call, function: Callable[..., Any], *arguments: Any, quick: bool = False) -> Any:
        """A quick function first gets a few milliseconds on the loop, since a hop costs more than a small call."""
        call.loop_deadline = monotonic() + LOOP_SECONDS if quick else None
        try:
            while True:
                try:
                    if call.loop_deadline:
                        return _start(call, function, arguments)
                    return await self._run_aside(call, function, arguments)
                except Restart as restart:
                    size = restart.size
                call.loop_deadline = None
                await self._wait_for_memory(call, size)
        except Stopped:
            if call.exchange.cancelled:
                raise ToolError("The call was cancelled, and changed nothing.") from None
            raise ToolError(
                f"The call was stopped after {self.timeout:g} seconds (TOOL_TIMEOUT_SECONDS), and changed nothing. "
                "Try a smaller piece of the work."
            ) from None

    async def _run_aside(self, call: Call, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        loop = asyncio.get_running_loop()
        work: asyncio.Future[Any]
        if inspect.iscoroutinefunction(function):
            call.checkpoint()
            work, grace = loop.create_task(function(call, *arguments)), 0.0
        else:
            threads = self._writer_threads if call.writes else self._threads
            work, grace = loop.run_in_executor(threads, _start, call, function, arguments), GRACE_SECONDS

        abandon = partial(_abandon, call, work)
        timer = loop.call_later(call.deadline - monotonic() + grace, abandon)
        # A thread stops at its next checkpoint. Waiting for that keeps its memory counted.
        call.exchange.on_cancel = None if grace else abandon
        try:
            return await work
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                call.exchange.cancelled = True
                raise
            raise Stopped from None
        finally:
            timer.cancel()
            call.exchange.on_cancel = None
            # An error's traceback leads back here. That cycle would keep all that the tool held until a collection.
            del work, abandon

    async def _wait_for_memory(self, call: Call, size: int) -> None:
        claim = call.exchange.claim
        if claim.try_hold(size):
            return
        claim.release()
        try:
            async with asyncio.timeout(call.deadline - monotonic()):
                # Twice the need, so that work whose need grows is not started again at every step.
                await claim.hold(2 * size)
        except TimeoutError:
            raise ToolError("The server is busy with other large calls, and changed nothing. Try again.") from None


def _abandon(call: Call, work: asyncio.Future[Any]) -> None:
    if not call.committed:
        work.cancel()


def _start(call: Call, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    call.checkpoint()
    return function(call, *arguments)
