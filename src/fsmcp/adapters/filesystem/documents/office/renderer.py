"""Sets anydoc's model of a document as lines."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import anydoc

from fsmcp.adapters.filesystem.documents.marks import Mark, check_box, marked, spell_marks
from fsmcp.adapters.filesystem.documents.output import ENCRYPTED, Output, split_lines, table, unread
from fsmcp.adapters.filesystem.documents.package import Package
from fsmcp.adapters.filesystem.errors import FileError

_PLACEHOLDER = re.compile("\ufde0(\\d+)\ufde1")
_FONT_SIGN = re.compile("[\uf020-\uf0ff]")
_SIMPLE_FRACTION = re.compile(r"(\d?)\\frac\{([\w.]+)\}\{([\w.]+)\}(?![\w^_])")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10, "ix": 9, "v": 5}


@dataclass(frozen=True)
class Slide:
    """The start of a slide."""

    number: int
    count: int
    hidden: bool


@dataclass(frozen=True)
class _Picture:
    """A picture, which gets OCR if there is no text around it."""

    description: str
    asset: Any

    def __str__(self) -> str:
        if self.description.startswith("Embedded object: "):
            return unread(f"an embedded object, {self.description.partition(': ')[2]}")
        return unread(f'a picture, described as "{self.description}"' if self.description else "a picture")


class Renderer:
    """Converts one document. What anydoc cannot carry goes through it as a placeholder, and is put back here."""

    def __init__(self, output: Output, package: Package | None = None) -> None:
        self.replacements: dict[int, str] = {}
        """For formats with no room for a placeholder: single characters, and the texts that they stand for."""
        self._output = output
        self._package = package
        self._held: list[list[str] | Slide | _Picture] = []
        self._note_kinds: dict[str, str] = {}
        self._note_numbers: dict[str, dict[str, int]] = {"footnote": {}, "endnote": {}}
        self._assets: list[Any] = []
        self._is_deck = False

    def placeholder(self, content: list[str] | Slide | _Picture) -> str:
        self._held.append(content)
        return f"\ufde0{len(self._held) - 1}\ufde1"

    def write(self, data: bytes, form: anydoc.Format, ending: Iterable[str] = ()) -> None:
        try:
            document = anydoc.to_document(data, form)
        except anydoc.EncryptedError:
            raise FileError(ENCRYPTED) from None
        except anydoc.ResourceLimitError:
            raise FileError("it is too large or too deeply nested to convert. Split it, or export it as text") from None
        self._is_deck, self._assets = form in ("pptx", "odp"), document.assets
        self._note_kinds = {note.id: note.kind for note in document.notes}
        lines = [*self._blocks(document.blocks), *self._note_lines(document.notes), *ending]
        slide: Slide | None = None
        items: list[str] = []
        for item in self._expanded(lines):
            if isinstance(item, Slide):
                self._write_part(slide, items)
                slide, items = item, []
            else:
                items.append(item)
        self._write_part(slide, items)

    def _expanded(self, lines: list[str]) -> Iterator[str | Slide]:
        for line in lines:
            text = ""
            for index, part in enumerate(_PLACEHOLDER.split(line)):
                held = self._held[int(part)] if index % 2 and int(part) < len(self._held) else None
                if held is None or isinstance(held, _Picture):
                    text += f"\ufde0{part}\ufde1" if held else part
                    continue
                if text.strip("#- "):
                    yield text.rstrip()
                text = ""
                yield from [held] if isinstance(held, Slide) else held
            if text.strip():
                yield text

    def _write_part(self, slide: Slide | None, lines: list[str]) -> None:
        output = self._output
        if slide:
            if not output.wants(slide.number):
                return
            output.begin("slide", slide.number, f"Slide {slide.number} of {slide.count}", hidden=slide.hidden)
        elif self._is_deck and not lines:
            return
        has_text = any(_PLACEHOLDER.sub("", line).strip() for line in lines if not line.startswith("Notes: "))
        for line in lines or [f"[This {'slide' if slide else 'document'} has no text.]"]:
            output.add(_PLACEHOLDER.sub(lambda match: self._picture_text(self._held[int(match[1])], has_text), line))

    def _picture_text(self, picture: Any, is_among_text: bool) -> str:
        if is_among_text or not picture.asset or not self._output.allowance.languages:
            return str(picture)
        from fsmcp.adapters.filesystem.documents import ocr, pictures

        part = picture.asset.origin_part
        data = self._package.read(part) if self._package and part in self._package else picture.asset.data
        try:
            image = ocr.enlarged(pictures.open_image(io.BytesIO(data)))
        except OSError:
            return str(picture)
        what = f'a picture, described as "{picture.description}"' if picture.description else "a picture"
        return "\n".join(ocr.scan_lines(lambda: image, what, self._output))

    def _note_lines(self, notes: list[Any]) -> Iterator[str]:
        for kind in ("footnote", "endnote"):
            chosen = [note for note in notes if note.kind == kind]
            if chosen:
                yield f"--- {kind.capitalize()}s ---"
            for note in sorted(chosen, key=lambda note: self._note_number(note.id)):
                yield f"{self._note_label(note.id)}: " + " ".join(map(str.strip, self._blocks(note.blocks)))

    def _note_number(self, name: str) -> int:
        numbers = self._note_numbers[self._note_kinds.get(name, "footnote")]
        return numbers.setdefault(name, len(numbers) + 1)

    def _note_label(self, name: str) -> str:
        style = "lower_roman" if self._note_kinds.get(name) == "endnote" else "decimal"
        return f"[^{_numeral(self._note_number(name), style)}]"

    def _blocks(self, blocks: list[Any]) -> Iterator[str]:
        for block in blocks:
            kind = block.kind
            if kind in ("paragraph", "heading"):
                lines = [spell_marks(line).strip() for line in self._inlines(block.content).split("\n")]
                lines = [line for line in lines if line]
                if lines and kind == "heading" and not self._is_deck:
                    lines = ["#" * min(block.level, 6) + " " + " ".join(lines)]
                yield from lines
            elif kind == "list":
                yield from self._list(block.list)
            elif kind == "table":
                yield from self._table(block.table)
            elif kind == "block_quote":
                for index, line in enumerate(self._blocks(block.blocks)):
                    yield f"> {line}" if not self._is_deck else line if index else f"Notes: {line}"
            elif kind == "code_block":
                yield from map(spell_marks, split_lines(block.text.translate(self.replacements)))
            elif kind == "math":
                yield _equation(block.text)

    def _list(self, source: Any) -> Iterator[str]:
        for number, item in enumerate(source.items, source.start):
            label = "-" if source.marker == "bullet" else item.marker_label or _numeral(number, source.marker) + "."
            blocks = item.blocks
            lines = list(self._blocks(blocks))
            if blocks and blocks[0].kind in ("list", "table"):
                lines.insert(0, "")
            if lines or label != "-":
                yield f"{label.strip()} {lines[0] if lines else ''}".rstrip()
            yield from ("  " + line for line in lines[1:])

    def _table(self, source: Any) -> Iterator[str]:
        """A merged cell keeps its columns, so that each figure stays under its heading."""
        rows: list[list[list[Any]]] = [[slot.cell.blocks if slot.cell else [] for slot in row] for row in source.grid]
        if source.kind == "layout" and all(len(row) == 1 for row in rows):
            for (blocks,) in rows:
                yield from self._blocks(blocks)
        else:
            yield from table([self._cell(blocks) for blocks in row] for row in rows)

    def _cell(self, blocks: list[Any]) -> str:
        return " ".join(str(line).strip() for line in self._expanded(list(self._blocks(blocks))))

    def _inlines(self, inlines: list[Any]) -> str:
        parts = []
        for inline in inlines:
            kind = inline.kind
            if kind == "text":
                text = inline.text.translate(self.replacements) if self.replacements else inline.text
                text = _FONT_SIGN.sub(unread("a symbol"), text)
                parts.append(marked(text, [Mark.STRUCK]) if inline.style.strike else text)
            elif kind == "link":
                label, target = self._inlines(inline.content), inline.target
                is_plain = target.kind == "anchor" or label.strip() == target.value.removeprefix("mailto:")
                parts.append(label if is_plain else f"[{label}]({target.value})")
            elif kind == "image":
                asset = self._assets[inline.source.asset_id] if inline.source.kind == "asset" else None
                parts.append(self.placeholder(_Picture(inline.alt.strip(), asset)))
            elif kind == "note_ref":
                parts.append(self._note_label(inline.note_id))
            elif kind == "line_break":
                parts.append("\n")
            elif kind == "math":
                parts.append(_equation(inline.text, follows_digit="".join(parts[-1:])[-1:].isdigit()))
            elif kind == "checkbox":
                parts.append(check_box(inline.checked))
        return "".join(parts)


def _equation(latex: str, *, follows_digit: bool = False) -> str:
    """As LaTeX, unless plain text says the same. One and a half must not read as 11/2."""
    plain = _SIMPLE_FRACTION.sub(lambda match: f"{match[1]} {match[2]}/{match[3]}".lstrip(), latex)
    if re.search(r"[\\{}^_]", plain):
        return f"${latex}$"
    return " " + plain if follows_digit else plain


def _numeral(number: int, style: str) -> str:
    text = str(number)
    if style.endswith("alpha") and 0 < number < 800:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif style.endswith("roman") and 0 < number < 4000:
        text = ""
        for letters, value in (*_ROMAN.items(), ("iv", 4), ("i", 1)):
            times, number = divmod(number, value)
            text += letters * times
    return text.upper() if style.startswith("upper") else text
