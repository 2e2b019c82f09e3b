"""The few primitive steps that every change is made of. Their locations count from the base."""

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

from fsmcp.adapters.filesystem.errors import Conflict
from fsmcp.adapters.filesystem.names import Location, shown, split
from fsmcp.adapters.filesystem.store.api import UNATTENDED, Kind
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.files import (
    BYTES_WRITTEN,
    CONTENT_ATTRIBUTES,
    PosixFile,
    PosixInfo,
    set_permissions,
    set_time,
)
from fsmcp.adapters.filesystem.store.posix.reserved import STATE_FOLDER
from fsmcp.adapters.filesystem.store.posix.volume import Volume

RENAME, REPLACE, MAKE_FOLDER, REMOVE_FOLDER, TAIL = "rename", "replace", "mkdir", "rmdir", "tail"


class Displaced(NamedTuple):
    """What a step expects to take out of the tree."""

    size: int
    """For a folder, how many entries it holds at any depth."""
    modified_ns: int
    digest: str
    is_exact: bool
    """The change was worked out from it, so it must still be just so when it leaves."""


class NewEnd(NamedTuple):
    """A change of a file in place. The old and the new bytes lie side by side in the step's source, from `start`."""

    offset: int
    start: int
    removed: int
    added: int
    modified_ns: int
    digest: str
    """Samples of what lies before `offset`, by which recovery knows the file."""


class Step(NamedTuple):
    """`RENAME` replaces nothing. `REPLACE` puts one file in place of another, which goes to `kept`."""

    action: str
    target: Location
    source: Location = ()
    kept: Location = ()
    displaced: Displaced | None = None
    end: NewEnd | None = None

    def encode(self) -> list[Any]:
        return [self.action, "/".join(self.target), "/".join(self.source), "/".join(self.kept), *self[4:]]

    @classmethod
    def decode(cls, fields: list[Any]) -> Self:
        action, target, source, kept, displaced, end = fields
        return cls(
            action, split(target), split(source), split(kept), displaced and Displaced(*displaced), end and NewEnd(*end)
        )


class Overtaken(OSError):
    """Another program got there between the last check and the step."""

    def __init__(self) -> None:
        super().__init__(errno.EEXIST, "changed by another program")


