"""Every adapter's MCP resources behind the three `resources/*` methods."""

from collections.abc import Callable, Sequence
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from fsmcp.wrapper.adapter import Resources
from fsmcp.wrapper.errors import NotFoundError, StartupError, ToolError
from fsmcp.wrapper.toolbox import Toolbox

RESOURCE_NOT_FOUND = -32002
"""Revision 2026-07-28 replaced this code with INVALID_PARAMS."""

Context = ServerRequestContext[Any, Any]


class ResourceShelf:
    def __init__(self, providers: Sequence[Resources], toolbox: Toolbox) -> None:
        self._providers = {provider.scheme: provider for provider in providers}
        if len(self._providers) < len(providers):
            raise StartupError("ADAPTERS: two adapters serve resources under one URI scheme")
        self._toolbox = toolbox

    async def templates(self, context: Context, _: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(
            resource_templates=[
                template
                for provider in self._providers.values()
                if self._offers(context, provider.read_tool)
                for template in provider.templates
            ]
        )

    async def list(self, context: Context, params: types.PaginatedRequestParams) -> types.ListResourcesResult:
        """Pages through one provider after another. A cursor is a scheme, a colon and the provider's own cursor."""
        schemes = [scheme for scheme, provider in self._providers.items() if self._offers(context, provider.list_tool)]
        if not schemes:
            return types.ListResourcesResult(resources=[])
        scheme, _, cursor = (params.cursor or schemes[0]).partition(":")
        if scheme not in schemes:
            raise MCPError(types.INVALID_PARAMS, "The cursor is not one that this server gave.")
        provider = self._providers[scheme]
        page: types.ListResourcesResult = await self._run(context, provider.list_tool, provider.list, cursor or None)
        later = schemes[schemes.index(scheme) + 1 :]
        page.next_cursor = f"{scheme}:{page.next_cursor}" if page.next_cursor else next(iter(later), None)
        return page

    async def read(self, context: Context, params: types.ReadResourceRequestParams) -> Any:
        provider = self._providers.get(params.uri.partition(":")[0].lower())
        if provider is None:
            raise _not_found(context, f"No such resource. URIs here start with {':, '.join(self._providers)}:")
        return await self._run(context, provider.read_tool, provider.read, params.uri)

    def _offers(self, context: Any, tool: str) -> bool:
        return self._toolbox.offers(context.request.caller, tool)

    async def _run(self, context: Any, tool: str, function: Callable[..., Any], argument: str | None) -> Any:
        call = self._toolbox.admit(context.request, self._toolbox.tools[tool])
        try:
            return await self._toolbox.runner.run(call, function, argument)
        except NotFoundError as error:
            raise _not_found(context, str(error)) from None
        except ToolError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None


def _not_found(context: Context, message: str) -> MCPError:
    code = types.INVALID_PARAMS if context.protocol_version in MODERN_PROTOCOL_VERSIONS else RESOURCE_NOT_FOUND
    return MCPError(code, message, {"uri": (context.params or {}).get("uri")})
