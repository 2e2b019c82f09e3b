"""Paths and argument names, as models write them."""

import json
from urllib.parse import quote

import pytest

from tests.support import make_files, snapshot

MISTAKES = ["~/a.zip", "~bob/a.zip", "./~/a.zip", "src/../~/a.zip", "file:a.zip", "file://a.zip", "C:\\a.zip"]
MISTAKES += ["C:/a.zip", "https://example.com/a.zip", "$HOME/a.zip", "a\nb.zip", "src\\a.zip", "file:///a%0Ab.zip"]
MISTAKES += ["/etc/a.zip", "file:///C:/a.zip", " /a.zip", " ~/a.zip"]


def making(path):
    """Every call that makes something at a path."""
    yield "write_file", {"path": path, "content": "x"}
    yield "write_file", {"path": path, "content": "x", "mode": "append"}
    yield "create_directory", {"path": path}
    yield "extract_archive", {"source": "src/old.zip", "destination": path}
    for tool in ("copy_file", "create_archive", "move_file"):
        yield tool, {"source": "notes.txt", "destination": path}
    yield "batch_changes", {"changes": [{"action": "write", "path": path, "content": "x"}]}
    yield "batch_changes", {"changes": [{"action": "mkdir", "path": path}]}
    for action in ("copy", "move"):
        yield "batch_changes", {"changes": [{"action": action, "path": "notes.txt", "destination": path}]}


@pytest.fixture(autouse=True)
def _files(agent, folder):
    make_files(folder, {"notes.txt": "notes\n", "src/a.py": "code\n"})
    agent.call("create_archive", source="notes.txt", destination="src/old.zip")


@pytest.mark.parametrize("path", MISTAKES)
def test_a_mistaken_name_is_never_made(server, agent, folder, path):
    before = snapshot(folder)
    for tool, arguments in making(path):
        assert "relative to the workspace" in agent.error(tool, **arguments)
    assert server.put("/files/" + quote(path, safe=""), b"x", headers=agent.headers).status_code in (400, 403)
    pinned = server.session(x_workspace=folder.name)
    assert "error" in pinned.reply("set_base_directory", path=path)
    assert snapshot(folder) == before


@pytest.mark.parametrize("name", ["~$report.txt", "a~/b", "$id/page.tsx", "10:30 notes", "it's", "[id]/a b", "50%/a"])
def test_an_unusual_name_is_no_mistake(agent, folder, name):
    agent.call("write_file", path=name, content="x")
    assert (folder / name).read_text() == "x"


def test_a_mistaken_name_that_exists_can_be_used_and_mended(agent, folder):
    make_files(folder, {"~/a": "old", "b\\c": "old"})
    agent.call("write_file", path="~/a", content="new")
    agent.call("move_file", source="b\\c", destination="b/c")
    assert [(folder / name).read_text() for name in ("~/a", "b/c")] == ["new", "old"]


@pytest.mark.parametrize("root", ["/", "file:///", "file:/", "file://localhost/", "{folder}/", "file://{folder}/"])
def test_every_tool_counts_a_rooted_path_or_a_uri_from_the_workspace(server, agent, folder, root):
    root = root.format(folder=folder)
    for tool, arguments in making(root + "src/new.zip"):
        agent.call(tool, **arguments)
        assert (folder / "src/new.zip").exists()
        assert "src/new.zip" in agent.call("list_changes", path=root + "src/new.zip", limit=1)
        assert "src/new.zip" in agent.call("show_diff", path=root + "src")
        agent.call("undo_change", path=root + "src/new.zip")
        assert not (folder / "src/new.zip").exists()
    file = root + "src/a.py"
    assert agent.call("read_file", path=root + "notes.txt") == "notes\n"
    assert "code" in agent.call("read_multiple_files", paths=[file])
    assert "size: 5" in agent.call("get_file_info", path=file)
    assert agent.blocks("read_media_file", path=file)[0]["resource"]["uri"] == "file:///src/a.py"
    assert server.get("/files/" + quote(file, safe=""), headers=agent.headers).text == "code\n"
    for tool in ("list_directory", "list_directory_with_sizes", "tree", "directory_tree", "search_files"):
        assert "a.py" in agent.call(tool, path=root + "src")
    assert "src/a.py:1:code" in agent.call("search_content", path=root + "src", query="code")
    agent.call("edit_file", path=file, oldText="code", newText="more")
    agent.call("replace_in_files", path=file, query="more", replacement="most")
    agent.call("delete_file", path=file)
    agent.call("undo_change", only=[file])
    assert (folder / "src/a.py").read_text() == "most\n"


