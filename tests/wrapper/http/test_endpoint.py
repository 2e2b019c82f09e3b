"""`/mcp` in every revision, `/jsonrpc`, and input of the wrong kind."""

import json
import random
import socket

import pytest

from tests.support import INITIALIZE
from tests.wrapper.rig import ENVELOPE, MODERN, message, modern, text_of, whoami

JSON = {"content-type": "application/json"}
LIMIT = 2**20
WHOAMI = {"name": "whoami"}


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared(MAX_REQUEST_BYTES=LIMIT)


def post(client, body):
    return client.http.post(client.url, content=body, headers=JSON | client.headers)


@pytest.mark.parametrize(
    ("asked", "agreed"),
    [(revision, revision) for revision in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")]
    + [("1999-01-01", "2025-11-25"), (MODERN, "2025-11-25")],
)
def test_initialize_agrees_on_a_revision_with_sessions(server, asked, agreed):
    result = server.client().request("initialize", INITIALIZE | {"protocolVersion": asked})["result"]
    assert (result["protocolVersion"], result["serverInfo"]["name"]) == (agreed, "fsmcp")
    assert result["instructions"] == "A toy."
    assert {"tools", "resources"} <= set(result["capabilities"])


def test_a_failed_initialize_opens_no_session(server):
    response = server.client().post("initialize", {"protocolVersion": 5})
    assert response.json()["error"]["code"] == -32602
    assert "mcp-session-id" not in response.headers


def test_notifications_and_answers_are_accepted_with_no_body(server):
    client = server.session()
    for sent in (message("notifications/initialized", request_id=None), {"jsonrpc": "2.0", "id": 1, "result": {}}):
        response = post(client, json.dumps(sent))
        assert (response.status_code, response.content) == (202, b"")


def test_a_call_without_an_id_is_not_run(server):
    server.session().post("tools/call", {"name": "note", "arguments": {"text": "changed"}}, id=None)
    assert server.get("/notes/a").text == "first"


def test_wrong_methods_and_paths(server):
    response = server.get("/mcp")
    assert (response.status_code, response.headers["allow"]) == (405, "POST, DELETE")
    assert server.http.post(server.url + "/health").status_code == 405
    assert server.get("/sse").status_code == 404
    assert server.get("/.well-known/oauth-protected-resource").status_code == 404
    assert server.session().request("prompts/list")["error"]["code"] == -32601


def test_an_unknown_revision_header_is_refused(server):
    client = server.session()
    client.headers["mcp-protocol-version"] = "1999-01-01"
    assert client.status() == 400


def test_a_body_that_is_not_declared_as_json_is_refused(server):
    assert server.client("/jsonrpc", content_type="text/plain").status() == 415
    assert server.client("/jsonrpc", content_type="Application/JSON; charset=utf-8").status() == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit_is_exact(server, chunked):
    for size, status in ((LIMIT, 200), (LIMIT + 1, 413)):
        body = json.dumps(message("ping")).encode().ljust(size)
        assert post(server.client("/jsonrpc"), iter([body]) if chunked else body).status_code == status


def test_a_batch_runs_in_order_in_the_revision_that_has_them(server):
    count = {"name": "count"}
    batch = [message("tools/call", count), message("notifications/x", None, None), message("tools/call", count, "b")]
    client = server.client().initialize(protocolVersion="2025-03-26")
    replies = post(client, json.dumps(batch)).json()
    assert [(reply["id"], reply["result"]["content"][0]["text"]) for reply in replies] == [(1, "1"), ("b", "2")]
    assert post(client, json.dumps(batch[1:2])).status_code == 202
    for bad in ([], batch * 40, [*batch, 5], [*batch, message("initialize", INITIALIZE)]):
        assert post(client, json.dumps(bad)).status_code == 400
    assert whoami(client)["count"] == 2
    assert post(server.session(), json.dumps(batch)).status_code == 400


def test_jsonrpc_needs_no_handshake_and_keeps_no_session(server):
    client = server.client("/jsonrpc")
    assert "echo" in client.tools()
    response = client.send("echo", text="é\0")
    assert (text_of(response), "mcp-session-id" in response.headers) == ("é\0", False)
    assert client.request("initialize", INITIALIZE)["error"]["code"] == -32601
    assert client.post("tools/list", id=None).status_code == 400


def test_a_choice_that_nothing_can_remember_names_the_url_and_the_header(server):
    params = {"name": "choose", "arguments": {"text": "red"}}
    for response in server.client("/jsonrpc").post("tools/call", params), modern(server.client(), "tools/call", params):
        assert "/workspaces/{name}/mcp or the header X-Workspace" in response.json()["error"]["message"]


def test_tools_that_need_a_session_are_listed_only_in_one(server):
    stateless = modern(server.client("/workspaces/a/mcp"), "tools/list").json()["result"]["tools"]
    in_session = set(server.session(path="/workspaces/a/mcp").tools())
    for names in (server.client("/jsonrpc").tools(), [tool["name"] for tool in stateless]):
        assert in_session - set(names) == {"choose", "count"}
    assert "choose" not in server.client("/jsonrpc").reply("chose")["error"]["message"]


def test_half_an_emoji_gets_an_error_with_its_id(server):
    sent = message("tools/call", {"name": "note", "arguments": {"id": 3, "text": "\ud83d"}}, "mine")
    for client in server.session(), server.client("/jsonrpc"):
        reply = post(client, json.dumps(sent)).json()
        assert (reply["id"], reply["error"]["code"]) == ("mine", -32700)
        assert "half of a character" in reply["error"]["message"]


@pytest.mark.parametrize("number", [10**29 + 1, 2**64, -(2**63) - 1, 10**400 + 1], ids=["30", "20", "-19", "401"])
def test_a_long_integer_keeps_every_digit(server, number):
    client, extras = server.session(), {"n": [number], "f": 0.5}
    for given in (extras, json.dumps(extras)):
        params = {"name": "shapes", "arguments": {"extras": given, "label": number}}
        for response in client.post("tools/call", params), modern(server.client(), "tools/call", params):
            assert json.loads(text_of(response)) == {"extras": extras, "label": str(number)}


def test_a_session_id_is_never_silently_ignored(server):
    client = server.session()
    assert client.at(server.url + "/jsonrpc").send("whoami").status_code == 400
    assert modern(client, "tools/call", WHOAMI).status_code == 400


@pytest.mark.parametrize(
    ("options", "offered"),
    [({}, False), ({"x_workspace": "."}, False), ({"x_workspace": "a"}, False), ({"path": "/workspaces/a/mcp"}, True)],
)
def test_the_revision_without_sessions_is_offered_only_on_a_pinned_url(server, options, offered):
    revisions = modern(server.client(**options), "server/discover").json()["result"]["supportedVersions"]
    assert "2025-11-25" in revisions
    assert (MODERN in revisions) == offered


@pytest.mark.parametrize(("path", "scope"), [("/mcp", ""), ("/workspaces/a/mcp", "a")])
def test_the_revision_without_sessions_is_served_in_the_boundary(server, path, scope):
    response = modern(server.client(path), "tools/call", WHOAMI)
    assert json.loads(text_of(response))["scope"] == scope
    assert response.json()["result"]["resultType"] == "complete"
    assert "mcp-session-id" not in response.headers


@pytest.mark.parametrize("method", ["server/discover", "tools/list", "resources/list", "resources/read"])
def test_no_result_may_be_cached_for_another_caller(server, method):
    params = {"uri": "note:a"} if method == "resources/read" else {}
    result = modern(server.client(), method, params).json()["result"]
    assert (result["cacheScope"], result["ttlMs"] > 0) == ("private", method == "tools/list")


@pytest.mark.parametrize(
    ("method", "changes", "status", "code"),
    [
        ("tools/call", {"mcp_name": "echo"}, 400, -32020),
        ("tools/call", {"mcp_method": None}, 400, -32020),
        ("tools/call", {"mcp_protocol_version": None}, 400, -32020),
        ("tools/call", {"mcp_protocol_version": "2025-11-25"}, 400, -32020),
        ("tools/call", {"meta": {}}, 400, -32602),
        ("tools/call", {"meta": ENVELOPE | {"io.modelcontextprotocol/clientCapabilities": 5}}, 400, -32602),
        (
            "tools/call",
            {"meta": ENVELOPE | {"io.modelcontextprotocol/protocolVersion": "2099"}, "mcp_protocol_version": "2099"},
            400,
            -32022,
        ),
        ("ping", {}, 404, -32601),
    ],
)
def test_headers_and_envelope_must_agree(server, method, changes, status, code):
    response = modern(server.client(), method, WHOAMI, **changes)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


def test_a_callers_words_cannot_turn_a_tools_failure_into_a_bad_envelope(server):
    assert modern(server.client(), "tools/call", {"name": "a _meta.b"}).status_code == 200


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"null",
        b"{",
        b"\xff\xfe{\x00",
        b'{"jsonrpc": "1.0", "id": 1, "method": "ping"}',
        b'{"jsonrpc": "2.0", "id": 1}',
        b'{"jsonrpc": "2.0", "id": null, "method": "ping"}',
        b'{"jsonrpc": "2.0", "id": true, "method": "ping"}',
        b'{"jsonrpc": "2.0", "id": 99999999999999999999999, "method": "ping"}',
        b'{"jsonrpc": "2.0", "id": 1, "method": "\\ud800"}',
        b'{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": []}',
        pytest.param(b"[" * 100_000, id="deep"),
        pytest.param(b'{"jsonrpc": "2.0", "id": 1, "method": "ping", "x": [' + b"0," * 300_000 + b"0]}", id="wide"),
    ],
)
def test_a_malformed_message_gets_400_with_the_reason(server, body):
    for client in server.session(), server.client("/jsonrpc"):
        response = post(client, body)
        assert response.status_code == 400
        assert response.json()["error"]["code"] in (-32700, -32600)


