"""Passes over the files that cannot match, as cheaply as can be, and opens the rest."""

from collections.abc import Generator

from fsmcp.adapters.filesystem.errors import is_gone
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.storage.files import File
from fsmcp.adapters.filesystem.storage.skim import Skimmer
from fsmcp.adapters.filesystem.text.encoding import WIDE_MARKS
from fsmcp.adapters.filesystem.text.media import PDF_MAGIC, documents_among
from fsmcp.adapters.filesystem.text.needles import Needles


def candidates(selection: Selection, needles: Needles) -> Generator[tuple[Location, File], None, None]:
    workspace, seen = selection.workspace, 0
    # The bytes of documents and of UTF-16 say nothing of their text, so those are always opened.
    skimmer = Skimmer(workspace.cursor, needles.allow, span=needles.longest, starts=(*WIDE_MARKS, PDF_MAGIC))
    for folder, names in selection.files():
        workspace.call.progress(seen := seen + len(names), None, "files searched")
        if needles and len(folder) >= len(selection.top):
            names = sorted({*skimmer.pick(folder, names), *documents_among(names)})
        for name in names:
            location = (*folder, name)
            workspace.subject = workspace.show(location)
            try:
                file = workspace.cursor.open(location)
            except OSError as error:
                if isinstance(error, PermissionError) and location != selection.top:
                    selection.unreadable.append(location)
                elif not is_gone(error):
                    raise
            else:
                with file:
                    yield location, file
