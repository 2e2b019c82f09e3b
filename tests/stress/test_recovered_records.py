"""A change that recovery could finish only in part is recorded as that part, and can be undone."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stress.rig import linux_only
from tests.support import Server, make_files, snapshot

pytestmark = linux_only

NAMES = [f"{number:04}" for number in range(1500)]
CHANGES = {
    "replace": ("replace_in_files", {"query": "old", "replacement": "new"}),
    "deletes": ("batch_changes", {"changes": [{"action": "delete", "path": name} for name in NAMES]}),
    "moves": ("batch_changes", {"changes": [{"action": "move", "path": n, "destination": f"{n}x"} for n in NAMES]}),
}


def is_untouched(path):
    try:
        return path.read_text() == "old"
    except FileNotFoundError:
        return False


@pytest.mark.parametrize(
    ("name", "suffix", "content"),
    [
        ("replace", "", None),
        ("replace", "", "theirs"),
        ("deletes", "", None),
        ("deletes", "", "theirs"),
        ("moves", "x", "theirs"),
    ],
)
def test_what_another_program_did_after_the_crash_stays_through_recovery_and_undo(tmp_path, name, suffix, content):
    make_files(folder := tmp_path / "w", dict.fromkeys(NAMES, "old"))
    tool, arguments = CHANGES[name]
    with Server(tmp_path) as server, ThreadPoolExecutor(1) as thread:
        call = thread.submit(server.session("w").call, tool, **arguments)
        while all(is_untouched(folder / path) for path in NAMES[::300]) and not call.done():
            pass
        server.kill()
        waiting = [path for path in NAMES if is_untouched(folder / path)]
        if not waiting:
            pytest.skip("the change was finished before the kill")
        theirs, expected = waiting[len(waiting) // 2] + suffix, dict.fromkeys(NAMES, b"old")
        if content:
            (folder / theirs).write_text(content)
            expected[theirs] = content.encode()
        else:
            os.unlink(folder / theirs)
            del expected[theirs]
        agent = server.start().session("w")
        assert sum(is_untouched(folder / path) for path in NAMES) == bool(suffix)
        agent.call("undo_change", since=1)
        assert server.log.count("is not finished at") == 1
    assert {path: found for path, (_, found) in snapshot(folder).items()} == expected
