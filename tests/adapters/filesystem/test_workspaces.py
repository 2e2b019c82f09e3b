import json
import shutil

import pytest

from fsmcp.adapters.filesystem.tools import TOOLS
from tests.support import Server, make_files, refused_start, snapshot


@pytest.fixture
def neighbour(folder):
    make_files(other := folder.with_name(folder.name + "-other"), {"data.txt": "secret"})
    return other


def test_nothing_outside_is_reached_by_any_spelling(agent, folder, neighbour):
    (folder / "up").symlink_to("..")
    (folder / "abs").symlink_to(neighbour)
    (folder / "dangling").symlink_to(neighbour / "new")
    (folder / "d").mkdir()
    up = f"{neighbour.name}/data.txt"
    for path in (
        f"../{up}",
        f"d/../../{up}",
        f"up/{up}",
        "abs/data.txt",
        f"{neighbour}/data.txt",
        f"{folder}/../{up}",
        "dangling",
        "/etc/passwd",
    ):
        assert "Access denied" in agent.error("read_file", path=path)
        assert "Access denied" in agent.error("write_file", path=path, content="x")
    assert agent.call("search_content", query="secret") == "No matches found"
    assert [content for _, content in snapshot(neighbour).values()] == [b"secret"]


def test_absolute_paths_and_links_work_while_they_stay_inside(agent, folder):
    make_files(folder, {"d/f": "here"})
    (folder / "abs").symlink_to(folder / "d")
    (folder / "d/back").symlink_to("../d/f")
    root = agent.call("list_allowed_directories")
    for path in (f"{root}/d/f", "abs/f", "d/back", "./d//f", "abs/../d/f"):
        assert agent.call("read_file", path=path) == "here"


def test_a_choice_is_resolved_from_the_boundary(server, agent, folder):
    agent.call("set_base_directory", path=f"{folder.name}/a/b")
    assert agent.call("list_allowed_directories") == str(folder / "a/b")
    assert f"[Directory] Created/verified workspace directory: {folder}/a/b" in server.log
    agent.call("set_base_directory", path=".")
    assert agent.call("list_allowed_directories") == str(server.base)


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "../outside"},
        {"path": "/tmp"},
        {"path": "sessions"},
        {"path": ".fsmcp/x"},
        {"path": "a\nb"},
        {"path": "new/../.."},
        {},
        {"dir": "a"},
        {"path": []},
    ],
)
def test_a_failed_choice_is_a_protocol_error_and_changes_nothing(server, agent, folder, arguments):
    before = sorted(server.base.iterdir())
    assert "error" in agent.reply("set_base_directory", **arguments)
    assert agent.call("list_allowed_directories") == str(folder)
    assert sorted(server.base.iterdir()) == before
    assert not (server.base.parent / "outside").exists()


def test_a_choice_without_a_session_names_the_alternatives(server):
    message = server.client("/jsonrpc").reply("set_base_directory", path="never")["error"]["message"]
    assert "/workspaces/" in message
    assert "X-Workspace" in message
    assert not (server.base / "never").exists()


def test_a_vanished_workspace_never_becomes_the_base_or_a_links_target(agent, folder, neighbour):
    shutil.rmtree(folder)
    assert "no longer exists" in agent.error("write_file", path="x", content="")
    folder.symlink_to(neighbour.name)
    assert "no longer exists" in agent.error("read_file", path="data.txt")


def test_a_pin_is_made_on_first_use_and_confines_choices(server, folder, neighbour):
    agent = server.session(path=f"/workspaces/{folder.name}/new/mcp")
    agent.call("set_base_directory", path="inner")
    agent.call("write_file", path="f", content="")
    assert (folder / "new/inner/f").exists()
    assert "error" in agent.reply("set_base_directory", path="..")
    (folder / "link").symlink_to(neighbour)
    assert "link" in server.session(x_workspace=f"{folder.name}/link").error("read_file", path="data.txt")


