"""Searches a tree's text, and prints what it finds as grep does."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

from fsmcp.adapters.filesystem.content.reader import TextReader
from fsmcp.adapters.filesystem.errors import FileError, NotText, VolumeFault
from fsmcp.adapters.filesystem.names import Location, counted, show
from fsmcp.adapters.filesystem.search.candidates import candidates
from fsmcp.adapters.filesystem.search.lines import count_matches, matching_lines
from fsmcp.adapters.filesystem.search.selection import MAX_NAMED, Selection
from fsmcp.adapters.filesystem.store.api import File
from fsmcp.adapters.filesystem.text.query import Query

T = TypeVar("T")


class ContentSearch:
    """One query over the files of a selection, with an account of what could not be searched."""

    def __init__(self, selection: Selection, query: Query) -> None:
        self._selection = selection
        self._workspace = selection.workspace
        self._query = query
        self._cut: list[str] = []
        self._failures: list[str] = []
        self._binaries = self._size = 0
        self._guessed: dict[Location, None] = {}
        self._converted: dict[Location, None] = {}

    def run(self, *, context: int, limit: int) -> list[str]:
        output: list[str] = []
        matches = size = 0
        with closing(candidates(self._selection, self._query.needles)) as files:
            for location, file in files:
                path, last = show(location), -1
                for number, text, is_match in self._scan(location, file, partial(matching_lines, context=context)):
                    row = f"{path}:{number}:{text}" if is_match else f"{path}-{number}-{text}"
                    size += len(row.encode()) + 4
                    if (is_match and matches == limit) or size > self._workspace.settings.max_read_bytes:
                        more = ", or raise limit" if matches == limit else " (a result is up to MAX_READ_BYTES)"
                        count = counted(matches, "match", "matches")
                        self._cut.append(f"Cut at {count}. For the rest, narrow the query, path or include{more}.")
                        return output
                    if number != last + 1 and matches == limit:
                        continue
                    if context and output and number != last + 1:
                        output.append("--")
                    output.append(row)
                    matches, last = matches + is_match, number
                    self._workspace.call.reserve(size)
        return output

    def files(self, limit: int) -> list[str]:
        paths: list[str] = []
        with closing(candidates(self._selection, self._query.needles)) as files:
            for location, file in files:
                if any(self._scan(location, file, matching_lines)) and not self._add_row(paths, show(location), limit):
                    break
        return paths

    def counts(self, limit: int) -> list[str]:
        """`limit` cuts only the list of files."""
        rows: list[str] = []
        matches = lines = files = 0
        with closing(candidates(self._selection, self._query.needles)) as found:
            for location, file in found:
                for count in self._scan(location, file, count_matches):
                    matches, lines, files = matches + count.matches, lines + count.lines, files + 1
                    self._add_row(rows, f"{show(location)}:{count.matches}", limit)
        total = f"Total: {counted(matches, 'match', 'matches')} on {counted(lines, 'line')} in {counted(files, 'file')}"
        return [*rows, total] if files else []

    def _add_row(self, rows: list[str], row: str, limit: int) -> bool:
        """False once the list is cut."""
        self._size += len(row.encode()) + 1
        if len(rows) < limit and self._size <= self._workspace.settings.max_read_bytes:
            rows.append(row)
            self._workspace.call.reserve(self._size)
            return True
        self._cut = [f"Cut at {counted(len(rows), 'file')}. For the rest, narrow the path or include, or raise limit."]
        return False

    def notes(self) -> list[str]:
        notes, some = self._cut + self._selection.notes(), self._selection.some
        if self._converted:
            notes.append(f"Converted to text, with the line numbers that read_file gives: {some([*self._converted])}.")
        if self._guessed:
            notes.append(f"Not UTF-8, so their encoding was guessed: {some([*self._guessed])}.")
        if self._binaries:
            notes.append(f"Passed over {counted(self._binaries, 'binary file')} whose bytes might match.")
        if self._failures:
            notes.append(
                f"Not searched, {counted(len(self._failures), 'document')}: {' '.join(self._failures[:MAX_NAMED])}"
            )
        return notes

    def _scan(self, location: Location, file: File, find: Callable[[TextReader, Query], Iterator[T]]) -> Iterator[T]:
        try:
            reader = self._workspace.read_text(file, location)
        except FileError as error:
            if location == self._selection.top or isinstance(error, VolumeFault):
                raise
            if isinstance(error, NotText):
                self._binaries += 1
            else:
                self._failures.append(str(error))
            return
        for found in find(reader, self._query):
            if reader.converted_from:
                self._converted[location] = None
            elif reader.encoding.guessed:
                self._guessed[location] = None
            yield found
        # A wrong guess could be why nothing was found.
        if reader.encoding.guessed and not self._query.is_ascii:
            self._guessed[location] = None
