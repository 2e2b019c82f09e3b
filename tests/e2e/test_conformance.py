"""The official conformance suite. Every scenario runs, and each check either passes or is excused below."""

import json
import subprocess
from fnmatch import fnmatch

import pytest

from tests.node.programs import node
from tests.support import ROOT, Server, make_files

EVERYWHERE = {"dns-rebinding-protection", "tools-list", "resources-list", "server-sse-multiple-streams"}
RUNS = {
    "2025-11-25": ("/mcp", EVERYWHERE | {"server-initialize", "server-session-lifecycle", "ping"}),
    "2026-07-28": (
        "/workspaces/team/mcp",
        EVERYWHERE | {"server-stateless", "http-header-validation", "caching", "sep-2164-resource-not-found"},
    ),
}
SCENARIOS_THAT_DO_NOT_APPLY = {
    "tools-call-*": "needs the suite's own tools",
    "elicitation-*": "needs the suite's own tools",
    "input-required-result-*": "needs the suite's own tools",
    "json-schema-2020-12": "needs the suite's own tools",
    "server-sse-polling": "needs the suite's own tools",
    "http-custom-header-server-validation": "no argument is mirrored in a header",
    "resources-read-*": "needs the suite's own resources",
    "resources-templates-read": "needs the suite's own resources",
    "resources-*subscribe": "subscriptions are not offered",
    "prompts-*": "prompts are not offered",
    "completion-complete": "completions are not offered",
    "logging-set-level": "log messages are not offered",
}
CHECKS_THAT_DO_NOT_APPLY = {
    "sep-2549-prompts-list-caching-hints": "prompts are not offered",
    "sep-2575-server-rejects-undeclared-capability": "needs the suite's own tools",
    "sep-2575-missing-capability-http-400": "needs the suite's own tools",
    "sep-2575-http-server-no-independent-requests-on-stream": "needs the suite's own tools",
    "sep-2575-server-no-log-without-loglevel": "needs the suite's own tools",
    "sep-2575-server-sends-subscription-ack": "subscriptions are not offered",
    "sep-2575-server-tags-subscription-id": "subscriptions are not offered",
    "sep-2575-server-honors-notification-filter": "subscriptions are not offered",
    "sep-2575-server-sends-prompts-list-changed-on-subscription": "subscriptions are not offered",
    "sep-2575-server-sends-tools-list-changed-on-subscription": "subscriptions are not offered",
}


@pytest.mark.parametrize("revision", RUNS)
def test_every_check_that_applies_passes(tmp_path, revision):
    path, expected = RUNS[revision]
    make_files(tmp_path / "base", {"team/a.txt": "hello"})
    with Server(tmp_path / "base") as server:
        command = [*node("node_modules/.bin/conformance"), "server", "--url", server.url + path, "--suite", "all"]
        subprocess.run([*command, "--spec-version", revision, "-o", tmp_path / "out"], check=False, timeout=300)
        assert "Traceback" not in server.log

    # A report's folder is `server-<scenario>-<time>`.
    reports = {
        report.parent.name.removeprefix("server-").rsplit("-", 6)[0]: json.loads(report.read_text())
        for report in tmp_path.glob("out/*/checks.json")
    }
    assert {
        name for name in reports if not any(fnmatch(name, each) for each in SCENARIOS_THAT_DO_NOT_APPLY)
    } == expected
    assert all(any(check["status"] == "SUCCESS" for check in reports[name]) for name in expected)
    unmet = {check["id"] for name in expected for check in reports[name] if check["status"] not in ("SUCCESS", "INFO")}
    assert unmet == (set(CHECKS_THAT_DO_NOT_APPLY) if revision == "2026-07-28" else set())


def test_the_manual_lists_every_excuse():
    rows = (ROOT / "docs/clients.md").read_text().splitlines()
    for name, reason in (SCENARIOS_THAT_DO_NOT_APPLY | CHECKS_THAT_DO_NOT_APPLY).items():
        assert any(f"`{name}`" in row and reason in row.lower() for row in rows), name
