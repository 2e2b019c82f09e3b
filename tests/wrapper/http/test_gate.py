"""Who gets in, from where, and pinned to what."""

import pytest

from fsmcp.wrapper.errors import Refusal
from fsmcp.wrapper.http.gate import Gate
from fsmcp.wrapper.http.wire import Wire
from fsmcp.wrapper.settings import WrapperSettings
from tests.wrapper.rig import whoami

APP = "https://app.example.com"


@pytest.fixture(scope="module")
def locked(start_shared):
    return start_shared(AUTH_TOKEN="secret")


@pytest.fixture(scope="module")
def trusting(start_shared):
    return start_shared(AUTH_TOKEN="secret", AUTH_TRUST_LOOPBACK="true", ALLOWED_ORIGINS=APP, ALLOWED_HOSTS="box.test")


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Bearer secre", "Bearer", "Basic secret", "secret"])
@pytest.mark.parametrize("path", ["/mcp", "/jsonrpc", "/workspaces/a/mcp", "/notes/a"])
def test_a_missing_or_wrong_token_gets_401_with_a_challenge(locked, path, authorization):
    response = locked.client(path, **{"authorization": authorization} if authorization else {}).post("ping")
    assert response.status_code == 401
    assert response.headers["www-authenticate"].startswith('Bearer realm="fsmcp"')


def test_the_token_opens_the_whole_base_from_any_host(locked):
    identity = whoami(locked.session(authorization="bearer  secret", host="fsmcp.default.svc"))
    assert (identity["name"], identity["scope"]) == ("token", "")


def test_probes_need_no_token(locked):
    statuses = [locked.get(path, headers={"host": "pod"}).status_code for path in ("/health", "/ready", "/metrics")]
    assert statuses == [200] * 3


def test_trusted_loopback_needs_no_token_but_a_wrong_one_is_still_wrong(trusting):
    assert whoami(trusting.session())["name"] == "loopback"
    assert trusting.client("/jsonrpc", token="wrong").status() == 401


@pytest.mark.parametrize(
    ("settings", "client", "local", "outcome"),
    [
        ({"auth_trust_loopback": True}, "::1", "::1", "loopback"),
        ({"auth_trust_loopback": True}, "::ffff:127.0.0.1", "::ffff:127.0.0.1", "loopback"),
        ({"auth_trust_loopback": True}, "192.0.2.7", "127.0.0.1", 401),
        ({"auth_trust_loopback": True}, "127.0.0.6", "192.0.2.1", 401),
        ({"allow_anonymous": True}, "192.0.2.7", "192.0.2.1", "anonymous"),
        ({"allow_anonymous": True, "auth_token": "secret"}, "192.0.2.7", "192.0.2.1", 401),
    ],
)
async def test_only_both_ends_of_the_socket_make_a_request_loopback(settings, client, local, outcome):
    gate = Gate(WrapperSettings(host="0.0.0.0", **settings), write_scope="write")
    headers = [(b"host", b"localhost"), (b"x-forwarded-for", b"127.0.0.1"), (b"forwarded", b"for=127.0.0.1")]
    wire = Wire({"headers": headers, "client": (client, 1), "server": (local, 2)}, None, None)
    try:
        found = (await gate.admit(wire, None)).name
    except Refusal as refusal:
        found = refusal.status
    assert found == outcome


def test_forwarding_headers_do_not_move_a_caller(trusting):
    assert trusting.client("/jsonrpc", x_forwarded_for="192.0.2.7", x_forwarded_host="evil.test").status() == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("BOX.test:8080", 200),
        ("evil.test", 403),
        ("localhost.evil.test", 403),
        ("127.0.0.1@evil.test", 403),
    ],
)
def test_loopback_alone_needs_an_allowed_host(trusting, host, status):
    assert trusting.client("/jsonrpc", host=host).status() == status


def test_a_server_with_no_settings_checks_the_host_too(server):
    assert server.get("/notes/a", headers={"host": "evil.test"}).status_code == 403


@pytest.mark.parametrize("origin", ["https://evil.test", "null", APP + ".evil.test", "http://app.example.com"])
def test_a_foreign_origin_gets_403_even_with_the_token(trusting, origin):
    response = trusting.client("/jsonrpc", token="secret", origin=origin).post("ping")
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("origin", [APP, "http://localhost:6274"])
def test_an_allowed_origin_gets_cors_on_preflights_replies_and_refusals(trusting, origin):
    asked = {"origin": origin, "access-control-request-headers": "authorization, mcp-session-id"}
    preflight = trusting.http.options(trusting.url + "/mcp", headers=asked)
    assert preflight.headers["access-control-allow-headers"] == "authorization, mcp-session-id"
    responses = [preflight, trusting.get("/notes/a", headers=asked), trusting.client(token="x", **asked).post("ping")]
    assert [response.status_code for response in responses] == [204, 200, 401]
    for response in responses:
        assert response.headers["access-control-allow-origin"] == origin
        assert "Mcp-Session-Id" in response.headers["access-control-expose-headers"]


@pytest.mark.parametrize(
    ("path", "header", "scope"),
    [
        ("/workspaces/a/jsonrpc", None, "a"),
        ("/workspaces/a%2Fb/jsonrpc", None, "a/b"),
        ("/workspaces/a/b/jsonrpc/", None, "a/b"),
        ("/workspaces/caf%C3%A9/jsonrpc", None, "café"),
        ("/jsonrpc", "./a//b/", "a/b"),
        ("/workspaces/a/jsonrpc", "a/b", "a/b"),
    ],
)
def test_the_url_or_the_header_pins_a_workspace(server, path, header, scope):
    assert whoami(server.client(path, **{"x_workspace": header} if header else {}))["scope"] == scope


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("/workspaces/%2E%2E/jsonrpc", None),
        ("/workspaces/a%00/jsonrpc", None),
        ("/workspaces/%2Fetc/jsonrpc", None),
        ("/jsonrpc", ""),
        ("/jsonrpc", "a/../b"),
        pytest.param("/jsonrpc", "ab/" * 400, id="too long"),
        ("/workspaces/a/jsonrpc", "ab"),
    ],
)
def test_a_bad_pin_never_falls_back_to_the_base(server, path, header):
    assert server.client(path, **{} if header is None else {"x_workspace": header}).status() == 403
