"""Under inputs that are huge or explode the server answers or refuses, serves others, and stays within its memory."""

import os
from collections import Counter

import pytest

from tests.stress.every_tool import attempt, reads, zipped
from tests.stress.rig import (
    MIB,
    Connection,
    in_parallel,
    linux_only,
    report,
)
from tests.stress.watch import BUSY, abused_server, bearing_it
from tests.support import STRESS, make_files

pytestmark = linux_only


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with abused_server(tmp_path_factory.mktemp("limits")) as server:
        yield server


EXPLOSIVE = [
    "{a,b}" * 190,
    "{1..999999999999}",
    "{1..999}{1..999}{1..999}",
    "{" * 490 + "a,b" + "}" * 490,
    "{a," * 240 + "}" * 240,
    "{,}" * 300,
    "{a..z}" * 150,
    "{" * 1000,
    "{0..9}{0..9}{0..9}" + "*a" * 480,
    "*a" * 400 + "b",
    "**/" * 300 + "x",
]


def test_patterns_that_explode(server):
    make_files(server.base / "patterns", {"a" * 250: "a" * 100_000, "a/" * 30 + "a": ""})
    calls = [("search_files", {"path": ".", "pattern": pattern}) for pattern in EXPLOSIVE]
    calls += [("tree", {"excludePatterns": [pattern] * 50}) for pattern in EXPLOSIVE]
    calls += [("search_content", {"query": query, "regex": True}) for query in ("(a+)+b", "((a{99}){99}){99}")]
    calls += [("search_content", {"query": rf"\pL{{{count}}}", "regex": True}) for count in (80, 400)]

    def send(call):
        with Connection(server, "patterns") as connection:
            succeeded, text = connection.attempt(call[0], **call[1])
        assert "TOOL_TIMEOUT_SECONDS" not in text, call
        assert succeeded or "pattern" in text.lower() or "regex" in text.lower() or "expression" in text, text
        return succeeded

    with bearing_it(server):
        assert set(in_parallel(send, calls * (4 if STRESS else 1))) == {True, False}


def test_nothing_large_is_kept_of_what_callers_sent(tmp_path):
    rules = "".join(f"{number}\n!x{number}\n" for number in range(2000))
    with abused_server(tmp_path) as server, bearing_it(server, most=120 * MIB), Connection(server, "w") as connection:
        for number in range(130 if STRESS else 25):
            make_files(server.base / "w", {f"{number}/.gitignore": f"{number}.log\n{rules}", f"{number}/7": "ignored"})
            assert "Skipped 1 entry" in connection.call("search_content", path=f"{number}", query="ignored")
            connection.call("search_content", path="0", query=rf"\pL{{60}}{number}", regex=True)
            _, refusal = connection.attempt("read_file", path="0/7", encoding=f"{number:x<6000000}")
            assert "not a text encoding" in refusal


def test_a_call_that_fails_lets_go_of_what_it_held(tmp_path):
    make_files(tmp_path / "w", {"large.txt": "some text\n" * MIB})
    with abused_server(tmp_path) as server, bearing_it(server, most=45 * MIB), Connection(server, "w") as connection:
        for _ in range(15):
            edits = [{"oldText": "text", "newText": "other"}]
            assert not connection.attempt("edit_file", path="large.txt", edits=edits)[0]


def test_a_file_of_one_huge_line(server):
    make_files(server.base / "line", {"pack.zip": zipped({"a": "a"})})
    with open(server.base / "line/huge.txt", "wb") as file:
        file.writelines(b"x" * MIB for _ in range(1024 if STRESS else 64))
        file.write(b"the text")
    with bearing_it(server, most=100 * MIB), Connection(server, "line") as connection:
        for arguments in ({}, {"head": 1}, {"tail": 1}, {"offset": 1, "limit": 1, "lineNumbers": True}):
            succeeded, text = connection.attempt("read_file", path="huge.txt", **arguments)
            assert not succeeded
            assert "search_content" in text
        assert "no line 2" in connection.call("read_file", path="huge.txt", offset=2)
        assert "lines: 1" in connection.call("get_file_info", path="huge.txt")
        for regex in (False, True):
            found = connection.call("search_content", query="the text", regex=regex)
            assert found.partition("\n")[0].endswith("xthe text")
        edit = connection.attempt("edit_file", path="huge.txt", edits=[{"oldText": "text", "newText": "end"}])
        replace = connection.attempt("replace_in_files", query="the text", replacement="the end")
        assert all(not succeeded and "edited up to" in text for succeeded, text in (edit, replace))
        connection.call("write_file", path="huge.txt", content="\nmore", mode="append")
        connection.call("undo_change")
        assert connection.send("GET", "/files/huge.txt", range="bytes=-8") == (206, b"the text")
        connection.call("delete_file", path="huge.txt")


def test_a_folder_of_very_many_entries(server):
    count, folder = 1_000_000 if STRESS else 20_000, server.base / "many/folder"
    make_files(folder.parent, {f"folder/seed{number}": "" for number in range(count // 50_000 + 1)})
    for number in range(count):
        # Links, which are much quicker to make than files. One file can have some 65,000.
        os.link(folder / f"seed{number // 50_000}", folder / f"an entry with a name of some length {number:07}.txt")
    calls = [call for call in reads("folder") if call[0] not in ("GET", "resources/read", "resources/list")]
    calls += [("read_file", {"path": "folder/é"}), ("list_directory_with_sizes", {"path": "folder", "sortBy": "size"})]
    answers = Counter()

    def send(call):
        with Connection(server, "many") as connection:
            succeeded, text = attempt(connection, *call)
        assert succeeded or any(word in text for word in (*BUSY, "directory", "not found")), text
        answers["answered" if not any(word in text for word in BUSY) else "refused"] += 1

    with bearing_it(server), Connection(server, "many") as connection:
        page = connection.call("list_directory", path="folder", offset=count - 1, limit=1)
        assert page.startswith(f"[FILE] an entry with a name of some length {count - 1:07}.txt")
        in_parallel(send, calls * (3 if STRESS else 1))
        connection.call("delete_file", path="folder", recursive=True)
        assert not folder.exists()
    report(**answers)


def test_a_history_of_very_large_changes_is_read_a_piece_at_a_time(server):
    path = "/".join(f"{number:03}{'n' * 57}" for number in range(250))
    with bearing_it(server, most=100 * MIB), Connection(server, "records") as connection:
        for number in range(rounds := 100 if STRESS else 10):
            connection.call("write_file", path=f"{number}/{path}", content="")
        listed = connection.call("list_changes").splitlines()
        assert [line.split("  ")[4].partition("/")[0] for line in listed] == [*map(str, reversed(range(rounds)))]
        connection.call("undo_change", path="0")
        assert not (server.base / "records/0").exists()
