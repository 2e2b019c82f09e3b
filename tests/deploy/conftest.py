import os
import secrets
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tests.deploy.clusters import started
from tests.support import ROOT, need, skip_or_fail

FIRST_RELEASE = "203610b"


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    if not (crds := os.environ.get("ARK_CRDS")):
        skip_or_fail("ARK_CRDS does not name a folder with ARK's CRDs")
    for program in ("helm", "kubectl", "make"):
        need(program)
    with started(tmp_path_factory.mktemp("cluster"), crds) as cluster:
        yield cluster


@pytest.fixture
def cluster(api_server):
    """A namespace of its own, which enforces Pod Security `restricted`."""
    name = f"test-{secrets.token_hex(4)}"
    metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    api_server.create(namespace)
    return replace(api_server, namespace=name)


@pytest.fixture(scope="session")
def ark_charts():
    if not os.environ.get("ARK_CHARTS"):
        skip_or_fail("ARK_CHARTS does not name a folder with ARK's charts filesystem-mcp-server and file-gateway")
    return Path(os.environ["ARK_CHARTS"]).resolve()


@pytest.fixture(scope="session")
def first_chart(tmp_path_factory):
    """The chart as it was first released."""
    archive = subprocess.run([need("git"), "archive", FIRST_RELEASE, "chart"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        skip_or_fail(f"this checkout lacks the commit {FIRST_RELEASE}")
    folder = tmp_path_factory.mktemp("first")
    subprocess.run([need("tar"), "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder / "chart"
