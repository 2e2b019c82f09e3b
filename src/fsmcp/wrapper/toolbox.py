"""Every adapter's tools behind one name each: listed, checked, run and counted."""

import logging
from collections.abc import Mapping
from time import perf_counter
from typing import Any

import orjson
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS
from pydantic import ValidationError

from fsmcp.wrapper import metrics
from fsmcp.wrapper.adapter import Adapter, starting
from fsmcp.wrapper.arguments import list_faults, suggest
from fsmcp.wrapper.call import Call
from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.declaration import Content, Effect, Tool
from fsmcp.wrapper.errors import NoSession, Refusal, StartupError, ToolError, Unavailable
from fsmcp.wrapper.exchange import Exchange
from fsmcp.wrapper.policy import Policy
from fsmcp.wrapper.runner import Runner
from fsmcp.wrapper.sessions.session import Session, SessionStore
from fsmcp.wrapper.settings import WrapperSettings

logger = logging.getLogger(__name__)


class Toolbox:
    """Holds the tools, and stands between them and every call."""

    def __init__(self, settings: WrapperSettings, adapters: Mapping[str, Adapter], sessions: SessionStore) -> None:
        self.tools: dict[str, Tool] = {}
        self._adapter_of: dict[str, str] = {}
        self._listings: dict[str, dict[str, Any]] = {}
        for adapter_name, adapter in adapters.items():
            for tool in adapter.tools:
                if other := self._adapter_of.get(tool.name):
                    raise StartupError(f"ADAPTERS: {other!r} and {adapter_name!r} both have a tool {tool.name!r}")
                self.tools[tool.name], self._adapter_of[tool.name] = tool, adapter_name
                with starting(adapter_name):
                    self._listings[tool.name] = tool.listing()
        self.policy = Policy(settings, self.tools)
        self.runner = Runner(settings.tool_timeout_seconds)
        self._sessions = sessions

    def offers(self, caller: Caller, name: str) -> bool:
        return self.policy.objection(caller, self.tools[name]) is None

    def listing(self, exchange: Exchange) -> list[dict[str, Any]]:
        return [
            self._listings[name]
            for name, tool in self.tools.items()
            if self.offers(exchange.caller, name) and (exchange.session or tool.effect is not Effect.SESSION)
        ]

    def admit(self, exchange: Exchange, tool: Tool) -> Call:
        """The only way to a `Call`, so nothing reaches an adapter without passing the policy."""
        caller = exchange.caller
        if objection := self.policy.objection(caller, tool):
            challenge = self.policy.challenge(caller, tool)
            raise Refusal(
                403, objection, code=INVALID_PARAMS, headers={"www-authenticate": challenge} if challenge else {}
            )
        return Call(
            exchange,
            adapter=self._adapter_of[tool.name],
            tool=tool.name,
            writes=tool.writes,
            may_write=self.policy.may_write(caller, tool),
            timeout=self.runner.timeout,
            offers=self.offers,
        )

    async def call(self, exchange: Exchange, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        started, succeeded = perf_counter(), False
        tool = self.tools.get(name)
        try:
            if tool is None:
                offered = [listing["name"] for listing in self.listing(exchange)]
                raise MCPError(INVALID_PARAMS, f"Unknown tool {name[:80]!r}. {suggest(name, offered)}")
            try:
                content = _blocks(await self._run(self.admit(exchange, tool), tool, arguments))
            except (Refusal, MCPError):
                raise
            except Exception as error:
                text = f"Error: {_explain(tool, error)}"
                if tool.fail_closed:
                    raise MCPError(INVALID_PARAMS, text) from None
                return {"content": _blocks(text), "isError": True}
            succeeded = True
            return {"content": content, "isError": False}
        finally:
            metrics.observe(name if tool else "unknown", succeeded, perf_counter() - started)

    async def _run(self, call: Call, tool: Tool, given: dict[str, Any]) -> Content:
        try:
            arguments = tool.arguments.model_validate(given)
        except ValidationError as error:
            faults = "".join(f"\n- {fault}" for fault in list_faults(error))
            raise ToolError(
                f"Bad arguments for {tool.name}, so nothing was done:{faults}\nCorrect them and call {tool.name} again."
            ) from None
        session = call.exchange.session
        if tool.effect is Effect.SESSION:
            if session is None:
                raise NoSession(tool.name)
            return await self._take_turn(session, call, tool, arguments)
        content: Content = await self.runner.run(call, tool.run, arguments, quick=tool.quick)
        if session and call.new_state is not None:
            await self._remember(session, call, replacing=None)
        return content

    async def _take_turn(self, session: Session, call: Call, tool: Tool, arguments: object) -> Content:
        """The lock orders this process's calls. One that another replica overtook runs again on the newer state."""
        async with session.turn:
            while True:
                call.exchange.state, call.new_state, call.committed = session.state, None, False
                content: Content = await self.runner.run(call, tool.run, arguments, quick=tool.quick)
                if call.new_state is None or await self._remember(session, call, replacing=call.state):
                    return content

    async def _remember(self, session: Session, call: Call, *, replacing: Mapping[str, Any] | None) -> bool:
        # Through JSON and back, so that the state is what a restart would bring.
        state = orjson.loads(orjson.dumps(call.new_state))
        try:
            return await self._sessions.remember(session, call.adapter, state, replacing)
        except Unavailable as error:
            # The tool has run, so this must not become a status that clients retry.
            raise ToolError(f"The session could not be saved. {error}") from None


def _explain(tool: Tool, error: Exception) -> str:
    if isinstance(error, ToolError):
        return str(error)
    logger.error("The tool %s failed", tool.name, exc_info=error)
    return f"{tool.name} failed on a fault in the server ({type(error).__name__}). The server's log has the details."


def _blocks(content: Content) -> list[dict[str, Any]]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [
        {"type": "text", "text": block}
        if isinstance(block, str)
        else block.model_dump(mode="json", by_alias=True, exclude_none=True)
        for block in content
    ]
