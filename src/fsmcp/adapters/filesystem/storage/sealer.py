"""Puts many new files on disk together, which takes a third of the time of one after another."""

import os
from contextlib import suppress

from fsmcp.adapters.filesystem.storage.files import File

BATCH_FILES = 32


class Sealer:
    def __init__(self) -> None:
        self._descriptors: list[int] = []

    def add(self, file: File, modified_ns: int | None = None) -> None:
        """The file may be closed now, but is on disk only after `flush`."""
        file.stamp(modified_ns)
        self._descriptors.append(os.dup(file.descriptor))
        if len(self._descriptors) == BATCH_FILES:
            self.flush()

    def flush(self) -> None:
        try:
            if len(self._descriptors) > 1 and hasattr(os, "posix_fadvise"):
                # On Linux this starts the writing without waiting for it, so the syncs wait side by side.
                for descriptor in self._descriptors:
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            for descriptor in self._descriptors:
                os.fsync(descriptor)
        finally:
            self.close()

    def close(self) -> None:
        while self._descriptors:
            with suppress(OSError):
                os.close(self._descriptors.pop())
