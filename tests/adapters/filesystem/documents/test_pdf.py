import pytest

from fsmcp.adapters.filesystem.documents.result import Converted
from tests import documents
from tests.support import make_files


def placed(*pieces):
    return b" ".join(b"BT /F1 12 Tf %d %d Td (%b) Tj ET" % (x, y, text.encode()) for x, y, text in pieces)


@pytest.mark.parametrize("turn", [b"", b"0 1 -1 0 780 0 cm ", b"-1 0 0 -1 612 792 cm ", b"0 -1 1 0 -200 792 cm "])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_figure_stays_under_its_heading(read, turn, by_column):
    cells = [(72, 700, "Item"), (250, 700, "Debit"), (400, 700, "Credit")]
    cells += [(72, 680, "Office rent"), (250, 680, "500"), (72, 660, "Sale"), (400, 660, "700")]
    if by_column:
        cells.sort(key=lambda cell: cell[0])
    lines = read("a.pdf", documents.pdf(turn + placed(*cells)))
    head, rent, sale = (next(line for line in lines if word in line) for word in ("Item", "Office rent", "Sale"))
    assert rent.index("500") == pytest.approx(head.index("Debit"), abs=1)
    assert sale.index("700") == pytest.approx(head.index("Credit"), abs=1)


def test_a_filled_form_has_its_values_beside_their_labels(read):
    fields = [
        b"/Subtype /Widget /FT /Tx /T (name) /V (Example Ltd) /Rect [200 696 400 712]",
        b"/Subtype /Widget /FT /Btn /T (agreed) /V /Yes /AS /Yes /Rect [200 676 212 690]",
        b"/Subtype /Widget /FT /Btn /T (news) /V /Off /AS /Off /Rect [200 656 212 670]",
        b"/Subtype /Widget /FT /Ch /Ff 131072 /T (land) /Opt [[(de) (Germany)]] /V (de) /Rect [200 636 400 650]",
    ]
    labels = placed((72, 700, "Name:"), (72, 680, "Agreed:"), (72, 660, "News:"), (72, 640, "Land:"))
    lines = [" ".join(line.split()) for line in read("a.pdf", documents.pdf(labels, annotations=fields))[1:]]
    assert lines == ["Name: [name: Example Ltd]", "Agreed: [agreed: ☒]", "News: [news: ☐]", "Land: [land: Germany]"]


def test_comments_links_and_struck_text_are_told(read):
    annotations = [
        b"/Subtype /Text /T (Legal) /Contents (Too high) /Rect [0 0 9 9]",
        b"/Subtype /Link /A << /S /URI /URI (https://example.com/) >> /Rect [70 696 200 712]",
        b"/Subtype /StrikeOut /Rect [70 676 200 692] /QuadPoints [70 692 200 692 70 676 200 676]",
    ]
    content = documents.pdf(placed((72, 700, "Terms"), (72, 680, "No refund")), annotations=annotations)
    assert read("a.pdf", content)[3:] == [
        *["[Comment by Legal: Too high]", "[Terms](https://example.com/)", '[Struck out: "No refund".]']
    ]


@pytest.mark.parametrize("query", ["third-party", "notice period", "early termination fee"])
def test_a_wrapped_phrase_is_found(agent, folder, query):
    page = ["No claim may be made by any third-", "party unless it has kept to the notice"]
    page += ["period and has paid the early termi-", "nation fee.", "Termination ends all rights."]
    make_files(folder, {"a.pdf": documents.pdf(page)})
    assert agent.blocks("search_content", query=query)[0].startswith("a.pdf:2:")


def test_columns_of_prose_are_not_mixed(read):
    left = [(72, 700, "The first column tells one"), (72, 686, "story from its start to"), (72, 672, "its end.")]
    right = [(320, 700, "The second column tells"), (320, 686, "quite another.")]
    assert read("a.pdf", documents.pdf(placed(*left, *right)))[1:] == [
        *["The first column tells one story from its start to its end.", "The second column tells quite another."]
    ]


def test_an_exponent_is_not_run_into_its_base(read):
    drawing = b"BT /F1 12 Tf 72 700 Td (Dose 10) Tj /F1 8 Tf 5 Ts (3) Tj /F1 12 Tf 0 Ts ( units) Tj ET"
    assert read("a.pdf", documents.pdf(drawing))[1:] == ["Dose 10^3 units"]


