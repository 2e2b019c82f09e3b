"""Plans the change that reverts earlier ones. It gives back the exact bytes, keeps later work, or names a collision."""

from collections.abc import Collection, Sequence

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.history import only
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.history.reverting import Reverter
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, Version


class Undo:
    """Reverts changes in a transaction, newest first. Each meets the tree as the newer ones have left it."""

    def __init__(self, history: History, transaction: Transaction, records: list[Record], *, force: bool) -> None:
        self._history = history
        self._tree = transaction
        self._past = Past(history, records[-1].id)
        self.reverter = Reverter(history, self._past, transaction, records, force=force)
        self.records = records
        """Those of which it reverts anything."""
        self.is_whole = True
        """Whether it reverts all of each."""

    def plan(self, exactly: Collection[int] = ()) -> None:
        """The changes with the ids `exactly` must meet just what they left."""
        for record in self.records:
            if record.lost:
                raise FileError(
                    f"Change {record.id} cannot be undone: {record.lost}. Other changes can be, by id, or by naming "
                    "their paths in only."
                )
        for record in self.records:
            self._tree.job.checkpoint()
            self.reverter.revert(record.id, self._history.edits(record), is_strict=record.id in exactly)
        self.reverter.raise_collisions()

    def plan_only(self, paths: Sequence[Location]) -> None:
        changes = [[] if record.lost and record.more else self._history.edits(record) for record in self.records]
        staying, touched = only.StayingMoves(), []
        self.reverter.present_name = staying.now
        for record, edits, parts in zip(self.records, changes, only.narrow(paths, changes), strict=True):
            self._tree.job.checkpoint()
            chosen = [edit for part in parts for edit in self._edits_of(part, record, staying)]
            self.reverter.revert(record.id, chosen)
            staying.add(edits, parts)
            if any(not edit.implied for edit in chosen):
                touched.append(record)
                whole = [part for part in parts if not (part.members or part.edit.implied)]
                self.is_whole &= len(whole) == sum(not edit.implied for edit in edits)
        self.reverter.raise_collisions()
        if not touched:
            raise only.untouched(paths)
        self.records = touched

    def _edits_of(self, part: only.Part, record: Record, staying: only.StayingMoves) -> list[Edit]:
        """What an edit of a whole folder did to some of its members."""
        edit, members = part
        folder = edit.after or edit.before
        if not members or folder is None:
            return [edit]
        if edit.moved and edit.old and edit.new:
            edits = []
            for inner in members:
                info = self._tree.info(staying.now(edit.new + inner))
                if info and not self._came_later(edit.new + inner, record):
                    version = Version(info.kind, info.size, None, info.modified_ns)
                    edits.append(Edit(edit.old + inner, edit.new + inner, version, version, moved=True))
            return edits
        listed = self._past.listed(folder)
        if edit.old:
            return [Edit(edit.old + inner, None, version, None) for inner, version in listed if inner in members]
        return [
            Edit(None, edit.path + inner, None, version)
            for inner, version in listed
            if any(is_within(inner, member) for member in members)
        ]

    def _came_later(self, path: Location, record: Record) -> bool:
        """Whether it was put in a moved folder only after the move, by a change that is not being undone."""
        arrival = self._past.newcomer(path, record.id)
        return arrival is not None and all(other.id != arrival.record.id for other in self.records)
