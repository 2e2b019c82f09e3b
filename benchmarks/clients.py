"""Clients that do as little as they can, so that what is timed is the server."""

import itertools
import re
import selectors
import socket
import time

import orjson

REVISION = "2025-11-25"
INITIALIZE = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
_LENGTH = re.compile(rb"(?i)content-length: (\d+)")
_SESSION = re.compile(rb"(?i)mcp-session-id: (\S+)")
_ids = itertools.count(1)


def message(method, params=None):
    request_id = {} if method.startswith("notifications/") else {"id": next(_ids)}
    return orjson.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}} | request_id)


class Client:
    def timed(self, tool, /, **arguments):
        """Seconds from sending the request to having the reply's last byte, and the reply's first block."""
        request = message("tools/call", {"name": tool, "arguments": arguments})
        started = time.perf_counter()
        reply = self.exchange(request)
        seconds = time.perf_counter() - started
        result = orjson.loads(reply).get("result")
        if not result or result.get("isError"):
            raise RuntimeError(f"{tool} failed: {reply[:300]}")
        block = result["content"][0]
        return seconds, block.get("text", block.get("data"))

    def call(self, tool, /, **arguments):
        return self.timed(tool, **arguments)[1]


class HttpClient(Client):
    def __init__(self, port, token=None):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self.socket.makefile("rb")
        self._headers = (
            f"Host: 127.0.0.1:{port}\r\nContent-Type: application/json\r\nMCP-Protocol-Version: {REVISION}\r\n"
            "Accept: application/json, text/event-stream\r\n" + (f"Authorization: Bearer {token}\r\n" if token else "")
        ).encode()
        self.session = None

    def close(self):
        self._replies.close()
        self.socket.close()

    def frame(self, body, method=b"POST"):
        session = b"Mcp-Session-Id: %b\r\n" % self.session if self.session else b""
        return b"%b /mcp HTTP/1.1\r\n%b%bContent-Length: %d\r\n\r\n%b" % (
            method,
            self._headers,
            session,
            len(body),
            body,
        )

    def exchange(self, body, method=b"POST"):
        self.socket.sendall(self.frame(body, method))
        return self.receive()

    def receive(self):
        self._head = b"".join(iter(lambda: self._replies.readline().rstrip(b"\r\n") + b" ", b" "))
        if not self._head.startswith(b"HTTP/1.1 20"):
            raise RuntimeError(f"The server answered {self._head[:200]}")
        return self._replies.read(int(_LENGTH.search(self._head)[1]))

    def initialize(self):
        self.session = None
        self.exchange(message("initialize", INITIALIZE))
        self.session = _SESSION.search(self._head)[1]
        self.exchange(message("notifications/initialized"))
        return self

    def delete(self):
        self.exchange(b"", b"DELETE")


class StdioClient(Client):
    def __init__(self, process):
        self._process = process
        self.exchange(message("initialize", INITIALIZE))
        self._send(message("notifications/initialized"))

    def _send(self, line):
        self._process.stdin.write(line + b"\n")
        self._process.stdin.flush()

    def exchange(self, line):
        self._send(line)
        return self._process.stdout.readline()


def open_sessions(port, count, token=None):
    """On many connections at once, so that a hundred thousand take seconds."""
    clients, sessions = [HttpClient(port, token) for _ in range(min(count, 50))], []
    while batch := clients[: count - len(sessions)]:
        for client in batch:
            client.socket.sendall(client.frame(message("initialize", INITIALIZE)))
        for client in batch:
            client.receive()
            sessions.append(_SESSION.search(client._head)[1])
    for client in clients:
        client.close()
    return sessions


def call_rate(port, sessions, arguments, expected, *, token=None, seconds=1.0, connections=16):
    """Calls of read_file a second, taking the sessions in turn. Every reply must hold `expected`."""
    turns = itertools.cycle(sessions)

    def send(client):
        client.session = next(turns)
        client.socket.sendall(client.frame(message("tools/call", {"name": "read_file", "arguments": arguments})))

    return reply_rate([HttpClient(port, token) for _ in range(connections)], send, expected, seconds)


def reply_rate(clients, send, expected, seconds):
    """Replies a second. Each client sends again as soon as it has its reply, and is closed at the end."""
    with selectors.DefaultSelector() as selector:
        started, done = time.perf_counter(), 0
        for client in clients:
            selector.register(client.socket, selectors.EVENT_READ, client)
            send(client)
        while selector.get_map():
            for key, _ in selector.select():
                if expected not in key.data.receive():
                    raise RuntimeError(f"A reply did not hold {expected[:40]!r}")
                done += 1
                if time.perf_counter() - started < seconds:
                    send(key.data)
                else:
                    selector.unregister(key.fileobj)
                    key.data.close()
        return done / (time.perf_counter() - started)
