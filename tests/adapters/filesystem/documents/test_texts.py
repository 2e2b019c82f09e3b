import io
import re

import docx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from tests import documents
from tests.support import make_files


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(name, data):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:name w:val="f"/>{data}</w:ffData></w:fldChar></w:r>'
        f'<w:r><w:instrText> {name} </w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def fraction(top, bottom):
    parts = f"<m:num><m:r><m:t>{top}</m:t></m:r></m:num><m:den><m:r><m:t>{bottom}</m:t></m:r></m:den>"
    return f"<m:oMath><m:f>{parts}</m:f></m:oMath>"


def with_paragraphs(*paragraphs, document=None):
    document = document or docx.Document()
    for content in paragraphs:
        document.element.body[-1].addprevious(parse_xml(f"<w:p {nsdecls('w', 'm', 'r')}>{content}</w:p>"))
    return documents.saved(document)


WHO = 'w:author="A" w:date="2026-01-01T00:00:00Z"'
CHANGE = f'<w:del w:id="1" {WHO}><w:r><w:delText>30</w:delText></w:r></w:del><w:ins w:id="2" {WHO}>{run("90")}</w:ins>'
CHOICES = '<w:ddList><w:result w:val="1"/><w:listEntry w:val="Red"/><w:listEntry w:val="Green"/></w:ddList>'
MICRO = '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>'
SHOWN = {
    "50 µg": run("50 ") + MICRO + run("g"),
    "60 µg": run("60 ") + run("m", '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>') + run("g"),
    "☑ Paid": '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>' + run(" Paid"),
    "Do [hidden: not] pay": run("Do ") + run("n", "<w:vanish/>") + run("ot ", "<w:vanish/>") + run("pay"),
    "In [deleted: 30][inserted: 90] days": run("In ") + CHANGE + run(" days"),
    "10^3~~ old~~": run("10") + run("3", '<w:vertAlign w:val="superscript"/>') + run(" old", "<w:dstrike/>"),
    "Green colour": field("FORMDROPDOWN", CHOICES) + run(" colour"),
    "See [the terms](https://example.com/terms)": run("See ")
    + f'<w:hyperlink r:id="LINK">{run("the terms")}</w:hyperlink>',
}


@pytest.mark.parametrize("ending", ["docx", "doc", "odt", "rtf"])
def test_a_text_means_what_its_page_shows(read, resave, ending):
    document = docx.Document()
    for text in ("Goods", "Price"):
        document.add_paragraph(text, style="List Number")
    document.add_comment(document.add_paragraph("Total").runs, text="Too high", author="Legal")
    document.sections[0].header.paragraphs[0].text = "Draft only"
    link = document.part.relate_to("https://example.com/terms", RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
    content = with_paragraphs(*(xml.replace("LINK", link) for xml in SHOWN.values()), document=document)
    lines = read(f"a.{ending}", resave("a.docx", content, ending))
    assert lines[:2] == ["1. Goods", "2. Price"]
    assert "[comment 1]" in lines[2]
    assert lines[3 : 3 + len(SHOWN)] == list(SHOWN)
    assert "Draft only" in lines
    assert re.fullmatch("Comment 1( by Legal)?: Too high", lines[-1])


@pytest.mark.parametrize("ending", ["docx", "doc", "odt"])
def test_check_boxes_show_their_state(read, resave, ending):
    boxes = ('<w:default w:val="0"/><w:checked/>', '<w:default w:val="0"/>')
    content = with_paragraphs(
        *(field("FORMCHECKBOX", f"<w:checkBox>{box}</w:checkBox>") + run(" Yes") for box in boxes)
    )
    assert read(f"a.{ending}", resave("a.docx", content, ending)) == ["☒ Yes", "☐ Yes"]


def test_equations_keep_their_value(read):
    content = with_paragraphs(
        run("Take ") + fraction(1, 2) + run(" tablet"), run("Take 1") + fraction(1, 2), fraction("a+b", 2)
    )
    assert read("a.docx", content) == ["Take 1/2 tablet", "Take 1 1/2", r"$\frac{a+b}{2}$"]


def test_text_that_its_style_hides_is_marked(read):
    document = docx.Document()
    document.styles.add_style("Secret", 2).font.hidden = True
    document.add_paragraph("Do ").add_run("not", "Secret")
    assert read("a.docx", documents.saved(document)) == ["Do [hidden: not]"]


def test_what_cannot_be_read_is_marked_and_counted(convert):
    document, picture = docx.Document(), io.BytesIO()
    documents.scan().save(picture, "PNG")
    document.add_picture(picture)
    content = with_paragraphs(run("A ") + '<w:r><w:sym w:font="Marlett" w:char="F061"/></w:r>', document=document)
    converted = convert("a.docx", content)
    assert converted.text == b"[Not read: a picture]\nA [Not read: a symbol in the font Marlett]\n"
    assert converted.unread == 2


def test_strict_open_xml_is_read(read):
    parts = documents.parts(with_paragraphs(SHOWN["50 µg"]))
    usual = re.compile(rb"http://schemas.openxmlformats.org/(wordprocessingml|officeDocument|drawingml)/2006/")
    strict = {name: usual.sub(rb"http://purl.oclc.org/ooxml/\1/", data) for name, data in parts.items()}
    assert read("a.docx", documents.package(strict)) == ["50 µg"]


def test_rtf_forms_are_read_and_the_file_stays_editable(agent, read):
    box = r"{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}}"
    assert read("a.rtf", r"{\rtf1\ansi " + box + r" Caf\'e9 {\v secret}\par}") == ["☒ Café [hidden: secret]"]
    agent.call("edit_file", path="a.rtf", edits=[{"oldText": "Caf", "newText": "Th"}])
    assert "Thé" in agent.call("read_file", path="a.rtf")
    assert "cut short" in read("b.rtf", r"{\rtf1\ansi First\par {\b Sec")[-1]


def test_a_book_is_read_in_the_order_of_its_spine(read):
    items = "".join(f'<item id="{name}" href="{name}.xhtml" media-type="application/xhtml+xml"/>' for name in "ab")
    spine = '<spine><itemref idref="b"/><itemref idref="a"/></spine>'
    book = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="a.opf"/></rootfiles></container>',
        "a.opf": f"<package><manifest>{items}</manifest>{spine}</package>",
        "a.xhtml": "<html><body><p>10<sup>3</sup>&nbsp;m<br></body></html>",
        "b.xhtml": '<html xmlns="http://www.w3.org/1999/xhtml"><body><h1>One</h1></body></html>',
    }
    assert read("a.epub", documents.package(book)) == ["# One", "10^3 m"]


