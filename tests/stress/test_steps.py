"""A crash or an error at each step of each kind of change."""

import errno
import itertools
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.stress import saboteur
from tests.stress.every_tool import zipped
from tests.stress.rig import SEED, Connection, leftovers, linux_only, report
from tests.stress.saboteur import CRASH, Orders
from tests.stress.volumes import small_disk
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
UNDO = "undo_change", {"id": "the last"}
BATCH = (
    "batch_changes",
    {
        "changes": [
            {"action": "move", "path": "tree", "destination": "aside"},
            {"action": "move", "path": "other", "destination": "tree"},
            {"action": "move", "path": "aside", "destination": "other"},
            {"action": "move", "path": "other/c.txt", "destination": "new/c.txt"},
            {"action": "write", "path": "tree/d.txt", "content": "new d"},
            {"action": "delete", "path": "b.txt"},
        ]
    },
)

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
    "large write": [("write_file", {"path": "a.txt", "content": "large\n" * 60_000})],
    "mkdir": [("create_directory", {"path": "x/y"})],
    "batch": [BATCH],
    "undo a batch": [BATCH, UNDO],
    "undo a replace": [REPLACE, UNDO],
    "undo an append": [APPEND, UNDO],
    "undo a move": [MOVE, UNDO],
    "undo a create": [CREATE, UNDO],
    "redo an append": [APPEND, UNDO, UNDO],
}
HISTORIES = {"kept": {}, "off": {"HISTORY_DAYS": 0}, "pruning": {"HISTORY_MAX_BYTES": 3000, "HISTORY_MIN_HOURS": 0}}
HISTORIES["elsewhere"] = {"STATE_DIR": "on another file system"}
UNDOABLE = ("kept", "elsewhere")
QUICK = [
    *((name, "kept") for name in ("write", "upload", "append", "move over a folder", "replace", "undo an append")),
    ("batch", "kept"),
    ("move over a folder", "elsewhere"),
    ("replace", "off"),
    ("write", "pruning"),
]
ALL = [(name, history) for history in HISTORIES for name in CHANGES if history in UNDOABLE or UNDO not in CHANGES[name]]
CASES = ALL if STRESS else QUICK


class Trial(NamedTuple):
    """One change, in a workspace of its own."""

    server: Server
    folder: Path
    calls: list
    changes: list

    def listed(self):
        """The ids of its changes, newest first."""
        return [int(line.split()[0]) for line in self.call("list_changes").splitlines() if line[0].isdigit()]

    def send(self, tool, arguments):
        if (tool, arguments) == UNDO:
            arguments = {"id": self.changes[-1]}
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
        """Begins a change and makes none, so that one that a failing volume left pending is finished."""
        self.call("create_directory", path=".")


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    """A sabotaged server for each history setting, started when first asked for."""
    started = {}

    def rig(history):
        if history not in started:
            folder = tmp_path_factory.mktemp("steps")
            orders = Orders.shared(folder / "orders")
            settings = dict(HISTORIES[history])
            if "STATE_DIR" in settings:
                settings["STATE_DIR"] = stack.enter_context(
                    small_disk(folder / "image", folder / "state", 512, 100_000)
                ).path
            server = Server(folder / "base", command=saboteur.command(folder / "orders"), **settings)
            stack.callback(server.__exit__)
            started[history] = server.start(), orders
        return started[history]

    with ExitStack() as stack:
        yield rig


_numbers = itertools.count()


def prepare(server, name):
    trial = Trial(server, server.base / f"w{next(_numbers)}", CHANGES[name], [])
    make_files(trial.folder, FILES)
    for tool, arguments in trial.calls[:-1]:
        trial.changes.append(change_id(trial.call(tool, **arguments)))
    return trial


def outcomes(server, name):
    trial = prepare(server, name)
    before = snapshot(trial.folder)
    assert trial.run()[0]
    after = snapshot(trial.folder)
    assert after != before
    return before, after


def visible(folder):
    """What an error kept from being removed is hidden from callers, and goes with the next tidy-up."""
    return {path: state for path, state in snapshot(folder).items() if ".fsmcp-tmp-" not in path}


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def check_history(trial, history, *, made, before):
    """The history agrees with the files: it lists the change only if it was made, and can take it back."""
    if history not in UNDOABLE:
        return
    listed = trial.listed()
    assert len(listed) == len(trial.calls) - 1 + made
    if made:
        assert change_id(trial.call("undo_change", id=listed[0]))
        assert visible(trial.folder) == before
    elif listed:
        trial.call("undo_change", id=listed[0])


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
    assert set(made) == {False, True}
    assert made == sorted(made), "there is one moment at which a change is made"
    report(crashes=len(made))


@pytest.mark.parametrize("name", CHANGES if STRESS else ["append", "batch", "undo an append"])
def test_a_second_crash_at_any_step_of_the_recovery_changes_nothing(rigs, name):
    server, orders = rigs("kept")
    before, after = outcomes(server, name)

    def crash(step, recovery_step=0):
        trial = prepare(server, name)
        orders.recovery_countdown = recovery_step
        with orders.strike(step, CRASH), suppress(ConnectionError):
            trial.run()
        trial.call("list_directory", path=".")
        unspent, orders.recovery_countdown = orders.recovery_countdown, 0
        return trial, unspent

    # The first step after which the change counts as made leaves the most to finish.
    first = next(step for step in itertools.count(1) if snapshot(crash(step)[0].folder) == after)
    for step in itertools.count(1):
        trial, unspent = crash(first, step)
        if unspent:
            break
        assert snapshot(trial.folder) == after, f"step {step}"
        check_history(trial, "kept", made=True, before=before)
        assert leftovers(server.base) == []
    assert step > 3
    report(crashes_in_recovery=step - 1)


@pytest.mark.parametrize("name", CHANGES if STRESS else ["write", "append", "move over a folder", "delete", "batch"])
@pytest.mark.parametrize("keeps_time", [False, True], ids=["plainly", "with the old size and time"])
def test_recovery_never_overwrites_what_another_program_wrote_since(rigs, name, keeps_time):
    server, orders = rigs("kept")
    before, after = outcomes(server, name)
    touched = [path for path in before | after if before.get(path) != after.get(path)]
    for step in itertools.count(1):
        trial, theirs = prepare(server, name), {}
        with orders.held_down():
            with orders.strike(step, CRASH), suppress(ConnectionError):
                trial.run()
            if not orders.struck:
                break
            for number, path in enumerate(trial.folder / path for path in touched):
                if path.is_file():
                    old = path.stat()
                    content = f"{number}#".encode().ljust(old.st_size if keeps_time else 20, b"#")[
                        : old.st_size if keeps_time else 20
                    ]
                    path.write_bytes(content)
                    theirs[path] = content
                    if keeps_time:
                        os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
        trial.call("list_directory", path=".")
        # A move may still take it to its new name.
        found = [content for _, content in snapshot(trial.folder).values()]
        assert all(content in found for content in theirs.values()), f"step {step}"
    assert step > 5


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
        found = visible(trial.folder)
        if succeeded:
            assert found == after, f"step {step}: {text}"
        else:
            failures += 1
            assert "Input/output error" in text or "full" in text or "pruned" in text, text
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
    wait_until(lambda: leftovers(server.base) == [] and not any(server.base.glob("*/.fsmcp-tmp-*")))
