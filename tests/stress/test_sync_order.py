"""What is on the disk before what, as strace sees it."""

import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.stress.rig import Connection, linux_only
from tests.support import Server, make_files, need, wait_until

pytestmark = linux_only

CALLS = "fsync,fdatasync,write,writev,sendto,sendmsg,pwrite64,ftruncate,/^(rename|link|mkdir)(at2?)?$"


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
            events.append(re.sub(r"\.fsmcp/history/0/\d\S+", "KEPT", event).replace(".fsmcp/", ""))
    return events


def assert_in_order(events, *expected):
    rest = iter(events)
    assert all(event in rest for event in expected), events


NOTED = "write ledger", "sync ledger"
RECORDED = "write history/0/log", "sync history/0/log", "reply"


def call(server, tool, **arguments):
    with Connection(server) as connection, traced(server) as events:
        connection.call(tool, **arguments)
    return events


def test_a_write_is_synced_before_its_rename_and_its_folder_before_the_reply(server):
    events = call(server, "write_file", path="one/a", content="new")
    steps = "link one/a KEPT", "rename STAGED one/a"
    assert_in_order(events, "write STAGED", "sync STAGED", *NOTED, *steps, "sync one", *RECORDED)
    assert_in_order(events, *steps, "sync history/0", *RECORDED)
    assert "write one/a" not in events


def test_an_upload_is_synced_as_a_write_is(server):
    with traced(server) as events:
        assert server.put("/files/one/a", b"new").status_code == 200
    assert_in_order(events, "write STAGED", "sync STAGED", *NOTED, "rename STAGED one/a", "sync one", *RECORDED)


def test_each_new_parent_is_synced_before_the_reply(server):
    events = call(server, "write_file", path="x/y/z", content="new")
    for made, folder in {"mkdir x": ".", "mkdir x/y": "x", "rename STAGED x/y/z": "x/y"}.items():
        assert_in_order(events, *NOTED, made, f"sync {folder}", *RECORDED)


def test_an_append_is_noted_before_the_file_grows(server):
    events = call(server, "write_file", path="one/a", content="more", mode="append")
    assert_in_order(events, *NOTED, "write one/a", "sync one/a", *RECORDED)
    assert events.index("write one/a") > events.index("sync ledger")


def test_undoing_an_append_saves_the_bytes_before_it_cuts_them(server):
    server.session().call("write_file", path="one/a", content="more", mode="append")
    events = call(server, "undo_change")
    assert_in_order(events, *NOTED, "sync KEPT", "sync history/0", "truncate one/a", "sync one/a", *RECORDED)


def test_a_move_syncs_both_folders(server):
    events = call(server, "move_file", source="one/a", destination="two/a")
    for folder in ("one", "two"):
        assert_in_order(events, *NOTED, "rename one/a two/a", f"sync {folder}", *RECORDED)


def test_a_replace_syncs_every_file_before_it_renames_any(server):
    events = call(server, "replace_in_files", query="old", replacement="new", include=["a", "b"])
    renames = "rename STAGED one/a", "rename STAGED two/b"
    for folder in ("one", "two"):
        assert_in_order(events, "sync STAGED", "sync STAGED", *NOTED, *renames, f"sync {folder}", *RECORDED)


def test_every_file_of_a_copy_and_of_an_archive_is_synced_before_any_is_put_in_place(server):
    make_files(server.base / "many", {str(number): "text" for number in range(40)})
    server.session().call("create_archive", source="many", destination="many.zip")
    for tool, source in (("copy_file", "many"), ("extract_archive", "many.zip")):
        events = call(server, tool, source=source, destination=tool)
        before = events[: events.index("write ledger")]
        assert before.count("sync STAGED") > before.count("write STAGED") == 40
        assert before[-1] == "sync STAGED"


def test_a_session_and_its_workspace_are_synced_before_their_replies(server):
    journal = "write sessions/sessions.json.journal", "sync sessions/sessions.json.journal"
    with Connection(server) as connection:
        with traced(server) as events:
            connection.initialize()
        assert_in_order(events, *journal, "reply")
        with traced(server) as events:
            connection.call("set_base_directory", path="new")
        assert_in_order(events, "mkdir new", "sync .", *journal, "reply")


def test_the_session_file_is_synced_before_its_rename(server):
    earlier = server.session()
    wait_until(lambda: earlier.id in (server.base / "sessions/sessions.json").read_text())
    with traced(server, until="sync sessions") as events:
        server.session()
    new = "sessions/sessions.json.new"
    assert_in_order(events, f"write {new}", f"sync {new}", f"rename {new} sessions/sessions.json", "sync sessions")
