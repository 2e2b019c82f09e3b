"""PPT, read with office-oxide, since anydoc does not say where a slide begins."""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import office_oxide

from fsmcp.adapters.filesystem.documents.marks import Mark, marked, spell_marks
from fsmcp.adapters.filesystem.documents.output import ENCRYPTED, Output, split_lines, table, unread
from fsmcp.adapters.filesystem.documents.symbols import as_shown, symbol_font
from fsmcp.adapters.filesystem.errors import FileError

# The property that makes a group of shapes a table. office-oxide sees no table where cells are merged.
_TABLE = re.compile(rb"\x22\xf1....\x9f\x03", re.DOTALL)
_POSITIONS = {"superscript": Mark.RAISED, "subscript": Mark.LOWERED}


def read_ppt(file: BinaryIO, output: Output) -> None:
    data = file.read()
    try:
        slides = office_oxide.Document.from_bytes(data, "ppt").to_ir()["sections"]
    except office_oxide.OfficeOxideError as error:
        if "encrypt" in str(error).lower():
            raise FileError(ENCRYPTED) from None
        raise
    for number, slide in enumerate(slides, 1):
        if output.wants(number):
            output.begin("slide", number, f"Slide {number} of {len(slides)}", hidden=bool(slide.get("hidden")))
            output.add(*list(_lines(slide["elements"])) or ["[This slide has no text.]"])
            notes = list(_lines(slide.get("speaker_notes") or []))
            if notes:
                output.add(f"Notes: {notes[0]}", *notes[1:])
    kinds = [element["type"] for slide in slides for element in slide["elements"]]
    if output.wants(len(slides)) and len(_TABLE.findall(data)) > kinds.count("table"):
        output.add(unread("the rows and columns of a table in this deck. Its cells are given one on each line"))


def _lines(elements: list[Any]) -> Iterator[str]:
    for element in elements:
        kind = element["type"]
        if kind in ("paragraph", "heading"):
            text = "".join(map(_inline, element.get("content", [])))
            yield from (spell_marks(line).strip() for line in split_lines(text) if line.strip())
        elif kind == "table":
            yield from table(map(_cells, element["rows"]))
        elif kind == "list":
            yield from _list(element)
        elif kind == "image":
            yield unread("a picture or an embedded object")
        elif isinstance(element.get("content"), list):
            author = f" by {element['author']}" if element.get("author") else ""
            prefix = f"Comment{author}: " if element.get("marker") or author else ""
            yield from (prefix + line for line in _lines(element["content"]))


def _cells(row: Any) -> Iterator[str]:
    for cell in row["cells"]:
        yield " ".join(_lines(cell.get("content", [])))
        yield from [""] * (cell.get("col_span", 1) - 1)


def _list(source: Any) -> Iterator[str]:
    for number, item in enumerate(source["items"], source.get("start_number") or 1):
        label = f"{number}." if source.get("ordered") else "-"
        yield f"{label} {' '.join(_lines(item.get('content', [])))}"
        if item.get("nested"):
            yield from ("  " + line for line in _list(item["nested"]))


def _inline(run: Any) -> str:
    if run["type"] != "text":
        return "\n"
    font = run.get("font_name") or ""
    text = as_shown(run["text"], font) if symbol_font(font) else run["text"]
    if run.get("vertical_align") in _POSITIONS:
        text = marked(text, [_POSITIONS[run["vertical_align"]]])
    return f"[{text}]({run['hyperlink']})" if run.get("hyperlink") else text
