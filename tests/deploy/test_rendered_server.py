"""A real server, started with the environment that the chart renders, and called as ARK calls it."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.deploy.charts import EXAMPLES, ark_headers, container, environment, pod_spec, render
from tests.support import INITIALIZE, ROOT, Server

SETTINGS_ANNOTATION = "ark.mckinsey.com/mcp-server-settings"
# Tests only have loopback. With this, a caller without a token is treated as another pod would be.
AS_ANOTHER_POD = {"AUTH_TRUST_LOOPBACK": False}


@contextmanager
def serving(chart, root):
    """The pod's environment, with a free loopback port for its address and `root` before its paths."""
    env = environment(container(chart), *([chart["Secret"]] if "Secret" in chart else []))
    del env["HOST"], env["PORT"]
    env = {name: f"{root}{value}" if value.startswith("/") else value for name, value in env.items()}
    base = Path(env.pop("BASE_DATA_DIR"))
    (root / "data").mkdir(exist_ok=True)
    with Server(base, **env) as server, httpx2.Client(base_url=server.url, timeout=30, trust_env=False) as http:
        yield http


def send(http, method, headers, **params):
    return http.post("/mcp", headers=headers, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@contextmanager
def ark_session(http, headers):
    """The requests of ARK's client, in its order. Yields a function that returns a request's result."""
    headers = headers | {"Accept": "application/json, text/event-stream"}
    opened = send(http, "initialize", headers, **INITIALIZE).raise_for_status()
    headers |= {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"], "MCP-Protocol-Version": "2025-11-25"}
    assert http.get("/mcp", headers=headers | {"Accept": "text/event-stream"}).status_code == 405
    initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert http.post("/mcp", headers=headers, json=initialized).status_code == 202
    yield lambda method, **params: send(http, method, headers, **params).raise_for_status().json()["result"]
    http.delete("/mcp", headers=headers).raise_for_status()


def write(request, path):
    return request("tools/call", name="write_file", arguments={"path": path, "content": "lunch at noon"})


def tool_names(request):
    return {tool["name"] for tool in request("tools/list")["tools"]}


def example(name):
    return yaml.safe_load((ROOT / "examples/ark" / name).read_text())


def helm_test(chart, http, **overrides):
    (check,) = chart["Pod"]["spec"]["containers"]
    env = environment(check, *([chart["Secret"]] if "Secret" in chart else [])) | {"URL": str(http.base_url)}
    command = [sys.executable, *check["command"][1:]]
    return subprocess.run(command, env=env | overrides, capture_output=True, text=True, timeout=60)


@pytest.fixture(scope="module")
def default_install(tmp_path_factory):
    chart, root = render(dashboard={"enabled": True}), tmp_path_factory.mktemp("pod")
    with serving(chart, root) as http:
        yield chart, http, root / "data"


def test_arks_call_sequence_with_the_secrets_token_writes_in_the_querys_workspace(default_install):
    chart, http, data = default_install
    server = chart["MCPServer"]["metadata"]
    settings = json.loads(example("query-workspace.yaml")["metadata"]["annotations"][SETTINGS_ANNOTATION])
    with ark_session(http, ark_headers(chart, chart["Secret"])) as request:
        for call in settings[f"{server['namespace']}/{server['name']}"]["toolCalls"]:
            request("tools/call", **call)
        write(request, "plan.md")
        read = request("tools/call", name="read_file", arguments={"path": "plan.md"})
    assert read["content"][0]["text"] == (data / "project-a/plan.md").read_text() == "lunch at noon"
    assert isinstance(json.loads((data / "sessions/sessions.json").read_text()), dict)


def test_the_pinned_query_selects_this_server_and_writes_in_its_workspace(default_install):
    chart, http, data = default_install
    (override,) = example("query-pinned.yaml")["spec"]["overrides"]
    assert override["labelSelector"]["matchLabels"].items() <= chart["MCPServer"]["metadata"]["labels"].items()
    pin = {header["name"]: header["value"]["value"] for header in override["headers"]}
    with ark_session(http, ark_headers(chart, chart["Secret"]) | pin) as request:
        write(request, "pinned.md")
    assert list(data.glob("**/pinned.md")) == [data / "project-b/pinned.md"]


def test_every_tool_that_an_example_names_exists(default_install):
    chart, http, _ = default_install
    with ark_session(http, ark_headers(chart, chart["Secret"])) as request:
        offered = {f"{chart['MCPServer']['metadata']['name']}-{name.replace('_', '-')}" for name in tool_names(request)}
    resources = [example(path.name) for path in EXAMPLES]
    named = {tool["name"] for agent in resources if agent["kind"] == "Agent" for tool in agent["spec"]["tools"]}
    assert named
    assert named <= offered - {"mcp-filesystem-set-base-directory"}


def test_a_wrong_token_gets_401_with_a_challenge(default_install):
    _, http, _ = default_install
    response = send(http, "initialize", {"Authorization": "Bearer wrong"}, **INITIALIZE)
    assert response.status_code == 401
    assert response.headers["WWW-Authenticate"].startswith("Bearer ")


def test_port_forward_and_the_probes_need_no_token(default_install):
    chart, http, _ = default_install
    assert send(http, "initialize", {}, **INITIALIZE).status_code == 200
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert http.get(container(chart)[probe]["httpGet"]["path"]).status_code == 200


def test_every_metric_and_label_value_that_the_dashboard_queries_is_exported(default_install):
    chart, http, _ = default_install
    with ark_session(http, ark_headers(chart, chart["Secret"])) as request:
        write(request, "counted.md")
        for path in ("counted.md", "missing.md"):
            request("tools/call", name="read_file", arguments={"path": path})
    exported = http.get("/metrics").text
    dashboard = json.loads(chart["ConfigMap"]["data"]["fsmcp.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    selectors = [selector for query in queries for selector in re.findall(r"(\w+)\{([^}]*)\}", query)]
    assert len(selectors) == len(queries) > 0
    for metric, labels in selectors:
        # Prometheus adds the labels that are matched with =~. Those matched with = must come from the server.
        fixed = "".join(f"(?=.*{re.escape(label)})" for label in re.findall(r'\w+="[^"]*"', labels))
        assert re.search(rf"^{metric}\b{fixed}", exported, re.MULTILINE), metric


def test_helm_test_passes_with_the_secrets_token_and_fails_with_another(tmp_path):
    chart = render(env=AS_ANOTHER_POD)
    with serving(chart, tmp_path) as http:
        passed, failed = helm_test(chart, http), helm_test(chart, http, AUTH_TOKEN="stale")
    assert passed.returncode == 0, passed.stderr
    assert failed.returncode != 0
    assert "FAILED: a session opens" in failed.stderr


def test_helm_test_fails_on_an_open_server_unless_the_values_ask_for_one(tmp_path):
    chart = render(auth={"token": {"enabled": False}}, env={"ALLOW_ANONYMOUS": True})
    with serving(chart, tmp_path) as http:
        assert helm_test(chart, http).returncode == 0
        assert "FAILED: a call without a token" in helm_test(render(), http).stderr


def test_the_policy_values_reach_the_server(tmp_path):
    policy = {"READ_ONLY": True, "ALLOW_TOOLS": ["write_file"], "DISABLE_TOOLS": "tree", "REQUIRE_WORKSPACE": True}
    chart = render(env=policy)
    with serving(chart, tmp_path) as http, ark_session(http, ark_headers(chart, chart["Secret"])) as request:
        offered = tool_names(request)
        assert write(request, "in-the-base.md")["isError"]
    assert offered & {"read_file", "write_file", "edit_file", "tree"} == {"read_file", "write_file"}


def test_the_session_file_follows_a_base_inside_the_volume(tmp_path):
    with serving(render(env={"BASE_DATA_DIR": "/data/aas-files"}), tmp_path):
        assert list(tmp_path.glob("**/sessions.json")) == [tmp_path / "data/aas-files/sessions/sessions.json"]


def test_a_change_to_the_tokens_secret_applies_without_a_restart(tmp_path):
    chart = render(auth={"tokensFile": {"existingSecret": "teams", "key": "list"}})
    (volume,) = (volume for volume in pod_spec(chart)["volumes"] if "secret" in volume)
    (mount,) = (mount for mount in container(chart)["volumeMounts"] if mount["name"] == volume["name"])
    (item,) = volume["secret"]["items"]
    assert (volume["secret"]["secretName"], item["key"]) == ("teams", "list")
    assert "subPath" not in mount
    folder = Path(f"{tmp_path}{mount['mountPath']}")

    def project(token):
        """As a kubelet does it: the new content goes into a new folder, and then one link is swapped."""
        (folder / token).mkdir(parents=True)
        (folder / token / item["path"]).write_text(json.dumps([{"name": "team", "token": token, "workspace": "team"}]))
        (folder / "..next").symlink_to(token)
        (folder / "..next").replace(folder / "..data")

    def status(token):
        return send(http, "initialize", {"Authorization": f"Bearer {token}"}, **INITIALIZE).status_code

    project("old")
    (folder / item["path"]).symlink_to(f"..data/{item['path']}")
    with serving(chart, tmp_path) as http:
        assert (status("old"), status("new")) == (200, 401)
        project("new")
        assert (status("old"), status("new")) == (401, 200)
