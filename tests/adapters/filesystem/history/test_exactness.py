"""An undo gives back the exact bytes, to the right thing and the right caller, or refuses."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.adapters.filesystem.history.rig import append, attempt, delete, move, texts, undo, write
from tests.support import STRESS, Server, change_id, make_files, snapshot, wait_until

GIB = 1024**3


def make_sparse(path, size):
    with open(path, "wb") as file:
        file.seek(size - 3)
        file.write(b"end")
    return path.stat()


def test_a_folder_with_two_gigabytes_comes_back(agent, folder):
    make_files(folder, {"d/thesis.txt": "years of work"})
    video = make_sparse(folder / "d/video.mp4", 2 * GIB)
    undo(agent, id=delete(agent, "d"))
    assert (folder / "d/thesis.txt").read_text() == "years of work"
    assert os.path.samestat((folder / "d/video.mp4").stat(), video)


@pytest.mark.parametrize("remover", ["a tool", "another program"])
@pytest.mark.parametrize("way", ["token", "pin", "choice"])
def test_a_newcomer_to_a_workspace_name_gets_nothing_of_the_old_one(named, way, remover):
    name = f"{way}-{remover.split()[1]}"

    def connect(team):
        if way == "token":
            return named.session(token=f"{name}-{team}")
        if way == "pin":
            return named.session(path=f"/workspaces/{name}/mcp", token="admin")
        return named.session(name, token="admin")

    old = connect("old")
    write(old, "keys.env", "secret")
    number = delete(old, "keys.env")
    if remover == "a tool":
        delete(named.session(token="admin"), name)
    else:
        shutil.rmtree(named.base / name)
    new = connect("new")
    for arguments in ({}, {"id": number}, {"path": "keys.env"}):
        assert "No such change" in new.error("undo_change", force=True, **arguments)
    assert new.call("list_changes") == "No changes found"
    assert "No changes found" in new.call("show_diff", since="1")
    assert "No such change" in new.error("read_file", path="keys.env", before=number)
    assert snapshot(named.base / name) == {}


def test_a_workspace_that_is_brought_back_has_its_own_past_and_no_other(named):
    operator, old = named.session(token="admin"), named.session("returning", token="admin")
    write(old, "keys.env", "ours")
    ours, removal = delete(old, "keys.env"), delete(operator, "returning")
    between = named.session("returning", token="admin")
    write(between, "theirs.env", "theirs")
    theirs = delete(between, "theirs.env")
    delete(operator, "returning")
    undo(operator, id=undo(operator, id=undo(operator, id=removal)))
    assert "No such change" in old.error("undo_change", id=theirs)
    undo(old, id=ours)
    assert texts(named.base / "returning") == {"keys.env": "ours"}


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    tokens = [
        {"name": f"{name}-{team}", "token": f"{name}-{team}", "workspace": name}
        for name in ("token-tool", "token-program")
        for team in ("old", "new")
    ]
    make_files(root := tmp_path_factory.mktemp("named"), {"tokens.json": json.dumps(tokens)})
    with Server(root / "base", AUTH_TOKEN="admin", AUTH_TOKENS_FILE=root / "tokens.json") as server:
        yield server


@pytest.fixture
def drafts(folder):
    """Two folders that names, sizes and times cannot tell apart."""
    make_files(folder, {"draft/index.html": "v1", "v2/index.html": "v2"})
    for name in ("draft/index.html", "v2/index.html", "draft", "v2"):
        os.utime(folder / name, (1e9, 1e9))


@pytest.mark.usefixtures("drafts")
def test_a_folder_is_not_taken_for_the_one_that_it_replaced(agent, folder):
    first = move(agent, "draft", "site")
    move(agent, "v2", "site", overwrite=True)
    assert "later work" in agent.error("undo_change", id=first)
    assert texts(folder) == {"site/index.html": "v2"}
    undo(agent, id=first, force=True)
    assert texts(folder) == {"draft/index.html": "v1", "site/index.html": "v2"}


@pytest.mark.usefixtures("drafts")
@pytest.mark.parametrize("when", ["at once", "before a delete", "after a delete was undone"])
def test_nor_for_one_that_another_program_put_there(agent, folder, when):
    first = move(agent, "draft", "site")
    if when == "after a delete was undone":
        undo(agent, id=delete(agent, "site"))
    shutil.rmtree(folder / "site")
    os.rename(folder / "v2", folder / "site")
    if when == "before a delete":
        undo(agent, id=delete(agent, "site"))
    assert "later work" in agent.error("undo_change", id=first)
    assert texts(folder) == {"site/index.html": "v2"}


@pytest.mark.parametrize("repeats", [1, 1_000_000])
def test_equal_size_and_time_do_not_hide_another_programs_write(agent, folder, repeats):
    write(agent, "f", "v1")
    number = write(agent, "f", "v2" * repeats)
    status = (folder / "f").stat()
    with open(folder / "f", "r+b") as file:
        file.seek(repeats * 2 // 3)
        file.write(b"v3")
    os.utime(folder / "f", ns=(status.st_atime_ns, status.st_mtime_ns))
    before = snapshot(folder)
    assert "later work" in agent.error("undo_change", id=number)
    assert snapshot(folder) == before


def test_a_snapshot_of_hard_links_stays_whole(agent, folder, tmp_path):
    make_files(folder, {"log": "one\n"})
    number = append(agent, "log", "two\n")
    shutil.copytree(folder, tmp_path / "snapshot", copy_function=os.link)
    undo(agent, id=number)
    assert texts(folder) == {"log": "one\n"}
    assert texts(tmp_path / "snapshot") == {"log": "one\ntwo\n"}


APPENDER = """
import os, sys, time
path, stop, holds = sys.argv[1:]
flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
held, count = holds == "True" and os.open(path, flags), 0
while not os.path.exists(stop):
    descriptor = held or os.open(path, flags)
    os.write(descriptor, b"theirs %d\\n" % count)
    count += 1
    if not held:
        os.close(descriptor)
    time.sleep(0.0005 if count % 20 else 0.02)
