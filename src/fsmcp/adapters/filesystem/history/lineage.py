"""Tells whether what lies at a path is what a change left there, or something else of that name."""

from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.past import identities_differ
from fsmcp.adapters.filesystem.history.timeline import Event, Timeline
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Version, matches


class Lineage:
    """Asks the disk where it can tell, and else the history. `reverted` are the ids of the changes being undone."""

    def __init__(self, history: History, timeline: Timeline, tree: Transaction, reverted: set[int]) -> None:
        self._undone = history.undone_by
        self._timeline = timeline
        self._tree = tree
        self._reverted = reverted

    def later_work(self, path: Location, change: int) -> list[Event]:
        """What has happened to it since, and will still be in effect."""
        return [event for event in self._timeline.events(path, change) if self._stays(event, change)]

    def last_writer(self, path: Location, change: int) -> int | None:
        """The newest later change there that will still be in effect."""
        events = [*self._timeline.events(path, change), *self._timeline.arrivals(path, change)]
        return max((event.record.id for event in events if self._stays(event, change)), default=None)

    def _stays(self, event: Event, change: int) -> bool:
        record = event.record
        if record.id in self._reverted or record.id in self._undone:
            return False
        # An undo of what came later only cancels that.
        return not record.undoes or min(record.undoes) < change

    def was_taken_away(self, path: Location, change: int) -> bool:
        """Whether a later change has moved or removed it, so that anything at its name is another file."""
        return any(event.edit.moved or not event.edit.new for event in self.later_work(path, change))

    def is_moved_thing(self, path: Location, moved_to: Location, version: Version, change: int) -> bool:
        """Whether `path` holds what a move brought to `moved_to`. Later edits are no obstacle: they go with it."""
        present = self._tree.node(path)
        if present is None or present.info.kind is not version.kind:
            return False
        is_equal = matches(version, self._tree, path)
        identity = self._tree.identity(path) if version.identity else ""
        if is_equal and (version.has_whole_digest or (identity and identity == version.identity)):
            return True
        later = [event.edit for event in self.later_work(moved_to, change)]
        if any(edit.moved or not edit.partial for edit in later):
            return False
        if later:
            return self._is_last_version(path, moved_to, change)
        return is_equal and not self._is_impostor(moved_to, version, identity, change)

    def _is_last_version(self, path: Location, moved_to: Location, change: int) -> bool:
        events = [event for event in self._timeline.events(moved_to, change) if event.record.id not in self._reverted]
        versions = (event.edit.after for event in reversed(events))
        return any(version and matches(version, self._tree, path) for version in versions)

    def _is_impostor(self, path: Location, version: Version, identity: str, change: int) -> bool:
        removals = [event for event in self._timeline.events(path, change) if not event.edit.moved]
        if not removals:
            return identities_differ(version.identity, identity)
        # It was removed and brought back, perhaps as a copy. What left must be the same, and so must what came back.
        first = removals[0]
        if first.edit.before and not first.rest and identities_differ(version.identity, first.edit.before.identity):
            return True
        returns = list(self._timeline.arrivals(path, removals[-1].record.id - 1))
        if not returns or returns[-1].rest or returns[-1].edit.after is None:
            return False
        return identities_differ(returns[-1].edit.after.identity, identity)

    def whereabouts(self, path: Location, change: int) -> Location | Version:
        """Where later changes have moved it, or the version that one of them kept when it put an end to it."""
        for _, edit, rest in self.later_work(path, change):
            if edit.new and (edit.moved or edit.partial):
                path = edit.new + rest
            elif edit.before and edit.before.kept and not rest:
                return edit.before
        return path
