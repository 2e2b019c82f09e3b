import datetime
import io
import os
import signal
import zipfile
from pathlib import Path

import docx
import pptx
import pytest
import xlsxwriter
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests import documents
from tests.support import Server, b64, make_files, wait_until

PDF = documents.pdf(["Invoice", "Total: 1.250 €"], [], ["Thanks"])
SALES = ["Row 1 | Item | Price | Sold |", "Row 2 | Café | 0.3 | 2027-01-02 |", "Row 3 | Tea | 3 | TRUE |"]


def lines(agent, path, **arguments):
    text, note = agent.blocks("read_file", path=path, **arguments)
    assert "converted" in note
    return text.splitlines()


@pytest.mark.parametrize("name", ["a.pdf", "A.PDF", "download"])
def test_a_pdf_has_its_pages_marked(agent, folder, name):
    make_files(folder, {name: PDF})
    assert lines(agent, name) == [
        *["--- Page 1 of 3 ---", "Invoice", "Total: 1.250 €", "--- Page 2 of 3 ---"],
        *["[This page has no text.]", "--- Page 3 of 3 ---", "Thanks"],
    ]
    assert lines(agent, name, offset=3, limit=1) == ["Total: 1.250 €"]
    assert lines(agent, name, tail=1) == ["Thanks"]
    assert agent.blocks("search_content", query="Total")[0] == f"{name}:3:[page 1] Total: 1.250 €"


@pytest.mark.parametrize("options", [{}, {"date_1904": True}, {"constant_memory": True, "in_memory": False}])
def test_a_workbook_reads_the_same_however_it_was_saved(agent, folder, options):
    make_files(folder, {"a.xlsx": documents.workbook(documents.SALES | {"Blank": []}, **options)})
    assert lines(agent, "a.xlsx") == [
        "--- Sheet: Sales ---",
        *SALES,
        "--- Sheet: Blank ---",
        "[This sheet has no text.]",
    ]


def test_a_word_document_has_its_headings_tables_insertions_and_footer(agent, folder):
    make_files(folder, {"a.docx": documents.report()})
    assert lines(agent, "a.docx") == [
        *["# Annual report", "Revenue grew [inserted: by 12%]", "--- Table ---", "| Region | Sales |"],
        *["| Köln | 4200 |", "--- End of table ---", "The end.", "--- Footer ---", "Confidential"],
    ]


def test_a_deck_has_its_slides_tables_groups_and_notes(agent, folder):
    make_files(folder, {"a.pptx": documents.deck()})
    assert lines(agent, "a.pptx") == [
        *["--- Slide 1 of 2 ---", "Roadmap", "--- Table ---", "| Q1 | Launch |", "--- End of table ---", "Grouped"],
        *["Notes: Speak slowly", "--- Slide 2 of 2 ---", "[This slide has no text.]"],
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", documents.pdf(["x"], encrypted=True), "password"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + bytes(600), "password"),
        ("a.pdf", PDF[:40], "damaged"),
        ("a.pdf", b"", "damaged"),
        ("a.xlsx", documents.report(), "not a XLSX"),
        ("a.pptx", documents.deck()[:-200], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_document_gives_its_cause_and_does_not_stop_a_search(agent, folder, name, content, cause):
    make_files(folder, {name: content, "z.txt": "needle"})
    assert cause in agent.error("read_file", path=name)
    found, note = agent.blocks("search_content", query="needle")
    assert found == "z.txt:1:needle"
    assert cause in note


def swollen_document(paragraphs):
    output = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(documents.report())) as original,
        zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        for name in original.namelist():
            copy.writestr(name, original.read(name).replace(b"<w:body>", b"<w:body>" + b"<w:p/>" * paragraphs))
    return output.getvalue()


def test_a_document_that_needs_too_much_memory_is_refused_and_the_next_is_served(agent, folder):
    make_files(folder, {"bomb.docx": swollen_document(8_000_000), "a.pdf": PDF})
    assert "cannot be read as DOCX" in agent.error("read_file", path="bomb.docx")
    assert "Invoice" in lines(agent, "a.pdf")


def children(server):
    tasks = Path(f"/proc/{server.process.pid}/task")
    return [pid for task in tasks.iterdir() for pid in (task / "children").read_text().split()]


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/children"), reason="needs Linux's list of child processes")
def test_a_conversion_is_done_once_and_is_killed_at_the_timeout(tmp_path):
    make_files(tmp_path, {"a.pdf": PDF, "b.pdf": PDF})
    with Server(tmp_path, TOOL_TIMEOUT_SECONDS=2) as server:
        agent = server.session()
        wait_until(lambda: not agent.reply("read_file", path="a.pdf")["result"]["isError"])
        (helper,) = children(server)
        os.kill(int(helper), signal.SIGSTOP)
        assert "TOOL_TIMEOUT_SECONDS" in agent.error("read_file", path="b.pdf")
        assert lines(agent, "a.pdf", head=2)[1] == "Invoice"
        assert children(server) == []


def test_a_document_that_changed_is_converted_again_and_cannot_be_edited(agent, folder):
    for word in ("first", "other"):
        agent.call("write_file", path="a.pdf", content=b64(documents.pdf([word])), encoding="base64")
        assert lines(agent, "a.pdf")[1] == word
    assert "PDF" in agent.error("edit_file", path="a.pdf", edits=[{"oldText": "other", "newText": "x"}])
    assert "PDF" in agent.error("write_file", path="a.pdf", content="x", mode="append")


def test_figures_keep_their_columns_and_their_digits(agent, folder):
    document = docx.Document()
    table = document.add_table(1, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Both"
    paragraph = table.cell(0, 2).paragraphs[0]
    paragraph.add_run("10")
    for digit in "12":
        paragraph.add_run(digit).font.superscript = True
    paragraph.add_run(" old").font.strike = True
    document.save(folder / "a.docx")
    assert lines(agent, "a.docx")[1] == "| Both |  | 10^12~~ old~~ |"

    with xlsxwriter.Workbook(folder / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1234567890123456)
        sheet.write_formula(0, 1, "=1/0", None, "#DIV/0!")
        sheet.write_formula(0, 2, "=2+3")
    row = "Row 1 | 1234567890123456 | #DIV/0! | [Not read: the value of =2+3, which was never calculated] |"
    assert lines(agent, "a.xlsx")[1:] == [row]


def test_charts_keep_their_titles_dates_and_both_coordinates(agent, folder):
    points, dated, deck = XyChartData(), CategoryChartData(), pptx.Presentation()
    points.add_series("Size").add_data_point(11, 21)
    dated.categories = [datetime.date(2027, 1, 2)]
    dated.add_series("Sold", [3])
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, 0, 0, 9, 9, points)
    shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, dated).chart.chart_title.text_frame.text = "Sales"
    deck.save(folder / "a.pptx")
    rows = [line for line in lines(agent, "a.pptx") if line.startswith("|")]
    assert rows == ["| Chart |", "| Size, x | 11 |", "| Size | 21 |", "| Sales | 2027-01-02 |", "| Sold | 3 |"]
