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

from fsmcp.adapters.filesystem.store.api import Job

IDLE_SECONDS = 20

# A worker parses what callers sent, so it is given no token and no store password.
_PASSED_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME", "LD_LIBRARY_PATH", "LANG", "LC_ALL")
_REUSABLE, _SPENT = b"+", b"-"


class WorkerDied(Exception):
    """The process ended before it answered."""

    def __init__(self, status: int) -> None:
        # Compiled libraries abort or fault when they are refused memory. Any other signal came from outside.
        self.was_killed = status < 0 and -status not in (signal.SIGABRT, signal.SIGSEGV, signal.SIGTRAP, signal.SIGILL)


class _Worker:
    """One child process, and the socket to it."""

    def __init__(self, module: str) -> None:
        self._socket, theirs = socket.socketpair()
        environment = {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}
        with theirs:
            # -P, because the working folder may be one that callers write to.
            command = [sys.executable, "-P", "-m", module]
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, env=environment, start_new_session=True
            )
        self._connection = Connection(os.dup(self._socket.fileno()))
        self.last_used = monotonic()
        self.is_spent = False

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, descriptor: int, request: bytes, job: Job, seconds: float) -> bytes:
        deadline = monotonic() + seconds
        try:
            socket.send_fds(self._socket, [b"%8d" % (seconds + 1)], [descriptor])
            self._connection.send_bytes(request)
            while not self._connection.poll(0.05):
                job.checkpoint()
                if monotonic() > deadline:
                    raise TimeoutError
            self.is_spent = self._connection.recv_bytes() == _SPENT
            return self._connection.recv_bytes()
        except TimeoutError:
            raise
        except (EOFError, OSError):
            self._process.kill()
            raise WorkerDied(self._process.wait()) from None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._socket.close()


class WorkerPool:
    """Runs requests in child processes. They start when needed and stop when idle, so an idle server stays small."""

    def __init__(self, module: str, *, size: int) -> None:
        self._module = module
        self._turns = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []

    def ask(self, descriptor: int, request: bytes, job: Job, *, seconds: float) -> bytes:
        """Raises `TimeoutError` or `WorkerDied`. A worker that has not answered is killed, so the work really stops."""
        job.will_block()
        while not self._turns.acquire(timeout=0.05):
            job.checkpoint()
        try:
            worker = self._take()
            try:
                answer = worker.ask(descriptor, request, job, seconds)
            except BaseException:
                worker.stop()
                raise
            self._give_back(worker)
            return answer
        finally:
            self._turns.release()

    def stop_idle(self, idle_seconds: float = IDLE_SECONDS) -> None:
        with self._lock:
            while self._idle and monotonic() - self._idle[0].last_used >= idle_seconds:
                self._idle.pop(0).stop()

    def _take(self) -> _Worker:
        with self._lock:
            while self._idle:
                worker = self._idle.pop()
                if worker.is_alive:
                    return worker
                worker.stop()
        return _Worker(self._module)

    def _give_back(self, worker: _Worker) -> None:
        if worker.is_spent:
            worker.stop()
            return
        worker.last_used = monotonic()
        with self._lock:
            self._idle.append(worker)


def serve(answer: Callable[[int, bytes], bytes], *, memory: int) -> None:
    """The worker's side. It ends when the server does."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS refuses the limit, and there only the time is capped.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    os.nice(5)
    channel, connection = socket.socket(fileno=0), Connection(os.dup(0))
    # On Linux a child starts with its parent's peak, so only growth counts.
    first_peak = max(_peak_memory(), memory // 2)
    while True:
        seconds, descriptors, *_ = socket.recv_fds(channel, 8, 1)
        if not descriptors:
            return
        # In case the server is killed, and so cannot stop us.
        signal.alarm(int(seconds))
        reply = answer(descriptors[0], connection.recv_bytes())
        os.close(descriptors[0])
        # What a large file left behind would count against the next one.
        connection.send_bytes(_SPENT if _peak_memory() > first_peak else _REUSABLE)
        connection.send_bytes(reply)
        del reply
        signal.alarm(0)


def _peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