def test_html_is_converted_on_request(convert, read):
    page = (
        "<title>Terms</title><script>x()</script><p @click=x>Do <span style='display:none'>not</span> pay<o:p></o:p>"
        "<p><input type=checkbox checked> <a href='https://example.com/'>Agreed</a> <del>30</del>"
        "<table><tr><td>Debit<td>Credit<tr><td><td>500</table>"
    )
    assert convert("a.html", page).text.decode().splitlines() == [
        *["Title: Terms", "Do [hidden: not] pay", "☒ [Agreed](https://example.com/) [deleted: 30]"],
        *["--- Table ---", "| Debit | Credit |", "|  | 500 |", "--- End of table ---"],
    ]
    assert read("a.html", page) == [page]


def test_the_bytes_decide_between_formats_of_one_kind(agent, folder, read):
    assert read("a.doc", with_paragraphs(run("Newer"))) == ["Newer"]
    assert read("b.doc", r"{\rtf1 Rich\par}") == ["Rich"]
    for name in ("README.doc", "commit.msg", "export.xls", "log.gz"):
        assert read(name, "plain\ttext") == ["plain\ttext"]
    make_files(folder, {"a.odt": documents.package({"META-INF/manifest.xml": "<m><encryption-data/></m>"})})
    assert "password" in agent.error("read_file", path="a.odt")


def test_lists_with_one_definition_count_on_as_in_word(read):
    document = docx.Document()
    numbering = document.part.numbering_part.element
    usual = numbering.num_having_numId(document.styles["List Number"].element.pPr.numPr.numId.val)
    twin, restart = (numbering.add_num(usual.abstractNumId.val) for _ in range(2))
    restart.add_lvlOverride(0).add_startOverride(1)
    for text, own_list in {"a": None, "b": twin, "c": None, "d": restart, "e": None}.items():
        paragraph = document.add_paragraph(text, style="List Number")
        if own_list is not None:
            paragraph._p.pPr.get_or_add_numPr().get_or_add_numId().val = own_list.numId
    assert read("a.docx", documents.saved(document)) == ["1. a", "2. b", "3. c", "1. d", "2. e"]


def test_footnotes_and_endnotes_are_counted_apart(read):
    note = r"{\super\chftn}{\footnote%s %s}"
    content = r"{\rtf1 A" + note % (r"\ftnalt", "Last") + " B" + note % ("", "Below") + r"\par}"
    assert read("a.rtf", content) == [
        *["A[^i] B[^1]", "--- Footnotes ---", "[^1]: Below", "--- Endnotes ---", "[^i]: Last"]
    ]
