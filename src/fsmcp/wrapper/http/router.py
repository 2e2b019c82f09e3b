"""The ASGI application: finds a request's handler, and turns every refusal into a response."""

import logging
import re
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from time import perf_counter
from urllib.parse import unquote, unquote_to_bytes

from mcp_types import INTERNAL_ERROR
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message as Event
from starlette.types import Receive, Scope, Send

from fsmcp.wrapper import metrics
from fsmcp.wrapper.adapter import Route
from fsmcp.wrapper.caller import Caller, parse_run
from fsmcp.wrapper.errors import NotFoundError, Refusal, StartupError, ToolError
from fsmcp.wrapper.http.endpoint import Endpoint
from fsmcp.wrapper.http.gate import METADATA_PATH, Gate
from fsmcp.wrapper.http.probes import Probes
from fsmcp.wrapper.http.wire import Wire
from fsmcp.wrapper.kernel import Kernel
from fsmcp.wrapper.messages import Message, failure

logger = logging.getLogger(__name__)

Handler = Callable[[Wire, Caller], Awaitable[None]]


class Router:
    """Leads each request through the gate to the endpoint, an adapter's route or a probe."""

    def __init__(self, kernel: Kernel, gate: Gate, *, max_request_bytes: int) -> None:
        self._kernel = kernel
        self._gate = gate
        probes, endpoint = Probes(kernel, gate.tokens), Endpoint(kernel, max_bytes=max_request_bytes)
        self._probes = {"/health": probes.health, "/ready": probes.ready, "/metrics": probes.metrics}
        self._endpoints: dict[bytes, dict[str, Handler]] = {
            b"mcp": {"POST": endpoint.post_mcp, "DELETE": endpoint.delete_mcp},
            # Where the server that this one replaces ends a session.
            b"mcp/session": {"DELETE": partial(endpoint.delete_mcp, status=204)},
            b"jsonrpc": {"POST": endpoint.post_jsonrpc},
        }
        self._routes: dict[bytes, dict[str, Route]] = {}
        for route in (route for adapter in kernel.adapters.values() for route in adapter.routes):
            if self._routes.setdefault(route.prefix.encode(), {}).setdefault(route.method, route) is not route:
                raise StartupError(f"ADAPTERS: two adapters serve {route.method} /{route.prefix}")
        prefixes = b"|".join(map(re.escape, self._routes)) or b"(?!)"
        self._paths = re.compile(rb"(?:/workspaces/(.+?))?/(?:(mcp|mcp/session|jsonrpc)/?|(%b)/(.*))" % prefixes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        wire = Wire(scope, receive, send)
        try:
            await self._dispatch(wire)
        except ClientDisconnect:
            pass
        except Refusal as refusal:
            if not wire.started:
                wire.add_headers(refusal.headers)
                await wire.respond_json(refusal.status, failure(wire.request_id, refusal.code, str(refusal)))
        except Exception:
            logger.exception("%s %s failed", scope["method"], scope["path"])
            if not wire.started:
                reply = failure(wire.request_id, INTERNAL_ERROR, "A fault in the server. Its log has the details.")
                # A call may have changed something by now, and clients send it again after a 500.
                await wire.respond_json(500 if wire.request_id is None else 200, reply)

    async def _dispatch(self, wire: Wire) -> None:
        wire.refuse_repeated_headers()
        self._gate.check_origin(wire)
        method = wire.scope["method"]
        if method == "OPTIONS" and b"origin" in wire.headers:
            return await _preflight(wire)
        match = self._paths.fullmatch(wire.scope["raw_path"])
        if match is None:
            return await self._public(wire, wire.scope["path"])
        pin, endpoint, prefix, path = match.groups()
        caller = await self._gate.admit(wire, pin and unquote_to_bytes(pin))
        if b"x-run" in wire.headers:
            wire.run = parse_run(wire.headers[b"x-run"])
        if endpoint:
            handlers = self._endpoints[endpoint]
            return await handlers[_allowed(method, handlers)](wire, caller)
        routes = self._routes[prefix]
        route = routes[_allowed("GET" if method == "HEAD" else method, routes)]
        return await self._serve_route(wire, caller, route, unquote(path.decode(), errors="backslashreplace"))

    async def _public(self, wire: Wire, path: str) -> None:
        is_metadata = f"{path}/".startswith(f"{METADATA_PATH}/")
        if not is_metadata and path not in self._probes:
            raise Refusal(404, "Nothing is served at this path. MCP is at /mcp.")
        _allowed(wire.scope["method"], ("GET", "HEAD"))
        if is_metadata:
            await wire.respond_json(200, self._gate.metadata(wire))
        else:
            await self._probes[path](wire)

    async def _serve_route(self, wire: Wire, caller: Caller, route: Route, path: str) -> None:
        sessions, toolbox = self._kernel.sessions, self._kernel.toolbox
        session_id = wire.header(b"mcp-session-id")
        session = await sessions.acquire(session_id, caller.owner) if session_id is not None else None
        exchange = self._kernel.exchange(Message(route.prefix), caller, session, wire.run)
        started = perf_counter()
        statuses: list[int] = []
        try:
            call = toolbox.admit(exchange, toolbox.tools[route.tool])
            # A transfer takes as long as its size and the network need.
            call.deadline = float("inf")
            response = await route.handle(call, Request(wire.scope, wire.receive), path)
            await response(wire.scope, wire.receive, partial(_send_noting_status, wire, statuses))
        except ToolError as error:
            raise Refusal(404 if isinstance(error, NotFoundError) else 400, str(error)) from None
        finally:
            exchange.claim.release()
            if session:
                sessions.release(session)
            succeeded = bool(statuses) and statuses[0] < 400
            metrics.observe(f"{route.method} /{route.prefix}", succeeded, perf_counter() - started)


async def _send_noting_status(wire: Wire, statuses: list[int], event: Event) -> None:
    if "status" in event:
        statuses.append(event["status"])
    await wire.send(event)


def _allowed(method: str, methods: Collection[str]) -> str:
    if method not in methods:
        raise Refusal(405, f"This path takes {' and '.join(methods)}.", headers={"allow": ", ".join(methods)})
    return method


async def _preflight(wire: Wire) -> None:
    wire.add_headers(
        {
            "access-control-allow-methods": "GET, HEAD, POST, PUT, DELETE",
            "access-control-allow-headers": wire.header(b"access-control-request-headers") or "",
            "access-control-max-age": "600",
        }
    )
    await wire.respond(204)
