"""Narrows an undo to some paths. A path may be named as it was at any time: it is followed through moves."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.versions import Edit


class Part(NamedTuple):
    """What to revert of one edit: all of it, or these members of its folder."""

    edit: Edit
    members: Sequence[Location] = ()


class _Names:
    """The paths that the caller gave, and the other names that what lay there has had."""

    def __init__(self, given: Sequence[Location]) -> None:
        self._given = set(given)
        self._followed: set[Location] = set()

    def cover(self, path: Location | None) -> bool:
        above = (path[:depth] for depth in range(len(path) + 1)) if path else ()
        return any(folder in self._given or folder in self._followed for folder in above)

    def parts(self, edit: Edit, end: Location | None) -> set[Location]:
        """What they name of one end of an edit, counted from it: all of it, as `()`, or some members."""
        return {()} if self.cover(end) else self.below(edit, end)

    def below(self, edit: Edit, folder: Location | None) -> set[Location]:
        """Those inside one end of an edit, counted from it."""
        if not (folder and _is_folder(edit)):
            return set()
        return {name[len(folder) :] for name in self._given | self._followed if is_within(name[:-1], folder)}

    def follow(self, steps: Iterable[tuple[Edit, Location | None, Location | None]]) -> None:
        """Takes the edits of one change, each from one of its ends to the other."""
        gone: set[Location] = set()
        come: set[Location] = set()
        for edit, start, end in steps:
            if start is None or edit.implied:
                continue
            inner = self.parts(edit, start)
            gone.update(start + rest for rest in inner)
            if end:
                come.update(end + rest for rest in inner)
        self._followed = (self._followed - gone) | come


def narrow(paths: Sequence[Location], changes: list[list[Edit]]) -> list[list[Part]]:
    """For the edits of each change, newest first, the parts that concern the paths."""
    names, by_old_name = _Names(paths), {}
    for edits in reversed(changes):
        for edit in edits:
            by_old_name[id(edit)] = names.parts(edit, edit.old)
        names.follow((edit, edit.old, edit.new) for edit in edits)

    names, narrowed = _Names(paths), []
    for edits in changes:
        chosen: dict[int, set[Location]] = {}
        for edit in edits:
            inner = by_old_name[id(edit)]
            if names.cover(edit.path):
                inner = {()}
            elif not edit.moved:
                # A member that is named as it is after its folder's move stays in that folder.
                inner = inner | names.below(edit, edit.path)
            chosen[id(edit)] = inner
        narrowed.append(_parts(edits, chosen))
        names.follow((edit, edit.new, edit.old) for edit in edits)
    return narrowed


def _parts(edits: list[Edit], chosen: dict[int, set[Location]]) -> list[Part]:
    """With a move goes what it replaced, and with any edit the folders that were made or dropped for it."""
    picked = [edit for edit in edits if chosen[id(edit)] and not edit.implied]
    targets = {edit.new for edit in picked if () in chosen[id(edit)]}
    parents = {path[:depth] for edit in picked for path in edit.paths for depth in range(len(path))}
    parts = []
    for edit in edits:
        inner = chosen[id(edit)]
        is_replaced = edit.new is None and edit.old in targets
        if () in inner or is_replaced or (edit.implied and edit.path in parents):
            parts.append(Part(edit))
        elif inner and not edit.implied:
            outermost = [rest for rest in inner if not any(rest[:depth] in inner for depth in range(len(rest)))]
            parts.append(Part(edit, sorted(outermost)))
    return parts


def _is_folder(edit: Edit) -> bool:
    version = edit.after or edit.before
    return version is not None and version.kind is Kind.FOLDER


class StayingMoves:
    """The moves of folders that an undo leaves in effect. They change where older edits' files lie now."""

    def __init__(self) -> None:
        self._changes: list[dict[Location, Location]] = []

    def add(self, edits: list[Edit], parts: list[Part]) -> None:
        """For each change, newest first, once its parts are reverted."""
        whole = {id(part.edit) for part in parts if not part.members}
        moves = {}
        for edit in edits:
            if edit.moved and edit.old and edit.new and _is_folder(edit) and id(edit) not in whole:
                moves[edit.old] = edit.new
        if not moves:
            return
        for edit, members in parts:
            if edit.moved and edit.old:
                moves.update((edit.old + inner, edit.old + inner) for inner in members or [()])
        self._changes.append(moves)

    def now(self, path: Location) -> Location:
        for moves in reversed(self._changes):
            depth = next((depth for depth in range(len(path), 0, -1) if path[:depth] in moves), 0)
            if depth:
                path = moves[path[:depth]] + path[depth:]
        return path
