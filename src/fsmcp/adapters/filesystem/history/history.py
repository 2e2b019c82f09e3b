"""The history as one workspace sees it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from fsmcp.adapters.filesystem.errors import NotFound
from fsmcp.adapters.filesystem.history.catalog import Catalog
from fsmcp.adapters.filesystem.history.record import (
    UNDO_NEEDLES,
    Record,
    boundaries,
    field_needle,
    inside_needle,
    text_needle,
)
from fsmcp.adapters.filesystem.history.retention import Retention
from fsmcp.adapters.filesystem.names import Location, is_within, split
from fsmcp.adapters.filesystem.store.store import WorkTree
from fsmcp.adapters.filesystem.store.versions import Edit, in_pack

PARSED_GROWTH = 6


class History:
    """Shows only the changes that lie wholly inside the workspace, since it was last made. Paths count from its root.

    Every record and every kept copy that a caller gets comes through here.
    """

    def __init__(self, catalog: Catalog, retention: Retention, tree: WorkTree) -> None:
        self.tree = tree
        self.is_kept = retention.limits.keeps_anything
        self._catalog = catalog
        self._retention = retention
        self.undone_by: dict[int, int] = {}
        """Of the changes that `records` has passed so far, those that are undone now."""
        self.undos: dict[int, list[int]] = {}
        """What each undo that it has passed reverted."""
        self.partial_undos: list[Record] = []
        """The undos of only some paths that it has passed, as far as they are in effect."""

    def records(self, *, run: str | None = None, since: int = 0, only_id: int = 0) -> Iterator[Record]:
        """Newest first, with stubs for what was pruned."""
        self.undone_by, self.undos, self.partial_undos = {}, {}, []
        inside = inside_needle(self.tree.root)
        if only_id:
            wanted, since = [b'{"id":%d,' % only_id, *UNDO_NEEDLES], only_id
        else:
            wanted = [inside] if run is None else [field_needle("run", run), *UNDO_NEEDLES]
        for record in self._visible(wanted, since, are_summarised=run is not None and not only_id):
            if record.undoes:
                self.undos[record.id] = record.undoes
            if record.id not in self.undone_by:
                self.undone_by.update(dict.fromkeys(set(record.undoes) - self.undone_by.keys(), record.id))
                self.partial_undos += [record] if record.partly else []
            if run in (None, record.run) and only_id in (0, record.id):
                yield record

    def changes(self, **filters: Any) -> Iterator[Record]:
        return (record for record in self.records(**filters) if not record.is_stub)

    def change(self, change_id: int) -> Record:
        record = next(self.changes(only_id=change_id), None)
        if record is None:
            raise self.not_found(f"with the id {change_id}")
        return record

    def not_found(self, what: str) -> NotFound:
        if not self.is_kept:
            return NotFound("No such change was found: this server keeps no history.")
        return NotFound(f"No such change was found {what}. It may have been pruned: list_changes shows the rest.")

    def mentioning(self, name: str, since: int) -> Iterator[Record]:
        """At least those from `since` on that have this name in a path. Newest first."""
        return self._visible([text_needle(name)[1:-1], b'"more":'], since)

    def _visible(self, needles: Sequence[bytes], since: int, *, are_summarised: bool = False) -> Iterator[Record]:
        root, job = self.tree.root, self.tree.job
        inside, ends = inside_needle(root), boundaries(root)
        end_needles = [*map(text_needle, ends)]
        for line in self._catalog.lines([*needles, *end_needles], job, since=since, are_summarised=are_summarised):
            job.checkpoint()
            record = Record.decode(line) if inside in line or any(end in line for end in end_needles) else None
            if record is None:
                continue
            if is_within(record.inside, root) and (record.run or not record.is_stub):
                yield record.stub() if self._retention.has_expired(record) else record
            if not set(record.folders).isdisjoint(ends):
                return

    def edits(self, record: Record) -> list[Edit]:
        stored = record.edits
        if record.more:
            kept = None if record.lost else self.tree.kept(in_pack(record.more, record.pack))
            if kept is None:
                raise NotFound(f"The list of what change {record.id} did is no longer kept.")
            with kept.open(()) as file:
                self.tree.job.reserve(PARSED_GROWTH * file.size)
                stored = json.loads(file.read(0, file.size))
        edits = [Edit.decode(fields, record.pack) for fields in stored]
        if record.workspace == self.tree.root:
            return edits
        for edit in edits:
            edit.old = edit.old and self._from_root(record, edit.old)
            edit.new = edit.new and self._from_root(record, edit.new)
        # What is left with no path is the workspace's own folder, or one above it.
        return [edit for edit in edits if edit.path]

    def paths(self, record: Record, *, whole: bool = True) -> list[tuple[Location, ...]]:
        """For each edit that a caller would count, its path, or both of a move. Unless `whole`, only the first few."""
        if record.more and whole and not record.lost:
            edits = self.edits(record)
            shown = [edit for edit in edits if not edit.implied] or edits
            return [tuple(edit.paths) if edit.moved else (edit.path,) for edit in shown]
        stored = [fields for fields in record.edits if "implied" not in fields] or record.edits
        ends = (("old", "new") if "moved" in fields else ("new" if "new" in fields else "old",) for fields in stored)
        return [
            tuple(self._from_root(record, split(fields[end])) for end in names)
            for fields, names in zip(stored, ends, strict=True)
        ]

    def touches(self, record: Record, locations: Sequence[Location]) -> bool:
        """Whether it changed anything at, below or around one of them."""
        inside = record.inside[len(self.tree.root) :]
        if any(is_within(inside, location) for location in locations):
            return True
        if not any(is_within(location, inside) for location in locations):
            return False
        paths = (path for ends in self.paths(record) for path in ends)
        return any(is_within(path, other) or is_within(other, path) for path in paths for other in locations)

    def _from_root(self, record: Record, path: Location) -> Location:
        return (record.workspace + path)[len(self.tree.root) :]
