"""Puts the wrapper and the adapters together, and runs them."""

import difflib
import gc
import logging
import os
import resource
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import uvloop

from fsmcp.settings import Settings
from fsmcp.wrapper.adapter import Setup, load_adapters, starting
from fsmcp.wrapper.caller import Caller, Scope
from fsmcp.wrapper.errors import StartupError
from fsmcp.wrapper.http import server
from fsmcp.wrapper.http.gate import Gate
from fsmcp.wrapper.http.listener import listen, url_of
from fsmcp.wrapper.http.router import Router
from fsmcp.wrapper.http.workers import supervise
from fsmcp.wrapper.kernel import Kernel
from fsmcp.wrapper.logs import JsonFormatter, configure_logs
from fsmcp.wrapper.memory import share_one_heap
from fsmcp.wrapper.sessions.file import FileStore
from fsmcp.wrapper.sessions.memory import MemoryStore
from fsmcp.wrapper.sessions.session import SessionStore
from fsmcp.wrapper.stdio import StdioServer

WRITE_SCOPE = "files:write"
LEASE_MARGIN_SECONDS = 35
"""A request can outlast its tool by the time that a slow client takes to read the reply."""


def serve_http() -> None:
    settings = _prepare()
    if settings.workers == 1:
        uvloop.run(_serve_http(settings, None))
        return
    # Built only to be checked, so that a bad setting stops the start instead of failing in every worker.
    _build_http(settings)
    supervise(_work, lambda: _listen(settings), settings.workers, shutdown_delay=settings.shutdown_delay)


def serve_stdio(scope: Scope) -> None:
    settings = _prepare()
    if "filesystem" in settings.adapters and "base_data_dir" in settings.model_fields_set:
        _require_folder(settings.base_data_dir.absolute())
    uvloop.run(_serve_stdio(settings, Caller("stdio", "stdio", scope)))


def _require_folder(folder: Path) -> None:
    """A desktop client names a folder that the user already has. One that is missing is a typo, or is not mounted."""
    if os.path.lexists(folder):
        return
    hint = ""
    with suppress(OSError):
        for name in difflib.get_close_matches(folder.name, os.listdir(folder.parent), n=1):
            hint = f" Did you mean {folder.with_name(name)}?"
    raise StartupError(f"DIR: {folder} does not exist.{hint} Correct the name, or make the folder first.")


def _work(listener: socket.socket) -> None:
    uvloop.run(_serve_http(_prepare(), listener))


async def _serve_http(settings: Settings, listener: socket.socket | None) -> None:
    kernel, router = _build_http(settings)
    async with _running(kernel):
        await server.serve(router, lambda: listener or _listen(settings), settings)


async def _serve_stdio(settings: Settings, caller: Caller) -> None:
    kernel = _build_kernel(settings, MemoryStore(1))
    async with _running(kernel):
        await StdioServer(kernel, caller, max_bytes=settings.max_request_bytes).serve()


def _prepare() -> Settings:
    settings = Settings.load()
    configure_logs(settings.log_level, settings.log_format)
    # The loop waits this long for a busy thread after each system call. The default 5 ms would stall small calls.
    sys.setswitchinterval(0.0005)
    share_one_heap()
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if most > 0 else 10240, most))
    return settings


def _build_http(settings: Settings) -> tuple[Kernel, Router]:
    gate = Gate(settings, write_scope=WRITE_SCOPE)
    kernel = _build_kernel(settings, _session_store(settings))
    return kernel, Router(kernel, gate, max_request_bytes=settings.max_request_bytes)


def _build_kernel(settings: Settings, sessions: SessionStore) -> Kernel:
    setup = Setup(
        session_file=settings.session_path,
        uses_session_file=isinstance(sessions, FileStore),
        may_write=not settings.read_only or bool(settings.allow_tools),
    )
    return Kernel(settings, load_adapters(settings.adapters, setup), sessions)


def _session_store(settings: Settings) -> SessionStore:
    if not settings.session_store_url:
        return FileStore(settings.session_path, settings.max_sessions)
    try:
        from fsmcp.wrapper.sessions.redis import RedisStore
    except ModuleNotFoundError:
        raise StartupError("SESSION_STORE_URL: install fsmcp with the extra 'redis' to use it") from None
    lease = settings.tool_timeout_seconds + LEASE_MARGIN_SECONDS
    return RedisStore(settings.session_store_url.get_secret_value(), settings.max_sessions, lease_seconds=lease)


@asynccontextmanager
async def _running(kernel: Kernel) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(kernel.sessions.running())
        for name, adapter in kernel.adapters.items():
            with starting(name):
                await stack.enter_async_context(adapter.running())
        # What is loaded by now lives for good, so collections need not pause calls to look through it.
        gc.freeze()
        yield


def _listen(settings: Settings) -> socket.socket:
    listener = listen(settings)
    served = settings.base_data_dir.resolve() if "filesystem" in settings.adapters else ", ".join(settings.adapters)
    message = f"fsmcp serves {served} at {url_of(listener)}"
    if settings.log_format == "json":
        message = JsonFormatter().format(logging.makeLogRecord({"levelname": "INFO", "msg": message}))
    print(message, flush=True)
    return listener
