"""Plans one replacement across a tree. A text file that matches is changed, or else nothing is."""

from contextlib import closing
from typing import Self

from fsmcp.adapters.filesystem.content.editable import EditableText
from fsmcp.adapters.filesystem.content.reader import TextReader
from fsmcp.adapters.filesystem.errors import FileError, NotText, VolumeFault
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.search.candidates import candidates
from fsmcp.adapters.filesystem.search.lines import matching_lines
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.store.api import File
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.text.diff import MAX_DIFF_BYTES
from fsmcp.adapters.filesystem.text.media import binary_format
from fsmcp.adapters.filesystem.text.query import Query
from fsmcp.adapters.filesystem.text.revision import check_count


class Replacement:
    """One query's replacements in the files of a selection, and the report of them."""

    def __init__(self, selection: Selection, query: Query, template: list[bytes | int]) -> None:
        self._selection = selection
        self._workspace = selection.workspace
        self._query = query
        self._template = template
        self._room = min(MAX_DIFF_BYTES, int(selection.workspace.settings.max_read_bytes))
        self._not_text: list[Location] = []
        self._guessed: list[Location] = []
        self.counts: dict[str, int] = {}
        self.diffs: list[str] = []
        self.diffs_are_whole = True
        self.matched_unchanged = False

    def plan(self, transaction: Transaction) -> Self:
        """One file is in memory at a time."""
        with closing(candidates(self._selection, self._query.needles)) as files:
            for location, file in files:
                try:
                    text = self._revise(location, file)
                    stored = text.stored() if text else None
                except NotText:
                    if location == self._selection.top:
                        raise
                    if self._query.needles or binary_format(location[-1]):
                        self._not_text.append(location)
                    continue
                except VolumeFault:
                    raise
                except FileError as error:
                    path = show(location)
                    raise FileError(f"Nothing was changed, because of {path}. {error} Or exclude that file.") from None
                if stored is not None and not transaction.is_dry:
                    transaction.write(location, stored).partial = True
        return self

    def notes(self) -> list[str]:
        notes, some = self._selection.notes(), self._selection.some
        if self._not_text:
            notes.append(f"Left alone, as documents or binary files: {some(self._not_text)}.")
        if self._guessed:
            notes.append(f"Not UTF-8, and kept in the encoding that was guessed: {some(self._guessed)}.")
        return notes

    def _revise(self, location: Location, file: File) -> EditableText | None:
        path = show(location)
        reader = None if binary_format(path) else TextReader(file.read, file.size, file.job, path)
        if reader and not self._may_match(reader):
            # A wrong guess could be why nothing was found.
            if reader.encoding.guessed and not self._query.is_ascii:
                self._guessed.append(location)
            return None
        text, splices = EditableText(file, path), []
        for splice in self._query.replacements(text.revision.flat, self._template):
            splices.append(splice)
            check_count(len(splices))
        text.revision.replace(splices)
        if not text.changed:
            self.matched_unchanged |= bool(splices)
            return None
        self.counts[path] = len(splices)
        if text.encoding.guessed:
            self._guessed.append(location)
        if self.diffs_are_whole:
            diff = text.diff(self._room)
            self.diffs.append(diff.text)
            self.diffs_are_whole = not diff.clipped
            self._room -= len(diff.text.encode())
        return text

    def _may_match(self, reader: TextReader) -> bool:
        """Asked first, so that a file that cannot be edited stops the change only if it has a match."""
        return self._query.multiline or any(matching_lines(reader, self._query))