def test_the_uris_of_the_resource_list_work_as_paths(agent, folder):
    make_files(folder, {"é #?%41.txt": "odd", "tmp/x": "x", "line\nbreak": "y"})
    resources = agent.request("resources/list")["result"]["resources"]
    assert len(resources) == 6
    for resource in resources:
        by_uri, by_name = (agent.blocks("read_media_file", path=resource[key]) for key in ("uri", "name"))
        assert by_uri == by_name


def test_a_path_of_the_machine_is_still_denied(server, agent, folder):
    make_files(folder, {str(server.base).lstrip("/") + "/other": "decoy"})
    for path in ("/etc/passwd", "file:///etc/passwd", f"{server.base}/other", "/../x", "/src/../../x"):
        assert "Access denied" in agent.error("read_file", path=path)


def test_names_from_other_tool_sets_are_read_as_meant(agent, folder):
    agent.call("write_file", file_path="f", content="a a b\n")
    agent.call("edit_file", file_path="f", old_string="a", new_string="c", replace_all=True)
    agent.call("edit_file", path="f", edits=[{"old_string": "b", "new_string": "d"}])
    agent.call("edit_file", path="f", edits=[{"old_text": "d", "new_text": "e"}], dry_run=True)
    agent.call("batch_changes", changes=[{"action": "edit", "file_path": "f", "old_string": "d", "new_string": "g"}])
    assert agent.call("read_file", file_path="f", line_numbers=True) == "1\tc c g\n"
    assert "size: 6" in agent.call("get_file_info", file_path="f")
    assert agent.call("search_content", pattern="CODE", glob="*.py", ignore_case=True) == "src/a.py:1:code"
    assert "notes.txt" in agent.call("list_directory")
    agent.call("delete_file", file_path="f")
    listed = json.dumps(agent.request("tools/list")["result"], separators=(",", ":"), ensure_ascii=False)
    for word in ("file_path", "old_string", "$ref", "anyOf", "oneOf", "additionalProperties"):
        assert word not in listed


def test_an_error_names_every_wrong_argument(agent):
    error = agent.error("write_file", pth="f", content="x", mode="insert", force="maybe")
    assert [word for word in ("pth", "path", "mode", "force") if word not in error] == []


def test_an_object_as_content_keeps_every_digit(agent, folder):
    content = {"id": 10**29 + 7, "ids": [-(2**64) - 1, 2**63], "name": "é", "price": 0.1}
    agent.call("write_file", path="a.json", content=content)
    agent.call("write_file", path="b.json", content=10**29 + 7)
    agent.call("batch_changes", changes=[{"action": "write", "path": "c.json", "content": content}])
    agent.call("batch_changes", changes=json.dumps([{"action": "write", "path": "d.json", "content": content}]))
    written = [json.loads((folder / f"{name}.json").read_text()) for name in "abcd"]
    assert written == [content, 10**29 + 7, content, content]


def test_every_change_in_the_shared_base_says_so(server, agent, folder):
    outsider, top = server.session(), folder.name
    calls = [
        ("write_file", {"path": f"{top}/f", "content": "a"}),
        ("edit_file", {"path": f"{top}/f", "oldText": "a", "newText": "b"}),
        ("replace_in_files", {"path": f"{top}/f", "query": "b", "replacement": "c"}),
        ("create_directory", {"path": f"{top}/d"}),
        ("copy_file", {"source": f"{top}/f", "destination": f"{top}/g"}),
        ("move_file", {"source": f"{top}/g", "destination": f"{top}/h"}),
        ("create_archive", {"source": f"{top}/h", "destination": f"{top}/h.zip"}),
        ("extract_archive", {"source": f"{top}/h.zip", "destination": f"{top}/d"}),
        ("batch_changes", {"changes": [{"action": "delete", "path": f"{top}/h"}]}),
        ("delete_file", {"path": f"{top}/f"}),
        ("undo_change", {}),
    ]
    for tool, arguments in calls:
        assert "shared base" in outsider.call(tool, **arguments), tool
    assert "shared base" in server.put(f"/files/{top}/f", b"x").json()["note"]
    assert "shared base" not in agent.call("write_file", path="f", content="y")
