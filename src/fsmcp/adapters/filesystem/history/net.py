"""Folds changes into their net effect: for each file, where and what it was at first, and at last."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from fsmcp.adapters.filesystem.errors import Conflict, NotFound
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.api import File, Kind
from fsmcp.adapters.filesystem.store.overlay import Node
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, Version

MAX_MEMBERS = 5000
"""A folder with more is shown as one line."""

Content = Callable[[], File | None]
"""Opens one version of a file, if it can still be had."""


@dataclass(slots=True)
class Step:
    """A stretch of a file's edits with nobody else's in between."""

    before: Content
    after: Content
    end: Version | None = None
    follows_first: bool = False
    """It starts from the file's `first` content."""


@dataclass(slots=True)
class NetChange:
    """What became of one file, link or folder."""

    kind: Kind
    old: Location | None
    new: Location | None
    first: Content
    """As it was at `old`, or as it was made."""
    steps: list[Step] = field(default_factory=list)
    start: Version | None = None
    """The version of `first`."""
    is_unlisted: bool = False
    """A folder whose members have no lines of their own."""

    @property
    def path(self) -> Location:
        return self.new or self.old or ()


def fold(history: History, records: list[Record]) -> list[NetChange]:
    """`records` are oldest first."""
    state = _Fold(Past(history, records[0].id))
    for record in records:
        history.tree.job.checkpoint()
        state.add(record, history.edits(record))
    return _tidied([*state.ended, *state.current.values()])


def preview(transaction: Transaction) -> list[NetChange]:
    """The net effect of steps that have not been committed."""
    differences, changes = list(transaction.differences()), []
    placed = {arriving: location for _, arriving, location in differences if arriving}

    def is_original(node: Node) -> bool:
        return node.tree is transaction.tree

    for node in dict.fromkeys([*(d.leaving for d in differences if d.leaving), *transaction.tails]):
        if is_original(node):
            change = NetChange(
                node.info.kind, node.source, transaction.location_of(node), partial(transaction.tree.open, node.source)
            )
            change.steps += [Step(change.first, node.open, follows_first=True)] if node.tail and change.new else []
            change.is_unlisted = node.info.kind is Kind.FOLDER and not node.implied
            changes += [] if node.implied else [change]
    for node, location in placed.items():
        if not (is_original(node) or node.implied):
            changes.append(
                NetChange(node.info.kind, None, location, node.open, is_unlisted=node.info.kind is Kind.FOLDER)
            )
    return _tidied(changes)


class _Fold:
    """Folds one record after another."""

    def __init__(self, past: Past) -> None:
        self._past = past
        self.current: dict[Location, NetChange] = {}
        self.ended: list[NetChange] = []

    def add(self, record: Record, stored: list[Edit]) -> None:
        own = {path for edit in stored for path in edit.paths}
        edits = [inner for edit in stored if not edit.implied for inner in self._expanded(record, edit, own)]
        taken = [
            (edit, is_unlisted, self.current.pop(edit.old, None) if edit.old else None) for edit, is_unlisted in edits
        ]
        for edit, is_unlisted, change in taken:
            version = edit.before or edit.after
            assert version
            before = self._content(edit.before, edit.old or (), record.id - 1, record)
            after = self._content(edit.after, edit.new or (), record.id, record)
            change = change or NetChange(version.kind, edit.old, None, before if edit.old else after, start=version)
            change.new, change.is_unlisted = edit.new, change.is_unlisted or is_unlisted
            if edit.old and edit.new and (edit.tail or not edit.moved):
                if change.steps and _is_same(change.steps[-1].end, edit.before):
                    change.steps[-1].after, change.steps[-1].end = after, edit.after
                else:
                    is_next = not change.steps and (change.first is before or _is_same(change.start, edit.before))
                    change.steps.append(Step(before, after, edit.after, is_next))
            if edit.new:
                self.ended += (
                    [self.current[edit.new]] if edit.new in self.current and self.current[edit.new].old else []
                )
                self.current[edit.new] = change
            else:
                self.ended.append(change)

    def _content(self, version: Version | None, path: Location, after: int, record: Record) -> Content:
        def open_version() -> File | None:
            with suppress(NotFound, Conflict):
                if version and version.modified_ns:
                    return self._past.open(version, path, after)
                return self._past.file_before(path, record)
            return None

        return open_version

    def _expanded(self, record: Record, edit: Edit, own: set[Location]) -> Iterator[tuple[Edit, bool]]:
        """An edit of a folder, and one for each member that has none of its own."""
        version = edit.after or edit.before
        assert version
        if version.kind is not Kind.FOLDER:
            yield edit, False
            return
        members: dict[Location, Version] | None = None
        if edit.moved and edit.new:
            kinds = self._past.members(edit.new, record.id, MAX_MEMBERS)
            members = {path: Version(kind) for path, kind in kinds.items() if path} if kinds else None
        elif version.files <= MAX_MEMBERS and not (version.digest and edit.new):
            members = dict(self._past.listed(version))
        yield edit, members is None
        if members is None and edit.old:
            members = {
                p[len(edit.old) :]: Version(c.kind) for p, c in self.current.items() if is_within(p[:-1], edit.old)
            }
        for path, member in (members or {}).items():
            old, new = edit.old and edit.old + path, edit.new and edit.new + path
            if not (
                edit.moved
                and new
                and any(new[:depth] in own for depth in range(len(new) - len(path) + 1, len(new) + 1))
            ):
                yield Edit(old, new, member if old else None, member if new else None, edit.moved), False


def _is_same(one: Version | None, other: Version | None) -> bool:
    if not (one and other) or one.size != other.size:
        return False
    return (
        one.digest == other.digest
        if one.has_whole_digest and other.has_whole_digest
        else one.modified_ns == other.modified_ns
    )


def _tidied(changes: list[NetChange]) -> list[NetChange]:
    """A removal and a creation at one path are one change. A folder is left out if what is in it tells the story."""
    removed = {change.old: change for change in changes if change.old and not change.new}
    kept = []
    for change in changes:
        earlier = removed.get(change.new) if change.new and not change.old else None
        if earlier and earlier.kind is change.kind:
            earlier.new, earlier.is_unlisted = change.new, earlier.is_unlisted or change.is_unlisted
            earlier.steps = [Step(earlier.first, change.first, follows_first=True), *change.steps]
        elif change.old or change.new:
            kept.append(change)
    told = {path[:depth] for change in kept for path in (change.old, change.new) if path for depth in range(len(path))}
    return sorted(
        (
            change
            for change in kept
            if (change.old != change.new or (change.steps and (change.kind is not Kind.FOLDER or change.is_unlisted)))
            and (change.kind is not Kind.FOLDER or change.is_unlisted or change.path not in told)
        ),
        key=lambda change: change.path,
    )
