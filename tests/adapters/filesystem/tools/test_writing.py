import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import b64, make_files, need, snapshot


def edit(old, new, **options):
    return {"oldText": old, "newText": new} | options


def test_a_write_makes_its_parents(agent, folder):
    agent.call("write_file", path="out/2027/q1/report.md", content="é" * 110_000)
    assert (folder / "out/2027/q1/report.md").read_bytes() == "é".encode() * 110_000


@pytest.mark.parametrize("mode", [0o755, 0o600])
def test_the_mode_survives_a_write_and_an_edit(agent, folder, mode):
    make_files(folder, {"f": "a"})
    (folder / "f").chmod(mode)
    agent.call("write_file", path="f", content="b")
    agent.call("edit_file", path="f", edits=[edit("b", "c")])
    assert snapshot(folder) == {"f": (0o100000 | mode, b"c")}


def test_create_never_replaces_even_in_a_race(agent, folder):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: agent.reply("write_file", path="f", content=n, mode="create"), range(16)))
    (winner,) = [n for n, reply in enumerate(replies) if not reply["result"]["isError"]]
    assert (folder / "f").read_text() == str(winner)


@pytest.mark.parametrize(
    ("codec", "bom"), [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-be", "\ufeff"), ("cp1252", "")]
)
def test_an_append_is_in_the_files_own_encoding(agent, folder, codec, bom):
    make_files(folder, {"f": f"{bom}Café;5€\r\n".encode(codec)})
    agent.call("write_file", path="f", content="Thé;3€\r\n", mode="append")
    assert (folder / "f").read_bytes() == f"{bom}Café;5€\r\nThé;3€\r\n".encode(codec)


def test_concurrent_appends_to_a_new_file_all_land(agent, folder):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: agent.call("write_file", path="log", content=f"{n}\n", mode="append"), range(60)))
    assert sorted(map(int, (folder / "log").read_text().split())) == list(range(60))


def test_content_can_be_bytes_another_codec_or_an_object(agent, folder):
    agent.call("write_file", path="a", content=b64(b"\0\xff"), encoding="base64")
    agent.call("write_file", path="a", content=b64(b"\1"), encoding="base64", mode="append")
    agent.call("write_file", path="b", content="é", encoding="cp1252")
    agent.call("write_file", path="c", content={"a": [1, None]})
    assert (folder / "a").read_bytes() == b"\0\xff\1"
    assert (folder / "b").read_bytes() == b"\xe9"
    assert json.loads((folder / "c").read_text()) == {"a": [1, None]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"path": "new/f", "content": "!", "encoding": "base64"}, "base64"),
        ({"path": "new/f", "content": "😀", "encoding": "cp1252"}, "cannot be written in cp1252"),
        ({"path": "old", "content": "😀", "mode": "append"}, "cannot be written in cp1252"),
        ({"path": "binary", "content": "x", "mode": "append"}, "binary"),
        ({"path": "old/f", "content": ""}, "not a folder"),
        ({"path": "new/", "content": ""}, "names a folder"),
        ({"path": ".", "content": ""}, "directory"),
        ({"path": "new/" + "n" * 256, "content": ""}, "too long"),
        ({"path": "a\0b", "content": ""}, "NUL"),
        ({"path": "new/a.docx", "content": "text"}, "DOCX"),
        ({"path": "old"}, "content is required"),
        ({"path": "old", "content": "", "mode": "insert"}, "mode"),
    ],
)
def test_a_failed_write_names_its_cause_and_changes_nothing(agent, folder, arguments, cause):
    make_files(folder, {"old": "Café;5€\r\n".encode("cp1252"), "binary": b"\0"})
    before = snapshot(folder)
    assert cause in agent.error("write_file", **arguments)
    assert snapshot(folder) == before


def test_a_name_means_its_one_unicode_twin(agent, folder):
    make_files(folder, {"cafe\u0301/cafe\u0301.txt": "old"})
    assert agent.call("read_file", path="caf\u00e9/caf\u00e9.txt") == "old"
    agent.call("write_file", path="caf\u00e9/caf\u00e9.txt", content="new")
    assert [content for _, content in snapshot(folder).values()] == [None, b"new"]


