"""A client carries on in its session and workspace after the server is killed."""

import json
import re
import subprocess

from mcp import Client

from tests.support import INITIALIZE, Server, need


def curl(server, method, params, session=None):
    command = [need("curl"), "-sS", "--noproxy", "*", "-i", f"{server.url}/mcp", "-H", "Content-Type: application/json"]
    command += ["-H", f"Mcp-Session-Id: {session}"] if session else []
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    head, _, reply = subprocess.check_output([*command, "-d", body], text=True).partition("\n\n")
    assert head.startswith("HTTP/1.1 200"), reply
    return head, json.loads(reply)["result"]


def test_plain_curl_reads_after_a_crash_what_it_wrote_before(tmp_path):
    with Server(tmp_path) as server:
        head, result = curl(server, "initialize", INITIALIZE | {"protocolVersion": "2024-11-05"})
        assert result["protocolVersion"] == "2024-11-05"
        session = re.search(r"mcp-session-id: (\S+)", head)[1]
        curl(server, "tools/call", {"name": "write_file", "arguments": {"path": "a.txt", "content": "kept"}}, session)
        server.crash_and_restart()
        _, result = curl(server, "tools/call", {"name": "read_file", "arguments": {"path": "a.txt"}}, session)
    assert result["content"] == [{"type": "text", "text": "kept"}]


async def test_the_sdks_client_stays_in_its_workspace_across_a_crash(tmp_path):
    (tmp_path / "a.txt").write_text("the shared base")
    with Server(tmp_path) as server:
        async with Client(f"{server.url}/mcp") as client:
            await client.call_tool("set_base_directory", {"path": "project"})
            await client.call_tool("write_file", {"path": "a.txt", "content": "kept"})
            server.crash_and_restart()
            assert (await client.call_tool("read_file", {"path": "a.txt"})).content[0].text == "kept"
            assert (await client.call_tool("read_file", {"path": "../a.txt"})).is_error
        assert server.log.count("Creating new session") == 1
    assert (tmp_path / "project/a.txt").read_text() == "kept"
