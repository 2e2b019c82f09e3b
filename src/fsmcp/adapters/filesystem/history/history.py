"""The history as one workspace sees it."""

import json
from collections.abc import Iterator, Sequence

from fsmcp.adapters.filesystem.errors import NotFound
from fsmcp.adapters.filesystem.history.catalog import Catalog, id_needle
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
        self.partly_undone_by: dict[int, int] = {}
        self.undos: list[Record] = []
        """The undos that it has passed, by whichever run, newest first."""

    def records(self, *, run: str | None = None, since: int = 0) -> Iterator[Record]:
        """Newest first, with stubs for what was pruned."""
        needles = [inside_needle(self.tree.root)] if run is None else [field_needle("run", run), *UNDO_NEEDLES]
        return (record for record in self._noting_undos(needles, since) if run in (None, record.run))

    def changes(self, *, run: str | None = None) -> Iterator[Record]:
        return (record for record in self.records(run=run) if not record.is_stub)

    def change(self, change_id: int) -> Record:
        for record in self._noting_undos([id_needle(change_id), *UNDO_NEEDLES], change_id):
            if record.id == change_id and not record.is_stub:
                return record
        raise self.not_found(f"with the id {change_id}")

    def _noting_undos(self, needles: Sequence[bytes], since: int) -> Iterator[Record]:
        self.undone_by, self.partly_undone_by, self.undos = {}, {}, []
        for record in self._visible(needles, since, are_summarised=True):
            if record.is_undo:
                self.undos.append(record)
            # An undo that is itself undone no longer counts.
            if record.id not in self.undone_by:
                for change_id in record.undoes:
                    self.undone_by.setdefault(change_id, record.id)
                for change_id in record.partly:
                    self.partly_undone_by.setdefault(change_id, record.id)
            yield record

    def not_found(self, what: str) -> NotFound:
        if not self.is_kept:
            return NotFound("No such change: this server keeps no history.")
        return NotFound(
            f"No such change: the history has none {what}. Old ones are pruned; list_changes shows the rest."
        )

    def mentioning(self, name: str | None, since: int) -> Iterator[Record]:
        """At least those from `since` on that have this name in a path, or with no name, all. Newest first."""
        if name is None:
            return self._visible([inside_needle(self.tree.root)], since, are_summarised=True)
        text = text_needle(name)[1:-1]
        needles = [start + text + end for start in (b'"', b"/") for end in (b'"', b"/")]
        return self._visible([*needles, b'"more":'], since)

    def _visible(self, needles: Sequence[bytes], since: int, *, are_summarised: bool = False) -> Iterator[Record]:
        root, job = self.tree.root, self.tree.job
        inside, ends = inside_needle(root), boundaries(root)
        end_needles, deletion = [*map(text_needle, ends)], 0
        for line in self._catalog.lines([*needles, *end_needles], job, since=since, are_summarised=are_summarised):
            job.checkpoint()
            record = Record.decode(line) if inside in line or any(end in line for end in end_needles) else None
            if record is None:
                continue
            if deletion and record.id >= deletion:
                continue
            if is_within(record.inside, root) and (record.run or not record.is_stub):
                yield record.stub() if self._retention.has_expired(record) else record
            if not set(record.folders).isdisjoint(ends):
                # An undo that brings the workspace back brings its past too, but not that of any tenant in between.
                deletion = record.undoes[0] if len(record.undoes) == 1 and _brings_back(record, root) else 0
                if not deletion:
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
        edits = record.made([Edit.decode(fields, record.pack) for fields in stored])
        if record.workspace == self.tree.root:
            return edits
        # The folders that were made for a change may lie above the workspace, or be the workspace itself.
        edits = [edit for edit in edits if is_within((record.workspace + edit.path)[:-1], self.tree.root)]
        for edit in edits:
            edit.old = edit.old and self._from_root(record, edit.old)
            edit.new = edit.new and self._from_root(record, edit.new)
        return edits

    def paths(self, record: Record) -> list[tuple[Location, ...]]:
        """For each edit that a caller would count, its path, or both of a move."""
        if record.lost or not record.more:
            return self.first_paths(record)
        edits = self.edits(record)
        shown = [edit for edit in edits if not edit.implied] or edits
        return [tuple(edit.paths) if edit.moved else (edit.path,) for edit in shown]

    def first_paths(self, record: Record) -> list[tuple[Location, ...]]:
        """As many of them as the record's own line holds."""
        shown = [fields for fields in record.edits if "implied" not in fields] or record.edits
        paths = []
        for fields in shown:
            ends = [fields["old"], fields["new"]] if "moved" in fields else [fields.get("new") or fields["old"]]
            paths.append(tuple(self._from_root(record, split(end)) for end in ends))
        return paths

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


def _brings_back(undo: Record, root: Location) -> bool:
    arrivals = (edit["new"] for edit in undo.edits if "new" in edit and "moved" not in edit and "implied" not in edit)
    return any(is_within(root, undo.workspace + split(path)) for path in arrivals)
