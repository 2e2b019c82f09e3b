"""One policy for tools, resources and routes."""

import pytest


@pytest.fixture(scope="module")
def read_only(start_shared):
    return start_shared(READ_ONLY="true", ALLOW_TOOLS="append")


@pytest.fixture(scope="module")
def disabled(start_shared):
    return start_shared(DISABLE_TOOLS="echo,append", READ_ONLY="true", ALLOW_TOOLS="append,note")


@pytest.mark.parametrize("path", ["/mcp", "/jsonrpc"])
def test_read_only_withholds_what_writes_except_the_allowed(read_only, path):
    client = read_only.session() if path == "/mcp" else read_only.client(path)
    assert "note" not in client.tools()
    assert {"append", "echo"} <= set(client.tools())
    assert ("choose" in client.tools()) == (path == "/mcp")
    assert "server is read-only" in client.reply("note", text="changed")["error"]["message"]
    assert client.call("append", text="!") == "appended"
    assert read_only.get("/notes/a").text == "first"


def test_a_route_follows_its_tool(read_only, disabled):
    assert read_only.put("/notes/a", "changed").status_code == 403
    assert read_only.get("/notes/a").text == "first"
    assert disabled.put("/notes/a", "changed").status_code == 200
    assert disabled.get("/notes/a").status_code == 403


def test_disabling_beats_allowing(disabled):
    client = disabled.session()
    assert {"echo", "append"}.isdisjoint(client.tools())
    assert "disabled" in client.reply("append", text="!")["error"]["message"]


def test_a_withheld_tool_is_never_suggested(disabled):
    assert "echo" not in disabled.session().reply("ecko")["error"]["message"]


def test_resources_follow_their_tool(disabled):
    client = disabled.session()
    assert client.request("resources/list")["result"]["resources"] == []
    assert client.request("resources/templates/list")["result"]["resourceTemplates"] == []
    assert "disabled" in client.request("resources/read", {"uri": "note:a"})["error"]["message"]
