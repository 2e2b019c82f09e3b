"""Progress, cancelling, time limits, memory and stopping."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import wait_until
from tests.wrapper.rig import STREAM, in_flight, let_go, listens, logged, message, text_of

MOST_OF_THE_BUDGET = 48 * 2**20


@pytest.fixture(scope="module")
def impatient(start_shared):
    return start_shared(TOOL_TIMEOUT_SECONDS=1)


def cancel(client, call):
    assert client.post("notifications/cancelled", {"requestId": call.name}, id=None).status_code == 202


def test_progress_streams_before_the_reply(server):
    client = server.session()
    request = message("tools/call", {"name": "hold", "arguments": {"name": "p"}, "_meta": {"progressToken": 0}})
    events = []
    with client.http.stream("POST", client.url, json=request, headers=client.headers | STREAM) as response:
        assert response.headers["content-type"] == "text/event-stream"
        for line in response.iter_lines():
            if line.startswith("data: "):
                events.append(json.loads(line[6:]))
                if len(events) == 3:
                    let_go(server)
    *reports, reply = events
    assert {(event["method"], event["params"]["progressToken"]) for event in reports} == {("notifications/progress", 0)}
    figures = [event["params"]["progress"] for event in reports]
    assert figures == sorted(set(figures))
    assert reply["result"]["content"][0]["text"] == "done"


@pytest.mark.parametrize(("headers", "meta"), [(STREAM, {}), ({"accept": "*/*"}, {"progressToken": "t"})])
def test_the_reply_is_plain_json_unless_progress_is_both_asked_for_and_accepted(server, headers, meta):
    response = server.session(**headers).post("tools/call", {"name": "echo", "arguments": {"text": "a"}, "_meta": meta})
    assert (response.headers["content-type"], text_of(response)) == ("application/json", "a")


@pytest.mark.parametrize("tool", ["hold", "hold_async"])
def test_cancelling_stops_the_work(server, tool):
    client = server.session()
    with in_flight(server, client, tool) as call:
        cancel(client, call)
        assert "cancelled" in text_of(call.result())
        assert f"left {call.name}." in server.log


def test_another_session_cannot_cancel_a_call(server):
    with in_flight(server, server.session(), "hold_async") as call:
        cancel(server.session(), call)
    assert text_of(call.result()) == "done"


def test_a_committed_call_runs_to_its_end_and_reports_its_real_result(server):
    client = server.session()
    with in_flight(server, client, commit=True) as call:
        cancel(client, call)
    assert text_of(call.result()) == "done"


def test_hanging_up_cancels_a_call_that_has_no_session(server):
    body = json.dumps(message("tools/call", {"name": "hold", "arguments": {"name": "hung-up"}}))
    head = f"POST /jsonrpc HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        logged(server, "holding hung-up.")
    logged(server, "left hung-up.")


def test_a_call_keeps_the_state_that_it_arrived_with(server):
    client = server.session()
    client.call("choose", text="before")
    with in_flight(server, client) as call:
        client.call("choose", text="after")
    assert text_of(call.result()) == "before"


@pytest.mark.parametrize("tool", ["hold", "hold_async"])
def test_work_really_stops_at_the_time_limit(impatient, tool):
    assert "TOOL_TIMEOUT_SECONDS" in impatient.session().error(tool, name=tool)
    logged(impatient, f"left {tool}.")


def test_a_stuck_thread_costs_neither_its_caller_an_answer_nor_the_server_memory(impatient):
    client = impatient.session()
    with in_flight(impatient, client, deaf=True, size=MOST_OF_THE_BUDGET) as stuck:
        assert "TOOL_TIMEOUT_SECONDS" in text_of(stuck.result())
        assert f"left {stuck.name}." not in impatient.log
    logged(impatient, f"left {stuck.name}.")
    with in_flight(impatient, client, commit=True, size=MOST_OF_THE_BUDGET) as call:
        pass
    assert text_of(call.result()) == "done"


def test_large_calls_take_turns_and_small_ones_do_not_wait(impatient):
    client = impatient.session()
    with in_flight(impatient, client, commit=True, size=MOST_OF_THE_BUDGET):
        assert "busy" in client.error("hold", name="second", size=MOST_OF_THE_BUDGET)
        assert client.call("echo", text="small") == "small"


def test_sigterm_finishes_the_calls_in_flight(start):
    server = start()
    with ThreadPoolExecutor(1) as pool, in_flight(server, server.session()) as call:
        stopped = pool.submit(server.stop)
        wait_until(lambda: not listens(server.port))
        assert not call.done()
    assert text_of(call.result()) == "done"
    assert stopped.result() == 0
    assert server.log.index("left ") < server.log.index("toy put away")
