"""Plans the change that reverts an earlier one."""

from collections.abc import Callable
from dataclasses import replace

from fsmcp.adapters.filesystem.errors import Conflict, FileError, NotFound
from fsmcp.adapters.filesystem.history.change import Change
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.storage.files import Info, Kind
from fsmcp.adapters.filesystem.storage.steps import MakeParent, Move, Put, Resize, Step, parse_mark


def plan_undo(change: Change, wanted: Callable[[Record], bool], *, force: bool) -> Record:
    """Returns the newest record that is `wanted`, having planned its reverse."""
    change.lock()
    chain = _find(change, wanted)
    record, latest = chain[0], chain[-1]
    if len(chain) % 2 == 0:
        raise Conflict(f"Change {record.id} is already undone, by change {latest.id}. Undo that one to have it back.")
    if latest.lost:
        raise FileError(f"Change {record.id} cannot be undone: {latest.lost}.")
    # After an undo and its undo, it is the last of them that holds the old content.
    change.undoes = latest.id
    reverser = _Reverser(change, record.id, force)
    keepers = {step.target: step for step in latest.steps if step.kept}
    for step in reversed(record.steps):
        keeper = keepers.get(step.target, step)
        reverser.reverse(replace(step, kept=keeper.kept, before=keeper.before) if step.kept else step)
    if not change.steps:
        raise Conflict(f"There is nothing left to undo: what change {record.id} made is gone.")
    made = {step.target for link in chain[::2] for step in link.steps if type(step) is MakeParent}
    for folder in sorted(made, key=len, reverse=True):
        if len(folder) > len(change.root):
            change.drop_parent(folder)
    return record


def _find(change: Change, wanted: Callable[[Record], bool]) -> list[Record]:
    """The record, then the one that undid it, then the one that undid that, and so on."""
    undone_by: dict[int, Record] = {}
    for record in change.history.changes(change.root, change.cursor.job):
        if wanted(record):
            chain = [record]
            while chain[-1].id in undone_by:
                chain.append(undone_by[chain[-1].id])
            return chain
        if record.undoes:
            undone_by[record.undoes] = record
    raise NotFound("No such change was found at that path. It may have been pruned: list_changes shows the rest.")


class _Reverser:
    def __init__(self, change: Change, change_id: int, force: bool) -> None:
        self._change = change
        self._id = change_id
        self._force = force

    def reverse(self, step: Step) -> None:
        if isinstance(step, MakeParent):
            return
        change, present = self._change, self._present(step)
        if step.kept:
            self._check_copy(step, change.own.info(step.kept))
        if isinstance(step, Move) and step.source and present:
            if change.look(step.source):
                self._object(step.source, "has been taken by something else")
            change.move(step.target, step.source, replace=True)
        elif isinstance(step, Put) and present and not step.kept:
            change.remove(step.target)
        if isinstance(step, Put) and step.kept:
            change.put(step.target, step.kept, replace=True)
        elif isinstance(step, Resize):
            self._resize(step, present)

    def _check_copy(self, step: Step, copy: Info | None) -> None:
        path = self._change.show(step.target)
        if copy is None:
            raise NotFound(f"Change {self._id} cannot be undone: its copy of {path} is gone.")
        # The copy is the old file itself, which another hard link or an open handle can still write to.
        if isinstance(step, Put) and copy.kind is Kind.FILE and copy.mark != step.before and not self._force:
            raise Conflict(
                f"The copy of {path} that change {self._id} kept has been changed since, through another link to it. "
                "To have it back as it is now, pass force: true."
            )

    def _present(self, step: Step) -> Info | None:
        present = self._change.look(step.target)
        # A moved folder is marked only as a folder: what was put in it since moves back with it, and is not lost.
        mark = present and (present.mark if isinstance(step, Move) else self._change.survey(step.target, present).mark)
        if mark != step.after:
            self._object(step.target, "has been changed" if present else "has been moved or deleted")
        return present

    def _resize(self, step: Step, present: Info | None) -> None:
        size, modified = parse_mark(step.before)
        if present is None or present.kind is not Kind.FILE or not (step.kept or _still_holds(present, step)):
            path = self._change.show(step.target)
            raise Conflict(f"{path} was replaced after change {self._id}. Undo the later changes to it first.")
        if step.kept:
            self._change.append(
                step.target, step.kept, same_as=present, modified_ns=modified if present.mark == step.after else None
            )
        else:
            self._change.cut(step.target, present, size, modified)

    def _object(self, location: Location, what: str) -> None:
        if not self._force:
            raise Conflict(
                f"{self._change.show(location)} {what} since change {self._id}, so undoing it would lose later work. "
                "Undo the later changes first (see list_changes), or pass force: true."
            )


def _still_holds(present: Info, append: Step) -> bool:
    """Cutting is right only for the file that was appended to, even with force."""
    grown = present.status.st_ino == append.inode and present.size >= parse_mark(append.after)[0]
    return grown or present.mark == append.after
