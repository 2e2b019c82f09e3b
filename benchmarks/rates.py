"""Small reads a second, on 16 connections: beside the SDK's transport, with credentials, and on a shared store."""

import json
import random
import statistics
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import jwt
import orjson
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks import inputs, report, servers
from benchmarks.clients import HttpClient, call_rate, message, open_sessions

ROUNDS = 31
ROUND_SECONDS = 0.4


@contextmanager
def issuer(folder):
    """Settings that trust a local issuer, and a token from it."""
    key = rsa.generate_private_key(65537, 2048)
    inputs.write(
        folder / "jwks.json", json.dumps({"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)]})
    )
    quiet = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with HTTPServer(("127.0.0.1", 0), partial(quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        claims = {"iss": "bench", "aud": "fsmcp", "sub": "bench", "workspace": ".", "exp": time.time() + 3600}
        url = f"http://127.0.0.1:{server.server_port}/jwks.json"
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        yield {"AUTH_JWKS_URL": url, "AUTH_ISSUER": "bench", "AUTH_AUDIENCE": "fsmcp"}, jwt.encode(claims, pem, "RS256")
        server.shutdown()


def run(base, charts):
    content = inputs.text(4096)
    inputs.write(base / "tokens.json", json.dumps([{"name": "bench", "token": "listed"}]))
    contenders = {}
    with ExitStack() as stack:

        def enter(name, sessions=1000, token=None, start=servers.fsmcp_http, **settings):
            inputs.write((folder := base / str(len(contenders))) / "4k.txt", content)
            port = stack.enter_context(start(folder, **settings)).port
            ids = open_sessions(port, sessions, token)
            if start is servers.bare_sdk:
                client = HttpClient(port)
                for client.session in ids:
                    client.exchange(message("notifications/initialized"))
            contenders[name] = partial(call_rate, port, ids, {"path": "4k.txt"}, orjson.dumps(content), token=token)

        jwt_settings, token = stack.enter_context(issuer(base / "issuer"))
        store = f"redis://127.0.0.1:{stack.enter_context(servers.valkey()).port}"
        enter("Bare SDK server", start=servers.bare_sdk)
        enter("fsmcp")
        enter("With `AUTH_TOKEN`", token="secret", AUTH_TOKEN="secret")
        enter("With `AUTH_TOKENS_FILE`", token="listed", AUTH_TOKENS_FILE=base / "tokens.json")
        enter("With a JWT", token=token, **jwt_settings)
        enter("Valkey, 100 sessions", 100, SESSION_STORE_URL=f"{store}/0")
        enter("Valkey, 100,000 sessions", 100_000, SESSION_STORE_URL=f"{store}/1", MAX_SESSIONS=100_000)
        # In a new order each round, since a server that has had its turn goes on to save its sessions.
        orders = (random.Random(seed).sample([*contenders], len(contenders)) for seed in range(ROUNDS))
        rounds = [{name: contenders[name](seconds=ROUND_SECONDS) for name in order} for order in orders]

    comparisons = {
        "fsmcp": ("Bare SDK server", 3),
        "With `AUTH_TOKEN`": ("fsmcp", 0.9),
        "With `AUTH_TOKENS_FILE`": ("fsmcp", 0.9),
        "With a JWT": ("fsmcp", 0.9),
        "Valkey, 100 sessions": ("fsmcp", None),
        "Valkey, 100,000 sessions": ("Valkey, 100 sessions", 0.8),
    }
    rates = {name: statistics.median(figures[name] for figures in rounds) for name in contenders}
    rows = [["Bare SDK server", f"{rates['Bare SDK server']:,.0f}", "", "", ""]]
    for name, (peer, target) in comparisons.items():
        # Within each round, since the machine's speed drifts by more than a token costs.
        ratio = statistics.median(figures[name] / figures[peer] for figures in rounds)
        met = report.verdict(f"{target:g}×", ratio >= target) if target else ""
        rows.append([name, f"{rates[name]:,.0f}", peer, f"{ratio:.2f}×", met])
    columns = ["Server", "Calls a second", "Compared with", "Ratio", "Target"]
    yield report.table("4 KB reads, 16 connections, 1,000 sessions unless stated", columns, rows)
