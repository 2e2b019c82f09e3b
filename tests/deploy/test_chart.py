"""What the chart renders, and which values it refuses."""

import json
import subprocess
import tomllib

import pytest
import yaml

from fsmcp.settings import Settings
from tests.deploy.charts import (
    CHART,
    RELEASE,
    SHARED,
    ark_headers,
    container,
    environment,
    pod_spec,
    render,
    secret,
    template,
)
from tests.support import ROOT, need

NO_TOKEN = {"token": {"enabled": False}}
NO_IDS = {"runAsUser": None, "runAsGroup": None, "fsGroup": None}


def settings(**values):
    variables = container(render(**values))["env"]
    return {variable["name"]: variable["value"] for variable in variables if "value" in variable}


@pytest.mark.parametrize("values", ["values.yaml", "values-replicas.yaml"])
def test_the_chart_lints_clean(values):
    command = [need("helm"), "lint", "--strict", CHART, "--values", CHART / values]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_default_image_tag_is_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container(render())["image"] == f"localhost/fsmcp:{version}"


def test_every_setting_of_the_server_can_be_set_through_the_chart():
    in_env = json.loads((CHART / "values.schema.json").read_text())["properties"]["env"]["properties"]
    from_secrets = {"AUTH_TOKEN", "AUTH_TOKENS_FILE", "SESSION_STORE_URL"}
    assert set(in_env) == ({name.upper() for name in Settings.model_fields}) - from_secrets


def test_the_defaults_keep_the_names_that_ark_users_rely_on():
    chart = render()
    assert set(chart) == {"Deployment", "Service", "PersistentVolumeClaim", "Secret", "MCPServer", "Pod"}
    service, server, claim = chart["Service"], chart["MCPServer"], chart["PersistentVolumeClaim"]
    assert service["metadata"]["name"] == "mcp-filesystem-server"
    assert service["spec"]["ports"] == [{"name": "http", "port": 8080, "targetPort": "http"}]
    assert (server["metadata"]["name"], server["spec"]["transport"]) == ("mcp-filesystem", "http")
    address = server["spec"]["address"]["valueFrom"]["serviceRef"]
    assert address == {"name": "mcp-filesystem-server", "port": "http", "path": "/mcp"}
    assert claim["spec"]["resources"]["requests"]["storage"] == "10Gi"
    for labelled in (claim, chart["Deployment"]["spec"]["template"]):
        assert labelled["metadata"]["labels"]["app.kubernetes.io/name"] == "mcp-filesystem"


def test_the_service_picks_the_servers_pods_and_never_the_test_pod():
    chart = render(podLabels={"team": "a", "app.kubernetes.io/name": "other"})
    selector = chart["Service"]["spec"]["selector"].items()
    labels = chart["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert selector <= labels.items()
    assert labels["team"] == "a"
    assert not selector <= chart["Pod"]["metadata"]["labels"].items()


def test_the_pod_gets_no_kubernetes_token_no_service_variables_and_no_writable_root():
    chart = render()
    assert pod_spec(chart)["automountServiceAccountToken"] is False
    assert pod_spec(chart)["enableServiceLinks"] is False
    assert container(chart)["securityContext"]["readOnlyRootFilesystem"] is True


def test_each_install_gets_a_long_token_of_its_own():
    first, second = (environment(container(chart), chart["Secret"])["AUTH_TOKEN"] for chart in (render(), render()))
    assert first != second
    assert len(first) >= 32


def test_an_existing_secret_serves_both_the_pod_and_ark():
    chart = render(auth={"token": {"existingSecret": "mine", "tokenKey": "raw", "headerKey": "header"}})
    mine = secret("mine", raw="abc", header="Bearer abc")
    assert "Secret" not in chart
    assert environment(container(chart), mine)["AUTH_TOKEN"] == "abc"
    assert ark_headers(chart, mine) == {"Authorization": "Bearer abc"}


def test_an_authorization_header_in_the_values_replaces_the_charts():
    chart = render(mcpServer={"headers": [{"name": "authorization", "value": {"value": "Bearer team-a"}}]})
    assert ark_headers(chart) == {"authorization": "Bearer team-a"}


def test_large_numbers_lists_and_switches_arrive_as_the_server_reads_them():
    env = {
        "MAX_SESSIONS": 1_000_000,
        "MAX_FILE_BYTES": 10 * 2**30,
        "HISTORY_DAYS": 0,
        "DISABLE_TOOLS": ["delete_file", "move_file"],
        "AUTH_TRUST_LOOPBACK": False,
        "MAX_READ_BYTES": None,
    }
    given = settings(env=env)
    assert [given.get(name) for name in env] == ["1000000", "10737418240", "0", "delete_file,move_file", "false", None]


@pytest.mark.parametrize("port", [9000, "9000"])
def test_the_service_and_the_probes_follow_the_port(port):
    chart = render(env={"PORT": port})
    assert container(chart)["ports"] == [{"name": "http", "containerPort": 9000}]
    assert chart["Service"]["spec"]["ports"] == [{"name": "http", "port": 8080, "targetPort": "http"}]
    probes = [container(chart)[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    assert probes == [{"path": path, "port": "http"} for path in ("/health", "/health", "/ready")]


@pytest.mark.parametrize(
    ("base", "mount"),
    [("/data", "/data"), ("/data/aas-files", "/data"), ("/database/", "/database"), ("/data/../srv", "/srv")],
)
def test_the_base_and_its_session_file_stay_on_the_volume(base, mount):
    server = container(render(env={"BASE_DATA_DIR": base}))
    assert {"name": "data", "mountPath": mount} in server["volumeMounts"]
    assert "SESSION_FILE" not in [variable["name"] for variable in server["env"]]


def test_an_existing_claim_is_mounted_and_none_is_made():
    chart = render(persistence={"existingClaim": "gateway"})
    assert "PersistentVolumeClaim" not in chart
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "gateway"}} in pod_spec(chart)["volumes"]


def test_an_existing_claim_is_mounted_even_with_persistence_off_as_in_arks_chart():
    chart = render(persistence={"enabled": False, "existingClaim": "gateway"})
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "gateway"}} in pod_spec(chart)["volumes"]


