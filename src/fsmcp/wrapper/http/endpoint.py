"""`/mcp` in every revision, and `/jsonrpc`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from mcp.shared import inbound
from mcp_types import HEADER_MISMATCH, INVALID_PARAMS, METHOD_NOT_FOUND
from mcp_types.methods import validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError
from starlette.datastructures import Headers

from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.errors import Refusal, Unavailable
from fsmcp.wrapper.http.delivery import cancelled_by_disconnect, deliver
from fsmcp.wrapper.http.wire import JSON, Wire
from fsmcp.wrapper.kernel import Kernel
from fsmcp.wrapper.memory import Budget, Claim
from fsmcp.wrapper.messages import Message, Reply, decode, encode, failure, id_in_unreadable, id_of, parse, parse_batch
from fsmcp.wrapper.sessions.requests import mark_of
from fsmcp.wrapper.sessions.session import Session

BODY_BYTES = 64 * 1024 * 1024
PLAIN_METHODS = ("tools/list", "tools/call", "ping")


class Endpoint:
    """Reads a JSON-RPC message, finds its session, and hands it to the kernel."""

    def __init__(self, kernel: Kernel, *, max_bytes: int) -> None:
        self._kernel = kernel
        self._sessions = kernel.sessions
        self._max_bytes = max_bytes
        self._bodies = Budget(BODY_BYTES)

    def post_mcp(self, wire: Wire, caller: Caller) -> Awaitable[None]:
        return self._with_body(wire, caller, self._mcp)

    def post_jsonrpc(self, wire: Wire, caller: Caller) -> Awaitable[None]:
        return self._with_body(wire, caller, self._jsonrpc)

    async def delete_mcp(self, wire: Wire, caller: Caller, status: int = 200) -> None:
        session = await self._sessions.acquire(_session_id(wire), caller.owner)
        try:
            await self._sessions.delete(session)
        finally:
            self._sessions.release(session)
        await wire.respond(status)

    async def _with_body(
        self, wire: Wire, caller: Caller, serve: Callable[[Wire, Caller, Any], Awaitable[None]]
    ) -> None:
        if not wire.headers.get(b"content-type", b"").lower().startswith(JSON):
            raise Refusal(415, "Send the header 'Content-Type: application/json'.")
        claim = Claim(self._bodies)
        try:
            value = _decoded(wire, await wire.read_body(self._max_bytes, claim))
            wire.request_id = id_of(value)
            await serve(wire, caller, value)
        finally:
            claim.release()

    async def _mcp(self, wire: Wire, caller: Caller, value: Any) -> None:
        message = None if isinstance(value, list) and b"mcp-session-id" in wire.headers else parse(value)
        revision = wire.header(b"mcp-protocol-version")
        stateless = revision is not None and revision not in HANDSHAKE_PROTOCOL_VERSIONS
        if message and message.method == "initialize" and not (stateless and message.meta):
            return await self._initialize(wire, caller, message)
        if revision and revision not in KNOWN_PROTOCOL_VERSIONS and not (message and message.has_envelope):
            known = ", ".join(KNOWN_PROTOCOL_VERSIONS)
            raise Refusal(400, f"The MCP-Protocol-Version is not supported. This server speaks {known}.")
        if message and (stateless or message.has_envelope):
            return await self._stateless(wire, caller, message, value)

        marks = (mark_of(message),) if message and message.id is not None else ()
        session = await self._sessions.acquire(_session_id(wire), caller.owner, marks)
        try:
            if message is None:
                await self._batch(wire, caller, session, parse_batch(value, session.revision))
            elif message.id is None:
                await self._notify(session, message)
                await wire.respond(202)
            else:
                exchange = self._kernel.exchange(message, caller, session, wire.run)
                session.calls.add(exchange)
                try:
                    await deliver(wire, exchange, self._kernel.answer(exchange, session.revision))
                finally:
                    session.calls.discard(exchange)
        finally:
            self._sessions.release(session)
        return None

    async def _initialize(self, wire: Wire, caller: Caller, message: Message) -> None:
        if message.id is None:
            raise Refusal(400, 'initialize is a request, so it needs an "id".')
        reply = await self._kernel.answer(self._kernel.exchange(message, caller), LATEST_HANDSHAKE_VERSION)
        if "result" in reply:
            session = await self._sessions.create(caller, reply["result"]["protocolVersion"], mark_of(message))
            wire.add_headers({"mcp-session-id": session.id})
        await wire.respond_json(200, reply)

    async def _notify(self, session: Session, message: Message) -> None:
        if (request_id := message.cancelled_id) is not None:
            await self._sessions.cancel(session, request_id)

    async def _batch(self, wire: Wire, caller: Caller, session: Session, messages: list[Message]) -> None:
        """In order, and each reply sent as it is ready, so that a batch holds no more memory than one call."""
        marks = [mark_of(message) for message in messages if message.id is not None]
        self._sessions.release(await self._sessions.acquire(session.id, caller.owner, marks))
        for message in messages:
            if message.id is None:
                # A notification has no reply to carry a failure, and the calls around it still need theirs.
                with suppress(Unavailable):
                    await self._notify(session, message)
                continue
            exchange = self._kernel.exchange(message, caller, session, wire.run)
            session.calls.add(exchange)
            try:
                try:
                    reply = await self._kernel.answer(exchange, session.revision)
                except Refusal as refusal:
                    reply = failure(message.id, refusal.code, str(refusal))
                separator = b"," if wire.started else b"["
                if not wire.started:
                    await wire.start(200, (b"content-type", JSON))
                await wire.write(separator + encode(reply))
            finally:
                session.calls.discard(exchange)
                exchange.claim.release()
        if wire.started:
            await wire.write(b"]")
            await wire.end()
        else:
            await wire.respond(202)

    async def _stateless(self, wire: Wire, caller: Caller, message: Message, value: dict[str, Any]) -> None:
        if message.id is None:
            return await wire.respond(202)
        if b"mcp-session-id" in wire.headers and message.method != "server/discover":
            raise Refusal(400, "This revision has no sessions, so the call would miss the session's workspace.")
        headers = Headers(scope=wire.scope)
        if repeated := inbound.find_duplicated_routing_header(headers.items()):
            raise Refusal(400, f"The header {repeated} was sent twice.", code=HEADER_MISMATCH)
        route = inbound.classify_inbound_request(value, headers=headers)
        if isinstance(route, inbound.InboundLadderRejection):
            reply = failure(message.id, route.code, route.message, route.data)
            return await wire.respond_json(inbound.ERROR_CODE_HTTP_STATUS[route.code], reply)
        status_of = partial(_stateless_status, message, route.protocol_version)
        return await self._without_session(wire, caller, message, route.protocol_version, status_of)

    async def _jsonrpc(self, wire: Wire, caller: Caller, value: Any) -> None:
        message = parse(value)
        if b"mcp-session-id" in wire.headers:
            raise Refusal(400, "/jsonrpc has no sessions, so this call would miss its workspace. Send it to /mcp.")
        if message.id is None:
            raise Refusal(400, 'The message needs an "id": /jsonrpc runs nothing that it cannot answer.')
        if message.method not in PLAIN_METHODS:
            raise Refusal(200, f"/jsonrpc serves only {', '.join(PLAIN_METHODS)}.", code=METHOD_NOT_FOUND)
        await self._without_session(wire, caller, message, LATEST_HANDSHAKE_VERSION, None)

    async def _without_session(
        self, wire: Wire, caller: Caller, message: Message, revision: str, status_of: Callable[[Reply], int] | None
    ) -> None:
        exchange = self._kernel.exchange(message, caller, None, wire.run)
        with cancelled_by_disconnect(wire, exchange):
            await deliver(wire, exchange, self._kernel.answer(exchange, revision), status_of)


def _decoded(wire: Wire, body: bytes | bytearray) -> Any:
    try:
        return decode(body)
    except Refusal:
        wire.request_id = id_in_unreadable(body)
        raise


def _session_id(wire: Wire) -> str:
    if not (session_id := wire.header(b"mcp-session-id")):
        raise Refusal(400, "The header Mcp-Session-Id is missing. Send initialize first: its response has the id.")
    return session_id


def _stateless_status(message: Message, revision: str, reply: Reply) -> int:
    if "error" not in reply:
        return 200
    # Bad params are a 400 only when the envelope holds them. A tool's or a resource's own failure is a 200.
    if (code := reply["error"]["code"]) == INVALID_PARAMS:
        with suppress(ValidationError):
            validate_client_request("server/discover", revision, {"_meta": message.meta})
            return 200
    return inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)
