"""An adapter with no files, for testing the wrapper alone. Calls that hold tell the log, and SIGUSR1 lets them go."""

import asyncio
import json
import logging
import os
import signal
import time
from contextlib import asynccontextmanager, contextmanager
from typing import Any, ClassVar, Literal

from mcp_types import (
    AudioContent,
    ListResourcesResult,
    ReadResourceResult,
    Resource,
    ResourceTemplate,
    TextResourceContents,
)
from pydantic import Field, model_validator
from starlette.responses import PlainTextResponse

from fsmcp.wrapper import Adapter, Arguments, Effect, NotFoundError, Route, ToolError, tool

logger = logging.getLogger("fsmcp.toy")

notes = {"a": "first", "b": "second"}
releases = []


class Text(Arguments):
    text: str = Field(description="Any text.")


class Point(Arguments):
    aliases: ClassVar = {"left_edge": "x"}

    x: int = Field(description="Across.")


class Aliased(Arguments):
    aliases: ClassVar = {"file_name": "label", "tags": "names", "nothing": "absent"}


class Shapes(Aliased):
    aliases: ClassVar = {"amount": "count"}

    count: int | None = Field(None, ge=0, description="A number.")
    dry_run: bool = Field(False, description="A flag.")
    label: str = Field("", description="A string.")
    names: list[str] = Field([], description="A list.")
    tags: list[str] | None = Field(None, description="An optional list.")
    points: list[Point] = Field([], description="A list of objects.")
    extras: dict[str, Any] | None = Field(None, description="A free object.")
    order: Literal["up", "down"] = Field("up", description="A choice.")
    only: Literal["this"] = Field("this", description="No choice.")

    @model_validator(mode="before")
    @classmethod
    def _one_point(cls, given):
        if "x" not in given:
            return given
        return {name: value for name, value in given.items() if name != "x"} | {"points": [{"x": given["x"]}]}


class Hold(Arguments):
    name: str = Field(description="What the log calls it.")
    commit: bool = Field(False, description="Pass the last checkpoint first.")
    deaf: bool = Field(False, description="Reach no checkpoint.")
    size: int = Field(0, description="Bytes to reserve: first, or last if deaf.")


@tool(Effect.READS, quick=True)
def echo(call, args: Text):
    """Say it back."""
    call.progress(1)
    return args.text


@tool(Effect.READS)
def shapes(call, args: Shapes):
    """Show the arguments as they were read."""
    return args.model_dump_json(by_alias=True, exclude_defaults=True)


@tool(Effect.READS, quick=True)
def whoami(call, args: Arguments):
    """Show the caller, the session's state and the process."""
    return json.dumps(
        {"name": call.caller.name, "scope": "/".join(call.caller.scope), "pid": os.getpid(), **call.state}
    )


def identity(call):
    return json.dumps({"run": call.run, "session": call.session, "request": call.request})


@tool(Effect.READS)
def identify(call, args: Shapes):
    """Show the call's run, session and request."""
    return identity(call)


@tool(Effect.SESSION, idempotent=True, fail_closed=True)
def choose(call, args: Text):
    """Remember a choice."""
    if args.text == "bad":
        raise ToolError("That cannot be chosen.")
    call.remember({"choice": args.text})
    return "chosen"


@tool(Effect.SESSION)
def count(call, args: Arguments):
    """Add one to the session's count."""
    total = call.state.get("count", 0) + 1
    call.remember({"count": total})
    return str(total)


@tool(Effect.CHANGES)
def note(call, args: Text):
    """Replace the note `a`."""
    notes["a"] = args.text
    return "noted"


@tool(Effect.ADDS)
def append(call, args: Text):
    """Add to the note `b`."""
    notes["b"] += args.text
    logger.info("appended %s", args.text)
    return "appended"


@tool(Effect.READS)
def odd(call, args: Text):
    """Misbehave in the named way."""
    if args.text == "refuse":
        raise ToolError("No. Try something else.")
    if args.text == "crash":
        raise RuntimeError("a private detail")
    audio = AudioContent(type="audio", data="AAAA", mime_type="audio/wav")
    return {"surrogate": "a\ud800b", "blocks": ["text", audio]}[args.text]


@contextmanager
def holding(name):
    before = len(releases)
    logger.info("holding %s.", name)
    try:
        yield lambda: len(releases) == before
    finally:
        logger.info("left %s.", name)


@tool(Effect.READS)
def hold(call, args: Hold):
    """Work on a thread until let go, then show the session's choice."""
    if not args.deaf:
        call.reserve(args.size)
    if args.commit:
        call.commit()
    with holding(args.name) as held:
        while held():
            if not args.deaf:
                call.progress(time.monotonic(), message="working")
            time.sleep(0.005)
        call.reserve(args.size)
    return call.state.get("choice", "done")


@tool(Effect.ADDS)
def hold_writing(call, args: Hold):
    """Like `hold`, as a tool that writes."""
    return hold.run(call, args)


@tool(Effect.READS)
async def hold_async(call, args: Hold):
    """Wait on the loop until let go."""
    with holding(args.name) as held:
        while held():
            await asyncio.sleep(0.005)
    return "done"


class Notes:
    scheme = "note"
    templates = (ResourceTemplate(uri_template="note:{name}", name="note"),)
    list_tool = read_tool = "echo"

    def list(self, call, cursor):
        name = cursor or "a"
        return ListResourcesResult(
            resources=[Resource(uri=f"note:{name}", name=name)], next_cursor=None if cursor else "b"
        )

    def read(self, call, uri):
        return ReadResourceResult(contents=[TextResourceContents(uri=uri, text=read_note(uri[5:]))])


def read_note(name):
    if name not in notes:
        raise NotFoundError("No such note.")
    return notes[name]


async def get_note(call, request, path):
    if path == "identity":
        return PlainTextResponse(identity(call))
    return PlainTextResponse(json.dumps(call.state) if path == "state" else read_note(path))


async def put_note(call, request, path):
    notes[path] = (await request.body()).decode()
    return PlainTextResponse("noted")


class Toy(Adapter):
    instructions = "A toy."
    tools = (echo, shapes, whoami, choose, count, note, append, odd, hold, hold_async, hold_writing, identify)
    resources = Notes()
    routes = (
        Route(method="GET", prefix="notes", tool="echo", handle=get_note),
        Route(method="PUT", prefix="notes", tool="note", handle=put_note),
    )

    @asynccontextmanager
    async def running(self):
        signal.signal(signal.SIGUSR1, lambda *_: releases.append(None))
        yield
        logger.info("toy put away")

    def check(self):
        if notes["a"] == "sick":
            raise ToolError("The toy is sick.")


class Twin(Adapter):
    tools = (echo,)


class Stray(Adapter):
    routes = (Route(method="GET", prefix="stray", tool="missing", handle=get_note),)


class Stillborn(Adapter):
    def running(self):
        raise RuntimeError("no batteries")
