"""Upgrades from ARK's real charts, on a real API server."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import pytest
import yaml

from tests.deploy.charts import CHART, RELEASE, container, environment, pod_spec, render
from tests.support import ROOT, skip_or_fail

README_RELEASE = "mcp-filesystem"
CLAIM = "mcp-filesystem-filesystem-mcp-server-data"
# The user and group that ARK's Dockerfile adds to Alpine.
ARK_USER = {"runAsUser": 100, "runAsGroup": 101}
CUSTOM = {
    "nameOverride": "files",
    "fullnameOverride": "team-files",
    "persistence": {"size": "50Gi", "storageClass": "fast", "accessMode": "ReadWriteMany"},
    "serviceAccount": {"name": "files-account"},
}


@pytest.fixture(scope="session")
def ark(ark_charts):
    return ark_charts / "filesystem-mcp-server"


@pytest.fixture(scope="session")
def older_ark(ark, tmp_path_factory):
    """The same templates under the name that they had in 0.1.50, from which every other name follows."""
    chart = shutil.copytree(ark, tmp_path_factory.mktemp("ark") / "chart", copy_function=shutil.copyfile)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: mcp-filesystem, version: 0.1.50, appVersion: 0.1.50}")
    return chart


def make_claim(cluster, name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})


def identities(cluster, kinds="pvc,service,mcpserver,deployment,serviceaccount"):
    """With the uid, since a resource that was deleted and made again has the same name."""
    return {(found["kind"], found["metadata"]["name"], found["metadata"]["uid"]) for found in cluster.all(kinds)}


def live(cluster):
    return {found["kind"]: found for found in cluster.all("deployment,service,mcpserver")}


def mounted_claim(chart):
    return pod_spec(chart)["volumes"][0]["persistentVolumeClaim"]["claimName"]


def variables(chart):
    return {variable["name"]: variable.get("value") for variable in container(chart)["env"]}


def assert_fsmcp_took_over(cluster, before, claim):
    assert identities(cluster) == before
    chart = live(cluster)
    assert [server["image"].split(":")[0] for server in pod_spec(chart)["containers"]] == ["localhost/fsmcp"]
    assert mounted_claim(chart) == claim
    assert cluster.get("serviceaccount", pod_spec(chart)["serviceAccountName"])
    labels = chart["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert chart["Service"]["spec"]["selector"].items() <= labels.items()
    address = chart["MCPServer"]["spec"]["address"]["valueFrom"]["serviceRef"]
    assert address["name"] == chart["Service"]["metadata"]["name"]


def documented(heading, language):
    section = (ROOT / "docs/migrating.md").read_text().split(f"\n## {heading}\n")[1]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("generation", "release", "values"),
    [
        ("ark", README_RELEASE, {}),
        ("ark", RELEASE, {"nameOverride": "files", "serviceAccount": {"name": "mine", "create": False}}),
        ("ark", "my-filesystem-mcp-server", {"persistence": {"enabled": False, "existingClaim": "shared"}}),
        ("ark", "docs", CUSTOM),
        ("older_ark", RELEASE, {}),
        ("older_ark", README_RELEASE, {"fullnameOverride": "files"}),
    ],
    ids=["readme", "name", "existing claim", "custom", "0.1.50", "0.1.50 full name"],
)
def test_make_install_finds_arks_release_and_keeps_every_name(cluster, request, generation, release, values):
    make_claim(cluster, "shared")
    cluster.upgrade(release, request.getfixturevalue(generation), values)
    before, claim = identities(cluster), mounted_claim(live(cluster))
    # The second time, what is installed is no longer ARK's.
    for _ in range(2):
        cluster.install()
        assert_fsmcp_took_over(cluster, before, claim)
    assert live(cluster)["Deployment"]["spec"]["strategy"] == {"type": "Recreate"}
    cluster.run("helm", "rollback", release, "1")
    assert identities(cluster) == before
    assert [server["image"].split("/")[0] for server in pod_spec(live(cluster))["containers"]] == ["ghcr.io"]


@pytest.mark.parametrize(
    "values", [{}, CUSTOM, {"persistence": {"existingClaim": "shared"}}], ids=["defaults", "custom", "existing claim"]
)
def test_helm_alone_keeps_every_name_even_without_the_old_values(cluster, ark, values):
    make_claim(cluster, "shared")
    cluster.upgrade(README_RELEASE, ark, values)
    before, claim = identities(cluster), mounted_claim(live(cluster))
    spec = cluster.get("pvc", claim)["spec"]
    for _ in range(2):
        cluster.upgrade(README_RELEASE, CHART, {})
        assert_fsmcp_took_over(cluster, before, claim)
    assert live(cluster)["Deployment"]["spec"]["strategy"] == {"type": "Recreate"}
    assert cluster.get("pvc", claim)["spec"] == spec
    cluster.run("helm", "rollback", README_RELEASE, "1")
    assert identities(cluster) == before


def test_a_claim_that_got_the_clusters_default_class_can_be_upgraded_and_rolled_back(cluster, ark):
    cluster.upgrade(README_RELEASE, ark, {})
    cluster.run("kubectl", "patch", "pvc", CLAIM, "--patch", '{"spec": {"storageClassName": "standard"}}')
    before = identities(cluster)
    cluster.install()
    cluster.run("helm", "rollback", README_RELEASE, "1")
    assert identities(cluster) == before


@pytest.mark.parametrize(
    "values",
    [
        {"persistence": {"enabled": False}},
        {"persistence": {"existingClaim": "another"}},
        {"persistence": {"existingClaim": CLAIM}},
        {"nameOverride": "renamed"},
        {"fullnameOverride": "renamed"},
    ],
    ids=json.dumps,
)
def test_no_values_drop_arks_claim_in_an_upgrade_a_rollback_or_an_uninstall(cluster, ark, values):
    cluster.upgrade(README_RELEASE, ark, {})
    claims = identities(cluster, "pvc")
    cluster.upgrade(README_RELEASE, CHART, values)
    assert identities(cluster, "pvc") == claims
    marks = cluster.get("pvc", CLAIM)["metadata"]["annotations"]
    assert marks["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"
    cluster.run("helm", "rollback", README_RELEASE, "1")
    assert mounted_claim(live(cluster)) == CLAIM
    cluster.upgrade(README_RELEASE, CHART, values)
    cluster.run("helm", "uninstall", README_RELEASE)
    assert identities(cluster, "pvc") == claims


def test_an_install_after_an_uninstall_takes_up_arks_claim_names_and_user_again(cluster, ark):
    cluster.upgrade(README_RELEASE, ark, {})
    claims = identities(cluster, "pvc")
    cluster.install()
    cluster.run("make", "uninstall")
    assert live(cluster) == {}
    cluster.install()
    chart = live(cluster)
    assert (identities(cluster, "pvc"), mounted_claim(chart)) == (claims, CLAIM)
    assert chart["MCPServer"]["metadata"]["name"] == "filesystem-mcp-server"
    assert pod_spec(chart)["securityContext"].items() >= ARK_USER.items()


def test_make_uninstall_refuses_a_release_whose_chart_would_delete_its_claim(cluster, ark):
    cluster.upgrade(RELEASE, ark, {})
    before = identities(cluster)
    cluster.install()
    cluster.run("helm", "rollback", RELEASE, "1")
    assert "would delete" in cluster.attempt("make", "uninstall").stderr
    assert identities(cluster) == before


def test_make_install_asks_which_of_several_releases_is_meant(cluster, ark):
    for name in ("one", "two"):
        cluster.upgrade(name, ark, {"nameOverride": name, "serviceAccount": {"name": name}})
    before = identities(cluster)
    refusal = cluster.attempt("make", "install", "WAIT=").stderr
    assert all(word in refusal for word in ("one", "two", "HELM_RELEASE_NAME"))
    cluster.install("HELM_RELEASE_NAME=two")
    assert identities(cluster) == before
    images = [found["spec"]["template"]["spec"]["containers"][0]["image"] for found in cluster.all("deployment")]
    assert [image.split("/")[0] for image in images] == ["ghcr.io", "localhost"]


def test_an_upgrade_of_the_wrong_release_still_keeps_its_claim(cluster, ark_charts):
    cluster.upgrade("file-gateway", ark_charts / "file-gateway", {"httpRoute": {"enabled": False}})
    claims = identities(cluster, "pvc")
    cluster.install("HELM_RELEASE_NAME=file-gateway", "VALUES_FILE=chart/values.yaml")
    assert identities(cluster, "pvc") >= claims


def write_as(context, volume, folder):
    """Changes every file and folder on the volume, and adds a folder, as a pod with this security context."""
    script = f"find . -type f -exec tee -a {{}} + && find . -type d -exec test ! -w {{}} ';' -print && mkdir {folder}"
    ids = {"user": context["runAsUser"], "group": context["runAsGroup"], "extra_groups": [context.get("fsGroup", 101)]}
    command = ["sh", "-c", f"{script} && echo new > {folder}/file"]
    result = subprocess.run(command, cwd=volume, input="", capture_output=True, text=True, umask=0o022, **ids)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("all_values", [False, True], ids=["no values", "a copy of ARK's values"])
def test_files_stay_writable_both_ways_on_storage_that_ignores_fsgroup(cluster, ark, tmp_path, all_values):
    if os.getuid() != 0:
        skip_or_fail("acting as a pod's user takes root")
    cluster.upgrade(RELEASE, ark, yaml.safe_load((ark / "values.yaml").read_text()) if all_values else {})
    tmp_path.chmod(0o777)
    for turn in ("first", "second"):
        write_as(ARK_USER, tmp_path, f"ark-{turn}")
        cluster.install()
        context = pod_spec(live(cluster))["securityContext"]
        # An image with another user leaves files that only a walk of the whole volume makes writable.
        assert (context["fsGroup"], context["fsGroupChangePolicy"]) == (1000, "Always")
        write_as(context, tmp_path, f"fsmcp-{turn}")
        cluster.run("helm", "rollback", RELEASE, "1")
    write_as(ARK_USER, tmp_path, "ark-last")


def test_the_user_and_the_session_file_that_arks_pod_had_are_kept(cluster, ark):
    ids = {"runAsUser": 2000, "runAsGroup": 3000, "fsGroup": 4000}
    base = {"env": {"BASE_DATA_DIR": "/data/files"}}
    cluster.upgrade(RELEASE, ark, base | {"podSecurityContext": ids})
    cluster.upgrade(RELEASE, CHART, base)
    chart = live(cluster)
    assert pod_spec(chart)["securityContext"].items() >= ids.items()
    assert variables(chart)["SESSION_FILE"] == "/data/sessions/sessions.json"
    assert cluster.admit(chart["Deployment"]["spec"]["template"]).returncode == 0


def as_argo_cd_renders(cluster, chart, values):
    """The PreSync hooks, and the other resources."""
    flags = "--skip-tests", "--api-versions=batch/v1/Job", "--values=-"
    text = cluster.run("helm", "template", README_RELEASE, chart, *flags, stdin=values)
    manifests = [manifest for manifest in yaml.safe_load_all(text) if manifest]
    hooks = [m for m in manifests if m["metadata"].get("annotations", {}).get("argocd.argoproj.io/hook") == "PreSync"]
    return hooks, [manifest for manifest in manifests if manifest not in hooks]


def apply(cluster, manifests):
    cluster.run("kubectl", "apply", "--filename=-", stdin=yaml.safe_dump_all(manifests))


def check_before_sync(cluster, values, folder):
    """Runs the Job's command as a node would, with its account's token and no other rights."""
    hooks, _ = as_argo_cd_renders(cluster, CHART, values)
    cluster.run("kubectl", "delete", "job", "--all")
    apply(cluster, hooks)
    (pod,) = (hook["spec"]["template"] for hook in hooks if hook["kind"] == "Job")
    assert cluster.admit(pod).returncode == 0
    (folder / "token").write_text(cluster.run("kubectl", "create", "token", pod["spec"]["serviceAccountName"]))
    shutil.copyfile(cluster.folder / "apiserver.crt", folder / "ca.crt")
    server = urlsplit(yaml.safe_load((cluster.folder / "kubeconfig").read_text())["clusters"][0]["cluster"]["server"])
    node = {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": str(server.port)}
    (check,) = pod["spec"]["containers"]
    env = environment(check) | node | {"ACCOUNT": str(folder)}
    return subprocess.run([sys.executable, *check["command"][1:]], env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("values", ["{}", "persistence: {enabled: false}", "persistence: {existingClaim: another}"])
def test_a_sync_that_would_prune_arks_claim_stops_until_the_claim_is_marked(cluster, ark, tmp_path, values):
    apply(cluster, as_argo_cd_renders(cluster, ark, "{}")[1])
    refusal = check_before_sync(cluster, values, tmp_path)
    assert refusal.returncode != 0
    assert f"could delete the claim {CLAIM}" in refusal.stderr
    cluster.script(refusal.stderr.split("first run: ")[1])
    passed = check_before_sync(cluster, values, tmp_path)
    assert passed.returncode == 0, passed.stderr


def test_the_documented_values_give_argo_cd_every_resource_that_arks_chart_has(cluster, ark, tmp_path):
    values = documented("With Argo CD", "yaml")
    (_, old), (_, new) = as_argo_cd_renders(cluster, ark, "{}"), as_argo_cd_renders(cluster, CHART, values)
    apply(cluster, old)
    check = check_before_sync(cluster, values, tmp_path)
    assert check.returncode == 0, check.stderr
    before = identities(cluster)
    apply(cluster, new)
    names = [{(manifest["kind"], manifest["metadata"]["name"]) for manifest in chart} for chart in (old, new)]
    assert names[0] <= names[1]
    assert_fsmcp_took_over(cluster, before, CLAIM)
    assert pod_spec(live(cluster))["securityContext"].items() >= ARK_USER.items()


def test_arks_own_values_render_with_an_fsgroup_that_reaches_every_file(ark):
    context = pod_spec(render(**yaml.safe_load((ark / "values.yaml").read_text())))["securityContext"]
    assert (context["fsGroup"], context["fsGroupChangePolicy"]) == (1000, "Always")


def test_the_gateway_recipe_switches_arks_server_off_and_keeps_state_out_of_the_served_tree(cluster, ark_charts):
    gateway = ark_charts / "file-gateway"
    cluster.upgrade("file-gateway", gateway, {"httpRoute": {"enabled": False}})
    claims = identities(cluster, "pvc")
    tree = variables({"Deployment": cluster.get("deployment", "file-gateway-filesystem-mcp")})["BASE_DATA_DIR"]
    cluster.script(documented("Share the file-gateway's volume", "sh"), GATEWAY_CHART=str(gateway))

    assert identities(cluster, "pvc") == claims
    components = {
        found["metadata"]["labels"]["app.kubernetes.io/component"]: {"Deployment": found}
        for found in cluster.all("deployment")
    }
    assert set(components) == {"versitygw", "file-api", "mcp-server"}
    ours, s3 = components["mcp-server"], components["versitygw"]
    assert {mounted_claim(ours), mounted_claim(s3)} == {name for _, name, _ in claims}
    assert variables(ours)["BASE_DATA_DIR"] == tree
    for name in ("STATE_DIR", "SESSION_FILE"):
        # The S3 server offers each folder in /data as a bucket, and no bucket's name starts with a dot.
        assert PurePosixPath(variables(ours)[name]).relative_to("/data").parts[0].startswith(".")
    (server,) = cluster.all("mcpserver")
    assert server["metadata"]["name"] == "file-gateway"
    service = cluster.get("service", server["spec"]["address"]["valueFrom"]["serviceRef"]["name"])
    assert service["spec"]["selector"] == ours["Deployment"]["spec"]["selector"]["matchLabels"]
    (rule,) = pod_spec(ours)["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    labels = s3["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert rule["labelSelector"]["matchLabels"].items() <= labels.items()
    assert pod_spec(ours)["securityContext"]["runAsUser"] == pod_spec(s3)["securityContext"]["runAsUser"]
