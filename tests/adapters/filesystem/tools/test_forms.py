"""A file keeps its encoding, byte order mark and line ends."""

import pytest

from tests.support import make_files

TEXT = "name;price\nCafé;5€\nCrème brûlée;3€\n"
MIB = 2**20


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=repr)
@pytest.mark.parametrize(
    ("codec", "bom"),
    [("utf-8", ""), ("cp1252", ""), *((codec, "\ufeff") for codec in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"))],
)
def test_an_overwrite_and_an_append_keep_the_form(agent, folder, codec, bom, end):
    def saved(text):
        return (bom + text.replace("\n", end)).encode(codec)

    make_files(folder, {"f.csv": saved(TEXT)})
    changed = agent.blocks("read_file", path="f.csv")[0].replace("5€", "6€")
    assert "had 3 lines" in agent.call("write_file", path="f.csv", content=changed)
    assert (folder / "f.csv").read_bytes() == saved(TEXT.replace("5€", "6€"))
    agent.call("write_file", path="f.csv", content=TEXT)
    agent.call("write_file", path="f.csv", content="Thé;1€\n", mode="append")
    agent.call("write_file", path="f.csv", content="3,4\r\n", mode="append")
    assert (folder / "f.csv").read_bytes() == saved(TEXT + "Thé;1€\n3,4\n")


def test_mixed_line_ends_leave_the_text_as_it_is_given(agent, folder):
    make_files(folder, {"f": "a\r\nb\n"})
    agent.call("write_file", path="f", content="c\nd\r\n")
    agent.call("write_file", path="f", content="e\n", mode="append")
    assert (folder / "f").read_bytes() == b"c\nd\r\ne\n"


def test_text_that_the_encoding_cannot_hold_overwrites_as_utf8_and_says_so(agent, folder):
    make_files(folder, {"f": TEXT.replace("\n", "\r\n").encode("cp1252")})
    assert "now UTF-8" in agent.call("write_file", path="f", content="😀\n")
    assert (folder / "f").read_bytes() == "😀\r\n".encode()


def test_with_an_encoding_exactly_the_given_text_is_written(agent, folder):
    make_files(folder, {"f": "a\r\n".encode("utf-16"), "g": "a\r\n"})
    agent.call("write_file", path="f", content="é\n", encoding="utf-8")
    agent.call("write_file", path="g", content="é\n", encoding="cp1252", mode="append")
    assert [(folder / name).read_bytes() for name in "fg"] == ["é\n".encode(), b"a\r\n\xe9\n"]


LARGE = {
    "one line": ("utf-8", "\n", lambda: "€" * MIB + "\n"),
    "a long first line": ("utf-8", "\r\n", lambda: "€" * MIB + "\r\nend\r\n"),
    "CR": ("utf-8", "\r", lambda: "€€\r" * MIB),
    "accents only in the middle": ("cp1252", "\n", lambda: "row\n" * MIB + TEXT + "row\n" * MIB),
    "accents only at the end": ("cp1252", "\n", lambda: "row\n" * MIB + TEXT),
    "UTF-16": ("utf-16-be", "\r\n", lambda: "\ufeff" + "\r\n" * MIB),
    "UTF-32": ("utf-32-le", "\r\n", lambda: "\ufeff" + "\r\n" * MIB),
    "too large to read whole": ("utf-8", "\r\n", lambda: "€€€€\r\n" * 5 * MIB),
}


@pytest.mark.parametrize("case", LARGE)
def test_a_large_file_keeps_its_form(agent, folder, case):
    codec, end, make = LARGE[case]
    before = make().encode(codec)
    make_files(folder, {"f": before})
    for line in ("tea", "thé"):
        agent.call("write_file", path="f", content=f"{line}\n", mode="append")
    assert (folder / "f").read_bytes()[len(before) :] == f"tea{end}thé{end}".encode(codec)
    make_files(folder, {"f": before})
    agent.call("write_file", path="f", content="thé\n")
    assert (folder / "f").read_bytes().decode(codec).removeprefix("\ufeff") == f"thé{end}"