print(count)
"""


@pytest.mark.parametrize("holds_descriptor", [True, False])
def test_no_line_is_lost_while_another_program_appends(agent, folder, tmp_path, holds_descriptor):
    make_files(folder, {"log": "start\n"})
    command = [sys.executable, "-c", APPENDER, folder / "log", tmp_path / "stop", str(holds_descriptor)]
    staying, rounds = [], 1000 if STRESS else 60
    with subprocess.Popen(command, stdout=subprocess.PIPE) as appender:
        try:
            wait_until(lambda: "theirs" in (folder / "log").read_text())
            for number in range(rounds):
                is_undone, _ = attempt(agent, "undo_change", id=append(agent, "log", f"ours {number}\n"))
                if not is_undone:
                    staying.append(f"ours {number}")
        finally:
            (tmp_path / "stop").touch()
        count = int(appender.stdout.read())
    lines = (folder / "log").read_text().splitlines()
    assert [line for line in lines if line.startswith("theirs")] == [f"theirs {number}" for number in range(count)]
    assert [line for line in lines if not line.startswith("theirs")] == ["start", *staying]
    if not holds_descriptor:
        assert len(staying) < rounds


def test_force_keeps_and_names_a_gigabyte_of_later_work(agent, folder):
    number = change_id(agent.call("create_directory", path="out"))
    work = make_sparse(folder / "out/render.bin", int(1.1 * GIB))
    forced = agent.call("undo_change", id=number, force=True)
    assert not (folder / "out").exists()
    undo(agent, id=change_id(forced))
    assert os.path.samestat((folder / "out/render.bin").stat(), work)
    assert "displaced later work at out." in forced


@pytest.mark.parametrize("size", [3, 2_000_000])
@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_mode_that_was_tightened_stays_tight(agent, folder, size, mode):
    make_files(folder, {".env": "a" * size})
    (folder / ".env").chmod(0o644)
    number = write(agent, ".env", "new", mode=mode)
    (folder / ".env").chmod(0o600)
    undo(agent, id=number)
    assert snapshot(folder) == {".env": (0o100600, b"a" * size)}


def test_undone_is_true_of_the_present(agent):
    def undone():
        return [int(line.split()[0]) for line in agent.call("list_changes").splitlines() if "undone" in line]

    written = write(agent, "f", "x")
    first = undo(agent, id=written)
    assert undone() == [written]
    second = undo(agent, id=first)
    assert undone() == [first]
    undo(agent, id=second)
    assert undone() == [second, written]


def test_a_caller_undoes_its_own_change(server, agent, folder):
    write(agent, "a", "a")
    write(server.session(folder.name), "b", "b")
    undo(agent)
    assert texts(folder) == {"b": "b"}
