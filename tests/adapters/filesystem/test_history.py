import os
import subprocess
import uuid

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.support import STRESS, Server, change_id, make_files, need, refused_start, snapshot, wait_until


def write(agent, path, content, **options):
    return change_id(agent.call("write_file", path=path, content=content, **options))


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
            text = "".join(block["text"] for block in self.agent.reply(tool, **arguments)["result"]["content"])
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


def test_a_forced_undo_of_an_append_never_cuts_another_file(agent, folder):
    write(agent, "f", "a")
    appended = write(agent, "f", "b", mode="append")
    write(agent, "f", "something else")
    assert "later changes" in agent.error("undo_change", id=appended, force=True)
    assert (folder / "f").read_text() == "something else"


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
    assert [[row[0], *row[2:]] for row in rows] == [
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
    (kept,) = server.base.glob(f".fsmcp/history/*/{write(agent, 'big', 'new')}.*")
    write(agent, "log", "end", mode="append")
    assert os.path.samestat(kept.stat(), big)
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


def kept_bytes(base):
    return sum(path.stat().st_size for path in base.glob(".fsmcp/history/*/*"))


def test_the_oldest_changes_go_at_the_size_limit(tmp_path):
    with Server(tmp_path, HISTORY_MAX_BYTES="1MB") as server:
        agent = server.session()
        numbers = [write(agent, "f", str(n % 10) * 100_000) for n in range(30)]
        assert 700_000 < kept_bytes(tmp_path) <= 1_020_000
        assert "No such change" in agent.error("undo_change", id=numbers[1], force=True)
        make_files(tmp_path, {"huge": bytes(2_000_000)})
        assert "cannot be undone" in agent.call("delete_file", path="huge")
        assert "HISTORY_MAX_BYTES" in agent.error("undo_change", path="huge")
        agent.call("undo_change", id=numbers[-1])


def test_changes_go_when_they_are_old(tmp_path):
    make_files(tmp_path, {"f": "old"})
    with Server(tmp_path, HISTORY_DAYS=1 / 86400) as server:
        agent = server.session()
        write(agent, "f", "new")
        wait_until(lambda: not list(tmp_path.glob(".fsmcp/history/*/*.*")))
        assert agent.call("list_changes") == "No changes found"


def test_zero_days_keeps_nothing(tmp_path):
    make_files(tmp_path, {"f": "old", "d/x": "old"})
    with Server(tmp_path, HISTORY_DAYS=0) as server:
        agent = server.session()
        assert "cannot be undone" in agent.call("write_file", path="f", content="new")
        agent.call("delete_file", path="d", recursive=True)
        assert agent.call("list_changes") == "No changes found"
    assert [
        path.name for path in (tmp_path / ".fsmcp").rglob("*") if path.is_file() and path.read_bytes() == b"old"
    ] == []


@pytest.mark.parametrize("ledger", ['{"version": 1, "first": 7, "next": 8, "bytes": 200, "pending": null}', "damaged"])
def test_a_history_of_format_1_still_opens(tmp_path, ledger):
    record = (
        '{"id":7,"time":4102444800.0,"caller":"token","tool":"write_file","steps":[["put","f",".fsmcp/staging/x-0",'
        '".fsmcp/history/0/7.0","file:3:1000000000","file:3:2000000000",null]],"size":3,"undoes":null,"lost":null}\n'
    )
    state = {".fsmcp/ledger": ledger.ljust(256), ".fsmcp/history/0/log": record, ".fsmcp/history/0/7.0": "old"}
    make_files(tmp_path, state | {"f": "new"})
    os.utime(tmp_path / ".fsmcp/history/0/7.0", (1, 1))
    os.utime(tmp_path / "f", (2, 2))
    with Server(tmp_path) as server:
        assert change_id(server.session().call("undo_change", id=7)) > 7
    assert (tmp_path / "f").read_text() == "old"


def test_a_history_of_a_later_format_stops_the_start(tmp_path):
    make_files(tmp_path, {".fsmcp/ledger": '{"version": 3}'})
    assert "format 3" in refused_start(tmp_path)


def test_an_append_through_another_hard_link_leaves_the_history_alone(agent, folder):
    make_files(folder, {"a": "one"})
    os.link(folder / "a", folder / "b")
    number = write(agent, "a", "other")
    write(agent, "b", " two", mode="append")
    agent.call("undo_change", id=number)
    assert [(folder / name).read_text() for name in "ab"] == ["one", "one two"]
