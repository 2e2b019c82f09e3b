"""Real servers and plain clients for the tests."""

import base64
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

from fsmcp.settings import Settings

ROOT = Path(__file__).parent.parent
FSMCP = [sys.executable, "-m", "fsmcp"]
STRESS = bool(os.environ.get("STRESS"))
INITIALIZE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program):
    return shutil.which(program) or skip_or_fail(f"{program} is not installed")


def environment(**settings):
    """This process's environment, with only the given fsmcp settings."""
    inherited = {name: value for name, value in os.environ.items() if name.lower() not in Settings.model_fields}
    return inherited | {name: str(value) for name, value in settings.items()}


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def refused_start(*arguments, **settings):
    """The one line with which a server refuses to start."""
    command = [*FSMCP, "serve", *map(str, arguments)]
    result = subprocess.run(
        command, env=environment(**{"PORT": 0} | settings), capture_output=True, text=True, timeout=60
    )
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    return line


def snapshot(folder):
    """Every name, mode and byte below `folder`, without the server's own state."""
    found = {}
    for parent, folders, files in os.walk(folder):
        if parent == str(folder):
            folders[:] = [name for name in folders if name not in (".fsmcp", "sessions")]
        for path in (Path(parent, name) for name in folders + files):
            content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[str(path.relative_to(folder))] = (path.lstat().st_mode, content)
    return found


def make_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def change_id(text):
    return int(re.search(r"This is change (\d+)", text)[1])


def b64(data):
    return base64.b64encode(data).decode()


class Server:
    def __init__(self, base, *, command=FSMCP, **settings):
        self.base = Path(base)
        self.command = command
        self.settings = {"BASE_DATA_DIR": base, "PORT": 0} | settings
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.http = httpx2.Client(timeout=90, trust_env=False, verify=False, limits=httpx2.Limits(max_connections=None))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        self._log.close()

    def start(self):
        """Starts it again on the same port, if it ran before."""
        with open(self._log.name, "ab") as log:
            env = environment(**self.settings)
            self.process = subprocess.Popen([*self.command, "serve"], env=env, stdout=subprocess.PIPE, stderr=log)
        with self.process.stdout as output:
            self.banner = output.readline().decode()
        match = re.search(r":(\d+)/mcp", self.banner)
        assert match, self.log
        self.port = self.settings["PORT"] = int(match[1])
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def crash_and_restart(self):
        self.kill()
        self.start()

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def get(self, path, **options):
        return self.http.get(self.url + path, **options)

    def put(self, path, content, **options):
        return self.http.put(self.url + path, content=content, **options)

    def metric(self, sample):
        match = re.search(rf"^{re.escape(sample)} (\S+)$", self.get("/metrics").text, re.MULTILINE)
        return float(match[1]) if match else 0

    def client(self, path="/mcp", token=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return Client(self.http, self.url + path, headers | ({"authorization": f"Bearer {token}"} if token else {}))

    def session(self, workspace=None, **options):
        client = self.client(**options).initialize()
        if workspace:
            client.call("set_base_directory", path=workspace)
        return client


class Client:
    """Speaks MCP as curl would, so that tests can see statuses and headers."""

    _ids = itertools.count(1)

    def __init__(self, http, url, headers):
        self.http, self.url, self.headers = http, url, headers

    def at(self, url):
        return Client(self.http, url, dict(self.headers))

    @property
    def id(self):
        return self.headers["mcp-session-id"]

    def post(self, method, params=None, **fields):
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params} | fields
        return self.http.post(self.url, json={k: v for k, v in message.items() if v is not None}, headers=self.headers)

    def request(self, method, params=None):
        response = self.post(method, params)
        assert response.status_code == 200, response.text
        return response.json()

    def initialize(self, **params):
        response = self.post("initialize", INITIALIZE | params)
        assert response.status_code == 200, response.text
        self.headers["mcp-session-id"] = response.headers["mcp-session-id"]
        return self

    def delete(self):
        return self.http.delete(self.url, headers=self.headers)

    def status(self):
        return self.post("ping").status_code

    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]

    def send(self, tool, /, **arguments):
        return self.post("tools/call", {"name": tool, "arguments": arguments})

    def reply(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def blocks(self, tool, /, **arguments):
        reply = self.reply(tool, **arguments)
        assert not reply.get("result", {"isError": True})["isError"], reply
        return [block.get("text", block) for block in reply["result"]["content"]]

    def call(self, tool, /, **arguments):
        """The text as ARK shows it to a model."""
        return "".join(self.blocks(tool, **arguments))

    def error(self, tool, /, **arguments):
        result = self.reply(tool, **arguments)["result"]
        text = result["content"][0]["text"]
        assert result["isError"], text
        assert text.startswith("Error: ")
        assert "fault in the server" not in text
        return text
