"""A crash or an error at each step of each kind of change."""

import errno
import itertools
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.stress import saboteur
from tests.stress.every_tool import zipped
from tests.stress.rig import SEED, Connection, leftovers, linux_only, report
from tests.stress.saboteur import CRASH, Orders
from tests.support import STRESS, Server, change_id, make_files, snapshot, wait_until

pytestmark = linux_only


FILES = {
    "a.txt": "old a\n" * 200,
    "b.txt": "old b\n",
    "tree/c.txt": "old c\n",
    "other/d.txt": "d\n",
    "pack.zip": zipped({"tree/e.txt": "e", "fresh/f.txt": "f"}),
}
WRITE = "write_file", {"path": "a.txt", "content": "new\n" * 500}
APPEND = "write_file", {"path": "a.txt", "content": "more\n" * 500, "mode": "append"}
CREATE = "write_file", {"path": "x/y/new.txt", "content": "new"}
MOVE = "move_file", {"source": "tree", "destination": "other", "overwrite": True}
REPLACE = "replace_in_files", {"query": "old", "replacement": "newer"}
UNDO = "undo_change", {}

# The last call of each is the one that is struck.
CHANGES = {
    "write": [WRITE],
    "create with parents": [CREATE],
    "upload": [("PUT", {"path": "a.txt", "content": b"uploaded\n" * 500})],
    "append": [WRITE, APPEND],
    "move over a folder": [MOVE],
    "move over a file": [("move_file", {"source": "a.txt", "destination": "tree/c.txt", "overwrite": True})],
    "copy": [("copy_file", {"source": "tree", "destination": "x/copy"})],
    "delete": [("delete_file", {"path": "tree", "recursive": True})],
    "replace": [REPLACE],
    "extract": [("extract_archive", {"source": "pack.zip", "destination": "."})],
    "undo a replace": [REPLACE, UNDO],
    "undo an append": [APPEND, UNDO],
    "undo a move": [MOVE, UNDO],
    "undo a create": [CREATE, UNDO],
    "redo an append": [APPEND, UNDO, UNDO],
}
HISTORIES = {"kept": {}, "off": {"HISTORY_DAYS": 0}, "pruning": {"HISTORY_MAX_BYTES": 3000}}
QUICK = [
    *((name, "kept") for name in ("write", "upload", "append", "move over a folder", "replace", "undo an append")),
    ("undo a replace", "kept"),
    ("replace", "off"),
    ("write", "pruning"),
]
ALL = [(name, history) for history in HISTORIES for name in CHANGES if history == "kept" or UNDO not in CHANGES[name]]
CASES = ALL if STRESS else QUICK


class Trial(NamedTuple):
    """One change, in a workspace of its own."""

    server: Server
    folder: Path
    calls: list

    def send(self, tool, arguments):
        with Connection(self.server, self.folder.name) as connection:
            if tool == "PUT":
                status, body = connection.send("PUT", f"/files/{arguments['path']}", arguments["content"])
                assert status in (200, 503, 507), body
                return status == 200, body.decode()
            return connection.attempt(tool, **arguments)

    def call(self, tool, **arguments):
        succeeded, text = self.send(tool, arguments)
        assert succeeded, text
        return text

    def run(self):
        return self.send(*self.calls[-1])

    def settle(self):
        """Takes the lock and changes nothing, so that a revert that was left pending is finished."""
        self.call("create_directory", path=".")


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    """A sabotaged server for each history setting, started when first asked for."""
    started = {}

    def rig(history):
        if history not in started:
            folder = tmp_path_factory.mktemp("steps")
            orders = Orders.shared(folder / "orders")
            server = Server(folder / "base", command=saboteur.command(folder / "orders"), **HISTORIES[history])
            started[history] = server.start(), orders
        return started[history]

    yield rig
    for server, _ in started.values():
        server.__exit__()


_numbers = itertools.count()


def prepare(server, name):
    trial = Trial(server, server.base / f"w{next(_numbers)}", CHANGES[name])
    make_files(trial.folder, FILES)
    for tool, arguments in trial.calls[:-1]:
        trial.call(tool, **arguments)
    return trial


