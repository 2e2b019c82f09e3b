"""Reverts the edits of one change after another, and notes where later work stands in the way."""

from collections.abc import Callable

from fsmcp.adapters.filesystem.errors import Conflict
from fsmcp.adapters.filesystem.history import format1
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.lineage import Lineage
from fsmcp.adapters.filesystem.history.merging import FileEnd, merge_out
from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.history.restoring import Restorer, permissions_to_restore
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.overlay import Node
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, Tail, Version, matches
from fsmcp.adapters.filesystem.text.merge import Collision

MAX_NAMED = 20
CHANGED = "has been changed"
REPLACED = "has been replaced"
GONE = "has been moved or deleted"


class Reverter:
    """Without `force`, it goes on after a collision only to find the others, and `raise_collisions` then raises."""

    def __init__(self, history: History, past: Past, tree: Transaction, records: list[Record], *, force: bool) -> None:
        self._past = past
        self._tree = tree
        self._force = force
        self._empties_folders = force and len(records) == 1
        self._lineage = Lineage(history, past.timeline, tree, {record.id for record in records})
        self._change = 0
        self._is_strict = False
        self._merged: dict[Node, None] = {}
        self.restorer = Restorer(tree, past, force=force)
        self.present_name: Callable[[Location], Location] = lambda path: path
        """Where an edit's path lies now, if the undo leaves some moves of folders in effect."""
        self.collisions: dict[Location, tuple[str, int]] = {}
        """What has happened there, and since which change."""
        self.displaced: dict[Location, None] = {}
        """Later work that force has put aside."""
        self.missing: dict[Location, None] = {}
        """What force could not move back, since it is nowhere to be found."""
        self.spared: dict[Location, None] = {}
        """Folders that stay because of what has been put in them since."""

    @property
    def merged(self) -> list[Location]:
        """Files whose later edits stay."""
        return sorted(filter(None, map(self._tree.location_of, self._merged)))

    def revert(self, change: int, edits: list[Edit], *, is_strict: bool = False) -> None:
        """First all that the change put in place is taken out, deepest first. Then what it took out is put back."""
        self._change, self._is_strict = change, is_strict
        if self.collisions:
            edits = [edit for edit in edits if self.collisions.keys().isdisjoint(map(self.present_name, edit.paths))]
        returning: list[tuple[Location, Edit, Node | Version]] = []
        for edit in sorted(edits, key=lambda edit: -len(edit.path)):
            thing = self._take_out(edit, edit.after) if edit.after and edit.new else edit.before
            if thing and edit.old:
                returning.append((self.present_name(edit.old), edit, thing))
        for path, edit, thing in sorted(returning, key=lambda entry: len(entry[0])):
            self._put_back(path, edit, thing)

    def raise_collisions(self) -> None:
        if not self.collisions:
            return
        sentences = []
        for path, (what, change) in list(self.collisions.items())[:MAX_NAMED]:
            writer = self._lineage.last_writer(path, change)
            sentences.append(f"{show(path)} {what} since change {change}{f', by change {writer}' if writer else ''}.")
        if len(self.collisions) > MAX_NAMED:
            sentences.append(f"There are {len(self.collisions) - MAX_NAMED:,} more.")
        raise Conflict(
            f"Nothing was undone, because it would lose later work. {' '.join(sentences)} Undo the later changes "
            "first, or choose other paths with only, or pass force: true, which keeps that work in the history."
        )

    def _may_override(self, path: Location, what: str) -> bool:
        """Notes a collision, and returns whether to go on in spite of it."""
        if not self._force:
            self.collisions.setdefault(path, (what, self._change))
        elif self._tree.node(path):
            self.displaced[path] = None
        return self._force

    def _take_out(self, edit: Edit, after: Version) -> Node | Version | None:
        """Returns what must go back to the edit's old path, if anything."""
        path = self.present_name(edit.path)
        if edit.tail and edit.before:
            self._revert_end(path, edit, edit.tail, edit.before, after)
        elif after.kind is Kind.FOLDER and edit.implied:
            self._drop_if_empty(path, is_implied=True)
        elif after.kind is Kind.FOLDER and not edit.moved:
            self._remove_folder(path, after)
        elif not edit.moved:
            self._revert_file(path, edit, after)
        return self._take_moved(path, edit, after) if edit.moved else None

    def _revert_file(self, path: Location, edit: Edit, after: Version) -> None:
        before, present = edit.before, self._tree.info(path)
        if not matches(after, self._tree, path):
            if before and self._is_back(path, before):
                return
            what = self._merge(path, edit)
            if what is None or not self._may_override(path, what) or not self._clear_way(path):
                return
        if before:
            permissions = before.permissions
            if present and present.kind is after.kind:
                permissions = permissions_to_restore(before, after, present.permissions)
            self.restorer.restore(path, before, permissions, edit.old or path, self._change)
            self._tree.existing(path).partial = True
        elif present:
            self.restorer.remove(path)

    def _is_back(self, path: Location, version: Version) -> bool:
        """Whether someone has restored it already. Only its bytes can show that."""
        return not self._is_strict and version.has_whole_digest and matches(version, self._tree, path)

    def _merge(self, path: Location, edit: Edit) -> str | None:
        """Returns how the file collides, or None once it is merged."""
        if self._tree.info(path) is None:
            return GONE
        if self._is_strict or edit.before is None:
            return CHANGED
        if self._lineage.was_taken_away(edit.path, self._change):
            return REPLACED
        try:
            if not merge_out(self._tree, self._past, path, edit, self._change):
                return CHANGED
        except Collision as collision:
            return f"{CHANGED} at {collision.places}"
        self._merged[self._tree.existing(path)] = None
        return None

    def _revert_end(self, path: Location, edit: Edit, tail: Tail, before: Version, after: Version) -> None:
        present = self._tree.info(path)
        end = FileEnd(self._tree, self._past, path, tail, before) if present and present.kind is Kind.FILE else None
        if end and end.is_as_left(after):
            end.cut()
            return
        if end and not self._is_strict and end.cut_from_among_later_lines():
            self._merged[self._tree.existing(path)] = None
            return
        if self._is_back(path, before):
            return
        what = self._merge(path, edit)
        if what is None or not self._may_override(path, what) or not self._clear_way(path):
            return
        if end and end.has_same_start:
            end.cut()
        else:
            self.restorer.rewrite(path, before, edit.old or path, self._change)

    def _take_moved(self, path: Location, edit: Edit, version: Version) -> Node | Version | None:
        """The thing itself, or with force its last version, if a later change has put an end to it."""
        present = self._tree.node(path)
        if present and (edit.tail or present in self._merged):
            is_same = not self._lineage.was_taken_away(edit.path, self._change)
        else:
            is_same = self._lineage.is_moved_thing(path, edit.path, version, self._change)
        if is_same:
            return self._tree.take(path)
        if not self._force:
            self._may_override(path, "has been changed or replaced" if present else GONE)
            return None
        found = self._lineage.whereabouts(edit.path, self._change)
        if isinstance(found, Version):
            return found
        if self._tree.node(found) is None:
            self.missing[path] = None
            return None
        self.displaced[found] = None
        return self._tree.take(found)

    def _remove_folder(self, path: Location, version: Version) -> None:
        present = self._tree.info(path)
        if present is None or present.kind is not Kind.FOLDER:
            if self._may_override(path, REPLACED if present else GONE) and present:
                self.restorer.remove(path)
            return
        self._tree.watch(path)
        changed, has_newcomers = self._inspect(path, version)
        for inner in changed:
            self._may_override(path + inner, CHANGED if self._tree.info(path + inner) else GONE)
        if changed and not self._force:
            return
        if has_newcomers and not self._empties_folders:
            self._remove_members(path, version)
            return
        if has_newcomers:
            self.displaced[path] = None
        self.restorer.remove(path)

    def _inspect(self, folder: Location, version: Version) -> tuple[list[Location], bool]:
        """Which of a folder's members are not as they were, and whether it has others now."""
        view = self._tree.view(folder)
        if version.digest:
            return [] if format1.folder_digest(view, ()) == version.digest else [()], False
        changed, still_there = [], 1
        for inner, member in self._past.listed(version):
            if matches(member, view, inner):
                still_there += 1
            else:
                changed.append(inner)
                still_there += view.info(inner) is not None
        return changed, sum(1 for _ in walk.entries(view, (), [])) > still_there

    def _remove_members(self, folder: Location, version: Version) -> None:
        self.spared[folder] = None
        for inner, member in reversed(list(self._past.listed(version))):
            present = self._tree.info(folder + inner)
            if member.kind is Kind.FOLDER:
                self._drop_if_empty(folder + inner, is_implied=False)
            elif present and present.kind is not Kind.FOLDER:
                self.restorer.remove(folder + inner)

    def _drop_if_empty(self, folder: Location, *, is_implied: bool) -> None:
        present = self._tree.info(folder)
        if present and present.kind is Kind.FOLDER and self._tree.holds_nothing(folder):
            self._tree.remove_empty(folder).implied = is_implied

    def _put_back(self, path: Location, edit: Edit, thing: Node | Version) -> None:
        present = self._tree.info(path)
        if present and edit.implied and present.kind is Kind.FOLDER:
            return
        if present and isinstance(thing, Version) and thing.kind is not Kind.FOLDER and self._is_back(path, thing):
            return
        if (present and not self._may_override(path, "has been taken by something else")) or not self._clear_way(path):
            return
        if isinstance(thing, Node):
            self._tree.put(path, thing)
        elif edit.implied and not self.restorer.has_copy(thing):
            self._tree.make_folder(path).implied = True
        else:
            self.restorer.restore(path, thing, thing.permissions, edit.old or path, self._change)
            self._tree.existing(path).implied = edit.implied

    def _clear_way(self, path: Location) -> bool:
        """False if a file stands where one of its folders was, and must stay."""
        for depth in range(1, len(path)):
            info = self._tree.info(path[:depth])
            if info and info.kind is not Kind.FOLDER:
                if not self._may_override(path[:depth], f"has become a {info.kind}"):
                    return False
                self.restorer.remove(path[:depth])
        return True
