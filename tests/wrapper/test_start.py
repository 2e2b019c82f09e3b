"""Commands, settings, and what stops a start."""

import json
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from fsmcp.settings import Settings
from fsmcp.wrapper import StartupError
from tests.support import FSMCP, environment, refused_start


@pytest.fixture
def load(monkeypatch):
    def load(**settings):
        monkeypatch.setattr("os.environ", environment(**settings))
        return Settings.load()

    return load


@pytest.mark.parametrize("command", [FSMCP, [Path(sys.executable).with_name("fsmcp")]])
def test_version_and_help(command):
    assert subprocess.check_output([*command, "--version"], text=True) == f"fsmcp {version('fsmcp')}\n"
    assert {"serve", "stdio"} <= set(subprocess.check_output([*command, "--help"], text=True).split())


def test_serve_prints_its_folder_and_url_and_flags_beat_the_environment(tmp_path):
    command = [*FSMCP, "serve", tmp_path / "base", "--port", "0", "--session-file", tmp_path / "s.json"]
    with subprocess.Popen(command, env=environment(PORT="nonsense"), stdout=subprocess.PIPE, text=True) as process:
        banner = process.stdout.readline()
        process.terminate()
    assert banner.startswith(f"fsmcp serves {tmp_path / 'base'} at http://127.0.0.1:")
    assert process.returncode == 0
    assert json.loads((tmp_path / "s.json").read_text()) == {}


def test_defaults(load):
    settings = load()
    assert (settings.host, settings.port, settings.workers, settings.max_sessions) == ("127.0.0.1", 8080, 1, 1000)
    assert settings.session_path == Path("data/sessions/sessions.json").resolve()
    assert (settings.max_request_bytes, settings.tool_timeout_seconds) == (32 * 2**20, 60)
    assert (settings.adapters, settings.log_level, settings.log_format) == (["filesystem"], "info", "text")
    assert not any((settings.read_only, settings.allow_anonymous, settings.auth_trust_loopback))


def test_settings_are_read_as_operators_write_them(load):
    settings = load(LOG_LEVEL="WARN", LOG_FORMAT="Json", ALLOW_TOOLS=" a, b,", PORT="", AUTH_TOKEN="secret\n")
    assert (settings.log_level, settings.log_format) == ("warning", "json")
    assert (settings.allow_tools, settings.port) == (["a", "b"], 8080)
    assert settings.auth_token.get_secret_value() == "secret"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PORT", "http"),
        ("PORT", "65536"),
        ("MAX_SESSIONS", "0"),
        ("WORKERS", "2"),
        ("READ_ONLY", "maybe"),
        ("ADAPTERS", ","),
        ("SESSION_FILE", "/"),
        ("SESSION_STORE_URL", "postgres://127.0.0.1"),
        ("SESSION_STORE_URL", "redis://:hunter2/x@127.0.0.1"),
        ("AUTH_TOKEN", "hunter2é"),
        ("AUTH_TOKEN", " "),
        ("AUTH_JWKS_URL", "keys.json"),
        ("AUTH_ISSUER", "only-this-one"),
        ("ALLOWED_ORIGINS", "app.example.com"),
        ("MAX_REQUEST_BYTES", "lots"),
        ("TOOL_TIMEOUT_SECONDS", "nan"),
        ("LOG_LEVEL", "loud"),
        ("LOG_FORMAT", "xml"),
        ("STORAGE_BACKEND", "s3"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(load, name, value):
    with pytest.raises(StartupError, match=name) as refusal:
        load(**{name: value})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"PORT": "http"}, ["PORT"]),
        ({"HOST": "0.0.0.0"}, ["HOST", "AUTH_TOKEN", "ALLOW_ANONYMOUS"]),
        ({"DISABLE_TOOLS": "ecko"}, ["DISABLE_TOOLS", "Did you mean 'echo'"]),
        ({"ALLOW_TOOLS": "nope", "WORKERS": 2, "SESSION_STORE_URL": "redis://127.0.0.1:1"}, ["ALLOW_TOOLS"]),
        ({"AUTH_TOKENS_FILE": "/dev/null"}, ["AUTH_TOKENS_FILE"]),
        ({"SESSION_FILE": "/dev/null/sessions.json"}, ["SESSION_FILE"]),
        ({"ADAPTERS": "nope"}, ["ADAPTERS", "Installed:", "toy"]),
        ({"ADAPTERS": "toy,twin"}, ["ADAPTERS", "'toy' and 'twin' both have a tool 'echo'"]),
        ({"ADAPTERS": "absent"}, ["ADAPTERS", "Absent"]),
        ({"ADAPTERS": "stray"}, ["ADAPTERS", "follows the tool missing"]),
        ({"ADAPTERS": "stillborn"}, ["ADAPTERS", "no batteries"]),
    ],
)
def test_a_refused_start_is_one_line(toy, tmp_path, settings, words):
    line = refused_start(tmp_path, **toy | settings)
    assert [word for word in words if word not in line] == []


def test_a_port_in_use_stops_the_start(toy, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "PORT" in refused_start(tmp_path, PORT=taken.getsockname()[1], **toy)


def test_several_adapters_share_the_endpoint_and_keep_their_own_state(start):
    client = start(ADAPTERS="toy,filesystem").session("project")
    client.call("choose", text="red")
    assert {"echo", "read_file"} <= set(client.tools())
    assert client.call("list_allowed_directories").endswith("/project")
    assert "workspace" not in client.call("whoami")
