"""Child processes for work that could hang, crash or take too much memory. Each is handed one open file at a time."""

import os
import resource
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from time import monotonic

from fsmcp.adapters.filesystem.storage.job import Job

IDLE_SECONDS = 20

# A helper parses what callers sent, so it is given no token and no store password.
_PASSED_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME", "LD_LIBRARY_PATH", "LANG", "LC_ALL")


class HelperDied(Exception):
    pass


class _Helper:
    def __init__(self, module: str) -> None:
        self.socket, theirs = socket.socketpair()
        environment = {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}
        with theirs:
            # -P, because the working folder may be one that callers write to.
            command = [sys.executable, "-P", "-m", module]
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, env=environment, start_new_session=True
            )
        self.connection = Connection(os.dup(self.socket.fileno()))
        self.last_used = monotonic()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.connection.close()
        self.socket.close()


class Helpers:
    """Started when needed and stopped when idle, so that an idle server is one small process."""

    def __init__(self, module: str, *, most: int) -> None:
        self._module = module
        self._turns = threading.Semaphore(most)
        self._lock = threading.Lock()
        self._idle: list[_Helper] = []

    def ask(self, descriptor: int, request: bytes, job: Job, *, seconds: float) -> bytes:
        """Raises `TimeoutError` or `HelperDied`. A helper that has not answered is killed, so the work really stops."""
        job.will_block()
        while not self._turns.acquire(timeout=0.05):
            job.checkpoint()
        try:
            helper = self._take()
            try:
                answer = _exchange(helper, descriptor, request, job, seconds)
            except BaseException:
                helper.stop()
                raise
            helper.last_used = monotonic()
            with self._lock:
                self._idle.append(helper)
            return answer
        finally:
            self._turns.release()

    def retire(self, idle_seconds: float = IDLE_SECONDS) -> None:
        with self._lock:
            while self._idle and monotonic() - self._idle[0].last_used >= idle_seconds:
                self._idle.pop(0).stop()

    def _take(self) -> _Helper:
        with self._lock:
            while self._idle:
                if (helper := self._idle.pop()).alive:
                    return helper
                helper.stop()
        return _Helper(self._module)


def _exchange(helper: _Helper, descriptor: int, request: bytes, job: Job, seconds: float) -> bytes:
    deadline = monotonic() + seconds
    try:
        socket.send_fds(helper.socket, [b"%8d" % (seconds + 1)], [descriptor])
        helper.connection.send_bytes(request)
        while not helper.connection.poll(0.05):
            job.checkpoint()
            if monotonic() > deadline:
                raise TimeoutError
        return helper.connection.recv_bytes()
    except (EOFError, ConnectionError):
        raise HelperDied from None


def serve(answer: Callable[[int, bytes], bytes], *, memory: int) -> None:
    """The helper's side. It ends when the server does."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS refuses the limit, and there only the time is capped.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    os.nice(5)
    channel, connection = socket.socket(fileno=0), Connection(os.dup(0))
    while (header := socket.recv_fds(channel, 8, 1))[1]:
        seconds, (descriptor,), *_ = header
        # In case the server is killed, and so cannot stop us.
        signal.alarm(int(seconds))
        connection.send_bytes(answer(descriptor, connection.recv_bytes()))
        signal.alarm(0)
        os.close(descriptor)
