import os
import subprocess
import uuid

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.adapters.filesystem.history.rig import LINES, append, attempt, copy, delete, edit, move, texts, undo, write
from tests.support import STRESS, Server, change_id, make_files, need, snapshot


def test_any_sequence_of_changes_undone_in_reverse_restores_every_byte_and_mode(server):
    paths = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/a", "n/m", "n/m/a", "link", "x.zip", "d/x.tar"])
    texts = st.sampled_from(["", "one\n", "two one\r\n", "é"])

    class Changes(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = server.base / uuid.uuid4().hex
            make_files(self.folder, {"a": "one\n", "d/a": "one two", "d/e/a": "\ufeffone".encode("utf-16-le")})
            (self.folder / "a").chmod(0o751)
            (self.folder / "d/e").chmod(0o700)
            (self.folder / "link").symlink_to("d/a")
            self.agent = server.session(self.folder.name)
            self.done = []

        def attempt(self, tool, **arguments):
            before = snapshot(self.folder)
            _, text = attempt(self.agent, tool, **arguments)
            if "This is change" in text:
                self.done.append((change_id(text), before))
            else:
                assert snapshot(self.folder) == before, text

        @rule(path=paths, content=texts, mode=st.sampled_from(["overwrite", "append", "create"]))
        def write(self, path, content, mode):
            self.attempt("write_file", path=path, content=content, mode=mode)

        @rule(path=paths, content=texts)
        def upload(self, path, content):
            before = snapshot(self.folder)
            response = server.put(f"/workspaces/{self.folder.name}/files/{path}", content)
            if response.is_success:
                self.done.append((response.json()["change"], before))

        @rule(path=paths, new=texts)
        def edit(self, path, new):
            self.attempt("edit_file", path=path, edits=[{"oldText": "one", "newText": new, "replaceAll": True}])

        @rule(new=texts)
        def replace(self, new):
            self.attempt("replace_in_files", query="one", replacement=new)

        @rule(
            tool=st.sampled_from(["move_file", "copy_file"]), source=paths, destination=paths, overwrite=st.booleans()
        )
        def transfer(self, tool, **arguments):
            self.attempt(tool, **arguments)

        @rule(path=paths)
        def delete(self, path):
            self.attempt("delete_file", path=path, recursive=True)

        @rule(path=paths)
        def make_folder(self, path):
            self.attempt("create_directory", path=path)

        @rule(source=paths, archive=st.sampled_from(["x.zip", "d/x.tar"]), destination=paths | st.just("."))
        def pack_and_unpack(self, source, archive, destination):
            self.attempt("create_archive", source=source, destination=archive)
            self.attempt("extract_archive", source=archive, destination=destination)

        @rule(age=st.integers(1, 4), force=st.booleans())
        def undo(self, age, force):
            if len(self.done) >= age:
                self.attempt("undo_change", id=self.done[-age][0], force=force)

        def teardown(self):
            for number, before in reversed(self.done):
                self.agent.call("undo_change", id=number)
                assert snapshot(self.folder) == before

    run_state_machine_as_test(Changes, settings=settings(max_examples=1500 if STRESS else 60, stateful_step_count=20))


def test_later_work_is_lost_only_by_force_and_even_then_comes_back(agent, folder):
    first = write(agent, "d/f", "first")
    write(agent, "d/f", "later")
    assert "force" in agent.error("undo_change", id=first)
    forced = change_id(agent.call("undo_change", id=str(first), force=True))
    assert snapshot(folder) == {}
    assert "already undone" in agent.error("undo_change", id=first)
    agent.call("undo_change", id=forced)
    assert (folder / "d/f").read_text() == "later"


def test_work_by_another_program_counts_as_later_work(agent, folder):
    make_files(folder, {"d/f": "1"})
    written = write(agent, "f", "same")
    copied = change_id(agent.call("copy_file", source="d", destination="e"))
    make_files(folder, {"f": "size", "e/f": "2"})
    for number in (written, copied):
        assert "later work" in agent.error("undo_change", id=number)


def test_a_forced_undo_of_an_append_displaces_another_file_whole(agent, folder):
    write(agent, "f", "a")
    appended = append(agent, "f", "b")
    write(agent, "f", "something else")
    assert "later work" in agent.error("undo_change", id=appended)
    forced = agent.call("undo_change", id=appended, force=True)
    assert "displaced later work at f." in forced
    assert texts(folder) == {"f": "a"}
    undo(agent, id=change_id(forced))
    assert texts(folder) == {"f": "something else"}


def test_a_path_undoes_the_latest_change_there(agent, folder):
    make_files(folder, {"a": "old", "d/x": "x"})
    write(agent, "a", "new")
    agent.call("delete_file", path="d", recursive=True)
    write(agent, "b", "other")
    agent.call("undo_change", path="a")
    agent.call("undo_change", path="d/x")
    assert [(folder / name).read_text() for name in ("a", "b", "d/x")] == ["old", "other", "x"]
    assert "No such change" in agent.error("undo_change", path="never")


def test_changes_are_listed_newest_first(agent):
    first = write(agent, "a", "")
    moved = change_id(agent.call("move_file", source="a", destination="d/b"))
    write(agent, "c", "")
    rows = [line.split("  ") for line in agent.call("list_changes", path="a").splitlines()]
    assert [[row[0], *row[2:5]] for row in rows] == [
        [str(moved), "loopback", "move_file", "a -> d/b"],
        [str(first), "loopback", "write_file", "a"],
    ]
    assert "Cut at 1" in agent.blocks("list_changes", limit=1)[1]


def test_a_caller_sees_only_changes_wholly_inside_its_workspace(server, agent, folder):
    inner = server.session(f"{folder.name}/inner")
    inside = write(agent, "inner/a", "")
    across = change_id(agent.call("move_file", source="inner/a", destination="a"))
    beside = write(agent, "inner2/a", "")
    assert [line.split()[0] for line in inner.call("list_changes").splitlines()] == [str(inside)]
    for number in (across, beside, 10**9):
        assert "No such change" in inner.error("undo_change", id=number, force=True)


def test_old_content_is_kept_without_a_copy(server, agent, folder):
    make_files(folder, {"big": bytes(5_000_000), "log": "x" * 5_000_000})
    big, log = (folder / "big").stat(), (folder / "log").stat()
    written = server.metric("mcp_bytes_written_total")
    kept = server.base.glob(f".fsmcp/history/*/{write(agent, 'big', 'new')}.*")
    write(agent, "log", "end", mode="append")
    assert any(os.path.samestat(path.stat(), big) for path in kept)
    assert os.path.samestat((folder / "log").stat(), log)
    assert server.metric("mcp_bytes_written_total") - written < 100


def test_undo_works_after_a_crash_and_the_history_ignores_itself_in_git(tmp_path):
    make_files(base := tmp_path / "base", {"f": "old"})
    with Server(base, SESSION_FILE=tmp_path / "s/s.json") as server:
        agent = server.session()
        number = write(agent, "f", "new")
        server.crash_and_restart()
        agent.call("undo_change", id=number)
    subprocess.run([need("git"), "init", "-q"], cwd=base, check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=base) == b"?? f\n"
    assert (base / "f").read_text() == "old"


def test_an_append_through_another_hard_link_leaves_the_history_alone(agent, folder):
    make_files(folder, {"a": "one"})
    os.link(folder / "a", folder / "b")
    number = write(agent, "a", "other")
    write(agent, "b", " two", mode="append")
    agent.call("undo_change", id=number)
    assert [(folder / name).read_text() for name in "ab"] == ["one", "one two"]


def test_with_no_arguments_it_steps_back_through_the_callers_own_run(agent, other, folder):
    for content in "123":
        write(agent, "a", content)
        write(other, "b", content)
    for expected in ({"a": "2"}, {"a": "1"}, {}):
        undo(agent)
        assert texts(folder) == expected | {"b": "3"}
    assert "nothing to undo" in agent.error("undo_change")
    assert "nothing to undo" in agent.error("undo_change", id="", path="", run="", since="")


def test_the_same_path_steps_further_back(agent, other, folder):
    write(agent, "a", "1")
    write(other, "a", "2")
    write(agent, "a", "3")
    write(agent, "b", "stays")
    for expected in ({"a": "2"}, {"a": "1"}, {}):
        undo(agent, path="a")
        assert texts(folder) == expected | {"b": "stays"}


def test_a_chain_of_redos_of_large_things_can_be_entered_anywhere(agent, folder):
    make_files(folder, {"big": bytes(40_000_000), "d/big": bytes(40_000_001), "d/small": "s"})
    start = snapshot(folder)
    first = write(agent, "big", "small now")
    delete(agent, "d")
    end = snapshot(folder)
    number = undo(agent, run="current")
    for expected in (end, start, end):
        number = undo(agent, id=number)
        assert snapshot(folder) == expected
    undo(agent, since=first)
    assert snapshot(folder) == start


def test_a_move_takes_later_edits_back_with_it(agent, other, folder):
    make_files(folder, {"a": LINES, "d/x": "x"})
    move(agent, "a", "b")
    edit(agent, "b", "line 2\n", "mine\n")
    move(agent, "d", "e")
    edit(other, "b", "line 15\n", "theirs\n")
    write(other, "e/y", "y")
    assert "other lines are kept in a." in agent.call("undo_change", run="current")
    assert texts(folder) == {"a": LINES.replace("line 15", "theirs"), "d/x": "x", "d/y": "y"}


def test_a_forced_undo_of_a_move_follows_the_thing_or_says_that_it_is_gone(agent, other, folder):
    make_files(folder, {"a": "a", "x": "x"})
    first, second = move(agent, "a", "b"), move(agent, "x", "y")
    later = move(other, "b", "c")
    (folder / "y").unlink()
    assert f"b has been moved or deleted since change {first}, by change {later}." in agent.error(
        "undo_change", id=first
    )
    assert "displaced later work at c." in agent.call("undo_change", id=first, force=True)
    assert "no longer there: y." in agent.call("undo_change", id=second, force=True)
    assert texts(folder) == {"a": "a"}


def test_a_copied_folder_stays_for_what_others_put_in_it(agent, other, folder):
    make_files(folder, {"d/a": "a", "d/sub/b": "b"})
    number = copy(agent, "d", "e")
    write(other, "e/theirs", "t")
    assert "hold later work: e." in agent.call("undo_change", id=number)
    assert [name for name in snapshot(folder) if name.startswith("e")] == ["e", "e/theirs"]


def test_force_names_a_newcomer_that_takes_the_place_of_a_deleted_member(agent, other, folder):
    make_files(folder, {"d/a": "a"})
    number = copy(agent, "d", "e")
    delete(other, "e/a")
    write(other, "e/theirs", "t")
    assert "displaced later work at e." in agent.call("undo_change", id=number, force=True)


def test_force_clears_a_file_that_stands_where_a_folder_was(agent, other, folder):
    make_files(folder, {"d/a": "old"})
    number = write(agent, "d/a", "new")
    delete(other, "d")
    write(other, "d", "a file")
    assert "displaced later work at d." in agent.call("undo_change", id=number, force=True)
    assert texts(folder) == {"d/a": "old"}


def test_what_a_move_replaced_is_found_after_an_undo_and_a_redo(agent, folder):
    make_files(folder, {"a": "a", "b": bytes(40_000_000)})
    start = snapshot(folder)
    number = move(agent, "a", "b", overwrite=True)
    undone = undo(agent, id=number)
    assert "no longer kept" not in agent.call("show_diff", id=number, summary=True)
    undo(agent, id=undone)
    assert "no longer kept" not in agent.call("show_diff", id=number, summary=True)
    undo(agent, id=number)
    assert snapshot(folder) == start


def test_a_large_copy_is_found_after_it_went_back_under_another_name(agent, folder):
    make_files(folder, {"big": bytes(40_000_000)})
    move(agent, "big", "a")
    moved = snapshot(folder)
    number = delete(agent, "a")
    undo(agent, id=undo(agent, run="current"))
    undo(agent, id=number)
    assert snapshot(folder) == moved


def test_a_run_that_edited_and_deleted_a_large_folder_can_be_undone_again_after_a_redo(agent, folder):
    make_files(folder, {"d/big": bytes(40_000_000), "d/a": "old"})
    start = snapshot(folder)
    write(agent, "d/a", "new")
    delete(agent, "d")
    for _ in range(2):
        number = undo(agent, run="current")
        assert snapshot(folder) == start
        undo(agent, id=number)
        assert snapshot(folder) == {}
