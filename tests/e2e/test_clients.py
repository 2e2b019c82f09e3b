"""Real clients, over each transport and in each revision."""

import json
import os
import subprocess

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth

from tests.node.programs import node
from tests.support import FSMCP, Server, environment, need, wait_until
from tests.wrapper.rig import MODERN, free_port, listens

SESSIONS = "2025-11-25"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tokens = tmp_path_factory.mktemp("tokens") / "tokens.json"
    tokens.write_text(json.dumps([{"name": "team", "token": "team-token", "workspace": "team"}]))
    with Server(tmp_path_factory.mktemp("base"), AUTH_TOKEN="secret", AUTH_TOKENS_FILE=tokens) as server:
        yield server


@pytest.fixture
def workspace(tmp_path):
    return tmp_path.name


async def work(client):
    assert "edit_file" in [tool.name for tool in (await client.list_tools()).tools]
    await client.call_tool("write_file", {"path": "a.txt", "content": "hello"})
    assert (await client.call_tool("read_file", {"path": "a.txt"})).content[0].text == "hello"
    assert (await client.read_resource("file:///a.txt")).contents[0].text == "hello"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_python_sdk_chooses_a_workspace_in_a_session(server, workspace, mode):
    async with Client(f"{server.url}/mcp", mode=mode, auth=BearerAuth("secret")) as client:
        assert client.protocol_version == SESSIONS
        await client.call_tool("set_base_directory", {"path": workspace})
        await work(client)
    assert (server.base / workspace / "a.txt").read_text() == "hello"


async def test_the_python_sdk_chooses_a_workspace_inside_its_tokens(server, workspace):
    async with Client(f"{server.url}/mcp", auth=BearerAuth("team-token")) as client:
        await client.call_tool("set_base_directory", {"path": workspace})
        await work(client)
    assert (server.base / "team" / workspace / "a.txt").read_text() == "hello"
    assert not (server.base / "team/a.txt").exists()


@pytest.mark.parametrize(("mode", "revision"), [("auto", MODERN), ("legacy", SESSIONS), (MODERN, MODERN)])
async def test_the_python_sdk_works_on_a_pinned_url(server, workspace, mode, revision):
    async with Client(f"{server.url}/workspaces/{workspace}/mcp", mode=mode, auth=BearerAuth("secret")) as client:
        assert client.protocol_version == revision
        await work(client)
    assert (server.base / workspace / "a.txt").read_text() == "hello"


async def test_the_python_sdk_is_told_how_to_choose_without_a_session(server):
    async with Client(f"{server.url}/mcp", mode=MODERN, auth=BearerAuth("secret")) as client:
        assert "set_base_directory" not in [tool.name for tool in (await client.list_tools()).tools]
        with pytest.raises(MCPError, match="X-Workspace"):
            await client.call_tool("set_base_directory", {"path": "a"})


@pytest.mark.parametrize("pin", [".", "team"])
async def test_the_python_sdk_chooses_a_workspace_over_stdio(tmp_path, pin):
    program, *arguments = *FSMCP, "stdio", str(tmp_path), "--workspace", pin
    async with Client(StdioServerParameters(command=program, args=arguments)) as client:
        await client.call_tool("set_base_directory", {"path": "project"})
        await work(client)
    assert (tmp_path / pin / "project/a.txt").read_text() == "hello"


@pytest.mark.parametrize(("sdk", "pinned", "session"), [("v1", False, True), ("v2", False, True), ("v2", True, False)])
def test_the_typescript_sdk(server, workspace, sdk, pinned, session):
    target = [f"{server.url}/workspaces/{workspace}/mcp"] if pinned else [f"{server.url}/mcp", workspace]
    command = [*node("client.js"), sdk, *target]
    seen = json.loads(subprocess.check_output(command, env=os.environ | {"TOKEN": "secret"}, timeout=60))
    assert (seen["text"], seen["session"], "edit_file" in seen["tools"]) == ("hello", session, True)
    assert (server.base / workspace / "a.txt").read_text() == "hello"


def test_the_inspectors_cli_finds_the_schemas_portable_and_calls_a_tool(server, workspace, tmp_path):
    def inspect(*options):
        command = [*node("node_modules/.bin/mcp-inspector"), "--cli", f"{server.url}/workspaces/{workspace}/mcp"]
        command += [*options, "--header", "Authorization: Bearer secret"]
        return json.loads(subprocess.check_output(command, env=os.environ | {"HOME": str(tmp_path)}, timeout=60))

    assert "edit_file" in [tool["name"] for tool in inspect("--method", "tools/list", "--strict")["tools"]]
    inspect("--method", "tools/call", "--tool-name", "write_file", "--tool-arg", "path=a.txt", "content=hello")
    assert (server.base / workspace / "a.txt").read_text() == "hello"


async def test_mcp_proxy_serves_stdio_over_http(tmp_path):
    port = free_port()
    command = [need("mcp-proxy"), "--port", str(port), "--", *FSMCP, "stdio", tmp_path]
    with subprocess.Popen(command, env=environment()) as proxy:
        try:
            wait_until(lambda: listens(port), 60)
            async with Client(f"http://127.0.0.1:{port}/mcp") as client:
                await client.call_tool("set_base_directory", {"path": "project"})
                await work(client)
        finally:
            proxy.terminate()
    assert (tmp_path / "project/a.txt").read_text() == "hello"
