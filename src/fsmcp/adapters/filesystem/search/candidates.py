"""Passes over the files that cannot match, as cheaply as can be, and opens the rest."""

from collections.abc import Generator, Sequence

from fsmcp.adapters.filesystem.errors import is_gone
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.storage.files import File
from fsmcp.adapters.filesystem.storage.skim import Skimmer
from fsmcp.adapters.filesystem.text.encoding import WIDE_MARKS
from fsmcp.adapters.filesystem.text.media import DOCUMENT_FORMATS
from fsmcp.adapters.filesystem.text.query import Query
from fsmcp.adapters.filesystem.text.scan import holds

# In these files, the bytes say nothing of the text.
_OPAQUE_STARTS = (*WIDE_MARKS, b"%PDF-")
_OPAQUE_ENDS = tuple(DOCUMENT_FORMATS)


def candidates(
    selection: Selection, include: Sequence[str], query: Query
) -> Generator[tuple[Location, File], None, None]:
    workspace, needle, seen = selection.workspace, query.needle, 0
    skimmer = Skimmer(workspace.cursor)
    for folder, names in selection.files(include):
        workspace.call.progress(seen := seen + len(names), None, "files searched")
        if needle:
            names = [
                name
                for name, data in skimmer.skim(folder, names)
                if data is None
                or holds(data, needle)
                or skimmer.buffer.startswith(_OPAQUE_STARTS)
                or name.lower().endswith(_OPAQUE_ENDS)
            ]
        for name in names:
            location = (*folder, name)
            workspace.subject = workspace.show(location)
            try:
                file = workspace.cursor.open(location)
            except PermissionError:
                selection.unreadable.append(location)
            except OSError as error:
                if not is_gone(error):
                    raise
            else:
                with file:
                    yield location, file
