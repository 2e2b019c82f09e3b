"""Plans the change that reverts earlier ones. It gives back the exact bytes, keeps later work, or names a collision."""

from collections.abc import Iterable
from dataclasses import replace

from fsmcp.adapters.filesystem.errors import Conflict, FileError, NotFound
from fsmcp.adapters.filesystem.history import format1, merging
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.history.selection import OnlyPaths
from fsmcp.adapters.filesystem.names import Location, is_within, show, some
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Kind, Tree
from fsmcp.adapters.filesystem.store.overlay import Node
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, Version, matches

MAX_NAMED = 20


class Reversal:
    """Reverts changes in a transaction, newest first. Each meets the tree as the newer ones have left it."""

    def __init__(self, history: History, transaction: Transaction, records: list[Record], *, force: bool) -> None:
        self._history = history
        self._tree = transaction
        self._records = records
        self._ids = {record.id for record in records}
        self._past = Past(history, min(self._ids))
        self._force = force
        self._id = 0
        self._collisions: dict[Location, str] = {}
        self.displaced: dict[Location, None] = {}
        """Later work that force has put aside."""
        self.merged: dict[Location, None] = {}
        """Files whose later edits stay."""
        self.spared: dict[Location, None] = {}
        """Folders that stay because of what has been put in them since."""
        self.is_whole = True

    def plan(self, only: list[Location]) -> None:
        for record in self._records:
            if record.lost and not only:
                raise FileError(f"Change {record.id} cannot be undone: {record.lost}.")
        changes: Iterable[list[Edit]] = map(self._history.edits, self._records)
        narrower = OnlyPaths(only, changes := list(changes)) if only else None
        for record, edits in zip(self._records, changes, strict=True):
            self._id = record.id
            self._tree.job.checkpoint()
            self._revert(self._narrowed(edits, narrower) if narrower else edits)
        if narrower and (missed := [path for path in only if path not in narrower.matched]):
            raise NotFound(f"Nothing was undone, because these changes did not touch {some(missed)}. Check only.")
        if self._collisions:
            named = " ".join(list(self._collisions.values())[:MAX_NAMED])
            more = (
                f" There are {len(self._collisions) - MAX_NAMED:,} more." if len(self._collisions) > MAX_NAMED else ""
            )
            raise Conflict(
                f"Nothing was undone, because it would lose later work. {named}{more} Undo the later changes first "
                "(see list_changes), or name the other paths in only, or pass force: true."
            )

    def _narrowed(self, edits: list[Edit], narrower: OnlyPaths) -> list[Edit]:
        narrowed = []
        for edit, members in narrower.narrow(edits):
            narrowed += (
                [inner for member in members for inner in self._member_edits(edit, member)] if members else [edit]
            )
            self.is_whole &= not members
        self.is_whole &= sum(not edit.implied for edit in narrowed) == sum(not edit.implied for edit in edits)
        return narrowed

    def _member_edits(self, edit: Edit, member: Location) -> list[Edit]:
        """What an edit of a whole folder did to one path in it."""
        if edit.moved and edit.old and edit.new:
            info = self._tree.info(edit.new + member)
            version = info and Version(info.kind, info.size, None, info.modified_ns)
            return [Edit(edit.old + member, edit.new + member, version, version, moved=True)] if version else []
        folder = edit.after or edit.before
        listed = [found for found in self._past.listed(folder) if is_within(found[0], member)] if folder else []
        if edit.new:
            return [Edit(None, edit.new + path, None, version) for path, version in listed]
        kept = "/".join((folder.kept, *member)) if folder else ""
        return [Edit((edit.old or ()) + path, None, replace(version, kept=kept), None) for path, version in listed[:1]]

    def _revert(self, edits: list[Edit]) -> None:
        edits = [edit for edit in edits if not any(path in self._collisions for path in edit.paths)]
        taken: dict[int, Node | Version] = {}
        for edit in sorted((edit for edit in edits if edit.new), key=lambda edit: -len(edit.path)):
            assert edit.after
            if edit.tail:
                self._revert_tail(edit)
            if edit.moved:
                if thing := self._take_moved(edit):
                    taken[id(edit)] = thing
            elif edit.after.kind is Kind.FOLDER:
                self._remove_folder(edit.path, edit.after, is_implied=edit.implied)
            elif not edit.tail:
                self._revert_file(edit)
        for edit in sorted((edit for edit in edits if edit.old), key=lambda edit: len(edit.old or ())):
            thing = taken.get(id(edit)) if edit.new else edit.before
            if thing and edit.old:
                self._put_back(edit.old, thing, is_implied=edit.implied)

    def _collides(self, path: Location, what: str, displaces: bool = True) -> bool:
        """Returns whether that stops this edit."""
        if not self._force:
            self._collisions.setdefault(path, f"{show(path)} {what} since change {self._id}.")
        elif displaces:
            self.displaced[path] = None
        return not self._force

    def _revert_file(self, edit: Edit) -> None:
        path, before, after = edit.path, edit.before, edit.after
        assert after
        present = self._tree.info(path)
        if not matches(after, self._tree, path):
            if present and before and before.digest and matches(before, self._tree, path):
                return
            what = self._merge(edit) if present and before else "has been changed"
            if not what or self._collides(path, what if present else "has been moved or deleted", bool(present)):
                return
        if before:
            permissions = _permissions(
                before, after, present.permissions if present and present.kind is after.kind else None
            )
            self._restore(path, edit.old or path, before, permissions)
            self._tree.existing(path).partial = True
        elif present:
            self._tree.take(path)

    def _merge(self, edit: Edit) -> str:
        """Returns how the file collides, or nothing once it is merged."""
        what = merging.merge_out(self._tree, self._past, edit, self._id)
        if not what:
            self.merged[edit.path] = None
        return what

    def _revert_tail(self, edit: Edit) -> None:
        path, present = edit.path, self._tree.info(edit.path)
        if present is None or present.kind is not Kind.FILE:
            end = None
        else:
            end = merging.FileEnd(self._tree, self._past, edit)
            if end.revert():
                self.merged |= {path: None} if end.has_later_lines else {}
                return
        what = self._merge(edit) if end else "has been moved, deleted or replaced"
        if what and not self._collides(path, what):
            if not (end and end.has_same_start):
                raise Conflict(
                    f"{show(path)} was replaced after change {self._id}. Undo the later changes to it first."
                )
            end.cut()

    def _take_moved(self, edit: Edit) -> Node | Version | None:
        """The thing itself, or with force its last version, if something else has taken its place."""
        path, version = edit.path, edit.after
        assert version
        present = self._tree.info(path)
        if present and (edit.tail or self._is_same(path, version)):
            return self._tree.take(path)
        if self._collides(path, "has been changed or replaced" if present else "has been moved or deleted", False):
            return None
        for (record, later), rest in self._past.events(path, self._id):
            if (
                self._counts(record)
                and later.before
                and later.before.kept
                and not (later.partial or later.moved or rest)
            ):
                return later.before
        if present is None:
            return None
        self.displaced[path] = None
        return self._tree.take(path)

    def _is_same(self, path: Location, version: Version) -> bool:
        """Whether this is what a move brought here. Later edits of it are no obstacle, since they go with it."""
        present = self._tree.existing(path)
        if present.info.kind is not version.kind:
            return False
        is_equal = matches(version, self._tree, path)
        identity = self._tree.identity(path) if version.identity else ""
        if is_equal and (version.has_whole_digest or (identity and identity == version.identity)):
            return True
        later = [event.edit for event, _ in self._past.events(path, self._id) if self._counts(event.record)]
        if not all(edit.partial and not edit.moved for edit in later):
            return False
        if later:
            return later[-1].after is not None and matches(later[-1].after, self._tree, path)
        # A restored backup or an undo's copy is another thing on disk, and there the history must do.
        is_comparable = identity and identity.partition(":")[0] == version.identity.partition(":")[0]
        return is_equal and (not is_comparable or any(e.record.is_undo for e in self._past.arrivals(path, self._id)))

    def _counts(self, record: Record) -> bool:
        """Whether a later change will still be in effect, and is no undo that only cancels others as late."""
        if record.id in self._ids or record.id in self._history.undone_by:
            return False
        return not record.undoes or min(record.undoes) < self._id

    def _remove_folder(self, path: Location, version: Version, *, is_implied: bool) -> None:
        present = self._tree.info(path)
        is_folder = present is not None and present.kind is Kind.FOLDER
        if is_implied:
            if is_folder and self._tree.holds_nothing(path):
                self._drop_empty(path).implied = True
            return
        if not is_folder:
            if (
                not self._collides(path, "has been replaced" if present else "has been moved or deleted", bool(present))
                and present
            ):
                self._tree.take(path)
            return
        self._tree.watch(path)
        view = self._tree.view(path)
        changed: list[Location]
        if version.digest:
            changed, has_more = [] if format1.folder_digest(view, ()) == version.digest else [()], False
        else:
            changed, count = [], 1
            for inner, member in self._past.listed(version):
                count += 1
                changed += [] if matches(member, view, inner) else [inner]
            has_more = sum(1 for _ in walk.entries(view, (), [])) > count
        stopped = [
            self._collides(path + inner, "has been changed, moved or deleted", view.info(inner) is not None)
            for inner in changed
        ]
        if any(stopped):
            return
        if has_more and not (self._force and len(self._records) == 1):
            self._remove_members(path, version)
            return
        if has_more:
            self.displaced[path] = None
        self._tree.take(path)

    def _remove_members(self, folder: Location, version: Version) -> None:
        self.spared[folder] = None
        for inner, member in reversed(list(self._past.listed(version))):
            present = self._tree.info(folder + inner)
            if present and present.kind is not Kind.FOLDER and member.kind is not Kind.FOLDER:
                self._tree.take(folder + inner)
            elif present and present.kind is member.kind and self._tree.holds_nothing(folder + inner):
                self._drop_empty(folder + inner)

    def _drop_empty(self, folder: Location) -> Node:
        self._tree.watch(folder)
        return self._tree.take(folder)

    def _put_back(self, path: Location, thing: Node | Version, *, is_implied: bool) -> None:
        present = self._tree.info(path)
        if present and isinstance(thing, Version):
            is_there = thing.digest and thing.kind is not Kind.FOLDER and matches(thing, self._tree, path)
            if is_there or (is_implied and present.kind is Kind.FOLDER):
                return
        blocker = next(
            (path[:n] for n in range(1, len(path)) if (i := self._tree.info(path[:n])) and i.kind is not Kind.FOLDER),
            None,
        )
        if (present or blocker) and self._collides(blocker or path, "has been taken by something else"):
            return
        if blocker:
            self._tree.take(blocker)
        if isinstance(thing, Node):
            self._tree.put(path, thing)
        elif is_implied and self._history.tree.kept(thing.kept) is None:
            self._tree.make_folder(path).implied = True
        else:
            self._restore(path, path, thing, thing.permissions)
            self._tree.existing(path).implied = is_implied

    def _restore(self, path: Location, old_path: Location, version: Version, permissions: int | None) -> None:
        own = self._history.tree.kept(version.kept)
        if own and self._is_intact(version, own):
            self._tree.restore(path, version.kept, permissions)
            return
        for stop in self._past.trail(old_path, self._id):
            kept = self._history.tree.kept(stop.kept) if not stop.tails else None
            if kept and self._is_intact(version, kept, is_own=False):
                self._tree.restore(path, stop.kept, permissions)
                return
        if own is None:
            raise NotFound(f"Change {self._id} cannot be undone: its copy of {show(old_path)} is gone.")
        if not self._force:
            raise Conflict(
                f"The copy of {show(old_path)} that change {self._id} kept has been changed since, through another "
                "link to it or by a program that had it open. To have it back as it is now, pass force: true."
            )
        self._tree.restore(path, version.kept, permissions)

    def _is_intact(self, version: Version, kept: Tree, *, is_own: bool = True) -> bool:
        if not matches(version, kept, ()):
            return False
        if version.kind is not Kind.FOLDER:
            return True
        if version.digest:
            return is_own or format1.folder_digest(kept, ()) == version.digest
        return all(matches(member, kept, inner) for inner, member in self._past.listed(version))


def _permissions(before: Version, after: Version, present: int | None) -> int | None:
    """The old mode, but with no right that has been taken away since."""
    if present is None:
        return before.permissions
    if before.permissions is None or after.permissions is None or before.permissions == after.permissions:
        return present
    return before.permissions & ~(after.permissions & ~present)
