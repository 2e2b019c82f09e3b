"""The history on disk: a line of JSON for each change in `log/<segment>`, and what it keeps in `history/<segment>/`."""

import os
from collections.abc import Hashable
from contextlib import AbstractContextManager, suppress

from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.files import close_quietly
from fsmcp.adapters.filesystem.store.posix.volume import STATE, Volume
from fsmcp.adapters.filesystem.store.store import SEGMENT_CHANGES, id_of_line

LOG = "log"
HISTORY = "history"
FOLDER = (*STATE, LOG)

Mutex = AbstractContextManager[None]


class Torn(OSError):
    """A line could not be written, nor taken back."""


def slot(state: Location, change_id: int, name: int | str) -> Location:
    """Where a change keeps one thing."""
    return *state, HISTORY, str(change_id // SEGMENT_CHANGES), f"{change_id}.{name}"


def segment_file(change_id: int) -> Location:
    return *FOLDER, str(change_id // SEGMENT_CHANGES)


class Log:
    """Writers pass the ledger's mutex: appends from several NFS clients at once are not atomic."""

    def __init__(self, volume: Volume) -> None:
        self._volume = volume

    def segments(self) -> dict[int, Hashable]:
        found: dict[int, Hashable] = {}
        with suppress(FileNotFoundError), os.scandir(self._volume.own_path(LOG)) as entries:
            for entry in entries:
                if entry.name.isascii() and entry.name.isdecimal() and entry.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        found[int(entry.name)] = status.st_ino, status.st_size, status.st_mtime_ns
        return found

    def size(self, segment: int) -> int:
        try:
            return os.stat(self._path(segment)).st_size
        except FileNotFoundError:
            return 0

    def read(self, segment: int, offset: int = 0) -> bytes:
        try:
            with open(self._path(segment), "rb", buffering=0) as file:
                file.seek(offset)
                return file.readall()
        except FileNotFoundError:
            return b""

    def last_id(self) -> int:
        for segment in sorted(self.segments(), reverse=True):
            if last := max(map(id_of_line, self.read(segment).split(b"\n"))):
                return last
        return 0

    def append(self, mutex: Mutex, change_id: int, line: bytes) -> None:
        """It is not synced. After any error but `Torn`, the line is not there."""
        with mutex:
            descriptor = os.open(
                self._path(change_id // SEGMENT_CHANGES), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600
            )
            try:
                size = os.lseek(descriptor, 0, os.SEEK_END)
                try:
                    # The line end comes first, so that what a crash left unfinished cannot swallow the line.
                    system.write_all(descriptor, b"\n" + line)
                except OSError as error:
                    try:
                        os.ftruncate(descriptor, size)
                    except OSError:
                        raise Torn(error.errno, error.strerror) from error
                    raise
            finally:
                close_quietly(descriptor)

    def rewrite(self, mutex: Mutex, segment: int, replacements: dict[int, bytes]) -> None:
        """Only one process at a time may. Appends go on meanwhile."""
        with mutex:
            old = self.read(segment)
        lines = [replacements.get(number, line) for line in old.split(b"\n") if (number := id_of_line(line))]
        content = b"".join(b"\n" + line for line in dict.fromkeys(lines) if line)
        path = self._path(segment)
        with mutex:
            if not content and self.size(segment) == len(old):
                os.unlink(path)
                return
        try:
            with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(content)
                file.flush()
                self._volume.sync_open(file.fileno())
                with mutex:
                    if late := self.read(segment, len(old)):
                        file.write(late)
                        file.flush()
                        self._volume.sync_open(file.fileno())
                    os.rename(f"{path}.new", path)
        except OSError:
            with suppress(OSError):
                os.unlink(f"{path}.new")
            raise

    def _path(self, segment: int) -> str:
        return self._volume.own_path(LOG, str(segment))