def test_a_write_goes_through_a_link_that_stays_inside(agent, folder):
    make_files(folder, {"real": "old"})
    (folder / "link").symlink_to("real")
    agent.call("write_file", path="link", content="new")
    assert (os.readlink(folder / "link"), (folder / "real").read_text()) == ("real", "new")


def test_making_a_folder_twice_is_fine_but_not_over_a_file(agent, folder):
    make_files(folder, {"f": ""})
    agent.call("create_directory", path="a/b")
    assert "already exists" in agent.call("create_directory", path="a/b")
    assert (folder / "a/b").is_dir()
    assert "is a file" in agent.error("create_directory", path="f")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("pid=X;", "X", r"$$ $& \1", r"pid=$$ $& \1;"),
        ("a\r\nb\nc\r\n", "a", "z", "z\r\nb\nc\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", "a\r\nB\nc\r\n"),
        ("a\r\nb\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("a\r\nb\n", "a\r\n", "a\n", "a\nb\n"),
        ("cafe\u0301 e\u0301", "caf\u00e9", "bar", "bar e\u0301"),
        ("a\rb\r", "a\nb", "x\ny", "x\ry\r"),
        ("if x:\n    a()\n    b()\n", "a()\nb()", "c()\nd()", "if x:\n    c()\n    d()\n"),
        ("if x:\r\n    a()  \r\n    b()\r\n", "a()\nb()\n", "if y:\n  c()\n", "if x:\r\n    if y:\r\n      c()\r\n"),
        (
            "{\n\tif a {\n\t\tb\n\t}\n}",
            "if a {\n  b\n}",
            "if a {\n  if c {\n    b\n  }\n}",
            "{\n\tif a {\n\t\tif c {\n\t\t\tb\n\t\t}\n\t}\n}",
        ),
        ("  a\n  b\n", "      a\n      b", "      c\n    d", "  c\nd\n"),
        ("if x:\n    a()\nb()\n", "if x:\na()", "if y:\nc()", "if y:\n    c()\nb()\n"),
        (
            "f:\n    if x: \n        a\n",
            "if x:\n        a",
            "if x:\n        a\n    b",
            "f:\n    if x:\n        a\n    b\n",
        ),
        ("f:\n\ta\n\tb\n", "  a\n  b", "  if y:\n    a\n  b", "f:\n\tif y:\n\t\ta\n\tb\n"),
        ("x\n  a\n  b\ny\n", "a\nb\n", "", "x\ny\n"),
        ("{\n\tx\n}", "    x", "    /**\n     */\n    if a\n        x", "{\n\t/**\n\t */\n\tif a\n\t\tx\n}"),
        ("f:\n    a\n    b\n", "a\n    b ", "    a\n    c", "f:\n    a\n    c\n"),
        ("    a:\n        x\n    y", "    a:\n       x\n    y", "    a:\n        z\n    y", "    a:\n        z\n    y"),
        pytest.param(" row\n" * 50_000 + " end", "row\n" * 400 + "end", "x", " row\n" * 49_600 + " x", id="repetitive"),
    ],
)
def test_an_edit_changes_only_what_it_names(agent, folder, before, old, new, after):
    make_files(folder, {"f": before})
    agent.call("edit_file", path="f", edits=[edit(old, new)])
    assert (folder / "f").read_bytes() == after.encode()


