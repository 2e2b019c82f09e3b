"""Starts the servers under test on loopback, and stops them."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.clients import StdioClient

HERE = Path(__file__).parent
NODE_MODULES = HERE / "node_modules"
FSMCP = [sys.executable, "-m", "fsmcp"]


def need(program):
    return shutil.which(program) or sys.exit(f"The benchmark needs {program} on PATH.")


def install_node_packages():
    if not NODE_MODULES.exists():
        subprocess.run(
            [need("npm"), "install", "--silent", "--no-package-lock", "--ignore-scripts"], cwd=HERE, check=True
        )


@contextmanager
def running(command, settings=None, **options):
    environment = os.environ | {name: str(value) for name, value in (settings or {}).items()}
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with subprocess.Popen([*map(str, command)], env=environment, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def listening(command_for, settings=None):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with running(command_for(port), settings) as process:
        deadline = time.monotonic() + 60
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.005)
        else:
            raise RuntimeError(f"{command_for(port)} did not start")
        process.port = port
        yield process


def fsmcp_http(base, **settings):
    return listening(lambda port: [*FSMCP, "serve", base, "--port", port], settings)


def bare_sdk(base):
    return listening(lambda port: [sys.executable, HERE / "bare.py", base, port])


def valkey():
    program = shutil.which("valkey-server") or need("redis-server")
    return listening(lambda port: [program, "--port", port, "--bind", "127.0.0.1", "--save", ""])


@contextmanager
def _stdio(command):
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=2**16) as process:
        yield StdioClient(process)


def fsmcp_stdio(base):
    return _stdio([*FSMCP, "stdio", base])


def reference(base):
    return _stdio([need("node"), NODE_MODULES / "@modelcontextprotocol/server-filesystem/dist/index.js", base])


def megabytes(process, field):
    """`VmRSS` is the memory in use, and `VmHWM` its peak."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6
