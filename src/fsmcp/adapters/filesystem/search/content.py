"""Searches a tree's text, and prints what it finds as grep does."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property, partial
from typing import Literal, TypeVar

from fsmcp.adapters.filesystem.content.reader import TextReader
from fsmcp.adapters.filesystem.names import Location, counted, show
from fsmcp.adapters.filesystem.search.candidates import locations
from fsmcp.adapters.filesystem.search.lines import count_matches, matching_lines
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.search.texts import Source, Text, Texts
from fsmcp.adapters.filesystem.text.query import Query

T = TypeVar("T")

READ_ALONE = "Where a place was read alone, its line numbers are those that read_file gives with pages or sheet."


class ContentSearch:
    """One query over the files of a selection, with an account of what could not be searched."""

    def __init__(self, selection: Selection, query: Query) -> None:
        self.texts = Texts(selection)
        self._selection = selection
        self._workspace = selection.workspace
        self._query = query
        self._rows: list[str] = []
        self._cut: list[str] = []
        self._size = self._matches = self._lines = self._files = 0
        self._guessed: dict[Location, None] = {}
        self._converted: dict[Location, None] = {}
        self._has_read_alone = False

    def run(self, output: Literal["lines", "files", "count"], *, context: int, limit: int) -> list[str]:
        found = locations(self._selection, self._query.needles, binaries=True)
        with self.texts.until_time_runs_out(), closing(self.texts.each(found)) as sources:
            for source in sources:
                if output == "count":
                    # `limit` cuts only the list of files.
                    self._count(source, limit)
                    continue
                if output == "lines":
                    self._add_lines(source, context, limit)
                elif any(self._scan(source, matching_lines)):
                    self._add_file(show(source.location), limit)
                if self._cut:
                    break
        if self._files:
            title = "Total" if self.texts.stopped_at is None else "Total until time ran out"
            matches, lines = counted(self._matches, "match", "matches"), counted(self._lines, "line")
            self._rows.append(f"{title}: {matches} on {lines} in {counted(self._files, 'file')}")
        return self._rows

    def notes(self) -> list[str]:
        notes, some = self._cut + self.texts.notes(), self._selection.some
        if self._converted:
            notes.append(f"Converted to text, with the line numbers that read_file gives: {some([*self._converted])}.")
        if self._has_read_alone:
            notes.append(READ_ALONE)
        if self._guessed:
            notes.append(f"Not UTF-8, so their encoding was guessed: {some([*self._guessed])}.")
        return notes

    def _add_lines(self, source: Source, context: int, limit: int) -> None:
        path, last, most = show(source.location), -1, self._workspace.settings.max_read_bytes
        for text, (number, line, is_match) in self._scan(source, partial(matching_lines, context=context)):
            place = text.place(number) if is_match and text.converted else ""
            if place:
                line = f"[{place}] {line}"
                self._has_read_alone |= text.alone is not None
            row = f"{path}:{number}:{line}" if is_match else f"{path}-{number}-{line}"
            self._size += len(row.encode()) + 4
            is_full = self._matches == limit
            if (is_match and is_full) or self._size > most:
                more = ", or raise limit" if is_full else " (a result is up to MAX_READ_BYTES)"
                count = counted(self._matches, "match", "matches")
                self._cut = [f"Cut at {count}. For the rest, narrow the query, path or include{more}."]
                return
            if number != last + 1 and is_full:
                continue
            if context and self._rows and number != last + 1:
                self._rows.append("--")
            self._rows.append(row)
            self._matches, last = self._matches + is_match, number
            self._workspace.call.reserve(self._size)

    def _count(self, source: Source, limit: int) -> None:
        counts = [count for _, count in self._scan(source, count_matches)]
        if counts:
            matches = sum(count.matches for count in counts)
            self._matches += matches
            self._lines += sum(count.lines for count in counts)
            self._files += 1
            self._add_file(f"{show(source.location)}:{matches}", limit)

    def _add_file(self, row: str, limit: int) -> None:
        self._size += len(row.encode()) + 1
        if len(self._rows) < limit and self._size <= self._workspace.settings.max_read_bytes:
            self._rows.append(row)
            self._workspace.call.reserve(self._size)
        else:
            count = counted(len(self._rows), "file")
            self._cut = [f"Cut at {count}. For the rest, narrow the path or include, or raise limit."]

    @cached_property
    def _phrase(self) -> Query:
        return self._query.for_documents()

    def _scan(self, source: Source, find: Callable[[TextReader, Query], Iterator[T]]) -> Iterator[tuple[Text, T]]:
        location = source.location
        for text in self.texts.read(source):
            reader = text.reader
            # A packed log is plain text, and is searched as exactly.
            for found in find(reader, self._phrase if text.converted and source.form != "gzip" else self._query):
                if text.converted:
                    self._converted[location] = None
                elif reader.encoding.guessed:
                    self._guessed[location] = None
                yield text, found
            # A wrong guess could be why nothing was found.
            if reader.encoding.guessed and not self._query.is_ascii:
                self._guessed[location] = None
        self.texts.note_gaps(location, source.failure, source.unread)
