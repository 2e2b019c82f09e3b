"""What the history lets go of, and what it never does."""

import glob
import random
import time

from fsmcp.adapters.filesystem.adapter import TIDY_SECONDS
from tests import documents
from tests.stress.volumes import small_disk
from tests.support import Server, change_id, make_files, need, skip_or_fail, wait_until


def write(agent, path, content):
    return change_id(agent.call("write_file", path=path, content=content))


def listed(agent):
    return [int(line.split()[0]) for line in agent.call("list_changes").splitlines() if line[0].isdigit()]


def kept_bytes(base):
    return sum(path.stat().st_size for path in base.glob(".fsmcp/history/*/*"))


def holders_of(secret, folder):
    return [path for path in folder.rglob("*") if path.is_file() and secret in path.read_bytes()]


def test_one_workspace_cannot_cost_another_its_share_however_many_it_makes(tmp_path):
    make_files(tmp_path, {"b/thesis": b"t" * 400_000})
    with Server(tmp_path, HISTORY_MAX_BYTES="1MB", HISTORY_MIN_HOURS=0) as server:
        a, b = server.session("a"), server.session("b")
        deletion = change_id(b.call("delete_file", path="thesis"))
        for number in range(10):
            write(server.session(f"a/job{number}"), "f", "x")
        numbers = [write(a, "f", str(n % 10) * 30_000) for n in range(40)]
        wait_until(lambda: numbers[1] not in listed(a) and kept_bytes(tmp_path) <= 1_000_000)
        assert "pruned" in a.error("undo_change", id=numbers[1], force=True)
        assert "no longer kept" in a.error("undo_change", run="current")
        a.call("undo_change", id=numbers[-1])
        b.call("undo_change", id=deletion)
        assert "of a: they lie beyond its share" in server.log
    assert (tmp_path / "b/thesis").read_bytes() == b"t" * 400_000


def test_what_lies_beyond_a_share_stays_for_the_least_hours(tmp_path):
    make_files(tmp_path, {"a/video": bytes(3_000_000)})
    with Server(tmp_path, HISTORY_MAX_BYTES="1MB", HISTORY_MIN_HOURS=8 / 3600) as server:
        agent = server.session("a")
        assert "undo_change can revert" in agent.call("delete_file", path="video")
        wait_until(lambda: "Pruned" in server.log)
        assert time.time() - (tmp_path / "a").stat().st_mtime >= 8
        assert listed(agent) == []


def test_a_full_volume_gives_up_converted_text_before_any_history(tmp_path):
    rows = [[random.Random(number).randbytes(500).hex()] for number in range(2000)]
    with small_disk(tmp_path / "image", tmp_path / "base") as disk, Server(disk.path) as server:
        make_files(disk.path, {"a/book.xlsx": documents.workbook({"Sheet": rows}), "a/video": bytes(2_000_000)})
        agent = server.session("a")
        deletion = change_id(agent.call("delete_file", path="video"))
        agent.call("search_content", query="nothing of the kind")
        wait_until(lambda: any(path.is_file() for path in disk.path.glob(".fsmcp/cache/**/*")))
        disk.fill()
        write(agent, "notes", "x" * 100_000)
        assert deletion in listed(agent)


def test_a_state_dir_that_is_too_small_is_named(tmp_path):
    make_files(tmp_path, {"base/video": b"v" * 40_000_000})
    with (
        small_disk(tmp_path / "image", tmp_path / "state") as disk,
        Server(tmp_path / "base", STATE_DIR=disk.path) as server,
    ):
        assert "STATE_DIR" in server.session().error("delete_file", path="video")
    assert (tmp_path / "base/video").exists()


def test_a_full_state_dir_gives_up_the_oldest_changes(tmp_path):
    make_files(tmp_path / "base", dict.fromkeys("abc", b"v" * 10_000_000))
    with (
        small_disk(tmp_path / "image", tmp_path / "state") as disk,
        Server(tmp_path / "base", STATE_DIR=disk.path) as server,
    ):
        agent = server.session()
        numbers = [change_id(agent.call("delete_file", path=name)) for name in "abc"]
        assert listed(agent) == numbers[:0:-1]


