"""A tool is declared once. Its schema, hints, access rules, metrics and reference page all follow from that."""

import enum
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from mcp_types import ContentBlock

from fsmcp.wrapper.arguments import Arguments, portable_schema

Content = str | Sequence[str | ContentBlock]
"""What a tool returns. Each string becomes a text block."""


class Effect(enum.Enum):
    """What a tool can do, which decides who may use it and how it is run."""

    READS = enum.auto()
    SESSION = enum.auto()
    """Changes only the caller's session. Read-only callers get it. Such calls take turns, and may be run again."""
    ADDS = enum.auto()
    CHANGES = enum.auto()
    """May replace or remove what exists."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A function that callers may run, with all that the server needs to know of it."""

    name: str
    description: str
    arguments: type[Arguments]
    run: Callable[..., Any]
    """Takes the `Call` and the arguments. A plain function runs on a thread, an async one on the loop."""
    effect: Effect
    idempotent: bool = False
    open_world: bool = False
    quick: bool = False
    """A plain function that usually ends at once is tried on the loop first. It must be safe to start again."""
    fail_closed: bool = False
    """Report failure as a JSON-RPC error, for clients that would ignore `isError` and carry on."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", self.name):
            raise ValueError(f"{self.name!r} cannot name a tool: use up to 128 letters, digits, '_', '-' and '.'")
        if self.quick and inspect.iscoroutinefunction(self.run):
            raise ValueError(f"{self.name} is async, so it runs on the loop already and cannot be quick")

    @cached_property
    def writes(self) -> bool:
        return self.effect in (Effect.ADDS, Effect.CHANGES)

    def listing(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": portable_schema(self.arguments),
            "annotations": {
                "readOnlyHint": self.effect is Effect.READS,
                "destructiveHint": self.effect is Effect.CHANGES,
                "idempotentHint": self.idempotent or self.effect is Effect.READS,
                "openWorldHint": self.open_world,
            },
        }


def tool(
    effect: Effect,
    *,
    idempotent: bool = False,
    open_world: bool = False,
    quick: bool = False,
    fail_closed: bool = False,
) -> Callable[[Callable[..., Any]], Tool]:
    """Declare a tool by a function: its name, its docstring, and the type of its last parameter."""

    def declare(function: Callable[..., Any]) -> Tool:
        *_, last = inspect.signature(function).parameters
        return Tool(
            name=function.__name__,
            description=" ".join((function.__doc__ or "").split()),
            arguments=get_type_hints(function)[last],
            run=function,
            effect=effect,
            idempotent=idempotent,
            open_world=open_world,
            quick=quick,
            fail_closed=fail_closed,
        )

    return declare
