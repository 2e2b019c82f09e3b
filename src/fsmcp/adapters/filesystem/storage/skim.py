"""Reads many small files with the fewest system calls: open, read, close."""

import os
from collections.abc import Iterator, Sequence

from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.storage.cursor import FILE_FLAGS, Cursor
from fsmcp.adapters.filesystem.storage.files import BLOCK_BYTES, BYTES_READ

FILES_PER_CHECKPOINT = 64


class Skimmer:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.buffer = bytearray(BLOCK_BYTES)

    def skim(self, folder: Location, names: Sequence[str]) -> Iterator[tuple[str, memoryview | None]]:
        """Each file's content, good until the next. `None` for a large file, or one that gave an error."""
        buffers, view, total = [self.buffer], memoryview(self.buffer), 0
        for start in range(0, len(names), FILES_PER_CHECKPOINT):
            self._cursor.job.checkpoint()
            handle = self._cursor.folder(folder)
            for name in names[start : start + FILES_PER_CHECKPOINT]:
                try:
                    descriptor = os.open(name, FILE_FLAGS, dir_fd=handle)
                    try:
                        # By position, which fails on a FIFO instead of taking its data.
                        size = os.preadv(descriptor, buffers, 0)
                    finally:
                        os.close(descriptor)
                except OSError:
                    yield name, None
                else:
                    total += size
                    yield name, view[:size] if size < BLOCK_BYTES else None
        BYTES_READ.inc(total)
