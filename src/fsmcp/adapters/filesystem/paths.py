"""Reads a caller's path as it was meant, and refuses a new name that is plainly a mistake."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from urllib.parse import unquote

from rapidfuzz import fuzz, process

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import Location, is_within, show, shown
from fsmcp.adapters.filesystem.store.api import Kind, Tree
from fsmcp.adapters.filesystem.store.resolve import Escape, Place, below_root, resolve

MAX_COMPARED_NAMES = 20_000

# Two slashes start the name of a host, and only this one is known.
_FILE_URI = re.compile(r"file:(?://(?:localhost)?|(?!//))(/.*)", re.IGNORECASE | re.DOTALL)
_FIRST_NAME_MISTAKES = (
    (re.compile(r"~(?:[a-z][\w-]*(?=/))?(?:/|$)"), "starts with a home folder, and a workspace has none"),
    (re.compile(r"[A-Za-z]:(?:[/\\]|$)"), "starts with a Windows drive"),
    (re.compile(r"(?i)file:|[a-z][a-z0-9+.-]+:/"), "is a URL"),
    (re.compile(r"(?:\$[A-Z_]{2,}|\$\{\w+\}|%\w+%)[/\\]"), "starts with a variable, and nothing here expands one"),
    (re.compile(r"""(["'`]).+\1$"""), "is in quotes"),
)
_NAME_MISTAKES = (
    (re.compile("[\x00-\x1f\x7f\x85\u2028\u2029]"), "holds a line break or another control character"),
    (re.compile(r"\\"), "holds a backslash, and folders are parted by '/'"),
    (re.compile(r"^\s+$"), "has a name of nothing but spaces"),
)


def locate(
    tree: Tree, path: str, *, follow: bool, spellings: Sequence[Location], server_folders: Sequence[Location]
) -> Place:
    """An absolute path or a `file:` URI that does not start with the root's own path counts from the root."""
    uri = _FILE_URI.fullmatch(path) if path[:5].lower() == "file:" else None
    if uri:
        path = unquote(uri[1], errors="backslashreplace")
        with suppress(FileError):
            # This is how `resources/list` names a file, whatever else that path could mean.
            place = resolve(tree, path.lstrip("/"), follow=follow, spellings=spellings)
            if place.info:
                return place
    if not path.startswith("/") or not path.strip("/") or below_root(path, spellings) is not None:
        return resolve(tree, path, follow=follow, spellings=spellings)
    names = tuple(name for name in path.split("/") if name not in ("", "."))
    if any(is_within(names, folder) or (names and is_within(folder, names)) for folder in server_folders):
        raise Escape(path)
    place = resolve(tree, path.lstrip("/"), follow=follow, spellings=spellings)
    # Otherwise `/etc/passwd` would make a folder `etc`.
    parent = place.info or tree.info(place.location[:-1])
    if parent is None or not (place.info or parent.kind is Kind.FOLDER):
        raise Escape(path)
    return place


def refuse_mistake(tree: Tree, path: str, location: Location) -> None:
    """For a path at which something is to be made. A name that exists already can always be used."""
    text = "/".join(location).lstrip()
    found = [(location[:1], why) for mistake, why in _FIRST_NAME_MISTAKES if mistake.match(text)]
    for depth, name in enumerate(location, 1):
        found += [(location[:depth], why) for mistake, why in _NAME_MISTAKES if mistake.search(name)]
    for place, why in found:
        if tree.info(place) is None:
            raise FileError(
                f"The path {shown(path[:200])} {why}, so nothing was made. Give a path relative to the workspace, "
                "such as notes/todo.md."
            )


def suggestion(tree: Tree, location: Location) -> str:
    """What to try when nothing is there."""
    depth = 1
    with suppress(FileError):
        while depth < len(location) and tree.info(location[:depth]):
            depth += 1
        folder, rest = location[: depth - 1], location[depth:]
        names = [*islice(chain.from_iterable(batch.names() for batch in tree.batches(folder)), MAX_COMPARED_NAMES)]
        wanted = location[depth - 1]
        close = process.extract(wanted, names, scorer=fuzz.ratio, processor=str.lower, limit=3, score_cutoff=65)
        if close:
            return f"Did you mean {' or '.join(show((*folder, name, *rest)) for name, _, _ in close)}?"
    return "Paths are relative to the workspace. list_directory and search_files show what is there."
