"""What scripts/image-test.sh runs inside the image: `before` in one container, then `after` in another."""

import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import docx
import httpx2

DATA = Path("/data")
TOKEN = "walk-through"


@contextmanager
def serving() -> Iterator[tuple[subprocess.Popen[str], httpx2.Client]]:
    # Buildah can share the machine's network, so this stays on loopback.
    env = os.environ | {"HOST": "127.0.0.1", "PORT": "0", "AUTH_TOKEN": TOKEN}
    started = time.monotonic()
    with subprocess.Popen(["fsmcp", "serve"], env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline()
            assert line.startswith("fsmcp serves /data at "), f"the server did not start: {line!r}"
            url, headers = line.split()[-1].removesuffix("/mcp"), {"Authorization": f"Bearer {TOKEN}"}
            with httpx2.Client(base_url=url, headers=headers, timeout=30, trust_env=False) as http:
                http.get("/ready").raise_for_status()
                print(f"ready after {time.monotonic() - started:.2f} s")
                yield server, http
        finally:
            server.kill()


def send(http: httpx2.Client, method: str, **params: object) -> httpx2.Response:
    return http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def call(http: httpx2.Client, tool: str, **arguments: object) -> str:
    reply = send(http, "tools/call", name=tool, arguments=arguments).raise_for_status().json()
    assert "result" in reply, reply
    assert not reply["result"].get("isError"), reply
    return reply["result"]["content"][0]["text"]


def before() -> None:
    assert (os.getuid(), os.getgid()) == (1000, 1000)
    assert os.statvfs("/").f_flag & os.ST_RDONLY, "the root is writable"
    assert importlib.util.find_spec("redis"), "the extra 'redis' is missing"
    assert Path(importlib.util.find_spec("fsmcp.app").cached).exists(), "bytecode is missing"

    refused = subprocess.run(["fsmcp", "serve"], capture_output=True, text=True, timeout=30)
    assert refused.returncode != 0
    assert "HOST: 0.0.0.0" in refused.stderr, refused.stderr
    print("refuses to serve the network without a token")

    with serving() as (server, http):
        client = {"name": "walk-through", "version": "1"}
        opened = send(http, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        http.headers["Mcp-Session-Id"] = session = opened.raise_for_status().headers["Mcp-Session-Id"]
        call(http, "set_base_directory", path="project-a")
        call(http, "write_file", path="note.txt", content="written before the kill")
        server.kill()
    (DATA / "session-id").write_text(session)
    print(f"killed with session {session} in project-a")


def after() -> None:
    session = (DATA / "session-id").read_text()
    with serving() as (server, http):
        http.headers["Mcp-Session-Id"] = session
        assert call(http, "read_file", path="note.txt") == "written before the kill"
        call(http, "write_file", path="later.txt", content="written after")
        assert (DATA / "project-a/later.txt").stat().st_uid == 1000
        print("the same session works in the same workspace")

        # Conversion starts a child process, which must also get by without a writable root.
        document = docx.Document()
        document.add_paragraph("Quarterly figures")
        document.save(str(DATA / "project-a/report.docx"))
        assert "Quarterly figures" in call(http, "read_file", path="report.docx")
        print("reads a document")

        server.terminate()
        assert server.wait(30) == 0
    assert session in json.loads((DATA / "sessions/sessions.json").read_text())
    print("stops cleanly on SIGTERM")


if __name__ == "__main__":
    {"before": before, "after": after}[sys.argv[1]]()
