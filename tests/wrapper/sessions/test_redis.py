"""What a shared store adds: replicas, and outages."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import INITIALIZE, wait_until
from tests.wrapper.rig import in_flight, text_of, whoami


@pytest.fixture(scope="module")
def replicas(start_shared, valkey):
    return [start_shared(SESSION_STORE_URL=valkey.url, MAX_SESSIONS=3) for _ in range(2)]


@pytest.fixture
def clients(replicas):
    """One session, as each replica is asked for it."""
    client = replicas[0].session()
    return [client.at(replica.url + "/mcp") for replica in replicas]


def test_a_choice_holds_for_the_very_next_call_on_another_replica(replicas, clients):
    for turn in range(20):
        clients[turn % 2].call("choose", text=str(turn))
        assert whoami(clients[1 - turn % 2])["choice"] == str(turn)
    clients[1].delete()
    assert clients[0].status() == 404
    assert list(replicas[0].base.iterdir()) == []


def test_concurrent_changes_through_two_replicas_all_count(clients):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda n: int(clients[n % 2].call("count")), range(100))) == list(range(1, 101))


def test_one_replica_never_evicts_what_another_is_serving(replicas, clients):
    with in_flight(replicas[0], clients[0]):
        others = [replicas[1].session() for _ in range(3)]
    assert [client.status() for client in (clients[1], *others)] == [200, 404, 200, 200]


def test_a_cancellation_finds_its_call_on_another_replica(replicas, clients):
    with in_flight(replicas[0], clients[0]) as call:
        clients[1].post("notifications/cancelled", {"requestId": call.name}, id=None)
        assert "cancelled" in text_of(call.result(20))


def test_while_the_store_is_down_calls_get_503_and_then_all_recovers(replicas, clients, valkey):
    server, client = replicas[0], clients[0]
    client.call("choose", text="red")
    with valkey.down():
        responses = [
            client.send("note", text="changed"),
            client.delete(),
            server.client().post("initialize", INITIALIZE),
        ]
        assert [(response.status_code, response.headers["retry-after"]) for response in responses] == [(503, "1")] * 3
        assert [server.get(path).status_code for path in ("/ready", "/health", "/metrics")] == [503, 200, 200]
        assert "session store" in server.get("/ready").json()["cause"]
        assert server.get("/notes/a").text == "first"
    assert [whoami(client)["choice"] for client in clients] == ["red", "red"]
    assert server.get("/ready").status_code == 200
    with in_flight(server, client) as call:
        cancellation = "notifications/cancelled", {"requestId": call.name}
        wait_until(lambda: clients[1].post(*cancellation, id=None) and call.done())
    assert "Traceback" not in server.log


def test_a_call_that_ran_is_answered_although_the_store_went_down(replicas, clients, valkey):
    with in_flight(replicas[0], clients[0], commit=True) as call, valkey.down():
        replicas[0].process.send_signal(signal.SIGUSR1)
        assert text_of(call.result()) == "done"


def test_a_store_that_hangs_gives_503_too(clients, valkey):
    clients[0].call("choose", text="red")
    valkey.process.send_signal(signal.SIGSTOP)
    try:
        assert clients[0].status() == 503
    finally:
        valkey.process.send_signal(signal.SIGCONT)
    assert whoami(clients[0])["choice"] == "red"


def test_a_server_starts_while_its_store_is_down(start, valkey):
    with valkey.down():
        server = start(SESSION_STORE_URL=valkey.url)
        assert server.get("/ready").status_code == 503
    assert server.session().status() == 200
