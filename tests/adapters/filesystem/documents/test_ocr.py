import io

import docx
import pytest

from fsmcp.adapters.filesystem.documents.languages import installed_languages
from fsmcp.adapters.filesystem.documents.service import Unreadable
from tests import documents
from tests.support import skip_or_fail

WORDS = ["The notice period is ninety days.", "Payment is due on delivery."]
NOTE = "[Read by OCR, so it may hold errors.]"


def saved(image, form, **options):
    output = io.BytesIO()
    image.save(output, form, **options)
    return output.getvalue()


@pytest.fixture
def english():
    if "eng" not in installed_languages()[1]:
        skip_or_fail("Tesseract's English data is not installed")


@pytest.mark.usefixtures("english")
@pytest.mark.parametrize("angle", [0, 90, 180])
def test_a_scanned_page_is_read_and_marked(read, angle):
    assert read("a.pdf", saved(documents.scan(*WORDS, angle=angle), "PDF")) == ["--- Page 1 of 1 ---", NOTE, *WORDS]


@pytest.mark.usefixtures("english")
def test_a_picture_is_read_alone_or_as_all_that_a_document_holds(convert):
    picture, document = saved(documents.scan(*WORDS), "PNG"), docx.Document()
    document.add_picture(io.BytesIO(picture))
    assert convert("a.png", picture).text.decode().splitlines() == [NOTE, *WORDS]
    assert convert("a.docx", documents.saved(document)).text.decode().splitlines() == [NOTE, *WORDS]


@pytest.mark.usefixtures("english")
def test_pages_beyond_the_limit_are_named_and_can_be_read_alone(convert):
    pages = [documents.scan()] * 19 + [documents.scan(*WORDS)]
    content = saved(documents.scan(), "TIFF", save_all=True, append_images=pages, compression="packbits")
    converted = convert("a.tif", content)
    assert [part.number for part in converted.sections if part.cut] == [21]
    assert converted.text.endswith(b"because OCR reads 20 pages at a time]\n")
    assert convert("a.tif", content, pages=range(21, 22)).text.decode().splitlines()[2:] == WORDS


@pytest.mark.usefixtures("english")
def test_a_picture_is_read_and_is_searched_when_it_is_asked_for(read, agent):
    assert read("a.png", saved(documents.scan(*WORDS), "PNG")) == [NOTE, *WORDS]
    assert agent.call("search_content", query="ninety").startswith("No matches found")
    assert agent.call("search_content", query="ninety", path="a.png").startswith("a.png:2:")
    assert agent.call("search_documents", query="ninety", include=["*.png"]).startswith("a.png:1:")


@pytest.mark.usefixtures("english")
def test_a_search_reaches_the_scans_beyond_the_limit(read, agent):
    pages = [documents.scan()] * 19 + [documents.scan(*WORDS)]
    content = saved(documents.scan(), "TIFF", save_all=True, append_images=pages, compression="packbits")
    assert read("a.tif", content, pages="21")[2:] == WORDS
    found = agent.blocks("search_content", query="ninety", path="a.tif")[0]
    assert found == f"a.tif:3:[page 21, read alone] {WORDS[0]}"


def test_without_language_data_a_scan_is_named_as_unread(convert, monkeypatch, tmp_path):
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))
    converted = convert("a.pdf", saved(documents.scan(*WORDS), "PDF"))
    assert converted.text.endswith(b"[Not read: a scan or a picture, because no OCR language data is installed]\n")
    assert converted.unread == converted.sections[0].unread == 1
    with pytest.raises(Unreadable, match="read_media_file"):
        convert("a.png", saved(documents.scan(*WORDS), "PNG"))
