"""What the stress tests share: a light client, threads, and a look at the server from outside."""

import json
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson
import pytest

from tests.support import INITIALIZE

MIB = 2**20
MOST_MEMORY = 1024 * MIB
SEED = int(os.environ.get("STRESS_SEED", "1"))
ROUNDS = int(os.environ.get("STRESS_ROUNDS", "0"))

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's /proc, mounts or system calls")


def report(**figures):
    """Shown by `make stress ARGS=-s`."""
    print("\n" + json.dumps(figures))


def request_bytes(method, path, body=b"", length=None, **headers):
    lines = [f"{method} {path} HTTP/1.1", "host: 127.0.0.1", "content-type: application/json"]
    lines += [f"content-length: {len(body) if length is None else length}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items() if value]
    return "\r\n".join([*lines, "", ""]).encode() + body


def call_body(tool, /, **arguments):
    params = {"name": tool, "arguments": arguments}
    return orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


class Connection:
    """One kept-alive connection. A full HTTP client costs more than the server does, and would set the pace."""

    def __init__(self, server, workspace=None):
        self.socket = socket.create_connection(("127.0.0.1", server.port), 150)
        self._input = self.socket.makefile("rb")
        self.workspace = workspace
        self.session = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._input.close()
        self.socket.close()

    def send(self, method, path, body=b"", **headers):
        headers |= {"mcp_session_id": self.session, "x_workspace": self.workspace}
        self.socket.sendall(request_bytes(method, path, body, **headers))
        return self.receive()

    def receive(self):
        if not (first := self._input.readline()):
            raise ConnectionResetError
        self.headers = {}
        while line := self._input.readline().strip():
            name, _, value = line.partition(b":")
            self.headers[name] = value.strip()
        length = int(self.headers.get(b"content-length", -1))
        if length < 0 or len(body := self._input.read(length)) < length:
            raise ConnectionResetError
        return int(first.split()[1]), body

    def initialize(self):
        self.session = None
        message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE}
        status, body = self.send("POST", "/mcp", orjson.dumps(message))
        assert status == 200, body
        self.session = self.headers[b"mcp-session-id"].decode()

    def attempt(self, tool, /, **arguments):
        """Whether it succeeded, and its text. A failure must be one that the server meant."""
        status, body = self.send("POST", "/mcp" if self.session else "/jsonrpc", call_body(tool, **arguments))
        assert status == 200, body
        assert b"fault in the server" not in body, (tool, body)
        reply = orjson.loads(body)
        if "error" in reply:
            return False, reply["error"]["message"]
        blocks = reply["result"]["content"]
        return not reply["result"]["isError"], "".join(block.get("text") or str(block) for block in blocks)

    def call(self, tool, /, **arguments):
        succeeded, text = self.attempt(tool, **arguments)
        assert succeeded, text
        return text


def in_parallel(function, items):
    items = list(items)
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(function, items))


@contextmanager
def repeating(function, seconds):
    """Calls it again and again on a thread while the block runs, and raises what it raised."""
    done = threading.Event()

    def repeat():
        function()
        while not done.wait(seconds):
            function()

    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(repeat)
        try:
            yield
        finally:
            done.set()
        future.result()


def memory(pid, field="VmRSS"):
    with suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) * 1024
    return 0


def children(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(path.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(path.parent.name))
    return found


def descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def leftovers(folder):
    """What is staged there."""
    return sorted(path.name for path in Path(folder, ".fsmcp/staging").glob("*"))
