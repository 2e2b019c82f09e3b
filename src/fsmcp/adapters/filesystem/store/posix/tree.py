"""A folder of the volume, as a tree to read."""

import os
from collections.abc import Iterator, Sequence

from fsmcp.adapters.filesystem.errors import Denied
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import BATCH_ENTRIES, Kind, Listing, Prefilter, Tree
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.cursor import FILE_FLAGS, Cursor
from fsmcp.adapters.filesystem.store.posix.errors import explain
from fsmcp.adapters.filesystem.store.posix.files import BYTES_READ, PosixFile, PosixInfo
from fsmcp.adapters.filesystem.store.posix.volume import Volume

FILES_PER_CHECKPOINT = 128
BUFFER_BYTES = 256 * 1024
"""Small enough to stay in the processor's cache between the read and the scan."""


class PosixTree(Tree):
    """Every location gets `root` put before it, and a cursor only goes down, so nothing outside can be named."""

    def __init__(self, volume: Volume, cursor: Cursor, root: Location, *, label: Location | None = None) -> None:
        """`label` stands for every location in messages, where those are the server's own."""
        self.volume = volume
        self.cursor = cursor
        self.job = cursor.job
        self.root = root
        self._label = label
        self._buffer: bytearray | None = None

    def info(self, location: Location) -> PosixInfo | None:
        try:
            return self.cursor.info(self.root + location)
        except OSError as error:
            raise explain(error, show(self._label or location)) from error

    def open(self, location: Location) -> PosixFile:
        try:
            return PosixFile(self.cursor.open(self.root + location), self.job, self._label or location)
        except OSError as error:
            raise explain(error, show(self._label or location)) from error

    def link_target(self, location: Location) -> str:
        try:
            return self.cursor.link_target(self.root + location)
        except OSError as error:
            raise explain(error, show(self._label or location)) from error

    def identity(self, location: Location) -> str:
        try:
            identity = system.inode_and_birth(*self.cursor.at(self.root + location))
        except OSError as error:
            raise explain(error, show(self._label or location)) from error
        info = self.info(location) if self.volume.has_overlay else None
        if info and info.kind is Kind.FILE:
            # Moving a file of a lower layer copies it up, which keeps its inode number but not its time of birth.
            identity = identity.partition(".")[0]
        return f"{self.volume.epoch}:{identity}"

    def batches(self, folder: Location) -> Iterator[Listing]:
        try:
            yield from self.cursor.batches(self.root + folder)
        except OSError as error:
            raise explain(error, show(self._label or folder)) from error

    def require_movable(self, folder: Location, info: PosixInfo) -> None:
        if self.volume.reserved.lies_in(self.root + folder, info.inode):
            raise Denied(f"{show(folder)} holds a mount or the server's own state. Name what is inside it.")

    def sizes(self, folder: Location, names: Sequence[str]) -> dict[str, int]:
        sizes = {}
        try:
            for start in range(0, len(names), BATCH_ENTRIES):
                self.job.checkpoint()
                handle = self.cursor.folder(self.root + folder)
                for name in _single(names[start : start + BATCH_ENTRIES]):
                    try:
                        sizes[name] = os.lstat(name, dir_fd=handle).st_size
                    except FileNotFoundError:
                        continue
        except OSError as error:
            raise explain(error, show(self._label or folder)) from error
        return sizes

    def pick(self, folder: Location, names: Sequence[str], prefilter: Prefilter) -> Sequence[str]:
        """With the fewest system calls: open, read, close. A file that gives an error is picked, to be met properly."""
        buffer = self._buffer = self._buffer or bytearray(BUFFER_BYTES)
        buffers, view, (wanted, _, starts) = [buffer], memoryview(buffer), prefilter
        picked, total = [], 0
        for first in range(0, len(names), FILES_PER_CHECKPOINT):
            self.job.checkpoint()
            try:
                handle = self.cursor.folder(self.root + folder)
            except OSError:
                return names
            for name in _single(names[first : first + FILES_PER_CHECKPOINT]):
                try:
                    descriptor = os.open(name, FILE_FLAGS, dir_fd=handle)
                    try:
                        # By position, which fails on a FIFO instead of taking its data.
                        size = os.preadv(descriptor, buffers, 0)
                        total += size
                        if (
                            buffer.startswith(starts)
                            or wanted(view[:size])
                            or (size == BUFFER_BYTES and self._passes_later(descriptor, buffer, prefilter))
                        ):
                            picked.append(name)
                    finally:
                        os.close(descriptor)
                except OSError:
                    picked.append(name)
        BYTES_READ.inc(total)
        return picked

    def _passes_later(self, descriptor: int, buffer: bytearray, prefilter: Prefilter) -> bool:
        offset, size = 0, BUFFER_BYTES
        while size == BUFFER_BYTES:
            self.job.checkpoint()
            offset += BUFFER_BYTES - prefilter.span
            size = os.preadv(descriptor, [buffer], offset)
            BYTES_READ.inc(size)
            if prefilter.wanted(memoryview(buffer)[:size]):
                return True
        return False


def _single(names: Sequence[str]) -> Sequence[str]:
    """These go to the kernel without passing through the cursor."""
    if "/" in "".join(names) or ".." in names:
        raise ValueError("a name is not a single name")
    return names
