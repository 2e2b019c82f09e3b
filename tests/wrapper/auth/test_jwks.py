import asyncio
import json
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from fsmcp.wrapper.auth import jwks
from tests.support import wait_until
from tests.wrapper.rig import certificate, whoami

ISSUER, AUDIENCE = "https://login.example.com", "https://files.example.com"
METADATA = "/.well-known/oauth-protected-resource"


class Key:
    def __init__(self, name, algorithm="ES256", private=None):
        self.name, self.algorithm = name, algorithm
        self.private = private or ec.generate_private_key(ec.SECP256R1())
        self.signer = jwt.PyJWK(jwt.get_algorithm_by_name(algorithm).to_jwk(self.private, as_dict=True), algorithm)

    def jwk(self):
        public = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.private.public_key(), as_dict=True)
        return public | ({"kid": self.name} if self.name else {})

    def token(self, **changes):
        return jwt.encode(claims(**changes), self.signer, self.algorithm, {"kid": self.name} if self.name else {})


def claims(**changes):
    usual = {"iss": ISSUER, "aud": AUDIENCE, "sub": "agent", "exp": time.time() + 600, "workspace": "a"}
    return {name: value for name, value in (usual | {"scope": "files:write"} | changes).items() if value is not None}


KEY = Key("first")
OTHERS = [
    Key("rsa", "RS256", rsa.generate_private_key(65537, 2048)),
    Key("pss", "PS384", rsa.generate_private_key(65537, 2048)),
    Key("p384", "ES384", ec.generate_private_key(ec.SECP384R1())),
    Key("ed", "EdDSA", ed25519.Ed25519PrivateKey.generate()),
]
UNUSABLE = [None, {"kty": "RSA", "n": "!", "e": 5}, {"kty": "oct", "kid": "shared", "k": "c" * 44}]


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/keys":
            self.send_response(302)
            self.send_header("Location", {"/moved": "/keys", "/plain": self.server.url}.get(self.path, self.path))
            self.end_headers()
            return
        self.server.fetches += 1
        self.server.answering.wait()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"keys": self.server.keys}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def publisher():
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.fetches, server.answering = 0, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/keys"
        server.settings = {"AUTH_JWKS_URL": server.url, "AUTH_ISSUER": ISSUER, "AUTH_AUDIENCE": AUDIENCE}
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def issuer(publisher):
    publisher.keys = [*UNUSABLE, *(key.jwk() for key in (KEY, *OTHERS))]
    publisher.answering.set()
    yield publisher
    publisher.answering.set()


@pytest.fixture(scope="module")
def server(start_shared, publisher):
    return start_shared(AUTH_TOKEN="admin", **publisher.settings)


def ping(server, token, **headers):
    return server.client("/jsonrpc", token=token, **headers).post("ping")


@pytest.mark.parametrize("key", [KEY, *OTHERS, Key(None, private=KEY.private)], ids=lambda key: str(key.name))
def test_a_jwt_names_and_pins_its_caller(server, key):
    identity = whoami(server.session(token=key.token(aud=["other", AUDIENCE])))
    assert (identity["name"], identity["scope"]) == ("agent", "a")
    assert ping(server, key.token(), x_workspace="b").status_code == 403


BAD_TOKENS = {
    "expired": lambda: KEY.token(exp=time.time() - 1),
    "endless": lambda: KEY.token(exp=None),
    "infinite": lambda: KEY.token(exp=float("inf")),
    "early": lambda: KEY.token(nbf=time.time() + 300),
    "wrong audience": lambda: KEY.token(aud="https://other.example.com"),
    "no audience": lambda: KEY.token(aud=None),
    "wrong issuer": lambda: KEY.token(iss="https://login.example"),
    "no workspace": lambda: KEY.token(workspace=None),
    "blank workspace": lambda: KEY.token(workspace=""),
    "escaping workspace": lambda: KEY.token(workspace="../a"),
    "list of workspaces": lambda: KEY.token(workspace=["a"]),
    "wrongly signed": lambda: Key("first").token(),
    "unsigned": lambda: jwt.encode(claims(), None, "none", {"kid": "first"}),
    "shared secret": lambda: jwt.encode(claims(), jwt.PyJWK(UNUSABLE[2]), "HS256", {"kid": "shared"}),
    "garbage": lambda: "a.b.c",
}


