"""Documents as lines of text, with their pages, sheets, slides and tables marked.

This runs only in the converter process, and each library is loaded when its format first turns up.
"""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time, timedelta
from itertools import groupby
from typing import Any, BinaryIO

from fsmcp.adapters.filesystem.errors import FileError

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_WORD_CHARACTERS = {
    _WORD + name: text for name, text in {"tab": "\t", "br": "\n", "cr": "\n", "p": "\n", "noBreakHyphen": "-"}.items()
}
_WORD_UNSEEN = {_FALLBACK, f"{_WORD}pPr", f"{_WORD}del", f"{_WORD}moveFrom"}
_WORD_EXTRAS = ("header", "footer", "footnotes", "endnotes", "comments")
_VALUELESS_CELL = re.compile(rb' t="e"|</f>(?:<v ?/>|<v></v>)?</c>')
_DAY_ZERO = datetime(1899, 12, 30)
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"


def document_lines(file: BinaryIO, form: str) -> Iterator[str]:
    # Office wraps an encrypted file in its old container format.
    if file.read(len(_OLE_MAGIC)) == _OLE_MAGIC:
        raise FileError("it is encrypted with a password, or in an old Office format. Save a plain copy")
    file.seek(0)
    return _READERS[form](file)


def _pdf(file: BinaryIO) -> Iterator[str]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise FileError("it is encrypted with a password. Save a copy without one") from None
        raise
    try:
        for number, page in enumerate(document, 1):
            yield f"--- Page {number} of {len(document)} ---"
            # PDFium marks a hyphen that ends a line. Inside a word it goes, so that the word can be found.
            text = re.sub("(?<=[a-z])[\ufffe\x02](?=[a-z])", "", page.get_textpage().get_text_range())
            text = text.replace("\ufffe", "-").replace("\x02", "-")
            yield from (
                text.splitlines() if text.strip() else ["[This page has no text. It may be a scan or a picture.]"]
            )
            page.close()
    finally:
        document.close()


def _xlsx(file: BinaryIO) -> Iterator[str]:
    from python_calamine import CalamineWorkbook

    workbook = CalamineWorkbook.from_filelike(file)
    for name in workbook.sheet_names:
        yield f"--- Sheet: {name} ---"
        sheet = workbook.get_sheet_by_name(name)
        if sheet.start is None:
            yield "[This sheet has no text.]"
        else:
            yield from (_row(map(_cell, row)) for row in sheet.iter_rows() if any(cell != "" for cell in row))
    workbook.close()
    with zipfile.ZipFile(file) as package:
        yield from _formula_notes(package)


def _formula_notes(package: zipfile.ZipFile) -> Iterator[str]:
    """Programs that write workbooks calculate nothing. They save no value or a 0, and ask Excel to do it on loading."""
    valueless = zeros = uncalculated = 0
    for name in package.namelist():
        if re.search(r"(worksheets/[^/]+|workbook)\.xml$", name):
            part = package.read(name)
            valueless += len(_VALUELESS_CELL.findall(part))
            zeros += part.count(b"</f><v>0</v>")
            uncalculated += b'fullCalcOnLoad="1"' in part
    if valueless:
        yield f"[Cells shown empty that hold an error, or a formula whose value was not saved: {valueless}.]"
    if zeros and uncalculated:
        yield f"[Formulas shown as 0 that may never have been calculated: {zeros}. Open and save the file in Excel.]"


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        # Excel shows 15 digits. The rest is noise from binary fractions.
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.splitlines()).replace("|", "\\|") for cell in cells) + " |"


def _table(rows: Iterable[Iterable[str]]) -> Iterator[str]:
    yield "--- Table ---"
    yield from map(_row, rows)
    yield "--- End of table ---"


def _docx(file: BinaryIO) -> Iterator[str]:
    import docx
    from docx.oxml.parser import parse_xml

    document = docx.Document(file)
    yield from list(_word_blocks(document.element.body)) or ["[This document has no text.]"]
    for relation in document.part.rels.values():
        extra = relation.reltype.rpartition("/")[2]
        if extra in _WORD_EXTRAS and (lines := list(_word_blocks(parse_xml(relation.target_part.blob)))):
            yield f"--- {extra.capitalize()} ---"
            yield from lines


