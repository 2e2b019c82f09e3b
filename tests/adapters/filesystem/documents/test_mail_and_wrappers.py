import gzip
import json
from email.message import EmailMessage

import pytest

from fsmcp.adapters.filesystem.documents.office.compound import compound_file
from tests import documents
from tests.support import make_files


def message():
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "sales@example.com", "Größe"
    mail.set_content("Zahlung fällig", cte="base64", charset="latin-1")
    return mail


def test_mail_is_decoded_with_its_attachments(read):
    mail = message()
    for name, data in {"a.pdf": documents.pdf(["Total 9"]), "b.docx": b"PK\3\4", "c.bin": b"\0\1"}.items():
        mail.add_attachment(data, "application", "octet-stream", filename=name)
    mail.add_attachment(message())
    start = ["From: sales@example.com", "Subject: Größe", "", "Zahlung fällig"]
    assert read("a.eml", bytes(mail)) == [
        *[*start, "--- Attachment: a.pdf ---", "--- Page 1 of 1 ---", "Total 9"],
        *["--- Attachment: b.docx ---", "[Not read: this attachment, because it is damaged]"],
        *["--- Attachment: c.bin ---", "[Not read: a binary file of 2 bytes]", "--- Attached message ---", *start],
    ]


def test_the_html_of_a_mail_is_what_is_read(read):
    mail = message()
    mail.add_alternative("<p>Pay <a href='https://example.com/'>here</a></p>", subtype="html")
    assert read("a.eml", bytes(mail))[3:] == ["Pay [here](https://example.com/)"]


def test_mail_is_searched_as_text_and_stays_writable(agent):
    agent.call("write_file", path="a.eml", content=message().as_string())
    assert agent.blocks("search_content", query="fällig")[0] == "a.eml:4:Zahlung fällig"
    agent.call("edit_file", path="a.eml", edits=[{"oldText": "sales@", "newText": "legal@"}])
    assert "From: legal@example.com" in agent.call("read_file", path="a.eml")
    assert "ODT" in agent.error("write_file", path="a.odt", content="text")


def test_an_outlook_message_is_read(read):
    texts = {0x0C1A: "Sales", 0x5D01: "sales@example.com", 0x0E04: "Legal", 0x37: "Größe", 0x1000: "One\r\nTwo"}
    streams = {f"__substg1.0_{key:04X}001F": text.encode("utf-16-le") for key, text in texts.items()}
    assert read("a.msg", compound_file(streams)) == [
        *["From: Sales <sales@example.com>", "To: Legal", "Subject: Größe", "", "One", "Two"]
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_packed_log_is_read_and_searched(agent, read, encoding):
    assert read("a.log.gz", gzip.compress("start\ncafé down\n".encode(encoding))) == ["start", "café down"]
    assert agent.blocks("search_content", query="down")[0] == "a.log.gz:2:café down"


def test_a_packed_file_that_is_cut_short_too_long_or_not_text_says_so(agent, folder, read):
    lines = read("a.gz", gzip.compress(b"".join(b"line %d\n" % n for n in range(9999)))[:-99])
    assert (lines[0], lines[-1]) == ("line 0", "[Not read: the rest, because the file is cut short]")
    assert "over 32 MiB" in read("b.gz", gzip.compress(b"a long line\n" * 4_000_000, 1), tail=1)[0]
    make_files(folder, {"c.gz": gzip.compress(bytes(999))})
    assert "extract_archive" in agent.error("read_file", path="c.gz")


def test_a_notebook_gives_its_cells_without_base64(convert):
    outputs = [{"text": ["3\n"]}, {"data": {"image/png": "QUJD" * 9999}}, {"traceback": ["\x1b[31mKeyError\x1b[0m"]}]
    cells = [
        {"cell_type": "markdown", "source": "# Plan"},
        {"cell_type": "code", "source": ["a\n", "b"], "outputs": outputs},
    ]
    assert convert("a.ipynb", json.dumps({"cells": cells})).text.decode().splitlines() == [
        *["--- Cell 1: markdown ---", "# Plan", "--- Cell 2: code ---", "a", "b"],
        *["--- Output ---", "3", "[Not read: a picture]", "KeyError"],
    ]


@pytest.mark.parametrize("name", ["a.eml", "a.rtf", "commit.msg"])
def test_an_empty_file_that_could_be_text_reads_as_empty(agent, name):
    agent.call("write_file", path=name, content="")
    assert agent.blocks("read_file", path=name)[0] == ""
