"""A real volume that is full, dead or hung."""

import itertools
import os
import random
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stress.every_tool import zipped
from tests.stress.rig import MIB, ROUNDS, SEED, Connection, leftovers, linux_only, report
from tests.stress.volumes import KINDS, small_disk, until_full
from tests.support import INITIALIZE, STRESS, Server, change_id, make_files, refused_start, snapshot, wait_until

pytestmark = linux_only

FILES = {"w/a.txt": "old text\n" * 1000, "w/tree/b.txt": "old text\n", "w/big.bin": b"\1" * 3 * MIB}
WRITES = [
    ("write_file", {"path": "a.txt", "content": "new" * 20_000}),
    ("write_file", {"path": "x/y/new.txt", "content": "new" * 20_000}),
    ("write_file", {"path": "a.txt", "content": "new" * 20_000, "mode": "append"}),
    ("edit_file", {"path": "a.txt", "edits": [{"oldText": "old", "newText": "newer", "replaceAll": True}]}),
    ("replace_in_files", {"query": "text", "replacement": "words"}),
    ("copy_file", {"source": "tree", "destination": "copy"}),
    ("create_archive", {"source": "tree", "destination": "tree.zip"}),
    ("create_directory", {"path": "folder"}),
]

on_each_kind = pytest.mark.parametrize("disk", KINDS if STRESS else ["ext4"], indirect=True)


@pytest.fixture
def disk(request, tmp_path):
    kind = getattr(request, "param", "ext4")
    with small_disk(tmp_path / "image", tmp_path / "base", kind=kind) as disk:
        if kind != "ext4":
            # They cannot be made as small, and would take long to fill again and again.
            with open(disk.path / "ballast", "wb") as file:
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk.path).free - 32 * MIB)
        make_files(disk.path, FILES)
        yield disk


def assert_can_connect_read_and_delete(server, force=False):
    assert server.get("/ready").status_code == 200
    client = server.session("w")
    assert client.call("read_file", path="a.txt") == FILES["w/a.txt"]
    assert "b.txt:1:old text" in client.call("search_content", query="old", path="tree")
    assert ("cannot be undone" if force else "undo_change can") in client.call(
        "delete_file", path="big.bin", force=force
    )
    assert not (server.base / "w/big.bin").exists()
    client.call("write_file", path="after.txt", content="x" * MIB)
    assert (server.base / "w/after.txt").stat().st_size == MIB


@on_each_kind
def test_on_a_full_volume_every_write_says_so_and_changes_nothing_until_there_is_room(disk):
    with Server(disk.path) as server:
        client, before = server.session("w"), snapshot(disk.path / "w")
        wait_until(lambda: client.id in (disk.path / "sessions/sessions.json").read_text())
        for tool, arguments in WRITES:
            disk.fill()
            assert "volume is full" in client.error(tool, **arguments), tool
        assert server.put("/files/w/a.txt", bytes(MIB)).status_code == 507
        assert server.put("/files/w/a.txt", iter([bytes(MIB)])).status_code == 507
        assert snapshot(disk.path / "w") == before
        assert leftovers(disk.path) == []
        (disk.path / "filler").unlink()
        for tool, arguments in reversed(WRITES):
            client.call(tool, **arguments)


@on_each_kind
def test_on_a_full_volume_an_agent_can_connect_read_and_delete(disk):
    with Server(disk.path) as server:
        disk.fill()
        assert_can_connect_read_and_delete(server)


# Not on btrfs, where the room that is claimed for sessions cannot be written again without more.
@pytest.mark.parametrize("disk", ["ext4", "xfs"] if STRESS else ["ext4"], indirect=True)
def test_the_server_restarts_on_a_full_volume_with_the_sessions_that_were_opened_on_it(disk):
    with Server(disk.path) as server:
        server.session("w").call("write_file", path="c.txt", content="c")
        disk.fill()
        client = server.session("w")
        server.crash_and_restart()
        assert client.call("list_allowed_directories").endswith("/w")
        disk.fill()
        assert_can_connect_read_and_delete(server)


def test_a_first_start_on_a_full_volume_needs_the_session_file_elsewhere(disk, tmp_path):
    disk.fill()
    line = refused_start(disk.path)
    assert "SESSION_FILE" in line
    assert "No space left" in line
    with Server(disk.path, SESSION_FILE=tmp_path / "sessions/sessions.json") as server:
        assert "force" in server.session("w").error("delete_file", path="big.bin")
        assert_can_connect_read_and_delete(server, force=True)


def test_a_volume_with_no_inodes_left_counts_as_full(disk):
    with Server(disk.path) as server:
        (disk.path / "w/many").mkdir()
        client = server.session("w")
        wait_until(lambda: client.id in (disk.path / "sessions/sessions.json").read_text())
        with until_full():
            for number in itertools.count():
                (disk.path / f"w/many/{number}").touch()
        assert "volume is full" in client.error("write_file", path="a.txt", content="new")
        client.call("delete_file", path="many", recursive=True, force=True)
        client.call("write_file", path="a.txt", content="new")