def outcomes(server, name):
    trial = prepare(server, name)
    before = snapshot(trial.folder)
    assert trial.run()[0]
    after = snapshot(trial.folder)
    assert after != before
    return before, after


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def check_history(trial, history, *, made, before):
    """The history agrees with the files: it lists the change only if it was made, and can take it back."""
    if history != "kept":
        return
    listed = [line for line in trial.call("list_changes").splitlines() if line[0].isdigit()]
    assert len(listed) == len(trial.calls) - 1 + made
    if made:
        assert change_id(trial.call("undo_change"))
        assert snapshot(trial.folder) == before
    elif listed:
        trial.call("undo_change")


@pytest.mark.parametrize(("name", "history"), CASES)
def test_a_crash_at_any_step_leaves_the_change_whole_or_not_at_all(rigs, name, history):
    server, orders = rigs(history)
    before, after = outcomes(server, name)
    made = []
    for step in itertools.count(1):
        trial = prepare(server, name)
        stamps = times(trial.folder)
        with orders.strike(step, CRASH), suppress(ConnectionError):
            trial.run()
        if not orders.struck:
            break
        # Only a read, so what is seen next is what the start itself put right.
        trial.call("list_directory", path=".")
        found = snapshot(trial.folder)
        assert found in (before, after), f"step {step}"
        made.append(found == after)
        assert made[-1] or times(trial.folder) == stamps, f"step {step}"
        assert leftovers(server.base) == [], f"step {step}"
        check_history(trial, history, made=made[-1], before=before)
    assert set(made) == {False, True} or (history == "off" and len(made) > 5)
    assert len(os.listdir(server.base / ".fsmcp/staging")) <= 1
    report(crashes=len(made))


@pytest.mark.parametrize("name", CHANGES if STRESS else ["append", "move over a folder", "undo an append"])
def test_a_second_crash_at_any_step_of_the_recovery_changes_nothing(rigs, name):
    server, orders = rigs("kept")
    before, after = outcomes(server, name)

    def crash(step, recovery_step=0):
        trial = prepare(server, name)
        stamps = times(trial.folder)
        orders.recovery_countdown = recovery_step
        with orders.strike(step, CRASH), suppress(ConnectionError):
            trial.run()
        trial.call("list_directory", path=".")
        unspent, orders.recovery_countdown = orders.recovery_countdown, 0
        return trial, stamps, unspent

    # The last step before the change counts as made leaves the most to take back.
    trial = prepare(server, name)
    with orders.strike(1000, CRASH):
        trial.run()
        last = 1000 - orders.countdown
    while snapshot(crash(last)[0].folder) == after:
        last -= 1
    for step in itertools.count(1):
        trial, stamps, unspent = crash(last, step)
        if unspent:
            break
        assert snapshot(trial.folder) == before, f"step {step}"
        assert times(trial.folder) == stamps, f"step {step}"
        assert leftovers(server.base) == []
    assert step > 3
    report(crashes_in_recovery=step - 1)


@pytest.mark.parametrize(("name", "history"), CASES)
@pytest.mark.parametrize(
    ("fault", "repeats"), [(errno.EIO, 1), (errno.EIO, 10**6), (errno.ENOSPC, 1)], ids=["EIO", "lasting EIO", "ENOSPC"]
)
def test_an_error_at_any_step_is_told_truly_and_damages_nothing(rigs, name, history, fault, repeats):
    server, orders = rigs(history)
    before, after = outcomes(server, name)
    stride = 1 if STRESS or fault == errno.ENOSPC else 5
    failures = 0
    for step in itertools.count(1 + SEED % stride, stride):
        trial = prepare(server, name)
        with orders.strike(step, fault, repeats=repeats):
            succeeded, text = trial.run()
        if not orders.struck:
            break
        if repeats > 1:
            trial.settle()
        found = snapshot(trial.folder)
        if succeeded:
            assert found == after, f"step {step}: {text}"
        else:
            failures += 1
            assert "Input/output error" in text or "full" in text or "pruned" in text or "gone" in text, text
            # A volume that dies as the change is being recorded cannot be asked which way it went.
            assert found == before or (found == after and "may have been made" in text), f"step {step}: {text}"
        if fault == errno.EIO:
            check_history(trial, history, made=found == after, before=before)
    assert failures or (fault == errno.ENOSPC and step > 5)
    report(errors=(step - 1) // stride)


@pytest.mark.parametrize("history", HISTORIES)
def test_what_a_failing_volume_left_staged_is_removed_once_it_works(rigs, history):
    server, orders = rigs(history)
    for step in range(1, 150, 10):
        trial = prepare(server, "replace")
        with orders.strike(step, errno.EIO, repeats=10**6):
            trial.run()
    wait_until(lambda: leftovers(server.base) == [])
