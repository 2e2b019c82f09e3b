"""How the rest of the adapter reads files, whatever holds them. Every failure is a `FileError`."""

import enum
import heapq
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO, NamedTuple, Protocol, Self

from fsmcp.adapters.filesystem.names import Location

BLOCK_BYTES = 1024 * 1024
BATCH_ENTRIES = 8192
MAX_SORTED_BATCHES = 8
BYTES_PER_ENTRY = 32


class Job(Protocol):
    """What long work needs from whoever asked for it. The wrapper's `Call` is one."""

    def checkpoint(self) -> None: ...

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None: ...

    def reserve(self, size: int) -> None: ...

    def will_block(self) -> None: ...

    def commit(self) -> None: ...


class Unattended:
    """Work that nobody waits for, and nothing interrupts."""

    def checkpoint(self) -> None: ...

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None: ...

    def reserve(self, size: int) -> None: ...

    def will_block(self) -> None: ...

    def commit(self) -> None: ...


UNATTENDED = Unattended()


class Kind(enum.StrEnum):
    """What a name can stand for."""

    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    SPECIAL = "special file"


class Info:
    """Facts about one file, folder or link. A store adds those that only it has."""

    __slots__ = ("kind", "modified_ns", "permissions", "size")

    def __init__(self, kind: Kind, size: int, permissions: int, modified_ns: int) -> None:
        self.kind = kind
        self.size = size
        self.permissions = permissions
        self.modified_ns = modified_ns

    @property
    def version(self) -> Hashable:
        """Differs after any change at all."""
        return self

    @property
    def etag(self) -> str:
        """Differs after a change of content, and survives a move."""
        return f"{self.size:x}-{self.modified_ns:x}"

    @property
    def is_shared(self) -> bool:
        """Whether another name has the same bytes, so that changing them in place would change both."""
        return False

    @property
    def created(self) -> float:
        return self.modified_ns / 1e9

    @property
    def accessed(self) -> float:
        return self.modified_ns / 1e9

    def is_same(self, other: "Info") -> bool:
        """Whether both are the same thing, perhaps under two names."""
        return self is other


@dataclass(slots=True)
class Listing:
    """The names in a folder. Each list is sorted."""

    folders: list[str]
    files: list[str]
    others: list[str]
    """Links and special files."""

    def names(self) -> list[str]:
        return sorted(self.folders + self.files + self.others)

    def without(self, names: set[str]) -> "Listing":
        if not names:
            return self
        return Listing(*([n for n in group if n not in names] for group in (self.folders, self.files, self.others)))


class File(ABC):
    """An open file. It never reads past the size that it had when opened, so a growing file is read as of then."""

    __slots__ = ("info", "job", "size")

    def __init__(self, info: Info, job: Job) -> None:
        self.info = info
        self.size = info.size
        self.job = job

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes: ...

    @property
    @abstractmethod
    def descriptor(self) -> int:
        """A local descriptor with just these bytes, to hand to a worker process. It closes with the file."""

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        while offset < self.size:
            block = self.read(offset, BLOCK_BYTES)
            if not block:
                return
            yield block
            offset += len(block)

    def stream(self) -> BinaryIO:
        """For libraries that want a file object. Closing it leaves this file open."""
        return io.BufferedReader(_Reader(self), 64 * 1024)


class _Reader(io.RawIOBase):
    """A `File` as a seekable raw stream."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("a position lies before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        data = self._file.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Prefilter(NamedTuple):
    """Passes the files that begin with one of `starts`, or in which `wanted` finds something of up to `span` bytes."""

    wanted: Callable[[memoryview], bool]
    span: int
    starts: tuple[bytes, ...]


class Tree(ABC):
    """A folder and all that is below it. Holding a tree is the permission: it cannot name anything outside.

    Locations count from its root, and no method follows a link. `store.resolve` turns a caller's path into one.
    """

    job: Job

    @abstractmethod
    def info(self, location: Location) -> Info | None:
        """Of the link itself, if it is one. None if nothing is there."""

    @abstractmethod
    def open(self, location: Location) -> File: ...

    @abstractmethod
    def link_target(self, location: Location) -> str: ...

    @abstractmethod
    def batches(self, folder: Location) -> Iterator[Listing]:
        """A folder's entries a few thousand at a time, so that a huge one need not be held whole. At least one."""

    @abstractmethod
    def identity(self, location: Location) -> str:
        """Tells a thing from any other that had its name, and survives moves. Empty where the store cannot tell.

        Two identities can be compared only if they agree up to their first colon. A restored backup changes that part.
        """

    def holds_nothing(self, folder: Location) -> bool:
        return not any(batch.folders or batch.files or batch.others for batch in self.batches(folder))

    def sizes(self, folder: Location, names: Sequence[str]) -> dict[str, int]:
        found = ((name, self.info((*folder, name))) for name in names)
        return {name: info.size for name, info in found if info}

    def pick(self, folder: Location, names: Sequence[str], prefilter: Prefilter) -> Sequence[str]:
        """Leaves out files that do not pass, where the store can find those more quickly than a caller could."""
        return names

    def list(self, folder: Location) -> Listing:
        batches: list[Listing] = []
        size = 0
        for batch in self.batches(folder):
            if batches:
                size += BATCH_ENTRIES * BYTES_PER_ENTRY + len("".join(batch.folders + batch.files + batch.others))
                self.job.reserve(size)
            batches.append(batch)
        if len(batches) == 1:
            return batches[0]
        groups = zip(*((batch.folders, batch.files, batch.others) for batch in batches), strict=True)
        return Listing(*map(_merged, groups))


def _merged(runs: Sequence[list[str]]) -> list[str]:
    # One sort of a million names would hold up every other thread until it ends, so those are merged in Python.
    return sorted(chain(*runs)) if len(runs) <= MAX_SORTED_BATCHES else [*heapq.merge(*runs)]
