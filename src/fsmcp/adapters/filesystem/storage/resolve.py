"""Turns a caller's path into a location, or refuses it. Links and `..` are followed here, and only here."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import Conflict, Denied, FileError, NotFound
from fsmcp.adapters.filesystem.names import Location, canonical, has_other_spellings, shown
from fsmcp.adapters.filesystem.storage.cursor import Cursor
from fsmcp.adapters.filesystem.storage.files import Info, Kind

MAX_LINKS = 40
MAX_PATH_LENGTH = 16384
MAX_NAME_BYTES = 255


class Place(NamedTuple):
    location: Location
    info: Info | None
    """`None` if nothing is there yet."""


class Escape(Denied):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"Access denied: {shown(path)} leads outside the workspace. Give a path relative to the workspace, "
            "such as notes/todo.md. '.' is its root."
        )


def resolve(cursor: Cursor, root: Location, path: str, *, follow: bool, bases: Sequence[Location] = ()) -> Place:
    """`follow` is about the last name only. `bases` are the ways that an absolute path can spell the base."""
    if len(path) > MAX_PATH_LENGTH:
        raise FileError(f"The path is over {MAX_PATH_LENGTH:,} characters long. Give a shorter one.")
    if "\0" in path:
        raise FileError("The path holds a NUL character, which no name can. Remove it.")
    pending = _names(path, root, bases, path) if path.strip("/") else []
    here, info, links = root, None, 0
    while pending:
        name = pending.pop()
        if name == "..":
            if here == root:
                raise Escape(path)
            here, info = here[:-1], None
            cursor.job.checkpoint()
            continue
        name, info = _look_up(cursor, here, name)
        if info is None:
            return Place((*here, *_new_names([name, *reversed(pending)], path)), None)
        if info.kind is Kind.LINK and (pending or follow):
            if (links := links + 1) > MAX_LINKS:
                raise FileError(f"{shown(path)} is a loop of symbolic links. Delete or replace the link.")
            target = cursor.link_target((*here, name))
            pending += _names(target, root, bases, path)
            here, info = root if target.startswith("/") else here, None
        elif pending and info.kind is not Kind.FOLDER:
            raise Conflict(f"{shown(path)} cannot exist: {shown(name)} is a {info.kind}, not a folder.")
        else:
            here += (name,)
    return Place(here, info or cursor.info(here))


def _names(text: str, root: Location, bases: Sequence[Location], path: str) -> list[str]:
    """In reverse, to be taken from the end."""
    names = [name for name in text.split("/") if name and name != "."]
    if text.startswith("/"):
        for prefix in ((*base, *root) for base in bases):
            if [*map(canonical, names[: len(prefix)])] == [*map(canonical, prefix)]:
                return names[len(prefix) :][::-1]
        raise Escape(path)
    return names[::-1]


def _look_up(cursor: Cursor, folder: Location, name: str) -> tuple[str, Info | None]:
    fits = len(name) <= MAX_NAME_BYTES // 4 or len(os.fsencode(name)) <= MAX_NAME_BYTES
    info = cursor.info((*folder, name)) if fits else None
    if info is None and has_other_spellings(name):
        wanted = canonical(name)
        twins = [
            other
            for batch in cursor.batches(folder)
            for other in batch.names()
            if not (other.isascii() and other.isprintable()) and canonical(other) == wanted
        ]
        if len(twins) == 1:
            return twins[0], cursor.info((*folder, twins[0]))
    return name, info


def _new_names(names: list[str], path: str) -> list[str]:
    if ".." in names:
        raise NotFound(f"{shown(path)} goes through {shown(names[0])}, which was not found. Give it without '..'.")
    if any(len(os.fsencode(name)) > MAX_NAME_BYTES for name in names):
        raise FileError(f"A name in the path is too long: the limit is {MAX_NAME_BYTES} bytes. Choose a shorter one.")
    return names
