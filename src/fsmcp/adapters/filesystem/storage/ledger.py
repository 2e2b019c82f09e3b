"""The lock that every process takes to change the volume, and the note of the change under way.

The file is a header of 256 bytes, then that note. It is written in place, so it needs no room on a full volume. It is
opened afresh for each lock and read only while locked, which is when NFS promises that it is current.
"""

import fcntl
import json
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.storage.files import sync_data
from fsmcp.adapters.filesystem.storage.job import Job
from fsmcp.adapters.filesystem.storage.reserved import STATE_FOLDER
from fsmcp.adapters.filesystem.storage.state import make_state_folder
from fsmcp.adapters.filesystem.storage.volume import Volume

FORMAT_VERSION = 1
HEADER_BYTES = 256
CLAIMED_BYTES = 16 * 1024
LEDGER = (STATE_FOLDER, "ledger")


class NewerFormat(FileError):
    pass


@dataclass(slots=True)
class Header:
    first: int = 1
    """The oldest change that is still kept."""
    next: int = 1
    bytes: int = 0
    """What the kept changes take."""
    pending: tuple[int, int] | None = None
    """The length and checksum of the note, while a change is under way."""


class Ledger:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def header(self) -> Header | None:
        """`None` if it is new or damaged."""
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            fields = json.loads(os.pread(self._descriptor, HEADER_BYTES, 0))
            if (version := fields.pop("version")) != FORMAT_VERSION:
                raise NewerFormat(
                    f"{STATE_FOLDER} has format {version}, and this release reads {FORMAT_VERSION}. Upgrade fsmcp"
                )
            return Header(**fields)
        return None

    def note(self, header: Header) -> bytes | None:
        """`None` if it never reached the disk whole, in which case no step of its change was taken."""
        length, checksum = header.pending or (0, 0)
        note = os.pread(self._descriptor, length, HEADER_BYTES)
        return note if note and zlib.crc32(note) == checksum else None

    def write(self, header: Header, note: bytes = b"", *, sync: bool) -> None:
        header.pending = (len(note), zlib.crc32(note)) if note else None
        fields = {"version": FORMAT_VERSION, "first": header.first, "next": header.next, "bytes": header.bytes}
        line = json.dumps(fields | {"pending": header.pending}).encode().ljust(HEADER_BYTES - 1) + b"\n"
        data, offset = line + note, 0
        while offset < len(data):
            offset += os.pwrite(self._descriptor, data[offset:], offset)
        if sync:
            sync_data(self._descriptor)

    def claim_space(self) -> None:
        os.pwrite(self._descriptor, b" " * (CLAIMED_BYTES - HEADER_BYTES), HEADER_BYTES)


class LedgerLock:
    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        # Only one thread waits for other processes. The rest wait here, where they can give up.
        self._threads = threading.Lock()

    @contextmanager
    def held(self, job: Job) -> Iterator[Ledger]:
        while not self._threads.acquire(timeout=0.1):
            job.checkpoint()
        try:
            with self._volume.own_cursor() as cursor:
                make_state_folder(cursor, LEDGER[:-1])
                with cursor.open(LEDGER, os.O_RDWR | os.O_CREAT, 0o600) as file:
                    fcntl.flock(file.descriptor, fcntl.LOCK_EX)
                    if not file.size:
                        cursor.sync(LEDGER[:-1])
                    yield Ledger(file.descriptor)
        finally:
            self._threads.release()

    def peek(self) -> Header | None:
        """For readers, who need no lock: a header is replaced in one small write."""
        with suppress(FileNotFoundError), self._volume.own_cursor() as cursor, cursor.open(LEDGER) as file:
            return Ledger(file.descriptor).header()
        return None
