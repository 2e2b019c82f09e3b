"""Works out what a folder held when it was moved. A move records no members, so that it costs the same at any size."""

import math
from itertools import islice

from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.history.timeline import Event
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Kind, Tree

MAX_MEMBERS = 5000

Members = dict[Location, Kind]
"""Counted from the folder, which is among them as `()`."""


class FormerMembers:
    """Starts from what a folder holds now, and takes back each change since."""

    def __init__(self, past: Past) -> None:
        self._past = past
        self._timeline = past.timeline
        self._known: dict[tuple[Location, int], Members | None] = {}

    def of(self, folder: Location, after: int) -> Members | None:
        """Just after that change. None if they are too many, or cannot be known."""
        stays: list[tuple[Location, int, Event | None]] = []
        while (folder, after) not in self._known:
            end = next(self._timeline.events(folder, after), None)
            stays.append((folder, after, end))
            if not (end and end.edit.moved and end.edit.new):
                tree, top = self._past.locate(next(self._past.copies(folder, after)))
                members = members_of(tree, top) if tree else None
                break
            folder, after = end.edit.new + end.rest, end.record.id
        else:
            members = self._known[folder, after]
        for stay in reversed(stays):
            if members is not None:
                members = self._rewound(dict(members), *stay)
            self._known[stay[:2]] = members
        return members

    def _rewound(self, members: Members, folder: Location, after: int, end: Event | None) -> Members | None:
        """From when `end` took the folder away from this name, back to the change `after`."""
        if end and end.edit.moved and end.edit.new:
            for edit in self._timeline.edits(end.record):
                _forget(members, end.edit.new + end.rest, edit.new)
        for events in self._timeline.inside(folder, after, end.record.id if end else math.inf):
            if end is None or events[0].record.id != end.record.id:
                for event in events:
                    _forget(members, folder, event.edit.new)
            for event in events:
                old = event.edit.old
                if not (old and is_within(old[:-1], folder)):
                    continue
                taken = self._taken_by(event)
                if taken is None:
                    return None
                members.update((old[len(folder) :] + path, kind) for path, kind in taken.items())
        return members

    def _taken_by(self, event: Event) -> Members | None:
        record, edit, _ = event
        if edit.before is None:
            return {}
        if not (edit.before.kind is Kind.FOLDER and edit.moved and edit.new):
            return {(): edit.before.kind} | {path: member.kind for path, member in self._past.listed(edit.before)}
        members = self.of(edit.new, record.id)
        if members is not None:
            members = dict(members)
            for other in self._timeline.edits(record):
                _forget(members, edit.new, other.new)
        return members


def members_of(tree: Tree, top: Location) -> Members | None:
    """None if nothing is there, or too much."""
    entries = islice(walk.entries(tree, top, []), MAX_MEMBERS + 1)
    members = {location[len(top) :]: info.kind for location, info in entries}
    return members if 0 < len(members) <= MAX_MEMBERS else None


def _forget(members: Members, folder: Location, arrival: Location | None) -> None:
    if not (arrival and is_within(arrival[:-1], folder)):
        return
    name = arrival[len(folder) :]
    if members.pop(name, None) is Kind.FOLDER:
        for path in [path for path in members if is_within(path, name)]:
            del members[path]
