"""The chart and the examples against a real API server with ARK's CRDs. There is no node, so no pod runs."""

import json

import pytest

from tests.deploy.charts import CHART, EXAMPLES, RELEASE, SHARED, ark_headers, container, environment, render, secret
from tests.support import ROOT

NAME = f"{RELEASE}-mcp-filesystem"


def live_environment(cluster):
    chart = {"Deployment": cluster.get("deployment", NAME)}
    return environment(container(chart), cluster.get("secret", f"{NAME}-token"))


def live_headers(cluster):
    chart = {"MCPServer": cluster.get("mcpserver", "mcp-filesystem")}
    return ark_headers(chart, cluster.get("secret", f"{NAME}-token"))


def test_an_upgrade_keeps_the_token_and_the_values(cluster):
    cluster.install("HELM_ARGS=--set env.READ_ONLY=true")
    before, generation = live_environment(cluster), cluster.get("deployment", NAME)["metadata"]["generation"]
    assert before["READ_ONLY"] == "true"
    cluster.install()
    assert cluster.get("deployment", NAME)["metadata"]["generation"] == generation
    cluster.install("HELM_ARGS=--set env.MAX_SESSIONS=5")
    assert live_environment(cluster) == before | {"MAX_SESSIONS": "5"}


def test_an_upgrade_never_drops_the_registry_unasked(cluster):
    cluster.install("REGISTRY=registry.example.com/ai")
    assert "REGISTRY=registry.example.com/ai" in cluster.attempt("make", "install", "WAIT=").stderr
    assert cluster.get("deployment", NAME)["metadata"]["generation"] == 1
    cluster.install("REGISTRY=localhost")
    cluster.install()


def test_replicas_on_a_claim_for_one_node_are_refused_before_anything_changes(cluster):
    cluster.install()
    refusal = cluster.attempt("make", "install", "WAIT=", "VALUES_FILE=chart/values-replicas.yaml").stderr
    assert "ReadWriteOnce, and that cannot change" in refusal
    assert cluster.get("deployment", NAME)["spec"]["replicas"] == 1


def test_deleting_the_secret_and_upgrading_brings_a_new_token_and_new_pods(cluster):
    cluster.install()
    token, pod = live_environment(cluster)["AUTH_TOKEN"], cluster.get("deployment", NAME)["spec"]["template"]
    cluster.run("kubectl", "delete", "secret", f"{NAME}-token")
    cluster.install()
    assert live_environment(cluster)["AUTH_TOKEN"] != token
    assert cluster.get("deployment", NAME)["spec"]["template"] != pod


def test_a_replaced_token_stays_revoked_through_every_rollback(cluster):
    cluster.install()
    revoked = live_environment(cluster)["AUTH_TOKEN"]
    cluster.install("HELM_ARGS=--set env.MAX_SESSIONS=5")
    cluster.run("kubectl", "delete", "secret", f"{NAME}-token")
    cluster.install()
    token = live_environment(cluster)["AUTH_TOKEN"]
    assert token != revoked
    for revision in ("2", "1", "3"):
        cluster.run("helm", "rollback", RELEASE, revision)
        assert live_environment(cluster)["AUTH_TOKEN"] == token
        assert live_headers(cluster) == {"Authorization": f"Bearer {token}"}


def test_a_token_that_was_edited_in_place_reaches_ark_and_outlasts_a_rollback(cluster):
    cluster.install()
    cluster.run("kubectl", "patch", "secret", f"{NAME}-token", "--patch", '{"stringData": {"token": "edited"}}')
    cluster.install()
    cluster.run("helm", "rollback", RELEASE, "1")
    assert live_environment(cluster)["AUTH_TOKEN"] == "edited"
    assert live_headers(cluster) == {"Authorization": "Bearer edited"}


def test_a_secret_that_was_made_anew_by_hand_gives_the_token(cluster):
    cluster.install()
    cluster.run("kubectl", "delete", "secret", f"{NAME}-token")
    cluster.create(secret(f"{NAME}-token", token="chosen"))
    cluster.install()
    assert live_headers(cluster) == {"Authorization": "Bearer chosen"}


@pytest.mark.parametrize("change", ["auth.token.existingSecret=mine", "fullnameOverride=renamed"])
def test_a_token_that_gave_way_to_another_secret_stays_revoked_after_a_rollback(cluster, change):
    cluster.install()
    revoked = live_environment(cluster)["AUTH_TOKEN"]
    cluster.run("kubectl", "patch", "pvc", f"{NAME}-data", "--patch", '{"spec": {"volumeName": "bound"}}')
    cluster.install(f"HELM_ARGS=--set {change}")
    cluster.run("helm", "rollback", RELEASE, "1")
    token = live_environment(cluster)["AUTH_TOKEN"]
    assert token != revoked
    assert live_headers(cluster) == {"Authorization": f"Bearer {token}"}


def test_a_secret_of_the_users_is_left_alone_even_under_the_charts_name(cluster):
    cluster.create(secret(f"{NAME}-token", token="mine", authorization="Bearer mine"))
    before = cluster.get("secret", f"{NAME}-token")
    cluster.install(f"HELM_ARGS=--set auth.token.existingSecret={NAME}-token")
    cluster.install("HELM_ARGS=--set auth.token.existingSecret=another")
    cluster.run("make", "uninstall")
    assert cluster.get("secret", f"{NAME}-token") == before


