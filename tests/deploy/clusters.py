"""A real API server on loopback. There is no node and no controller, so no pod runs and no claim is bound."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import ROOT, need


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

    def all(self, kinds):
        return json.loads(self.run("kubectl", "get", kinds, "--output=json"))["items"]

    def create(self, manifest):
        self.run("kubectl", "create", "--filename=-", stdin=json.dumps(manifest))

    def upgrade(self, release, chart, values, *flags):
        """Helm alone, with these values in place of the release's."""
        flags = "--install", "--reset-values", "--values=-", *flags
        return self.run("helm", "upgrade", release, chart, *flags, stdin=json.dumps(values))

    def script(self, text, **variables):
        """Runs commands from the docs, with this namespace as kubectl's current one."""
        config = yaml.safe_load((self.folder / "kubeconfig").read_text())
        config["contexts"][0]["context"]["namespace"] = self.namespace
        path = self.folder / f"kubeconfig-{self.namespace}"
        path.touch(0o600)
        path.write_text(yaml.safe_dump(config))
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "KUBECONFIG": str(path), "WAIT": ""} | variables
        result = subprocess.run(["sh", "-ec", text], env=env, cwd=ROOT, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stdout + result.stderr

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


@contextmanager
def started(folder, crds):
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
        "service-cluster-ip-range": "10.0.0.0/20",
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
