"""What the wrapper's tests set up around a server: plug-ins, a session store and calls left in flight."""

import ipaddress
import json
import select
import shlex
import shutil
import signal
import socket
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from socketserver import BaseRequestHandler, ThreadingTCPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from redis import Redis

from tests.support import need, wait_until

MODERN = "2026-07-28"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
STREAM = {"accept": "application/json, text/event-stream"}


def plug_in(folder, source, adapters):
    """A `PYTHONPATH` on which the modules in `source` are installed, with these entry points."""
    info = folder / f"plug_{uuid.uuid4().hex}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {info.name.partition('-')[0]}\nVersion: 1\n")
    lines = [f"{name} = {target}\n" for name, target in adapters.items()]
    (info / "entry_points.txt").write_text("".join(["[fsmcp.adapters]\n", *lines]))
    return f"{folder}:{source}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Valkey:
    """A real store. With no options of its own, it keeps its data across a kill."""

    def __init__(self, folder, options="--appendonly yes --appendfsync everysec"):
        folder.mkdir(exist_ok=True)
        self.folder, self.port, self.options = folder, free_port(), options
        self.url = f"redis://127.0.0.1:{self.port}"

    def __enter__(self):
        program = shutil.which("redis-server") if not shutil.which("valkey-server") else None
        options = f"--bind 127.0.0.1 --port {self.port} {self.options}".split()
        command = [program or need("valkey-server"), *options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers)
        return self

    def command(self, text):
        with Redis("127.0.0.1", self.port, decode_responses=True) as client:
            return client.execute_command(*shlex.split(text))

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def down(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(100).startswith(b"+PONG")
        return False


class _Relay(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            other = {self.request: far, far: self.request}
            while True:
                for source in select.select(list(other), [], [])[0]:
                    data = source.recv(65536)
                    if not data:
                        return
                    other[source].sendall(data)


@contextmanager
def movable_address(port):
    """Like a Kubernetes Service: new connections go to the port `target`, and open ones stay where they are."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Relay) as address:
        address.daemon_threads, address.target = True, port
        address.url = f"redis://127.0.0.1:{address.server_address[1]}"
        threading.Thread(target=address.serve_forever).start()
        try:
            yield address
        finally:
            address.shutdown()


def certificate(folder):
    """One file with a self-signed certificate for 127.0.0.1 and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    path = folder / "certificate.pem"
    path.write_bytes(
        signed.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    return path


def whoami(client):
    return json.loads(client.call("whoami"))


def message(method, params=None, request_id=1):
    fields = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    return {name: value for name, value in fields.items() if value is not None}


def modern(client, method, params=None, meta=ENVELOPE, **headers):
    """A request in the revision without sessions. A header given as `None` is left out."""
    params = (params or {}) | {"_meta": meta}
    routing = {"mcp-protocol-version": MODERN, "mcp-method": method, "mcp-name": params.get("name", params.get("uri"))}
    sent = client.headers | routing | {name.replace("_", "-"): value for name, value in headers.items()}
    return client.http.post(client.url, json=message(method, params), headers={k: v for k, v in sent.items() if v})


def let_go(server):
    server.process.send_signal(signal.SIGUSR1)


def logged(server, text):
    wait_until(lambda: text in server.log)


@contextmanager
def in_flight(server, client, tool="hold", **arguments):
    """Yields the future response of a call that has started. Its request id is the future's `name`."""
    name = uuid.uuid4().hex
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(client.post, "tools/call", {"name": tool, "arguments": arguments | {"name": name}}, id=name)
        call.name = name
        try:
            logged(server, f"holding {name}.")
            yield call
        finally:
            let_go(server)


def text_of(response):
    return response.json()["result"]["content"][0]["text"]
