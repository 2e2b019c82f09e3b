"""A file that is being staged."""

import io
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from xxhash import xxh3_128

from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import BLOCK_BYTES, File, Kind, Tree
from fsmcp.adapters.filesystem.store.overlay import Node
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.errors import explain
from fsmcp.adapters.filesystem.store.posix.files import (
    BYTES_WRITTEN,
    PosixFile,
    PosixInfo,
    close_quietly,
    set_permissions,
    set_time,
)
from fsmcp.adapters.filesystem.store.transaction import NewFile
from fsmcp.adapters.filesystem.store.versions import Version

COPY_BYTES = 16 * 1024 * 1024


@dataclass(slots=True)
class Tally:
    """The bytes that one transaction has staged, which tell how much room it needs."""

    size: int = 0


class PosixNewFile(NewFile):
    """A staged file, hashed as it is written."""

    def __init__(self, tree: Tree, tally: Tally, location: Location, descriptor: int, label: Location) -> None:
        self.location = location
        self.descriptor = descriptor
        self.size = 0
        self.permissions: int | None = None
        """Those of the file that it replaces."""
        self.is_masked = False
        """Its folder has a default ACL, which no mode that it is given may go beyond."""
        self.is_counted = True
        """Whether it is a caller's file, whose bytes the metrics count."""
        self._tree = tree
        self._tally = tally
        self._label = label
        self._digest: xxh3_128 | None = xxh3_128()

    def close(self) -> None:
        if self.descriptor >= 0:
            close_quietly(self.descriptor)
            self.descriptor = -1

    def write(self, data: bytes) -> None:
        self._tree.job.checkpoint()
        try:
            system.write_all(self.descriptor, data, self.size)
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self.descriptor, self.size)
            raise explain(error, show(self._label), self._tally.size + len(data)) from error
        self._count(len(data))
        if self._digest:
            self._digest.update(data)

    def copy_from(self, original: File, done: int = 0, total: int = 0) -> None:
        """By the kernel where it can, which on XFS and btrfs shares the blocks."""
        job, offset = self._tree.job, 0
        if isinstance(original, PosixFile) and original.size > BLOCK_BYTES and not self.size:
            with suppress(OSError, AttributeError):
                while length := min(COPY_BYTES, original.size - offset):
                    copied = os.copy_file_range(original.descriptor, self.descriptor, length, offset, offset)
                    if not copied:
                        break
                    self._digest, offset = None, offset + copied
                    self._count(copied)
                    job.progress(done + offset, max(done + offset, total), "bytes copied")
        for block in original.blocks(offset):
            self.write(block)
            job.progress(done + self.size, max(done + self.size, total), "bytes copied")

    def stream(self) -> BinaryIO:
        self._digest = None
        return io.BufferedWriter(_Writer(self), 256 * 1024)

    def finish(self, permissions: int | None = None, modified_ns: int | None = None) -> Node:
        permissions = self.permissions if permissions is None else permissions
        try:
            if permissions is not None and self.is_masked:
                born = os.fstat(self.descriptor).st_mode
                permissions &= born | (born & 0o444) >> 2
            if permissions is not None:
                set_permissions(self.descriptor, permissions)
            # The kernel's clock may tick too slowly to tell two quick writes apart, so ours is used.
            set_time(self.descriptor, time.time_ns() if modified_ns is None else modified_ns)
            info = PosixInfo(os.fstat(self.descriptor))
        except OSError as error:
            raise explain(error, show(self._label), self._tally.size) from error
        node = Node(self._tree, self.location, info)
        if self._digest:
            node.version = Version(Kind.FILE, info.size, info.permissions, info.modified_ns, self._digest.hexdigest())
        return node

    def write_at(self, offset: int, data: bytes) -> None:
        try:
            system.write_all(self.descriptor, data, offset)
        except OSError as error:
            raise explain(error, show(self._label), self._tally.size + len(data)) from error
        self._count(max(0, offset + len(data) - self.size))

    def _count(self, size: int) -> None:
        self.size += size
        self._tally.size += size
        if self.is_counted:
            BYTES_WRITTEN.inc(size)


class _Writer(io.RawIOBase):
    """A new file as a seekable raw stream."""

    def __init__(self, file: PosixNewFile) -> None:
        self._file = file
        self._position = 0

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def write(self, data: Any, /) -> int:
        self._file.write_at(self._position, data)
        self._position += len(data)
        return len(data)
