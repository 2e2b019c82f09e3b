import base64
import os

import pytest

from tests import documents
from tests.support import Server, make_files

CSV = "name;price\r\nCafé;5€\r\nTea;3€\r\n"
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
NUMBERS = "".join(f"line {number}\n" for number in range(1, 5001))


@pytest.mark.parametrize("tool", ["read_file", "read_text_file"])
@pytest.mark.parametrize("text", ["", "a\r\nb\nc", "\n\n", "naïve 😀\n", "form\ffeed\u2028x\n"])
def test_text_comes_back_exactly(agent, folder, tool, text):
    make_files(folder, {"f": text})
    assert agent.blocks(tool, path="f") == [text]


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_decides_the_encoding_and_is_dropped(agent, folder, codec):
    make_files(folder, {"f.csv": f"\ufeff{CSV}".encode(codec)})
    assert agent.blocks("read_file", path="f.csv") == [CSV]
    assert agent.blocks("read_file", path="f.csv", tail=1) == ["Tea;3€\r\n"]
    assert agent.blocks("read_file", path="f.csv", offset=2, limit=1) == ["Café;5€\r\n"]


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("cp1252", CSV),
        ("cp1252", "Müller;Straße 5;Köln\r\n"),
        ("cp1252", "x = 1\n" * 300_000 + "# it’s a café\n"),
        ("cp1251", "имя;цена\r\nЧай;300\r\nКофе;500\r\n"),
        ("cp932", "これは日本語のテキストファイルです。\n"),
        ("gb18030", "姓名,价格\r\n这是一个中文文件\r\n"),
    ],
    ids=lambda value: value[:8],
)
def test_a_guessed_encoding_is_told_in_a_last_block(agent, folder, codec, text):
    make_files(folder, {"f": text.encode(codec)})
    content, note = agent.blocks("read_file", path="f")
    assert content == text
    assert note.startswith("\n\n")
    assert "guess" in note


def test_utf8_with_a_bad_byte_is_told_and_can_be_read_and_edited_as_utf8(agent, folder):
    make_files(folder, {"log": "Müller 東京\n".encode() * 3 + b"cut \xe6\x9d\n"})
    assert "not UTF-8" in agent.blocks("read_file", path="log")[1]
    text, note = agent.blocks("read_file", path="log", encoding="utf-8")
    assert text == "Müller 東京\n" * 3 + "cut \ufffd\n"
    assert "not valid utf-8" in note
    edits = [{"oldText": "Müller", "newText": "Jörg", "replaceAll": True}]
    agent.call("edit_file", path="log", edits=edits, encoding="utf-8")
    agent.call("write_file", path="log", content="é", mode="append", encoding="utf-8")
    assert (folder / "log").read_bytes() == "Jörg 東京\n".encode() * 3 + b"cut \xe6\x9d\n" + "é".encode()


def test_a_guess_can_be_overridden(agent, folder):
    make_files(folder, {"f": "Größe\n".encode("cp437"), "wide": "ab\n".encode("utf-16-le")})
    assert agent.blocks("read_file", path="f", encoding="cp437") == ["Größe\n"]
    assert "not valid utf-8" in agent.call("read_file", path="f", encoding="utf-8")
    assert "utf-16-le" in agent.error("read_file", path="wide")
    assert agent.call("read_file", path="wide", encoding="UTF-16") == "ab\n"


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13", "punycode", "a\0", "utf-8" + " " * 40 + "junk"])
def test_what_is_no_text_encoding_is_refused(agent, folder, name):
    make_files(folder, {"f": "x"})
    assert "not a text encoding" in agent.error("read_file", path="f", encoding=name)


@pytest.mark.parametrize(
    ("arguments", "numbers"),
    [
        ({"offset": 1000, "limit": 41}, range(1000, 1041)),
        ({"head": "1"}, [1]),
        ({"head": 2, "tail": None}, [1, 2]),
        ({"tail": 3000}, range(2001, 5001)),
        ({"offset": 4999}, [4999, 5000]),
        ({"limit": 2}, [1, 2]),
        ({"head": 0}, []),
        ({"tail": 0}, []),
        ({"limit": 0}, []),
    ],
)
def test_ranges_give_those_lines(agent, folder, arguments, numbers):
    make_files(folder, {"f": NUMBERS})
    assert agent.blocks("read_file", path="f", **arguments) == ["".join(f"line {n}\n" for n in numbers)]
    assert agent.call("read_file", path="f", lineNumbers="true", **arguments) == "".join(
        f"{n}\tline {n}\n" for n in numbers
    )


@pytest.mark.parametrize(
    "arguments", [{"head": -1}, {"tail": -1}, {"head": 1, "tail": 1}, {"head": 1.5}, {"head": 10**19}]
)
def test_a_senseless_range_is_refused(agent, folder, arguments):
    make_files(folder, {"f": NUMBERS})
    assert "Bad arguments" in agent.error("read_file", path="f", **arguments)


def test_an_offset_past_the_end_says_where_the_end_is(agent, folder):
    make_files(folder, {"f": "a\nb"})
    assert "the last is 2" in agent.call("read_file", path="f", offset=9)


