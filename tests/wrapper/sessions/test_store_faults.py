"""A shared store that crashes, fails over, fills up or refuses: each ends in a right answer, a 404 or a 503."""

import json
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support import INITIALIZE, ROOT, wait_until
from tests.wrapper.rig import Valkey, certificate, free_port, in_flight, logged, movable_address, text_of, whoami

STOCK = ""
ALWAYS = "--appendonly yes --appendfsync always"
LEAST_RIGHTS = (
    "~fsmcp:* resetchannels +evalsha +script|load +time +exists +del +hget +hmget +hgetall +hset +hdel "
    "+zadd +zrem +zcard +zrange +publish +subscribe"
)


@pytest.fixture
def new_store(tmp_path):
    with ExitStack() as stack:
        yield lambda options=STOCK: stack.enter_context(Valkey(tmp_path / str(free_port()), options))


def chosen(server, choice):
    client = server.session()
    client.call("choose", text=choice)
    return client


def on(server, client):
    return client.at(server.url + "/mcp")


def crash(store):
    with store.down():
        pass


def restricted(store, rights=LEAST_RIGHTS):
    store.command(f"ACL SETUSER app reset on >hunter2 {rights}")
    return store.url.replace("//", "//app:hunter2@")


def replica_of(primary, new_store, options=STOCK):
    primary.command("CONFIG SET repl-diskless-sync-delay 0")
    replica = new_store(f"{options} --replicaof 127.0.0.1 {primary.port}")
    wait_until(lambda: replica.command("INFO replication")["master_link_status"] == "up")
    return replica


@pytest.mark.parametrize("server_restarts", [False, True])
@pytest.mark.parametrize("user", ["default", "restricted"])
def test_a_store_that_crashes_back_to_a_snapshot_never_gives_the_older_choice(start, new_store, server_restarts, user):
    store = new_store(f"--user app on >hunter2 {LEAST_RIGHTS}")
    server = start(SESSION_STORE_URL=restricted(store) if user == "restricted" else store.url)
    moved, unchosen = chosen(server, "job-1"), server.session()
    store.command("SAVE")
    for client in (moved, unchosen):
        client.call("choose", text="job-2")
    if server_restarts:
        server.kill()
    crash(store)
    if server_restarts:
        server.start()
    assert (moved.send("note", text="astray").status_code, unchosen.status()) == (404, 404)
    assert whoami(chosen(server, "job-3"))["choice"] == "job-3"
    logged(server, "may have lost")


@pytest.mark.parametrize("fate", ["lives", "hangs", "dies"])
@pytest.mark.parametrize("in_snapshot", [True, False])
def test_a_lost_choice_that_another_replica_made_is_not_missed(start, new_store, fate, in_snapshot):
    store = new_store()
    server = start(SESSION_STORE_URL=store.url)
    client = chosen(server, "job-1")
    store.command("SAVE")
    other = start(SESSION_STORE_URL=store.url)
    if in_snapshot:
        on(other, client).call("choose", text="job-1")
        store.command("SAVE")
    on(other, client).call("choose", text="job-2")
    if fate != "lives":
        other.process.send_signal(signal.SIGSTOP if fate == "hangs" else signal.SIGKILL)
    crash(store)
    assert client.status() == 404
    fresh = chosen(server, "job-3")
    if fate == "hangs":
        other.process.send_signal(signal.SIGCONT)
        assert whoami(on(other, fresh))["choice"] == "job-3"


def test_a_second_crash_does_not_bring_a_lost_session_back(start, new_store):
    store = new_store()
    server = start(SESSION_STORE_URL=store.url)
    client = chosen(server, "job-1")
    store.command("SAVE")
    client.call("choose", text="job-2")
    for _ in range(2):
        crash(store)
        assert client.status() == 404


def test_a_store_that_goes_back_without_restarting_is_noticed(start, new_store):
    store = new_store("--enable-debug-command yes")
    client = chosen(start(SESSION_STORE_URL=store.url), "job-1")
    store.command("SAVE")
    client.call("choose", text="job-2")
    store.command("DEBUG RELOAD NOSAVE")
    assert client.status() == 404


