"""What runs before an Argo CD sync. It fails if the sync could prune a claim of the release, and changes nothing."""

import os
import re
import ssl
import sys
from pathlib import Path

import httpx2

account = Path(os.environ["ACCOUNT"])
namespace = os.environ["NAMESPACE"]
host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
context = ssl.create_default_context(cafile=account / "ca.crt")
# Since 3.13, Python insists on certificate extensions that the authorities of older clusters lack.
context.verify_flags &= ~ssl.VERIFY_X509_STRICT

try:
    response = httpx2.get(
        httpx2.URL(scheme="https", host=host, port=port, path=f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"),
        params={"labelSelector": f"app.kubernetes.io/instance={os.environ['RELEASE']}"},
        headers={"Authorization": f"Bearer {(account / 'token').read_text().strip()}"},
        verify=context,
        timeout=30,
        trust_env=False,
    ).raise_for_status()
except httpx2.HTTPError as error:
    sys.exit(f"Cannot list the claims: {error}\nTo sync without this check, set persistence.checkBeforeSync=false.")

for claim in response.json()["items"]:
    name, labels = claim["metadata"]["name"], claim["metadata"]["labels"]
    options = claim["metadata"].get("annotations", {}).get("argocd.argoproj.io/sync-options", "")
    from_file_server = re.match(os.environ["CHARTS"], labels.get("helm.sh/chart", ""))
    if from_file_server and name != os.environ["RENDERED_CLAIM"] and "Prune=false" not in options:
        sys.exit(
            f"This sync could delete the claim {name} and its files.\n"
            f"To stay on it, set nameOverride={labels['app.kubernetes.io/name']} "
            f"and fullnameOverride={name.removesuffix('-data')}.\n"
            f"To leave it, first run: kubectl -n {namespace} annotate pvc {name} "
            "argocd.argoproj.io/sync-options=Prune=false,Delete=false"
        )
print("ok: this sync deletes no claim")