def test_commas_inside_a_string_are_not_counted_as_values(server):
    text = '\\",[' * 120_000
    assert server.session().call("echo", text=text) == text


def test_no_mangled_request_causes_a_fault(server):
    deep = json.loads("[" * 400 + "]" * 400)
    values = [None, True, -1, 1.5, 2**63, "", "\0", "é" * 300, [], {}, [{}], {"": None}, deep, MODERN, ENVELOPE]
    seeds = [
        message("initialize", INITIALIZE),
        message("tools/call", {"name": "shapes", "arguments": {"points": [{"x": 1}]}, "_meta": {"progressToken": 1}}),
        message("tools/call", {"name": "choose", "arguments": {"text": "a"}, "_meta": ENVELOPE}),
        message("tools/list", {"cursor": "a"}),
        message("resources/list", {"cursor": "note:b"}),
        message("resources/read", {"uri": "note:a"}),
        message("server/discover", {"_meta": ENVELOPE}),
        message("notifications/cancelled", {"requestId": 1}, None),
    ]
    chance = random.Random(1)

    def mangled(node):
        if not isinstance(node, dict) or not node or chance.random() < 0.1:
            return chance.choice(values)
        key = "params" if "params" in node and chance.random() < 0.8 else chance.choice(list(node))
        return node | {key: mangled(node[key])}

    clients, log_start = [server.session(), server.client("/jsonrpc"), server.client()], len(server.log)
    for _ in range(900):
        seed = chance.choice(seeds)
        client = chance.choice(clients).at(chance.choice(clients).url)
        if chance.random() < 0.3:
            client.headers |= {"mcp-protocol-version": MODERN, "mcp-method": seed["method"], "mcp-name": "choose"}
        response = post(client, body := json.dumps(mangled(seed)))
        assert response.status_code < 500, body
        assert "fault in the server" not in response.text, body
    assert "Traceback" not in server.log[log_start:]


