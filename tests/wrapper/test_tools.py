"""Arguments, schemas, results and resources."""

import json

import pytest

from fsmcp.wrapper import Arguments, Effect, Tool


@pytest.fixture(scope="module")
def client(server):
    return server.session()


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"count": None, "names": None}, {}),
        ({"count": "3", "dryRun": "true", "label": 7}, {"count": 3, "dryRun": True, "label": "7"}),
        ({"names": '["a", "b"]'}, {"names": ["a", "b"]}),
        ({"tags": '["a", "b"]'}, {"tags": ["a", "b"]}),
        ({"names": "['a', 'b c']"}, {"names": ["a", "b c"]}),
        ({"names": "[ab].txt"}, {"names": ["[ab].txt"]}),
        ({"label": '["a"]'}, {"label": '["a"]'}),
        ({"points": '[{"x": "1"}]'}, {"points": [{"x": 1}]}),
        ({"points": {"x": 1}}, {"points": [{"x": 1}]}),
        ({"points": ['{"x": 1}']}, {"points": [{"x": 1}]}),
        ({"extras": '{"a": 1}'}, {"extras": {"a": 1}}),
        ({"dry_run": True}, {"dryRun": True}),
        ({"dry_run": True, "dryRun": True, "label": "a", "file_name": None}, {"dryRun": True, "label": "a"}),
        ({"file_name": "a", "amount": 2}, {"label": "a", "count": 2}),
        ({"fileName": "a", "tags": "b"}, {"label": "a", "tags": ["b"]}),
        ({"points": [{"leftEdge": 1}]}, {"points": [{"x": 1}]}),
        ({"x": 1}, {"points": [{"x": 1}]}),
    ],
)
def test_arguments_are_read_as_meant(client, given, meant):
    assert json.loads(client.call("shapes", **given)) == meant


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"dry_rum": True}, "Did you mean 'dryRun'?"),
        ({"dry_run": True, "dryRun": False}, "'dry_run' and 'dryRun' are one argument"),
        ({"label": "a", "file_name": "b"}, "Send only 'label'"),
        ({"nothing": 1}, "unknown argument 'nothing'"),
        ({"count": -1}, "count: Input should be greater than or equal to 0"),
        ({"points": [{}]}, "points[0].x is required"),
        ({"points": [{"x": 1, "y": 2}]}, "unknown argument 'y'"),
        ({"points": [{"where": 1}]}, "Did you mean 'x'?"),
        ({"order": "sideways"}, "'up' or 'down'"),
    ],
)
def test_bad_arguments_are_named(client, given, complaint):
    assert complaint in client.error("shapes", **given)


def test_one_error_names_every_wrong_argument_and_a_next_step(client):
    given = {"cuont": 1, "{zzz}": 1, "dryRun": "perhaps", "label": [], "order": "x", "only": "x", "extras": 1}
    text = client.error("shapes", points=[{"y": 1, "z": 2}, {"x": "far"}], **given)
    for part in ("'cuont'", "'{zzz}'", "dryRun:", "label:", "order:", "only:", "extras:", "call shapes again"):
        assert part in text
    for part in ("points[0]: unknown argument 'y'", "'z'", "points[0].x is required", "points[1].x:", "Known: x"):
        assert part in text


def test_a_flood_of_faults_gives_a_short_error_that_counts_the_rest(client):
    text = client.error("shapes", points=[{"x": 1, "y": 2}] * 1000, label=[], **{f"odd{n}": 1 for n in range(1000)})
    assert len(text) < 4000
    for part in ("960 more unknown arguments", "points: 990 more faults", "label:"):
        assert part in text


def test_an_unknown_argument_means_that_nothing_is_done(server, client):
    client.error("note", text="changed", force=True)
    assert server.get("/notes/a").text == "first"


def test_schemas_use_only_what_every_model_accepts(client):
    def check(node):
        assert set(node) <= {"type", "description", "enum", "minimum", "maximum", "required", "properties", "items"}
        assert isinstance(node["type"], str)
        if node["type"] == "array":
            check(node["items"])
        for child in node.get("properties", {}).values():
            assert child["description"]
            check(child)

    schemas = {tool["name"]: tool["inputSchema"] for tool in client.request("tools/list")["result"]["tools"]}
    for schema in schemas.values():
        check(schema)
    assert schemas["whoami"] == {"type": "object", "properties": {}}
    shapes = schemas["shapes"]["properties"]
    assert shapes["count"] == {"type": "integer", "minimum": 0, "description": "A number."}
    assert shapes["points"]["items"]["required"] == ["x"]
    assert shapes["only"]["enum"] == ["this"]


