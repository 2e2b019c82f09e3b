import datetime
import io
import struct

import pytest
import xlfmt
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from fsmcp.adapters.filesystem.documents.convert import convert as convert_here
from fsmcp.adapters.filesystem.documents.output import Allowance, Output
from fsmcp.adapters.filesystem.documents.service import Unreadable
from fsmcp.adapters.filesystem.documents.sheets.numbers import displayed
from tests import documents


def built(fill):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        fill(book, book.add_worksheet("Data"))
    return output.getvalue()


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_cells_are_as_displayed_and_what_is_hidden_is_marked(read, resave, ending):
    def fill(book, sheet):
        formats = {0.075: "0.0%", 5: '"€"0', 7: "000", -1234.5: "#,##0.00;(#,##0.00)", 1.5: "[h]:mm"}
        for column, (value, code) in enumerate(formats.items()):
            sheet.write(0, column, value, book.add_format({"num_format": code}))
        sheet.write("B4", datetime.date(2027, 1, 2), book.add_format({"num_format": "d mmm yyyy"}))
        sheet.write("C4", "old", book.add_format({"font_strikeout": True}))
        sheet.write("F4", "cost")
        sheet.set_column("F:F", None, None, {"hidden": True})
        sheet.write("A5", "draft")
        sheet.set_row(4, None, None, {"hidden": True})
        sheet.write_url("A6", "https://example.com/a", string="Source")
        sheet.write_comment("B4", "Check this")
        sheet.insert_textbox("H9", "Prices exclude tax")
        secret = book.add_worksheet("Secret")
        secret.write("A1", "x")
        secret.hide()

    lines = read(f"a.{ending}", resave("a.xlsx", built(fill), ending))
    assert lines[:4] == [
        "--- Sheet: Data ---",
        "Row 1 | 7.5% | €5 | 007 | (1,234.50) | 36:00 |",
        "Row 4 |  | 2 Jan 2027 | ~~old~~ |  |  | [hidden: cost] |",
        "Row 5 (hidden) | draft |",
    ]
    assert {"Link in A6: https://example.com/a", "Text box: Prices exclude tax"} <= set(lines)
    assert any(line.startswith("Comment on B4") and line.endswith(": Check this") for line in lines)
    assert lines[-3:] == ["--- Sheet: Secret ---", "[This sheet is hidden.]", "Row 1 | x |"]


def test_far_corners_are_read_and_give_the_size(convert):
    def fill(book, sheet):
        sheet.write("A1", "first")
        sheet.write("XFD2", "wide")
        sheet.write("Z1048576", "last")

    converted = convert("a.xlsx", built(fill))
    lines = converted.text.decode().splitlines()
    assert lines[1:] == ["Row 1 | first |", "Row 2 | [column XFD] wide |", "Row 1048576 |" + "  |" * 25 + " last |"]
    assert (converted.sections[0].rows, converted.sections[0].columns) == (1048576, 16384)


def long_workbook(rows, word):
    parts = documents.parts(documents.workbook({"Long": [[word]], "Short": [["end"]]}))
    data = b"".join(b'<row r="%d"><c><v>%d</v></c><c t="s"><v>0</v></c></row>' % (n, n) for n in range(1, rows + 1))
    dimension = b'<dimension ref="A1:B%d"/>' % rows
    parts["xl/worksheets/sheet1.xml"] = b"<worksheet>%b<sheetData>%b</sheetData></worksheet>" % (dimension, data)
    return documents.package(parts)


def test_the_head_of_half_a_million_rows_is_read(read):
    word = "w" * 80
    assert read("a.xlsx", long_workbook(500_000, word), head=2) == ["--- Sheet: Long ---", f"Row 1 | 1 | {word} |"]


def test_text_beyond_the_limit_is_told_and_a_later_sheet_can_be_read_alone(convert):
    content = long_workbook(2000, "w" * 30_000)
    converted = convert("a.xlsx", content)
    assert [(part.name, part.cut, part.unread) for part in converted.sections] == [
        ("Long", True, 1),
        ("Short", True, 1),
    ]
    assert converted.sections[0].rows == 2000
    assert converted.text.endswith(b"[Not read: the rest of this sheet, because the text is over 32 MiB]\n")
    assert convert("a.xlsx", content, sheet="Short").text == b"--- Sheet: Short ---\nRow 1 | end |\n"
    with pytest.raises(Unreadable, match="Its sheets are 'Long', 'Short'"):
        convert("a.xlsx", content, sheet="Other")


def record(kind, data=b""):
    return (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])) + bytes([len(data)]) + data


def wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def test_a_binary_workbook_is_read_as_displayed(read):
    links = {"s": "worksheet", "t": "styles", "u": "sharedStrings"}
    relations = "".join(f'<Relationship Id="{id}" Type="x/{kind}" Target="{id}.bin"/>' for id, kind in links.items())
    cells = record(5, struct.pack("<IId", 0, 1, 0.075)) + record(7, struct.pack("<III", 2, 0, 0))
    cells += record(2, struct.pack("<IIi", 3, 0, -1250 << 2 | 3))
    parts = {
        "xl/workbook.bin": record(156, struct.pack("<II", 1, 1) + wide("s") + wide("Rates")),
        "xl/_rels/workbook.bin.rels": f"<Relationships>{relations}</Relationships>",
        "xl/s.bin": record(0, struct.pack("<I13x", 6)) + cells,
        "xl/t.bin": record(617) + record(47, bytes(16)) + record(47, struct.pack("<HH12x", 0, 10)),
        "xl/u.bin": record(19, b"\0" + wide("Köln")),
    }
    assert read("a.xlsb", documents.package(parts)) == [
        *["--- Sheet: Rates ---", "[This sheet is hidden.]", "Row 7 | 7.50% |  | Köln | -12.5 |"]
    ]


@given(
    st.one_of(st.floats(-1e10, 1e10), st.integers(-(10**7), 10**7).map(lambda number: number / 1000)),
    st.sampled_from(["0", "0.00", "#,##0", "#,##0.00", "0.0%", '"€"#,##0.00', "$0", "#,##0.00_);[Red](#,##0.00)"]),
)
def test_the_quick_way_for_common_formats_agrees_with_the_library(value, code):
    assert displayed(value, code, False) == xlfmt.format_value(value, code).strip()


def test_the_first_rows_can_be_converted_alone(convert):
    converted = convert("a.xlsx", long_workbook(9, "w"), rows=2)
    assert converted.text.splitlines()[1:4] == [b"Row 1 | 1 | w |", b"Row 2 | 2 | w |", b"--- Sheet: Short ---"]
    assert [(part.cut, part.rows) for part in converted.sections] == [(True, 9), (False, 1)]


def test_a_conversion_that_runs_out_of_time_says_so_and_is_not_final():
    converted = convert_here(io.BytesIO(long_workbook(9, "w")), "XLSX", Output(Allowance(deadline=0)))
    assert converted.text.splitlines()[1] == b"[Not read: the rest of this sheet, because time ran out]"
    assert not converted.final


def test_an_old_workbook_whose_formulas_were_never_calculated_says_so(read, resave):
    content = resave("sum.xlsx", built(lambda book, sheet: sheet.write_formula(0, 0, "=12345+1", None, 12346)), "xls")
    assert read("a.xls", content)[1:] == ["Row 1 | 12346 |"]
    blank = content.replace(struct.pack("<d", 12346), b"\3\0\0\0\0\0\xff\xff")
    assert read("a.xls", blank)[1:] == ["[Not read: 1 formula with no saved value, perhaps never calculated]"]