@pytest.mark.parametrize(
    ("codec", "bom"), [("cp1252", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")]
)
def test_an_edit_keeps_the_encoding(agent, folder, codec, bom):
    text = f"{bom}name;price\r\nCafé;5€\r\nTea;3€\r\n"
    make_files(folder, {"f": text.encode(codec)})
    agent.call("edit_file", path="f", edits=json.dumps([edit("Tea", "Chai"), edit("Café", "Thé")]))
    assert (folder / "f").read_bytes() == text.replace("Tea", "Chai").replace("Café", "Thé").encode(codec)


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ("n=1\nn=1\n", {"edits": [edit("n=1", "n=2")]}, "lines 1 and 2"),
        ("aaa", {"edits": [edit("aa", "b")]}, "2 places"),
        (" a\n b\n  a\n  b\n", {"edits": [edit("a\nb", "c", replaceAll=True)]}, "lines 1 and 3"),
        ("a", {"edits": [edit("", "b")]}, "empty"),
        ("x = 1\ntotal = 10\n", {"edits": [edit("total  = 10", "")]}, "2: total = 10"),
        ("a\nb\n", {"edits": [edit("a", "c"), edit("zzz", "")]}, "edit 2"),
        ("a", {"edits": [edit("a", "b")], "dry": True}, "dryRun"),
        ("a", {"edits": [{"olText": "a", "newText": "b"}]}, "oldText"),
        ("a", {"edits": [{"oldText": "a", "newText": None}]}, "newText is required"),
        ("a", {"edits": []}, "edits"),
        (b"a\0", {"edits": [edit("a", "b")]}, "binary"),
        (b"%PDF-1.4 a", {"edits": [edit("a", "b")]}, "PDF"),
        (b"\xff\xfea\0\0", {"edits": [edit("a", "b")]}, "not wholly valid"),
        (b"a caf\xe9", {"edits": [edit("a c", "😀")]}, "cannot be written"),
        ("a" * 300_000, {"edits": [edit("a", "b", replaceAll=True)]}, "250,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failed_edit_names_its_cause_and_changes_nothing(agent, folder, content, arguments, cause):
    make_files(folder, {"f": content})
    before = snapshot(folder)
    assert cause in agent.error("edit_file", path="f", **arguments)
    assert snapshot(folder) == before


@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_a_dry_run_gives_a_diff_that_patch_applies(agent, folder, bom):
    make_files(folder, {"my dir/f": bom + "n=1\r\n" + "same\r\n" * 20 + "n=1"})
    arguments = {"path": "my dir/f", "edits": edit("n=1", "n=2\nm=3", replaceAll=True)}
    result = agent.call("edit_file", dryRun=True, **arguments)
    subprocess.run([need("patch"), "-p0", "--fuzz=0", "--binary"], input=result.encode(), cwd=folder, check=True)
    assert (folder / "my dir/f").read_bytes() == (bom + "n=2\r\nm=3\r\n" + "same\r\n" * 20 + "n=2\r\nm=3").encode()


def test_concurrent_edits_of_one_file_all_land(agent, folder):
    make_files(folder, {"f": "".join(f"<{n}>\n" for n in range(100))})
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: agent.call("edit_file", path="f", edits=[edit(f"<{n}>", f"[{n}]")]), range(100)))
    assert (folder / "f").read_text() == "".join(f"[{n}]\n" for n in range(100))


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [("a\r\nb\nc\r\n", "\n", "\r\n", "a\r\nb\r\nc\r\n"), ("caf\u00e9 cafe\u0301", "caf\u00e9", "bar", "bar bar")],
)
def test_replacing_all_treats_every_spelling_alike(agent, folder, before, old, new, after):
    make_files(folder, {"f": before})
    agent.call("edit_file", path="f", edits=[edit(old, new, replaceAll=True)])
    assert (folder / "f").read_bytes() == after.encode()


def test_a_character_that_its_encoding_spells_in_two_ways_keeps_the_files_spelling(agent, folder):
    before = "名前,住所\r\n".encode("cp932") + b"\xfb\xfc" + "橋,東京\r\n".encode("cp932")
    make_files(folder, {"f": before})
    agent.call("edit_file", path="f", edits=[edit("東京", "大阪")], encoding="cp932")
    assert (folder / "f").read_bytes() == before.replace("東京".encode("cp932"), "大阪".encode("cp932"))


@pytest.mark.parametrize("tool", ["edit_file", "replace_in_files"])
def test_the_diff_of_one_character_in_a_huge_line_is_clipped_around_it(agent, folder, tool):
    make_files(folder, {"f": "a" * 800_000 + " price=1 " + "b" * 800_000})
    arguments = {"edit_file": edit("price=1", "price=2"), "replace_in_files": {"query": "=1", "replacement": "=2"}}
    result = agent.call(tool, path="f", **arguments[tool])
    assert len(result) < 5000
    assert "price=2" in result
    assert "clipped" in result
