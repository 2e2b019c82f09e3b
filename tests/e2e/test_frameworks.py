"""The manual's recipes, run as they are printed. Each framework has its own Python, since they need different SDKs."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, Server, need, skip_or_fail, snapshot

MANUAL_URL = "http://127.0.0.1:8080"
NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}

AGENT_THAT_CHOOSES = """
import asyncio, json
from agents import Agent, RunContextWrapper
from agents.mcp import MCPServerStreamableHttp
from agents.tool_context import ToolContext

async def main():
    params = {"url": "http://127.0.0.1:8080/mcp", "headers": {"Authorization": "Bearer team-token"}}
    async with MCPServerStreamableHttp(params, client_session_timeout_seconds=70) as files:
        agent = Agent(name="assistant", mcp_servers=[files], mcp_config={"convert_schemas_to_strict": True})
        tools = {tool.name: tool for tool in await agent.get_all_tools(RunContextWrapper(None))}
        for name, arguments in (
            ("set_base_directory", {"path": "project-a"}),
            ("write_file", {"path": "notes.txt", "content": "hello"}),
        ):
            text = json.dumps(arguments)
            context = ToolContext(None, tool_name=name, tool_call_id=name, tool_arguments=text)
            await tools[name].on_invoke_tool(context, text)

asyncio.run(main())
"""


@pytest.fixture
def server(tmp_path):
    tokens = tmp_path / "tokens.json"
    tokens.write_text(json.dumps([{"name": "team", "token": "team-token", "workspace": "team"}]))
    with Server(tmp_path / "base", AUTH_TOKENS_FILE=tokens, AUTH_TRUST_LOOPBACK="true") as server:
        yield server


def recipes(heading):
    section = (ROOT / "docs/clients.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


def python(variable):
    if variable is None:
        return sys.executable
    return os.environ.get(variable) or skip_or_fail(f"{variable} does not name a Python that has the framework")


def run(program, code, server):
    command = [program, "-c", code.replace(MANUAL_URL, server.url)]
    return subprocess.check_output(command, cwd=server.base.parent, env=os.environ | NO_TRACING, text=True, timeout=120)


def files(server):
    return {name: content for name, (_, content) in snapshot(server.base).items() if content is not None}


@pytest.mark.parametrize(
    ("heading", "number", "variable"),
    [
        ("Python", 0, None),
        ("LangChain", 0, "LANGCHAIN_PYTHON"),
        ("LangChain", 1, "LANGCHAIN_PYTHON"),
        ("The OpenAI Agents SDK", 0, "OPENAI_AGENTS_PYTHON"),
    ],
)
def test_a_recipe_works_in_its_workspace(server, heading, number, variable):
    assert "hello" in run(python(variable), recipes(heading)[number], server)
    assert files(server) == {"project-a/notes.txt": b"hello"}


def test_an_openai_agent_with_a_team_token_keeps_its_choice(server):
    run(python("OPENAI_AGENTS_PYTHON"), AGENT_THAT_CHOOSES, server)
    assert files(server) == {"team/project-a/notes.txt": b"hello"}


def test_the_curl_walkthrough_works_and_never_uses_an_id_twice(server):
    need("curl")
    showing_requests = 'curl() { echo "$@" >> sent; command curl --fail "$@"; }\nset -e\n'
    output = run(need("bash"), showing_requests + "".join(recipes("curl")), server)
    assert "hello" in output
    assert files(server) == {"project-a/notes.txt": b"hello", "project-a/in/table.csv": b"a,b\n1,2\n"}
    ids = re.findall(r'"id": (.+?),', (server.base.parent / "sent").read_text())
    assert len(ids) == len(set(ids)) > 3