def test_the_list_is_one_page_in_declared_order_with_hints_from_each_effect(client):
    result = client.request("tools/list")["result"]
    assert "nextCursor" not in result
    hints = {
        tool["name"]: [tool["annotations"][f"{hint}Hint"] for hint in ("readOnly", "destructive", "idempotent")]
        for tool in result["tools"]
    }
    assert list(hints)[:4] == ["echo", "shapes", "whoami", "choose"]
    assert hints["echo"] == [True, False, True]
    assert hints["choose"] == [False, False, True]
    assert hints["append"] == [False, False, False]
    assert hints["note"] == [False, True, False]


def test_a_tool_whose_name_clients_refuse_cannot_be_declared():
    with pytest.raises(ValueError, match="cannot name a tool"):
        Tool(name="two words", description="", arguments=Arguments, run=print, effect=Effect.READS)


def test_an_unknown_tool_is_a_protocol_error_with_a_suggestion(client):
    error = client.reply("ecko")["error"]
    assert error["code"] == -32602
    assert "Did you mean 'echo'?" in error["message"]


def test_a_refusal_is_an_error_result(client):
    assert client.error("odd", text="refuse") == "Error: No. Try something else."


def test_a_crash_tells_the_log_more_than_the_caller(server, client):
    result = client.reply("odd", text="crash")["result"]
    assert result["isError"]
    assert "a private detail" not in result["content"][0]["text"]
    assert "a private detail" in server.log


@pytest.mark.parametrize("arguments", [{"text": "bad"}, {}, {"text": "a", "more": 1}, {"text": []}])
def test_any_failure_of_a_tool_that_fails_closed_is_a_protocol_error(client, arguments):
    assert client.reply("choose", **arguments)["error"]["message"].startswith("Error: ")


def test_text_that_is_not_unicode_still_gets_its_reply(client):
    assert client.call("odd", text="surrogate") == "a?b"


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-11-25"])
def test_a_result_can_hold_other_blocks_than_text(server, revision):
    blocks = server.client().initialize(protocolVersion=revision).blocks("odd", text="blocks")
    assert blocks == ["text", {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}]


def test_resources_are_listed_in_pages_and_read(client):
    first = client.request("resources/list")["result"]
    last = client.request("resources/list", {"cursor": first["nextCursor"]})["result"]
    assert [resource["uri"] for resource in first["resources"] + last["resources"]] == ["note:a", "note:b"]
    assert "nextCursor" not in last
    assert client.request("resources/read", {"uri": "note:b"})["result"]["contents"][0]["text"] == "second"
    assert client.request("resources/templates/list")["result"]["resourceTemplates"][0]["uriTemplate"] == "note:{name}"


def test_a_missing_resource_and_a_foreign_cursor_are_errors(client):
    for uri in ("note:z", "other:a", ""):
        assert client.request("resources/read", {"uri": uri})["error"]["code"] == -32002
    assert client.request("resources/list", {"cursor": "other:1"})["error"]["code"] == -32602


def test_a_route_gets_its_sessions_state_and_its_errors_become_statuses(server):
    client = server.session()
    client.call("choose", text="red")
    assert server.get("/notes/state", headers=client.headers).json() == {"choice": "red"}
    assert server.get("/notes/state", headers={"mcp-session-id": "gone"}).status_code == 404
    missing = server.get("/notes/z")
    assert (missing.status_code, missing.json()["error"]["message"]) == (404, "No such note.")


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_a_plain_call_gets_the_reply_that_the_sdks_kernel_would_give(server, revision):
    client = server.client().initialize(protocolVersion=revision)
    for text in ("blocks", "refuse", "surrogate"):
        params = {"name": "odd", "arguments": {"text": text}}
        through_kernel = client.request("tools/call", params | {"_meta": {"example.com/trace": "1"}})
        assert client.request("tools/call", params)["result"] == through_kernel["result"]
