"""Turns a caller's path into a location, or refuses it. Links and `..` are followed here, and only here."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import Conflict, Denied, FileError, NotFound
from fsmcp.adapters.filesystem.names import Location, canonical, has_other_spellings, shown
from fsmcp.adapters.filesystem.store.api import Info, Kind, Tree

MAX_LINKS = 40
MAX_PATH_LENGTH = 16384
MAX_NAME_BYTES = 255


class Place(NamedTuple):
    """Where a path leads."""

    location: Location
    info: Info | None
    """None if nothing is there yet."""


class Escape(Denied):
    """The path leads out of the tree."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"Access denied: {shown(path)} leads outside the workspace. Give a path relative to the workspace, "
            "such as notes/todo.md. '.' is its root."
        )


def resolve(tree: Tree, path: str, *, follow: bool, spellings: Sequence[Location] = ()) -> Place:
    """`follow` is about the last name only. `spellings` are the ways that an absolute path can name the root."""
    if len(path) > MAX_PATH_LENGTH:
        raise FileError(f"The path is over {MAX_PATH_LENGTH:,} characters long. Give a shorter one.")
    if "\0" in path:
        raise FileError("The path holds a NUL character, which no name can. Remove it.")
    pending = _names(path, spellings, path) if path.strip("/") else []
    here: Location = ()
    info, links = None, 0
    while pending:
        name = pending.pop()
        if name == "..":
            if not here:
                raise Escape(path)
            here, info = here[:-1], None
            tree.job.checkpoint()
            continue
        name, info = _look_up(tree, here, name)
        if info is None:
            return Place((*here, *_new_names([name, *reversed(pending)], path)), None)
        if info.kind is Kind.LINK and (pending or follow):
            links += 1
            if links > MAX_LINKS:
                raise FileError(f"{shown(path)} is a loop of symbolic links. Delete or replace the link.")
            target = tree.link_target((*here, name))
            pending += _names(target, spellings, path)
            here, info = () if target.startswith("/") else here, None
        elif pending and info.kind is not Kind.FOLDER:
            raise Conflict(f"{shown(path)} cannot exist: {shown(name)} is a {info.kind}, not a folder.")
        else:
            here += (name,)
    return Place(here, info or tree.info(here))


def below_root(path: str, spellings: Sequence[Location]) -> list[str] | None:
    """The names of an absolute path that follow the root's own, or None if it does not start with those."""
    names = [name for name in path.split("/") if name and name != "."]
    for root in spellings:
        if [*map(canonical, names[: len(root)])] == [*map(canonical, root)]:
            return names[len(root) :]
    return None


def _names(text: str, spellings: Sequence[Location], path: str) -> list[str]:
    """In reverse, to be taken from the end."""
    if not text.startswith("/"):
        return [name for name in reversed(text.split("/")) if name and name != "."]
    names = below_root(text, spellings)
    if names is None:
        raise Escape(path)
    return names[::-1]


def _look_up(tree: Tree, folder: Location, name: str) -> tuple[str, Info | None]:
    fits = len(name) <= MAX_NAME_BYTES // 4 or len(os.fsencode(name)) <= MAX_NAME_BYTES
    info = tree.info((*folder, name)) if fits else None
    if info is None and has_other_spellings(name):
        wanted = canonical(name)
        twins = [
            other
            for batch in tree.batches(folder)
            for other in batch.names()
            if not (other.isascii() and other.isprintable()) and canonical(other) == wanted
        ]
        if len(twins) == 1:
            return twins[0], tree.info((*folder, twins[0]))
    return name, info


def _new_names(names: list[str], path: str) -> list[str]:
    if ".." in names:
        raise NotFound(f"{shown(path)} goes through {shown(names[0])}, which was not found. Give it without '..'.")
    if any(len(os.fsencode(name)) > MAX_NAME_BYTES for name in names):
        raise FileError(f"A name in the path is too long: the limit is {MAX_NAME_BYTES} bytes. Choose a shorter one.")
    return names
