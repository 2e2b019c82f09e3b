"""Driven by the registered tools and routes, so that a new one is covered without being named here."""

import itertools
import json
from urllib.parse import quote

import pytest

from fsmcp.adapters.filesystem.adapter import FilesystemAdapter
from fsmcp.adapters.filesystem.tools import TOOLS
from fsmcp.wrapper import Setup
from tests.support import Server, change_id, make_files, snapshot

SECRET = "classified"
TOKENS = [
    {"name": "owner-of-a", "token": "a", "workspace": "a"},
    {"name": "b", "token": "b", "workspace": "b"},
    {"name": "reader", "token": "r", "workspace": "b", "readOnly": True},
]
PATH_ARGUMENTS = ("path", "paths", "source", "destination")


@pytest.fixture(scope="module")
def tenants(tmp_path_factory):
    root = tmp_path_factory.mktemp("tenants")
    (root / "tokens.json").write_text(json.dumps(TOKENS))
    with Server(root / "base", AUTH_TOKENS_FILE=root / "tokens.json") as server:
        owner = server.session(token="a")
        owner.call("write_file", path=f"{SECRET}.txt", content=SECRET)
        owner.call("create_archive", source=f"{SECRET}.txt", destination="x.zip")
        server.change = change_id(owner.call("write_file", path="x.txt", content=f"e {SECRET}"))
        yield server


@pytest.fixture
def paths(tenants):
    """Ways to tenant A's things, and some of B's own, so that every argument is the way out in its turn."""
    base = tenants.base
    make_files(base / "b", {"own.txt": "e", "own.zip": b"PK\5\6" + bytes(18)})
    for name, target in {"rel": "../a", "abs": base / "a", "file": "../a/x.txt"}.items():
        (base / "b" / name).unlink(missing_ok=True)
        (base / "b" / name).symlink_to(target)
    out = [f"{way}/{name}" for way in ("../a", "rel", "abs", base / "a") for name in (".", "x.txt", "x.zip", "new.zip")]
    return [
        *out,
        "..",
        "../.fsmcp/history/0/log",
        "../sessions/sessions.json",
        ".",
        "own.txt",
        "own.zip",
        "new.zip",
        "file",
    ]


def calls(tool, paths, change):
    schema = tool.listing()["inputSchema"]
    known = {
        "pattern": "*",
        "query": "e",
        "id": change,
        "edits": [{"oldText": "e", "newText": "x"}],
        "regex": False,
        "dryRun": False,
    }
    fixed = {}
    for name, field in schema["properties"].items():
        if name in known or field["type"] == "boolean":
            fixed[name] = known.get(name, True)
        elif name in schema.get("required", ()):
            fixed[name] = "x"
    varied = [name for name in schema["properties"] if name in PATH_ARGUMENTS]
    for values in itertools.product(paths, repeat=len(varied)):
        yield fixed | dict(zip(varied, values, strict=True))


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.name)
def test_no_tool_reaches_another_tenant_or_writes_for_a_reader(tenants, paths, tool):
    base = tenants.base
    everything, reader = snapshot(base), tenants.session(token="r")
    assert (tool.name in reader.tools()) != tool.writes
    for arguments in calls(tool, paths[-8:], tenants.change):
        reader.reply(tool.name, **arguments)
    assert snapshot(base) == everything

    theirs, intruder = snapshot(base / "a"), tenants.session(token="b")
    for arguments in calls(tool, paths, tenants.change):
        reply = intruder.send(tool.name, **arguments).text
        assert "Bad arguments" not in reply
        assert SECRET not in reply
        assert "owner-of-a" not in reply
    assert snapshot(base / "a") == theirs
    assert SECRET not in str(snapshot(base / "b"))


def test_no_route_or_resource_reaches_another_tenant_or_writes_for_a_reader(tenants, paths, tmp_path, monkeypatch):
    monkeypatch.setenv("BASE_DATA_DIR", str(tmp_path))
    routes = FilesystemAdapter(Setup(session_file=tmp_path / "s/s", uses_session_file=False, may_write=False)).routes
    for token, watched in (("r", tenants.base), ("b", tenants.base / "a")):
        before, client = snapshot(watched), tenants.session(token=token)
        for route, pin, path in itertools.product(routes, ("", "a", ".", "b/rel", "b/../a"), [*paths, "x.txt"]):
            headers = {"authorization": f"Bearer {token}"}
            tail = f"/{route.prefix}/{quote(path, safe='').replace('.', '%2e')}"
            for url, extra in (
                (tail, {"x-workspace": pin} if pin else {}),
                (f"/workspaces/{quote(pin or 'b', safe='')}{tail}", {}),
            ):
                response = tenants.http.request(route.method, tenants.url + url, headers=headers | extra, content=b"x")
                assert response.status_code < 500
                assert SECRET not in response.text
        for path in paths:
            assert SECRET not in client.post("resources/read", {"uri": f"file:///{path}"}).text
            assert SECRET not in client.post("resources/list", {"cursor": f"file:{path}"}).text
        assert snapshot(watched) == before
    assert SECRET in tenants.get("/files/x.txt", headers={"authorization": "Bearer a"}).text
