"""Renders the chart with the real helm, and reads what came out as a node or ARK would."""

import base64
import json
import subprocess
from typing import Any

import yaml

from tests.support import ROOT, need

CHART = ROOT / "chart"
EXAMPLES = sorted((ROOT / "examples/ark").glob("*.yaml"))
RELEASE = "filesystem-mcp"
SHARED = {"sessionStore": {"existingSecret": "store"}, "persistence": {"accessMode": "ReadWriteMany"}}

Manifest = dict[str, Any]


def template(*flags: str, **values: Any) -> subprocess.CompletedProcess[str]:
    # Values go in as a file, which is the way that turns their numbers into floats.
    command = [need("helm"), "template", RELEASE, CHART, "--namespace", "default", *flags, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=60)


def render(*flags: str, **values: Any) -> dict[str, Manifest]:
    """The chart's resources by kind. It makes no more than one of each."""
    result = template(*flags, **values)
    assert result.returncode == 0, result.stderr
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(result.stdout) if manifest}


def pod_spec(chart: dict[str, Manifest]) -> Manifest:
    return chart["Deployment"]["spec"]["template"]["spec"]


def container(chart: dict[str, Manifest]) -> Manifest:
    return pod_spec(chart)["containers"][0]


def secret(name: str, **data: str) -> Manifest:
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": encoded}


def environment(container: Manifest, *secrets: Manifest) -> dict[str, str]:
    return {variable["name"]: _resolve(variable, secrets) for variable in container["env"]}


def ark_headers(chart: dict[str, Manifest], *secrets: Manifest) -> dict[str, str]:
    headers = chart["MCPServer"]["spec"].get("headers", [])
    return {header["name"]: _resolve(header["value"], secrets) for header in headers}


def _resolve(source: Manifest, secrets: tuple[Manifest, ...]) -> str:
    if "value" in source:
        return source["value"]
    reference = source["valueFrom"]["secretKeyRef"]
    (data,) = (secret["data"] for secret in secrets if secret["metadata"]["name"] == reference["name"])
    return base64.b64decode(data[reference["key"]]).decode()
