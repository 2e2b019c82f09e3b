"""Files that are made of parts of other files, such as a log as it was before an append."""

import os
import tempfile
from collections.abc import Hashable
from typing import BinaryIO

from fsmcp.adapters.filesystem.store.api import File, Info, Kind


class _PieceInfo(Info):
    """Facts about a piece. Its version follows from that of the whole."""

    __slots__ = ("_version",)

    def __init__(self, whole: Info, start: int, length: int, tail: bytes) -> None:
        super().__init__(Kind.FILE, length + len(tail), whole.permissions, whole.modified_ns)
        self._version = (whole.version, start, length, hash(tail))

    @property
    def version(self) -> Hashable:
        return self._version


class Piece(File):
    """`length` bytes of another file from `start`, followed by `tail`. Closing it closes the other file."""

    __slots__ = ("_copy", "_length", "_start", "_tail", "_whole")

    def __init__(self, whole: File, start: int, length: int, tail: bytes = b"") -> None:
        super().__init__(_PieceInfo(whole.info, start, length, tail), whole.job)
        self._whole = whole
        self._start = start
        self._length = length
        self._tail = tail
        self._copy: BinaryIO | None = None

    def close(self) -> None:
        self._whole.close()
        if self._copy:
            self._copy.close()

    def read(self, offset: int, length: int) -> bytes:
        end = offset + length
        data = self._whole.read(self._start + offset, min(end, self._length) - offset) if offset < self._length else b""
        if self._tail and end > self._length:
            return data + self._tail[max(0, offset - self._length) : end - self._length]
        return data

    @property
    def descriptor(self) -> int:
        if self._copy is None:
            # In memory where that can be done, since a container may have no folder for temporary files.
            in_memory = hasattr(os, "memfd_create")
            self._copy = os.fdopen(os.memfd_create("piece"), "w+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
            self._copy.writelines(self.blocks())
            self._copy.seek(0)
        return self._copy.fileno()
