"""While another process swaps folders and files for links, no call touches anything outside its workspace."""

import ctypes
import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from tests.stress import swapper
from tests.stress.every_tool import attempt, reads, writes, zipped
from tests.stress.rig import SEED, Connection, in_parallel, linux_only, report
from tests.support import STRESS, Server, make_files, snapshot

pytestmark = linux_only

AGENTS = 4
CALLS = 100_000 if STRESS else 3000
EXTRA_CALLS = 500
MAY_NEVER_SUCCEED = set() if STRESS else {"edit_file", "extract_archive"}
PATHS = ["d", "d/f.txt", "d/f.txt", "d/new", "e/sub", "e/sub/f.txt", "e/sub/new", "e/sub/../f.txt", "f.txt", "e/f.txt"]
OUTSIDE = {"f.txt": "SECRET text\n", "SECRET-name": "SECRET text\n", "new/f.txt": "SECRET text\n"}
IN_ALL_EVENTS = 0xFFF


@contextmanager
def watched(*folders):
    """Gives a function that tells whether anything in the folders was opened, read or changed, by any process."""
    libc = ctypes.CDLL(None)
    descriptor = libc.inotify_init1(os.O_NONBLOCK)
    for folder in folders:
        assert libc.inotify_add_watch(descriptor, bytes(folder), IN_ALL_EVENTS) >= 0

    def events():
        with suppress(BlockingIOError):
            return os.read(descriptor, 4096)
        return b""

    try:
        yield events
    finally:
        os.close(descriptor)


def work(server, agent, count):
    chance, succeeded = random.Random(f"{SEED} {agent}"), Counter()
    with Connection(server, "pen/w") as connection:
        connection.initialize()
        for number in range(count):
            path = chance.choice(PATHS)
            calls = [*reads(path), *reads(chance.choice([".", "e"])), *writes(path, chance.choice([*PATHS, "out/x"]))]
            tool, arguments = chance.choice(calls)
            done, text = attempt(connection, tool, arguments)
            assert "SECRET" not in text, (tool, arguments)
            assert "volume failed" not in text, (tool, arguments, text)
            succeeded[tool] += done
            if number % 50 == 0:
                # Copies of copies would grow without end, and a file where a folder was makes dull refusals.
                for name in ("out", "e", "d", "f.txt", "d.tar", "f.txt.tar", "d.unpacked", "f.txt.unpacked"):
                    connection.attempt("delete_file", path=name, recursive=True)
                connection.attempt("create_directory", path="e")
    return succeeded


@pytest.mark.parametrize("outside", ["elsewhere", "base/neighbour"])
def test_no_call_reaches_outside_while_folders_are_swapped_for_links(tmp_path, outside):
    outside, workspace = tmp_path / outside, tmp_path / "base/pen/w"
    make_files(outside, OUTSIDE)
    make_files(workspace, {"e/f.txt": "text", "pack.zip": zipped({"f2.txt": "text", "new/g.txt": "text"})})
    before = snapshot(outside)
    command = [sys.executable, swapper.__file__, workspace, outside]
    with (
        Server(tmp_path / "base", HISTORY_MAX_BYTES=2**20, HISTORY_MIN_HOURS=0) as server,
        watched(outside, outside / "new") as events,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        succeeded = sum(in_parallel(lambda agent: work(server, agent, CALLS // 2 // AGENTS), range(AGENTS)), Counter())
        # The swapper wins most races, so a short run may need more calls before each tool has got through.
        tools, calls = set(server.session().tools()), CALLS // 2
        while tools - set(succeeded) - MAY_NEVER_SUCCEED and calls < 5 * CALLS:
            succeeded += work(server, calls, EXTRA_CALLS)
            calls += EXTRA_CALLS
        swaps = int(process.communicate()[0])
        assert events() == b""
        assert snapshot(outside) == before
        assert events(), "the watch must see the reading that was just done"
        assert "Traceback" not in server.log
        assert tools - set(succeeded) <= MAY_NEVER_SUCCEED
    assert not any(
        b"SECRET" in (content or b"") for _, content in snapshot(workspace).values() if type(content) is bytes
    )
    assert swaps > 100
    report(calls=calls, succeeded=succeeded.total(), swaps=swaps)
