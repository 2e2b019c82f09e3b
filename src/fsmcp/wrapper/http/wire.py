"""One HTTP request and its response, straight on ASGI: a framework's objects would cost a fifth of a small call."""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from fsmcp.wrapper.errors import Refusal, Unavailable
from fsmcp.wrapper.memory import FREE_BYTES, Claim
from fsmcp.wrapper.messages import encode

BODY_SECONDS = 30
STALL_SECONDS = 30
CHUNK_BYTES = 2 * 1024 * 1024
JSON = b"application/json"

# What the connection puts in the scope's state.
ARRIVED = "fsmcp.arrived"
JOIN_TWO_WRITES = "fsmcp.join_two_writes"

_SINGLE_HEADERS = (b"authorization", b"x-workspace", b"x-run", b"mcp-session-id", b"origin", b"host")


class Wire:
    """The request's headers and body, and the ways to answer it."""

    __slots__ = ("_send", "extra_headers", "headers", "receive", "request_id", "run", "scope", "started")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.receive = receive
        self._send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.extra_headers: list[tuple[bytes, bytes]] = []
        self.started = False
        self.request_id: str | int | None = None
        self.run: str | None = None

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def refuse_repeated_headers(self) -> None:
        """A proxy and this server could each believe a different copy."""
        if len(self.headers) != len(self.scope["headers"]):
            for name, value in self.scope["headers"]:
                if name in _SINGLE_HEADERS and value != self.headers[name]:
                    raise Refusal(400, f"The header {name.decode()} was sent twice, with different values.")

    def add_headers(self, headers: Mapping[str, str]) -> None:
        self.extra_headers += [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]

    async def read_body(self, limit: int, claim: Claim) -> bytes | bytearray:
        declared = int(self.headers.get(b"content-length", 0))
        body, has_waited = bytearray(), False
        # Most bodies come with their headers, and a timer would cost more than reading them.
        cannot_wait = ARRIVED in self.scope["state"] and 0 < declared <= FREE_BYTES
        try:
            async with nullcontext() if cannot_wait else asyncio.timeout(BODY_SECONDS):
                while (size := max(declared, len(body))) <= limit:
                    if size > FREE_BYTES and not claim.try_hold(declared or limit):
                        has_waited = True
                        await claim.hold(declared or limit)
                    event = await self.receive()
                    if event["type"] == "http.disconnect":
                        raise ClientDisconnect
                    body += event["body"]
                    if not event.get("more_body") and len(body) <= limit:
                        return body
        except TimeoutError:
            # A turn that came late left the client too little time, which is no fault of the client's.
            if has_waited:
                raise Unavailable("The server is busy with other large requests. Try again.") from None
            raise Refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from None
        raise Refusal(413, f"The body is over {limit:,} bytes (MAX_REQUEST_BYTES). Send the content in parts.")

    async def disconnected(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass

    async def send(self, event: Message) -> None:
        """For responses that are built elsewhere, and for streams. Gives up on a client that has stopped reading."""
        if event["type"] == "http.response.start":
            self.started = True
            event["headers"] = [*event["headers"], *self.extra_headers]
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await self._send(event)
        except TimeoutError:
            raise ClientDisconnect from None

    async def start(self, status: int, *headers: tuple[bytes, bytes]) -> None:
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            chunk = memoryview(data)[start : start + CHUNK_BYTES]
            await self.send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def end(self) -> None:
        await self.send({"type": "http.response.body"})

    async def respond(self, status: int, body: bytes = b"", content_type: bytes = JSON) -> None:
        headers = [(b"content-length", b"%d" % len(body))] if status != 204 else []
        if body:
            headers.append((b"content-type", content_type))
        if len(body) > FREE_BYTES:
            # Returns only once the client has taken it, so that its memory stays counted until then.
            await self.start(status, *headers)
            await self.write(body)
            await self.end()
        else:
            self.started = True
            if body and self.scope["method"] != "HEAD":
                self.scope["state"][JOIN_TWO_WRITES]()
            await self._send({"type": "http.response.start", "status": status, "headers": headers + self.extra_headers})
            await self._send({"type": "http.response.body", "body": body})

    async def respond_json(self, status: int, value: Any) -> None:
        await self.respond(status, encode(value))