def _word_blocks(parent: Any) -> Iterator[str]:
    """From the XML, since python-docx's own text leaves out tracked insertions, form fields and text boxes."""
    for element in parent:
        if element.tag == f"{_WORD}tbl":
            yield from _table(map(_word_cells, _word_parts(element, "tr")))
        elif element.tag == f"{_WORD}p":
            if text := "".join(_word_text(element)).strip():
                yield from (_word_prefix(element) + text).splitlines()
        elif element.tag not in _WORD_UNSEEN:
            yield from _word_blocks(element)


def _word_cells(row: Any) -> Iterator[str]:
    """Merged and absent cells keep their columns, so that each figure stays under its heading."""
    yield from [""] * int(_word_value(row, "trPr", "gridBefore") or 0)
    for cell in _word_parts(row, "tc"):
        yield " ".join(_word_blocks(cell))
        yield from [""] * (int(_word_value(cell, "tcPr", "gridSpan") or 1) - 1)


def _word_value(element: Any, properties: str, name: str) -> str:
    found = element.find(f"{_WORD}{properties}/{_WORD}{name}")
    return str(found.get(f"{_WORD}val", "")) if found is not None else ""


def _word_parts(parent: Any, name: str) -> Iterator[Any]:
    for element in parent:
        if element.tag == _WORD + name:
            yield element
        else:
            yield from _word_parts(element, name)


def _word_text(parent: Any) -> Iterator[str]:
    for (before, after), elements in groupby((e for e in parent if e.tag not in _WORD_UNSEEN), _word_marks):
        if text := "".join(_word_own_text(element) + "".join(_word_text(element)) for element in elements):
            yield before + text + after


def _word_own_text(element: Any) -> str:
    return element.text or "" if str(element.tag).endswith("}t") else _WORD_CHARACTERS.get(element.tag, "")


def _word_marks(run: Any) -> tuple[str, str]:
    """What goes around text whose look changes its meaning."""
    struck = run.find(f"{_WORD}rPr/{_WORD}strike")
    if struck is not None and struck.get(f"{_WORD}val") not in ("0", "false"):
        return "~~", "~~"
    return "^" * (_word_value(run, "rPr", "vertAlign") == "superscript"), ""


def _word_prefix(paragraph: Any) -> str:
    name = _word_value(paragraph, "pPr", "pStyle")
    if name.startswith("Heading") and name[-1].isdecimal():
        return "#" * int(name[-1]) + " "
    return "- " if name.startswith("List") or paragraph.find(f"{_WORD}pPr/{_WORD}numPr") is not None else ""


def _pptx(file: BinaryIO) -> Iterator[str]:
    import pptx

    slides = pptx.Presentation(file).slides
    for number, slide in enumerate(slides, 1):
        yield f"--- Slide {number} of {len(slides)} ---"
        yield from list(_shape_lines(slide.shapes)) or ["[This slide has no text.]"]
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes and notes.text.strip():
            yield from f"Notes: {notes.text}".splitlines()


def _shape_lines(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if shape.has_text_frame:
            yield from filter(str.strip, shape.text_frame.text.splitlines())
        elif getattr(shape, "has_table", False):
            yield from _table([cell.text for cell in row.cells] for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart_lines(shape.chart)
        else:
            yield from _shape_lines(getattr(shape, "shapes", ()))


def _chart_lines(chart: Any) -> Iterator[str]:
    try:
        title = "".join(chart.element.xpath("c:chart/c:title//a:t/text()")) or "Chart"
        for plot in chart.plots:
            labels = [" ".join(label) for label in plot.categories.flattened_labels]
            if chart.element.xpath(".//c:dateAx") and not chart.element.xpath("c:date1904[@val='1']"):
                labels = [_cell(_DAY_ZERO + timedelta(float(label))) for label in labels]
            rows = [[title, *labels]]
            for line in plot.series:
                if xs := chart.element.xpath(f".//c:ser[c:idx/@val={line.index}]/c:xVal//c:v/text()"):
                    rows.append([f"{line.name}, x", *xs])
                rows.append([line.name, *("" if value is None else _cell(value) for value in line.values)])
            yield from _table(rows)
    except (ValueError, OverflowError, NotImplementedError):
        yield "[A chart of a kind that cannot be read.]"


_READERS: dict[str, Callable[[BinaryIO], Iterator[str]]] = {"PDF": _pdf, "XLSX": _xlsx, "DOCX": _docx, "PPTX": _pptx}
