"""A change's pack: one file for all the small things that it keeps, such as new text and lists of members."""

import re

from fsmcp.adapters.filesystem.names import Location, split
from fsmcp.adapters.filesystem.store.overlay import Node
from fsmcp.adapters.filesystem.store.posix.drafts import Drafts
from fsmcp.adapters.filesystem.store.posix.new_file import PosixNewFile
from fsmcp.adapters.filesystem.store.posix.staging import FOLDER

CARRIED_BYTES = 256 * 1024
"""So much of a pack travels in the journal. Past that, syncing the files themselves is no slower."""

_PART = re.compile(r"/(\d+)\+(\d+)/(.*)", re.DOTALL)


class Pack:
    """Held in memory while it is small."""

    def __init__(self, drafts: Drafts) -> None:
        self.size = 0
        self.head = bytearray()
        """Its start, in whole parts."""
        self.is_needed = False
        """It holds more than spare copies, so it must be on disk before the commit."""
        self._drafts = drafts
        self._file: PosixNewFile | None = None

    def has_room(self, size: int) -> bool:
        """Whether so much more would still be in its head."""
        return self._file is None and self.size + size <= CARRIED_BYTES

    def add(self, data: bytes, *, is_needed: bool = True) -> str:
        start = self.size
        if self.has_room(len(data)):
            self.head += data
        else:
            self._open().write(data)
        self.size += len(data)
        self.is_needed |= is_needed
        return part(start, len(data))

    def finish(self) -> Node:
        with self._open() as file:
            return file.finish()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self) -> PosixNewFile:
        if self._file is None:
            self._file = self._drafts.file(self._drafts.site(FOLDER), ("the history",))
            self._file.is_counted = False
            self._file.write(bytes(self.head))
        return self._file


def part(start: int, size: int) -> str:
    """The pack's own reference goes on its end once that is known. No location starts with a slash."""
    return f"/{start}+{size}/"


def parse_reference(reference: str) -> tuple[Location, tuple[int, int] | None]:
    """Where it lies, and if it is part of a pack, its start and size."""
    match = _PART.fullmatch(reference)
    return (split(match[3]), (int(match[1]), int(match[2]))) if match else (split(reference), None)
