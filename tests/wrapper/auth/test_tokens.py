import json

import pytest

from fsmcp.wrapper import StartupError
from fsmcp.wrapper.auth.tokens import Tokens
from tests.wrapper.rig import MODERN, modern, whoami

TEAM = {"name": "team", "token": "team-token", "workspace": "teams/a"}
VIEWER = {"name": "viewer", "token": "viewer-token", "readOnly": True}
NEW = {"name": "new", "token": "new-token"}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("tokens") / "tokens.json"


@pytest.fixture(scope="module")
def shared(start_shared, file):
    file.write_text("[]")
    return start_shared(AUTH_TOKENS_FILE=file, AUTH_TOKEN="admin")


@pytest.fixture
def server(shared, file):
    file.write_text(json.dumps([TEAM, VIEWER]))
    assert status(shared, "team-token") == 200
    return shared


def status(server, token, path="/jsonrpc", **headers):
    return server.client(path, token=token, **headers).status()


def test_a_token_names_and_pins_its_caller(server):
    client = server.session(token="team-token")
    assert (whoami(client)["name"], whoami(client)["scope"]) == ("team", "teams/a")
    discovered = modern(server.client(token="team-token"), "server/discover").json()["result"]
    assert MODERN not in discovered["supportedVersions"]


@pytest.mark.parametrize(
    ("pin", "expected"), [("teams/a", 200), ("teams/a/b", 200), ("teams", 403), ("teams/ab", 403), ("./", 403)]
)
def test_a_pin_can_only_narrow_the_tokens_workspace(server, pin, expected):
    assert status(server, "team-token", x_workspace=pin) == expected
    assert status(server, "team-token", f"/workspaces/{pin.replace('/', '%2F')}/jsonrpc") == expected


def test_a_read_only_token_changes_nothing(server):
    client = server.session(token="viewer-token")
    assert {"note", "append"}.isdisjoint(client.tools())
    assert "caller is read-only" in client.reply("note", text="changed")["error"]["message"]
    assert server.put("/notes/a", "changed", headers=client.headers).status_code == 403
    assert server.get("/notes/a", headers=client.headers).text == "first"
    assert client.call("choose", text="red") == "chosen"


def test_changes_apply_to_the_very_next_request(server, file):
    client = server.session(token="team-token")
    file.write_text(json.dumps([NEW]))
    assert (client.status(), status(server, "new-token"), status(server, "admin")) == (401, 200, 200)


def test_a_token_that_is_moved_to_another_workspace_loses_its_sessions(server, file):
    client = server.session(token="team-token")
    file.write_text(json.dumps([TEAM | {"workspace": "b"}]))
    assert client.status() == 404


def test_a_secret_that_is_swapped_by_a_link_is_noticed(server, file):
    file.with_name("next").write_text(json.dumps([NEW]))
    file.with_name("link").symlink_to("next")
    file.with_name("link").replace(file)
    assert (status(server, "team-token"), status(server, "new-token")) == (401, 200)


def test_a_deleted_file_takes_its_tokens_with_it(server, file):
    file.unlink()
    assert (status(server, "team-token"), status(server, None)) == (401, 401)


DAMAGED = [
    json.dumps([NEW])[:-1],
    json.dumps(NEW),
    json.dumps([{"new-token": "name"}, NEW]),
    json.dumps([NEW | {"workspce": "a"}]),
    json.dumps([NEW | {"workspace": None}]),
    json.dumps([NEW | {"workspace": ""}]),
    json.dumps([NEW | {"workspace": "../a"}]),
    json.dumps([NEW | {"readOnly": "no"}]),
    json.dumps([NEW, NEW | {"name": "twin"}]),
    json.dumps([NEW, {"name": "blank", "token": ""}]),
]


@pytest.mark.parametrize("content", DAMAGED)
def test_a_damaged_file_lets_no_one_new_in_and_keeps_only_the_tokens_still_in_it(server, file, content):
    file.write_text(f"[{json.dumps(VIEWER)}, {content.removeprefix('[')}")
    assert [status(server, f"{name}-token") for name in ("new", "team", "viewer")] == [401, 401, 200]
    assert "AUTH_TOKENS_FILE is damaged" in server.log.splitlines()[-1]
    assert "new-token" not in server.log


@pytest.mark.parametrize(
    "remains",
    [
        f"// {json.dumps(TEAM)}",
        f"  # {json.dumps(TEAM)}",
        f"/*\n{json.dumps(TEAM)}\n*/",
        json.dumps(TEAM | {"token": "team-token-2"}),
        json.dumps(TEAM | {"readOnly": True}),
        json.dumps(TEAM | {"readonly": True}),
        json.dumps(TEAM | {"workspace": "teams/a/b"}),
        json.dumps([TEAM, TEAM | {"readOnly": True}]),
        "\udcff",
    ],
)
def test_a_token_that_was_withdrawn_or_narrowed_in_a_damaged_file_stops(server, file, remains):
    file.write_text(f"[\n{remains}\n{json.dumps(VIEWER, indent=2)},\n]", errors="surrogateescape")
    assert (status(server, "team-token"), status(server, "viewer-token")) == (401, 200)


def test_a_file_that_cannot_be_read_vouches_for_no_token(server, file):
    file.unlink()
    file.mkdir()
    try:
        assert (status(server, "team-token"), status(server, "admin")) == (401, 200)
    finally:
        file.rmdir()


def test_a_metric_shows_the_damage_with_no_request_to_prompt_it(server, file):
    figures = []
    for content in ("[", "[]"):
        file.write_text(content)
        figures.append(server.metric("mcp_tokens_file_damaged"))
    assert figures == [1, 0]


@pytest.mark.parametrize("content", DAMAGED)
def test_a_damaged_file_stops_a_start(tmp_path, content):
    (tmp_path / "tokens.json").write_text(content)
    with pytest.raises(StartupError, match="AUTH_TOKENS_FILE"):
        Tokens(None, tmp_path / "tokens.json")
