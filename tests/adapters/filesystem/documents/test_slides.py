import io

import pptx
import pytest
from lxml import etree
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI

from tests import documents

SCHEMAS = "http://schemas.openxmlformats.org/"
NAMESPACES = (
    f'xmlns:p="{SCHEMAS}presentationml/2006/main" xmlns:a="{SCHEMAS}drawingml/2006/main" '
    f'xmlns:m="{SCHEMAS}officeDocument/2006/math" xmlns:mc="{SCHEMAS}markup-compatibility/2006" '
    f'xmlns:d="{SCHEMAS}drawingml/2006/diagram" xmlns:r="{SCHEMAS}officeDocument/2006/relationships" '
    'xmlns:a14="http://schemas.microsoft.com/office/drawing/2010/main"'
)


@pytest.fixture
def deck():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6])
    return deck


def attach(deck, kind, xml):
    part = Part(PackURI(f"/ppt/{kind}.xml"), "application/xml", deck.part.package, xml.encode())
    return deck.slides[0].part.relate_to(part, f"{SCHEMAS}officeDocument/2006/relationships/{kind}")


def test_an_equation_in_a_text_box_is_read(read, deck):
    half = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
    text = f"<a:r><a:t>Take </a:t></a:r><a14:m><m:oMath>{half}</m:oMath></a14:m>"
    box = f"<p:sp><p:txBody><a:p>{text}</a:p></p:txBody></p:sp>"
    choice = f'<mc:AlternateContent {NAMESPACES}><mc:Choice Requires="a14">{box}</mc:Choice></mc:AlternateContent>'
    deck.slides[0].shapes.element.append(etree.fromstring(choice))
    assert read("a.pptx", documents.saved(deck))[1:] == ["Take 1/2"]


def test_smart_art_and_comments_are_read(read, deck):
    points = "".join(f"<d:pt><d:t><a:p><a:r><a:t>{text}</a:t></a:r></a:p></d:t></d:pt>" for text in ("Plan", "Build"))
    link = attach(deck, "diagramData", f"<d:dataModel {NAMESPACES}><d:ptLst>{points}</d:ptLst></d:dataModel>")
    attach(deck, "comments", f"<p:cmLst {NAMESPACES}><p:cm><p:text>Too soon</p:text></p:cm></p:cmLst>")
    graphic = f'<a:graphic><a:graphicData><d:relIds r:dm="{link}"/></a:graphicData></a:graphic>'
    frame = f"<p:graphicFrame {NAMESPACES}>{graphic}</p:graphicFrame>"
    deck.slides[0].shapes.element.append(etree.fromstring(frame))
    assert read("a.pptx", documents.saved(deck))[1:] == ["- Plan", "- Build", "Comment: Too soon"]


@pytest.mark.parametrize("ending", ["pptx", "ppt", "odp"])
def test_slides_keep_their_numbers_and_a_hidden_one_is_told(convert, resave, ending):
    deck = pptx.Presentation(io.BytesIO(documents.deck()))
    last = deck.slides.add_slide(deck.slide_layouts[5])
    last.element.set("show", "0")
    paragraph = last.shapes.title.text_frame.paragraphs[0]
    paragraph.add_run().text = "10"
    raised = paragraph.add_run()
    raised.text = "3"
    raised.font._element.set("baseline", "30000")
    picture = io.BytesIO()
    documents.scan().save(picture, "PNG")
    last.shapes.add_picture(picture, 0, 0)
    content = resave("a.pptx", documents.saved(deck), ending)
    converted = convert(f"a.{ending}", content)
    first, second, third = (converted.text[part.start : part.end].decode().splitlines() for part in converted.sections)
    assert first[:2] == ["--- Slide 1 of 3 ---", "Roadmap"]
    assert {"Grouped", "Notes: Speak slowly"} <= set(first)
    assert second == ["--- Slide 2 of 3 ---", "[This slide has no text.]"]
    assert third[:3] == ["--- Slide 3 of 3 ---", "[This slide is hidden.]", "10^3"]
    assert third[3].startswith("[Not read: a picture")
    assert convert(f"a.{ending}", content, pages=range(2, 3)).text.decode().splitlines() == second
