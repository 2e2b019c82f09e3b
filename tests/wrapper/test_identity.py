"""What a tool knows of a call's run, its session, and whether it is a retry."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from fsmcp.wrapper.runner import THREADS
from tests.support import INITIALIZE, wait_until
from tests.wrapper.rig import let_go, logged, message, modern, text_of


@pytest.fixture(scope="module", params=["file", "valkey"])
def server(request, start_shared):
    store = {"SESSION_STORE_URL": request.getfixturevalue("valkey").url} if request.param == "valkey" else {}
    return start_shared(AUTH_TOKEN="secret", AUTH_TRUST_LOOPBACK="true", SHUTDOWN_DELAY_SECONDS=0, **store)


def identify(client, request_id="same", meta=None, **arguments):
    params = {"name": "identify", "arguments": arguments, "_meta": meta or {}}
    return json.loads(text_of(client.post("tools/call", params, id=request_id)))


def test_a_named_run_reaches_tools_and_routes(server):
    named = {"x_run": "nächtlich 7\u00a0".encode()}
    assert identify(server.session(**named))["run"] == "nächtlich 7"
    assert identify(server.client("/jsonrpc", **named))["run"] == "nächtlich 7"
    stateless = modern(server.client("/workspaces/a/mcp", **named), "tools/call", {"name": "identify"})
    assert json.loads(text_of(stateless))["run"] == "nächtlich 7"
    assert server.get("/notes/identity", headers={"x-run": "x" * 200}).json()["run"] == "x" * 200


@pytest.mark.parametrize("name", [b"x" * 201, b"a\tb", b"\xff", b"current", "a\u2028b".encode()])
def test_a_bad_name_for_a_run_is_refused(server, name):
    for response in (server.client(x_run=name).post("initialize"), server.get("/notes/a", headers={"x-run": name})):
        assert response.status_code == 400
        assert "X-Run" in response.json()["error"]["message"]


def test_without_a_name_the_run_is_the_session_and_then_the_credential(server):
    client = server.session(x_run="")
    seen = identify(client)
    assert re.fullmatch(r"session-[0-9a-f]{10}", seen["run"])
    assert re.fullmatch(r"[0-9a-f]{32}", seen["session"])
    assert seen["session"][:8] not in client.id.replace("-", "")
    assert server.get("/notes/identity", headers=client.headers).json() == seen | {"request": None}
    assert not set(identify(server.session()).values()) & set(seen.values())
    local, again, holder = (identify(server.client("/jsonrpc", token=token)) for token in (None, None, "secret"))
    assert re.fullmatch(r"caller-[0-9a-f]{10}", holder["run"])
    assert local == again != holder
    assert (holder["session"], holder["request"]) == (None, None)


def test_only_a_retry_has_the_same_request_also_after_a_crash(server):
    client = server.session()
    first = identify(client, 0, count=1, extras={"a": 1, "b": 2})
    assert first["request"] not in (None, identify(client, "0", count=1, extras={"a": 1, "b": 2})["request"])
    server.crash_and_restart()
    assert identify(client, 0, {"progressToken": 5}, extras={"b": 2, "a": 1}, count=1) == first


def test_deeply_nested_arguments_have_a_request_too(server):
    client, nested = server.session(), json.loads("[" * 300 + "]" * 300)
    assert identify(client, extras={"a": nested})["request"] == identify(client, extras={"a": nested})["request"]
    assert identify(client, extras={"a": [nested]})["request"] is None


def test_a_session_that_reuses_an_id_has_no_requests_from_then_on(server):
    client = server.session()
    client.post("ping", id="same")
    assert identify(client)["request"] is None
    server.crash_and_restart()
    assert identify(client, "fresh")["request"] is None


def test_the_id_of_initialize_counts_however_long_ago_it_was(server):
    client = server.client()
    client.headers["mcp-session-id"] = client.post("initialize", INITIALIZE, id=0).headers["mcp-session-id"]
    assert all(identify(client, number)["request"] for number in range(1, 40))
    server.crash_and_restart()
    assert identify(client, 0)["request"] is None


def test_a_recent_id_counts_in_a_long_session_and_after_a_restart(server):
    client = server.session()
    for number in range(40):
        client.post("ping", id=f"n{number}")
    server.stop()
    server.start()
    assert identify(client, "n30")["request"] is None


def test_the_ids_in_a_batch_count(server):
    client = server.client().initialize(protocolVersion="2025-03-26")
    client.http.post(client.url, json=[message("ping", request_id="same")], headers=client.headers)
    assert identify(client)["request"] is None


def test_replicas_agree_on_a_request_and_on_a_reused_id(start, valkey):
    one, other = (start(SESSION_STORE_URL=valkey.url) for _ in range(2))
    client = one.session()
    assert identify(client) == identify(client.at(other.url + "/mcp"))
    client.post("ping", id="next")
    assert identify(client.at(other.url + "/mcp"), "next")["request"] is None


def test_a_cancellation_reaches_a_call_and_its_retry(server):
    client, params = server.session(), {"name": "hold", "arguments": {"name": "twice"}}
    with ThreadPoolExecutor(2) as pool:
        attempts = [pool.submit(client.post, "tools/call", params, id="held") for _ in range(2)]
        try:
            wait_until(lambda: server.log.count("holding twice.") == 2)
            client.post("notifications/cancelled", {"requestId": "held"}, id=None)
            assert all("cancelled" in text_of(attempt.result(20)) for attempt in attempts)
        finally:
            let_go(server)


def test_waiting_writers_hold_up_no_read(start):
    server = start()
    client, writers = server.session(), THREADS + 1
    with ThreadPoolExecutor(writers) as pool:
        calls = [pool.submit(client.call, "hold_writing", name=f"w{n}") for n in range(writers)]
        try:
            for number in range(writers):
                logged(server, f"holding w{number}.")
            assert client.call("shapes") == "{}"
        finally:
            let_go(server)
    assert {call.result() for call in calls} == {"done"}