@pytest.mark.parametrize("kind", BAD_TOKENS)
def test_a_bad_jwt_gets_401(server, kind):
    response = ping(server, BAD_TOKENS[kind]())
    assert response.status_code == 401
    assert 'error="invalid_token"' in response.headers["www-authenticate"]


def test_a_jwt_that_was_accepted_still_expires(server):
    assert ping(server, KEY.token()).status_code == 200
    token = KEY.token(exp=(expiry := time.time() + 2))
    assert ping(server, token).status_code == 200
    wait_until(lambda: time.time() > expiry)
    assert ping(server, token).status_code == 401


def test_a_session_outlives_its_token_but_not_its_subject(server):
    client = server.session(token=KEY.token())
    for changes, status in ({"jti": "refreshed"}, 200), ({"sub": "other"}, 404), ({"workspace": "."}, 404):
        client.headers["authorization"] = f"Bearer {KEY.token(**changes)}"
        assert client.status() == status


def test_writing_needs_the_scope_and_the_refusal_says_which(server):
    client = server.session(token=KEY.token(scope="files:read files:writer"))
    assert "note" not in client.tools()
    for response in client.send("note", text="changed"), server.put("/notes/a", "changed", headers=client.headers):
        assert response.status_code == 403
        assert 'error="insufficient_scope", scope="files:write"' in response.headers["www-authenticate"]
    assert server.get("/notes/a", headers=client.headers).text == "first"
    assert "note" in server.session(token=KEY.token(scope=None, scp=["files:write"])).tools()


@pytest.mark.parametrize("path", ["/mcp", "/workspaces/a/mcp", "/workspaces/a%2Fb/jsonrpc"])
def test_the_challenge_leads_to_metadata_for_the_url_that_was_called_and_its_token_works(server, path):
    challenge = server.client(path).post("ping").headers["www-authenticate"]
    assert f'resource_metadata="{server.url}{METADATA}{path}"' in challenge
    public = server.client(path, host="files.example.com").post("ping").headers["www-authenticate"]
    assert f'resource_metadata="{AUDIENCE}{METADATA}{path}"' in public
    assert server.get(METADATA + path).json() == {
        "resource": AUDIENCE + path,
        "authorization_servers": [ISSUER],
        "scopes_supported": ["files:write"],
        "bearer_methods_supported": ["header"],
    }
    assert server.client(path, token=KEY.token(aud=AUDIENCE + path)).post("initialize").status_code == 200
    assert server.get(METADATA).json()["resource"] == AUDIENCE


def test_a_token_for_one_of_the_servers_urls_works_there_and_beside_it(server):
    def statuses(audience):
        headers = {"authorization": f"Bearer {KEY.token(aud=audience)}"}
        paths = ("/workspaces/a/notes/a", "/workspaces/a%2Fb/notes/a", "/notes/a")
        return [server.get(path, headers=headers).status_code for path in paths]

    for suffix in ("/", "/mcp", "/mcp/"):
        assert statuses(AUDIENCE + suffix) == [200, 200, 200]
    assert statuses(f"{AUDIENCE}/workspaces/a/mcp") == [200, 401, 401]
    for suffix in ("/billing", "/billing/mcp", ".example.net/mcp", ":8443/mcp", "mcp"):
        assert statuses(AUDIENCE + suffix) == [401, 401, 401]
    assert statuses([{}, 5]) == statuses({AUDIENCE: 1}) == [401, 401, 401]


@pytest.mark.parametrize(("path", "prefix"), [("/mcp", ""), ("/files/mcp", "/files"), ("/files", "/files")])
def test_an_audience_with_a_path_covers_pinned_urls_but_not_its_whole_origin(start, issuer, path, prefix):
    server = start(**issuer.settings | {"AUTH_AUDIENCE": AUDIENCE + path})
    pinned = "/workspaces/a/jsonrpc"
    assert f'{METADATA}{prefix}{pinned}"' in server.client(pinned).post("ping").headers["www-authenticate"]
    resource = server.get(METADATA + prefix + pinned).json()["resource"]
    assert resource == AUDIENCE + prefix + pinned
    tokens = [KEY.token(aud=audience) for audience in (AUDIENCE + path, resource, AUDIENCE)]
    assert [server.client(pinned, token=token).status() for token in tokens] == [200, 200, 401]