def test_text_that_cannot_be_seen_is_marked(read):
    drawing = b"60 690 200 30 re f 1 g " + placed((72, 700, "On black"), (72, 600, "On white"))
    drawing += b" 0 g 3 Tr " + placed((72, 500, "Unpainted"))
    assert read("a.pdf", documents.pdf(drawing))[1:] == ["On black", "[hidden: On white]", "[hidden: Unpainted]"]


def test_sections_locate_each_page_and_survive_storage(convert):
    converted = convert("a.pdf", documents.pdf(["Café", "Two"], ["Three"]))
    assert [(part.label, part.line) for part in converted.sections] == [("page 1", 1), ("page 2", 4)]
    second = converted.section_at(5)
    assert converted.text[second.start : second.end] == b"--- Page 2 of 2 ---\nThree\n"
    assert converted.section_at(3).number == 1
    stored = converted.to_bytes()
    assert Converted.from_bytes(stored) == converted
    for damaged in (stored[:-1], stored[9:], b"[]\n", stored.replace(b'"version": ', b'"version": 9')):
        with pytest.raises(ValueError):  # noqa: PT011
            Converted.from_bytes(damaged)


def test_an_exponent_inside_a_word_is_marked(read):
    drawing = b"BT /F1 12 Tf 72 700 Td (5 m) Tj /F1 8 Tf 5 Ts (2) Tj /F1 12 Tf 0 Ts (/day) Tj ET"
    assert read("a.pdf", documents.pdf(drawing))[1:] == ["5 m^2/day"]


def test_an_accent_that_is_drawn_apart_joins_its_letter(read):
    drawing = b"BT /F1 12 Tf 72 700 Td [(G) -110 (\xa8) 443 (odel cafe) 443 (\xb4) -110 ( it\xb4s)] TJ ET"
    assert read("a.pdf", documents.pdf(drawing))[1:] == ["Gödel café it´s"]


def test_a_line_through_text_strikes_it_and_other_lines_do_not(read):
    strike, underline, rule = b" 85.3 703 13.4 0.6 re f", b" 98.7 698 13.4 0.6 re f", b" 20 683 500 0.6 re f"
    drawing = placed((72, 700, "In 3090 days"), (72, 680, "Signed")) + strike + underline + rule
    assert read("a.pdf", documents.pdf(drawing))[1:] == ["In ~~30~~90 days", "Signed"]


def test_a_line_over_the_middle_of_a_word_is_no_strike(read):
    drawing = placed((72, 700, "aaaaaa")) + b" 85.3 703 13.4 0.6 re f"
    assert read("a.pdf", documents.pdf(drawing))[1:] == ["aaaaaa"]


def with_letters(names, *lines):
    """A PDF whose font gives each letter in `names` as other text."""
    pairs = b" ".join(b"<%x> <%b>" % (ord(old), new.encode("utf-16-be").hex().encode()) for old, new in names.items())
    table = b"1 begincodespacerange <00> <ff> endcodespacerange %d beginbfchar %b endbfchar" % (len(names), pairs)
    font = b"/ToUnicode 9 0 R >>\nendobj\n9 0 obj\n<< /Length %d >>\nstream\n%b\nendstream" % (len(table), table)
    # PDFium finds the objects again, though they have moved.
    return documents.pdf(lines).replace(b"/Encoding /WinAnsiEncoding >>", font)


def test_one_shape_that_is_named_as_two_letters_reads_as_it_is_shown(read):
    *lines, note = read("a.pdf", with_letters({"x": "𝑥𝑥", "y": "𝑦"}, "x = yy"))[1:]
    assert lines == ["𝑥 = 𝑦𝑦"]
    assert "has equations" in note
    assert read("a.pdf", with_letters({"a": "م", "b": "لا", "c": "س"}, "abc"))[1:] == ["سلام"]


def test_a_font_that_names_the_arabic_stretching_stroke_as_a_letter_is_told(read):
    assert "may be wrong" in read("a.pdf", with_letters({"a": "م", "b": "و"}, "abbba abbba abbbba"))[-1]
