"""Small facts that every process can look up for a day or two, such as what a session has read.

They lie in `notes/<day>/<shard>`, as 16 bytes of key and 16 of value each, and the last one counts. None is synced.
"""

import fcntl
import os
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from xxhash import xxh3_128_digest

from fsmcp.adapters.filesystem.store.posix.files import close_quietly
from fsmcp.adapters.filesystem.store.posix.staging import remove
from fsmcp.adapters.filesystem.store.posix.volume import STATE, Volume

NOTES = "notes"
SECONDS_PER_DAY = 86400
NOTE_BYTES = 32
BLOCK_BYTES = 64 * 1024
MAX_UNWRITTEN = 100_000
PATIENCE_SECONDS = 0.05


class Notes:
    """What cannot be written at once, on a full or frozen volume, waits in memory and counts in this process."""

    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        self._unwritten: dict[bytes, bytes] = {}
        self._errands: SimpleQueue[threading.Lock] = SimpleQueue()
        self._is_stalled = False
        threading.Thread(target=self._run_errands, name="notes", daemon=True).start()

    def get(self, name: str) -> str | None:
        key, day = _key(name), _today()
        value = self._unwritten.get(key) or self._find(key, day)
        # Most look-ups find nothing, and asking is cheaper than failing to open.
        if not value and os.access(self._path(key, day - 1), os.F_OK):
            value = self._find(key, day - 1)
        return value.hex() if value else None

    def set(self, values: dict[str, str], *, patient: bool) -> None:
        is_waiting = False
        for name, digits in values.items():
            key, value = _key(name), bytes.fromhex(digits)
            if patient:
                self._unwritten.pop(key, None)
                is_known = self._append(key, value)
            else:
                is_known = (self._unwritten.get(key) or self._find(key, _today(), BLOCK_BYTES)) == value
            if not is_known and (key in self._unwritten or len(self._unwritten) < MAX_UNWRITTEN):
                self._unwritten[key], is_waiting = value, True
        if is_waiting and not (patient or self._is_stalled):
            # A write can hang where a read would not, so another thread does it, and is waited for only so long.
            done = threading.Lock()
            done.acquire()
            self._errands.put(done)
            if not done.acquire(timeout=PATIENCE_SECONDS):
                self._is_stalled = True

    def tidy(self, *, is_clock_steady: bool) -> None:
        self._write_all()
        self._is_stalled = False
        if is_clock_steady:
            with self._volume.own_cursor() as cursor:
                for day in cursor.names((*STATE, NOTES)):
                    if day.isdecimal() and int(day) < _today() - 1:
                        remove(cursor, (*STATE, NOTES, day))

    def _run_errands(self) -> None:
        while True:
            done = self._errands.get()
            self._write_all()
            self._is_stalled = False
            done.release()

    def _write_all(self) -> None:
        for key, value in list(self._unwritten.items()):
            if not self._append(key, value):
                return
            if self._unwritten.get(key) is value:
                self._unwritten.pop(key, None)

    def _find(self, key: bytes, day: int, most: float = float("inf")) -> bytes | None:
        try:
            descriptor = os.open(self._path(key, day), os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            end = size = os.lseek(descriptor, 0, os.SEEK_END)
            while end > 0 and size - end < most:
                start = max(0, end - BLOCK_BYTES)
                block = os.pread(descriptor, end - start + NOTE_BYTES, start)
                at = block.rfind(key, 0, len(block) - len(key))
                if at >= 0:
                    return block[at + len(key) : at + NOTE_BYTES]
                end = start
            return None
        finally:
            close_quietly(descriptor)

    def _append(self, key: bytes, value: bytes) -> bool:
        day, flags = _today(), os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with suppress(OSError):
            try:
                descriptor = os.open(self._path(key, day), flags, 0o600)
            except FileNotFoundError:
                with self._volume.own_cursor() as cursor:
                    self._volume.make_state_folder(cursor, (*STATE, NOTES, str(day)))
                descriptor = os.open(self._path(key, day), flags, 0o600)
            try:
                if not self._volume.is_local:
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                return os.write(descriptor, key + value) == NOTE_BYTES
            finally:
                close_quietly(descriptor)
        return False

    def _path(self, key: bytes, day: int) -> str:
        return self._volume.own_path(NOTES, str(day), str(key[0]))


def _key(name: str) -> bytes:
    return xxh3_128_digest(name.encode(errors="surrogatepass"))


def _today() -> int:
    return int(time.time()) // SECONDS_PER_DAY
