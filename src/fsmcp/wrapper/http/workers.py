"""Several server processes on one socket. One that dies is replaced."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from fsmcp.wrapper.errors import StartupError
from fsmcp.wrapper.http.listener import refuse_newcomers
from fsmcp.wrapper.metrics import SHARED_FOLDER_VARIABLE

logger = logging.getLogger(__name__)

RESTART_DELAY_SECONDS = 0.5


def supervise(
    work: Callable[[socket.socket], None],
    open_listener: Callable[[], socket.socket],
    count: int,
    *,
    shutdown_delay: int,
) -> None:
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True

    def start() -> BaseProcess:
        worker = multiprocessing.get_context("spawn").Process(target=work, args=(listener,))
        worker.start()
        return worker

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    try:
        shared = tempfile.TemporaryDirectory(prefix="fsmcp-metrics-")
    except OSError as error:
        raise StartupError(f"WORKERS: more than 1 needs a writable temporary folder for metrics: {error}") from None
    with shared as folder:
        listener = open_listener()
        os.environ[SHARED_FOLDER_VARIABLE] = folder
        workers = [start() for _ in range(count)]
        while not stopping:
            wait([worker.sentinel for worker in workers], timeout=0.1)
            for index, worker in enumerate(workers):
                if not worker.is_alive() and not stopping:
                    logger.error("Worker %s ended with code %s, and is being replaced", worker.pid, worker.exitcode)
                    time.sleep(RESTART_DELAY_SECONDS)
                    workers[index] = start()
        for worker in workers:
            worker.terminate()
        end = time.monotonic() + shutdown_delay
        while time.monotonic() < end and any(worker.is_alive() for worker in workers):
            time.sleep(0.02)
        refuse_newcomers(listener)
        listener.close()
        for worker in workers:
            worker.join()
