"""The session file and its journal."""

import errno
import fcntl
import json
import os
import shutil
import stat
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fsmcp.wrapper.sessions.disk import SessionFiles
from tests.support import refused_start, wait_until
from tests.wrapper.rig import whoami

VERSION_1 = Path(__file__).with_name("version-1")
"""Left by a killed server. Its journal moves one session on, adds one and ends one. Never write these again."""
IDS = {
    "kept": "fcedbc09-1a4f-438a-b8fa-128ef7d734f2",
    "moved": "b350da2a-abdf-4519-b080-170cadfeacd8",
    "added": "1a3f2e40-e746-479c-b023-bb9e2605919f",
    "ended": "5f477469-7c96-4687-8c91-606e9705fb65",
}


def path_in(base):
    return base / "sessions" / "sessions.json"


def records(server):
    return json.loads(path_in(server.base).read_bytes())


def reopened(path):
    files = SessionFiles(path)
    sessions = files.open()
    files.close()
    return {session.id: session.state.get("toy", {}).get("choice") for session in sessions}


@pytest.fixture
def old(tmp_path):
    shutil.copytree(VERSION_1, tmp_path / "sessions")
    return path_in(tmp_path)


def test_the_file_follows_and_is_private(server):
    before = datetime.now(UTC)
    client = server.session()
    client.call("choose", text="red")
    wait_until(lambda: records(server).get(client.id, {}).get("config"))
    record = records(server)[client.id]
    assert (record["version"], record["sessionId"], record["config"]) == (1, client.id, {"toy": {"choice": "red"}})
    assert before < datetime.fromisoformat(record["createdAt"]) < datetime.fromisoformat(record["lastAccessed"])
    assert {stat.S_IMODE(path.stat().st_mode) for path in (server.base / "sessions").glob("*json*[ln]")} == {0o600}


def test_the_file_is_whole_at_every_moment_and_current_after_a_clean_stop(start):
    server = start()
    with ThreadPoolExecutor(4) as pool:
        opened = [pool.submit(server.session) for _ in range(300)]
        while not opened[-1].done():
            assert isinstance(records(server), dict)
    assert server.stop() == 0
    assert set(records(server)) == {call.result().id for call in opened}


def test_two_processes_never_share_a_file(server, toy):
    client = server.session()
    line = refused_start(server.base, **toy)
    assert "SESSION_FILE" in line
    assert "in use by another process" in line
    assert client.status() == 200


def test_the_next_process_waits_for_the_last_to_leave(start):
    first = start()
    client = first.session()
    first.process.terminate()
    assert client.at(start(first.base).url + "/mcp").status() == 200


def test_a_removed_folder_is_made_again_with_every_session(start):
    server = start()
    earlier = server.session()
    (server.base / "sessions").rename(server.base / "removed")
    wait_until(lambda: server.get("/ready").status_code == 200 and path_in(server.base).exists())
    server.crash_and_restart()
    assert earlier.status() == 200


def test_a_session_that_is_opened_after_its_folder_was_removed_survives_a_crash(start):
    server = start()
    (server.base / "sessions").rename(server.base / "removed")
    later = server.session()
    server.crash_and_restart()
    assert later.status() == 200


def test_version_1_files_keep_opening(start, old):
    server = start(old.parent.parent)
    found = {name: server.client(mcp_session_id=session_id) for name, session_id in IDS.items()}
    assert [whoami(found[name])["choice"] for name in ("kept", "moved", "added")] == ["red", "blue", "green"]
    assert found["ended"].status() == 404


def test_a_lower_capacity_evicts_at_the_start(start, old):
    server = start(old.parent.parent, MAX_SESSIONS=1)
    assert list(records(server)) == [IDS["added"]]


def test_a_journal_cut_at_any_byte_gives_the_state_after_its_last_whole_line(old):
    journal = old.with_name("sessions.json.journal")
    content = journal.read_bytes().partition(b"\0")[0]
    by_lines = {}
    for end in range(0, len(content), 7):
        journal.write_bytes(content[:end])
        state = reopened(old)
        assert by_lines.setdefault(content[:end].count(b"\n"), state) == state
    assert by_lines[0] == {IDS["kept"]: "red", IDS["moved"]: "red", IDS["ended"]: None}
    assert by_lines[1][IDS["moved"]] == "blue"


def test_lines_left_from_an_earlier_round_are_not_replayed(old):
    journal = old.with_name("sessions.json.journal")
    content = journal.read_bytes().partition(b"\0")[0]
    entry = b'{"%b":null}' % IDS["kept"].encode()
    journal.write_bytes(content + b"%08x%b\n" % (zlib.crc32(entry), entry))
    assert IDS["kept"] in reopened(old)


@pytest.mark.parametrize(("fault", "expected"), [(0, ["full"]), (errno.ENOTSUP, ["full", "plain"]), (errno.EIO, None)])
def test_where_fsync_leaves_data_in_the_drives_cache_the_journal_is_flushed(old, monkeypatch, fault, expected):
    def full_sync(descriptor, command):
        syncs.append("full" if command == fcntl.F_FULLFSYNC else command)
        if fault:
            raise OSError(fault, os.strerror(fault))

    files, syncs = SessionFiles(old), []
    files.open()
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", lambda _: syncs.append("plain"))
    if expected:
        files.append([])
        assert syncs == expected
    else:
        with pytest.raises(OSError, match="Input/output"):
            files.append([])
    files.close()


def test_a_record_without_a_version_is_not_resumed(start, tmp_path):
    record = {"sessionId": "old", "createdAt": "2025-01-01T00:00:00Z", "lastAccessed": "2025-01-01T00:00:00Z"}
    path_in(tmp_path).parent.mkdir()
    path_in(tmp_path).write_text(json.dumps({"old": record | {"config": {}}}))
    assert start(tmp_path).client(mcp_session_id="old").status() == 404


def test_a_damaged_file_is_set_aside_and_the_server_starts(start, tmp_path):
    path_in(tmp_path).parent.mkdir()
    path_in(tmp_path).write_bytes(b'{"cut": ')
    server = start(tmp_path)
    assert server.session().status() == 200
    assert [path.read_bytes() for path in tmp_path.glob("sessions/*.damaged-*")] == [b'{"cut": ']


@pytest.mark.parametrize(
    "damage", [{"version": 2}, {"config": {"toy": 5}}, {"owner": None}, {"createdAt": "0001-01-01T00:00:00+14:00"}]
)
def test_a_bad_record_costs_no_other_and_the_file_is_kept(old, damage):
    content = json.loads(old.read_bytes())
    content[IDS["kept"]] |= damage
    old.write_text(json.dumps(content))
    assert set(reopened(old)) == {IDS["moved"], IDS["added"]}
    assert [json.loads(path.read_bytes()) for path in old.parent.glob("*.damaged-*")] == [content]
