"""Tools that show what is in folders."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import orjson
from pydantic import Field

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import Location, all_shown, counted, human_size, show, shown
from fsmcp.adapters.filesystem.search.outline import Branch, outline
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.tools.common import (
    DEFAULT_LIMIT,
    Excludes,
    FileArguments,
    FolderPath,
    IncludeIgnored,
    Limit,
    fit,
    with_notes,
)
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Content, Effect, tool

EMPTY = "The folder is empty."
QUICK_FOLDER_BYTES = 128 * 1024


class ListDirectory(FileArguments):
    path: FolderPath = "."
    offset: int = Field(0, ge=0, description="How many entries to skip.")
    limit: Limit = DEFAULT_LIMIT


@tool(Effect.READS, quick=True)
def list_directory(workspace: Workspace, args: ListDirectory) -> Content:
    """List one folder, in order of name, as [DIR] and [FILE] lines."""
    folder = workspace.find_folder(args.path)
    # A large one would be listed twice: begun on the loop, and then again on a thread.
    if (info := workspace.tree.info(folder)) and info.size > QUICK_FOLDER_BYTES:
        workspace.call.will_block()
    listing = workspace.tree.list(folder)
    names = listing.names()
    page = names[args.offset : args.offset + args.limit]
    folders = {*listing.folders, *_links_to_folders(workspace, folder, set(listing.others).intersection(page))}
    lines = [
        ("[DIR] " if name in folders else "[FILE] ") + text for name, text in zip(page, all_shown(page), strict=True)
    ]
    text, count = fit(workspace, lines)
    return with_notes(text if names else EMPTY, _paging(args.offset, count, len(names)))


class ListDirectoryWithSizes(ListDirectory):
    sort_by: Literal["name", "size"] = Field("name", description="name (default), or size with the largest first.")


@tool(Effect.READS)
def list_directory_with_sizes(workspace: Workspace, args: ListDirectoryWithSizes) -> Content:
    """List one folder with each file's size, and totals."""
    folder = workspace.find_folder(args.path)
    listing = workspace.tree.list(folder)
    names = listing.names()
    workspace.call.reserve(64 * len(names))
    folders = {*listing.folders, *_links_to_folders(workspace, folder, set(listing.others))}
    sizes = workspace.tree.sizes(folder, [name for name in names if name not in folders])
    if args.sort_by == "size":
        names.sort(key=lambda name: -sizes.get(name, -1))
    page = names[args.offset : args.offset + args.limit]
    lines = [
        f"[DIR] {text}" if name in folders else f"[FILE] {text:<30} {human_size(sizes.get(name, 0)):>10}"
        for name, text in zip(page, all_shown(page), strict=True)
    ]
    text, count = fit(workspace, lines)
    totals = f"Total: {counted(len(sizes), 'file')}, {counted(len(folders), 'directory', 'directories')}"
    text = f"{text}\n\n{totals}\nCombined size: {human_size(sum(sizes.values()))}"
    return with_notes(text.lstrip(), _paging(args.offset, count, len(names)))


def _links_to_folders(workspace: Workspace, folder: Location, names: set[str]) -> Iterator[str]:
    for name in names:
        workspace.call.checkpoint()
        with suppress(FileError):
            info = workspace.locate(show((*folder, name))).info
            if info and info.kind is Kind.FOLDER:
                yield name


def _paging(offset: int, count: int, total: int) -> list[str]:
    if offset + count < total:
        return [f"Shown: entries {offset + 1} to {offset + count} of {total}. For more, pass offset: {offset + count}."]
    return [f"Offset {offset} is past the end of {counted(total, 'entry', 'entries')}."] if total and not count else []


class DirectoryTree(FileArguments):
    path: FolderPath = "."
    depth: int | None = Field(None, ge=1, description="Levels to show. 1 is its own entries.")
    exclude_patterns: Excludes
    limit: Limit = DEFAULT_LIMIT


class Tree(DirectoryTree):
    include_ignored: IncludeIgnored = False


@tool(Effect.READS)
def tree(workspace: Workspace, args: Tree) -> Content:
    """Show a folder and what is below it as compact indented text: the best first look at a project.
    Folders that git ignores are named but not entered."""
    root, notes = _outline(workspace, args, gitignore=not args.include_ignored)
    title = show(workspace.find_folder(args.path))
    return with_notes("\n".join((f"{title}/", *_indented(root, "  "))), notes)


@tool(Effect.READS)
def directory_tree(workspace: Workspace, args: DirectoryTree) -> Content:
    """Show a folder and what is below it as JSON: a list of {name, type, children}.
    A folder that was not entered has no children key. The tool tree is shorter."""
    root, notes = _outline(workspace, args, gitignore=False)
    return with_notes(orjson.dumps(_nodes(root)).decode(), notes)


def _outline(workspace: Workspace, args: DirectoryTree, *, gitignore: bool) -> tuple[Branch, list[str]]:
    selection = Selection(workspace, workspace.find_folder(args.path), args.exclude_patterns, gitignore=gitignore)
    root, notes = outline(selection, depth=args.depth, limit=args.limit, max_bytes=workspace.settings.max_read_bytes)
    return root, notes + selection.notes()


def _indented(branch: Branch, indent: str) -> list[str]:
    lines = []
    for name in branch.names or ():
        if inner := branch.folders.get(name):
            lines.append(f"{indent}{shown(name)}/{' (ignored)' * inner.ignored}")
            lines += _indented(inner, indent + "  ")
        else:
            lines.append(indent + shown(name))
    return [*lines, f"{indent}... {branch.omitted} more"] if branch.omitted else lines


def _nodes(branch: Branch) -> list[dict[str, Any]]:
    names, folders = branch.names or [], branch.folders
    return [
        _folder_node(text, folders[name]) if name in folders else {"name": text, "type": "file"}
        for name, text in zip(names, all_shown(names), strict=True)
    ]


def _folder_node(name: str, branch: Branch) -> dict[str, Any]:
    return {"name": name, "type": "directory"} | ({} if branch.names is None else {"children": _nodes(branch)})