class Disk:
    """Takes steps, and remembers how to take them back and which folders they touched."""

    def __init__(self, volume: Volume) -> None:
        self.volume = volume
        self.cursor = volume.own_cursor()
        self._other = volume.own_cursor()
        self._inverses: list[Callable[[], object]] = []
        self._touched: list[Location] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cursor.reset()
        self._other.reset()
        self._inverses.clear()

    def take(self, step: Step) -> None:
        if step.action == MAKE_FOLDER:
            self.cursor.make_folder(step.target)
            self._touched.append(step.target)
            self._inverses.append(partial(self.remove_if_empty, step.target))
        elif step.action == REMOVE_FOLDER:
            permissions = os.fstat(self.cursor.folder(step.target)).st_mode & 0o7777
            self._other.leave(step.target)
            self.cursor.remove_folder(step.target)
            self._touched.append(step.target)
            self._inverses.append(partial(self._make_again, step.target, permissions))
        elif step.action == RENAME:
            self.rename(step.source, step.target)
            self._inverses.append(partial(self.rename, step.target, step.source))
            self._check(step.target, step.displaced)
        elif step.end:
            self._replace_end(step.target, step.source, step.end)
        elif self._link(step.target, step.kept):
            # By a link, so that readers never find the name missing.
            self._inverses.append(partial(self.cursor.unlink, step.kept))
            self._check(step.kept, step.displaced)
            self._rename_over(step.source, step.target)
            self._inverses[-1] = partial(self._swap_back, step)
        else:
            self.take(Step(RENAME, step.kept, step.target, displaced=step.displaced))
            self.take(Step(RENAME, step.target, step.source))

    def revert(self) -> None:
        while self._inverses:
            self._inverses.pop()()

    def sync(self) -> None:
        """Puts every step so far on disk."""
        self.volume.sync(self.cursor, dict.fromkeys(location[:-1] for location in self._touched))
        self._touched.clear()

    def rename(self, old: Location, new: Location) -> None:
        self._between(system.rename_new, old, new)
        self._touched.append(old)
        for cursor in (self.cursor, self._other):
            cursor.leave(old)

    def _rename_over(self, old: Location, new: Location) -> None:
        self._between(lambda a, source, b, target: os.rename(source, target, src_dir_fd=a, dst_dir_fd=b), old, new)
        self._touched.append(old)

    def _link(self, old: Location, new: Location) -> bool:
        try:
            self._between(
                lambda a, source, b, target: os.link(source, target, src_dir_fd=a, dst_dir_fd=b, follow_symlinks=False),
                old,
                new,
            )
        except OSError as error:
            if error.errno in system.NO_LINKS:
                return False
            raise
        return True

    def _between(self, call: Callable[[int | None, str, int | None, str], None], old: Location, new: Location) -> None:
        try:
            call(*self._other.at(old), *self.cursor.at(new))
        except FileNotFoundError:
            if STATE_FOLDER not in new[-3:-2] + new[-4:-3] or self.cursor.info(new[:-1]):
                raise
            self.volume.make_state_folder(self.cursor, new[:-1])
            call(*self._other.at(old), *self.cursor.at(new))
        self._touched.append(new)

    def _check(self, location: Location, displaced: Displaced | None) -> None:
        """Only now that it has left can no other program reach it by name."""
        if not (displaced and displaced.is_exact):
            return
        info = self.cursor.info(location)
        if info and info.kind is Kind.FOLDER:
            is_as_expected = bool(displaced.size) or not self.cursor.names(location)
        else:
            is_as_expected = info is not None and (info.size, info.modified_ns) == displaced[:2]
        if not is_as_expected:
            raise Overtaken

    def _swap_back(self, step: Step) -> None:
        if self._link(step.target, step.source):
            self._rename_over(step.kept, step.target)
        else:
            self.rename(step.target, step.source)
            self.rename(step.kept, step.target)

    def _make_again(self, folder: Location, permissions: int) -> None:
        self.cursor.make_folder(folder)
        set_permissions(self.cursor.folder(folder), permissions)

    def remove_if_empty(self, folder: Location) -> None:
        self._other.leave(folder)
        try:
            self.cursor.remove_folder(folder)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise

    def open(self, location: Location, flags: int = os.O_RDONLY) -> PosixFile:
        return PosixFile(self.cursor.open(location, flags), UNATTENDED, location[-1:])

    def read_ends(self, source: Location, end: NewEnd) -> tuple[bytes, bytes]:
        """The bytes to remove and those to add."""
        with self.open(source) as pack:
            return pack.read(end.start, end.removed), pack.read(end.start + end.removed, end.added)

    def _replace_end(self, target: Location, source: Location, end: NewEnd) -> None:
        removed, added = self.read_ends(source, end)
        with self.open(target, os.O_RDWR | os.O_APPEND) as file:
            if file.info.is_shared:
                raise Overtaken
            if not removed:
                self._write_end(target, file, file.size, added, end.modified_ns)
                return
            # Whatever another program appended between the look and the cut would be lost, so none may get in.
            with system.sole_user(file.descriptor) as is_alone:
                if is_alone:
                    self._cut(target, file, end, removed, added)
                    return
        with self.open(target) as file:
            if system.has_writer(file.descriptor):
                raise Conflict(
                    f"Another program has {shown(target[-1])} open for writing, and could lose what it writes "
                    "meanwhile. Nothing was changed. Try again once it has closed the file."
                )
        with self.open(target, os.O_RDWR | os.O_APPEND) as file:
            self._cut(target, file, end, removed, added)

    def _cut(self, target: Location, file: PosixFile, end: NewEnd, removed: bytes, added: bytes) -> None:
        if os.pread(file.descriptor, len(removed) + 1, end.offset) != removed:
            raise Overtaken
        self._write_end(target, file, end.offset, added, end.modified_ns, removed)

    def _write_end(
        self, target: Location, file: PosixFile, offset: int, added: bytes, modified_ns: int, removed: bytes = b""
    ) -> None:
        self._inverses.append(partial(self._restore_end, target, file.info, offset, removed, added))
        if removed:
            os.ftruncate(file.descriptor, offset)
        system.write_all(file.descriptor, added)
        BYTES_WRITTEN.inc(len(added))
        self.finish_in_place(file, offset + len(added), modified_ns)

    def finish_in_place(self, file: PosixFile, size: int, modified_ns: int) -> None:
        for name in set(system.attributes(file.descriptor)).intersection(CONTENT_ATTRIBUTES):
            with suppress(PermissionError):
                os.removexattr(file.descriptor, name)
        if os.fstat(file.descriptor).st_size == size:
            set_time(file.descriptor, modified_ns or time.time_ns())
        self.volume.sync_open(file.descriptor)

    def _restore_end(self, target: Location, first: PosixInfo, offset: int, removed: bytes, added: bytes) -> None:
        with suppress(FileNotFoundError), self.open(target, os.O_RDWR | os.O_APPEND) as file:
            found = file.read(offset, max(len(removed), len(added)) + 1)
            if file.info.is_same(first) and added.startswith(found):
                os.ftruncate(file.descriptor, offset)
                system.write_all(file.descriptor, removed)
                self.finish_in_place(file, first.size, first.modified_ns)
