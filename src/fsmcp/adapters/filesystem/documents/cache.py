"""Keeps what was worked out from files, on the volume, for every replica and across restarts.

- An entry names the files that it came from and a digest of their bytes, and is given only for that digest.
- It is put in place by a rename and carries a checksum, so it needs no lock and no sync. A damaged one is a miss.
- Anything here may be deleted at any time, and no failure here fails a call.
"""

import math
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache
from xxhash import xxh3_128

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.api import Job

FORMAT = b"fsmcp-cache-1"
FOLDER = "documents"
MEMORY_BYTES = 48 * 1024 * 1024
DISK_BLOCK = 4096
MAX_SPARE_BYTES = 1024**3
"""Nothing is stored once less than this, or a tenth of a smaller volume, would be left free."""
UNUSED_SECONDS = 7 * 86400
TOUCH_SECONDS = 3600
SWEEP_SECONDS = 600


class Key(NamedTuple):
    """What an entry was made from. A newer `digest` takes the place of an older one."""

    sources: Sequence[Location]
    """From the store's root, so no entry serves another workspace's copy of a file."""
    recipe: str
    digest: str

    @property
    def header(self) -> bytes:
        paths = (os.fsencode("/".join(source)).hex() for source in self.sources)
        return b"%b %b\n" % (FORMAT, " ".join(paths).encode())

    @property
    def name(self) -> str:
        return blake2b(self.header + ascii(self.recipe).encode(), digest_size=16).hexdigest()

    def checksum(self, value: bytes) -> bytes:
        checksum = xxh3_128(f"{self.name} {self.digest} ".encode())
        checksum.update(value)
        return checksum.hexdigest().encode() + b"\n"


class Cache:
    """Entries in a folder, within a budget. What cannot go there is held in a little memory instead."""

    def __init__(self, folder: Callable[[], Path | None] = lambda: None, max_bytes: int = 0) -> None:
        self._parent = folder
        self._max_bytes = max_bytes
        self._memory: LRUCache[tuple[bytes, str, str], bytes] = LRUCache(MEMORY_BYTES, lambda value: len(value) + 2048)
        self._memory_lock = threading.Lock()
        self._room_lock = threading.Lock()
        self._room = 0
        """What this process may add before it counts again. Other replicas add too."""
        self._next_sweep = time.monotonic() + SWEEP_SECONDS

    def get(self, key: Key, job: Job) -> bytes | None:
        with self._memory_lock:
            value = self._memory.get((key.header, key.recipe, key.digest)) if self._memory else None
        folder = self._folder()
        if value is not None or folder is None:
            return value
        with suppress(OSError), open(f"{folder}/{key.name}", "rb") as file:
            status, header = os.fstat(file.fileno()), key.header
            job.reserve(2 * status.st_size)
            if file.read(len(header)) != header:
                return None
            checksum, value = file.readline(64), file.read()
            if checksum != key.checksum(value):
                return None
            if time.time() - status.st_mtime > TOUCH_SECONDS:
                with suppress(OSError):
                    os.utime(file.fileno())
            return value
        return None

    def put(self, key: Key, value: bytes) -> None:
        folder = self._folder()
        with suppress(OSError):
            if folder and self._make_room(folder, len(key.header) + len(value)):
                _write(folder / key.name, key.header + key.checksum(value), value)
                return
        with self._memory_lock, suppress(ValueError):
            self._memory[key.header, key.recipe, key.digest] = value

    def clear(self) -> bool:
        """Gives the volume its room back. False if there was nothing to delete."""
        return any([_remove(path) for _, _, path in self._entries()])  # noqa: C419

    def erase(self, location: Location, *, dry_run: bool = False) -> int:
        """Deletes every entry made from this path or from one below it, and counts them. It counts from the base."""
        with self._memory_lock:
            held = [key for key in self._memory if _comes_from(key[0], location)]
            for key in () if dry_run else held:
                del self._memory[key]
        count = len(held)
        for _, _, path in self._entries():
            with suppress(FileNotFoundError), open(path, "rb") as file:
                if _comes_from(file.readline(), location):
                    count += 1
                    if not dry_run:
                        os.unlink(path)
        return count

    def tidy(self) -> None:
        if time.monotonic() > self._next_sweep:
            with self._room_lock:
                self._sweep(0)

    def _folder(self) -> Path | None:
        try:
            parent = self._parent()
        except (FileError, OSError):
            return None
        return parent / FOLDER if parent else None

    def _entries(self) -> list[tuple[float, int, str]]:
        """Each one's last use, size on disk and path, the least recently used first."""
        folder, entries = self._folder(), []
        if folder:
            with suppress(OSError), os.scandir(folder) as listing:
                for entry in listing:
                    with suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        entries.append((status.st_mtime, _on_disk(status.st_size), entry.path))
        return sorted(entries)

    def _make_room(self, folder: Path, size: int) -> bool:
        size = _on_disk(size + 64)
        total, _, free = shutil.disk_usage(folder.parent)
        if size > self._max_bytes // 2 or free - size < min(total // 10, MAX_SPARE_BYTES):
            return False
        with self._room_lock:
            if size > self._room:
                self._sweep(size)
            self._room -= size
        return True

    def _sweep(self, needed: int) -> None:
        entries, oldest = self._entries(), time.time() - UNUSED_SECONDS
        used = sum(size for _, size, _ in entries)
        self._room = max(needed, self._max_bytes // 16)
        for last_use, size, path in entries:
            if used + self._room <= self._max_bytes and last_use > oldest:
                break
            _remove(path)
            used -= size
        self._next_sweep = time.monotonic() + SWEEP_SECONDS


def _on_disk(size: int) -> int:
    return math.ceil(size / DISK_BLOCK) * DISK_BLOCK


def _comes_from(header: bytes, location: Location) -> bool:
    """An entry whose header cannot be read may come from anywhere."""
    form, *paths = header.split(b" ")
    try:
        sources = [tuple(os.fsdecode(bytes.fromhex(path.decode())).split("/")) for path in paths]
    except ValueError:
        return True
    return form != FORMAT or any(is_within(source, location) for source in sources)


def _write(path: Path, header: bytes, value: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = f"{path}.{secrets.token_hex(8)}"
    try:
        with open(draft, "xb") as file:
            file.write(header)
            file.write(value)
        os.replace(draft, path)
    except OSError:
        _remove(draft)
        raise


def _remove(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True