@pytest.mark.parametrize("existing", ["", f"{RELEASE}-mcp-filesystem-data", f"{RELEASE}-filesystem-mcp-server-data"])
def test_neither_helm_nor_argo_cd_may_delete_a_claim_that_the_release_made(existing):
    claim = render(persistence={"existingClaim": existing})["PersistentVolumeClaim"]["metadata"]
    assert claim["name"] == (existing or f"{RELEASE}-mcp-filesystem-data")
    assert claim["annotations"]["helm.sh/resource-policy"] == "keep"
    assert claim["annotations"]["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"


def test_only_argo_cd_gets_the_claim_check_and_it_can_be_turned_off():
    kinds = "--api-versions=batch/v1/Job"
    assert set(render(kinds)) - set(render()) == {"Job", "ServiceAccount", "Role", "RoleBinding"}
    assert set(render(kinds, persistence={"checkBeforeSync": False})) == set(render())


def test_state_stays_out_of_a_folder_on_someone_elses_claim():
    first, second = (
        settings(persistence={"existingClaim": "gateway"}, env={"BASE_DATA_DIR": base})
        for base in ("/data/a/b", "/data/a-b/")
    )
    for name in ("STATE_DIR", "SESSION_FILE"):
        assert first[name].startswith("/data/.")
        assert first[name] != second[name]


def test_a_chosen_place_for_the_state_reaches_the_server():
    env = {"BASE_DATA_DIR": "/data/aas-files", "STATE_DIR": "/data/.fsmcp", "SESSION_FILE": "/data/s/sessions.json"}
    assert settings(persistence={"existingClaim": "gateway"}, env=env).items() >= env.items()
    mounts = [{"name": "state", "mountPath": "/state"}]
    assert settings(env={"STATE_DIR": "/state"}, extraVolumeMounts=mounts)["STATE_DIR"] == "/state"


@pytest.mark.parametrize("context", [None, NO_IDS], ids=["all of it", "the ids"])
def test_a_null_security_context_still_gives_a_user_and_an_fsgroup(context):
    chart = render(podSecurityContext=context)
    for pod in (pod_spec(chart), chart["Pod"]["spec"]):
        assert pod["securityContext"].items() >= {"runAsNonRoot": True, "runAsUser": 1000, "fsGroup": 1000}.items()


def test_null_ids_are_left_for_openshift_to_assign():
    context = pod_spec(render("--api-versions=security.openshift.io/v1", podSecurityContext=NO_IDS))["securityContext"]
    assert not context.keys() & NO_IDS.keys()


@pytest.mark.parametrize(
    "values", [{}, {"persistence": SHARED["persistence"]}, {"sessionStore": SHARED["sessionStore"]}], ids=str
)
def test_pods_never_overlap_unless_both_sessions_and_files_are_shared(values):
    assert render(**values)["Deployment"]["spec"]["strategy"] == {"type": "Recreate"}
    assert settings(**values)["SHUTDOWN_DELAY_SECONDS"] == "0"


def test_the_replicas_example_rolls_without_losing_a_pod_and_drains():
    values = yaml.safe_load((CHART / "values-replicas.yaml").read_text())
    chart = render(**values)
    assert chart["Deployment"]["spec"]["replicas"] == 3
    assert chart["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert chart["PodDisruptionBudget"]["spec"]["selector"] == chart["Deployment"]["spec"]["selector"]
    assert settings(**values)["SHUTDOWN_DELAY_SECONDS"] == "5"


def test_the_store_url_comes_from_its_secret():
    server = container(render(**SHARED, auth=NO_TOKEN, env={"ALLOW_ANONYMOUS": True, "WORKERS": 2}))
    assert environment(server, secret("store", url="redis://valkey"))["SESSION_STORE_URL"] == "redis://valkey"


def test_the_autoscaler_alone_sets_the_number_of_replicas():
    chart = render(**SHARED, autoscaling={"enabled": True})
    assert "replicas" not in chart["Deployment"]["spec"]
    assert chart["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"] == chart["Deployment"]["metadata"]["name"]


def test_kubernetes_and_ark_both_wait_longer_than_the_longest_call():
    chart = render(env={"TOOL_TIMEOUT_SECONDS": "300", "SHUTDOWN_DELAY_SECONDS": 20.5})
    assert pod_spec(chart)["terminationGracePeriodSeconds"] > 20.5 + 300 + 5
    assert chart["MCPServer"]["spec"]["timeout"] == "310s"


def test_a_network_policy_with_no_sources_lets_in_only_the_test_pod():
    chart = render(networkPolicy={"enabled": True, "from": []})
    (rule,) = chart["NetworkPolicy"]["spec"]["ingress"]
    assert rule["from"] == [{"podSelector": {"matchLabels": chart["Pod"]["metadata"]["labels"]}}]


def test_the_service_monitor_finds_the_service():
    chart = render(serviceMonitor={"enabled": True, "labels": {"release": "prometheus"}})
    monitor, service = chart["ServiceMonitor"], chart["Service"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


def test_a_cluster_without_ark_gets_no_mcpserver():
    assert "MCPServer" not in render(mcpServer={"enabled": False})


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 2}, "cannot share a session file"),
        ({"replicaCount": 2, "sessionStore": SHARED["sessionStore"]}, "ReadWriteMany"),
        (SHARED | {"replicaCount": 2, "persistence": {"enabled": False, "accessMode": "ReadWriteMany"}}, "same files"),
        ({"autoscaling": {"enabled": True}}, "autoscaling.enabled needs sessionStore.existingSecret"),
        (SHARED | {"autoscaling": {"enabled": True, "minReplicas": 11}}, "autoscaling.minReplicas"),
        (SHARED | {"autoscaling": {"enabled": True}, "resources": {"requests": None}}, "resources.requests.cpu"),
        ({"env": {"WORKERS": "2"}}, "env.WORKERS"),
        ({"env": {"PORT": 0}}, "PORT"),
        ({"env": {"MAX_SESSIONS": "many"}}, "MAX_SESSIONS"),
        ({"env": {"READ_ONLY": "maybe"}}, "READ_ONLY"),
        ({"env": {"READONLY": True}}, "READONLY"),
        ({"env": {"LOG_FORMAT": "xml"}}, "LOG_FORMAT"),
        ({"env": {"STORAGE_BACKEND": "s3"}}, "STORAGE_BACKEND"),
        ({"env": {"AUTH_TOKEN": "in-the-clear"}}, "AUTH_TOKEN"),
        ({"env": {"BASE_DATA_DIR": "data"}}, "BASE_DATA_DIR"),
        ({"env": {"BASE_DATA_DIR": "/"}}, "env.BASE_DATA_DIR"),
        ({"env": {"SESSION_FILE": "/data/../tmp/sessions.json"}}, "env.SESSION_FILE"),
        ({"env": {"BASE_DATA_DIR": "/srv", "SESSION_FILE": "/data/sessions/sessions.json"}}, "env.SESSION_FILE"),
        ({"env": {"STATE_DIR": "/tmp/state"}}, "env.STATE_DIR must be on"),
        ({"extraEnv": [{"name": "base_data_dir", "value": "/tmp"}]}, "base_data_dir"),
        ({"env": {"AUTH_ISSUER": "https://id.example.com"}}, "env.AUTH_JWKS_URL"),
        ({"env": {"ALLOW_ANONYMOUS": True}}, "auth.token.enabled=false"),
        ({"auth": NO_TOKEN}, "env.ALLOW_ANONYMOUS"),
        ({"auth": NO_TOKEN | {"tokensFile": {"existingSecret": "tokens"}}}, "mcpServer.headers"),
        ({"persistence": {"size": "10GB"}}, "size"),
        ({"persistance": {"size": "1Gi"}}, "persistance"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_stops_helm_and_is_named(values, named):
    result = template(**values)
    assert result.returncode != 0
    assert named in result.stderr