def test_sessions_outlive_a_crash_that_lost_no_choice(start, new_store):
    store = new_store()
    servers = [start(SESSION_STORE_URL=store.url) for _ in range(2)]
    clients = [chosen(server, "job-1") for server in servers]
    store.command("SAVE")
    crash(store)
    assert [whoami(client)["choice"] for client in clients] == ["job-1", "job-1"]
    store.command("SCRIPT FLUSH")
    assert [whoami(client)["choice"] for client in clients] == ["job-1", "job-1"]


def test_sessions_in_a_store_that_syncs_each_write_outlive_a_crash_of_everything(start, new_store):
    store = new_store(ALWAYS)
    server = start(SESSION_STORE_URL=store.url)
    client = chosen(server, "job-1")
    server.kill()
    crash(store)
    server.start()
    assert whoami(client)["choice"] == "job-1"


def test_an_emptied_store_serves_new_sessions(start, new_store):
    store = new_store()
    server = start(SESSION_STORE_URL=store.url)
    client = chosen(server, "job-1")
    store.command("FLUSHALL")
    assert (client.status(), whoami(chosen(server, "job-2"))["choice"]) == (404, "job-2")


def test_a_planned_failover_and_back_keeps_every_session(start, new_store):
    first = new_store()
    second = replica_of(first, new_store)
    with movable_address(first.port) as address:
        server, other = (start(SESSION_STORE_URL=address.url) for _ in range(2))
        client = server.session()
        for old, new in ((first, second), (second, first)):
            client.call("choose", text=str(new.port))
            old.command("FAILOVER")
            wait_until(lambda old=old: old.command("INFO replication").get("master_link_status") == "up")
            assert (client.status(), server.get("/ready").status_code) == (503, 503)
            address.target = new.port
            assert whoami(client)["choice"] == str(new.port)
            assert server.get("/ready").status_code == 200
        with in_flight(server, client) as call:
            cancellation = "notifications/cancelled", {"requestId": call.name}
            wait_until(lambda: on(other, client).post(*cancellation, id=None) and call.done())


@pytest.mark.parametrize("server_restarts", [False, True])
def test_a_failover_to_a_replica_that_lags_never_gives_the_older_choice(start, new_store, server_restarts):
    primary = new_store(ALWAYS)
    replica = replica_of(primary, new_store, ALWAYS)
    with movable_address(primary.port) as address:
        server = start(SESSION_STORE_URL=address.url)
        client = chosen(server, "job-1")
        wait_until(lambda: replica.command(f"HGET fsmcp:session:{client.id} state:toy"))
        replica.command("REPLICAOF NO ONE")
        client.call("choose", text="job-2")
        if server_restarts:
            server.kill()
        primary.process.kill()
        primary.process.wait()
        address.target = replica.port
        if server_restarts:
            server.start()
        assert (client.status(), server.session().status()) == (404, 200)


def test_a_full_store_is_not_ready_takes_nothing_new_and_still_serves_and_ends_sessions(start, new_store):
    store = new_store()
    server = start(SESSION_STORE_URL=store.url)
    client, ending = chosen(server, "job-1"), server.session()
    store.command("CONFIG SET maxmemory 1")
    for _ in range(5):
        ready = server.get("/ready")
        assert (ready.status_code, "maxmemory" in ready.text) == (503, True)
        assert whoami(client)["choice"] == "job-1"
        assert server.client().post("initialize", INITIALIZE).status_code == 503
        assert "maxmemory" in client.reply("choose", text="job-2")["error"]["message"]
    assert ending.delete().status_code == 200
    assert server.log.count("maxmemory") == 1
    store.command("CONFIG SET maxmemory 0")
    assert (server.get("/ready").status_code, server.session().status()) == (200, 200)


