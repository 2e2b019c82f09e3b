"""What is on the disk before what, as strace sees it."""

import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.stress.rig import Connection, linux_only
from tests.support import FSMCP, Server, make_files, need, wait_until

pytestmark = linux_only

CALLS = "fsync,fdatasync,syncfs,write,writev,sendto,sendmsg,pwrite64,ftruncate,/^(rename|link|mkdir)(at2?)?$"
AS_NFS = """
from fsmcp.adapters.filesystem.store.posix import volume
from fsmcp.cli import main

volume._mount_table = lambda: {volume.Path("/"): "nfs4"}
main()
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("order") / "base") as server:
        server.session().call("write_file", path="first", content="makes the state folders")
        yield server


@pytest.fixture
def server(running):
    (running.base / "two/a").unlink(missing_ok=True)
    make_files(running.base, {"one/a": "old", "two/b": "old"})
    return running


@contextmanager
def traced(server, until="reply"):
    """Fills the list with events such as `sync one` and `rename STAGED one/a`, in the order that they ended."""
    output, events = server.base.parent / "trace", []
    command = [need("strace"), "-f", "-y", "-z", "-e", f"trace={CALLS}", "-o", output, "-p", str(server.process.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            if "attached" not in (line := tracer.stderr.readline()):
                pytest.skip(f"this machine lets no process be traced: {line}")
            yield events
            wait_until(lambda: until in read_events(output, server.base))
        finally:
            tracer.terminate()
    events += read_events(output, server.base)


def read_events(output, base):
    events = []
    for name, arguments in re.findall(r"^\d+ +(\w+)\((.*)", output.read_text(), re.MULTILINE):
        if "HTTP/1.1 2" in arguments:
            events.append("reply")
        elif str(base) in arguments and (name != "write" or str(base) in arguments.partition(",")[0]):
            arguments = arguments.replace('>, "', "/") if name.startswith(("rename", "link", "mkdir")) else arguments
            paths = [path or "." for path in re.findall(rf'{re.escape(str(base))}/?([^>"]*)', arguments)]
            verb = re.sub(r"^fdata|^f|^p|64$|at2?$", "", name)
            event = re.sub(r"\.fsmcp/staging/\S+", "STAGED", " ".join([verb, *paths]))
            event = re.sub(r"\.fsmcp/journal/\S+-\d+", "MARKER", re.sub(r"\.fsmcp/journal/0[ab]", "JOURNAL", event))
            event = re.sub(r"\.fsmcp/history/0/\d\S+", "KEPT", event).replace(".fsmcp/", "")
            events.append("sync all" if name == "syncfs" else event)
    return events


def assert_in_order(events, *expected):
    rest = iter(events)
    assert all(event in rest for event in expected), events


COMMITTED = "write JOURNAL", "sync JOURNAL"
FINISHED = "write log/0", "link locks MARKER", "reply"


def sync_of(server, name):
    """On btrfs a single file is synced with the whole file system, so that its renames stay in order."""
    kind = subprocess.run(["stat", "-f", "-c", "%T", server.base], capture_output=True, text=True, check=True).stdout
    return "sync all" if kind.strip() == "btrfs" else f"sync {name}"


def call(server, tool, **arguments):
    wait_until(lambda: not list(server.base.glob(".fsmcp/journal/*-*")))
    with Connection(server) as connection, traced(server) as events:
        connection.call(tool, **arguments)
    return events


def syncs_before_the_reply(events):
    return [event for event in events[: events.index("reply")] if event.startswith("sync")]


def test_a_small_write_waits_for_one_sync_and_takes_no_step_before_it(server):
    events = call(server, "write_file", path="one/a", content="new")
    assert_in_order(events, "write STAGED", *COMMITTED, "link one/a KEPT", "rename STAGED one/a", *FINISHED)
    assert syncs_before_the_reply(events) == ["sync JOURNAL"]
    assert "write one/a" not in events


def test_an_entry_is_wiped_only_after_all_that_it_did_is_synced(server):
    with Connection(server) as connection, traced(server) as events:
        connection.call("write_file", path="one/a", content="new")
        wait_until(lambda: not list(server.base.glob(".fsmcp/journal/*-*")))
    assert_in_order(events, *COMMITTED, *FINISHED, "sync all", "write JOURNAL", "sync JOURNAL")
    assert "write JOURNAL" not in events[events.index("reply") : len(events) - events[::-1].index("sync all")]


def test_what_the_entry_cannot_carry_is_synced_before_it(server):
    with traced(server) as events:
        assert server.put("/files/one/a", bytes(2**20)).status_code == 200
    assert_in_order(events, "write STAGED", sync_of(server, "STAGED"), *COMMITTED, "rename STAGED one/a", *FINISHED)


def test_new_parents_and_moves_come_after_the_entry(server):
    events = call(server, "move_file", source="one/a", destination="x/y/z")
    assert_in_order(events, *COMMITTED, "mkdir x", "mkdir x/y", "rename one/a x/y/z", *FINISHED)
    assert syncs_before_the_reply(events) == ["sync JOURNAL"]


def test_an_append_is_in_the_journal_before_the_file_grows(server):
    events = call(server, "write_file", path="one/a", content="more", mode="append")
    assert_in_order(events, *COMMITTED, "write one/a", sync_of(server, "one/a"), *FINISHED)
    assert events.index("write one/a") > events.index("sync JOURNAL")


def test_undoing_an_append_saves_the_bytes_before_it_cuts_them(server):
    call(server, "write_file", path="one/a", content="more" * 100_000, mode="append")
    events = call(server, "undo_change")
    saved, cut = ("write STAGED", sync_of(server, "STAGED")), ("truncate one/a", sync_of(server, "one/a"))
    assert_in_order(events, *saved, *COMMITTED, *cut, *FINISHED)


def test_every_file_of_a_copy_and_of_an_archive_is_synced_before_any_is_put_in_place(server):
    make_files(server.base / "many", {str(number): "text" for number in range(40)})
    server.session().call("create_archive", source="many", destination="many.zip")
    for tool, source in (("copy_file", "many"), ("extract_archive", "many.zip")):
        events = call(server, tool, source=source, destination=tool)
        assert events[: events.index("sync all")].count("write STAGED") == 40
        assert_in_order(events, "sync all", *COMMITTED, f"rename STAGED {tool}", *FINISHED)


def test_on_a_volume_that_may_reorder_them_the_steps_are_synced_before_the_change_counts_as_finished(tmp_path):
    make_files(tmp_path / "base", {"one/a": "old", "two/b": "old"})
    with Server(tmp_path / "base", command=[FSMCP[0], "-c", AS_NFS]) as server:
        call(server, "write_file", path="first", content="makes the state folders")
        events = call(server, "replace_in_files", query="old", replacement="new")
    renames = "rename STAGED one/a", "rename STAGED two/b"
    for folder in ("one", "two", "history/0"):
        before = "sync STAGED", "sync STAGED", "sync staging", *COMMITTED
        assert_in_order(events, *before, *renames, f"sync {folder}", "write log/0", *COMMITTED, "reply")


def test_a_session_and_its_workspace_are_synced_before_their_replies(server):
    journal = "write sessions/sessions.json.journal", "sync sessions/sessions.json.journal"
    with Connection(server) as connection:
        with traced(server) as events:
            connection.initialize()
        assert_in_order(events, *journal, "reply")
        with traced(server) as events:
            connection.call("set_base_directory", path="new")
        assert_in_order(events, "write log/0", sync_of(server, "log/0"), "mkdir new", "sync .", *journal, "reply")


def test_the_session_file_is_synced_before_its_rename(server):
    earlier = server.session()
    wait_until(lambda: earlier.id in (server.base / "sessions/sessions.json").read_text())
    with traced(server, until="sync sessions") as events:
        server.session()
    new = "sessions/sessions.json.new"
    assert_in_order(events, f"write {new}", f"sync {new}", f"rename {new} sessions/sessions.json", "sync sessions")
