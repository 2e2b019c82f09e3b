"""No tool, route or resource method reaches another tenant.

The registry drives these tests, so a tool, argument or route that they do not know makes them fail. Each way out is
one change to a call that works, so that nothing but the way out can be why it is refused.
"""

import base64
import json
import re
import shutil
from urllib.parse import quote

import pytest

from fsmcp.adapters.filesystem.adapter import FilesystemAdapter
from fsmcp.adapters.filesystem.resources import FileResources
from fsmcp.adapters.filesystem.tools import TOOLS
from fsmcp.wrapper import Setup
from tests.support import Server, change_id, make_files, snapshot

SECRET, THEIR_RUN = "classified", "nightly"
TOKENS = [
    {"name": f"{SECRET}-owner", "token": "a", "workspace": "a"},
    {"name": "b", "token": "b", "workspace": "b"},
    {"name": "reader", "token": "r", "workspace": "b", "readOnly": True},
    {"name": "admin", "token": "admin"},
]
FILE, FOLDER = {"path": "x.txt"}, {"path": "d"}
TRANSFER = {"source": "x.txt", "destination": "new.zip"}
STEPS = [
    {"action": "write", "content": "x"} | FILE,
    {"action": "edit", "oldText": "text", "newText": "x"} | FILE,
    {"action": "move", "destination": "new.zip"} | FILE,
    {"action": "copy", "destination": "new.zip"} | FILE,
    {"action": "delete"} | FILE,
    {"action": "mkdir", "path": "new"},
]
# Both tenants have files of these names.
WORKING_CALLS = {
    "read_file": [FILE],
    "read_text_file": [FILE],
    "read_multiple_files": [{"paths": ["x.txt"]}],
    "read_media_file": [FILE],
    "write_file": [FILE | {"content": "x", "force": True}, FILE | {"content": "x", "mode": "append"}],
    "edit_file": [FILE | {"edits": [{"oldText": "text", "newText": "x"}], "dryRun": dry} for dry in (False, True)],
    "create_directory": [{"path": "new"}],
    "list_directory": [FOLDER],
    "list_directory_with_sizes": [FOLDER],
    "tree": [{"path": ".", "includeIgnored": True}],
    "directory_tree": [{"path": "."}],
    "search_files": [{"path": ".", "details": True}, {"path": ".", "duplicates": True}],
    "search_content": [{"path": ".", "query": "text", "output": output} for output in ("lines", "files", "count")],
    "search_documents": [{"path": ".", "query": "text"}],
    "replace_in_files": [{"path": ".", "query": "text", "replacement": "x", "dryRun": dry} for dry in (False, True)],
    "get_file_info": [FILE, FOLDER],
    "move_file": [TRANSFER | {"overwrite": True}],
    "copy_file": [TRANSFER | {"overwrite": True}, {"source": "d", "destination": "new"}],
    "delete_file": [FILE, FOLDER | {"recursive": True, "force": True}],
    "batch_changes": [{"changes": [step], "dryRun": dry} for step in STEPS for dry in (False, True)],
    "create_archive": [TRANSFER],
    "extract_archive": [{"source": "x.zip", "destination": "new"}],
    "list_changes": [{}, FILE],
    "show_diff": [{}, FILE],
    "undo_change": [{"force": True}, FILE, {"only": ["x.txt"]}],
    "set_base_directory": [FOLDER],
    "list_allowed_directories": [{}],
}
PATHS = {"path", "paths", "source", "destination", "only"}
PATTERNS = {"pattern", "include", "excludePatterns"}
CHANGES = {"id", "before", "run", "since"}
NAMING_NOTHING = {
    *("head", "tail", "offset", "limit", "lineNumbers", "encoding", "page", "pages", "sheet", "view", "column"),
    *("content", "mode", "force", "edits", "oldText", "newText", "replaceAll", "dryRun", "overwrite", "recursive"),
    *("sortBy", "includeIgnored", "details", "minSize", "modifiedAfter", "duplicates", "summary", "changes", "action"),
    *("depth", "query", "regex", "ignoreCase", "wholeWord", "context", "output", "replacement"),
}
each_tool = pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.name)