def test_a_huge_log_is_refused_whole_but_can_be_paged_and_searched(agent, folder):
    with open(folder / "big.log", "wb") as log:
        for _ in range(200):
            log.write(b"x" * 1023 + b"\n" + (b"y" * 1023 + b"\n") * 1023)
        log.write(b"the end\n")
    error = agent.error("read_file", path="big.log")
    assert "200.00 MB" in error
    assert "offset" in error
    assert agent.call("read_file", path="big.log", tail=1) == "the end\n"
    assert agent.call("read_file", path="big.log", offset=204_801) == "the end\n"
    assert agent.call("search_content", query="the end") == "big.log:204801:the end"
    assert "8,192 lines fit" in agent.error("read_file", path="big.log", head=100_000)
    (folder / "big.log").unlink()


def test_no_result_is_larger_than_the_limit(tmp_path):
    make_files(tmp_path, {f"folder/file-{n:04}.txt": "match " * 50 + "\n" for n in range(300)} | {"line": "x" * 5000})
    with Server(tmp_path, MAX_READ_BYTES=2000) as server:
        agent = server.session()
        assert "One line alone" in agent.error("read_file", path="line", head=1)
        assert "One line alone" in agent.error("read_file", path="line", tail=1)
        for tool, arguments in {
            "list_directory": {"path": "folder"},
            "tree": {},
            "directory_tree": {"path": "."},
            "search_files": {"path": ".", "pattern": "*.txt"},
            "search_content": {"query": "match"},
            "replace_in_files": {"query": "match", "replacement": "m", "dryRun": True},
        }.items():
            text, note = agent.blocks(tool, **arguments)
            assert 0 < len(text) <= 2100, tool
            assert note.startswith("\n\n")
        both = agent.call("read_multiple_files", paths=[f"folder/file-{n:04}.txt" for n in range(8)])
        assert both.count("match " * 50) == 6
        assert both.count("does not fit") == 2


def test_an_image_points_to_the_media_tool(agent, folder):
    documents.scan("Total").save(folder / "a.png")
    # Whether or not OCR has its language data.
    assert "read_media_file" in str(agent.reply("read_file", path="a.png")["result"]["content"])


def test_audio_comes_back_as_its_own_kind_of_block(agent, folder):
    make_files(folder, {"a.mp3": b"ID3\4\0\0"})
    assert agent.blocks("read_media_file", path="a.mp3") == [
        {"type": "audio", "mimeType": "audio/mpeg", "data": base64.b64encode(b"ID3\4\0\0").decode()}
    ]


def test_any_other_file_is_an_embedded_resource(agent, folder):
    make_files(folder, {"a b.bin": b"\0\1", "big.png": bytes(16 * 2**20 + 1)})
    resource = {"uri": "file:///a%20b.bin", "mimeType": "application/octet-stream", "blob": "AAE="}
    assert agent.blocks("read_media_file", path="a b.bin") == [{"type": "resource", "resource": resource}]
    assert "16.00 MB" in agent.error("read_media_file", path="big.png")


def test_one_failure_does_not_stop_a_read_of_several(agent, folder):
    make_files(folder, {"a": "first", "b": "second"})
    first, missing, outside, second = agent.call("read_multiple_files", paths='["a","x","../a","b"]').split("\n---\n")
    assert (first, second) == ("a:\nfirst\n", "b:\nsecond\n")
    assert "not found" in missing
    assert "denied" in outside


def test_a_missing_name_suggests_close_ones(agent, folder):
    make_files(folder, {"docs/README.md": ""})
    assert "Did you mean docs/README.md?" in agent.error("read_file", path="docs/readme.md")
    assert "Did you mean docs/README.md?" in agent.error("read_file", path="doc/README.md")


def test_a_folder_is_not_read_as_a_file(agent, folder):
    make_files(folder, {"d/f": ""})
    assert "list_directory" in agent.error("read_file", path="d")
    assert "not a folder" in agent.error("read_file", path="d/f/g")


def test_file_info_describes_text_and_folders(agent, folder):
    make_files(folder, {"d/a.csv": CSV.encode("cp1252"), "d/e/b.png": PNG})
    (folder / "d/a.csv").chmod(0o640)
    os.utime(folder / "d/a.csv", (0, 86400))

    def facts(path):
        return dict(line.split(": ") for line in agent.call("get_file_info", path=path).splitlines())

    expected = {"size": "29", "isFile": "true", "isDirectory": "false", "permissions": "640", "mimeType": "text/csv"}
    expected |= {"encoding": "cp1252 (guessed)", "lines": "3", "modified": "1970-01-02T00:00:00.000Z"}
    assert facts("d/a.csv").items() >= expected.items()
    assert "lines" not in facts("d/e/b.png")
    assert facts("d").items() >= {"isDirectory": "true", "size": str(29 + len(PNG)), "files": "2"}.items()


def test_a_range_that_is_utf8_by_chance_is_read_as_its_file_is(agent, folder):
    make_files(folder, {"f": "专业,学校\n计算机科学,北京大学\n历史,复旦大学\n".encode("gbk")})
    assert agent.blocks("read_file", path="f", head=1)[0] == "专业,学校\n"
