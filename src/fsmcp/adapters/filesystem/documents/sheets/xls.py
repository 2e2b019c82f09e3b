"""XLS, read with xlrd."""

import io
import struct
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

import olefile
import xlrd

from fsmcp.adapters.filesystem.documents.output import ENCRYPTED, Output, one_line, unread
from fsmcp.adapters.filesystem.documents.sheets.numbers import BUILT_IN, displayed
from fsmcp.adapters.filesystem.documents.sheets.writer import Row, Sheet, cell_name, comment_line, write_sheets
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import counted
from fsmcp.adapters.filesystem.text.media import OLE_MAGIC

_BEGIN, _OBJECT, _SHAPE_TEXT, _CONTINUED = 0x809, 0x5D, 0x1B6, 0x3C
_COMMENT = 0x19
_FORMULA, _EMPTY_RESULT = 0x6, b"\3\0\0\0\0\0\xff\xff"
_UNREAD_SHAPES = {5: "a chart", 8: "a picture", 11: "the state of a check box", 12: "the state of an option button"}


def read_xls(file: BinaryIO, output: Output) -> None:
    data = file.read()
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, on_demand=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise FileError(ENCRYPTED) from None
        raise
    write_sheets(_sheets(book, _objects(data)), output)


def _objects(data: bytes) -> list[list[str]]:
    """For each sheet, the text boxes, charts and pictures that xlrd passes over. See Microsoft's [MS-XLS]."""
    if not data.startswith(OLE_MAGIC):
        return []
    with olefile.OleFileIO(io.BytesIO(data)) as container:
        stream = container.openstream("Workbook").read() if container.exists("Workbook") else b""
    sheets: list[list[str]] = []
    position = shape = letters = 0
    formulas, has_results = Counter[int](), False
    while position + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, position)
        start, position = position + 4, position + 4 + size
        if kind == _BEGIN and stream[start + 2 : start + 3] == b"\x10":
            sheets.append([])
        elif kind == _FORMULA and sheets:
            formulas[len(sheets) - 1] += 1
            has_results |= stream[start + 6 : start + 14] != _EMPTY_RESULT
        elif kind == _OBJECT and sheets and size > 5:
            shape = stream[start + 4]
            if shape in _UNREAD_SHAPES:
                sheets[-1].append(unread(_UNREAD_SHAPES[shape]))
        elif kind == _SHAPE_TEXT and sheets and shape != _COMMENT and size > 11:
            (letters,) = struct.unpack_from("<H", stream, start + 10)
            if letters:
                sheets[-1].append("Text box: ")
        elif kind == _CONTINUED and letters > 0 and size:
            text = stream[start + 1 : position].decode("utf-16-le" if stream[start] & 1 else "latin-1", "replace")
            sheets[-1][-1] += one_line(text[:letters])
            letters -= len(text)
    # A program that does not calculate saves every result as empty text.
    for index, count in () if has_results else formulas.items():
        sheets[index].append(unread(f"{counted(count, 'formula')} with no saved value, perhaps never calculated"))
    return sheets


def _sheets(book: Any, objects: list[list[str]]) -> Iterator[Sheet]:
    for index in range(book.nsheets):
        source = book.sheet_by_index(index)
        sheet = Sheet(source.name, source.visibility != 0, _rows(book, source), declared_rows=source.nrows)
        sheet.hidden_columns = {column for column, info in source.colinfo_map.items() if info.hidden}
        for link in source.hyperlink_list:
            if link.type == "url":
                sheet.notes.append(f"Link in {cell_name(link.frowx, link.fcolx)}: {link.url_or_path}")
        for place, note in source.cell_note_map.items():
            sheet.notes.append(comment_line(cell_name(*place), note.author.strip(), note.text))
        if index < len(objects):
            sheet.notes += objects[index]
        yield sheet
        book.unload_sheet(index)


def _rows(book: Any, source: Any) -> Iterator[Row]:
    for index in range(source.nrows):
        texts = {column: _text(book, cell) for column, cell in enumerate(source.row(index)) if cell.value != ""}
        yield index + 1, texts, index in source.rowinfo_map and bool(source.rowinfo_map[index].hidden)


def _text(book: Any, cell: Any) -> str:
    style = book.xf_list[cell.xf_index] if cell.xf_index < len(book.xf_list) else None
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        text = "TRUE" if cell.value else "FALSE"
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        text = xlrd.error_text_from_code.get(cell.value, "#N/A")
    elif cell.ctype == xlrd.XL_CELL_TEXT:
        text = cell.value
    else:
        text = displayed(float(cell.value), _code(book, style.format_key) if style else "", book.datemode == 1)
    is_struck = style and style.font_index < len(book.font_list) and book.font_list[style.font_index].struck_out
    return f"~~{text}~~" if is_struck else text


def _code(book: Any, key: int) -> str:
    saved = book.format_map[key].format_str if key in book.format_map else None
    # Where the file has none, xlrd supplies American dates and dollars.
    if key in BUILT_IN and saved in (None, xlrd.formatting.std_format_strings.get(key)):
        return BUILT_IN[key]
    return saved or "General"
