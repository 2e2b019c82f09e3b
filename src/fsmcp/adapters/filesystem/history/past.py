"""Finds what a path held at an earlier time, by following it through the changes since."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple, NoReturn

from fsmcp.adapters.filesystem.errors import Conflict, NotFound
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, is_within, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import File, Kind, Tree
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.versions import Edit, Tail, Version, describe, has_content, matches, read_members

BYTES_PER_EDIT = 1024
CLOCK_SLACK_SECONDS = 0.05


class Event(NamedTuple):
    """One edit of one change."""

    record: Record
    edit: Edit


class Stop(NamedTuple):
    """A place where something may lie now: in the history, or with no `kept`, at `path` in the workspace."""

    kept: str
    path: Location
    tails: tuple[Tail, ...]
    """The changes in place since, oldest first."""


class _Timeline:
    """The edits below one name of the workspace's root, oldest first."""

    def __init__(self, events: list[Event]) -> None:
        self.events = events
        self._by_path: tuple[dict[Location, list[Event]], ...] = defaultdict(list), defaultdict(list)
        for event in events:
            for index, path in zip(self._by_path, (event.edit.old, event.edit.new), strict=True):
                if path:
                    index[path].append(event)

    def next(self, path: Location, after: int, *, arriving: bool = False) -> Event | None:
        """The first that takes away the path or a folder above it, or with `arriving`, that puts one there."""
        found = []
        for depth in range(len(path), 0, -1):
            events = self._by_path[arriving].get(path[:depth], [])
            first = bisect_right(events, after, key=lambda event: event.record.id)
            found += events[first : first + 1]
        return min(found, key=lambda event: event.record.id, default=None)


