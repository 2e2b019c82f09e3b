"""XLSX, a row at a time."""

import re
from collections.abc import Iterator
from functools import cache
from typing import BinaryIO

from fsmcp.adapters.filesystem.documents.marks import Mark, marked, spell_marks
from fsmcp.adapters.filesystem.documents.output import Output, unread
from fsmcp.adapters.filesystem.documents.package import Element, Package, is_on, local_name, relation_id
from fsmcp.adapters.filesystem.documents.sheets.drawings import overlay_lines
from fsmcp.adapters.filesystem.documents.sheets.numbers import BUILT_IN, displayed
from fsmcp.adapters.filesystem.documents.sheets.writer import Row, Sheet, uncalculated, write_sheets

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_POSITIONS = {"superscript": Mark.RAISED, "subscript": Mark.LOWERED}


def read_xlsx(file: BinaryIO, output: Output) -> None:
    write_sheets(_Workbook(Package(file)).sheets(), output)


class _Workbook:
    """What the sheets of one workbook share: strings, styles and settings."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._part = package.main_part("xl/workbook.xml")
        self._root = package.xml(self._part)
        self._is_1904 = any(is_on(item.get("date1904")) for item in self._root.iter("{*}workbookPr"))
        # Programs that write workbooks calculate nothing. They save a 0, and ask Excel to calculate on loading.
        self._is_uncalculated = any(is_on(item.get("fullCalcOnLoad")) for item in self._root.iter("{*}calcPr"))
        self._strings: list[str] = []
        for part in package.related(self._part, "sharedStrings"):
            self._strings = [_rich_text(item) for item in package.stream(part, "si")]
        self._formats: dict[str, str] = {}
        self._struck: set[str] = set()
        for part in package.related(self._part, "styles"):
            self._read_styles(package.xml(part))

    def sheets(self) -> Iterator[Sheet]:
        relations = self._package.relations(self._part)
        for item in self._root.iterfind("{*}sheets/{*}sheet"):
            sheet = Sheet(item.get("name", ""), item.get("state", "visible") != "visible")
            relation = relations.get(relation_id(item))
            if relation and relation.target in self._package:
                sheet.rows = self._rows(relation.target, sheet)
            else:
                sheet.notes.append(unread("this sheet, which is missing from the file"))
            yield sheet

    def _read_styles(self, root: Element) -> None:
        codes = BUILT_IN | {
            int(item.get("numFmtId")): item.get("formatCode", "") for item in root.iterfind("{*}numFmts/{*}numFmt")
        }
        fonts = root.iterfind("{*}fonts/{*}font")
        struck = {str(index) for index, font in enumerate(fonts) if Mark.STRUCK in _marks(font)}
        for index, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
            self._formats[str(index)] = codes.get(int(style.get("numFmtId", 0)), "General")
            if style.get("fontId") in struck:
                self._struck.add(str(index))

    def _rows(self, part: str, sheet: Sheet) -> Iterator[Row]:
        number, relations = 0, self._package.relations(part)
        for element in self._package.stream(part, "row", "col", "dimension", "hyperlink"):
            kind = local_name(element)
            if kind == "row" and local_name(element.getparent()) == "sheetData":
                number = int(element.get("r") or number + 1)
                yield number, self._cells(element), is_on(element.get("hidden"))
            elif kind == "col" and is_on(element.get("hidden")):
                sheet.hidden_columns.update(range(int(element.get("min")) - 1, min(int(element.get("max")), 2**14)))
            elif kind == "dimension":
                sheet.declared_rows = int(re.sub(r".*\D", "", element.get("ref", "")) or 0)
            elif kind == "hyperlink" and relation_id(element) in relations:
                place = f"#{element.get('location')}" if element.get("location") else ""
                sheet.notes.append(f"Link in {element.get('ref')}: {relations[relation_id(element)].target}{place}")
        sheet.notes += overlay_lines(self._package, part)

    def _cells(self, row: Element) -> dict[int, str]:
        cells, column = {}, -1
        for cell in row:
            name = cell.get("r")
            column = _column(name.rstrip("0123456789")) if name else column + 1
            text = self._text(cell) if len(cell) else ""
            if text:
                cells[column] = f"~~{text}~~" if self._struck and cell.get("s") in self._struck else text
        return cells

    def _text(self, cell: Element) -> str:
        value = formula = None
        for child in cell:
            ending = child.tag[-2:]
            if ending in ("}v", "v"):
                value = child.text
            elif ending in ("}f", "f"):
                formula = child.text or ""
            elif ending == "is":
                return _rich_text(child)
        kind = cell.get("t", "n")
        if formula is not None and ((not value and kind != "str") or (value == "0" and self._is_uncalculated)):
            return uncalculated(formula)
        if not value:
            return ""
        if kind == "s":
            return self._strings[int(value)]
        if kind == "b":
            return "TRUE" if is_on(value) else "FALSE"
        if kind == "e" and cell.get("vm"):
            return unread("a picture or a linked value")
        if kind != "n":
            return _unescaped(value)
        try:
            number = float(value)
        except ValueError:
            return str(value)
        return displayed(number, self._formats.get(cell.get("s", "0"), "General"), self._is_1904)


@cache
def _column(letters: str) -> int:
    index = 0
    for letter in letters.upper().strip("$"):
        index = index * 26 + ord(letter) - ord("A") + 1
    return index - 1


def _rich_text(item: Element) -> str:
    text = ""
    for child in item:
        kind = local_name(child)
        if kind == "t":
            text += child.text or ""
        elif kind == "r":
            text += marked(child.findtext("{*}t") or "", _marks(child.find("{*}rPr")))
    return spell_marks(_unescaped(text))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text


def _marks(font: Element) -> list[Mark]:
    marks = []
    for setting in font if font is not None else ():
        if local_name(setting) == "strike" and is_on(setting.get("val", "1")):
            marks.append(Mark.STRUCK)
        elif local_name(setting) == "vertAlign" and setting.get("val") in _POSITIONS:
            marks.append(_POSITIONS[setting.get("val")])
    return marks
