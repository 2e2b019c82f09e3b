"""Passes over the files that cannot match, as cheaply as can be, and opens the rest."""

from collections.abc import Generator

from fsmcp.adapters.filesystem.errors import NoPermission, NotFound, WrongKind
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.store.api import File, Prefilter
from fsmcp.adapters.filesystem.text.encoding import WIDE_MARKS
from fsmcp.adapters.filesystem.text.media import PDF_MAGIC, documents_among
from fsmcp.adapters.filesystem.text.needles import Needles


def candidates(selection: Selection, needles: Needles) -> Generator[tuple[Location, File], None, None]:
    workspace, seen = selection.workspace, 0
    tree = workspace.tree
    # The bytes of documents and of UTF-16 say nothing of their text, so those are always opened.
    prefilter = Prefilter(needles.allow, needles.longest, (*WIDE_MARKS, PDF_MAGIC))
    for folder, names in selection.files():
        seen += len(names)
        workspace.call.progress(seen, None, "files searched")
        if needles and len(folder) >= len(selection.top):
            names = sorted({*tree.pick(folder, names, prefilter), *documents_among(names)})
        for name in names:
            location = (*folder, name)
            try:
                file = tree.open(location)
            except NoPermission:
                if location == selection.top:
                    raise
                selection.unreadable.append(location)
            except (NotFound, WrongKind):
                continue
            else:
                with file:
                    yield location, file
