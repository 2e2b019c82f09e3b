"""A call that is sent again, because its reply was lost, has one effect."""

import json
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import Server, b64, change_id, make_files, snapshot, wait_until
from tests.wrapper.rig import Valkey

PAY = {"path": "ledger", "content": "pay 100\n", "mode": "append"}
CHANGES = {
    "write_file": PAY,
    "edit_file": {"path": "ledger", "edits": [{"oldText": "start", "newText": "start again"}]},
    "replace_in_files": {"query": "start", "replacement": "start again"},
    "delete_file": {"path": "ledger"},
    "move_file": {"source": "ledger", "destination": "moved"},
    "copy_file": {"source": "ledger", "destination": "copy"},
    "create_directory": {"path": "new"},
    "create_archive": {"source": "ledger", "destination": "new.zip"},
    "extract_archive": {"source": "a.zip", "destination": "new"},
    "batch_changes": {"changes": [{"action": "edit", "path": "ledger", "oldText": "start", "newText": "start again"}]},
    "undo_change": {},
}


def send(client, number, tool, arguments):
    result = client.post("tools/call", {"name": tool, "arguments": arguments}, id=number).json()["result"]
    assert not result["isError"], result
    return "".join(block["text"] for block in result["content"])


def send_and_reset(server, client, number, tool, arguments, is_done):
    """The reply is never read, and the connection ends with a TCP reset."""
    params = {"name": tool, "arguments": arguments}
    body = json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nMcp-Session-Id: {client.id}"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        wait_until(is_done)


def test_an_append_whose_connection_was_reset_lands_once(server, agent, folder):
    send_and_reset(server, agent, "a", "write_file", PAY, (folder / "ledger").exists)
    text = send(agent, "a", "write_file", PAY)
    assert (folder / "ledger").read_text() == "pay 100\n"
    assert "Appended 8 bytes" in text
    assert "repeat" in text


def test_an_undo_whose_connection_was_reset_leaves_the_file_back(server, agent, folder):
    agent.call("write_file", path="f", content="kept")
    agent.call("delete_file", path="f")
    send_and_reset(server, agent, "a", "undo_change", {}, (folder / "f").exists)
    send(agent, "a", "undo_change", {})
    assert (folder / "f").read_text() == "kept"


@pytest.mark.parametrize("reset_at_once", [False, True])
def test_a_retry_that_comes_while_the_first_runs_waits_for_its_outcome(server, agent, folder, reset_at_once):
    steps = [{"action": "write", "path": f"many/{number}", "content": "x"} for number in range(1500)]
    batch = {"changes": [*steps, {"action": "edit", "path": "ledger", "oldText": "start", "newText": "start again"}]}
    make_files(folder, {"ledger": "start"})
    if reset_at_once:
        send_and_reset(server, agent, "a", "batch_changes", batch, lambda: any(server.base.glob(".fsmcp/staging/*-*")))
    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(lambda _: send(agent, "a", "batch_changes", batch), range(3)))
    assert (folder / "ledger").read_text() == "start again"
    assert len({change_id(text) for text in texts}) == 1
    assert sum("repeat" in text for text in texts) >= 2


@pytest.mark.parametrize("tool", CHANGES)
def test_every_change_gives_its_first_outcome_again(agent, folder, tool):
    agent.call("write_file", path="ledger", content="start\n")
    agent.call("create_archive", source="ledger", destination="a.zip")
    first = send(agent, "a", tool, CHANGES[tool])
    after = snapshot(folder)
    agent.call("list_directory")
    second = send(agent, "a", tool, CHANGES[tool])
    assert snapshot(folder) == after
    assert change_id(second) == change_id(first)
    assert "repeat" in second
    assert "repeat" not in first


def test_the_same_call_is_new_with_another_id_another_session_or_after_another_change(server, agent, folder):
    send(agent, "a", "write_file", PAY)
    send(server.session(folder.name), "a", "write_file", PAY)
    send(agent, "b", "write_file", PAY)
    send(agent, "a", "write_file", PAY)
    assert (folder / "ledger").read_text() == "pay 100\n" * 4


def test_a_call_that_failed_is_tried_again(agent, folder):
    params = {"name": "delete_file", "arguments": {"path": "f"}}
    assert agent.post("tools/call", params, id="a").json()["result"]["isError"]
    make_files(folder, {"f": ""})
    send(agent, "a", "delete_file", {"path": "f"})
    assert snapshot(folder) == {}


def test_a_session_that_uses_one_id_for_everything_is_exempt(agent, folder):
    send(agent, 1, "write_file", {"path": "other", "content": b64(b"x"), "encoding": "base64"})
    for _ in range(2):
        assert "repeat" not in send(agent, 1, "write_file", PAY)
    assert (folder / "ledger").read_text() == "pay 100\n" * 2


@pytest.mark.parametrize("days", [7, 0])
def test_a_retry_is_known_after_a_kill_also_without_a_history(tmp_path, days):
    with Server(tmp_path, HISTORY_DAYS=days) as server:
        agent = server.session("w")
        send(agent, "a", "write_file", PAY)
        assert "repeat" in send(agent, "a", "write_file", PAY)
        server.crash_and_restart()
        text = send(agent, "a", "write_file", PAY)
    assert (tmp_path / "w/ledger").read_text() == "pay 100\n"
    assert "repeat" in text
    assert ("undo" in text) == bool(days)


def test_a_retry_is_known_on_another_replica(tmp_path):
    base = tmp_path / "base"
    with (
        Valkey(tmp_path / "valkey") as store,
        Server(base, SESSION_STORE_URL=store.url) as one,
        Server(base, SESSION_STORE_URL=store.url) as two,
        ThreadPoolExecutor(2) as pool,
    ):
        first = one.session("w")
        clients = [first, first.at(two.url + "/mcp")]
        for number in range(20):
            calls = [pool.submit(send, client, f"call-{number}", "write_file", PAY) for client in clients]
            assert sorted("repeat" in call.result() for call in calls) == [False, True]
        send(first, "last", "write_file", PAY)
        one.kill()
        assert "repeat" in send(clients[1], "last", "write_file", PAY)
    assert (base / "w/ledger").read_text() == "pay 100\n" * 21


def test_the_same_call_is_new_after_a_minute(tmp_path):
    later = (
        "import runpy, time\nnow = time.time\ntime.time = lambda: now() + 61\n"
        "runpy.run_module('fsmcp', run_name='__main__')"
    )
    with Server(tmp_path) as server:
        agent = server.session("w")
        send(agent, "a", "write_file", PAY)
        server.command = [sys.executable, "-c", later]
        server.crash_and_restart()
        send(agent, "a", "write_file", PAY)
    assert (tmp_path / "w/ledger").read_text() == "pay 100\n" * 2
