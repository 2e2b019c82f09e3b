"""The few primitive steps that every change is made of.

A step is taken back by looking at the disk, not at a note of how far it got. So `revert` is right after a failure or a
crash at any point, including a crash during `revert`, and it leaves alone what another program has put there since.
"""

import errno
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.storage.files import Info, Kind
from fsmcp.adapters.filesystem.storage.reserved import STATE_FOLDER
from fsmcp.adapters.filesystem.storage.state import make_state_folder
from fsmcp.adapters.filesystem.storage.volume import Volume

_NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.EMLINK, errno.ENOSYS, errno.EACCES)


class Hands:
    """A cursor for each end of a rename, and the folders that must be synced before the work counts as done."""

    def __init__(self, volume: Volume) -> None:
        self.near = volume.own_cursor()
        self.far = volume.own_cursor()
        self._touched: dict[Location, None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reset()

    def reset(self) -> None:
        self.near.reset()
        self.far.reset()

    def info(self, location: Location | None) -> Info | None:
        try:
            return self.near.info(location) if location else None
        except NotADirectoryError:
            return None

    def touch(self, location: Location) -> None:
        self._touched[location[:-1]] = None

    def rename(self, old: Location, new: Location) -> None:
        os.rename(old[-1], new[-1], src_dir_fd=self.far.folder(old[:-1]), dst_dir_fd=self.near.folder(new[:-1]))
        self.touch(new)
        # A handle follows its folder. Only one that is open below either name can have gone astray.
        self.near.leave(old, new)
        self.far.leave(old, new)

    def link(self, old: Location, new: Location) -> bool:
        """False where the volume or the file's owner allows no hard link."""
        try:
            source, target = self.near.folder(old[:-1]), self.far.folder(new[:-1])
            os.link(old[-1], new[-1], src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
        except OSError as error:
            if error.errno in _NO_LINKS:
                return False
            raise
        self.touch(new)
        return True

    def unlink(self, location: Location) -> None:
        os.unlink(location[-1], dir_fd=self.far.folder(location[:-1]))

    def sync(self) -> None:
        for folder in self._touched:
            with suppress(FileNotFoundError, NotADirectoryError):
                # Each cursor is most likely there already.
                (self.far if STATE_FOLDER in folder else self.near).sync(folder)
        self._touched.clear()


@dataclass(slots=True)
class Step:
    kind: ClassVar[str]

    target: Location
    source: Location | None = None
    """Where what arrives at the target comes from."""
    kept: Location | None = None
    """Where what leaves the target goes."""
    before: str | None = None
    """The target's mark, or `None` for nothing there."""
    after: str | None = None
    inode: int | None = None
    """Of a file that is changed in place, to tell it from another of the same name."""

    def apply(self, hands: Hands) -> None:
        raise NotImplementedError

    def revert(self, hands: Hands) -> None:
        raise NotImplementedError

    @property
    def places(self) -> tuple[Location, ...]:
        """What callers see it change."""
        return (self.target,)

    def to_record(self) -> list[Any]:
        paths = (location and "/".join(location) for location in (self.target, self.source, self.kept))
        return [self.kind, *paths, self.before, self.after, self.inode]

    @staticmethod
    def from_record(record: list[Any]) -> "Step":
        kind, *paths, before, after, inode = record
        target, source, kept = (path and tuple(map(sys.intern, path.split("/"))) for path in paths)
        return _STEPS[kind](target, source, kept, before, after, inode)


class Put(Step):
    """Replaces the target, if there is one, by the source, if there is one."""

    kind = "put"

    def apply(self, hands: Hands) -> None:
        if self.kept:
            make_state_folder(hands.far, self.kept[:-1])
            # By link where one file replaces another, so that readers never find the name missing.
            replaces_file = self.source and not any(is_folder(mark) for mark in (self.before, self.after))
            if not (replaces_file and hands.link(self.target, self.kept)):
                hands.rename(self.target, self.kept)
            hands.touch(self.target)
        elif hands.info(self.target):
            raise FileExistsError(errno.EEXIST, "another program made it first")
        if self.source:
            hands.rename(self.source, self.target)

    def revert(self, hands: Hands) -> None:
        kept, present = hands.info(self.kept), hands.info(self.target)
        arrived = present and present.mark == ("folder" if is_folder(self.after) else self.after)
        if self.source and arrived and (kept or not self.kept) and not hands.info(self.source):
            hands.rename(self.target, self.source)
            hands.touch(self.target)
            present = None
        if self.kept and kept:
            if present is None:
                hands.rename(self.kept, self.target)
            elif present.identity == kept.identity:
                hands.unlink(self.kept)


class Move(Put):
    """A put whose source is one of the caller's own places."""

    kind = "move"

    def apply(self, hands: Hands) -> None:
        super().apply(hands)
        hands.touch(self.places[0])

    @property
    def places(self) -> tuple[Location, ...]:
        return (self.source or (), self.target)


class Resize(Step):
    """Changes a file in place."""

    def correct_time(self, sealed: Info) -> None:
        """The planned time does not hold on another user's file, or on a volume with a coarser clock."""
        self.after = file_mark(parse_mark(self.after)[0], sealed.status.st_mtime_ns)


class Append(Resize):
    """Adds the source's bytes to the target in place, so that it costs no more than those bytes."""

    kind = "append"

    def apply(self, hands: Hands) -> None:
        self.correct_time(_add_tail(hands, self.target, self.source, None, self.after))

    def revert(self, hands: Hands) -> None:
        size, modified = parse_mark(self.before)
        if _is_between(hands.info(self.target), self.before, self.after):
            with hands.near.open(self.target, os.O_WRONLY) as file:
                file.truncate(size)
                file.seal(modified)


class Cut(Resize):
    """Takes an append back, and keeps the bytes."""

    kind = "cut"

    def apply(self, hands: Hands) -> None:
        size, modified = parse_mark(self.after)
        with hands.near.open(self.target, os.O_RDWR) as file:
            if self.kept:
                make_state_folder(hands.far, self.kept[:-1])
                with hands.far.create(self.kept) as tail:
                    for block in file.blocks(size):
                        tail.write(block)
                    tail.seal()
                hands.far.sync(self.kept[:-1])
            file.truncate(size)
            self.correct_time(file.seal(modified))

    def revert(self, hands: Hands) -> None:
        if self.kept and (kept := hands.info(self.kept)):
            size, whole = parse_mark(self.after)[0], parse_mark(self.before)[0]
            # Nothing is cut until the copy is whole.
            if kept.size == whole - size and _is_between(hands.info(self.target), self.before, self.after):
                _add_tail(hands, self.target, self.kept, size, self.before)
            hands.unlink(self.kept)


class MakeParent(Step):
    """A folder that was made only to hold something else."""

    kind = "make-parent"

    def apply(self, hands: Hands) -> None:
        _make_folder(hands, self.target)

    def revert(self, hands: Hands) -> None:
        _remove_if_empty(hands, self.target)

    @property
    def places(self) -> tuple[Location, ...]:
        return ()


class DropParent(MakeParent):
    """Takes such a folder away again, unless something else has come to live in it."""

    kind = "drop-parent"

    def apply(self, hands: Hands) -> None:
        _remove_if_empty(hands, self.target)

    def revert(self, hands: Hands) -> None:
        _make_folder(hands, self.target)


_STEPS: dict[str, type[Step]] = {step.kind: step for step in (Put, Move, Append, Cut, MakeParent, DropParent)}


def is_folder(mark: str | None) -> bool:
    return bool(mark and mark.startswith("folder"))


def file_mark(size: int, modified_ns: int) -> str:
    return f"{Kind.FILE}:{size}:{modified_ns}"


def parse_mark(mark: str | None) -> tuple[int, int]:
    """A file's size and time."""
    _, size, modified = (mark or "").split(":")
    return int(size), int(modified)


def _is_between(present: Info | None, before: str | None, after: str | None) -> bool:
    """Whether a change of size has left any trace. The time counts too, or earlier changes could not be undone."""
    least, most = sorted((parse_mark(before)[0], parse_mark(after)[0]))
    return bool(present and present.kind is Kind.FILE and present.mark != before and least <= present.size <= most)


def _add_tail(hands: Hands, target: Location, tail: Location | None, at: int | None, mark: str | None) -> Info:
    with hands.near.open(target, os.O_WRONLY | os.O_APPEND) as file, hands.far.open(tail or ()) as added:
        if at is not None:
            file.truncate(at)
        for block in added.blocks():
            file.write(block)
        return file.seal(parse_mark(mark)[1])


def _make_folder(hands: Hands, location: Location) -> None:
    with suppress(FileExistsError):
        hands.near.make_folder(location)
    hands.touch(location)


def _remove_if_empty(hands: Hands, location: Location) -> None:
    hands.far.leave(location)
    try:
        os.rmdir(location[-1], dir_fd=hands.near.folder(location[:-1]))
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.ENOTDIR):
            raise
    hands.touch(location)