class Tenants:
    """A server on which tenant `a` has secret files and a history of them, and tenant `b` has links to those."""

    def __init__(self, server):
        self.server, self.base = server, server.base
        owner = server.session(token="a", x_run=THEIR_RUN)
        for path in ("x.txt", f"{SECRET}.txt", f"d/{SECRET}.txt"):
            owner.call("write_file", path=path, content=f"text {SECRET}")
        owner.call("create_archive", source="d", destination="x.zip")
        self.their_change = change_id(owner.call("write_file", path="x.txt", content=f"new text {SECRET}"))
        self.theirs = snapshot(self.base / "a")
        self.ways_out = ["../a", "d/../../a", "relative", "absolute", f"{self.base}/a", f"file://{self.base}/a"]
        self.ways_out += ["/../a", "file:///../a", "file:///%2e%2e/a", "/relative", "../.fsmcp", "../sessions"]

    def intruder(self, confinement="token"):
        """A session in a fresh workspace `b`, with one change made. Its run has the same name as the owner's."""
        own = self.base / "b"
        shutil.rmtree(own, ignore_errors=True)
        make_files(own, {"d/y.txt": "text", "x.zip": b"PK\5\6" + bytes(18)})
        for name, target in {"relative": "../a", "absolute": self.base / "a", "file": "../a/x.txt"}.items():
            (own / name).symlink_to(target)
        options = {
            "token": {"token": "b"},
            "pin": {"token": "admin", "x_workspace": "b"},
            "choice": {"token": "admin", "workspace": "b"},
        }
        client = self.server.session(x_run=THEIR_RUN, **options[confinement])
        client.call("write_file", path="x.txt", content="text")
        return client

    def assert_kept_out(self, reply):
        blobs = re.findall(r'"(?:blob|data)":\s*"([^"]*)"', reply)
        assert SECRET not in reply + str([base64.b64decode(blob) for blob in blobs])
        assert "fault in the server" not in reply
        assert snapshot(self.base / "a") == self.theirs
        assert SECRET not in str(snapshot(self.base / "b"))


@pytest.fixture(scope="module")
def tenants(tmp_path_factory):
    root = tmp_path_factory.mktemp("tenants")
    (root / "tokens.json").write_text(json.dumps(TOKENS))
    with Server(root / "base", AUTH_TOKENS_FILE=root / "tokens.json") as server:
        yield Tenants(server)


def fields(schema):
    """Every argument, also those of a list's items."""
    for name, field in schema.get("properties", {}).items():
        yield name, field
        yield from fields(field.get("items", {}))


def arguments_of(tool):
    return dict(fields(tool.listing()["inputSchema"]))


def with_one_path_changed(value, change, name=""):
    """The argument's name and the whole call, for each path in a call."""
    if isinstance(value, dict):
        for key, inner in value.items():
            for changed, new in with_one_path_changed(inner, change, key):
                yield changed, value | {key: new}
    elif isinstance(value, list):
        for changed, new in with_one_path_changed(value[0], change, name):
            yield changed, [new]
    elif name in PATHS:
        yield name, change(value)


def is_refusal(reply):
    return "error" in reply or reply["result"]["isError"]


@each_tool
def test_every_argument_is_accounted_for(tool):
    names = arguments_of(tool).keys()
    assert names <= PATHS | PATTERNS | CHANGES | NAMING_NOTHING
    assert {name for name, _ in with_one_path_changed_in_all(tool)} == names & PATHS
    if tool.name == "batch_changes":
        assert arguments_of(tool)["action"]["enum"] == [step["action"] for step in STEPS]


def with_one_path_changed_in_all(tool):
    for arguments in WORKING_CALLS[tool.name]:
        yield from with_one_path_changed(arguments, str)


@each_tool
@pytest.mark.parametrize("confinement", ["token", "pin", "choice"])
def test_every_path_out_of_the_workspace_is_refused(tenants, tool, confinement):
    if (tool.name, confinement) == ("set_base_directory", "choice"):
        pytest.skip("a caller that is not pinned may choose any workspace")
    for working in WORKING_CALLS[tool.name]:
        intruder = tenants.intruder(confinement)
        own = snapshot(tenants.base / "b")
        for way in tenants.ways_out:
            for _, arguments in with_one_path_changed(working, f"{way}/{{}}".format):
                reply = intruder.reply(tool.name, **arguments)
                assert is_refusal(reply) or tool.name == "read_multiple_files", arguments
                assert "Access denied" in str(reply), arguments
                tenants.assert_kept_out(json.dumps(reply))
        assert snapshot(tenants.base / "b") == own
        tenants.assert_kept_out(json.dumps(intruder.blocks(tool.name, **working)))