@on_each_kind
def test_the_history_gives_way_to_new_files_and_keeps_the_newest_changes(disk):
    with Server(disk.path) as server:
        client = server.session("w")
        for number in range(60):
            last = client.call("write_file", path="data", content=f"{number:02}" * MIB)
        client.call("undo_change", id=change_id(last))
        assert (disk.path / "w/data").read_text() == "58" * MIB
        assert "No such change" in client.error("undo_change", id=2)


@on_each_kind
def test_a_write_that_could_never_fit_costs_no_history(disk):
    with Server(disk.path) as server:
        client = server.session("w")
        client.call("delete_file", path="big.bin")
        assert server.put("/files/w/huge", bytes(40 * MIB)).status_code == 507
        client.call("undo_change")
        assert (disk.path / "w/big.bin").read_bytes() == FILES["w/big.bin"]


def test_on_a_full_volume_a_workspace_within_its_share_loses_nothing_to_another(disk):
    make_files(
        disk.path, {"other/bomb.zip": zipped({f"{number}": bytes(MIB) for number in range(40)}, zipfile.ZIP_DEFLATED)}
    )
    with Server(disk.path) as server:
        client, other = server.session("w"), server.session("other")
        client.call("delete_file", path="big.bin")
        other.call("write_file", path="small", content="kept too")
        assert "volume is full" in other.error("extract_archive", source="bomb.zip", destination="out")
        assert "Pruned" not in server.log
        for number in range(22):
            assert server.put("/workspaces/other/files/f", iter([bytes([number]) * MIB] * 5)).status_code < 300
        assert "of other: the volume needed the room" in server.log
        client.call("undo_change")
        assert (disk.path / "w/big.bin").read_bytes() == FILES["w/big.bin"]


def test_what_lies_beyond_a_share_goes_when_another_needs_the_room(disk):
    make_files(disk.path, {"other/video": bytes(18 * MIB)})
    with Server(disk.path, HISTORY_MAX_BYTES=10 * MIB) as server:
        client, other = server.session("w"), server.session("other")
        client.call("delete_file", path="big.bin")
        other.call("delete_file", path="video")
        assert server.put("/workspaces/w/files/new", bytes(15 * MIB)).status_code == 201
        client.call("undo_change")
        assert other.call("list_changes") == "No changes found"


@on_each_kind
def test_with_no_room_for_both_a_file_is_overwritten_only_by_force(disk):
    with Server(disk.path) as server:
        client, content = server.session("w"), "x" * 2 * MIB
        disk.fill()
        assert "force" in client.error("write_file", path="big.bin", content=content)
        assert (disk.path / "w/big.bin").read_bytes() == FILES["w/big.bin"]
        assert "cannot be undone" in client.call("write_file", path="big.bin", content=content, force=True)
        assert (disk.path / "w/big.bin").read_text() == content


@on_each_kind
def test_a_large_delete_is_undone_on_a_full_volume(disk):
    with Server(disk.path) as server:
        client, before = server.session("w"), snapshot(disk.path / "w")
        for path in ("big.bin", "tree", "a.txt"):
            client.call("delete_file", path=path, recursive=True)
        disk.fill()
        client.call("undo_change", run="current")
        assert snapshot(disk.path / "w") == before


@on_each_kind
@pytest.mark.parametrize("batch", range(ROUNDS or (10 if STRESS else 1)))
def test_whichever_block_is_the_last_a_change_is_whole_or_not_at_all(disk, batch):
    """In batches, each on a new volume, since the history of many more tries would fill it."""
    (disk.path / "w/big.bin").unlink()
    calls = [*WRITES, ("undo_change", {}), ("move_file", {"source": "a.txt", "destination": "p/q/a.txt"})]
    chance, results = random.Random(SEED + batch), []
    with Server(disk.path) as server:
        for number in range(60):
            disk.unfill()
            for name in (f"w{number}", f"twin{number}"):
                make_files(disk.path / name, {"a.txt": FILES["w/a.txt"], "tree/b.txt": FILES["w/tree/b.txt"]})
            tool, arguments = calls[number % len(calls)]
            with Connection(server, f"w{number}") as tight, Connection(server, f"twin{number}") as roomy:
                for connection in (roomy, tight):
                    connection.call("write_file", path="a.txt", content="text " * 3000, mode="append")
                roomy.call(tool, **arguments)
                before = snapshot(disk.path / f"w{number}")
                disk.fill()
                os.truncate(disk.path / "filler", (disk.path / "filler").stat().st_size - 4096 * chance.randrange(34))
                succeeded, text = tight.attempt(tool, **arguments)
                is_unsettled = disk.kind == "btrfs" and "may have been made" in text
                if is_unsettled:
                    # There a revert cannot use the blocks that its step freed. The next change with room settles it.
                    disk.unfill()
                    tight.call("create_directory", path=".")
                    succeeded = snapshot(disk.path / f"w{number}") != before
                found = snapshot(disk.path / f"w{number}")
                assert succeeded or is_unsettled or "volume is full" in text or "No such change" in text, text
                expected = snapshot(disk.path / f"twin{number}") if succeeded else before
                assert found.keys() == expected.keys()
                # An archive holds the times of its files, so the twin's may differ.
                assert found == expected or (succeeded and tool == "create_archive"), (tool, text)
                results.append(succeeded)
            with Connection(server) as connection:
                for name in (f"w{number}", f"twin{number}"):
                    connection.call("delete_file", path=name, recursive=True, force=True)
        assert leftovers(disk.path) == []
    assert set(results) == {True, False}
    report(tries=len(results), refused=results.count(False))


