"""Gets a reply to its caller: as plain JSON, or at the end of an event stream if there is progress to tell."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fsmcp.wrapper.exchange import Exchange
from fsmcp.wrapper.http.wire import Wire
from fsmcp.wrapper.messages import Reply, encode

WATCH_AFTER_SECONDS = 0.05

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)


async def deliver(
    wire: Wire, exchange: Exchange, answer: Awaitable[Reply], status_of: Callable[[Reply], int] | None = None
) -> None:
    try:
        if exchange.progress_token is not None and b"text/event-stream" in wire.headers.get(b"accept", b""):
            reply = await _stream_progress(wire, exchange, answer)
        else:
            reply = await answer
        if wire.started:
            await _send_event(wire, reply)
            await wire.end()
        else:
            await wire.respond(status_of(reply) if status_of else 200, encode(reply))
    finally:
        exchange.claim.release()


async def _stream_progress(wire: Wire, exchange: Exchange, answer: Awaitable[Reply]) -> Reply:
    events: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
    exchange.send = events.put_nowait
    work = asyncio.ensure_future(answer)
    work.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            if not wire.started:
                await wire.start(200, *_STREAM_HEADERS)
            await _send_event(wire, event)
    except BaseException:
        exchange.cancel()
        await asyncio.wait([work])
        raise
    return work.result()


async def _send_event(wire: Wire, message: dict[str, Any]) -> None:
    await wire.write(b"event: message\ndata: %b\n\n" % encode(message))


@contextmanager
def cancelled_by_disconnect(wire: Wire, exchange: Exchange) -> Iterator[None]:
    """Without a session, hanging up is how a caller cancels. Quick calls end before the watch starts."""
    watch: asyncio.Task[None] | None = None

    async def cancel_on_disconnect() -> None:
        await wire.disconnected()
        exchange.cancel()

    def start() -> None:
        nonlocal watch
        watch = asyncio.create_task(cancel_on_disconnect())

    timer = asyncio.get_running_loop().call_later(WATCH_AFTER_SECONDS, start)
    try:
        yield
    finally:
        timer.cancel()
        if watch:
            watch.cancel()
