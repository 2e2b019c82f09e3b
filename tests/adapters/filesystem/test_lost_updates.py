"""`write_file` never overwrites a change that its caller has not seen, and refuses nothing else."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import Server, make_files
from tests.wrapper.rig import Valkey, modern

SIZES = {"small": 3, "hashed": 200_000, "medium": 400_000, "large": 1_500_000}
READS = {
    "read_file": lambda agent: agent.call("read_file", path="d/f"),
    "read_text_file": lambda agent: agent.call("read_text_file", path="./d/../d/f", tail=1),
    "through a link": lambda agent: agent.call("read_file", path="link"),
    "read_multiple_files": lambda agent: agent.call("read_multiple_files", paths=["missing", "d/f"]),
    "read_media_file": lambda agent: agent.blocks("read_media_file", path="d/f"),
    "resource": lambda agent: agent.request("resources/read", {"uri": "file:///d/f"}),
    "download": lambda agent: agent.http.get(agent.url.replace("/mcp", "/files/d/f"), headers=agent.headers),
}
EDIT = {"oldText": "top", "newText": "TOP"}
OWN_CHANGES = {
    "write": [("write_file", {"path": "d/f", "content": "x\n" * 700_000})],
    "edit": [("edit_file", {"path": "d/f", "edits": [EDIT]})],
    "append": [("write_file", {"path": "d/f", "content": "more\n", "mode": "append"})] * 2,
    "replace": [("replace_in_files", {"query": "top", "replacement": "TOP"})],
    "batch": [("batch_changes", {"changes": [{"action": "edit", "path": "d/f"} | EDIT]})],
    "undo an edit": [("edit_file", {"path": "d/f", "edits": [EDIT]}), ("undo_change", {})],
    "undo an append": [("write_file", {"path": "d/f", "content": "more\n", "mode": "append"}), ("undo_change", {})],
    "undo a delete": [("delete_file", {"path": "d/f"}), ("undo_change", {})],
    "move away and back": [("move_file", {"source": "d/f", "destination": "g"}), ("undo_change", {})],
    "copy over it": [("copy_file", {"source": "other", "destination": "d/f", "overwrite": True})],
    "move over it": [("move_file", {"source": "other", "destination": "d/f", "overwrite": True})],
    "copy it": [("copy_file", {"source": "d/f", "destination": "g"})],
}


@pytest.fixture(params=SIZES)
def file(request, folder):
    make_files(folder, {"d/f": "top\n" + "x\n" * SIZES[request.param], "other": "other\n"})
    return folder / "d/f"


def add_a_line(file):
    with file.open("a") as stream:
        stream.write("by a person\n")


def assert_refused(agent, file, path="d/f"):
    before = file.read_bytes()
    assert "has changed since you last read it" in agent.error("write_file", path=path, content="mine")
    assert file.read_bytes() == before


def assert_written(agent, file, path="d/f", **options):
    agent.call("write_file", path=path, content="mine", **options)
    assert file.read_text() == "mine"


@pytest.mark.parametrize("way", READS)
def test_every_way_of_reading_sets_the_guard_and_lifts_it(agent, folder, way):
    make_files(folder, {"d/f": "top\n"})
    (folder / "link").symlink_to("d/f")
    READS[way](agent)
    add_a_line(folder / "d/f")
    assert_refused(agent, folder / "d/f")
    READS[way](agent)
    assert_written(agent, folder / "d/f")


def test_a_change_of_equal_size_with_its_time_restored_is_noticed(agent, file):
    agent.call("read_file", path="d/f", head=1)
    status = file.stat()
    with file.open("r+b") as stream:
        stream.seek(status.st_size * 5 // 13)
        stream.write(b"!")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_refused(agent, file)
    assert_written(agent, file, force=True)


def test_the_guard_holds_after_the_sessions_own_write(server, agent, folder, file):
    agent.call("read_file", path="d/f", head=1)
    assert_written(agent, file)
    server.session(folder.name).call("write_file", path="d/f", content="theirs")
    assert_refused(agent, file)


@pytest.mark.parametrize("change", OWN_CHANGES)
def test_a_sessions_own_change_is_no_reason_to_refuse(agent, file, change):
    agent.call("read_file", path="d/f", head=1)
    for tool, arguments in OWN_CHANGES[change]:
        agent.call(tool, **arguments)
    assert_written(agent, file)


@pytest.mark.parametrize(
    "change", ["edit", "append", "replace", "batch", "undo an edit", "undo a delete", "move away and back"]
)
def test_a_sessions_own_change_does_not_hide_one_that_it_has_not_seen(agent, file, change):
    agent.call("read_file", path="d/f", head=1)
    add_a_line(file)
    for tool, arguments in OWN_CHANGES[change]:
        agent.call(tool, **arguments)
    assert_refused(agent, file)


def test_what_was_read_of_a_file_moves_with_it(agent, folder, file):
    agent.call("read_file", path="d/f", head=1)
    agent.call("move_file", source="d/f", destination="g")
    add_a_line(folder / "g")
    assert_refused(agent, folder / "g", "g")


@pytest.mark.parametrize(
    ("first", "path"),
    [
        ({"action": "edit", "path": "d/f"} | EDIT, "d/f"),
        ({"action": "move", "path": "d/f", "destination": "g"}, "g"),
        ({"action": "move", "path": "d", "destination": "e"}, "e/f"),
    ],
    ids=["edit", "move", "move its folder"],
)
def test_a_write_in_a_batch_is_guarded_whatever_comes_before_it(agent, file, first, path):
    steps = [first, {"action": "write", "path": path, "content": "mine"}]
    agent.call("read_file", path="d/f", head=1)
    add_a_line(file)
    assert "has changed since" in agent.error("batch_changes", changes=steps)
    agent.call("read_file", path="d/f", head=1)
    agent.call("batch_changes", changes=steps)


def test_a_file_that_was_only_saved_again_or_brought_back_has_not_changed(agent, folder):
    make_files(folder, {"d/f": "x\n" * 250_000})
    agent.call("read_file", path="d/f")
    make_files(folder, {"d/f": "x\n" * 250_000})
    (folder / "d/f").chmod(0o600)
    agent.call("delete_file", path="d", recursive=True)
    agent.call("undo_change")
    assert_written(agent, folder / "d/f")


def test_only_a_reader_of_the_present_file_is_guarded(server, agent, folder):
    make_files(folder, {"d/f": "top\n"})
    server.session(folder.name).call("read_file", path="d/f")
    agent.call("search_content", query="top")
    server.http.head(server.url + "/files/d/f", headers=agent.headers)
    for _ in range(2):
        add_a_line(folder / "d/f")
        assert_written(agent, folder / "d/f")


def test_a_file_that_was_read_and_is_gone_can_be_written(agent, file):
    agent.call("read_file", path="d/f", head=1)
    file.unlink()
    assert_written(agent, file)


def test_without_a_session_the_run_is_the_reader(server, folder):
    make_files(folder, {"d/f": "top\n"})
    url = f"/workspaces/{folder.name}/mcp"

    def call(run, tool, **arguments):
        return modern(server.client(url, x_run=run), "tools/call", {"name": tool, "arguments": arguments}).text

    call("one", "read_file", path="d/f")
    add_a_line(folder / "d/f")
    assert "has changed since" in call("one", "write_file", path="d/f", content="one")
    call("two", "write_file", path="d/f", content="two")
    assert (folder / "d/f").read_text() == "two"


def test_the_guard_holds_on_another_replica_and_after_a_kill(tmp_path):
    base = tmp_path / "base"
    make_files(base, {"w/d/f": "top\n"})
    with (
        Valkey(tmp_path / "valkey") as store,
        Server(base, SESSION_STORE_URL=store.url) as one,
        Server(base, SESSION_STORE_URL=store.url) as two,
    ):
        here = one.session("w")
        there, file = here.at(two.url + "/mcp"), base / "w/d/f"
        here.call("read_file", path="d/f")
        add_a_line(file)
        assert_refused(there, file)
        one.crash_and_restart()
        assert_refused(here, file)
        there.call("read_file", path="d/f")
        assert_written(here, file)
        there.call("edit_file", path="d/f", edits=[{"oldText": "mine", "newText": "ours"}])
        assert_written(here, file)


def test_of_readers_that_overwrite_at_once_only_one_succeeds(server, folder, file):
    agents = [server.session(folder.name) for _ in range(6)]
    for turn in range(5):
        for agent in agents:
            agent.call("read_file", path="d/f", head=1)
        with ThreadPoolExecutor(len(agents)) as pool:
            calls = [
                pool.submit(agent.reply, "write_file", path="d/f", content=f"{turn} {agent.id}") for agent in agents
            ]
        (winner,) = [agent for agent, call in zip(agents, calls, strict=True) if not call.result()["result"]["isError"]]
        assert file.read_text() == f"{turn} {winner.id}"


def test_a_sessions_own_changes_at_once_are_no_reason_to_refuse(agent, file):
    agent.call("read_file", path="d/f", head=1)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: agent.call("write_file", path="d/f", content=f"<{n}>\n", mode="append"), range(16)))
        list(pool.map(lambda n: agent.call("edit_file", path="d/f", oldText=f"<{n}>", newText="done"), range(16)))
    assert_written(agent, file)


def test_replacements_edits_and_appends_at_once_all_land(agent, folder):
    make_files(folder, {"d/f": "".join(f"<{n}>\n" for n in range(40))})

    def change(n):
        if n % 2:
            agent.call("replace_in_files", query=f"<{n}>", replacement=f"[{n}]")
        else:
            step = {"action": "edit", "path": "d/f", "oldText": f"<{n}>", "newText": f"[{n}]"}
            agent.call("batch_changes", changes=[step])
        agent.call("write_file", path="d/f", content="+\n", mode="append")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(change, range(40)))
    assert (folder / "d/f").read_text() == "".join(f"[{n}]\n" for n in range(40)) + "+\n" * 40


def test_a_file_that_is_read_again_is_guarded_as_it_was_last_read(agent, folder):
    path = folder / "old.txt"

    def change(text):
        path.write_text(text)
        os.utime(path, (1, 1))

    change("one")
    assert [agent.call("read_file", path="old.txt") for _ in range(2)] == ["one", "one"]
    change("two")
    assert agent.call("read_file", path="old.txt") == "two"
    change("one")
    assert "changed since you last read" in agent.error("write_file", path="old.txt", content="mine")
    agent.call("read_file", path="old.txt")
    agent.call("write_file", path="old.txt", content="mine")
    assert path.read_text() == "mine"
