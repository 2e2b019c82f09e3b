"""Which changes a caller means, and which of their paths."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from fsmcp.adapters.filesystem.errors import Conflict, NotFound
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.versions import Edit
from fsmcp.adapters.filesystem.text.times import parse_time

OVERLAP_SECONDS = 3600


def span(history: History, run: str | None, since: str | None) -> Iterator[Record]:
    """Newest first, stubs too. `since` is a change's id or an ISO time."""
    if since is None:
        return history.records(run=run)
    if since.isascii() and since.isdecimal():
        return history.records(run=run, since=int(since[:18]))
    start = parse_time(since, "since takes a change's id, or")
    # Changes that run side by side can end in another order than that of their ids.
    recent = takewhile(lambda record: record.time >= start - OVERLAP_SECONDS, history.records(run=run))
    return (record for record in recent if record.time >= start)


def to_revert(history: History, records: list[Record]) -> list[Record]:
    """Those of a span that are still in effect, newest first. An undo of the span's own changes needs no reverting."""
    within = {record.id for record in records}

    def is_inner(change_id: int) -> bool:
        """One of the span's changes, or an undo of nothing else by whichever run."""
        targets = history.undos.get(change_id)
        return change_id in within or (targets is not None and all(map(is_inner, targets)))

    in_effect = [record for record in records if record.id not in history.undone_by]
    return with_partial_undos(history, [r for r in in_effect if not (r.undoes and all(map(is_inner, r.undoes)))])


def with_partial_undos(history: History, records: list[Record]) -> list[Record]:
    """What was reverted of them already is put back first, so that each change meets what it left."""
    ids = {record.id for record in records}
    extra = [undo for undo in history.partial_undos if undo.id not in ids and ids.issuperset(undo.partly)]
    return sorted(records + extra, key=lambda record: -record.id)


def one(history: History, change_id: int) -> Record:
    record = history.change(change_id)
    if change_id in history.undone_by:
        raise Conflict(
            f"Change {change_id} is already undone, by change {history.undone_by[change_id]}. "
            "Undo that one to have it back."
        )
    return record


def latest(history: History, run: str | None, locations: Sequence[Location]) -> Record:
    """The newest that is in effect and is no undo, so that asking again steps further back."""
    for record in history.changes(run=run):
        if not record.is_undo and record.id not in history.undone_by and history.touches(record, locations):
            return record
    if run is None or not history.is_kept:
        raise history.not_found("at that path that is still in effect")
    raise NotFound(
        f"No such change was found: this run ({run}) has none here that is still in effect, so there is nothing to "
        "undo. list_changes shows those of other runs, which can be undone by id or by run."
    )


class OnlyPaths:
    """Narrows a span's edits to some paths, following each through the span's own moves."""

    def __init__(self, paths: Sequence[Location], edits: list[list[Edit]]) -> None:
        """`edits` are those of each change, newest first."""
        self._unreverted: list[tuple[Location, Location]] = []
        self.matched: set[Location] = set()
        moves = [(edit.old, edit.new) for change in edits for edit in change if edit.moved and edit.old and edit.new]
        self._aliases = set(paths)
        for old, new in (*reversed(moves), *((new, old) for old, new in moves)):
            if self._covers(old):
                self._aliases.add(new)
        self._given = list(paths)

    def _covers(self, path: Location) -> bool:
        return any(path[:depth] in self._aliases for depth in range(len(path) + 1))

    def narrow(self, edits: list[Edit]) -> Iterator[tuple[Edit, list[Location]]]:
        """Each edit to revert, at its present names. One of a folder around the paths comes with those members."""
        skipped = []
        for stored in edits:
            edit = replace(stored, old=stored.old and self._now(stored.old), new=stored.new and self._now(stored.new))
            names = {*stored.paths, *edit.paths}
            self.matched.update(g for g in self._given if any(is_within(n, g) or is_within(g, n) for n in names))
            around = (edit.old,) if edit.moved else edit.paths
            members = [
                alias[len(path) :] for path in around if path for alias in self._aliases if is_within(alias[:-1], path)
            ]
            if any(map(self._covers, names)) or (edit.implied and members):
                yield edit, []
            elif members:
                yield edit, members
            elif edit.moved and edit.old and edit.new:
                skipped.append((edit.old, edit.new))
        self._unreverted += skipped

    def _now(self, path: Location) -> Location:
        for old, new in reversed(self._unreverted):
            if is_within(path, old):
                path = new + path[len(old) :]
        return path
