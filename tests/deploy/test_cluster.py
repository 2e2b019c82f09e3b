"""The chart and the examples against a real API server with ARK's CRDs. There is no node, so no pod runs."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.deploy.charts import CHART, EXAMPLES, RELEASE, SHARED, container, environment, render
from tests.support import ROOT, need, skip_or_fail

NAME = f"{RELEASE}-mcp-filesystem"


@dataclass
class Cluster:
    folder: Path
    namespace: str = "default"

    def attempt(self, program, *arguments, stdin=None):
        # Nothing is inherited, so that no variable of the developer's can lead to a cluster of theirs.
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "KUBECONFIG": str(self.folder / "kubeconfig")}
        where = f"NAMESPACE={self.namespace}" if program == "make" else f"--namespace={self.namespace}"
        command = [need(program), where, *arguments]
        return subprocess.run(command, input=stdin, env=env, cwd=ROOT, capture_output=True, text=True, timeout=120)

    def run(self, program, *arguments, stdin=None):
        result = self.attempt(program, *arguments, stdin=stdin)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def install(self, *variables):
        self.run("make", "install", "WAIT=", *variables)

    def get(self, kind, name):
        found = self.run("kubectl", "get", kind, name, "--ignore-not-found", "--output=json")
        return json.loads(found) if found else None

    def admit(self, pod):
        """Helm only warns about Pod Security. Creating the Pod itself enforces it."""
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": pod["spec"]}
        return self.attempt("kubectl", "create", "--dry-run=server", "--filename=-", stdin=json.dumps(pod))


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(program, folder, flags):
    command = [need(program), *(f"--{name}={value}" for name, value in flags.items())]
    with (folder / f"{program}.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


def write_credentials(folder, port):
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    (folder / "accounts.key").write_bytes(key.private_bytes(*form))
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    (folder / "kubeconfig").chmod(0o600)


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    if not (crds := os.environ.get("ARK_CRDS")):
        skip_or_fail("ARK_CRDS does not name a folder with ARK's CRDs")
    for program in ("helm", "kubectl", "make"):
        need(program)
    folder = tmp_path_factory.mktemp("cluster")
    client_port, peer_port, port = free_ports(3)
    store, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    write_credentials(folder, port)
    etcd_flags = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
    }
    api_flags = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": "test",
        "service-account-key-file": folder / "accounts.key",
        "service-account-signing-key-file": folder / "accounts.key",
        "service-cluster-ip-range": "10.0.0.0/24",
        "endpoint-reconciler-type": "none",
        # Both wait for controllers. Without the second, a deleted claim would linger as if it had been kept.
        "disable-admission-plugins": "ServiceAccount,StorageObjectInUseProtection",
    }
    with running("etcd", folder, etcd_flags), running("kube-apiserver", folder, api_flags) as process:
        cluster, deadline = Cluster(folder), time.monotonic() + 120
        while cluster.attempt("kubectl", "get", "--raw=/readyz").returncode:
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail((folder / "kube-apiserver.log").read_text()[-3000:])
            time.sleep(0.25)
        cluster.run("kubectl", "create", "--filename", Path(crds).resolve())
        cluster.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        yield cluster


@pytest.fixture
def cluster(api_server):
    """A namespace of its own, which enforces Pod Security `restricted`."""
    name = f"test-{secrets.token_hex(4)}"
    metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    api_server.run("kubectl", "create", "--filename=-", stdin=json.dumps(namespace))
    return replace(api_server, namespace=name)


def live_environment(cluster):
    chart = {"Deployment": cluster.get("deployment", NAME)}
    return environment(container(chart), cluster.get("secret", f"{NAME}-token"))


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


@pytest.fixture
def predecessor(cluster, tmp_path):
    """A release shaped like ARK's: its names and selector, the default strategy, and a claim that is not kept."""
    labels = {"app.kubernetes.io/name": "mcp-filesystem", "app.kubernetes.io/instance": RELEASE}
    selector = labels | {"app.kubernetes.io/component": "mcp-server"}
    pod = {"metadata": {"labels": selector}, "spec": {"containers": [{"name": "mcp-filesystem", "image": "old"}]}}
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    resources = [
        ("apps/v1", "Deployment", NAME, {"selector": {"matchLabels": selector}, "template": pod}),
        ("v1", "PersistentVolumeClaim", f"{NAME}-data", storage),
    ]
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: mcp-filesystem, version: 0.1.50}")
    (tmp_path / "templates").mkdir()
    for version, kind, name, spec in resources:
        manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec}
        (tmp_path / f"templates/{kind}.yaml").write_text(yaml.safe_dump(manifest))
    cluster.run("helm", "install", RELEASE, tmp_path)
    return cluster.get("pvc", f"{NAME}-data")["metadata"]["uid"]


def test_make_install_upgrades_arks_release_in_place_on_the_same_claim(cluster, predecessor):
    cluster.install()
    spec = cluster.get("deployment", NAME)["spec"]
    assert spec["strategy"] == {"type": "Recreate"}
    assert [server["image"].split(":")[0] for server in spec["template"]["spec"]["containers"]] == ["localhost/fsmcp"]
    assert spec["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == f"{NAME}-data"
    cluster.run("make", "uninstall")
    assert cluster.get("pvc", f"{NAME}-data")["metadata"]["uid"] == predecessor


def test_an_upgrade_that_would_delete_arks_claim_stops_until_the_claim_is_marked(cluster, predecessor):
    adopt = f"HELM_ARGS=--set persistence.existingClaim={NAME}-data"
    assert f"would delete the claim {NAME}-data" in cluster.attempt("make", "install", "WAIT=", adopt).stderr
    cluster.run("kubectl", "annotate", "pvc", f"{NAME}-data", "helm.sh/resource-policy=keep")
    cluster.install(adopt)
    assert cluster.get("pvc", f"{NAME}-data")["metadata"]["uid"] == predecessor


def test_arks_crds_accept_every_example_and_refuse_an_unknown_field(cluster):
    apply = "kubectl", "apply", "--validate=strict", "--output=name", "--filename"
    assert len(cluster.run(*apply, ROOT / "examples/ark").split()) == len(EXAMPLES) > 0
    outdated = (ROOT / "examples/ark/query-workspace.yaml").read_text().replace("target:", "targets:")
    assert "targets" in cluster.attempt(*apply, "-", stdin=outdated).stderr
