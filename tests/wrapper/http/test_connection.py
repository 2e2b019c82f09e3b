"""What happens on a connection before there is a request, and when the server stops."""

import asyncio
import json
import signal
import socket
import sys
from contextlib import ExitStack, suppress

import pytest
import uvicorn
from starlette.responses import Response
from uvicorn.server import ServerState

from fsmcp.wrapper.http.connection import Connection
from fsmcp.wrapper.http.listener import refuse_newcomers
from tests.support import wait_until
from tests.wrapper.rig import listens, message, text_of

HEAD = b"POST /jsonrpc HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
BODY = json.dumps(message("tools/call", {"name": "whoami"})).encode()
REQUEST = HEAD + b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), 30)


def read_to_end(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


@pytest.mark.parametrize("size", [1, 2**20])
def test_an_offer_of_http_2_is_declined_and_the_body_still_arrives(server, size):
    client = server.client("/jsonrpc", connection="Upgrade, HTTP2-Settings", upgrade="h2c", http2_settings="AAMAAABk")
    assert [len(text_of(client.send("echo", text="x" * size))) for _ in range(2)] == [size, size]


def test_connect_is_refused(server):
    with connect(server) as connection:
        connection.sendall(b"CONNECT localhost:%d HTTP/1.1\r\n\r\n" % server.port)
        assert read_to_end(connection).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "start",
    [b"GET /", HEAD + b"X: ", HEAD + b"Transfer-Encoding: chunked\r\n\r\n0\r\nX: "],
    ids=["URL", "header", "trailer"],
)
def test_an_endless_head_is_cut_off(server, start):
    with connect(server) as connection:
        connection.sendall(start)
        with pytest.raises(ConnectionError):
            connection.sendall(b"x" * 64 * 2**20)
    assert server.client("/jsonrpc", x_large="x" * 60_000).status() == 200
    assert "Traceback" not in server.log


def test_a_trailer_is_not_a_header(server):
    chunks = b"%x\r\n%b\r\n0\r\nX-Workspace: smuggled\r\n\r\n" % (len(BODY), BODY)
    with connect(server) as connection:
        connection.sendall(HEAD + b"Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks)
        response = read_to_end(connection)
    assert response.startswith(b"HTTP/1.1 200")
    assert b"smuggled" not in response


@pytest.mark.parametrize("trickle", [b"", b"x"], ids=["silent", "trickling"])
async def test_a_connection_that_never_finishes_a_request_is_closed(trickle):
    config = uvicorn.Config(Response(), ws="none", log_config=None, timeout_keep_alive=1)
    ours, theirs = socket.socketpair()
    await asyncio.get_running_loop().connect_accepted_socket(lambda: Connection(config, ServerState(), {}), theirs)
    reader, writer = await asyncio.open_connection(sock=ours)
    writer.write(trickle and b"GET /")
    async with asyncio.timeout(30):
        with suppress(ConnectionError):
            while not reader.at_eof():
                writer.write(trickle)
                with suppress(TimeoutError):
                    assert await asyncio.wait_for(reader.read(), 0.1) == b""
    writer.close()


def test_stopping_serves_the_connections_that_were_already_made(start):
    server = start()
    with ExitStack() as stack:
        # While the process is frozen, connections wait in the kernel as they would behind a busy loop.
        server.process.send_signal(signal.SIGSTOP)
        connections = [stack.enter_context(connect(server)) for _ in range(100)]
        server.process.terminate()
        server.process.send_signal(signal.SIGCONT)
        wait_until(lambda: not listens(server.port))
        for connection in connections:
            connection.sendall(REQUEST)
        assert {read_to_end(connection)[:12] for connection in connections} == {b"HTTP/1.1 200"}
    assert server.process.wait(30) == 0


def test_during_the_shutdown_delay_requests_are_served_and_end_their_connections(start):
    server = start(SHUTDOWN_DELAY_SECONDS=600)
    client = server.session()
    server.process.terminate()
    wait_until(lambda: client.post("ping").headers.get("connection") == "close")
    assert client.call("echo", text="still here") == "still here"
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(30) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can refuse connections on an open listener")
def test_a_stopping_listener_refuses_new_connections_and_keeps_those_that_wait():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as early:
        refuse_newcomers(listener)
        assert not listens(listener.getsockname()[1])
        with listener.accept()[0] as accepted:
            early.sendall(b"?")
            assert accepted.recv(1) == b"?"
