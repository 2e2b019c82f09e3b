"""Files as MCP resources."""

import base64
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

import mcp_types as types

from fsmcp.adapters.filesystem.content.ranges import all_lines
from fsmcp.adapters.filesystem.errors import NotFound, NotText
from fsmcp.adapters.filesystem.history.reads import fingerprint
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.text.media import FILE_URI_PREFIX, file_uri, mime_type
from fsmcp.adapters.filesystem.workspace import Workspace

PAGE_SIZE = 500


class FileResources:
    """Lists and reads a workspace's files under `file:///` URIs."""

    scheme = "file"
    list_tool = "list_directory"
    read_tool = "read_file"
    templates: Sequence[types.ResourceTemplate] = (
        types.ResourceTemplate(
            name="file", uri_template=FILE_URI_PREFIX + "{path}", description="A file, by its path in the workspace."
        ),
    )

    def __init__(self, in_workspace: Callable[[Callable[[Workspace, Any], Any]], Callable[..., Any]]) -> None:
        self.list = in_workspace(_list)
        self.read = in_workspace(_read)


def _list(workspace: Workspace, cursor: str | None) -> types.ListResourcesResult:
    """The cursor is the last path given, so files that come and go between pages shift nothing."""
    last = tuple(unquote(cursor or "", errors="surrogateescape").split("/"))
    page = [*islice(_files_after(workspace, last), PAGE_SIZE + 1)]
    paths = map(show, page[:PAGE_SIZE])
    resources = [types.Resource(name=path, uri=file_uri(path), mime_type=mime_type(path, "") or None) for path in paths]
    more = "/".join(page[-2]) if len(page) > PAGE_SIZE else ""
    return types.ListResourcesResult(resources=resources, next_cursor=quote(more, errors="surrogateescape") or None)


def _read(workspace: Workspace, uri: str) -> types.ReadResourceResult:
    if not uri.startswith(FILE_URI_PREFIX):
        raise NotFound(f"A file's URI is {FILE_URI_PREFIX} and then its path in the workspace.")
    location = workspace.find_file(unquote(uri.removeprefix(FILE_URI_PREFIX), errors="backslashreplace"))
    with workspace.tree.open(location) as file:
        seen = fingerprint(file)
        try:
            reader = workspace.read_text(file, location)
            text = reader.decode(all_lines(reader, workspace.settings.max_read_bytes))
        except NotText:
            blob = base64.b64encode(workspace.read_bytes(file, location)).decode()
            workspace.reads.note(location, seen)
            binary = types.BlobResourceContents(uri=uri, mime_type=mime_type(location[-1]), blob=blob)
            return types.ReadResourceResult(contents=[binary])
    workspace.reads.note(location, seen)
    kind = "text/plain" if reader.converted_from else mime_type(location[-1], "text/plain")
    return types.ReadResourceResult(contents=[types.TextResourceContents(uri=uri, mime_type=kind, text=text)])


def _files_after(workspace: Workspace, last: Location) -> Iterator[Location]:
    last_folder, last_name = last[:-1], last[-1]
    for folder, listing in walk.walk(workspace.tree, (), []):
        listing.folders = [name for name in listing.folders if (*folder, name) >= last_folder[: len(folder) + 1]]
        yield from ((*folder, name) for name in listing.files if (folder, name) > (last_folder, last_name))