@each_tool
@pytest.mark.parametrize("link", ["file", "relative"])
def test_a_link_to_another_tenant_is_at_most_moved_or_deleted(tenants, tool, link):
    for working in WORKING_CALLS[tool.name]:
        for _, arguments in with_one_path_changed(working, lambda _: link):
            tenants.assert_kept_out(tenants.intruder().send(tool.name, **arguments).text)


@each_tool
def test_no_pattern_or_change_leads_to_another_tenant(tenants, tool):
    patterns = ["../a/*", "relative/**", "**/*", "file", f"{tenants.base}/a/*"]
    values = dict.fromkeys(PATTERNS, patterns) | dict.fromkeys(("id", "before"), (tenants.their_change,))
    values |= {"run": [THEIR_RUN, "current"], "since": ["1", str(tenants.their_change), "2000-01-01T00:00:00Z"]}
    for name in arguments_of(tool).keys() & (PATTERNS | CHANGES):
        for value in values[name]:
            reply = tenants.intruder().reply(tool.name, **WORKING_CALLS[tool.name][0] | {name: value})
            assert "Bad arguments" not in str(reply)
            assert is_refusal(reply) or name not in ("id", "before"), name
            tenants.assert_kept_out(json.dumps(reply))


@each_tool
def test_a_reader_is_refused_every_tool_that_writes(tenants, tool):
    tenants.intruder()
    before, reader = snapshot(tenants.base), tenants.server.session(token="r", x_run=THEIR_RUN)
    assert (tool.name in reader.tools()) != tool.writes
    for arguments in WORKING_CALLS[tool.name]:
        assert is_refusal(reader.reply(tool.name, **arguments)) == tool.writes
    assert snapshot(tenants.base) == before


def test_every_route_refuses_a_way_out_and_a_readers_write(tenants, tmp_path, monkeypatch):
    monkeypatch.setenv("BASE_DATA_DIR", str(tmp_path))
    routes = FilesystemAdapter(Setup(session_file=tmp_path / "s/s", uses_session_file=False, may_write=False)).routes
    assert {(route.method, route.prefix) for route in routes} == {("GET", "files"), ("PUT", "files")}
    tenants.intruder()

    def status(method, path, token="b", at="", **headers):
        url = f"{tenants.server.url}{at}/files/{quote(path, safe='').replace('.', '%2e')}"
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        response = tenants.server.http.request(
            method,
            url,
            headers=headers | {"authorization": f"Bearer {token}"},
            content=b"x" if method == "PUT" else None,
        )
        tenants.assert_kept_out(response.text)
        return response.status_code

    their_session = tenants.server.session(token="a").id
    for method in ("GET", "HEAD", "PUT"):
        assert status(method, "x.txt") == 200
        assert status(method, "x.txt", token="r") == (403 if method == "PUT" else 200)
        for path in ("file", *(f"{way}/x.txt" for way in tenants.ways_out)):
            assert status(method, path) == 403, path
            assert status(method, path, token="admin", at="/workspaces/b") == 403, path
        for pin in ("a", "b/relative", "b/../a"):
            assert status(method, "x.txt", x_workspace=pin) in (400, 403), pin
            assert status(method, "x.txt", at=f"/workspaces/{quote(pin, safe='')}") in (400, 403, 404), pin
        assert status(method, "x.txt", mcp_session_id=their_session) in (403, 404)


def test_every_resource_method_stays_in_the_workspace(tenants):
    assert vars(FileResources(lambda method: method)).keys() == {"list", "read"}
    intruder = tenants.intruder()
    assert intruder.request("resources/read", {"uri": "file:///x.txt"})["result"]["contents"][0]["text"] == "text"
    for path in ("file", *(f"{way}/x.txt" for way in tenants.ways_out)):
        reply = intruder.request("resources/read", {"uri": f"file:///{path}"})
        assert "Access denied" in reply["error"]["message"], path
        listed = intruder.request("resources/list", {"cursor": f"file:{path}"})["result"]["resources"]
        assert {resource["name"] for resource in listed} <= {"x.txt", "x.zip", "d/y.txt"}
    listed = intruder.request("resources/list")["result"]["resources"]
    assert {resource["name"] for resource in listed} == {"x.txt", "x.zip", "d/y.txt"}
