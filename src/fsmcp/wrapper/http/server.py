"""Serves until a signal says to stop."""

import asyncio
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from fsmcp.wrapper.http.connection import Connection
from fsmcp.wrapper.http.listener import refuse_newcomers
from fsmcp.wrapper.http.router import Router
from fsmcp.wrapper.settings import WrapperSettings

KEEP_ALIVE_SECONDS = 130
"""Longer than clients and proxies keep an idle connection, so that we never close one under a request."""
HANDSHAKE_SECONDS = 0.1


class _Server(uvicorn.Server):
    """Stops without resetting a connection, since a client cannot know whether a reset call has run."""

    def __init__(self, config: uvicorn.Config, delay: int) -> None:
        super().__init__(config)
        self._delay = delay

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # While proxies move away, requests are still served, and each reply ends its connection.
        self.server_state.lame_duck = True
        for connection in list(self.server_state.connections):
            connection.retire(within=0)
        end = time.monotonic() + self._delay
        while time.monotonic() < end and not self.force_exit:
            await asyncio.sleep(0.1)
        for listener in sockets or ():
            # A worker shares the listener, and may be the only one that stops. Its supervisor decides.
            if not multiprocessing.parent_process():
                refuse_newcomers(listener)
            await asyncio.sleep(HANDSHAKE_SECONDS)
            for client in self._stop_listening(listener):
                with suppress(OSError):
                    await asyncio.get_running_loop().connect_accepted_socket(self._connection, client)
        await super().shutdown(sockets)

    def _stop_listening(self, listener: socket.socket) -> list[socket.socket]:
        """Returns the connections that wait to be accepted, which closing would reset."""
        waiting = []
        with listener.dup() as last, suppress(OSError):
            for server in self.servers:
                server.close()
            listener.close()
            last.setblocking(False)
            while True:
                waiting.append(last.accept()[0])
        return waiting

    def _connection(self) -> Connection:
        return Connection(self.config, self.server_state, {})


async def serve(router: Router, open_listener: Callable[[], socket.socket], settings: WrapperSettings) -> None:
    """Listens only once a signal would stop it cleanly. Returns once the calls in flight are answered."""
    config = uvicorn.Config(
        router,
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(settings.tool_timeout_seconds) + 5,
    )
    server = _Server(config, settings.shutdown_delay)
    # uvicorn raises the signal again when it is done, which by default would kill us before sessions are saved.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, server.handle_exit)
    if supervisor := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def follow_supervisor() -> None:
            loop.remove_reader(supervisor.sentinel)
            os.kill(os.getpid(), signal.SIGTERM)

        loop.add_reader(supervisor.sentinel, follow_supervisor)
    await server.serve([open_listener()])
