"""Finds the bytes that a file had at an earlier time: in the history, or still in the workspace."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import Conflict, NotFound
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.history.timeline import Event, Timeline
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import File, Kind, Tree
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.versions import Tail, Version, describe, has_content, matches, read_members

CLOCK_SLACK_SECONDS = 0.05


class Copy(NamedTuple):
    """A place where something may lie now: in the history, or with no `kept`, at `path` in the workspace."""

    kept: str
    path: Location = ()
    tails: tuple[Tail, ...] = ()
    """The changes that have been made to its end since, oldest first."""


class Past:
    """In every method, a path is as it was named just after the change `after`."""

    def __init__(self, history: History, first_id: int) -> None:
        """Nothing will be asked about a change before `first_id`."""
        self.timeline = Timeline(history, first_id)
        self._history = history
        self._tree = history.tree

    def copies(self, path: Location, after: int) -> Iterator[Copy]:
        """It goes on past a removal, since an undo may have brought back the kept content itself."""
        tails: tuple[Tail, ...] = ()
        for _, edit, rest in self.timeline.events(path, after):
            if edit.tail:
                tails += (edit.tail,)
                if edit.after and edit.after.kept:
                    yield Copy(edit.after.kept, tails=tails)
            elif edit.before and not edit.moved:
                if edit.before.kept:
                    yield Copy(kept_member(edit.before, rest), tails=tails)
                tails = ()
            if edit.new:
                path = edit.new + rest
        yield Copy("", path, tails)

    def returned_copies(self, version: Version, path: Location, after: int) -> Iterator[Copy]:
        """Where a kept copy may lie now that an undo has moved out of the history, to its own name or another."""
        for event in self.timeline.arrivals(path, after):
            if event.record.is_undo:
                yield from self.copies(path, event.record.id)
        for undo in self._history.undos:
            for edit in self.timeline.edits(undo) if undo.id > after else ():
                if edit.new and edit.after and not edit.moved and _may_be(edit.after, version):
                    yield from self.copies(edit.new, undo.id)

    def locate(self, copy: Copy) -> tuple[Tree | None, Location]:
        return (self._tree.kept(copy.kept), ()) if copy.kept else (self._tree, copy.path)

    def open(self, version: Version, path: Location, after: int) -> File | None:
        """A file with just the version's bytes, if any is to be had."""
        for copy in self._candidates(version, path, after):
            file = self._open_as(version, copy)
            if file:
                return file
        return None

    def _candidates(self, version: Version, path: Location, after: int) -> Iterator[Copy]:
        """Those that need no search of the log come first."""
        if version.kept:
            yield Copy(version.kept)
        if version.has_whole_digest:
            yield Copy("", path)
        yield from self.copies(path, after)
        yield from self.returned_copies(version, path, after)

    def _open_as(self, version: Version, copy: Copy) -> File | None:
        tree, location = self.locate(copy)
        info = tree.info(location) if tree else None
        if tree is None or info is None or info.kind is not Kind.FILE:
            return None
        if not (version.has_whole_digest or copy.tails):
            return tree.open(location) if matches(version, tree, location) else None
        length, end = self._rewind(info.size, copy.tails)
        file = tree.open(location)
        if copy.tails:
            file = Piece(file, 0, length, end)
        if file.size > version.size:
            # Another program may have appended to it.
            file = Piece(file, 0, version.size)
        if has_content(version, file):
            return file
        file.close()
        return None

    def _rewind(self, length: int, tails: tuple[Tail, ...]) -> tuple[int, bytes]:
        """How much of a file was there before these changes of its end, and what followed that."""
        end = b""
        for tail in reversed(tails):
            end = end[: max(0, tail.offset - length)] + self.read(tail.removed)
            length = min(length, tail.offset)
        return length, end

    def read(self, reference: str) -> bytes:
        """One part of a `Tail`."""
        if not reference:
            return b""
        kept = self._tree.kept(reference)
        if kept is None:
            raise NotFound("The bytes that a change added to a file, or cut from it, are no longer kept.")
        with kept.open(()) as file:
            self._tree.job.reserve(2 * file.size)
            return file.read(0, file.size)

    def listed(self, folder: Version) -> Iterator[tuple[Location, Version]]:
        """The members of a folder that a change made or removed, each folder before its content."""
        if folder.members:
            kept = self._tree.kept(folder.members)
            if kept is None:
                raise NotFound("The list of what a folder held is no longer kept.")
            for path, member in read_members(kept.open(())):
                yield path, replace(member, kept=kept_member(folder, path))
        elif folder.digest and folder.kept:
            # Format 1 noted only a digest of them.
            kept = self._tree.kept(folder.kept)
            for path, info in walk.entries(kept, (), []) if kept else ():
                if kept and path:
                    yield path, replace(describe(kept, path, info, -1), kept=kept_member(folder, path))

    def file_before(self, path: Location, record: Record) -> File:
        """The file that had this name just before the change, or if none had, the one that was then moved to it."""
        name = path
        if self.newcomer(path, record.id - 1):
            path = self._former_name(path, record)
        for event in self.timeline.events(path, record.id - 1):
            if not (event.edit.moved and event.edit.new and event.rest):
                return self._file_at(event, path, name, record)
            # A folder above it was moved. The file was in it, unless it came with that change or a later one.
            path = event.edit.new + event.rest
            arrival = next(self.timeline.arrivals(path, event.record.id - 1), event)
            if arrival.edit is not event.edit or self.newcomer(path, event.record.id):
                raise _no_file(name, record)
        info = self._tree.info(path)
        if info is None or info.kind is not Kind.FILE:
            raise _no_file(name, record)
        _refuse_if_newer(name, info.modified_ns, record)
        return self._tree.open(path)

    def _former_name(self, name: Location, record: Record) -> Location:
        """Traces the latest thing to have this name back to just before the change."""
        path = name
        arrivals = list(self.timeline.arrivals(path, record.id - 1))
        while arrivals:
            latest, edit, rest = arrivals[-1]
            if not edit.old:
                raise NotFound(f"{show(name)} did not exist before change {record.id}: change {latest.id} made it.")
            path = edit.old + rest
            arrivals = [event for event in self.timeline.arrivals(path, record.id - 1) if event.record.id < latest.id]
        return path

    def newcomer(self, path: Location, after: int) -> Event | None:
        """The next arrival at this name, if it shows that the name was free."""
        arrival = next(self.timeline.arrivals(path, after), None)
        departure = next(self.timeline.events(path, after), None)
        if arrival and departure and departure.record.id <= arrival.record.id:
            return None
        return arrival

    def _file_at(self, event: Event, path: Location, name: Location, record: Record) -> File:
        """As `event` found it, which was the first to touch it."""
        version = event.edit.before
        if version and event.rest:
            version = next((member for inner, member in self.listed(version) if inner == event.rest), None)
        if version is None:
            raise _no_file(name, record)
        if version.kind is not Kind.FILE:
            raise Conflict(f"{show(name)} was a {version.kind} before change {record.id}, not a file.")
        if event.record.id != record.id:
            _refuse_if_newer(name, version.modified_ns, record)
        file = self.open(version, path, event.record.id - 1)
        if file is None:
            cause = event.record.lost or "another program has changed it in place"
            raise NotFound(f"What {show(name)} held before change {record.id} is no longer kept: {cause}.")
        return file


def kept_member(folder: Version, path: Location) -> str:
    """The reference to something inside a kept folder. Empty if the folder is not kept."""
    return "/".join((folder.kept, *path)) if folder.kept else ""


def identities_differ(one: str, other: str) -> bool:
    """Those from before and after a backup was restored cannot be compared."""
    return bool(one and other) and one != other and one.partition(":")[0] == other.partition(":")[0]


def _may_be(one: Version, other: Version) -> bool:
    is_alike = one.kind is other.kind and one.size == other.size
    return is_alike and not identities_differ(one.identity, other.identity)


def _no_file(path: Location, record: Record) -> NotFound:
    return NotFound(
        f"{show(path)} was not a file before change {record.id}, as far as the history knows. "
        f"list_changes with id {record.id} shows that change's paths."
    )


def _refuse_if_newer(path: Location, modified_ns: int, record: Record) -> None:
    # A time that has not come yet was set by hand, and tells nothing.
    if record.time < modified_ns / 1e9 - CLOCK_SLACK_SECONDS < time.time():
        raise NotFound(
            f"Another program has written {show(path)} since change {record.id}, which did not touch it, so the "
            "history does not have it as it was then. list_changes with that path shows the versions that it has."
        )
