"""Reaches things by directory handles, one name at a time, and never through a link.

Whatever another process renames meanwhile, a name is only ever looked up in a folder that was reached this way. That is
the whole of confinement: no caller's path is handed to the kernel. Locations here count from the base.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Self

from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.api import BATCH_ENTRIES, Job, Listing
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.files import PosixInfo
from fsmcp.adapters.filesystem.store.posix.reserved import STATE_FOLDER, TEMPORARY, Reserved, ReservedError

MAX_HANDLES = 32
OWN_LEVELS = 4
"""Down to `.fsmcp/history/<segment>/<slot>`, every name is the server's own, and none above the last is a link."""

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
FILE_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
"""Non-blocking, since a FIFO may have taken the file's place."""


class Cursor:
    """Keeps the handles of the last folder that it visited and of those above, so nearby names cost one system call.

    A caller's cursor has `reserved`. The server's own has `state`, the path that `.fsmcp` then stands for.
    """

    __slots__ = ("_at", "_base", "_handles", "_reserved", "_state", "job")

    def __init__(self, base: int, job: Job, *, reserved: Reserved | None = None, state: str | None = None) -> None:
        self.job = job
        self._base = base
        self._reserved = reserved
        self._state = state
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

    def leave(self, moved: Location) -> None:
        if is_within(self._at, moved):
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

    def at(self, location: Location) -> tuple[int | None, str]:
        """The handle and the name by which a system call reaches it."""
        if self._state and location[0] == STATE_FOLDER and len(location) <= OWN_LEVELS:
            return None, "/".join((self._state, *location[1:]))
        name = _plain(location[-1])
        if self._reserved and self._reserved.hides(location):
            raise ReservedError
        return self.folder(location[:-1]), name

    def _enter(self, parent: int, location: Location, depth: int, create: int | None) -> int:
        reserved, name = self._reserved, _plain(location[depth])
        if reserved and (
            name.startswith(TEMPORARY) or (depth < reserved.depth and reserved.hides(location[: depth + 1]))
        ):
            raise ReservedError
        if self._state and not depth and name == STATE_FOLDER:
            return os.open(self._state, FOLDER_FLAGS)
        try:
            handle = os.open(name, FOLDER_FLAGS, dir_fd=parent)
        except FileNotFoundError:
            if create is None:
                raise
            with suppress(FileExistsError):
                os.mkdir(name, create, dir_fd=parent)
            system.sync(parent)
            handle = os.open(name, FOLDER_FLAGS, dir_fd=parent)
        if reserved and ((status := os.fstat(handle)).st_dev, status.st_ino) in reserved.identities:
            os.close(handle)
            raise ReservedError
        return handle

    def info(self, location: Location) -> PosixInfo | None:
        """Of the link itself, if it is one. None if nothing is there."""
        if not location:
            return PosixInfo(os.fstat(self._base))
        try:
            folder, name = self.at(location)
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if self._reserved and (status.st_dev, status.st_ino) in self._reserved.identities:
            raise ReservedError
        return PosixInfo(status)

    def open(self, location: Location, flags: int = os.O_RDONLY, mode: int = 0o666) -> int:
        folder, name = self.at(location)
        return os.open(name, flags | FILE_FLAGS, mode, dir_fd=folder)

    def link_target(self, location: Location) -> str:
        folder, name = self.at(location)
        try:
            return os.readlink(name, dir_fd=folder)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise OSError(errno.ELOOP, "no longer a link") from None
            raise

    def make_link(self, location: Location, target: str) -> None:
        folder, name = self.at(location)
        os.symlink(target, name, dir_fd=folder)

    def make_folder(self, location: Location, mode: int = 0o777) -> None:
        folder, name = self.at(location)
        os.mkdir(name, mode, dir_fd=folder)

    def unlink(self, location: Location) -> None:
        folder, name = self.at(location)
        os.unlink(name, dir_fd=folder)

    def remove_folder(self, location: Location) -> None:
        folder, name = self.at(location)
        os.rmdir(name, dir_fd=folder)
        self.leave(location)

    def may_write(self, location: Location) -> bool:
        folder, name = self.at(location)
        return os.access(name, os.W_OK, dir_fd=folder)

    def names(self, folder: Location) -> list[str]:
        """Empty if the folder is missing."""
        try:
            return [name for batch in self.batches(folder) for name in batch.names()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def batches(self, folder: Location) -> Iterator[Listing]:
        reserved = self._reserved
        # A handle of its own: a listing moves the position that all copies of a handle share.
        handle = os.open(".", FOLDER_FLAGS, dir_fd=self.folder(folder))
        try:
            with os.scandir(handle) as entries:
                full = True
                while full:
                    self.job.checkpoint()
                    folders, files, others = [], [], []
                    for entry in islice(entries, BATCH_ENTRIES):
                        if entry.is_file(follow_symlinks=False):
                            files.append(entry.name)
                        elif entry.is_dir(follow_symlinks=False):
                            folders.append(entry.name)
                        else:
                            others.append(entry.name)
                    names = folders + files + others
                    full = len(names) == BATCH_ENTRIES
                    batch = Listing(sorted(folders), sorted(files), sorted(others))
                    if reserved and (folder in reserved.parents or TEMPORARY in "".join(names)):
                        batch = batch.without({name for name in names if reserved.hides((*folder, name))})
                    yield batch
        finally:
            os.close(handle)


def _plain(name: str) -> str:
    """Whatever location a cursor is given, it only goes down."""
    if name == ".." or "/" in name:
        raise PermissionError(errno.EACCES, "not a single name")
    return name
