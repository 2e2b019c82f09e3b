"""One process's write-ahead journal: the changes whose steps may not all be on disk yet.

It is two files. New entries go to one, while a checkpoint empties the other. Their room is claimed in advance and
written in place, so a sync has no metadata to wait for, and works on a full volume.
"""

import json
import os
import struct
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import is_full
from fsmcp.adapters.filesystem.names import Location, split
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.files import close_quietly
from fsmcp.adapters.filesystem.store.posix.steps import Step
from fsmcp.adapters.filesystem.store.posix.volume import STATE, Volume
from fsmcp.adapters.filesystem.store.versions import to_json

JOURNAL = "journal"
FOLDER = (*STATE, JOURNAL)
CLAIMED_BYTES = 1024 * 1024
OPEN, DONE, VOID = range(1, 4)

_HEADER = struct.Struct("<BII")
"""An entry's state, its length, and a checksum of it and all entries before it. The state is changed in place."""
_END = bytes(_HEADER.size)


class CarriedFile(NamedTuple):
    """A staged file that was not synced, because the entry has all that it takes to make it again."""

    location: Location
    start: int
    size: int
    permissions: int
    user: int
    group: int
    modified_ns: int
    """0 for a file that only the server can reach."""


@dataclass(slots=True, eq=False)
class Entry:
    """All that it takes to finish one change."""

    id: int
    time_ns: int
    steps: list[Step]
    files: list[CarriedFile]
    line: bytes
    content: bytes
    """What `files` hold."""
    state: int = OPEN
    is_finished: bool = False
    position: tuple[int, int] | None = None
    """The descriptor and offset of its header."""

    def encode(self) -> bytes:
        files = [["/".join(file.location), *file[1:]] for file in self.files]
        head = to_json([self.id, self.time_ns, [step.encode() for step in self.steps], files])
        return b"\n".join((head.encode(), self.line, self.content))

    @classmethod
    def decode(cls, body: bytes, state: int) -> "Entry":
        head, line, content = body.split(b"\n", 2)
        number, time_ns, steps, files = json.loads(head)
        carried = [CarriedFile(split(location), *rest) for location, *rest in files]
        return cls(number, time_ns, [*map(Step.decode, steps)], carried, line, content, state)


class InDoubt(OSError):
    """An entry could not be synced, nor taken back."""


@dataclass(slots=True)
class Half:
    """One of a journal's two files, and the entries in it."""

    descriptor: int
    end: int = 0
    checksum: int = 0
    entries: list[Entry] = field(default_factory=list)

    def read(self) -> list[Entry]:
        data, offset, checksum, entries = os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0), 0, 0, []
        while offset + _HEADER.size <= len(data):
            state, length, expected = _HEADER.unpack_from(data, offset)
            body = data[offset + _HEADER.size : offset + _HEADER.size + length]
            checksum = zlib.crc32(body, checksum)
            if not body or checksum != expected:
                break
            entries.append(Entry.decode(body, state))
            entries[-1].position = self.descriptor, offset
            offset += _HEADER.size + length
        return entries

    def wipe(self, length: int = CLAIMED_BYTES) -> None:
        """With zeros, since it holds callers' content."""
        if os.fstat(self.descriptor).st_size > CLAIMED_BYTES:
            os.ftruncate(self.descriptor, CLAIMED_BYTES)
        length = min(length, os.fstat(self.descriptor).st_size)
        system.write_all(self.descriptor, bytes(length), 0)
        system.sync_data(self.descriptor)
        self.end, self.checksum, self.entries = 0, 0, []


class _SyncBatch:
    """Entries that arrived while an earlier sync ran, and share the next."""

    __slots__ = ("entries", "error", "written")

    def __init__(self) -> None:
        self.entries: list[tuple[Entry, bytes]] = []
        self.error: OSError | None = None
        self.written = threading.Lock()
        self.written.acquire()


class Journal:
    """The two files of one slot of the ledger."""

    def __init__(self, volume: Volume, slot: int) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        self.halves = [Half(os.open(volume.own_path(JOURNAL, f"{slot}{half}"), flags, 0o600)) for half in "ab"]
        """The first takes new entries."""
        for half in self.halves if volume.has_btrfs else ():
            if not os.fstat(half.descriptor).st_size:
                system.overwrite_in_place(half.descriptor)
        self._batch: _SyncBatch | None = None
        self._joining = threading.Lock()
        self._writing = threading.Lock()

    def close(self) -> None:
        for half in self.halves:
            close_quietly(half.descriptor)

    def claim_room(self, free: int) -> None:
        """On a volume with little room it takes little, and grows as it is written."""
        wanted = min(CLAIMED_BYTES, free // 16)
        for half in self.halves:
            size = os.fstat(half.descriptor).st_size
            if size < wanted:
                with suppress(OSError):
                    system.write_all(half.descriptor, bytes(wanted - size), size)
                    system.sync(half.descriptor)

    def append(self, entry: Entry) -> None:
        """On return the entry is on disk. After any error but `InDoubt` it never will be."""
        body = entry.encode()
        with self._joining:
            is_first = self._batch is None
            batch = self._batch = self._batch or _SyncBatch()
            batch.entries.append((entry, body))
        if is_first:
            try:
                with self._writing:
                    with self._joining:
                        self._batch = None
                    self._write(batch.entries)
            except OSError as error:
                batch.error = error
        else:
            batch.written.acquire()
        batch.written.release()
        if batch.error:
            raise type(batch.error)(batch.error.errno, batch.error.strerror)

    def dispel_doubt(self) -> None:
        """Makes sure that nothing lies past the last good entry."""
        with self._writing:
            for half in self.halves:
                self._end(half)

    def swap(self) -> Half:
        """Returns the half that takes no more entries."""
        with self._writing:
            if not self.halves[1].entries:
                self.halves.reverse()
        return self.halves[1]

    def _write(self, entries: list[tuple[Entry, bytes]]) -> None:
        half = self.halves[0]
        end, checksum, parts = half.end, half.checksum, list[bytes]()
        for entry, body in entries:
            checksum = zlib.crc32(body, checksum)
            parts += _HEADER.pack(OPEN, len(body), checksum), body
            entry.position = half.descriptor, end
            end += _HEADER.size + len(body)
        try:
            system.write_all(half.descriptor, b"".join([*parts, _END]), half.end)
            system.sync_data(half.descriptor)
        except OSError as error:
            try:
                self._end(half)
            except OSError as second:
                if not is_full(second):
                    raise InDoubt(error.errno, error.strerror) from error
            raise
        half.end, half.checksum = end, checksum
        half.entries += [entry for entry, _ in entries]

    def _end(self, half: Half) -> None:
        system.write_all(half.descriptor, _END, half.end)
        system.sync_data(half.descriptor)


def set_state(entry: Entry, state: int) -> None:
    assert entry.position
    descriptor, offset = entry.position
    system.write_all(descriptor, bytes([state]), offset)
    system.sync_data(descriptor)
    entry.state = state
