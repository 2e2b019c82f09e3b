"""Follows a path through the changes since some point."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import NotFound
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.versions import Edit

BYTES_PER_EDIT = 1024
MAX_SEARCHES = 8
"""The log is searched for each name at the workspace's root. After this many, reading all of it once is quicker."""

_Index = dict[Location, list[tuple[Record, Edit]]]


class Event(NamedTuple):
    """An edit of a path, or of a folder above it."""

    record: Record
    edit: Edit
    rest: Location
    """The path, counted from the edit's own."""


class Timeline:
    """In every method, a path is as it was named just after the change `after`. The log is read only on demand."""

    def __init__(self, history: History, first_id: int) -> None:
        """Nothing will be asked about a change before `first_id`."""
        self._history = history
        self._first_id = first_id
        self._names: set[str] = set()
        self._has_all = False
        self._edits: dict[int, list[Edit]] = {}
        self._edit_count = 0
        self._by_old: _Index = defaultdict(list)
        self._by_new: _Index = defaultdict(list)
        self._by_name: dict[str, list[tuple[Record, Edit]]] = defaultdict(list)

    def events(self, path: Location, after: int) -> Iterator[Event]:
        """What has moved, changed or removed it since. After a removal, it goes on with what came to that name."""
        while event := self._next(self._by_old, path, after):
            yield event
            after = event.record.id
            if event.edit.new:
                path = event.edit.new + event.rest

    def arrivals(self, path: Location, after: int) -> Iterator[Event]:
        """What has put something at that name since, or a folder above it."""
        while event := self._next(self._by_new, path, after):
            yield event
            after = event.record.id

    def inside(self, folder: Location, after: int, until: float) -> list[list[Event]]:
        """The edits within a folder, for each change up to and with `until`, newest first."""
        self._load(folder[0])
        changes: dict[int, list[Event]] = defaultdict(list)
        for record, edit in reversed(self._by_name[folder[0]]):
            if after < record.id <= until and any(is_within(path[:-1], folder) for path in edit.paths):
                changes[record.id].append(Event(record, edit, ()))
        return list(changes.values())

    def edits(self, record: Record) -> list[Edit]:
        """Empty if they are no longer kept."""
        if record.id not in self._edits:
            try:
                edits = [] if record.is_stub else self._history.edits(record)
            except NotFound:
                edits = []
            self._edits[record.id] = edits
            self._edit_count += len(edits)
            self._history.tree.job.reserve(self._edit_count * BYTES_PER_EDIT)
        return self._edits[record.id]

    def _next(self, index: _Index, path: Location, after: int) -> Event | None:
        """Of two edits in one change, the deeper one counts."""
        self._load(path[0])
        first = None
        for depth in range(len(path), 0, -1):
            entries = index.get(path[:depth], [])
            at = bisect_right(entries, after, key=lambda entry: entry[0].id)
            if at < len(entries) and (first is None or entries[at][0].id < first.record.id):
                first = Event(*entries[at], path[depth:])
        return first

    def _load(self, name: str) -> None:
        if self._has_all or name in self._names:
            return
        self._has_all = len(self._names) == MAX_SEARCHES

        def is_wanted(other: str) -> bool:
            return other not in self._names if self._has_all else other == name

        records = list(self._history.mentioning(None if self._has_all else name, self._first_id))
        for record in reversed(records):
            for edit in self.edits(record):
                if edit.old and is_wanted(edit.old[0]):
                    self._by_old[edit.old].append((record, edit))
                if edit.new and is_wanted(edit.new[0]):
                    self._by_new[edit.new].append((record, edit))
                for top in filter(is_wanted, {path[0] for path in edit.paths}):
                    self._by_name[top].append((record, edit))
        self._names.add(name)
