"""What a conversion gives, in a form that can be stored."""

import json
from bisect import bisect_right
from dataclasses import astuple, dataclass
from typing import Literal, Self

VERSION = 3
"""Raise it whenever the same file would convert differently, as after an upgrade of a library."""

SectionKind = Literal["page", "sheet", "slide"]


@dataclass(frozen=True, slots=True)
class Section:
    """One page, sheet or slide, and where it lies in the text. It begins with its marker line."""

    kind: SectionKind
    number: int
    name: str
    """Only a sheet has one."""
    line: int
    start: int
    end: int
    """`start` and `end` are byte offsets. `number` and `line` count from 1."""
    rows: int = 0
    columns: int = 0
    """The numbers of a sheet's last filled row and column."""
    hidden: bool = False
    unread: int = 0
    cut: bool = False
    """A limit on the whole conversion kept some of it out. Converting it alone may give more."""

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name or self.number}"


@dataclass(frozen=True, slots=True)
class Converted:
    """A document as UTF-8 text, with its sections."""

    form: str
    """The format that the bytes turned out to have."""
    text: bytes
    sections: tuple[Section, ...] = ()
    unread: int = 0
    """How many things could not be read. Each is marked in its place."""
    final: bool = True
    """False if time ran out. Another try may give more, so it must not be stored."""
    pages: int = 0
    """How many pages or slides the whole document has."""

    @property
    def cut_sections(self) -> list[Section]:
        """Those of which converting them alone may give more. A first one with text had every limit to itself."""
        return [section for section in self.sections[1 if self.text else 0 :] if section.cut]

    def section_at(self, line: int) -> Section | None:
        index = bisect_right(self.sections, line, key=lambda section: section.line)
        return self.sections[index - 1] if index else None

    def to_bytes(self) -> bytes:
        """One line of JSON, and then the text."""
        header = {
            "version": VERSION,
            "form": self.form,
            "size": len(self.text),
            "sections": [astuple(section) for section in self.sections],
            "unread": self.unread,
            "final": self.final,
            "pages": self.pages,
        }
        return b"%b\n%b" % (json.dumps(header).encode(), self.text)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises `ValueError` if `data` is cut short, or is not what this version writes."""
        line, _, text = data.partition(b"\n")
        try:
            header = json.loads(line)
            if header["version"] != VERSION or header["size"] != len(text):
                raise ValueError("the stored conversion is of another version, or is not whole")
            sections = tuple(Section(*fields) for fields in header["sections"])
            return cls(header["form"], text, sections, header["unread"], header["final"], header["pages"])
        except (KeyError, TypeError) as error:
            raise ValueError("this is not a stored conversion") from error


@dataclass(frozen=True, slots=True)
class Picture:
    """An image that model APIs accept."""

    mime_type: str
    data: bytes
    note: str = ""
    """What was done to it, in a sentence that follows the file's name. Empty if it is the file's own bytes."""

    def to_bytes(self) -> bytes:
        return f"{self.mime_type}\n{self.note}\n".encode() + self.data

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        mime_type, note, image = data.split(b"\n", 2)
        return cls(mime_type.decode(), image, note.decode())
