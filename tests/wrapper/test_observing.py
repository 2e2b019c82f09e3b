"""Probes, metrics and logs."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.wrapper.rig import in_flight


def test_ready_gives_the_cause_while_health_stays_up(server):
    client = server.session()
    client.call("note", text="sick")
    ready = server.get("/ready")
    assert (ready.status_code, ready.json()["cause"]) == (503, "The toy is sick.")
    assert server.get("/health").status_code == 200
    client.call("note", text="well")
    assert server.get("/ready").status_code == 200


def test_probes_answer_while_a_call_is_stuck(server):
    with in_flight(server, server.session(), deaf=True):
        assert [server.get(path).status_code for path in ("/health", "/ready", "/metrics")] == [200] * 3


def test_calls_are_counted_and_timed_by_tool_and_outcome(server):
    client = server.session()
    client.call("shapes")
    client.call("shapes")
    client.error("shapes", count="many")
    server.get("/notes/z")
    assert server.metric('mcp_requests_total{status="success",tool="shapes"}') == 2
    assert server.metric('mcp_requests_total{status="error",tool="shapes"}') == 1
    assert server.metric('mcp_request_duration_seconds_count{tool="shapes"}') == 3
    assert server.metric('mcp_requests_total{status="error",tool="GET /notes"}') == 1


def test_no_label_takes_a_value_that_a_caller_chose(server):
    client = server.session(path="/workspaces/chosen/mcp")
    client.reply("chosen")
    client.post("chosen")
    server.get("/notes/chosen")
    server.get("/chosen")
    response = server.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain")
    samples = [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]
    assert "unknown" in {sample.labels.get("tool") for sample in samples}
    assert "chosen" not in response.text


def test_a_caller_cannot_forge_a_line_of_the_text_log(server):
    server.session().call("append", text="a\nforged\x1b[0m\u2028é")
    (line,) = [line for line in server.log.splitlines() if "forged" in line]
    assert line.endswith(r" INFO appended a\nforged\x1b[0m\u2028é")


def test_json_logs_are_one_object_a_line_and_hold_no_token_or_content(start):
    server = start(LOG_FORMAT="JSON", LOG_LEVEL="Debug", AUTH_TOKEN="right-token")
    client = server.session(token="right-token")
    client.call("echo", text="some content")
    client.reply("odd", text="crash")
    server.client(token="wrong-token").status()
    server.stop()
    events = [json.loads(line) for line in [server.banner, *server.log.splitlines()]]
    assert ("info", f"[Session] Creating new session {client.id}") in [(e["level"], e["message"]) for e in events]
    assert any("RuntimeError" in event.get("exception", "") for event in events)
    assert [secret for secret in ("right-token", "wrong-token", "some content") if secret in server.log] == []


def test_a_higher_log_level_silences_routine_lines(start):
    server = start(LOG_LEVEL="warning")
    server.session().delete()
    assert server.log == ""
