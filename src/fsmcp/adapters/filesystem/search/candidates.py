"""Passes over the files that cannot match, as cheaply as can be, and opens the rest."""

from collections.abc import Generator, Iterator

from fsmcp.adapters.filesystem.errors import NoPermission, NotFound, WrongKind
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.store.api import File, Prefilter
from fsmcp.adapters.filesystem.text.encoding import WIDE_MARKS
from fsmcp.adapters.filesystem.text.media import PACKED_STARTS, PDF_MAGIC, documents_among
from fsmcp.adapters.filesystem.text.needles import Needles


def candidates(selection: Selection, needles: Needles) -> Generator[tuple[Location, File], None, None]:
    for location in locations(selection, needles):
        file = try_open(selection, location)
        if file:
            with file:
                yield location, file


def locations(selection: Selection, needles: Needles | None = None, *, binaries: bool = False) -> Iterator[Location]:
    """With `binaries`, those are given too, so that they can be named as not searched."""
    workspace, seen, prefilter = selection.workspace, 0, None
    if needles:
        # The bytes of documents and of UTF-16 say nothing of their text, so those are always opened.
        starts = (*WIDE_MARKS, PDF_MAGIC, *PACKED_STARTS)
        prefilter = Prefilter(needles.allow_or_binary if binaries else needles.allow, needles.longest, starts)
    for folder, names in selection.files():
        seen += len(names)
        selection.reached = (*folder, names[0])
        workspace.call.progress(seen, None, "files searched")
        if prefilter and len(folder) >= len(selection.top):
            names = sorted({*workspace.tree.pick(folder, names, prefilter), *documents_among(names)})
        for name in names:
            yield *folder, name


def try_open(selection: Selection, location: Location) -> File | None:
    try:
        return selection.workspace.tree.open(location)
    except NoPermission:
        if location == selection.top:
            raise
        selection.unreadable.append(location)
    except (NotFound, WrongKind):
        pass
    return None