def test_a_user_without_the_channel_loses_only_cancellations_through_another_replica(start, new_store):
    server = start(SESSION_STORE_URL=restricted(new_store()))
    client, bystander = server.session(), chosen(server, "job-1")
    deadline = time.monotonic() + 1.5

    def repeat(request):
        statuses = set()
        while time.monotonic() < deadline:
            statuses.add(request())
        return statuses

    def cancel(request_id="elsewhere"):
        return client.post("notifications/cancelled", {"requestId": request_id}, id=None).status_code

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(repeat, [cancel, bystander.status] * 4)) == [{503}, {200}] * 4
    with in_flight(server, client) as call:
        assert cancel(call.name) == 202
        assert "cancelled" in text_of(call.result(20))
    assert server.get("/ready").status_code == 200
    assert "fsmcp:cancel" in server.log


@pytest.mark.parametrize("rights", ["~fsmcp:* +@all -zadd", "~fsmcp:* +@all -@scripting", "~other:* +@all", "off"])
def test_a_user_who_lacks_a_right_is_told_and_recovers_once_it_is_given(start, new_store, rights):
    store = new_store()
    server = start(SESSION_STORE_URL=restricted(store, rights))
    ready = server.get("/ready")
    assert (ready.status_code, server.client().post("initialize", INITIALIZE).status_code) == (503, 503)
    for text in (ready.text, server.log):
        assert "permission" in text or "password" in text
        assert "hunter2" not in text
    restricted(store, "~fsmcp:* &fsmcp:* +@all -@dangerous")
    assert (server.get("/ready").status_code, whoami(chosen(server, "job-1"))["choice"]) == (200, "job-1")


def test_an_untrusted_certificate_is_named_and_a_trusted_one_works(start, new_store, tmp_path):
    file, port = certificate(tmp_path), free_port()
    store = new_store(f"--tls-port {port} --tls-cert-file {file} --tls-key-file {file} --tls-auth-clients no")
    server = start(SESSION_STORE_URL=f"rediss://127.0.0.1:{port}")
    assert "certificate verify failed" in server.get("/ready").json()["cause"]
    assert "certificate verify failed" in server.log
    client = chosen(start(SESSION_STORE_URL=f"rediss://127.0.0.1:{port}?ssl_ca_certs={file}"), "job-1")
    store.process.send_signal(signal.SIGSTOP)
    assert client.status() == 503
    store.process.send_signal(signal.SIGCONT)
    wait_until(lambda: client.status() == 200)
    assert whoami(client)["choice"] == "job-1"


def test_the_rights_that_the_manual_lists_are_enough(start, new_store):
    (rights,) = re.findall(r"~fsmcp:[^`]+", (ROOT / "docs/scaling.md").read_text())
    url = restricted(new_store(), rights) + "/3"
    server, other = (start(SESSION_STORE_URL=url, MAX_SESSIONS=1) for _ in range(2))
    evicted, client = server.session(), chosen(server, "job-1")
    with in_flight(server, client) as call:
        cancellation = "notifications/cancelled", {"requestId": call.name}
        wait_until(lambda: on(other, client).post(*cancellation, id=None) and call.done())
    assert (evicted.status(), client.delete().status_code, server.get("/ready").status_code) == (404, 200, 200)
    assert "ERROR" not in server.log


def test_version_1_records_keep_opening(start, new_store):
    store, moment = new_store(), "2027-01-02T09:30:00.120044Z"
    record = {"version": 1, "sessionId": "old", "createdAt": moment, "lastAccessed": moment, "config": {}}
    record |= {"protocolVersion": "2025-11-25", "owner": "loopback"}
    state = json.dumps({"count": 4}, separators=(",", ":"))
    store.command(f"HSET fsmcp:session:old record '{json.dumps(record)}' owner loopback state:toy '{state}' stamp 1")
    store.command("ZADD fsmcp:sessions 1 old")
    assert start(SESSION_STORE_URL=store.url).client(mcp_session_id="old").call("count") == "5"
