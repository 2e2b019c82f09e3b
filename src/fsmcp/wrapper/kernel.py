"""Answers MCP requests for every transport. The SDK's kernel owns types, negotiation and method semantics."""

import logging
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, cast

import mcp_types as types
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from fsmcp.wrapper.adapter import Adapter
from fsmcp.wrapper.arguments import describe
from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.errors import Refusal
from fsmcp.wrapper.exchange import Exchange
from fsmcp.wrapper.memory import Budget, Claim
from fsmcp.wrapper.messages import Message, Reply, failure
from fsmcp.wrapper.resources import ResourceShelf
from fsmcp.wrapper.sessions.session import Session, SessionStore
from fsmcp.wrapper.settings import WrapperSettings
from fsmcp.wrapper.toolbox import Toolbox

logger = logging.getLogger(__name__)

WORK_BYTES = 64 * 1024 * 1024
TOOL_LIST_TTL_MS = 60_000


class Kernel:
    """Turns a request into its reply."""

    def __init__(self, settings: WrapperSettings, adapters: Mapping[str, Adapter], sessions: SessionStore) -> None:
        self.adapters = adapters
        self.sessions = sessions
        self.toolbox = Toolbox(settings, adapters, sessions)
        self._memory = Budget(WORK_BYTES)
        instructions = "\n\n".join(adapter.instructions for adapter in adapters.values() if adapter.instructions)
        self._server = server = Server("fsmcp", version=version("fsmcp"), instructions=instructions or None)
        # The SDK's tracing middleware costs a quarter of the call rate, and nothing here exports traces.
        server.middleware.clear()
        server.add_request_handler("server/discover", types.RequestParams, self._discover)
        server.add_request_handler("tools/list", types.PaginatedRequestParams, self._list_tools)
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call_tool)
        if providers := [adapter.resources for adapter in adapters.values() if adapter.resources]:
            shelf = ResourceShelf(providers, self.toolbox)
            server.add_request_handler("resources/list", types.PaginatedRequestParams, shelf.list)
            server.add_request_handler("resources/templates/list", types.PaginatedRequestParams, shelf.templates)
            server.add_request_handler("resources/read", types.ReadResourceRequestParams, shelf.read)
        self._runners = {revision: self._runner(revision) for revision in KNOWN_PROTOCOL_VERSIONS}

    def exchange(
        self, message: Message, caller: Caller, session: Session | None = None, run: str | None = None
    ) -> Exchange:
        """The transport releases the exchange's claim once the reply has left."""
        return Exchange(message, caller, Claim(self._memory), session, run)

    async def answer(self, exchange: Exchange, revision: str) -> Reply:
        """Raises only a `Refusal` that carries a challenge, since that needs an HTTP status of its own."""
        message = exchange.message
        try:
            # The SDK would find nothing to refuse or reshape in these, and takes a quarter of a small call to do so.
            if revision in HANDSHAKE_PROTOCOL_VERSIONS and (plain := message.plain_call):
                result = await self.toolbox.call(exchange, *plain)
            else:
                # Only `initialize` changes its connection, so all other requests can share one.
                runner = self._runner(revision) if message.method == "initialize" else self._runners[revision]
                result = await runner.on_request(cast(Any, exchange), message.method, message.params)
        except MCPError as error:
            return failure(message.id, error.code, error.message, error.data)
        except ValidationError as error:
            return failure(message.id, types.INVALID_PARAMS, f"Bad params for {message.method}: {describe(error)}.")
        except Refusal as refusal:
            if "www-authenticate" in refusal.headers:
                raise
            return failure(message.id, refusal.code, str(refusal))
        except Exception:
            logger.exception("The request %s failed", message.method)
            return failure(message.id, types.INTERNAL_ERROR, "A fault in the server. Its log has the details.")
        return {"jsonrpc": "2.0", "id": message.id, "result": result}

    def _runner(self, revision: str) -> ServerRunner[Any]:
        return ServerRunner(self._server, Connection.from_envelope(revision, None, None), {})

    async def _discover(self, context: ServerRequestContext[Any, Any], _: object) -> types.DiscoverResult:
        # Clients take a revision without sessions whenever it is offered, and could then choose no workspace.
        # A token, a header or --workspace sets only a boundary, inside which the client may still want to choose.
        modern = MODERN_PROTOCOL_VERSIONS if _exchange(context).caller.pinned_by_url else ()
        return types.DiscoverResult(
            supported_versions=[*reversed(modern), *reversed(HANDSHAKE_PROTOCOL_VERSIONS)],
            capabilities=self._server.get_capabilities(protocol_version=context.protocol_version),
            instructions=self._server.instructions,
        )

    async def _list_tools(self, context: ServerRequestContext[Any, Any], _: object) -> dict[str, Any]:
        tools = self.toolbox.listing(_exchange(context))
        return {"tools": tools, "ttlMs": TOOL_LIST_TTL_MS, "cacheScope": "private", "resultType": "complete"}

    async def _call_tool(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> dict[str, Any]:
        result = await self.toolbox.call(_exchange(context), params.name, params.arguments or {})
        return result | {"resultType": "complete"}


def _exchange(context: ServerRequestContext[Any, Any]) -> Exchange:
    return cast(Exchange, context.request)
