"""Under many, large or stalled requests the server answers or refuses, serves others, and stays within its memory."""

import io
import os
import random
import socket
import struct
from contextlib import ExitStack

import orjson
import pytest
from PIL import Image

from tests import documents
from tests.stress.rig import (
    MIB,
    Connection,
    call_body,
    in_parallel,
    leftovers,
    linux_only,
    report,
    request_bytes,
)
from tests.stress.watch import BUSY, abused_server, bearing_it
from tests.support import STRESS, make_files, wait_until

pytestmark = linux_only

MAX_REQUEST_BYTES = 32 * MIB


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with abused_server(tmp_path_factory.mktemp("floods")) as server:
        yield server


def flood(server, workspace, bodies):
    """All at once. Each must be answered, or refused as busy. Returns each reply's blocks, or None if refused."""

    def send(body):
        with Connection(server, workspace) as connection:
            status, reply = connection.send("POST", "/jsonrpc", body)
        if status == 200 and not (result := orjson.loads(reply)["result"])["isError"]:
            # Only how each begins, or the test would hold every reply at once.
            return [block.get("text", block["type"])[:300] for block in result["content"]]
        assert any(word in reply.decode() for word in BUSY), reply[:500]
        return None

    replies = in_parallel(send, bodies)
    assert any(replies)
    report(sent=len(bodies), answered=sum(map(bool, replies)))
    return replies


def noise(side):
    """A PNG that does not compress."""
    image, output = Image.frombytes("RGB", (side, side), random.Random(side).randbytes(3 * side**2)), io.BytesIO()
    image.save(output, "PNG", compress_level=0)
    return output.getvalue()


def contracts(paragraphs, count):
    """Long Word files. Each has its own first line, so that none is answered from the cache."""
    parts = documents.parts(documents.report())
    head, body, _ = parts["word/document.xml"].partition(b"<w:body>")
    style = b'<w:rPr><w:rFonts w:ascii="Arial" w:hAnsi="Arial"/><w:b w:val="%d"/><w:sz w:val="18"/></w:rPr>'
    runs = b"".join(b"<w:r>%b<w:t>some words of a clause</w:t></w:r>" % (style % (n % 2)) for n in range(6))
    rest = b"<w:p>%b</w:p>" % runs * paragraphs + b"</w:body></w:document>"
    for number in range(count):
        title = b"<w:p><w:r><w:t>Contract %d.</w:t></w:r></w:p>" % number
        yield documents.package(parts | {"word/document.xml": head + body + title + rest})


@pytest.mark.parametrize("character", ["x", "😀"] if STRESS else ["😀"])
def test_many_of_the_largest_writes_at_once(server, character):
    # One wide character makes Python hold the whole text at four bytes each.
    body = call_body("write_file", path="large", content=character + "x" * (MAX_REQUEST_BYTES - 200))
    with bearing_it(server):
        flood(server, "writes", [body] * (64 if STRESS else 6))
    assert (server.base / "writes/large").stat().st_size == MAX_REQUEST_BYTES - 200 + len(character.encode())


def test_many_of_the_largest_reads_and_edits_at_once(server):
    files = {"text": "😀" + "a line\n" * (8 * MIB // 7 - 1), "image.png": noise(2360)}
    make_files(server.base / "reads", files | {"editable": "😀 start\n" + "a line\n" * (32 * MIB // 7 - 2)})
    bodies = [
        call_body("read_file", path="text"),
        call_body("read_media_file", path="image.png"),
        call_body("read_file", path="text", head=500_000, lineNumbers=True),
        call_body("edit_file", path="editable", edits=[{"oldText": "start", "newText": "start"[::-1]}], dryRun=True),
    ]
    with bearing_it(server):
        replies = flood(server, "reads", bodies * (25 if STRESS else 2))
    assert any("image" in blocks for blocks in replies[1::4] if blocks)


def flood_with_conversions(server, workspace, paragraphs, others):
    """Returns the most memory that the workers held."""
    files = {f"{number}.docx": data for number, data in enumerate(contracts(paragraphs, 8 if STRESS else 3))}
    make_files(server.base / workspace, files)
    with bearing_it(server) as workers:
        replies = flood(server, workspace, [call_body("read_file", path=name, head=3) for name in files] + others)
    texts = {number: "".join(blocks) for number, blocks in enumerate(replies[: len(files)]) if blocks}
    # Two run at once. The rest wait, and on a slow machine may run out of time.
    assert len(texts) >= 2
    for number, text in texts.items():
        assert f"Contract {number}." in text
        assert "some words of a clause" in text
    report(converted=len(texts), workers_megabytes=max(workers) // MIB)
    return max(workers)


def test_many_of_the_heaviest_conversions_at_once(server):
    assert flood_with_conversions(server, "conversions", 30_000, []) > 400 * MIB, "they must be heavy, and be counted"


def test_large_writes_reads_and_conversions_together(server):
    make_files(server.base / "mixed", {"text": "😀" + "a line\n" * (8 * MIB // 7 - 1)})
    others = [
        call_body("write_file", path="large", content="😀" + "x" * (MAX_REQUEST_BYTES - 200)),
        call_body("read_file", path="text"),
    ]
    assert flood_with_conversions(server, "mixed", 8000, others * (25 if STRESS else 2)) > 100 * MIB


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
