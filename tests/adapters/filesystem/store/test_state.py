"""The state folder: backups of it, moving it, and what else may happen to it."""

import shutil
import subprocess

import pytest

from tests.support import Server, change_id, make_files, need, refused_start, snapshot

FILES = {"w/a.txt": "one\ntwo\nthree\n", "w/d/e/b.txt": "b", "w/big.bin": bytes(range(256)) * 8000, "w/gone/c.txt": "c"}
CALLS = [
    ("write_file", {"path": "a.txt", "content": "one\n2\nthree\n"}),
    ("write_file", {"path": "a.txt", "content": "four\n", "mode": "append"}),
    ("move_file", {"source": "d", "destination": "moved"}),
    ("move_file", {"source": "big.bin", "destination": "moved/big.bin"}),
    ("copy_file", {"source": "moved", "destination": "copy"}),
    ("write_file", {"path": "moved/big.bin", "content": "small"}),
    ("delete_file", {"path": "gone", "recursive": True}),
]
BACKUPS = {
    "cp": "cp -a base restored",
    "rsync": "rsync -a base/ restored",
    "tar": "mkdir restored && tar -C base -cf - . | tar -C restored -xpf -",
}


def work(server):
    """Each change's id, and the files before it."""
    agent, done = server.session("w"), []
    for tool, arguments in CALLS:
        before = snapshot(server.base / "w")
        done.append((change_id(agent.call(tool, **arguments)), before))
    return done


def undo_all(server, done):
    agent = server.session("w")
    for number, before in reversed(done):
        agent.call("undo_change", id=number)
        assert snapshot(server.base / "w") == before


@pytest.mark.parametrize("program", BACKUPS)
def test_a_backup_keeps_the_history_usable(tmp_path, program):
    need(program)
    make_files(tmp_path / "base", FILES)
    with Server(tmp_path / "base") as server:
        done = work(server)
    subprocess.run(BACKUPS[program], shell=True, cwd=tmp_path, check=True)
    with Server(tmp_path / "restored") as server:
        undo_all(server, done)


def test_state_dir_keeps_all_state_out_of_the_tree_and_takes_over_what_was_there(tmp_path):
    make_files(base := tmp_path / "base", FILES)
    with Server(base, SESSION_FILE=tmp_path / "s/s.json") as server:
        done = work(server)
    with Server(base, SESSION_FILE=tmp_path / "s/s.json", STATE_DIR=tmp_path / "state") as server:
        server.session("w").call("read_file", path="a.txt")
        undo_all(server, done)
        assert [path.name for path in base.iterdir()] == ["w"]


def test_a_state_dir_inside_the_base_is_hidden(tmp_path):
    make_files(tmp_path, {"ops/notes.txt": ""})
    with Server(tmp_path, STATE_DIR=tmp_path / "ops/state") as server:
        agent = server.session()
        agent.call("delete_file", path="ops/notes.txt")
        assert agent.call("list_directory", path="ops") == "The folder is empty."
        assert "own state" in agent.error("read_file", path="ops/state/ledger")
        assert "own state" in agent.error("delete_file", path="ops", recursive=True)
        agent.call("undo_change")


@pytest.mark.parametrize("folder", ["base", ".", "other", "other/staging/work.txt"])
def test_a_state_dir_that_holds_anything_else_stops_the_start(tmp_path, folder):
    make_files(tmp_path, {"base/a": "", "other/staging/work.txt": "precious"})
    assert "STATE_DIR" in refused_start(tmp_path / "base", STATE_DIR=tmp_path / folder)


def test_deleting_the_state_loses_the_history_and_nothing_else(tmp_path):
    make_files(tmp_path, FILES)
    with Server(tmp_path) as server:
        agent = server.session("w")
        agent.call("write_file", path="a.txt", content="first")
        shutil.rmtree(tmp_path / ".fsmcp")
        assert agent.call("list_changes") == "No changes found"
        undo_all(server, work(server))
        assert (tmp_path / "w/a.txt").read_text() == "first"
        assert server.get("/ready").status_code == 200


def test_stray_names_and_damaged_lines_in_the_state_do_no_harm(tmp_path):
    make_files(tmp_path, FILES)
    with Server(tmp_path) as server:
        done = work(server)
        server.stop()
        strays = ("history/0.bak/1.0", "history/².old", "log/0.bak", "log/²", "log/7/x", "journal/0a.bak", "notes/x/y")
        make_files(tmp_path / ".fsmcp", dict.fromkeys(strays, "stray"))
        with open(tmp_path / ".fsmcp/log/0", "ab") as log:
            log.write(b'\n{"id":900,"in":"/w/",\0\0\0}\n{"id":901,"in":"/w/","run')
        (tmp_path / ".fsmcp/replicas").write_bytes(b"")
        undo_all(server.start(), done)
        assert "Traceback" not in server.log


def test_the_state_ignores_itself_in_git(tmp_path):
    make_files(base := tmp_path / "base", {"f": "old"})
    with Server(base, SESSION_FILE=tmp_path / "s/s.json") as server:
        server.session().call("write_file", path="f", content="new")
    subprocess.run([need("git"), "init", "-q"], cwd=base, check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=base) == b"?? f\n"
