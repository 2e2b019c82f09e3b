"""Folds changes into their net effect: for each file, where and what it was at first, and at last."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import Conflict, NotFound
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.members import MAX_MEMBERS, FormerMembers
from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.api import File, Kind
from fsmcp.adapters.filesystem.store.versions import Edit, Version


class Content(NamedTuple):
    """One state of a file."""

    open: Callable[[], File | None]
    """Returns None if it can no longer be had."""
    version: Version | None = None

    def is_same(self, other: "Content") -> bool:
        """False where only reading both could tell."""
        if self is other:
            return True
        if not (self.version and other.version and self.version.has_whole_digest):
            return False
        return self.version.digest == other.version.digest


class Rewrite(NamedTuple):
    """A stretch of a file's edits with nobody else's in between."""

    before: Content
    after: Content


@dataclass(slots=True)
class NetChange:
    """What became of one file, link or folder."""

    kind: Kind
    old: Location | None
    new: Location | None
    first: Content
    """As it was at `old`, or as it was made."""
    rewrites: list[Rewrite] = field(default_factory=list)
    is_unlisted: bool = False
    """A folder whose members have no changes of their own, because they are too many or not known."""

    @property
    def path(self) -> Location:
        return self.new or self.old or ()

    @property
    def paths(self) -> list[Location]:
        return [path for path in (self.old, self.new) if path]

    def concerns(self, location: Location) -> bool:
        return any(is_within(path, location) or (self.is_unlisted and is_within(location, path)) for path in self.paths)

    def extend(self, later: "NetChange") -> None:
        """Adds what happened to it next."""
        self.new = later.new
        self.is_unlisted |= later.is_unlisted
        for rewrite in later.rewrites:
            if self.rewrites and self.rewrites[-1].after.is_same(rewrite.before):
                self.rewrites[-1] = Rewrite(self.rewrites[-1].before, rewrite.after)
            else:
                self.rewrites.append(rewrite)


def fold(history: History, records: list[Record]) -> list[NetChange]:
    """`records` are oldest first."""
    if not records:
        return []
    folding = _Folding(Past(history, records[0].id))
    for record in records:
        history.tree.job.checkpoint()
        folding.add(record, history.edits(record))
    return tidied([*folding.removed, *folding.present.values()])


class _Folding:
    """The net effect of the records so far."""

    def __init__(self, past: Past) -> None:
        self._past = past
        self._former = FormerMembers(past)
        self.present: dict[Location, NetChange] = {}
        self.removed: list[NetChange] = []

    def add(self, record: Record, edits: list[Edit]) -> None:
        arrivals = {edit.new for edit in edits if edit.new}
        steps = [step for edit in edits for step in self._steps(record, edit, arrivals)]
        # All edits of a change happen at once, so everything leaves before anything arrives.
        earlier = [self.present.pop(step.old, None) if step.old else None for step in steps]
        for step, change in zip(steps, earlier, strict=True):
            if change:
                change.extend(step)
            else:
                change = step
            if change.new is None:
                self.removed.append(change)
                continue
            # A change that is not among these has made room here. What these did before that still counts.
            overtaken = self.present.get(change.new)
            if overtaken and overtaken.old:
                self.removed.append(overtaken)
            self.present[change.new] = change

    def _steps(self, record: Record, edit: Edit, arrivals: set[Location]) -> Iterator[NetChange]:
        """The edit, and what it did to each member of a folder."""
        step = self._step(record, edit)
        yield step
        if step.kind is not Kind.FOLDER:
            return
        if edit.moved and edit.old and edit.new:
            members = self._moved_members(record, edit.old, edit.new, arrivals)
        else:
            members = self._listed_members(record, edit)
        if members is None:
            step.is_unlisted = True
            members = self._known_members(edit)
        yield from members

    def _step(self, record: Record, edit: Edit) -> NetChange:
        before = self._content(edit.before, edit.old, record.id - 1)
        after = self._content(edit.after, edit.new, record.id)
        version = edit.before or edit.after
        step = NetChange(version.kind if version else Kind.FILE, edit.old, edit.new, before if edit.old else after)
        if edit.old and edit.new and (edit.tail or not edit.moved):
            step.rewrites.append(Rewrite(before, after))
        return step

    def _listed_members(self, record: Record, edit: Edit) -> list[NetChange] | None:
        folder = edit.after or edit.before
        # Format 1 has only a digest of a folder that it made.
        if folder is None or folder.files > MAX_MEMBERS or (folder.digest and edit.new):
            return None
        members = self._past.listed(folder)
        if edit.new:
            return [self._step(record, Edit(None, edit.new + path, None, member)) for path, member in members]
        return [self._step(record, Edit(edit.path + path, None, member, None)) for path, member in members]

    def _moved_members(
        self, record: Record, old: Location, new: Location, arrivals: set[Location]
    ) -> list[NetChange] | None:
        members = self._former.of(new, record.id)
        if members is None:
            return None
        steps = []
        for path, kind in members.items():
            has_own_edit = any(new + path[:depth] in arrivals for depth in range(1, len(path) + 1))
            if path and not has_own_edit:
                content = Content(partial(self._open_before, old + path, record))
                steps.append(NetChange(kind, old + path, new + path, content))
        return steps

    def _known_members(self, edit: Edit) -> list[NetChange]:
        """Of an unlisted folder, those that earlier changes touched."""
        steps = []
        for path, change in self.present.items():
            if edit.old and is_within(path[:-1], edit.old):
                new = edit.new + path[len(edit.old) :] if edit.new else None
                steps.append(NetChange(change.kind, path, new, change.first))
        return steps

    def _content(self, version: Version | None, path: Location | None, after: int) -> Content:
        def open_version() -> File | None:
            try:
                return self._past.open(version, path, after) if version and path else None
            except NotFound:
                return None

        return Content(open_version, version)

    def _open_before(self, path: Location, record: Record) -> File | None:
        try:
            return self._past.file_before(path, record)
        except (NotFound, Conflict):
            return None


def tidied(changes: Iterable[NetChange]) -> list[NetChange]:
    """In order of path, without what has come to nothing, nor the folders whose members tell the story."""
    changes = _with_replacements(_untangled([change for change in changes if change.paths]))
    changes = [change for change in changes if _has_effect(change)]
    parents = {path[:depth] for change in changes for path in change.paths for depth in range(len(path))}
    shown = [
        change
        for change in changes
        if change.kind is not Kind.FOLDER or change.is_unlisted or change.path not in parents
    ]
    return sorted(shown, key=lambda change: change.path)


def _untangled(changes: list[NetChange]) -> list[NetChange]:
    """A file that was moved over another and rewritten, with a new one at its old name, is better told path by path.

    That is how a move over a file looks once it has been undone along with edits.
    """
    removed = {change.old for change in changes if change.new is None}
    created = {change.new for change in changes if change.old is None}
    untangled = []
    for change in changes:
        if change.rewrites and change.old in created and change.new in removed:
            untangled += [replace(change, new=None, rewrites=[]), replace(change, old=None)]
        else:
            untangled.append(change)
    return untangled


def _with_replacements(changes: list[NetChange]) -> list[NetChange]:
    """A removal and a creation at one path become one change."""
    removals = {change.old: change for change in changes if change.new is None}
    joined = []
    for change in changes:
        removal = removals.get(change.new) if change.old is None else None
        if removal and removal.kind is change.kind:
            removal.rewrites = [Rewrite(removal.first, change.first)]
            removal.extend(change)
        else:
            joined.append(change)
    return joined


def _has_effect(change: NetChange) -> bool:
    if change.old != change.new:
        return True
    if change.kind is Kind.FOLDER:
        return change.is_unlisted and bool(change.rewrites)
    return not all(rewrite.before.is_same(rewrite.after) for rewrite in change.rewrites)
