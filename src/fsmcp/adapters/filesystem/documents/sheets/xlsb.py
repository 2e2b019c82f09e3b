"""XLSB, a row at a time. The records and their numbers are those of Microsoft's [MS-XLSB]."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from fsmcp.adapters.filesystem.documents.output import Output, unread
from fsmcp.adapters.filesystem.documents.package import Package
from fsmcp.adapters.filesystem.documents.sheets.drawings import overlay_lines
from fsmcp.adapters.filesystem.documents.sheets.numbers import BUILT_IN, displayed
from fsmcp.adapters.filesystem.documents.sheets.writer import Row, Sheet, cell_name, comment_line, write_sheets

_ROW, _SHORT_NUMBER, _SHARED_STRING, _STRING_ITEM, _FONT, _FORMAT, _STYLE, _COLUMNS = 0, 2, 7, 19, 43, 44, 47, 60
_RICH_STRING, _DIMENSION, _SETTINGS, _SHEET, _LINK, _CELL_STYLES, _COMMENT, _NOTE = (
    62,
    148,
    153,
    156,
    494,
    617,
    635,
    637,
)
# Each as a constant, and as the result of a formula.
_ERROR, _BOOLEAN, _NUMBER, _STRING = (3, 11), (4, 10), (5, 9), (6, 8)
_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}


def read_xlsb(file: BinaryIO, output: Output) -> None:
    write_sheets(_Workbook(Package(file)).sheets(), output)


class _Workbook:
    """What the sheets of one workbook share: strings, styles and settings."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._part = package.main_part("xl/workbook.bin")
        self._is_1904 = any(kind == _SETTINGS and data[0] & 1 for kind, data in self._records(self._part))
        self._strings: list[str] = []
        for part in package.related(self._part, "sharedStrings"):
            self._strings = [_string(data, 1)[0] for kind, data in self._records(part) if kind == _STRING_ITEM]
        self._styles: list[tuple[str, bool]] = []
        for part in package.related(self._part, "styles"):
            self._read_styles(part)

    def sheets(self) -> Iterator[Sheet]:
        relations = self._package.relations(self._part)
        for kind, data in self._records(self._part):
            if kind == _SHEET:
                link, end = _string(data, 8)
                sheet = Sheet(_string(data, end)[0], hidden=data[0] != 0)
                if link in relations and relations[link].target in self._package:
                    sheet.rows = self._rows(relations[link].target, sheet)
                else:
                    sheet.notes.append(unread("this sheet, which is missing from the file"))
                yield sheet

    def _read_styles(self, part: str) -> None:
        codes, struck, are_for_cells = dict(BUILT_IN), [], False
        for kind, data in self._records(part):
            if kind == _FORMAT:
                codes[struct.unpack_from("<H", data)[0]] = _string(data, 2)[0]
            elif kind == _FONT:
                struck.append(bool(data[2] & 8))
            elif kind == _CELL_STYLES:
                are_for_cells = True
            elif kind == _STYLE and are_for_cells:
                code, font = struct.unpack_from("<HH", data, 2)
                self._styles.append((codes.get(code, "General"), font < len(struck) and struck[font]))

    def _rows(self, part: str, sheet: Sheet) -> Iterator[Row]:
        row: Row = (0, {}, False)
        relations = self._package.relations(part)
        for kind, data in self._records(part):
            if kind == _ROW:
                yield row
                row = (struct.unpack_from("<I", data)[0] + 1, {}, bool(data[11] & 0x10))
            elif _SHORT_NUMBER <= kind <= 11 or kind == _RICH_STRING:
                text = self._text(kind, data)
                if text:
                    row[1][struct.unpack_from("<I", data)[0]] = text
            elif kind == _COLUMNS and data[16] & 1:
                first, last = struct.unpack_from("<II", data)
                sheet.hidden_columns.update(range(first, min(last + 1, 2**14)))
            elif kind == _DIMENSION:
                sheet.declared_rows = struct.unpack_from("<I", data, 4)[0] + 1
            elif kind == _LINK and _string(data, 16)[0] in relations:
                target = relations[_string(data, 16)[0]].target
                sheet.notes.append(f"Link in {cell_name(*struct.unpack_from('<I4xI', data))}: {target}")
        yield row
        for comments in self._package.related(part, "comments"):
            cell = ""
            for kind, data in self._records(comments):
                if kind == _COMMENT:
                    cell = cell_name(*struct.unpack_from("<I4xI", data, 4))
                elif kind == _NOTE:
                    sheet.notes.append(comment_line(cell, "", _string(data, 1)[0]))
        sheet.notes += overlay_lines(self._package, part)

    def _text(self, kind: int, data: bytes) -> str:
        style = int.from_bytes(data[4:7], "little")
        code, is_struck = self._styles[style] if style < len(self._styles) else ("General", False)
        if kind == _SHORT_NUMBER:
            text = displayed(_short_number(data), code, self._is_1904)
        elif kind in _NUMBER:
            text = displayed(struct.unpack_from("<d", data, 8)[0], code, self._is_1904)
        elif kind == _SHARED_STRING:
            text = self._strings[struct.unpack_from("<I", data, 8)[0]]
        elif kind in _ERROR:
            text = _ERRORS.get(data[8], "#N/A")
        elif kind in _BOOLEAN:
            text = "TRUE" if data[8] else "FALSE"
        else:
            text = _string(data, 8 if kind in _STRING else 9)[0]
        return f"~~{text}~~" if is_struck and text else text

    def _records(self, part: str) -> Iterator[tuple[int, bytes]]:
        with io.BufferedReader(self._package.open(part)) as stream:  # type: ignore[type-var]
            while stream.peek(1):
                kind = _varying_number(stream)
                yield kind, stream.read(_varying_number(stream))


def _varying_number(stream: BinaryIO) -> int:
    number = 0
    for shift in (0, 7, 14, 21):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _string(data: bytes, start: int) -> tuple[str, int]:
    """The string, and where it ends."""
    end = start + 4 + 2 * max(0, struct.unpack_from("<i", data, start)[0])
    return data[start + 4 : end].decode("utf-16-le", "replace"), end


def _short_number(data: bytes) -> float:
    """Thirty bits of an integer or of a double. One more says which, and the last that it counts hundredths."""
    (bits,) = struct.unpack_from("<i", data, 8)
    value: float = float(bits >> 2) if bits & 2 else struct.unpack("<d", struct.pack("<4xi", bits & ~3))[0]
    return value / 100 if bits & 1 else value
