import bz2
import gzip
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import docx
import pytest

from tests import documents
from tests.adapters.filesystem.documents.test_workers import workers
from tests.support import Server, make_files, wait_until

needs_children = pytest.mark.skipif(not os.path.exists("/proc/thread-self/children"), reason="needs Linux")


def word(*paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return documents.saved(document)


def test_a_hit_names_its_page_sheet_or_slide(agent, folder):
    book = documents.workbook({"A": [["x"]], "Q1": [["Launch"]]})
    make_files(folder, {"a.pdf": documents.pdf(["x"], ["Launch"]), "b.xlsx": book, "c.pptx": documents.deck()})
    make_files(folder, {"b.txt": "Launch"})
    assert agent.blocks("search_content", query="Launch")[0].splitlines() == [
        "a.pdf:4:[page 2] Launch",
        "b.txt:1:Launch",
        "b.xlsx:4:[sheet Q1] Row 1 | Launch |",
        "c.pptx:4:[slide 1] | Q1 | Launch |",
    ]


def test_a_wrapped_phrase_is_one_hit_and_later_lines_keep_their_numbers(agent, folder):
    make_files(folder, {"a.pdf": documents.pdf(["The Notice", "Period ends.", "A Notice Period", "third-", "party"])})
    assert agent.blocks("search_content", query="notice period", ignoreCase=True)[0].splitlines() == [
        "a.pdf:2:[page 1] The Notice Period ends.",
        "a.pdf:4:[page 1] A Notice Period",
    ]
    assert agent.call("search_content", query="Notice Period", output="count").startswith("a.pdf:2\nTotal: 2 matches")
    for query in ("third-party", "thirdparty"):
        assert agent.blocks("search_content", query=query, output="files", wholeWord=True)[0] == "a.pdf"


@pytest.mark.parametrize(
    ("shown", "typed", "is_found"),
    [
        ("the buyer’s risk", "the buyer's risk", True),
        ("the buyer's risk", "the buyer’s risk", True),
        ("a “Good Leaver” is", 'a "Good Leaver" is', True),
        ("le « prix » net", 'le "prix" net', True),
        ("days 10–20 — or never", "10-20 - or never", True),
        ("pay\xa0100\u2009euros  now", "pay 100 euros now", True),
        ("the oﬃce proﬁt…", "office profit...", True),
        ("indem\xadnity", "indemnity", True),
        ("Cafe\u0301 50 μg", "Café 50 µg", True),
        ("see [the terms](https://example.com/a), then", "see the terms, then", True),
        ("(a+b)*2 [x] $5", "(a+b)*2 [x] $5", True),
        ("1-2 days", "12 days", False),
        ("12 days", "1-2 days", False),
        ("clause 1. 5 days", "1.5 days", False),
        ("a loss of 5", "of -5", False),
        ("therapist", "the rapist", False),
    ],
)
def test_a_phrase_is_found_as_a_person_types_it(agent, folder, shown, typed, is_found):
    make_files(folder, {"a.docx": word(shown)})
    assert agent.call("search_content", query=typed).startswith("a.docx:1:") == is_found


def test_plain_text_and_regexes_are_matched_exactly(agent, folder):
    make_files(folder, {"a.txt": "it’s", "b.log.gz": gzip.compress("it’s".encode()), "c.docx": word("it’s")})
    assert agent.blocks("search_content", query="it's", output="files")[0] == "c.docx"
    assert agent.call("search_content", query="it's", regex=True) == "No matches found"


@pytest.mark.parametrize("arguments", [{"output": "lines"}, {"output": "files"}, {"output": "count"}, {}])
def test_whatever_was_not_looked_into_is_named(agent, folder, arguments):
    documents.scan("word").save(folder / "photo.png")
    make_files(folder, {"a.zip": documents.package({"a": "needle" * 9}), "b.bz2": bz2.compress(b"needle")})
    make_files(folder, {"c.bin": b"\1\0\2", "d.pdf": b"%PDF-", "e.gz": gzip.compress(b"line\n" * 999)[:-9]})
    result = agent.call("search_content" if arguments else "search_documents", query="needle", **arguments)
    assert "3 binary files of a packed or unknown format: a.zip, b.bz2, c.bin." in result
    assert "1 picture: photo.png." in result
    assert "1 document: d.pdf cannot be read as PDF: it is damaged" in result
    assert "Not searched in full, 1 file: e.gz (1 place)" in result


def test_a_literal_that_looks_like_a_regex_gets_a_hint(agent, folder):
    make_files(folder, {"a.txt": "dog"})
    for query in ("cat|dog", r"\bdog", "d.*g", "^dog"):
        assert "regex: true" in agent.call("search_content", query=query)
    assert agent.call("search_content", query="a cat (small).") == "No matches found"


def test_a_sheet_beyond_the_limit_on_text_is_searched_alone(agent, folder):
    make_files(folder, {"a.xlsx": documents.workbook({"Big": [["x" * 32_000]] * 1100, "Last": [["needle"]]})})
    assert "sheet: 'Last'" in agent.call("read_file", path="a.xlsx", tail=1)
    found, notes = agent.blocks("search_content", query="needle")
    assert found == "a.xlsx:2:[sheet Last, read alone] Row 1 | needle |"
    assert "a.xlsx (sheet Big)" in notes
    assert (
        agent.blocks("search_documents", query="needles")[0] == "a.xlsx:2: [sheet Last, read alone]\n  Row 1 | needle |"
    )


@needs_children
@pytest.mark.parametrize("arguments", [{"output": "lines"}, {"output": "files"}, {"output": "count"}, {}])
def test_a_search_that_runs_out_of_time_returns_what_it_has(tmp_path, arguments):
    tool, pdf = "search_content" if arguments else "search_documents", documents.pdf(["needle"])
    make_files(tmp_path, {"a.pdf": pdf})
    with Server(tmp_path, TOOL_TIMEOUT_SECONDS=3) as server:
        agent = server.session()
        wait_until(lambda: not agent.reply("read_file", path="a.pdf")["result"]["isError"])
        make_files(tmp_path, {"b.pdf": pdf, "c.txt": "needle"})
        os.kill(workers(server.process.pid)[0], signal.SIGSTOP)
        found, notes = agent.blocks(tool, query="needle", **arguments)
        assert found.startswith("a.pdf")
        assert "c.txt" not in found
        assert "Time ran out (TOOL_TIMEOUT_SECONDS) at b.pdf" in notes
        wait_until(lambda: "c.txt" in agent.call(tool, query="needle", **arguments))


@needs_children
def test_a_search_converts_with_both_workers(tmp_path):
    make_files(tmp_path, {f"{number}.pdf": documents.pdf([f"needle {number}"]) for number in range(30)})
    with Server(tmp_path) as server, ThreadPoolExecutor() as threads:
        search = threads.submit(server.session().blocks, "search_content", query="needle", output="files")
        wait_until(lambda: len(workers(server.process.pid)) == 2)
        assert search.result()[0].splitlines() == sorted(path.name for path in tmp_path.glob("*.pdf"))
