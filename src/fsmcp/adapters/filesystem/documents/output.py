"""Collects a document's text, and holds the limits on one conversion."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from time import monotonic

from fsmcp.adapters.filesystem.documents.result import Converted, Section, SectionKind

MAX_TEXT_BYTES = 32 * 1024 * 1024
MAX_OCR_PAGES = 20
ENCRYPTED = "it is encrypted with a password. Save a copy without one"

_UNREAD = "[Not read: "
_LINE_BREAK = re.compile("\r\n|[\n\r\x0b\x0c\x85\u2028\u2029]")


def unread(what: str) -> str:
    """The mark that stands in the place of something that could not be read."""
    return f"{_UNREAD}{one_line(what)}]"


def split_lines(text: str) -> list[str]:
    return _LINE_BREAK.split(text)


def one_line(text: str) -> str:
    return text if text.isprintable() else _LINE_BREAK.sub(" ", text)


def row(cells: Iterable[str]) -> str:
    return one_line("| " + " | ".join([cell.replace("|", "\\|") for cell in cells]) + " |")


def table(rows: Iterable[Iterable[str]]) -> Iterator[str]:
    yield "--- Table ---"
    yield from map(row, rows)
    yield "--- End of table ---"


@dataclass
class Allowance:
    """What one conversion may still spend. A message shares it with its attachments."""

    deadline: float
    tessdata: str = ""
    languages: str = ""
    ocr_pages: int = MAX_OCR_PAGES
    ran_out_of_time: bool = False

    def has_time(self) -> bool:
        if monotonic() > self.deadline:
            self.ran_out_of_time = True
        return not self.ran_out_of_time


class Output:
    """The text so far, with its sections. `pages`, `sheet` and `rows` say which part is wanted, if not all."""

    def __init__(
        self, allowance: Allowance, pages: range | None = None, sheet: str | None = None, rows: int | None = None
    ) -> None:
        self.rows = rows
        self.allowance = allowance
        self.pages = pages
        self.sheet = sheet
        self._text = bytearray()
        self._sections: list[Section] = []
        self._is_cut = False
        self._last_page = 0

    @property
    def size(self) -> int:
        return len(self._text)

    @property
    def is_full(self) -> bool:
        return len(self._text) >= MAX_TEXT_BYTES

    def wants(self, page: int) -> bool:
        """A reader asks about every page, which is how they are counted."""
        self._last_page = max(self._last_page, page)
        return self.pages is None or page in self.pages

    def add(self, *texts: str) -> None:
        """Each text ends a line. What goes beyond the limit is left out, and that is told once."""
        for text in texts:
            data = text.encode(errors="replace").replace(b"\0", b"")
            room = max(0, MAX_TEXT_BYTES - len(self._text))
            if len(data) < room:
                self._text += data + b"\n"
                continue
            if room:
                # The limit is passed by a line break at least, so that nothing later fits.
                end = data.find(b"\n", room, room + 65536)
                self._text += data[: end if end > 0 else room + 65536].decode(errors="ignore").encode() + b"\n"
            self.cut()
            return

    def may_go_on(self) -> bool:
        """If not, the text says so."""
        if self.is_full or not self.allowance.has_time():
            self.cut()
            return False
        return True

    def cut(self) -> None:
        if not self._is_cut:
            self._is_cut = True
            reason = f"the text is over {MAX_TEXT_BYTES // 2**20} MiB" if self.is_full else "time ran out"
            part = f" of this {self._sections[-1].kind}" if self._sections else ""
            self._text += unread(f"the rest{part}, because {reason}").encode() + b"\n"
            self.mark_cut()

    def mark_cut(self) -> None:
        if self._sections:
            self._sections[-1] = replace(self._sections[-1], cut=True)

    def begin(self, kind: SectionKind, number: int, title: str, *, hidden: bool = False) -> None:
        name = title if kind == "sheet" else ""
        self._sections.append(Section(kind, number, name, line=0, start=len(self._text), end=0, hidden=hidden))
        self._is_cut = False
        marker = f"--- Sheet: {one_line(title)} ---" if kind == "sheet" else f"--- {title} ---"
        self._text += marker.encode(errors="replace") + b"\n"
        if hidden:
            self._text += f"[This {kind} is hidden.]\n".encode()

    def set_sheet_size(self, rows: int, columns: int) -> None:
        self._sections[-1] = replace(self._sections[-1], rows=rows, columns=columns)

    def finish(self, form: str) -> Converted:
        text, mark = bytes(self._text), _UNREAD.encode()
        ends = [section.start for section in self._sections[1:]] + [len(text)]
        sections, line, position = [], 1, 0
        for section, end in zip(self._sections, ends, strict=False):
            line += text.count(b"\n", position, section.start)
            position = section.start
            sections.append(replace(section, line=line, end=end, unread=text.count(mark, position, end)))
        is_final = not self.allowance.ran_out_of_time
        return Converted(form, text, tuple(sections), text.count(mark), is_final, self._last_page)
