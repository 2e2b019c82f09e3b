"""The text of each file that a search looks into, for as long as the call has time."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic
from typing import NamedTuple

from fsmcp.adapters.filesystem.content.reader import HEAD_BYTES, ConvertedReader, TextReader
from fsmcp.adapters.filesystem.documents.result import Converted, Section
from fsmcp.adapters.filesystem.documents.service import WORKERS, ConversionFailed, Document, Part, Unreadable
from fsmcp.adapters.filesystem.errors import NotText
from fsmcp.adapters.filesystem.names import Location, show, shown
from fsmcp.adapters.filesystem.search.candidates import try_open
from fsmcp.adapters.filesystem.search.gaps import Gaps
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.store.api import File, Unattended
from fsmcp.adapters.filesystem.text.encoding import WIDE_MARKS
from fsmcp.adapters.filesystem.text.media import PACKED_STARTS, document_format, format_on_request
from fsmcp.wrapper import Call, Stopped

TIME_SHARE = 0.9
"""Of the call's time. The rest is for making the result."""
FILES_AHEAD = 8
MAX_WAITING_BYTES = 1024 * 1024
PLAIN = "plain"


class Text(NamedTuple):
    """A file's text, or that of one section which had to be converted alone."""

    reader: TextReader
    converted: Converted | None = None
    alone: Section | None = None

    def place(self, line: int) -> str:
        """The page, sheet or slide of a line, if it has one."""
        section = self.converted.section_at(line) if self.converted else None
        if section is None:
            return ""
        return shown(section.label) + (", read alone" if self.alone else "")


class Source:
    """An open file on its way through a search."""

    __slots__ = ("ahead", "failure", "file", "form", "head", "is_final", "location", "unread")

    def __init__(self, location: Location, file: File, head: bytes, form: str) -> None:
        self.location = location
        self.file = file
        self.head = head
        self.form = form
        self.ahead: Future[Converted | None] | Converted | None = None
        # These are known once its texts have been read.
        self.failure = ""
        self.unread = ""
        self.is_final = True


class _Stint(Unattended):
    """Conversions for one search. They end with its time, or as soon as it needs no more of them."""

    def __init__(self, call: Call, deadline: float) -> None:
        self._call = call
        self._deadline = deadline
        self.ended = threading.Event()

    def checkpoint(self) -> None:
        self._call.checkpoint()
        if self.ended.is_set() or monotonic() > self._deadline:
            raise Stopped

    def reserve(self, size: int) -> None:
        self._call.reserve(size)


