"""A file's encoding, byte order mark and line ends, as found and as given to new text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.encoding import UTF8, Encoding
from fsmcp.adapters.filesystem.text.form import HEAD_BYTES, SAMPLE_BYTES, Form, form_of, in_form, whole_in_form

WESTERN = Encoding("cp1252", guessed=True)


def in_blocks(data, size):
    return (data[start : start + size] for start in range(0, len(data), size))


@given(
    st.lists(st.sampled_from(["", "a", "é😀", "\u0a0d", "x" * HEAD_BYTES]), min_size=2, max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
    st.sampled_from([1, 3, 4097]),
)
def test_text_written_back_gives_the_same_bytes(lines, end, codec, size):
    data = ("\ufeff" + end.join(lines)).encode(codec)
    form = form_of(in_blocks(data, size))
    assert form == Form(Encoding(codec, "\ufeff".encode(codec)), end, len(lines) if lines[-1] else len(lines) - 1)
    for text in ("\n".join(lines), end.join(lines), "\ufeff" + "\r\n".join(lines)):
        assert whole_in_form(text, form) == (data, form.encoding)


@pytest.mark.parametrize(
    ("data", "form"),
    [
        (b"", Form(UTF8, None, 0)),
        (b"one", Form(UTF8, None, 1)),
        (b"a\r\nb\n", Form(UTF8, None, 2)),
        (b"10%\r99%\r\ndone\r\n", Form(UTF8, "\r\n", 2)),
        (b"x\n" * SAMPLE_BYTES + "it’s a café".encode("cp1252"), Form(WESTERN, "\n", SAMPLE_BYTES + 1)),
        ("語".encode() * SAMPLE_BYTES, Form(UTF8, None, 1)),
        (b"\x89PNG\r\n\0", None),
    ],
    ids=range(7),
)
def test_the_form_of_a_file_with_no_mark(data, form):
    assert form_of(in_blocks(data, 65536)) == form


def test_a_named_encoding_counts_unless_there_is_a_mark():
    assert form_of(["a\r\n".encode("utf-16-be")], "utf-16-be") == Form(Encoding("utf-16-be"), "\r\n", 1)
    assert form_of(["a".encode("utf-8-sig")], "cp1252").encoding == Encoding("utf-8", b"\xef\xbb\xbf")


def test_an_addition_takes_uniform_line_ends_and_no_mark():
    assert in_form("3,4\n", form_of([b"\xef\xbb\xbf1,2\r\n"])) == b"3,4\r\n"
    assert in_form("c\r\nd\n", form_of([b"a\nb\r\n"])) == b"c\r\nd\n"


@pytest.mark.parametrize(("codec", "text"), [("cp1252", "ż"), ("euc_jp", "¥"), ("cp932", "£")])
def test_text_that_the_encoding_cannot_hold_is_not_appended_but_overwrites_as_utf8(codec, text):
    form = Form(Encoding(codec), "\r\n", 1)
    with pytest.raises(FileError, match=f"'{text}' cannot be written in {codec}"):
        in_form(f"a{text}\n", form)
    assert whole_in_form(f"{text}\n", form) == (f"{text}\r\n".encode(), UTF8)
