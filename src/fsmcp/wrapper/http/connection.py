"""One HTTP connection: uvicorn's own, with the bounds that it lacks, fewer packets and a gentler end.

uvicorn has no hooks for these, so this file and `server.py` reach into its private parts. Its version is therefore
capped in `pyproject.toml`. Before raising the cap, compare its `httptools_impl.py` and `server.py` with the last ones.
"""

import asyncio
import time
from typing import cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fsmcp.wrapper.http.wire import ARRIVED, JOIN_TWO_WRITES

MAX_HEAD_BYTES = 64 * 1024
FIRST_REQUEST_SECONDS = 2
"""How long a stopping server waits for the request that a new connection was opened for."""


class _Outlet:
    """The transport as a response sees it. Joining a head to its body saves a packet, and a sixth of a small call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._held: list[bytes] | None = None
        self.close = transport.close
        self.is_closing = transport.is_closing

    def join_two_writes(self) -> None:
        self._held = []

    def write(self, data: bytes) -> None:
        if self._held is None:
            return self._transport.write(data)
        self._held.append(data)
        if len(self._held) == 2:
            self._transport.writelines(self._held)
            self._held = None
        return None


class Connection(HttpToolsProtocol):
    """Bounds the size of a request's head and the time that it takes, and declines upgrades."""

    _head_bytes = 0
    _timer: asyncio.TimerHandle | None = None
    _declining_upgrade = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._outlet = _Outlet(transport)
        self._expect_request(self.timeout_keep_alive)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._head_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    return self.send_400_response("This server is not a proxy.")
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                return self.send_400_response("The request is not valid HTTP.")
        # The parser would keep any amount of headers, before anyone has shown a token.
        if self._head_bytes > MAX_HEAD_BYTES:
            return self.send_400_response(f"The headers are over {MAX_HEAD_BYTES:,} bytes.")
        if self._is_idle() and not self._timer:
            self._expect_request(self.timeout_keep_alive)
        return None

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        self._declining_upgrade = self.parser.should_upgrade()
        if not self._declining_upgrade:
            self._stop_timer()
            super().on_headers_complete()
            self.cycle.transport = cast(asyncio.Transport, self._outlet)
            self.scope["state"][JOIN_TWO_WRITES] = self._outlet.join_two_writes
            # Trailers go to this list, so that none can pass for a header that a proxy has checked.
            self.headers = []

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._declining_upgrade:
            self.scope["state"][ARRIVED] = True
            super().on_message_complete()

    def shutdown(self) -> None:
        if self.cycle is None:
            self.deadline = time.monotonic()
            self._expect_request(FIRST_REQUEST_SECONDS)
        else:
            super().shutdown()

    def _decline_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 with each request. The parser then skips the body, so it starts again without."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        headers = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, headers)

    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _expect_request(self, seconds: float) -> None:
        """Unlike uvicorn's timer, this one is not put off by a byte now and then."""
        self._stop_timer()
        self._timer = self.loop.call_later(seconds, self.transport.close)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
