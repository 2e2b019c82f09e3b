import json
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support import Server, refused_start
from tests.wrapper.rig import free_port

SHOP = Path(__file__).with_name("shop") / "openapi.yaml"


class App(BaseHTTPRequestHandler):
    """Answers with the request that it got, or misbehaves as `/api/do/{what}` asks."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = {"method": self.command, "path": self.path, "headers": headers, "body": body}
        self.server.requests.append(request)
        what = self.path.removeprefix("/api/do/")
        if what == "hang":
            self.rfile.read(1)
        if what in ("hang", "vanish"):
            return
        redirects = {
            "moved": (307, "/api/items"),
            "see-other": (303, "../items"),
            "loop": (302, "loop"),
            "other-host": (302, f"http://localhost:{self.server.server_port}/api/items"),
            "other-path": (302, "/api-admin"),
            "hidden-dots": (302, "/api/%2e%2e/admin"),
        }
        status, location = redirects.get(what, ({"missing": 404, "nothing": 204}.get(what, 200), None))
        self.send_response(status)
        self.send_header("set-cookie", "session=first-caller")
        if location:
            self.send_header("location", location)
        self.end_headers()
        special = {"missing": b"no such thing", "nothing": b"", "flood": b"x" * 2**20, "binary": b"\x89PNG\0"}
        with suppress(ConnectionError):
            self.wfile.write(special.get(what, json.dumps(request).encode()))

    do_GET = do_PUT = do_POST = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def app():
    with ThreadingHTTPServer(("127.0.0.1", 0), App) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def settings(example, app):
    return example("openapi") | {"OPENAPI_FILE": SHOP, "OPENAPI_URL": f"http://127.0.0.1:{app.server_port}/api/"}


@pytest.fixture(scope="module")
def start(settings, tmp_path_factory):
    with ExitStack() as stack:
        yield lambda **more: stack.enter_context(Server(tmp_path_factory.mktemp("base"), **settings | more))


@pytest.fixture(scope="module")
def server(start):
    return start(OPENAPI_ALLOW_WRITES="true", OPENAPI_HEADERS='{"X-Key": "secret"}', OPENAPI_TIMEOUT_SECONDS=2)


@pytest.fixture(scope="module")
def client(server):
    return server.session()


@pytest.fixture(scope="module")
def schemas(client):
    return {tool["name"]: tool["inputSchema"] for tool in client.request("tools/list")["result"]["tools"]}


def sent(client, tool, /, **arguments):
    return json.loads(client.call(tool, **arguments))


def write_spec(folder, paths, **fields):
    (folder / "spec.json").write_text(json.dumps({"paths": paths, **fields}, indent="\t"))
    return folder / "spec.json"


def test_only_routes_that_read_are_offered_unless_writes_are_allowed(start, client):
    careful = start().session()
    assert careful.tools() == ["items_list_all", "getItem", "get_reports__year__suffix_", "do"]
    assert "error" in careful.reply("createItem", name="a")
    added = {"createItem", "replaceItem", "submit", "setTags", "login", "pay"}
    assert set(client.tools()) - set(careful.tools()) == added


def test_a_route_that_cannot_be_a_tool_is_left_out_with_its_reason(server):
    reasons = ["multipart/form-data", "leads nowhere", "none is fetched", "leads back to itself", "not valid OpenAPI"]
    assert [reason for reason in reasons if reason not in server.log] == []


def test_inputs_come_from_parameters_and_the_bodys_properties(schemas):
    assert list(schemas["replaceItem"]["properties"]) == ["id", "fields", "name", "body_id", "parts", "size", "404"]
    assert schemas["replaceItem"]["required"] == ["id", "name"]
    assert schemas["getItem"]["properties"]["fields"]["description"] == "Its own"
    assert schemas["createItem"]["properties"]["name"] == {"type": "string", "description": "What it is called"}


def test_a_choice_of_bodies_offers_every_one(schemas):
    assert (set(schemas["pay"]["properties"]), schemas["pay"]["required"]) == ({"kind", "card", "iban"}, ["kind"])
    assert sorted(schemas["pay"]["properties"]["kind"]["enum"]) == ["bank", "card"]


def test_schemas_are_plain_and_yaml_words_stay_words(schemas):
    assert [word for word in ("$ref", "anyOf", "oneOf", "allOf", "null") if word in json.dumps(schemas)] == []
    inputs = schemas["items_list_all"]["properties"]
    assert inputs["country"]["enum"] == ["NO", "12:30", "2024-01-01"]
    assert [inputs[name]["type"] for name in ("on", "page_size_", "model_config")] == ["boolean", "integer", "number"]


def test_a_caller_cannot_set_reserved_or_configured_headers(schemas, client):
    assert {"X-Key", "Host", "X-HTTP-Method-Override"}.isdisjoint(schemas["items_list_all"]["properties"])
    headers = sent(client, "items_list_all", **{"X-Trace": "t"})["headers"]
    assert (headers["x-key"], headers["x-trace"]) == ("secret", "t")
    assert "one line" in client.error("items_list_all", **{"X-Trace": "t\r\nX-Key: mine"})


def test_neither_cookies_nor_the_callers_token_reach_the_app(server):
    client = server.session(token="callers-own")
    client.call("items_list_all")
    assert {"cookie", "authorization"}.isdisjoint(sent(client, "items_list_all")["headers"])


@pytest.mark.parametrize(
    ("arguments", "query"),
    [
        ({"tag": ["a b", "c&d=e"]}, "tag=a%20b&tag=c%26d%3De"),
        ({"ids": "[1, 2]"}, "ids=1%2C2"),
        ({"filter": {"size": 3}}, "filter%5Bsize%5D=3"),
        ({"where": {"a": 1}}, "where=%7B%22a%22%3A%201%7D"),
        (
            {"page_size_": "10", "on": False, "model_config": 3, "country": None},
            "page%5Bsize%5D=10&on=false&model_config=3",
        ),
    ],
)
def test_query_parameters_are_sent_in_their_style(client, arguments, query):
    assert sent(client, "items_list_all", **arguments)["path"] == f"/api/items?{query}"


@pytest.mark.parametrize(
    ("tool", "arguments", "line", "media_type", "body"),
    [
        (
            "replaceItem",
            {"id": 7, "body_id": "8", "name": "a", "size": 3},
            "PUT /api/items/7",
            "application/json",
            '{"name": "a", "id": 8, "size": 3}',
        ),
        ("setTags", {"body": ["a"]}, "PUT /api/tags", "application/vnd.shop+json", '["a"]'),
        ("login", {"user": "a&b"}, "POST /api/login", "application/x-www-form-urlencoded", "user=a%26b"),
        ("login", {}, "POST /api/login", None, ""),
    ],
)
def test_a_body_is_sent_in_its_media_type(client, tool, arguments, line, media_type, body):
    request = sent(client, tool, **arguments)
    assert f"{request['method']} {request['path']}" == line
    assert (request["headers"].get("content-type"), request["body"]) == (media_type, body)


@pytest.mark.parametrize("value", ["", ".", "..", "../admin", "1/secrets", "..\\admin", "a\nb"])
def test_a_path_value_cannot_leave_its_segment(app, client, value):
    before = len(app.requests)
    assert "one part of a path" in client.error("getItem", id=value)
    assert "one part of a path" in client.error("get_reports__year__suffix_", year=".", suffix=".")
    assert len(app.requests) == before


def test_other_path_values_are_escaped(client):
    assert sent(client, "getItem", id="é?#;%2e{id}")["path"] == "/api/items/%C3%A9%3F%23%3B%252e%7Bid%7D"
    assert "do not fit" in client.error("getItem", id="x" * 100_000)


@pytest.mark.parametrize(
    ("tool", "what", "method"), [("do", "moved", "GET"), ("submit", "moved", "POST"), ("submit", "see-other", "GET")]
)
def test_a_redirect_within_the_app_is_followed(client, tool, what, method):
    request = sent(client, tool, what=what)
    assert (request["method"], request["path"]) == (method, "/api/items")


@pytest.mark.parametrize("what", ["other-host", "other-path", "hidden-dots"])
def test_a_redirect_to_elsewhere_is_not(app, client, what):
    assert "not followed" in client.error("do", what=what)
    assert app.requests[-1]["path"] == f"/api/do/{what}"


@pytest.mark.parametrize(
    ("tool", "what", "words"),
    [
        ("do", "missing", "404 Not Found. no such thing"),
        ("do", "loop", "more than 5 times"),
        ("do", "vanish", "Try again later"),
        ("submit", "hang", "within 2 seconds. It may have made the change"),
    ],
)
def test_the_apps_failures_are_told_plainly(client, tool, what, words):
    assert words in client.error(tool, what=what)


def test_empty_binary_and_endless_answers_are_described(client):
    assert client.call("do", what="nothing") == "204 No Content"
    assert "not text" in client.call("do", what="binary")
    text, note = client.call("do", what="flood").split("\n\n")
    assert (len(text), "OPENAPI_MAX_RESPONSE_BYTES" in note) == (512 * 1024, True)


def test_an_app_that_is_down_gives_a_clear_error_and_leaves_the_server_ready(start):
    server = start(OPENAPI_URL=(url := f"http://127.0.0.1:{free_port()}"))
    assert f"The app at {url} cannot be reached" in server.session().error("getItem", id=1)
    assert server.get("/ready").status_code == 200


def test_swagger_2_in_json_and_overlong_names(start, tmp_path):
    ids = {"name": "ids", "in": "query", "type": "array", "items": {"type": "integer"}}
    pet = {"name": "pet", "in": "body", "required": True, "schema": {"$ref": "#/definitions/Pet"}}
    paths = {
        "/pets": {"post": {"operationId": "add", "parameters": [ids, pet]}},
        "/form": {"post": {"operationId": "form", "parameters": [{"name": "a", "in": "formData", "type": "string"}]}},
        **{f"/{end}": {"get": {"operationId": "x" * 200 + end}} for end in "ab"},
    }
    spec = write_spec(tmp_path, paths, swagger="2.0", definitions={"Pet": {"properties": {"age": {"type": "integer"}}}})
    client = start(OPENAPI_FILE=spec, OPENAPI_ALLOW_WRITES="true").session()
    request = sent(client, "add", ids=[1, 2], age="3")
    assert (request["path"], request["body"]) == ("/api/pets?ids=1%2C2", '{"age": 3}')
    assert sent(client, "form", a="b")["body"] == "a=b"
    assert [sent(client, name)["path"] for name in client.tools() if len(name) == 64] == ["/api/a", "/api/b"]


def test_two_routes_with_one_name_stop_the_start(settings, tmp_path):
    spec = write_spec(tmp_path, {"/a": {"get": {"operationId": "x.y"}}, "/b": {"get": {"operationId": "x-y"}}})
    assert "GET /a and GET /b would both be the tool x_y" in refused_start(
        tmp_path, **settings | {"OPENAPI_FILE": spec}
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAPI_FILE", __file__),
        ("OPENAPI_URL", ""),
        ("OPENAPI_URL", "http://a:hunter2@127.0.0.1"),
        ("OPENAPI_HEADERS", "hunter2"),
    ],
    ids=["not a spec", "no URL", "password", "not JSON"],
)
def test_a_bad_setting_is_named(settings, tmp_path, name, value):
    line = refused_start(tmp_path, **settings | {name: value})
    assert name in line
    assert "hunter2" not in line
