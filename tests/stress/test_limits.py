"""Under each abuse the server answers or refuses, serves other callers, and stays within the chart's memory limit."""

import os
import resource
import socket
import struct
from collections import Counter
from contextlib import ExitStack, contextmanager

import orjson
import pytest

from tests.stress.every_tool import attempt, reads, zipped
from tests.stress.rig import (
    CHART_MEMORY,
    MIB,
    Connection,
    call_body,
    children,
    descriptors,
    in_parallel,
    leftovers,
    linux_only,
    memory,
    repeating,
    report,
    request_bytes,
)
from tests.support import STRESS, Server, make_files, wait_until

pytestmark = linux_only

MAX_REQUEST_BYTES = 32 * MIB
BUSY = ("busy", "TOOL_TIMEOUT_SECONDS")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Server(tmp_path_factory.mktemp("limits"), HISTORY_MAX_BYTES=256 * MIB) as server:
        yield server
        with Connection(server) as connection:
            for name in set(os.listdir(server.base)) - {".fsmcp", "sessions"}:
                connection.call("delete_file", path=name, recursive=True)
        assert "Traceback" not in server.log


@contextmanager
def bearing_it(server, *, most=CHART_MEMORY):
    """Meanwhile another caller reads and writes, and the memory of the server and its children is watched."""
    pid, served, helpers = server.process.pid, [], [0]
    with open(f"/proc/{pid}/clear_refs", "w") as peak:
        peak.write("5")

    with Connection(server, "bystander") as bystander:

        def look():
            helpers.append(sum(memory(child, "VmHWM") for child in children(pid)))
            assert bystander.send("GET", "/health")[0] == 200
            bystander.call("write_file", path="note", content="still here")
            served.append(bystander.call("read_file", path="note"))

        look()
        idle, start = descriptors(server), memory(pid)
        with repeating(look, 0.2):
            yield
        peak = memory(pid, "VmHWM") + max(helpers)
        report(start_megabytes=start // MIB, peak_megabytes=peak // MIB, bystander_served=len(served))
        assert set(served) == {"still here"}
        assert peak < min(CHART_MEMORY, start + most)
        wait_until(lambda: descriptors(server) <= idle + 6 and not leftovers(server.base))


def flood(server, workspace, bodies):
    """All at once. Each must be answered, or refused as busy. Returns how many were answered."""

    def send(body):
        with Connection(server, workspace) as connection:
            status, reply = connection.send("POST", "/jsonrpc", body)
        if status == 200 and not orjson.loads(reply)["result"]["isError"]:
            return True
        assert any(word in reply.decode() for word in BUSY), reply[:500]
        return False

    answered = sum(in_parallel(send, bodies))
    assert answered
    report(sent=len(bodies), answered=answered)
    return answered


@pytest.mark.parametrize("character", ["x", "😀"] if STRESS else ["😀"])
def test_many_of_the_largest_writes_at_once(server, character):
    # One wide character makes Python hold the whole text at four bytes each.
    body = call_body("write_file", path="large", content=character + "x" * (MAX_REQUEST_BYTES - 200))
    with bearing_it(server):
        flood(server, "writes", [body] * (64 if STRESS else 6))
    assert (server.base / "writes/large").stat().st_size == MAX_REQUEST_BYTES - 200 + len(character.encode())


def test_many_of_the_largest_reads_and_edits_at_once(server):
    files = {"text": "😀" + "a line\n" * (8 * MIB // 7 - 1), "image.png": bytes(16 * MIB)}
    make_files(server.base / "reads", files | {"editable": "😀 start\n" + "a line\n" * (32 * MIB // 7 - 2)})
    bodies = [
        call_body("read_file", path="text"),
        call_body("read_media_file", path="image.png"),
        call_body("read_file", path="text", head=500_000, lineNumbers=True),
        call_body("edit_file", path="editable", edits=[{"oldText": "start", "newText": "start"[::-1]}], dryRun=True),
    ]
    with bearing_it(server):
        flood(server, "reads", bodies * (25 if STRESS else 2))


def test_large_writes_reads_and_conversions_together(server):
    bomb = zipped({"[Content_Types].xml": "<a>" * MIB, "word/document.xml": "<a>" * MIB})
    make_files(server.base / "mixed", {"text": "😀" + "a line\n" * (8 * MIB // 7 - 1), "bomb.docx": bomb})
    bodies = [
        call_body("write_file", path="large", content="😀" + "x" * (MAX_REQUEST_BYTES - 200)),
        call_body("read_file", path="text"),
        call_body("read_multiple_files", paths=["bomb.docx", "text"]),
    ]
    with bearing_it(server):
        flood(server, "mixed", bodies * (25 if STRESS else 1))


def test_a_request_over_the_limit_is_refused_before_it_is_read(server):
    with bearing_it(server, most=50 * MIB), Connection(server) as connection:
        assert connection.send("POST", "/jsonrpc", length=MAX_REQUEST_BYTES + 1)[0] == 413
    with Connection(server) as connection:
        assert connection.send("PUT", "/files/huge", length=2**31 + 1)[0] == 413


def stalled(server, stack, data):
    """A client that sends this much and then neither sends nor reads. It ends with a reset."""
    client = stack.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.settimeout(60)
    client.connect(("127.0.0.1", server.port))
    client.sendall(data)
    return client


STALLS = {
    "nothing": b"",
    "half of the headers": b"POST /mcp HTTP/1.1\r\nhost: 127.0",
    "half of a body": request_bytes("POST", "/jsonrpc", b" " * 100_000, 200_000),
    "none of a large body": request_bytes("POST", "/jsonrpc", b"{", MAX_REQUEST_BYTES),
    "half of an upload": request_bytes("PUT", "/files/slow/upload", bytes(500_000), MIB),
    "an unread download": request_bytes("GET", "/files/slow/large"),
    "an unread reply": request_bytes("POST", "/jsonrpc", call_body("read_file", path="slow/large")),
}


@pytest.mark.parametrize("stall", STALLS)
def test_clients_that_stall_and_then_vanish(server, stall):
    make_files(server.base, {"slow/large": "a line\n" * MIB})
    with bearing_it(server), ExitStack() as stack:
        clients = [stalled(server, stack, STALLS[stall]) for _ in range(1000 if STRESS else 50)]
        if "download" in stall:
            assert all(client.recv(12) == b"HTTP/1.1 200" for client in clients)
        if "upload" in stall:
            wait_until(lambda: len(leftovers(server.base)) >= len(clients))
        with Connection(server) as connection:
            for _ in range(200 if STRESS else 20):
                assert connection.call("read_file", path="slow/large", head=1) == "a line\n"
            assert connection.send("PUT", "/files/slow/other", b"whole")[0] < 300
            assert connection.send("GET", "/files/slow/other") == (200, b"whole")
    assert not (server.base / "slow/upload").exists()
    with Connection(server) as connection:
        assert len(connection.call("read_file", path="slow/large")) == 7 * MIB


@pytest.mark.skipif(not STRESS, reason="it waits out the server's 30 seconds; make stress runs it")
def test_clients_that_stall_for_good_are_let_go(server):
    make_files(server.base, {"slow/large": "a line\n" * MIB})
    with ExitStack() as stack:
        clients = {name: stalled(server, stack, STALLS[name]) for name in STALLS if name != "nothing"}
        with bearing_it(server):
            for name in ("half of a body", "none of a large body", "half of an upload"):
                assert clients[name].recv(12) == b"HTTP/1.1 408"
        held = f"/proc/{server.process.pid}/fd"
        wait_until(lambda: not any(os.path.realpath(f"{held}/{fd}").endswith("slow/large") for fd in os.listdir(held)))


def test_deep_and_wide_json(server):
    def content(value):
        return call_body("write_file", path="json", content=None).replace(b"null", value)

    size = MAX_REQUEST_BYTES - 1000 if STRESS else 2 * MIB
    refused = [
        b"[" * size,
        b'{"a":' * (size // 5),
        b"[" * 100_000 + b"]" * 100_000,
        content(b"[" * 900 + b"]" * 900),
        content(b"[" + b"[]," * (size // 3) + b"1]"),
        content(b"[" + b'"",' * (size // 3) + b"1]"),
        content(b"9" * size),
        call_body("read_multiple_files", paths="[" * size),
        call_body("read_multiple_files", paths="[" + "[]," * (size // 3) + "1]"),
        call_body("edit_file", path="json", edits=[{}] * 90_000),
    ]

    def send(body):
        with Connection(server, "json") as connection:
            status, reply = connection.send("POST", "/jsonrpc", body)
        assert status in (400, 503) or b"Error: " in reply, reply[:300]
        assert b"fault in the server" not in reply
        assert len(reply) < 10_000

    with bearing_it(server):
        in_parallel(send, refused * (4 if STRESS else 1))
    assert not (server.base / "json/json").exists()


def test_json_that_grows_when_it_is_written_out(server):
    nested = [0] * 190_000
    for _ in range(200):
        nested = [nested]
    body = call_body("write_file", path="json", content=nested)

    def send(_):
        with Connection(server, "growing") as connection:
            status, reply = connection.send("POST", "/jsonrpc", body)
        assert status in (200, 503)
        assert b"fault in the server" not in reply

    with bearing_it(server, most=400 * MIB):
        in_parallel(send, range(40 if STRESS else 6))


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

    def send(call):
        with Connection(server, "patterns") as connection:
            succeeded, text = connection.attempt(call[0], **call[1])
        assert "TOOL_TIMEOUT_SECONDS" not in text, call
        assert succeeded or "pattern" in text.lower() or "regex" in text.lower() or "expression" in text, text
        return succeeded

    with bearing_it(server):
        assert set(in_parallel(send, calls * (4 if STRESS else 1))) == {True, False}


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
            assert connection.call("search_content", query="the text", regex=regex).endswith("xthe text")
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
