import random
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.support import Server, make_files, snapshot, wait_until


@pytest.fixture
def files(folder):
    return f"/workspaces/{folder.name}/files/"


def test_an_upload_comes_back_whole_and_can_be_undone(server, agent, folder, files):
    content, url = random.Random(0).randbytes(3_000_000), files + quote("new/é #?.bin")
    assert server.put(url, b"old").status_code == 201
    replaced = server.put(url, iter([content[:10], content[10:]]))
    assert replaced.status_code == 200
    download = server.get(url)
    assert download.content == content
    assert download.headers["etag"] == replaced.headers["etag"]
    agent.call("undo_change", id=replaced.json()["change"])
    assert (folder / "new/é #?.bin").read_bytes() == b"old"


def test_a_download_is_an_attachment_whatever_its_name(server, folder, files):
    make_files(folder, {'a"\r\nx: y.html': "<script>", "empty": ""})
    headers = server.get(files + quote('a"\r\nx: y.html')).headers
    assert headers["content-disposition"].startswith("attachment;")
    assert headers["x-content-type-options"] == "nosniff"
    assert "x" not in headers
    assert server.get(files + "empty").content == b""


def test_ranges_and_conditions(server, folder, files):
    make_files(folder, {"f": "0123456789"})
    url = files + "f"
    etag = server.http.head(server.url + url).headers["etag"]
    part = server.get(url, headers={"range": "bytes=-3"})
    assert (part.status_code, part.text, part.headers["content-range"]) == (206, "789", "bytes 7-9/10")
    assert server.get(url, headers={"range": "bytes=50-"}).status_code == 416
    assert server.get(url, headers={"range": "bytes=0-1", "if-range": '"old"'}).text == "0123456789"
    assert server.get(url, headers={"if-none-match": etag}).status_code == 304
    assert server.put(url, b"x", headers={"if-none-match": "*"}).status_code == 412
    assert server.put(url, b"9876543210", headers={"if-match": etag}).status_code == 200
    assert server.put(url, b"x", headers={"if-match": etag}).status_code == 412


@pytest.mark.parametrize(
    ("path", "got", "put"),
    [("d", 409, 409), ("", 409, 409), ("%2e%2e/x", 403, 403), ("d/f/x", 409, 409), ("a%00", 400, 400)],
)
def test_a_bad_path_gets_a_status_and_a_cause(server, folder, files, path, got, put):
    make_files(folder, {"d/f": ""})
    before = snapshot(folder)
    for response, status in ((server.get(files + path), got), (server.put(files + path, b"x"), put)):
        assert response.status_code == status
        assert response.json()["error"]["message"]
    assert server.get(files + "missing").status_code == 404
    assert snapshot(folder) == before


def test_a_session_id_brings_its_workspace(server, agent, folder):
    server.put("/files/f", b"x", headers=agent.headers)
    assert (folder / "f").exists()


def test_an_upload_that_is_cut_off_leaves_the_old_file(server, folder, files):
    make_files(folder, {"f": "old"})
    staged = server.base / ".fsmcp/staging"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"PUT {files}f HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\n\r\npart".encode())
        wait_until(lambda: list(staged.glob("*-*")))
    wait_until(lambda: not list(staged.glob("*-*")))
    assert (folder / "f").read_text() == "old"


def test_an_upload_over_the_limit_is_refused(tmp_path):
    with Server(tmp_path, MAX_FILE_BYTES=10) as server:
        assert server.put("/files/a", bytes(11)).status_code == 413
        assert server.put("/files/a", iter([bytes(6), bytes(6)])).status_code == 413
        assert server.put("/files/b", bytes(10)).status_code == 201
    assert list(snapshot(tmp_path)) == ["b"]


PAST, FUTURE = "Sat, 01 Jan 2000 00:00:00 GMT", "Fri, 01 Jan 2100 00:00:00 GMT"


@pytest.mark.parametrize(
    ("headers", "got", "put"),
    [
        ([("if-match", '"wrong"')], 412, 412),
        ([("if-match", "W/{etag}")], 412, 412),
        ([("if-match", '"wrong", {etag}')], 200, 200),
        ([("if-match", '"wrong"'), ("if-match", "{etag}")], 200, 200),
        ([("if-match", "*")], 200, 200),
        ([("if-match", "{etag}"), ("if-unmodified-since", PAST)], 200, 200),
        ([("if-unmodified-since", PAST)], 412, 412),
        ([("if-unmodified-since", "Saturday, 01-Jan-00 00:00:00 GMT")], 412, 412),
        ([("if-unmodified-since", "Sat Jan  1 00:00:00 2000")], 412, 412),
        ([("if-unmodified-since", "{date}")], 200, 200),
        ([("if-unmodified-since", "yesterday")], 200, 200),
        ([("if-none-match", "W/{etag}")], 304, 412),
        ([("if-none-match", '"wrong"'), ("if-none-match", "{etag}")], 304, 412),
        ([("if-none-match", '"wrong"'), ("if-modified-since", FUTURE)], 200, 200),
        ([("if-modified-since", "{date}")], 304, 200),
        ([("if-modified-since", PAST)], 200, 200),
        ([("content-encoding", "gzip")], 200, 415),
        ([("content-encoding", "identity"), ("content-encoding", "gzip")], 200, 415),
        ([("content-encoding", "Identity")], 200, 200),
        ([("content-range", "bytes 0-2/9")], 200, 400),
    ],
    ids=str,
)
def test_conditions_and_codings_are_as_rfc_9110_says(server, folder, files, headers, got, put):
    make_files(folder, {"f": "old"})
    known = server.get(files + "f").headers
    headers = [(name, value.format(etag=known["etag"], date=known["last-modified"])) for name, value in headers]
    assert server.get(files + "f", headers=headers).status_code == got
    assert server.put(files + "f", b"new", headers=headers).status_code == put
    assert (folder / "f").read_text() == ("new" if put == 200 else "old")


@pytest.mark.parametrize(
    ("content", "wanted", "status", "body"),
    [
        ("0123", "1-2", 206, "12"),
        ("0123", "2-99", 206, "23"),
        ("0123", "-99", 206, "0123"),
        ("0123", "-0", 416, ""),
        ("0123", "4-", 416, ""),
        ("0123", "2-1", 200, "0123"),
        ("0123", "0-0,2-2", 200, "0123"),
        ("", "-5", 200, ""),
        ("", "0-", 416, ""),
    ],
)
def test_a_range_counts_only_for_get(server, folder, files, content, wanted, status, body):
    make_files(folder, {"f": content})
    response = server.get(files + "f", headers={"range": f"bytes={wanted}"})
    assert (response.status_code, response.text) == (status, body)
    head = server.http.head(server.url + files + "f", headers={"range": f"bytes={wanted}"})
    assert (head.status_code, head.headers["content-length"]) == (200, str(len(content)))


@pytest.mark.parametrize("size", [1, 1_000_000])
def test_of_uploads_that_race_with_one_condition_only_one_lands(server, folder, files, size):
    def upload(number):
        return server.put(files + "f", bytes([number]) * size, headers=condition).status_code

    assert server.put(files + "f", b"x", headers={"if-match": "*"}).status_code == 412
    condition = {"if-none-match": "*"}
    for success in (201, 200):
        with ThreadPoolExecutor(6) as pool:
            statuses = list(pool.map(upload, range(6)))
        assert sorted(statuses) == [success] + [412] * 5
        assert (folder / "f").read_bytes() == bytes([statuses.index(success)]) * size
        condition = {"if-match": server.get(files + "f").headers["etag"]}
