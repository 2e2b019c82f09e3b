"""Plans the change that reverts earlier ones. It gives back the exact bytes, keeps later work, or names a collision."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from fsmcp.adapters.filesystem.errors import Conflict, FileError, NotFound
from fsmcp.adapters.filesystem.history import only, selection
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.history.reverting import Reverter
from fsmcp.adapters.filesystem.names import Location, is_within, some
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, Version


def plan_undo(history: History, tree: Transaction, records: list[Record], undone: list[Record], force: bool) -> "Undo":
    """`undone` are the changes in between that have been undone already, and their undos."""
    if undone:
        # Going back through every step is exact. Where later work prevents that, those pairs are passed over.
        undo = Undo(history, tree, sorted(records + undone, key=lambda record: -record.id), force=False)
        with suppress(Conflict, NotFound):
            undo.plan(exactly={record.id for record in undone})
            undo.records = records
            return undo
        tree.restart()
    undo = Undo(history, tree, records, force=force)
    try:
        undo.plan()
    except Conflict:
        # A run that is refused is told to undo the later work first. Such an undo is the run's too, and must stay.
        staying = undo.undos_in_the_way()
        if not staying:
            raise
        tree.restart()
        undo = Undo(history, tree, [record for record in records if record not in staying], force=force)
        undo.staying = staying
        undo.plan()
    except NotFound:
        # An undo may have moved a large folder out of the history in parts. Then only its redo has all of it.
        redone = selection.through_redo(history, records)
        if not redone:
            raise
        tree.restart()
        undo = Undo(history, tree, redone, force=force)
        undo.plan()
    return undo


class Undo:
    """Reverts changes in a transaction, newest first. Each meets the tree as the newer ones have left it."""

    def __init__(self, history: History, tree: Transaction, records: list[Record], *, force: bool) -> None:
        self._history = history
        self._tree = tree
        self._past = Past(history, records[-1].id)
        self.reverter = Reverter(history, self._past, tree, records, force=force)
        self.records = records
        """Those of which it reverts anything."""
        self.is_whole = True
        """Whether it reverts all of each."""
        self.staying: list[Record] = []
        """The undos of later work that it leaves in effect."""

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
        if self._tree.is_empty and self.reverter.spared:
            raise Conflict(
                f"Nothing was undone: {some([*self.reverter.spared])} holds later work. Undo the later changes first "
                "(see list_changes), or undo the change that made the folder by its id, with force: true."
            )

    def undos_in_the_way(self) -> list[Record]:
        """Those among the records that took back later work just where that collides."""
        places = [*self.reverter.collisions, *self.reverter.spared]
        return [
            record
            for record in self.records
            if record.undoes and min(record.undoes) > self.records[-1].id and self._history.touches(record, places)
        ]

    def plan_only(self, paths: Sequence[Location]) -> None:
        changes = [[] if record.lost and record.more else self._history.edits(record) for record in self.records]
        staying, touched = only.StayingMoves(), []
        self.reverter.present_name = staying.now
        reached: set[Location] = set()
        for record, edits, parts in zip(self.records, changes, only.narrow(paths, changes), strict=True):
            self._tree.job.checkpoint()
            chosen = [edit for part in parts for edit in self._edits_of(part, record, staying)]
            self.reverter.revert(record.id, chosen)
            names = [name for edit in chosen for path in edit.paths for name in (path, staying.now(path))]
            reached.update(name[:depth] for name in names for depth in range(len(name) + 1))
            staying.add(edits, parts)
            if any(not edit.implied for edit in chosen):
                touched.append(record)
                whole = [part for part in parts if not (part.members or part.edit.implied)]
                self.is_whole &= len(whole) == sum(not edit.implied for edit in edits)
        self.reverter.raise_collisions()
        if self._tree.is_empty or not touched:
            missed = list(paths)
        else:
            missed = [path for path in paths if path not in reached and not self._differs(path)]
        if missed:
            raise NotFound(
                f"Nothing was undone, because there is nothing to revert at {some(missed)}. show_diff with summary: "
                "true lists the paths of these changes. To take a file back out of a moved folder, give its old path."
            )
        self.records = touched

    def _differs(self, path: Location) -> bool:
        """Whether the plan has brought it or taken it away, with a folder around it."""
        return (self._tree.info(path) is None) != (self._tree.first_seen(path) is None)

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