def test_a_full_base_costs_no_history_that_lies_on_another_volume(tmp_path):
    with (
        small_disk(tmp_path / "image", tmp_path / "base") as disk,
        Server(disk.path, STATE_DIR=tmp_path / "state") as server,
    ):
        make_files(disk.path, {"w/video": b"v" * 5_000_000})
        agent = server.session("w")
        deletion = change_id(agent.call("delete_file", path="video"))
        disk.fill()
        assert "volume is full" in agent.error("write_file", path="notes", content="x" * 2_000_000)
        assert listed(agent) == [deletion]


def test_old_changes_go_with_all_that_they_kept(tmp_path):
    make_files(tmp_path, {"f": "a secret", "d/x": "a secret"})
    with Server(tmp_path, HISTORY_DAYS=1 / 86400) as server:
        agent = server.session()
        write(agent, "f", "a secret too")
        agent.call("batch_changes", changes=[{"action": "delete", "path": name, "recursive": True} for name in "fd"])
        wait_until(lambda: not holders_of(b"a secret", tmp_path))
        assert agent.call("list_changes") == "No changes found"
        assert "older than HISTORY_DAYS" in wait_until(lambda: "Pruned" in server.log and server.log)


def test_with_zero_days_nothing_is_kept_and_undo_is_not_mentioned(tmp_path):
    make_files(tmp_path, {"f": "a secret", "d/x": "a secret"})
    with Server(tmp_path, HISTORY_DAYS=0) as server:
        agent = server.session()
        results = [
            agent.call("write_file", path="f", content="a secret too"),
            agent.call("write_file", path="f", content="a secret too", mode="append"),
            agent.call("edit_file", path="f", oldText="a secret too", newText="", replaceAll=True),
            agent.call("delete_file", path="d", recursive=True),
        ]
        assert "undo" not in "".join(results).lower()
        assert server.put("/files/g", b"x").json()["undoable"] is False
        assert "keeps no history" in agent.call("list_changes")
        assert "keeps no history" in agent.call("show_diff")
        assert "keeps no history" in agent.error("undo_change")
        wait_until(lambda: not holders_of(b"a secret", tmp_path))


def test_pruning_never_shows_a_new_workspace_the_history_of_an_old_one(tmp_path):
    make_files(tmp_path, {"a/keys.env": "secret"})
    with Server(tmp_path, HISTORY_MAX_BYTES="1MB", HISTORY_MIN_HOURS=0) as server:
        deletion, operator = change_id(server.session("a").call("delete_file", path="keys.env")), server.session()
        removal = change_id(operator.call("delete_file", path="a"))
        for number in range(20):
            write(operator, "f", str(number % 10) * 100_000)
        wait_until(lambda: removal not in listed(operator))
        (tmp_path / "a").mkdir()
        assert deletion in listed(operator)
        assert "No such change" in server.session("a").error("undo_change", id=deletion)


def test_a_clock_that_is_days_ahead_for_a_moment_costs_no_history(tmp_path):
    need("faketime")
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1") or skip_or_fail("libfaketime was not found")
    make_files(tmp_path, {"base/f": "old", "clock": "+0"})
    clock = {"LD_PRELOAD": libraries[0], "FAKETIME_TIMESTAMP_FILE": tmp_path / "clock", "FAKETIME_NO_CACHE": 1}
    with Server(tmp_path / "base", **clock, DONT_FAKE_MONOTONIC=1, NO_FAKE_STAT=1) as server:
        agent = server.session()
        number = write(agent, "f", "new")
        (tmp_path / "clock").write_text("+8d")
        assert listed(agent) == []
        time.sleep(TIDY_SECONDS + 1)
        (tmp_path / "clock").write_text("+0")
        agent.call("undo_change", id=number)
    assert (tmp_path / "base/f").read_text() == "old"