class Texts:
    """Opens files in order, has documents converted ahead by every worker, and notes what it could not read."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.gaps = Gaps()
        self.stopped_at: Location | None = None
        self._workspace = selection.workspace
        self._documents = self._workspace.services.documents
        self._call = self._workspace.call
        self._deadline = monotonic() + TIME_SHARE * (self._call.deadline - monotonic())
        self.job = _Stint(self._call, self._deadline)
        self._unfinished: Location | None = None

    @contextmanager
    def until_time_runs_out(self) -> Iterator[None]:
        try:
            yield
            self._unfinished = None
        except Stopped:
            if self._call.exchange.cancelled:
                raise
            self.stopped_at = self.stopped_at or self._unfinished or self.selection.reached

    def use_remaining_time(self) -> None:
        self.job = _Stint(self._call, self._call.deadline)

    def open(self, location: Location) -> Source | None:
        """None for a file that has no text to search. Whoever gets a source closes its file."""
        self.selection.reached = location
        self.job.checkpoint()
        file = try_open(self.selection, location)
        if file is None:
            return None
        form = None
        try:
            head = file.read(0, HEAD_BYTES)
            form = document_format(location[-1], head) or self._other_format(location, head)
        finally:
            if not form:
                file.close()
        return Source(location, file, head, form) if form else None

    def each(self, locations: Iterable[Location]) -> Generator[Source, None, None]:
        waiting: deque[Source] = deque()
        job = _Stint(self._call, self._deadline)
        threads = ThreadPoolExecutor(WORKERS, thread_name_prefix="convert")
        try:
            for source in filter(None, map(self.open, locations)):
                waiting.append(source)
                if source.form != PLAIN:
                    known = self._cached(source) if len(waiting) == 1 else None
                    source.ahead = known or threads.submit(self._convert_ahead, self._document(source), job)
                while waiting and (len(waiting) > FILES_AHEAD or _is_ready(waiting[0])):
                    yield waiting[0]
                    waiting.popleft().file.close()
            while waiting:
                yield waiting[0]
                waiting.popleft().file.close()
        finally:
            self._unfinished = waiting[0].location if waiting else None
            job.ended.set()
            threads.shutdown(cancel_futures=True)
            for source in waiting:
                source.file.close()

    def read(self, source: Source) -> Iterator[Text]:
        """Most files have one text. A section that a limit cut from a document follows as a text of its own."""
        if source.form == PLAIN:
            file = source.file
            yield Text(TextReader(file.read, file.size, self._call, show(source.location), head=source.head))
            return
        try:
            yield from self._converted_texts(source)
        except (Unreadable, ConversionFailed) as error:
            if source.location == self.selection.top:
                raise
            source.failure = str(error)
            source.is_final = isinstance(error, Unreadable)

    def _read_alone(self, source: Source, section: Section) -> Text:
        number = section.number
        part = Part(sheet=section.name) if section.kind == "sheet" else Part(pages=range(number, number + 1))
        converted = self._documents.convert(self._document(source), part, self.job)
        return Text(self._reader(source, converted.text), converted, section)

    def note_gaps(self, location: Location, failure: str, unread: str) -> None:
        if failure:
            self.gaps.failures.add(failure)
        elif unread:
            self.gaps.partial.add(f"{show(location)} ({unread})")

    def notes(self) -> list[str]:
        notes = self.selection.notes() + self.gaps.notes()
        if self.stopped_at is not None:
            notes.insert(
                0,
                f"Time ran out (TOOL_TIMEOUT_SECONDS) at {show(self.stopped_at)}, so this result is incomplete. From "
                "there on, files were not searched: they go by name, a folder's own before its subfolders. Converted "
                "documents are kept, so the same call gets further among them. Or narrow path or include.",
            )
        return notes

    def _other_format(self, location: Location, head: bytes) -> str | None:
        if head.startswith(WIDE_MARKS) or not (b"\0" in head or head.startswith(PACKED_STARTS)):
            return PLAIN
        path, is_top = show(location), location == self.selection.top
        if format_on_request(location[-1], head) == "picture":
            # OCR takes a second for each, and most pictures hold no text.
            ending = "." + path.rpartition(".")[2].lower()
            if is_top or any(pattern.lower().endswith(ending) for pattern in self.selection.include):
                return "picture"
            self.gaps.pictures.add(path)
        elif is_top:
            raise NotText(f"{path} is binary, so it cannot be searched. Use extract_archive if it is an archive.")
        else:
            self.gaps.binaries.add(path)
        return None

    def _document(self, source: Source) -> Document:
        return self._workspace.document(source.file, source.location, source.form)

    def _reader(self, source: Source, text: bytes) -> ConvertedReader:
        return ConvertedReader(text, source.form, self._call, show(source.location))

    def _cached(self, source: Source) -> Converted | None:
        try:
            return self._documents.cached(self._document(source))
        except Unreadable:
            # It is met again in its turn.
            return None

    def _convert_ahead(self, document: Document, job: _Stint) -> Converted | None:
        converted = self._documents.searchable(document, job)
        # A large text waits in the cache, not in memory.
        return None if converted.final and len(converted.text) > MAX_WAITING_BYTES else converted

    def _converted_texts(self, source: Source) -> Iterator[Text]:
        whole = source.ahead.result() if isinstance(source.ahead, Future) else source.ahead
        whole = whole or self._documents.searchable(self._document(source), self.job)
        source.is_final = whole.final
        again = whole.cut_sections
        yield Text(self._reader(source, _without(whole.text, again)), whole)
        redone = {section.number for section in again}
        unread = [section for section in whole.sections if section.unread and section.number not in redone]
        for section in again:
            text = self._read_alone(source, section)
            if text.converted and text.converted.unread:
                unread.append(section)
                source.is_final &= text.converted.final
            yield text
        if unread:
            more = f" and {len(unread) - 3:,} more" if len(unread) > 3 else ""
            source.unread = ", ".join(shown(section.label) for section in unread[:3]) + more
        elif whole.unread and not whole.sections:
            source.unread = "1 place" if whole.unread == 1 else f"{whole.unread:,} places"


def _is_ready(source: Source) -> bool:
    return not isinstance(source.ahead, Future) or source.ahead.done()


def _without(text: bytes, sections: list[Section]) -> bytes:
    """Every other line keeps its number."""
    pieces, position = list[bytes](), 0
    for section in sections:
        pieces += text[position : section.start], b"\n" * text.count(b"\n", section.start, section.end)
        position = section.end
    return b"".join((*pieces, text[position:])) if sections else text