@pytest.mark.parametrize(
    "head",
    [
        b"\x16\x03\x01",
        b"GET /notes/\xff HTTP/1.1\r\nHost: localhost",
        b"GET /notes/%ff%00 HTTP/1.1\r\nHost: localhost",
        b"GET /workspaces/%ff/notes/a HTTP/1.1\r\nHost: localhost",
        b"GET /notes/a HTTP/1.0",
        b"GET /notes/a HTTP/1.1\r\nHost: \xff",
        b"GET /notes/a HTTP/1.1\r\nHost: localhost\r\nOrigin: http://[\xff",
        b"GET /notes/a HTTP/1.1\r\nHost: localhost\r\nMcp-Session-Id: \xff",
        b"GET /notes/a HTTP/1.1\r\nHost: localhost\r\nX-Workspace: a\r\nX-Workspace: b",
        b"GET /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket",
        b"OPTIONS * HTTP/1.1\r\nHost: localhost",
        b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: -1",
    ],
)
def test_malformed_http_is_refused(server, head):
    log_start = len(server.log)
    with socket.create_connection(("127.0.0.1", server.port), 20) as connection:
        connection.sendall(head + b"\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 4")
    assert "Traceback" not in server.log[log_start:]


def test_a_session_also_ends_at_the_path_that_arks_server_has(server):
    client = server.session()
    assert client.at(f"{server.url}/mcp/session").delete().status_code == 204
    assert client.status() == 404