def test_a_mount_inside_the_base_has_its_own_room_and_hidden_state(tmp_path):
    make_files(tmp_path / "base", {"tree/a.txt": "old", "big": bytes(40 * MIB)})
    with small_disk(tmp_path / "image", tmp_path / "base/inner") as disk, Server(tmp_path / "base") as server:
        client = server.session()
        client.call("copy_file", source="tree", destination="inner/copy")
        client.call("move_file", source="tree", destination="inner/moved")
        assert client.call("list_directory", path="inner") == "[DIR] copy\n[DIR] moved"
        assert "own state" in client.error("list_directory", path="inner/.fsmcp")
        assert "mount" in client.error("delete_file", path="inner", recursive=True)
        client.call("undo_change")
        client.call("replace_in_files", query="old", replacement="new", path=".", include=["*.txt"])
        client.call("undo_change")
        assert (server.base / "tree/a.txt").read_text() == (disk.path / "copy/a.txt").read_text() == "old"

        disk.fill()
        assert "volume is full" in client.error("move_file", source="big", destination="inner/big")
        assert "volume is full" in client.error(
            "replace_in_files", query="old", replacement="n" * 99_000, include=["*.txt"]
        )
        assert (server.base / "tree/a.txt").read_text() == "old"
        assert (server.base / "big").stat().st_size == 40 * MIB
        client.call("write_file", path="outer.txt", content="there is room here")
        client.call("delete_file", path="inner/filler")
        client.call("write_file", path="inner/again", content="x" * MIB)


def test_a_full_mount_inside_the_base_does_not_cost_the_history_of_the_rest(tmp_path):
    make_files(tmp_path / "base", {"precious": "text"})
    with small_disk(tmp_path / "image", tmp_path / "base/inner") as disk, Server(tmp_path / "base") as server:
        client = server.session()
        deletion = change_id(client.call("delete_file", path="precious"))
        disk.fill()
        assert "volume is full" in client.error("write_file", path="inner/new", content="text")
        client.call("delete_file", path="inner/filler", force=True)
        client.call("undo_change", id=deletion)
        assert (server.base / "precious").read_text() == "text"


def test_a_dead_volume_gives_errors_and_is_not_ready(disk):
    with Server(disk.path) as server:
        client = server.session("w")
        client.call("write_file", path="a.txt", content="acknowledged")
        disk.cut_power()
        assert "Input/output error" in client.error("write_file", path="a.txt", content="lost")
        assert "Input/output error" in client.error("delete_file", path="a.txt")
        assert server.put("/files/w/a.txt", b"lost").status_code == 503
        assert server.client().post("initialize", INITIALIZE).status_code == 503
        assert "Input/output error" in wait_until(lambda: server.get("/ready").json().get("cause"))
        assert server.get("/health").status_code == 200
        server.kill()
        disk.power_on()
        server.start()
        assert client.call("read_file", path="a.txt") == "acknowledged"


@on_each_kind
def test_while_calls_hang_on_the_volume_health_answers_and_they_change_nothing(disk):
    with Server(disk.path, TOOL_TIMEOUT_SECONDS=1) as server, ThreadPoolExecutor(100) as threads:
        client, before = server.session("w"), snapshot(disk.path / "w")
        with disk.frozen():
            # More than the server has threads.
            writes = [threads.submit(client.error, "write_file", path="a.txt", content="late") for _ in range(80)]
            while not all(write.done() for write in writes):
                assert server.get("/health").status_code == 200
            assert all("changed nothing" in write.result() for write in writes)
            assert server.get("/metrics").status_code == 200
            assert server.get("/ready").status_code == 503
        wait_until(lambda: server.get("/ready").status_code == 200)
        wait_until(lambda: not client.reply("write_file", path="b.txt", content="b")["result"]["isError"])
        client.call("delete_file", path="b.txt")
        assert server.stop() == 0
        assert snapshot(disk.path / "w") == before
        assert leftovers(disk.path) == []
