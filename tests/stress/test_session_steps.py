"""A crash or an error at each step of saving a session."""

import errno
import json
import os
from contextlib import suppress

import pytest

from tests.stress import saboteur
from tests.stress.rig import Connection, linux_only
from tests.stress.saboteur import CRASH, SESSIONS, Orders
from tests.support import STRESS, Server, wait_until

pytestmark = linux_only


def test_a_crash_at_any_step_of_a_session_commit_loses_nothing_that_was_acknowledged(tmp_path):
    orders, base = Orders.shared(tmp_path / "orders"), tmp_path / "base"
    known = {}
    with Server(base, command=saboteur.command(tmp_path / "orders")) as server:
        # Three changes of two steps each, then the rewrite of the session file, which further calls bring about.
        for step in range(1, 41 if STRESS else 12):
            with Connection(server) as connection:
                connection.send("GET", "/health")
                with orders.strike((step - 1) % 11 + 1, CRASH, threads=SESSIONS), suppress(ConnectionError):
                    connection.initialize()
                    known[connection.session] = {"base"}
                    for workspace in (f"first{step}", f"second{step}"):
                        known[connection.session].add(workspace)
                        connection.call("set_base_directory", path=workspace)
                        known[connection.session] = {workspace}
                    wait_until(lambda: not connection.call("list_allowed_directories"))
            assert orders.struck
            assert isinstance(json.loads((base / "sessions/sessions.json").read_text()), dict)
            with Connection(server) as connection:
                for connection.session, allowed in known.items():
                    workspace = connection.call("list_allowed_directories").rpartition("/")[2]
                    assert workspace in allowed, f"step {step}"
                    known[connection.session] = {workspace}
        assert len(os.listdir(base / "sessions")) <= 4
    assert len(known) > 5


def test_half_of_a_journal_line_on_top_of_an_older_one_gives_no_session_another_workspace(tmp_path):
    orders, journal = Orders.shared(tmp_path / "orders"), tmp_path / "base/sessions/sessions.json.journal"
    with Server(tmp_path / "base", command=saboteur.command(tmp_path / "orders")) as server:
        server.session("theirs")
        wait_until(lambda: journal.read_bytes().startswith(b"\0"))
        with Connection(server) as connection:
            connection.initialize()
            with orders.strike(1, CRASH, threads=SESSIONS), pytest.raises(ConnectionError):
                connection.call("set_base_directory", path="my-own")
        with Connection(server) as resumed:
            resumed.session = connection.session
            assert resumed.call("list_allowed_directories").rpartition("/")[2] in ("base", "my-own")


@pytest.mark.parametrize("step", [1, 2, 3, 4] if STRESS else [2])
def test_a_workspace_choice_that_could_not_be_saved_is_refused_and_does_not_come_back(tmp_path, step):
    orders = Orders.shared(tmp_path / "orders")
    with Server(tmp_path / "base", command=saboteur.command(tmp_path / "orders")) as server:
        with Connection(server) as connection:
            connection.initialize()
            connection.call("set_base_directory", path="old")
            with orders.strike(step, errno.EIO, threads=SESSIONS, repeats=10**6):
                answers = {name: connection.attempt("set_base_directory", path=name)[0] for name in ("a", "b", "c")}
            assert not answers["c"]
            chosen = [name for name, succeeded in {"old": True, **answers}.items() if succeeded][-1]
            assert connection.call("list_allowed_directories").endswith(f"/{chosen}")
        wait_until(lambda: server.get("/ready").status_code == 200)
        session_file = server.base / "sessions/sessions.json"
        wait_until(lambda: f'"{chosen}"' in session_file.read_text())