def test_a_path_stays_text_in_the_challenge(server):
    challenge = server.http.get(server.url, extensions={"target": b'/notes/a",x="\\'}).headers["www-authenticate"]
    assert challenge.endswith(f'{METADATA}/notes/a%22,x=%22%5C"')


@pytest.mark.parametrize(("path", "status"), [("/moved", 200), ("/endless", 503)])
def test_keys_that_have_moved_are_followed(start, issuer, path, status):
    server = start(**issuer.settings | {"AUTH_JWKS_URL": issuer.url.replace("/keys", path)})
    assert ping(server, KEY.token()).status_code == status
    assert "Warning" not in server.log


@pytest.mark.parametrize(("path", "status"), [("/moved", 200), ("/plain", 503)])
def test_keys_are_not_followed_from_https_to_http(start, issuer, tmp_path, path, status):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(trusted := certificate(tmp_path))
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as secure:
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        secure.fetches, secure.answering, secure.keys, secure.url = 0, issuer.answering, issuer.keys, issuer.url
        threading.Thread(target=secure.serve_forever).start()
        try:
            url = f"https://127.0.0.1:{secure.server_port}{path}"
            server = start(SSL_CERT_FILE=trusted, **issuer.settings | {"AUTH_JWKS_URL": url})
            assert ping(server, KEY.token()).status_code == status
        finally:
            secure.shutdown()
    assert ("not https" in server.log) == (status == 503)


@pytest.mark.parametrize("name", ["second", "first", None], ids=["new id", "same id", "no id"])
def test_a_rotated_key_works_at_once_and_the_old_one_stops(server, issuer, name):
    old, new = KEY.token(), Key(name)
    assert ping(server, old).status_code == 200
    issuer.keys = [new.jwk()]
    assert ping(server, new.token()).status_code == 200
    assert ping(server, old).status_code == 401


def test_a_slow_issuer_stalls_no_other_caller_and_is_asked_once(server, issuer):
    assert ping(server, KEY.token()).status_code == 200
    new, fetches = Key("slow"), issuer.fetches
    issuer.keys.append(new.jwk())
    issuer.answering.clear()
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(ping, server, new.token()) for _ in range(4)]
        wait_until(lambda: issuer.fetches > fetches)
        assert [ping(server, token).status_code for token in (KEY.token(), "admin", "wrong")] == [200, 200, 401]
        assert not any(call.done() for call in waiting)
        issuer.answering.set()
    assert [call.result().status_code for call in waiting] == [200] * 4
    assert issuer.fetches == fetches + 1


def test_an_issuer_that_is_down_gives_503_at_first_and_costs_no_known_key_later(start, issuer):
    working, issuer.keys = issuer.keys, "broken"
    server = start(**issuer.settings)
    assert ping(server, KEY.token()).status_code == 503
    issuer.keys = working
    assert ping(server, KEY.token()).status_code == 200
    issuer.keys = "broken"
    assert ping(server, Key("unknown").token()).status_code == 401
    assert ping(server, KEY.token()).status_code == 200


async def test_a_withdrawn_key_is_dropped_once_the_keys_are_old(issuer, monkeypatch):
    monkeypatch.setattr(jwks, "FETCH_INTERVAL_SECONDS", 0)
    verifier = jwks.JwtVerifier(issuer.url, issuer=ISSUER, audience=AUDIENCE, write_scope="files:write")
    token = KEY.token().encode()
    assert (await verifier.identify(token)).name == "agent"
    issuer.keys = [OTHERS[0].jwk()]
    monkeypatch.setattr(jwks, "KEYS_TTL_SECONDS", 0)

    async def keep_calling():
        for _ in range(2000):
            await verifier.identify(token)
            await asyncio.sleep(0.01)

    with pytest.raises(ValueError, match="No published key"):
        await keep_calling()
