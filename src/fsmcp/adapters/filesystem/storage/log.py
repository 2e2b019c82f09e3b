"""Finished changes: a line of JSON each, a thousand to a folder, beside the content that they displaced."""

import os
from collections.abc import Iterator
from contextlib import suppress

from fsmcp.adapters.filesystem.errors import Unsettled
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.storage.cursor import Cursor
from fsmcp.adapters.filesystem.storage.files import BLOCK_BYTES, File, sync_data
from fsmcp.adapters.filesystem.storage.job import Job
from fsmcp.adapters.filesystem.storage.reserved import STATE_FOLDER
from fsmcp.adapters.filesystem.storage.state import make_state_folder
from fsmcp.adapters.filesystem.storage.volume import Volume

SEGMENT_CHANGES = 1000
PARSED_GROWTH = 4
HISTORY = "history"
LOG = "log"


def segment_of(change_id: int) -> int:
    return change_id // SEGMENT_CHANGES


class Log:
    def __init__(self, volume: Volume) -> None:
        self._volume = volume

    def slot(self, change_id: int, number: int, target: Location) -> Location:
        """Where a change keeps what it displaced from `target`."""
        return *self._volume.state_beside(target), HISTORY, str(segment_of(change_id)), f"{change_id}.{number}"

    def append(self, cursor: Cursor, change_id: int, line: bytes) -> None:
        """Only under the ledger's lock: appends from several NFS clients at once are not atomic."""
        location = _log_of(segment_of(change_id))
        make_state_folder(cursor, location[:-1])
        with cursor.open(location, os.O_RDWR | os.O_CREAT, 0o600) as file:
            # A line that a crash left unfinished must not swallow this one.
            torn = file.size and os.pread(file.descriptor, 1, file.size - 1) != b"\n"
            data, offset = b"\n" * bool(torn) + line + b"\n", file.size
            try:
                while data:
                    written = os.pwrite(file.descriptor, data, offset)
                    data, offset = data[written:], offset + written
                sync_data(file.descriptor)
                if not file.size:
                    cursor.sync(location[:-1])
            except OSError:
                _take_back(file)
                raise

    def read(self, segment: int, job: Job, *, backwards: bool) -> Iterator[bytes]:
        """Runs of whole lines. A change of many files is a long line, and a thousand of those may not fit in memory."""
        with suppress(FileNotFoundError), self._volume.own_cursor() as cursor, cursor.open(_log_of(segment)) as file:
            order = -1 if backwards else 1
            parts: list[bytes] = []
            for start in range(0, file.size, BLOCK_BYTES)[::order]:
                block = os.pread(file.descriptor, BLOCK_BYTES, start)
                rest, found, whole = block.partition(b"\n") if backwards else block.rpartition(b"\n")[::-1]
                if found:
                    yield b"".join([*parts, whole][::order])
                    parts.clear()
                parts.append(rest)
                job.reserve((len(parts) - 1) * BLOCK_BYTES * PARSED_GROWTH)
            yield b"".join(parts[::order])

    def segments(self) -> list[int]:
        with self._volume.own_cursor() as cursor:
            return sorted(map(int, _numbered(cursor, (STATE_FOLDER, HISTORY))))

    def expired(self, first: int) -> Iterator[Location]:
        """All that belongs to changes before `first`."""
        with self._volume.own_cursor() as cursor:
            for mount in self._volume.mounts:
                history = (*mount, STATE_FOLDER, HISTORY)
                for name in _numbered(cursor, history):
                    if int(name) < segment_of(first):
                        yield *history, name
                    elif int(name) == segment_of(first):
                        slots = _numbered(cursor, (*history, name))
                        yield from ((*history, name, slot) for slot in slots if int(slot.partition(".")[0]) < first)

    def forget(self, segment: int) -> None:
        """Only under the ledger's lock, and only when none of the segment's changes is kept."""
        location = _log_of(segment)
        with suppress(FileNotFoundError), self._volume.own_cursor() as cursor:
            os.unlink(LOG, dir_fd=cursor.folder(location[:-1]))


def _take_back(log: File) -> None:
    """For good, before any step is reverted: a line in the log says that its change is whole."""
    try:
        log.truncate(log.size)
        sync_data(log.descriptor)
    except OSError as error:
        raise Unsettled(error) from error


def _log_of(segment: int) -> Location:
    return STATE_FOLDER, HISTORY, str(segment), LOG


def _numbered(cursor: Cursor, folder: Location) -> list[str]:
    try:
        return [name for name in cursor.list(folder).names() if name.partition(".")[0].isdecimal()]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