class Past:
    """In every method, a path is as it was named just after the change `after`."""

    def __init__(self, history: History, first_id: int) -> None:
        """Nothing will be asked about a time before `first_id`."""
        self._history = history
        self._first_id = first_id
        self._long: dict[int, list[Edit]] = {}
        self._tree = history.tree
        self._timelines: dict[str, _Timeline] = {}
        self._loaded = 0

    def events(self, path: Location, after: int) -> Iterator[tuple[Event, Location]]:
        """What has happened to it since, each with the rest of its path below the edit's."""
        while event := self._timeline(path).next(path, after):
            rest = path[len(event.edit.old or ()) :]
            yield event, rest
            path, after = (event.edit.new + rest if event.edit.new else path), event.record.id

    def arrivals(self, path: Location, after: int) -> Iterator[Event]:
        while event := self._timeline(path).next(path, after, arriving=True):
            yield event
            after = event.record.id

    def trail(self, path: Location, after: int) -> Iterator[Stop]:
        """It goes on past a removal, since an undo may have brought back the kept content itself."""
        tails: tuple[Tail, ...] = ()
        for (_, edit), rest in self.events(path, after):
            if edit.tail:
                tails += (edit.tail,)
                if edit.after and edit.after.kept:
                    yield Stop(edit.after.kept, path, tails)
            elif edit.before and not edit.moved:
                if edit.before.kept:
                    yield Stop("/".join((edit.before.kept, *rest)), path, tails)
                tails = ()
            path = edit.new + rest if edit.new else path
        yield Stop("", path, tails)

    def open(self, version: Version, path: Location, after: int) -> File | None:
        """A file with just the version's bytes, if any is to be had."""
        first = [Stop(version.kept, path, ())] if version.kept else []
        for stops in (first, [Stop("", path, ())], self.trail(path, after)):
            for stop in stops:
                if file := self._open_as(version, stop):
                    return file
        return None

    def _open_as(self, version: Version, stop: Stop) -> File | None:
        tree, location = self.locate(stop)
        info = tree.info(location) if tree else None
        if not (tree and info and info.kind is Kind.FILE):
            return None
        is_checked = version.has_whole_digest or bool(stop.tails)
        if not (is_checked or (stop.kept and stop.kept == version.kept and info.size == version.size)):
            return tree.open(location) if matches(version, tree, location) else None
        file = self._rewound(tree.open(location), stop.tails)
        # What another program has appended since is cut off.
        file = Piece(file, 0, version.size) if file.size > version.size else file
        if has_content(version, file):
            return file
        file.close()
        return None

    def file_before(self, path: Location, record: Record) -> File:
        """Raises if there was none, or if it cannot be had."""
        after = record.id - 1
        for (later, edit), rest in self.events(path, after):
            self._refuse_newcomer(path, after, later.id, record)
            if edit.before and not rest and edit.before.kind is not Kind.FILE:
                raise Conflict(f"{show(path)} was a {edit.before.kind} before change {record.id}, not a file.")
            if edit.before and not rest:
                self._refuse_newer(path, edit.before.modified_ns, record, later)
                return self.open(edit.before, path, later.id - 1) or _gone(path, record)
            if not edit.moved:
                return self._member_before(path, rest, later, edit, record)
            path, after = (edit.new or ()) + rest, later.id
        self._refuse_newcomer(path, after, float("inf"), record)
        info = self._tree.info(path)
        if info is None or info.kind is not Kind.FILE:
            raise NotFound(f"{show(path)} was not a file before change {record.id}, as far as the history knows.")
        self._refuse_newer(path, info.modified_ns, record, None)
        return self._tree.open(path)

    def _member_before(self, path: Location, rest: Location, later: Record, edit: Edit, record: Record) -> File:
        assert edit.before
        member = next((version for inner, version in self.listed(edit.before) if inner == rest), None)
        if member is None or member.kind is not Kind.FILE:
            raise NotFound(f"{show(path)} was not a file before change {record.id}.")
        self._refuse_newer(path, member.modified_ns, record, later)
        return self.open(member, path, later.id - 1) or _gone(path, record)

    def _refuse_newcomer(self, path: Location, after: int, before: float, record: Record) -> None:
        first = next(self.arrivals(path, after), None)
        if first and first.record.id < before:
            raise NotFound(
                f"{show(path)} did not exist before change {record.id}: change {first.record.id} brought it."
            )

    def _refuse_newer(self, path: Location, modified_ns: int, record: Record, later: Record | None) -> None:
        if (later is None or later.id != record.id) and modified_ns / 1e9 > record.time + CLOCK_SLACK_SECONDS:
            raise NotFound(
                f"Another program has written {show(path)} since change {record.id}, which did not touch it, so the "
                "history does not have it as it was then. list_changes with that path shows the versions that it has."
            )

    def listed(self, folder: Version) -> Iterator[tuple[Location, Version]]:
        """The members that the history has noted of a folder that was made or removed."""
        if folder.members:
            kept = self._tree.kept(folder.members)
            if kept is None:
                raise NotFound("The list of what a folder held is no longer kept.")
            yield from read_members(kept.open(()))
        elif folder.digest and (kept := self._tree.kept(folder.kept)):
            # Format 1 noted only a digest of them.
            yield from ((path, describe(kept, path, info, -1)) for path, info in walk.entries(kept, (), []) if path)

    def members(self, folder: Location, after: int, most: int) -> dict[Location, Kind] | None:
        """All that a folder held, worked back from where it is now. None if that is too much, or is not known."""
        timeline = self._timeline(folder)
        end = timeline.next(folder, after)
        inner = [e for e in timeline.events if after < e.record.id and (end is None or e.record.id <= end.record.id)]
        if end and end.edit.moved and end.edit.new:
            later_name = end.edit.new + folder[len(end.edit.old or ()) :]
            found = self.members(later_name, end.record.id, most)
            _forget(found or {}, later_name, [edit.new for edit in self._edits(end.record)])
        else:
            found = self._walk(next(self.trail(folder, after)), most)
        if found is None:
            return None
        for _, events in groupby(reversed(inner), lambda event: event.record.id):
            records, edits = zip(*events, strict=True)
            if end is None or records[0].id != end.record.id:
                _forget(found, folder, [edit.new for edit in edits])
            for edit in edits:
                if edit.old and edit.before and is_within(edit.old[:-1], folder):
                    held = self._held(edit, records[0].id, most)
                    if held is None:
                        return None
                    found |= {edit.old[len(folder) :] + path: kind for path, kind in held.items()}
        return found

    def _held(self, edit: Edit, change_id: int, most: int) -> dict[Location, Kind] | None:
        assert edit.before
        if edit.before.kind is Kind.FOLDER and edit.moved and edit.new:
            return self.members(edit.new, change_id, most)
        return {(): edit.before.kind} | {path: version.kind for path, version in self.listed(edit.before)}

    def _walk(self, stop: Stop, most: int) -> dict[Location, Kind] | None:
        tree, top = self.locate(stop)
        entries = islice(walk.entries(tree, top, []), most + 1) if tree else ()
        found = {location[len(top) :]: info.kind for location, info in entries}
        return found if 0 < len(found) <= most else None

    def locate(self, stop: Stop) -> tuple[Tree | None, Location]:
        return (self._tree.kept(stop.kept), ()) if stop.kept else (self._tree, stop.path)

    def read(self, reference: str) -> bytes:
        if not reference:
            return b""
        kept = self._tree.kept(reference)
        if kept is None:
            raise NotFound("The bytes that a change added to a file, or cut from it, are no longer kept.")
        with kept.open(()) as file:
            self._tree.job.reserve(2 * file.size)
            return file.read(0, file.size)

    def _rewound(self, file: File, tails: tuple[Tail, ...]) -> File:
        length, end = file.size, b""
        try:
            for tail in reversed(tails):
                end = end[: max(0, tail.offset - length)] + self.read(tail.removed)
                length = min(length, tail.offset)
        except BaseException:
            file.close()
            raise
        return Piece(file, 0, length, end) if tails else file

    def _timeline(self, path: Location) -> _Timeline:
        name = path[0] if path else ""
        timeline = self._timelines.get(name)
        if timeline is None:
            events = []
            for record in self._history.mentioning(name, self._first_id):
                edits = self._edits(record)
                events += [Event(record, e) for e in edits if any(other[0] == name for other in e.paths)]
                self._tree.job.reserve((self._loaded + len(events)) * BYTES_PER_EDIT)
            self._loaded += len(events)
            timeline = self._timelines[name] = _Timeline(events[::-1])
        return timeline

    def _edits(self, record: Record) -> list[Edit]:
        if record.more and record.id in self._long:
            return self._long[record.id]
        try:
            edits = [] if record.is_stub else self._history.edits(record)
        except NotFound:
            edits = []
        if record.more:
            self._long[record.id] = edits
            self._loaded += len(edits)
        return edits


def _forget(members: dict[Location, Kind], folder: Location, arrivals: list[Location | None]) -> None:
    for arrival in arrivals:
        if arrival and is_within(arrival[:-1], folder):
            name = arrival[len(folder) :]
            if members.pop(name, None) is Kind.FOLDER:
                for path in [path for path in members if is_within(path, name)]:
                    del members[path]


def _gone(path: Location, record: Record) -> NoReturn:
    raise NotFound(
        f"What {show(path)} held before change {record.id} is no longer kept: another program has changed it in place."
    )