@pytest.mark.parametrize("with_make", [True, False], ids=["make", "helm"])
def test_an_upgrade_from_the_first_release_keeps_the_token_the_claim_and_the_user(cluster, first_chart, with_make):
    cluster.upgrade(RELEASE, first_chart, {})
    before, pod = live_environment(cluster), cluster.get("deployment", NAME)["spec"]["template"]["spec"]
    claim = cluster.get("pvc", f"{NAME}-data")["metadata"]["uid"]
    if with_make:
        cluster.install()
    else:
        cluster.run("helm", "upgrade", RELEASE, CHART, "--reuse-values")
    assert live_environment(cluster).items() >= before.items()
    assert cluster.get("pvc", f"{NAME}-data")["metadata"]["uid"] == claim
    upgraded = cluster.get("deployment", NAME)["spec"]["template"]["spec"]
    assert (upgraded["securityContext"], upgraded["volumes"]) == (pod["securityContext"], pod["volumes"])

    cluster.run("kubectl", "delete", "secret", f"{NAME}-token")
    cluster.install()
    cluster.run("helm", "rollback", RELEASE, "2")
    assert live_environment(cluster)["AUTH_TOKEN"] != before["AUTH_TOKEN"]


def test_a_claim_that_was_never_bound_leaves_the_release_so_that_helm_does_not_wait_for_it(cluster):
    cluster.install()
    cluster.install("HELM_ARGS=--set persistence.existingClaim=another")
    assert "kind: PersistentVolumeClaim" not in cluster.run("helm", "get", "manifest", RELEASE)
    assert cluster.get("pvc", f"{NAME}-data")


def test_a_claim_grows_but_neither_shrinks_nor_changes_its_class(cluster):
    cluster.upgrade(RELEASE, CHART, {"persistence": {"size": "1.5Gi", "storageClass": "growing"}})
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "growing"}}
    cluster.create(kind | {"provisioner": "none", "allowVolumeExpansion": True})
    bound = '{"status": {"phase": "Bound"}}'
    cluster.run("kubectl", "patch", "pvc", f"{NAME}-data", "--subresource=status", "--patch", bound)
    for wanted, size in (("1600M", "1536Mi"), ("2G", "2G"), ("900Mi", "2G")):
        cluster.upgrade(RELEASE, CHART, {"persistence": {"size": wanted}})
        assert cluster.get("pvc", f"{NAME}-data")["spec"]["resources"]["requests"]["storage"] == size
    refusal = cluster.attempt("make", "install", "WAIT=", "HELM_ARGS=--set persistence.storageClass=other").stderr
    assert "has growing, and that cannot change" in refusal


def test_uninstalling_keeps_the_claim_and_the_next_install_takes_it_up(cluster):
    cluster.install()
    claim = cluster.get("pvc", f"{NAME}-data")["metadata"]["uid"]
    assert cluster.get("mcpserver", "mcp-filesystem")
    cluster.run("make", "uninstall")
    left = cluster.run("kubectl", "get", "deployment,service,secret,mcpserver,pvc", "--output=name")
    assert left.split() == [f"persistentvolumeclaim/{NAME}-data"]
    cluster.install()
    assert cluster.get("pvc", f"{NAME}-data")["metadata"]["uid"] == claim


def test_both_pods_are_admitted_under_restricted_and_a_root_pod_is_not(cluster):
    chart = render(auth={"tokensFile": {"existingSecret": "tokens"}})
    for pod in (chart["Deployment"]["spec"]["template"], chart["Pod"]):
        result = cluster.admit(pod)
        assert result.returncode == 0, result.stderr
    as_root = render(podSecurityContext={"runAsUser": 0})["Deployment"]["spec"]["template"]
    assert "violates PodSecurity" in cluster.admit(as_root).stderr


def test_a_release_grows_to_autoscaled_replicas_and_shrinks_back(cluster):
    def upgrade(values):
        cluster.run("helm", "upgrade", "--install", RELEASE, CHART, "--values=-", stdin=json.dumps(values))
        return cluster.get("deployment", NAME)["spec"]

    single = {"persistence": SHARED["persistence"]}
    extras = {name: {"enabled": True} for name in ("autoscaling", "networkPolicy", "dashboard")}
    upgrade(single)
    assert upgrade(SHARED | extras | {"serviceAccount": {"create": True}})["strategy"]["type"] == "RollingUpdate"
    assert all(cluster.get(kind, NAME) for kind in ("hpa", "pdb", "networkpolicy", "serviceaccount"))
    shrunk = upgrade(single)
    assert (shrunk["strategy"], shrunk["replicas"]) == ({"type": "Recreate"}, 1)


def test_arks_crds_accept_every_example_and_refuse_an_unknown_field(cluster):
    apply = "kubectl", "apply", "--validate=strict", "--output=name", "--filename"
    assert len(cluster.run(*apply, ROOT / "examples/ark").split()) == len(EXAMPLES) > 0
    outdated = (ROOT / "examples/ark/query-workspace.yaml").read_text().replace("target:", "targets:")
    assert "targets" in cluster.attempt(*apply, "-", stdin=outdated).stderr
