"""What `helm test` runs. It goes through the Service, as ARK does, and changes no file."""

import os
import sys

import httpx2

token = os.environ.get("AUTH_TOKEN", "").strip()
anonymous = os.environ["ALLOW_ANONYMOUS"] == "true"
hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "helm-test", "version": "1"}}
http = httpx2.Client(base_url=os.environ["URL"], timeout=30, trust_env=False)


def expect(claim, response, *statuses):
    if response.status_code not in statuses:
        sys.exit(f"FAILED: {claim}. It answered {response.status_code} {response.text}")
    print(f"ok: {claim}")
    return response


def send(method, params):
    return http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


expect("the server is ready", http.get("/ready"), 200)
if not anonymous:
    expect("a call without a token is refused", send("initialize", hello), 401)
if token:
    http.headers["Authorization"] = f"Bearer {token}"
if token or anonymous:
    opened = expect("a session opens", send("initialize", hello), 200)
    http.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
    listing = expect("the session answers", send("tools/list", {}), 200)
    expect("the session ends", http.delete("/mcp"), 200, 204)
    if not listing.json().get("result", {}).get("tools"):
        sys.exit(f"FAILED: no tool is offered. It answered {listing.text}")
