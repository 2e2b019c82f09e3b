import random
import socket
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
