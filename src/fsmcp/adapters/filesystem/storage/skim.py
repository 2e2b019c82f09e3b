"""Looks into many files with the fewest system calls: open, read, close."""

import os
from collections.abc import Callable, Sequence

from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.storage.cursor import FILE_FLAGS, Cursor
from fsmcp.adapters.filesystem.storage.files import BYTES_READ

FILES_PER_CHECKPOINT = 128
BUFFER_BYTES = 256 * 1024
"""Small enough to stay in the processor's cache between the read and the scan."""


class Skimmer:
    """Picks the files that begin with one of `starts`, or in which `wanted` finds something of up to `span` bytes."""

    def __init__(
        self, cursor: Cursor, wanted: Callable[[memoryview], bool], *, span: int, starts: tuple[bytes, ...]
    ) -> None:
        self._cursor = cursor
        self._wanted = wanted
        self._step = BUFFER_BYTES - span
        self._starts = starts
        self._buffer = bytearray(BUFFER_BYTES)

    def pick(self, folder: Location, names: Sequence[str]) -> list[str]:
        """A file that gives an error is picked too, for the caller to meet it properly."""
        buffer, wanted, starts = self._buffer, self._wanted, self._starts
        buffers, view, picked, total = [buffer], memoryview(buffer), [], 0
        for first in range(0, len(names), FILES_PER_CHECKPOINT):
            self._cursor.job.checkpoint()
            handle = self._cursor.folder(folder)
            for name in names[first : first + FILES_PER_CHECKPOINT]:
                try:
                    descriptor = os.open(name, FILE_FLAGS, dir_fd=handle)
                    try:
                        # By position, which fails on a FIFO instead of taking its data.
                        total += (size := os.preadv(descriptor, buffers, 0))
                        if (
                            buffer.startswith(starts)
                            or wanted(view[:size])
                            or (size == BUFFER_BYTES and self._later(descriptor))
                        ):
                            picked.append(name)
                    finally:
                        os.close(descriptor)
                except OSError:
                    picked.append(name)
        BYTES_READ.inc(total)
        return picked

    def _later(self, descriptor: int) -> bool:
        offset, size = 0, BUFFER_BYTES
        while size == BUFFER_BYTES:
            self._cursor.job.checkpoint()
            size = os.preadv(descriptor, [self._buffer], offset := offset + self._step)
            BYTES_READ.inc(size)
            if self._wanted(memoryview(self._buffer)[:size]):
                return True
        return False
