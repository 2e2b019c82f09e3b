"""What the processes that share a volume agree on: the next change's id, who is running, and who holds which paths."""

import fcntl
import os
import secrets
import struct
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from xxhash import xxh3_64_intdigest

from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.files import close_quietly
from fsmcp.adapters.filesystem.store.posix.volume import Volume

TABLE_BYTES = 4096
TOKEN_BYTES = 8
MAX_LOCKED_PATHS = 200
"""The kernel searches a file's locks one by one. A change of more paths locks the folders above them."""

_MUTEX = 2**32
"""Locks lie far past the data, since on SMB a locked range cannot be read."""
_NOBODY = bytes(TOKEN_BYTES)


class Ledger:
    """The file `replicas`: the next id, and then a slot for each process that writes, with a token that names it.

    A process holds a lock for its slot, so a token with no lock is that of one that died. This is a process's lock, not
    a descriptor's: at death the kernel drops that kind first, so whoever inherits a dead process's paths sees it dead.
    """

    def __init__(self, volume: Volume) -> None:
        self._path = volume.own_path("replicas")
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self._status = os.fstat(self._descriptor)
        self._threads = threading.Lock()
        self.slot: int | None = None
        self.token = secrets.token_hex(TOKEN_BYTES)

    def __enter__(self) -> None:
        """A mutex among all threads of all processes, for a few quick calls. On NFS it also makes reads current."""
        self._threads.acquire()
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, _MUTEX)
        except BaseException:
            self._threads.release()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _MUTEX)
        finally:
            self._threads.release()

    def close(self) -> None:
        close_quietly(self._descriptor)

    def is_current(self) -> bool:
        """False once someone has deleted the state folder."""
        try:
            return os.path.samestat(os.stat(self._path), self._status)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def next_id(self, *, take: bool = False, at_least: int = 1) -> int:
        with self:
            number = max(at_least, int.from_bytes(os.pread(self._descriptor, 8, 0), "little"))
            if take or at_least > 1:
                system.write_all(self._descriptor, struct.pack("<Q", number + take), 0)
        return number

    def tokens(self, *, current: bool = True) -> dict[int, str]:
        """By slot. On a local disk even an unlocked read is current."""
        if current:
            with self:
                return self.tokens(current=False)
        table = os.pread(self._descriptor, TABLE_BYTES, TOKEN_BYTES).rstrip(b"\0")
        slots = (table[at : at + TOKEN_BYTES].ljust(TOKEN_BYTES, b"\0") for at in range(0, len(table), TOKEN_BYTES))
        return {slot: token.hex() for slot, token in enumerate(slots) if token != _NOBODY}

    def dead(self, *, current: bool = True) -> dict[int, str]:
        if not current and os.pread(self._descriptor, TABLE_BYTES, TOKEN_BYTES).strip(b"\0").hex() == self.token:
            return {}
        others = self.tokens(current=current).items()
        return {slot: token for slot, token in others if slot != self.slot and self._is_free(slot)}

    def join(self) -> int:
        """Only under the recovery lock, and when no slot is a dead process's."""
        taken = self.tokens()
        slot = next(slot for slot in range(len(taken) + 1) if slot not in taken)
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, _MUTEX + 1 + slot)
        self._set(slot, bytes.fromhex(self.token))
        self.slot = slot
        return slot

    def free(self, slot: int) -> None:
        self._set(slot, _NOBODY)

    def sync(self) -> None:
        system.sync_data(self._descriptor)

    def _set(self, slot: int, token: bytes) -> None:
        with self:
            system.write_all(self._descriptor, token, TOKEN_BYTES * (slot + 1))
        self.sync()

    def _is_free(self, slot: int) -> bool:
        try:
            # Shared, so that two who ask at once do not take each other for the owner.
            fcntl.lockf(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _MUTEX + 1 + slot)
        except (BlockingIOError, PermissionError):
            return False
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _MUTEX + 1 + slot)
        return True


class Locks:
    """Named locks, held by the kernel on bytes of the file `locks` until this is closed or its process ends.

    Each name has two bytes. The first is a gate, which a shared holder only passes through and an exclusive one holds
    while it waits, so that a stream of writers inside a folder cannot starve a change of the folder itself.
    """

    def __init__(self, volume: Volume) -> None:
        self._descriptor = os.open(volume.own_path("locks"), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self._paths: set[Location] = set()

    def close(self) -> None:
        # A worker process that is being started has a copy of the descriptor for a moment.
        with suppress(OSError):
            system.lock_bytes(self._descriptor, fcntl.F_UNLCK, 0, 0, wait=False)
        close_quietly(self._descriptor)

    def hold_name(self, name: str) -> None:
        """Before any path is held."""
        system.lock_bytes(self._descriptor, fcntl.F_WRLCK, _byte(name) >> 1, 1, wait=True)

    def hold_paths(self, paths: Collection[Location]) -> bool:
        """Each path alone, and the folders above them shared. Returns whether all were held already."""
        if self._paths and all(any(p[:depth] in self._paths for depth in range(len(p) + 1)) for p in paths):
            return True
        if self._paths:
            # All are always taken in one order, which rules out a deadlock.
            system.lock_bytes(self._descriptor, fcntl.F_UNLCK, 2**61, 0, wait=False)
        wanted, self._paths = {*self._paths, *paths}, set()
        deepest = max(map(len, wanted), default=0)
        while len(wanted) > MAX_LOCKED_PATHS:
            deepest -= 1
            wanted = {path[:deepest] for path in wanted}
        folders = {path[:depth] for path in wanted for depth in range(len(path))}
        exclusive = {_byte("/".join(path)) for path in wanted}
        for byte in sorted(exclusive.union(_byte("/".join(folder)) for folder in folders)):
            if byte in exclusive:
                system.lock_bytes(self._descriptor, fcntl.F_WRLCK, byte, 1, wait=True)
                system.lock_bytes(self._descriptor, fcntl.F_WRLCK, byte + 1, 1, wait=True)
            else:
                system.lock_bytes(self._descriptor, fcntl.F_RDLCK, byte, 2, wait=True)
                system.lock_bytes(self._descriptor, fcntl.F_UNLCK, byte, 1, wait=False)
        self._paths = wanted
        return False


@contextmanager
def locked(volume: Volume, name: str) -> Iterator[None]:
    locks = Locks(volume)
    try:
        locks.hold_name(name)
        yield
    finally:
        locks.close()


def _byte(name: str) -> int:
    """An even number from 2**61 up. Halved, it lies below that. Letter case is ignored, since some volumes do so."""
    return 2**61 + (xxh3_64_intdigest(name.casefold().encode(errors="surrogatepass")) >> 4 << 1)
