"""What every store of sessions promises."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.wrapper.rig import in_flight, text_of, whoami

CAPACITY = 3


@pytest.fixture(scope="module", params=["file", "valkey"])
def server(request, start_shared):
    store = {"SESSION_STORE_URL": request.getfixturevalue("valkey").url} if request.param == "valkey" else {}
    return start_shared(
        MAX_SESSIONS=CAPACITY, AUTH_TOKEN="secret", AUTH_TRUST_LOOPBACK="true", SHUTDOWN_DELAY_SECONDS=0, **store
    )


def fill(server):
    return [server.session() for _ in range(CAPACITY)]


def test_initialize_mints_a_uuid_and_logs_it(server):
    client = server.session()
    assert uuid.UUID(client.id).version == 4
    assert f"[Session] Creating new session {client.id}\n" in server.log


def test_a_missing_id_gets_400_and_an_unknown_one_404(server):
    assert (server.client().status(), server.client().delete().status_code) == (400, 400)
    for unknown in (str(uuid.uuid4()), "*", '"\\', "x" * 5000):
        client = server.client(mcp_session_id=unknown)
        assert (client.status(), client.delete().status_code) == (404, 404)


def test_sessions_keep_their_own_state(server):
    red, plain = server.session(), server.session()
    red.call("choose", text='réd "\0')
    assert "error" in red.reply("choose", text="bad")
    assert (whoami(red)["choice"], "choice" in whoami(plain)) == ('réd "\0', False)


def test_what_was_acknowledged_survives_kill_9(server):
    chosen, deleted, bare = fill(server)
    chosen.call("choose", text="red")
    assert deleted.delete().status_code == 200
    server.crash_and_restart()
    assert whoami(chosen)["choice"] == "red"
    assert (bare.status(), deleted.status()) == (200, 404)
    assert f"[Session] Deleting session: {deleted.id}\n" in server.log


def test_the_least_recently_used_session_goes_for_good(server):
    first, second, third = fill(server)
    evicted = server.metric("mcp_sessions_evicted_total")
    first.status()
    fourth = server.session()
    assert f"[Session] Evicting oldest session: {second.id}\n" in server.log
    assert server.metric("mcp_sessions_evicted_total") == evicted + 1
    assert server.metric("mcp_sessions_active") == CAPACITY
    assert [client.status() for client in (first, second, third, fourth)] == [200, 404, 200, 200]


def test_the_order_of_use_survives_a_restart(server):
    first, second, third = fill(server)
    first.status()
    server.stop()
    server.start()
    server.session()
    assert [client.status() for client in (first, second, third)] == [200, 404, 200]


def test_a_session_with_a_call_in_flight_is_never_evicted(server):
    busy = server.session()
    with in_flight(server, busy):
        idle, *_ = fill(server)
    assert (busy.status(), idle.status()) == (200, 404)


def test_a_new_session_gets_in_even_when_all_are_busy(server):
    with ExitStack() as stack:
        busy = fill(server)
        for client in busy:
            stack.enter_context(in_flight(server, client))
        assert [client.status() for client in (server.session(), *busy)] == [200] * 4
    server.session()
    assert server.metric("mcp_sessions_active") == CAPACITY


def test_a_burst_of_sessions_leaves_exactly_the_capacity(server):
    with ThreadPoolExecutor(8) as pool:
        clients = list(pool.map(lambda _: server.session(), range(40)))
    clients.append(server.session())
    assert sum(client.status() == 200 for client in clients) == CAPACITY


def test_a_session_answers_only_to_its_credential_and_pin(server):
    owner = server.session(token="secret", x_workspace="a")
    for stranger in ({"x_workspace": "a"}, {"token": "secret"}, {"token": "secret", "x_workspace": "a/b"}):
        client = server.client(mcp_session_id=owner.id, **stranger)
        assert (client.status(), client.delete().status_code) == (404, 404)
    assert server.client("/workspaces/a/mcp", token="secret", mcp_session_id=owner.id).status() == 200


def test_a_strangers_attempt_is_no_use_of_a_session(server):
    first, second, third = fill(server)
    for client in (first, second, third):
        client.status()
    assert server.client(token="secret", mcp_session_id=first.id).status() == 404
    server.session()
    assert (first.status(), second.status()) == (404, 200)


def test_a_call_in_flight_outlives_its_deleted_session_and_does_not_revive_it(server):
    client = server.session()
    with in_flight(server, client) as call:
        assert client.delete().status_code == 200
    assert (text_of(call.result()), client.status()) == ("done", 404)


def test_concurrent_changes_of_one_session_all_count(server):
    client = server.session()
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: int(client.call("count")), range(50))) == list(range(1, 51))
