"""The one place that decides who may use which tool. Resources and routes follow the tool that they name."""

import logging
from collections.abc import Mapping

from fsmcp.wrapper.arguments import suggest
from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.declaration import Tool
from fsmcp.wrapper.errors import StartupError
from fsmcp.wrapper.settings import WrapperSettings

logger = logging.getLogger(__name__)


class Policy:
    def __init__(self, settings: WrapperSettings, tools: Mapping[str, Tool]) -> None:
        for setting, names in (("ALLOW_TOOLS", settings.allow_tools), ("DISABLE_TOOLS", settings.disable_tools)):
            for name in names:
                if name not in tools:
                    raise StartupError(f"{setting}: there is no tool {name!r}. {suggest(name, tools)}")
        if settings.allow_tools and not settings.read_only:
            logger.warning("ALLOW_TOOLS has no effect without READ_ONLY. To withhold tools, use DISABLE_TOOLS")
        self._disabled = frozenset(settings.disable_tools)
        self._writers = frozenset(settings.allow_tools if settings.read_only else tools)

    def may_write(self, caller: Caller, tool: Tool) -> bool:
        return not caller.read_only and tool.name in self._writers

    def objection(self, caller: Caller, tool: Tool) -> str | None:
        """Why `caller` may not use `tool`, if so."""
        if tool.name in self._disabled:
            return f"{tool.name} is disabled on this server."
        if tool.writes and not self.may_write(caller, tool):
            return f"{tool.name} is withheld: this {'caller' if tool.name in self._writers else 'server'} is read-only."
        return None

    def challenge(self, caller: Caller, tool: Tool) -> str | None:
        """The caller's challenge, if a better token is all that stands between them and `tool`."""
        return caller.challenge if tool.writes and tool.name in self._writers - self._disabled else None