def test_the_servers_state_is_invisible_and_unreachable(tmp_path):
    make_files(tmp_path, {"mine/sessions/a": "ordinary", "mine/.fsmcp/b": "ordinary"})
    (tmp_path / "alias").symlink_to("sessions")
    with Server(tmp_path) as server:
        agent = server.session()
        agent.call("write_file", path="f", content="")
        for path in (
            "sessions/sessions.json",
            "alias/sessions.json",
            "mine/../sessions",
            f"{tmp_path}/.fsmcp/ledger",
            ".FSMCP/x",
            "sessions/../f",
        ):
            assert "denied" in agent.error("read_file", path=path)
            assert "denied" in agent.error("copy_file", source="f", destination=path, overwrite=True)
        assert "denied" in agent.error("delete_file", path="sessions", recursive=True)
        assert server.get("/files/sessions/sessions.json").status_code == 403
        assert "denied" in server.session(x_workspace="sessions").error("list_directory", path=".")
        assert agent.call("list_directory", path=".") == "[FILE] alias\n[FILE] f\n[DIR] mine"
        assert "sessions" not in agent.error("read_file", path="session")
        assert agent.call("search_content", query=".", regex=True, includeIgnored=True).split() == [
            "mine/.fsmcp/b:1:ordinary",
            "mine/sessions/a:1:ordinary",
        ]


def test_a_folder_that_holds_the_session_folder_cannot_carry_it_away(tmp_path):
    make_files(tmp_path, {"state/other": ""})
    with Server(tmp_path, SESSION_FILE=tmp_path / "state/s/s.json") as server:
        agent = server.session()
        assert "own state" in agent.error("move_file", source="state", destination="x")
        assert "own state" in agent.error("delete_file", path="state", recursive=True)
        agent.call("copy_file", source="state", destination="x")
    assert list(snapshot(tmp_path / "x")) == ["other"]


def test_a_session_file_in_the_base_itself_hides_only_itself(tmp_path):
    make_files(tmp_path, {"s.jsonl": ""})
    with Server(tmp_path, SESSION_FILE=tmp_path / "s.json") as server:
        agent = server.session()
        assert agent.call("list_directory", path=".") == "[FILE] s.jsonl"
        for name in ("s.json", "s.json.journal", "s.json.new"):
            assert "denied" in agent.error("write_file", path=name, content="")


def test_a_bad_base_stops_the_start_by_name(tmp_path):
    make_files(tmp_path, {"sessions/notes.txt": "", "file": ""})
    assert "SESSION_FILE" in refused_start(tmp_path)
    assert "BASE_DATA_DIR" in refused_start(tmp_path / "file")
    assert "STORAGE_BACKEND" in refused_start(tmp_path / "new", STORAGE_BACKEND="s3")


def test_require_workspace_refuses_the_base_everywhere(tmp_path):
    make_files(tmp_path, {"a/f": "x"})
    with Server(tmp_path, REQUIRE_WORKSPACE="true") as server:
        agent = server.session()
        assert "read_file" in agent.tools()
        assert "REQUIRE_WORKSPACE" in agent.error("read_file", path="a/f")
        assert "error" in agent.reply("set_base_directory", path=".")
        assert "error" in agent.request("resources/read", {"uri": "file:///a/f"})
        assert server.get("/files/a/f").status_code == 403
        assert server.session("a").call("read_file", path="f") == server.get("/workspaces/a/files/f").text == "x"


def test_a_read_only_server_selects_folders_and_makes_none(tmp_path):
    make_files(base := tmp_path / "base", {"a/f": "x"})
    with Server(base, READ_ONLY="true", SESSION_FILE=tmp_path / "s/s.json") as server:
        assert server.session("a").call("read_file", path="f") == "x"
        assert "error" in server.session().reply("set_base_directory", path="b")
        assert "read-only" in server.session(x_workspace="c").error("tree")
    assert [path.name for path in base.iterdir()] == ["a"]


def test_every_schema_suits_every_model(agent):
    def check(schema, is_described):
        assert schema.keys() <= {"type", "description", "properties", "required", "items", "enum", "minimum", "maximum"}
        assert isinstance(schema["type"], str)
        for inner in schema.get("properties", {}).values():
            assert inner.get("description") or not is_described
            check(inner, is_described)
        if "items" in schema:
            check(schema["items"], is_described)

    tools = agent.request("tools/list")["result"]["tools"]
    assert len(tools) == len(TOOLS)
    assert len(json.dumps(tools)) <= 22_000
    for tool in tools:
        # read_text_file refers to read_file, in place of describing the same arguments again.
        check(tool["inputSchema"], is_described=tool["name"] != "read_text_file")
        assert "properties" in tool["inputSchema"]
        assert tool["annotations"].keys() >= {"readOnlyHint", "destructiveHint", "idempotentHint"}
