"""Runs the real server, and makes the Nth call to the file system crash it or fail.

As a program it keeps the port open and starts the server again after each crash, by a fork, which is quick enough to
try every step. It takes its orders from a small shared file.
"""

import ctypes
import errno
import mmap
import os
import signal
import socket
import sys
import threading
import time
from contextlib import contextmanager

CRASH = -1
TOOLS, SESSIONS = 0, 1

_THREADS = {TOOLS: ("tool", "transfer"), SESSIONS: ("uvloop", "asyncio")}
_BY_LIBC = ("rename_new", "sync_file_system")
_WRITES = ("write", "pwrite", "fsync", "fdatasync", "ftruncate", "utime")
_WRITES += ("rename", "replace", "link", "unlink", "mkdir", "rmdir", *_BY_LIBC)
_READS = ("open", "stat", "pread", "scandir", "fstatvfs")
_PR_SET_PDEATHSIG = 1


class Orders(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int)
        for name in ("fault", "threads", "countdown", "repeats", "struck", "recovery_countdown", "is_held")
    ]

    @classmethod
    def shared(cls, path):
        with open(path, "a+b") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    @contextmanager
    def strike(self, step, fault, *, repeats=1, threads=TOOLS):
        """`fault` is `CRASH` or an errno, which `repeats` calls in a row get. `struck` then tells if any came."""
        self.fault, self.threads, self.repeats, self.struck, self.countdown = fault, threads, repeats, 0, step
        try:
            yield
        finally:
            self.countdown = 0

    @contextmanager
    def held_down(self):
        """A server that crashes meanwhile starts again only afterwards."""
        self.is_held = 1
        try:
            yield
        finally:
            self.is_held = 0


def command(orders_path):
    return [sys.executable, __file__, str(orders_path)]


def _is_due(orders, name):
    thread = threading.current_thread().name
    if orders.recovery_countdown and thread == "MainThread" and name in _WRITES and _in_recovery():
        orders.recovery_countdown -= 1
        return not orders.recovery_countdown
    if not orders.countdown or not thread.startswith(_THREADS[orders.threads]):
        return False
    if name in _READS and orders.fault != errno.EIO:
        return False
    if orders.countdown > 1:
        orders.countdown -= 1
        return False
    orders.struck += 1
    orders.countdown = int(orders.struck < orders.repeats)
    return True


def _in_recovery():
    frame = sys._getframe()
    while frame and frame.f_code.co_name != "_recover":
        frame = frame.f_back
    return frame is not None


def _sabotage(orders, name, module):
    real = getattr(module, name)

    def call(*arguments, **options):
        if not _is_due(orders, name):
            return real(*arguments, **options)
        if name in ("write", "pwrite"):
            descriptor, data, *offset = arguments
            real(descriptor, data[: len(data) // 2], *offset)
        if orders.fault == CRASH:
            os.kill(os.getpid(), signal.SIGKILL)
        if name == "fsync":
            _drop_unsynced(arguments[0])
        raise OSError(orders.fault, os.strerror(orders.fault))

    setattr(module, name, call)


def _drop_unsynced(descriptor):
    """After a failed sync Linux forgets the data, and the next sync succeeds. New content is all unsynced."""
    path = f"/proc/self/fd/{descriptor}"
    if "/staging/" in os.readlink(path) and os.path.isfile(path):
        with open(path, "r+b") as file:
            file.write(bytes(os.path.getsize(path)))


def main():
    import fsmcp.adapters.filesystem.adapter
    import fsmcp.app
    import fsmcp.cli
    from fsmcp.adapters.filesystem.store.posix import system

    orders = Orders.shared(sys.argv.pop(1))
    listener = socket.create_server(("127.0.0.1", 0))
    socket.create_server = lambda *_, **__: listener
    while child := os.fork():
        _, status = os.waitpid(child, 0)
        if os.waitstatus_to_exitcode(status) != -signal.SIGKILL:
            sys.exit(1)
        while orders.is_held:
            time.sleep(0.002)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for name in _WRITES + _READS:
        _sabotage(orders, name, system if name in _BY_LIBC else os)
    fsmcp.cli.main()


if __name__ == "__main__":
    main()
