"""Installed outside the checkout, with only the dependencies that it declares, the package serves."""

import subprocess
import sys

import pytest

from tests.support import ROOT, Server, environment, need


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(venv, *what):
    run(venv / "bin/pip", "install", "--no-compile", "-c", ROOT / "requirements.txt", *what)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT)
    run(sys.executable, "-m", "venv", folder / "venv")
    install(folder / "venv", *folder.glob("dist/*.whl"))
    return folder / "venv"


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def check_that_it_serves(venv, base):
    package = run(venv / "bin/python", "-c", "import fsmcp; print(fsmcp.__path__[0])").strip()
    assert package.startswith(str(venv))
    assert next(venv.glob("lib/*/site-packages/fsmcp/wrapper/sessions/redis.lua"))
    with Server(base, command=[venv / "bin/fsmcp"]) as server:
        client = server.session("project")
        client.call("write_file", path="a.txt", content="installed")
        assert client.call("search_content", query="install") == "a.txt:1:installed"


def test_the_wheel_serves(venv, tmp_path):
    check_that_it_serves(venv, tmp_path)


def test_a_shared_store_asks_for_its_extra(venv):
    settings = environment(SESSION_STORE_URL="redis://127.0.0.1:1")
    done = subprocess.run([venv / "bin/fsmcp", "serve"], env=settings, capture_output=True, text=True, timeout=60)
    assert done.stderr == "Error: SESSION_STORE_URL: install fsmcp with the extra 'redis' to use it\n"


def test_the_examples_install_beside_it(venv, tmp_path):
    install(venv, ROOT / "examples/calculator", ROOT / "examples/openapi")
    settings = {"OPENAPI_FILE": ROOT / "tests/examples/shop/openapi.yaml", "OPENAPI_URL": "http://127.0.0.1:1"}
    with Server(tmp_path, command=[venv / "bin/fsmcp"], ADAPTERS="filesystem,calculator,openapi", **settings) as server:
        assert {"read_file", "calculate", "getItem"} <= set(server.session().tools())


def test_a_git_url_serves(venv, tmp_path):
    need("git")
    run(venv / "bin/pip", "uninstall", "-y", "fsmcp")
    install(venv, f"git+{ROOT.as_uri()}")
    check_that_it_serves(venv, tmp_path)
