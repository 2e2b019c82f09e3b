"""Reaches things by directory handles, one name at a time, and never through a link.

Whatever another process renames meanwhile, a name is only ever looked up in a folder that was reached this way. That is
the whole of confinement: no path string is handed to the kernel.
"""

import errno
import heapq
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Self

from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.storage.files import File, Info
from fsmcp.adapters.filesystem.storage.job import Job
from fsmcp.adapters.filesystem.storage.reserved import Reserved, ReservedError

MAX_HANDLES = 32
SCAN_BATCH = 8192
MAX_SORTED_BATCHES = 8
BYTES_PER_ENTRY = 32

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
FILE_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
"""Non-blocking, since a FIFO may have taken the file's place."""


@dataclass(slots=True)
class Listing:
    """Each list is sorted."""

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


class Cursor:
    """Keeps the handles of the last folder that it visited and of those above, so nearby names cost one system call."""

    __slots__ = ("_at", "_base", "_handles", "_reserved", "job")

    def __init__(self, base: int, job: Job, reserved: Reserved | None) -> None:
        self.job = job
        self._base = base
        self._reserved = reserved
        self._at: Location = ()
        self._handles: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reset()

    def reset(self) -> None:
        """Close every handle. Needed after a folder has moved, since its handle moves with it."""
        self._at = ()
        while self._handles:
            os.close(self._handles.pop())

    def leave(self, *moved: Location) -> None:
        if any(is_within(self._at, location) for location in moved):
            self.reset()

    def folder(self, location: Location, *, create: int | None = None) -> int:
        """A handle that is good until the cursor moves. `create` is the mode for folders that are missing."""
        while location[: len(self._at)] != self._at:
            os.close(self._handles.pop())
            self._at = self._at[:-1] if self._handles else ()
        handle = self._handles[-1] if self._handles else self._base
        depth = len(self._at)
        try:
            while depth < len(location):
                handle = self._enter(handle, location, depth, create)
                depth += 1
                self._handles.append(handle)
                if len(self._handles) > MAX_HANDLES:
                    os.close(self._handles.pop(0))
                    self.job.checkpoint()
        finally:
            self._at = location[:depth]
        return handle

    def _enter(self, parent: int, location: Location, depth: int, create: int | None) -> int:
        reserved, name = self._reserved, location[depth]
        if reserved and depth < reserved.depth and reserved.hides(location[: depth + 1]):
            raise ReservedError
        try:
            handle = os.open(name, _FOLDER_FLAGS, dir_fd=parent)
        except FileNotFoundError:
            if create is None:
                raise
            with suppress(FileExistsError):
                os.mkdir(name, create, dir_fd=parent)
            os.fsync(parent)
            handle = os.open(name, _FOLDER_FLAGS, dir_fd=parent)
        if reserved and ((status := os.fstat(handle)).st_dev, status.st_ino) in reserved.identities:
            os.close(handle)
            raise ReservedError
        return handle

    def info(self, location: Location) -> Info | None:
        """Of the link itself, if it is one. `None` if nothing is there."""
        if not location:
            return Info(os.fstat(self._base))
        reserved = self._reserved
        if reserved and reserved.hides(location):
            raise ReservedError
        try:
            info = Info(os.stat(location[-1], dir_fd=self.folder(location[:-1]), follow_symlinks=False))
        except FileNotFoundError:
            return None
        if reserved and info.identity in reserved.identities:
            raise ReservedError
        return info

    def sizes(self, folder: Location, names: Sequence[str]) -> dict[str, int]:
        sizes = {}
        for start in range(0, len(names), SCAN_BATCH):
            self.job.checkpoint()
            handle = self.folder(folder)
            for name in names[start : start + SCAN_BATCH]:
                try:
                    sizes[name] = os.lstat(name, dir_fd=handle).st_size
                except FileNotFoundError:
                    continue
        return sizes

    def open(self, location: Location, flags: int = os.O_RDONLY, mode: int = 0o666) -> File:
        if self._reserved and self._reserved.hides(location):
            raise ReservedError
        return File(os.open(location[-1], flags | FILE_FLAGS, mode, dir_fd=self.folder(location[:-1])), self.job)

    def create(self, location: Location) -> File:
        return self.open(location, os.O_RDWR | os.O_CREAT | os.O_EXCL)

    def link_target(self, location: Location) -> str:
        try:
            return os.readlink(location[-1], dir_fd=self.folder(location[:-1]))
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise OSError(errno.ELOOP, "no longer a link") from None
            raise

    def make_link(self, location: Location, target: str) -> None:
        os.symlink(target, location[-1], dir_fd=self.folder(location[:-1]))

    def make_folder(self, location: Location, permissions: int | None = None) -> None:
        """The server keeps every right to its own folders, or it could not fill, move or remove them."""
        os.mkdir(location[-1], dir_fd=self.folder(location[:-1]))
        if permissions is not None:
            with suppress(PermissionError):
                os.fchmod(self.folder(location), permissions | stat.S_IRWXU)

    def may_write(self, location: Location) -> bool:
        return os.access(location[-1], os.W_OK, dir_fd=self.folder(location[:-1]))

    def sync(self, folder: Location) -> None:
        os.fsync(self.folder(folder))

    def batches(self, folder: Location) -> Iterator[Listing]:
        """A folder's entries a few thousand at a time, so that a huge one need not be held whole."""
        reserved = self._reserved if self._reserved and folder in self._reserved.parents else None
        # A handle of its own: a listing moves the position that all copies of a handle share.
        handle = os.open(".", _FOLDER_FLAGS, dir_fd=self.folder(folder))
        try:
            with os.scandir(handle) as entries:
                full = True
                while full:
                    self.job.checkpoint()
                    folders, files, others = [], [], []
                    for entry in islice(entries, SCAN_BATCH):
                        if entry.is_file(follow_symlinks=False):
                            files.append(entry.name)
                        elif entry.is_dir(follow_symlinks=False):
                            folders.append(entry.name)
                        else:
                            others.append(entry.name)
                    full = len(folders) + len(files) + len(others) == SCAN_BATCH
                    batch = Listing(sorted(folders), sorted(files), sorted(others))
                    if reserved:
                        batch = batch.without({name for name in batch.names() if reserved.hides((*folder, name))})
                    yield batch
        finally:
            os.close(handle)

    def list(self, folder: Location) -> Listing:
        batches: list[Listing] = []
        size = 0
        for batch in self.batches(folder):
            if batches:
                size += SCAN_BATCH * BYTES_PER_ENTRY + len("".join(batch.folders + batch.files + batch.others))
                self.job.reserve(size)
            batches.append(batch)
        if len(batches) == 1:
            return batches[0]
        groups = zip(*((batch.folders, batch.files, batch.others) for batch in batches), strict=True)
        return Listing(*map(_merged, groups))


def _merged(runs: Sequence[list[str]]) -> list[str]:
    # One sort of a million names would hold up every other thread until it ends, so those are merged in Python.
    return sorted(chain(*runs)) if len(runs) <= MAX_SORTED_BATCHES else [*heapq.merge(*runs)]
