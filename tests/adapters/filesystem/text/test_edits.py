"""Edits whose oldText is nearly, but not quite, what the file has."""

import pytest

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.edits import apply_edit
from fsmcp.adapters.filesystem.text.revision import Revision


def edit(text, old, new, *, replace_all=False):
    revision = Revision(text.encode())
    note = apply_edit(revision, old.encode(), new.encode(), replace_all=replace_all)
    return revision.content.decode(), note


def refusal(text, old, new="new", **options):
    with pytest.raises(FileError) as caught:
        edit(text, old, new, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "old", "new", "result", "named"),
    [
        ("the buyer’s risk", "buyer's risk", "buyer's cost", "the buyer’s cost", "U+2019"),
        ("– say “yes” now", 'say "yes"', 'say "no"', "– say “no” now", "U+201C"),
        ("pages 3–5 — all", "3-5 - all", "3-6 - most", "pages 3–6 — most", "U+2013"),
        ("pay 5\xa0000\u202f€", "pay 5 000 €", "pay 6 000 € net", "pay 6\xa0000\u202f€ net", "NO-BREAK SPACE"),
        ("\u200bco\xadop\u200b one\u200b", "coop one", "coop two", "\u200bco\xadop\u200b two\u200b", "SOFT HYPHEN"),
        ("so… wait… ﬁne day", "wait... fine day", "wait... fine night", "so… wait… ﬁne night", "U+2026"),
        ("it's a", "it’s a", "it’s b", "it's b", "U+0027"),
        ("it’s\r\na\r\n", "it's\na\n", "it's\nb\nc\n", "it’s\r\nb\r\nc\r\n", "U+2019"),
        ("Zoe\u0308’s a", "Zoë's a", "Zoë's b", "Zoe\u0308’s b", "U+2019"),
    ],
)
def test_look_alikes_match_and_the_file_keeps_its_own(text, old, new, result, named):
    content, note = edit(text, old, new)
    assert content == result
    assert named in note


def test_an_exact_match_wins_and_replace_all_tells_what_it_left():
    assert edit("it’s it's", "it's", "x") == ("it’s x", None)
    content, note = edit("it’s it's it's", "it's", "x", replace_all=True)
    assert content == "it’s x x"
    assert "1 more place" in note


@pytest.mark.parametrize("replace_all", [False, True])
def test_look_alikes_in_several_places_are_named_and_not_guessed(replace_all):
    message = refusal("it’s\n…\nit‘s\n", "it's", replace_all=replace_all)
    assert "lines 1 and 3" in message
    assert "U+2019" in message


def test_punctuation_alone_matches_only_itself():
    assert "not found" in refusal("well-known", "—", ", ", replace_all=True)


@pytest.mark.parametrize(
    ("text", "old", "named"),
    [
        ("the p\u0430yment is due", "the payment is due", "CYRILLIC SMALL LETTER A"),
        ("\u0421ash is due", "Cash is due", "CYRILLIC CAPITAL LETTER ES"),
        ("wait—then go on", "wait--then go on", "EM DASH"),
        ("and so on… more", "and so on..", "ELLIPSIS"),
        ("name\tprice\n", "name price", "U+0009"),
        ("\tif a:\n\t\tsay(‘hi’)\n", "  if a:\n    say('hi')\n", "U+2018"),
    ],
)
def test_a_character_that_is_hard_to_see_is_named(text, old, named):
    assert named in refusal(text, old)


@pytest.mark.parametrize("clauses", [4, 30_000])
@pytest.mark.parametrize("sentence", ["The tenant pays within {} days of each invoice.", "{} días tiene el inquilino."])
def test_one_wrong_number_in_a_long_line_offers_its_sentence(clauses, sentence):
    filler = "".join(f"Clause {number} binds the tenant within the terms of this lease. " for number in range(clauses))
    message = refusal(f"The tenant.\n{filler}{sentence.format(30)} {filler}\nDays\n", sentence.format(45))
    assert "line 2" in message
    assert sentence.format(30) in message
    assert len(message) < 1000


def test_a_long_quote_is_shown_where_it_goes_wrong():
    line = " ".join(f"word{number}" for number in range(3000))
    assert "word2499 word2500 word2501" in refusal(f"title\n{line}\n", line.replace("word2500", "word9"))


def test_a_look_alike_is_placed_far_into_a_text_that_has_many():
    text = "“so”\u200b… é’\n" * 30_000
    assert edit(text + "it’s 30\n" + text, "it's 30", "it's 45")[0] == text + "it’s 45\n" + text
