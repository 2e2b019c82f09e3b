"""ODS, a row at a time. Each cell is saved with its text as displayed."""

from collections.abc import Iterator
from itertools import groupby
from typing import BinaryIO

from fsmcp.adapters.filesystem.documents.marks import check_box, spell_marks
from fsmcp.adapters.filesystem.documents.office.opendocument import (
    OFFICE,
    TABLE,
    TEXT,
    Styles,
    object_lines,
    plain_text,
    refuse_encrypted,
)
from fsmcp.adapters.filesystem.documents.output import Output, unread
from fsmcp.adapters.filesystem.documents.package import Element, Package, attribute, local_name
from fsmcp.adapters.filesystem.documents.sheets.writer import (
    Row,
    Sheet,
    cell_name,
    comment_line,
    uncalculated,
    write_sheets,
)

_MAX_ROWS, _MAX_COLUMNS = 2**24, 2**14


def read_ods(file: BinaryIO, output: Output) -> None:
    package = Package(file)
    refuse_encrypted(package)
    write_sheets(_Workbook(package).sheets(), output)


class _Workbook:
    """One pass over the file, in which all sheets lie in one part."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._styles = Styles()
        if "styles.xml" in package:
            self._styles.collect(package.xml("styles.xml"))
        self._column_styles: list[str] = []

    def sheets(self) -> Iterator[Sheet]:
        for source, elements in groupby(self._elements(), _table_of):
            sheet = Sheet(attribute(source, "name"), self._styles.is_hidden_table(attribute(source, "style-name")))
            sheet.rows = self._rows(elements, sheet)
            yield sheet

    def _elements(self) -> Iterator[Element]:
        names = ("automatic-styles", "table-column", "table-row", "shapes", "checkbox")
        for element in self._package.stream("content.xml", *names):
            if local_name(element) == "automatic-styles":
                self._styles.collect(element)
            elif _table_of(element) is not None:
                yield element

    def _rows(self, elements: Iterator[Element], sheet: Sheet) -> Iterator[Row]:
        number = 0
        self._column_styles = []
        for element in elements:
            kind, is_hidden = local_name(element), attribute(element, "visibility", "visible") != "visible"
            if kind == "table-column":
                first = len(self._column_styles)
                count = min(int(attribute(element, "number-columns-repeated", "1")), _MAX_COLUMNS - first)
                self._column_styles += [attribute(element, "default-cell-style-name")] * count
                if is_hidden:
                    sheet.hidden_columns.update(range(first, first + count))
            elif kind == "table-row":
                count = min(int(attribute(element, "number-rows-repeated", "1")), _MAX_ROWS)
                cells = self._cells(element, number, sheet)
                for offset in range(count if cells else 0):
                    yield number + offset + 1, dict(cells), is_hidden
                number += count
            elif kind == "checkbox":
                box = check_box(attribute(element, "current-state") == "checked")
                sheet.notes.append(f"Check box: {box} {attribute(element, 'label')}".strip())
            else:
                for shape in element:
                    sheet.notes += self._shape_lines(shape)

    def _cells(self, row: Element, index: int, sheet: Sheet) -> dict[int, str]:
        cells, column = {}, 0
        for cell in row:
            count = int(cell.get(TABLE + "number-columns-repeated", 1))
            text = self._text(cell, index, column, sheet)
            if text and local_name(cell) == "covered-table-cell":
                text = f"[hidden: {text}]"
            if text:
                cells.update(dict.fromkeys(range(column, min(column + count, _MAX_COLUMNS)), text))
            column += count
        return cells

    def _text(self, cell: Element, index: int, column: int, sheet: Sheet) -> str:
        paragraphs = []
        for child in cell:
            if child.tag == TEXT + "p":
                default = self._column_styles[column] if column < len(self._column_styles) else ""
                self._styles.mark_text(child, cell.get(TABLE + "style-name", default), with_strikes=True)
                paragraphs.append(spell_marks(plain_text(child)))
                for link in child.iter(TEXT + "a"):
                    sheet.notes.append(f"Link in {cell_name(index, column)}: {attribute(link, 'href')}")
            elif child.tag == OFFICE + "annotation":
                author = child.findtext("{*}creator") or ""
                sheet.notes.append(comment_line(cell_name(index, column), author, _paragraphs(child)))
            else:
                sheet.notes += self._shape_lines(child)
        if paragraphs or not cell.get(OFFICE + "value-type", cell.get(TABLE + "formula")):
            return " ".join(paragraphs)
        for name in ("value", "date-value", "time-value", "boolean-value", "string-value"):
            if cell.get(OFFICE + name) is not None:
                return str(cell.get(OFFICE + name))
        formula = cell.get(TABLE + "formula")
        return uncalculated(formula.partition("=")[2]) if formula else ""

    def _shape_lines(self, shape: Element) -> list[str]:
        if shape.find("{*}object") is not None:
            return object_lines(self._package, shape.find("{*}object")) or [unread("an equation")]
        lines = [unread("a picture") for _ in shape.iter("{*}image")][:1]
        return [*lines, f"Text box: {_paragraphs(shape)}"] if _paragraphs(shape).strip() else lines


def _table_of(element: Element) -> Element:
    return next(element.iterancestors(TABLE + "table"), None)


def _paragraphs(parent: Element) -> str:
    return " ".join(map(plain_text, parent.iter(TEXT + "p")))
