import json

import pytest

from tests import documents
from tests.support import Server, make_files

PDF = documents.pdf(*[[f"Text {number}"] for number in range(1, 6)])
BOOK = documents.workbook(documents.SALES | {"Long": [[f"item {number}"] for number in range(1, 1501)]})
MAIL = "Subject: Terms\nContent-Transfer-Encoding: base64\n\nUGF5IGluIE1heQ==\n"


@pytest.mark.parametrize(
    ("pages", "numbers"),
    [(2, [2]), ([1, 3], [1, 3]), ("2-3", [2, 3]), ("4-", [4, 5]), ("1, 4 - 5", [1, 4, 5]), ("5-9", [5])],
)
def test_some_pages_are_read(read, pages, numbers):
    expected = [line for number in numbers for line in (f"--- Page {number} of 5 ---", f"Text {number}")]
    assert read("a.pdf", PDF, pages=pages) == expected


def test_one_slide_or_sheet_is_read(read):
    assert read("a.pptx", documents.deck(), pages="2") == ["--- Slide 2 of 2 ---", "[This slide has no text.]"]
    assert read("a.xlsx", BOOK, sheet="Long", head=2) == ["--- Sheet: Long ---", "Row 1 | item 1 |"]
    assert read("a.xlsx", BOOK, sheet="Long", tail=1) == ["Row 1500 | item 1500 |"]


@pytest.mark.parametrize("offset", [1, 4, 998, 999, 1004])
def test_a_range_of_a_workbook_is_that_range_of_the_whole(read, offset):
    assert read("a.xlsx", BOOK, offset=offset, limit=3) == read("a.xlsx", BOOK)[offset - 1 : offset + 2]


@pytest.mark.parametrize(
    ("path", "arguments", "cause"),
    [
        ("a.pdf", {"pages": "6-7"}, "has 5 pages"),
        ("a.pdf", {"pages": "3-2"}, "'3-2' is not one"),
        ("a.pdf", {"pages": "0"}, "from 1"),
        ("a.pdf", {"sheet": "Sales"}, "for workbooks"),
        ("a.pdf", {"view": "source"}, "not saved as text"),
        ("a.xlsx", {"pages": "1"}, "Use sheet"),
        ("a.xlsx", {"sheet": "Costs"}, "'Sales', 'Long'"),
        ("a.docx", {"pages": "1"}, "stores no pages"),
        ("a.txt", {"column": 1, "tail": 1}, "one line"),
    ],
)
def test_a_part_that_a_file_does_not_have_is_refused(agent, folder, path, arguments, cause):
    make_files(folder, {"a.pdf": PDF, "a.xlsx": BOOK, "a.docx": documents.report(), "a.txt": "a"})
    assert cause in agent.error("read_file", path=path, **arguments)


def test_a_view_chooses_between_text_and_source(read):
    page = "<p>Pay <b>now</b></p>"
    cell = {"cell_type": "code", "source": ["plot()"], "outputs": [{"data": {"image/png": "QUJD" * 9999}}]}
    assert read("a.html", page) == [page]
    assert read("a.html", page, view="text") == ["Pay now"]
    assert read("a.ipynb", json.dumps({"cells": [cell]}), view="text")[1::2] == ["plot()", "[Not read: a picture]"]
    assert read("a.eml", MAIL)[-1] == "Pay in May"
    assert read("a.eml", MAIL, view="source") == MAIL.splitlines()


def test_file_info_has_the_pages_or_sheets(agent, folder):
    make_files(folder, {"a.pdf": PDF, "a.pptx": documents.deck(), "a.xlsx": BOOK, "bad.pdf": PDF[:40]})
    assert agent.call("get_file_info", path="a.pdf").endswith("\npages: 5")
    assert agent.call("get_file_info", path="a.pptx").endswith("\nslides: 2")
    assert agent.call("get_file_info", path="a.xlsx").endswith(
        "sheets: 2\nsheet 1: Sales (3 rows, 3 columns)\nsheet 2: Long (1,500 rows, 1 column)"
    )
    assert "damaged" in agent.call("get_file_info", path="bad.pdf")


@pytest.mark.parametrize("codec", ["utf-8", "utf-16", "cp932"])
def test_a_line_longer_than_a_result_is_read_in_pieces(tmp_path, codec):
    line = "".join(f"{number}番目の契約です。" for number in range(150_000)) + "\n"
    make_files(tmp_path, {"a.txt": f"first\n{line}last\n".encode(codec)})
    with Server(tmp_path, MAX_READ_BYTES=1_000_001) as server:
        agent, pieces = server.session(), []
        assert "column: 1" in agent.error("read_file", path="a.txt", offset=2, limit=1)
        while not pieces or "goes on" in pieces[-1][-1]:
            column = 1 + sum(len(piece[0]) for piece in pieces)
            assert not pieces or f"column: {column}." in pieces[-1][-1]
            pieces.append(agent.blocks("read_file", path="a.txt", offset=2, column=column))
        assert len(pieces) > 3
        assert "".join(piece[0] for piece in pieces) == line
