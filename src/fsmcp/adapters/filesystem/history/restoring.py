"""Puts an old version back, from whichever copy of it is still exact."""

from collections import defaultdict
from collections.abc import Iterator

from fsmcp.adapters.filesystem.errors import Conflict, NotFound
from fsmcp.adapters.filesystem.history import format1
from fsmcp.adapters.filesystem.history.past import Copy, Past
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import Kind, Tree
from fsmcp.adapters.filesystem.store.overlay import Node, Overlay
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Version, matches


class Restorer:
    """An undo moves a large copy out of the history, so the one that a change kept may lie somewhere else by now."""

    def __init__(self, tree: Transaction, past: Past, *, force: bool) -> None:
        self._tree = tree
        self._past = past
        self._force = force
        self._removed: dict[Location, list[Node]] = defaultdict(list)
        self.inexact: dict[Location, None] = {}
        """What force has brought back though its kept copy had been changed."""

    def remove(self, path: Location) -> Node:
        """Takes it out of the workspace, and remembers it in case an older change needs it."""
        node = self._tree.take(path)
        self._removed[path].append(node)
        return node

    def has_copy(self, version: Version) -> bool:
        return bool(version.kept) and self._past.locate(Copy(version.kept))[0] is not None

    def restore(self, path: Location, version: Version, permissions: int | None, source: Location, change: int) -> None:
        """`source` is the name that it had when `change` took it away."""
        if self._tree.node(path):
            self.remove(path)
        if self._restore_exactly(path, version, permissions, source, change):
            return
        if not self.has_copy(version):
            raise NotFound(
                f"Nothing was undone: the copy of {show(source)} that change {change} kept is gone. "
                "To revert the rest, name the other paths in only."
            )
        self._tree.restore(path, version.kept, permissions)
        if version.members and self._complete(path, version, source, change):
            return
        if not self._force:
            raise Conflict(
                f"Nothing was undone: the copy of {show(source)} that change {change} kept has been changed since, "
                "through another link to it or by a program that had it open. To have it back as it is now, pass "
                "force: true."
            )
        self.inexact[path] = None

    def _restore_exactly(
        self, path: Location, version: Version, permissions: int | None, source: Location, change: int
    ) -> bool:
        # Where the steps have come full circle, the file need not be touched at all.
        if version.kind is Kind.FILE and version.has_whole_digest:
            untouched = [node for node in self._removed[path][:1] if node.info.permissions == permissions]
            if self._reuse(path, untouched, version):
                return True
        for reference in self._references(version, source, change):
            kept, _ = self._past.locate(Copy(reference))
            if kept and self._is_intact(version, kept, is_own=reference == version.kept):
                self._tree.restore(path, reference, permissions)
                return True
        return self._reuse(path, self._removed[path][::-1], version)

    def _reuse(self, path: Location, removed: list[Node], version: Version) -> bool:
        for node in removed:
            if self._is_intact(version, Overlay(node), is_own=False):
                self._removed[path].remove(node)
                self._tree.put(path, node)
                return True
        return False

    def _references(self, version: Version, source: Location, change: int) -> Iterator[str]:
        if version.kept:
            yield version.kept
        for copy in self._past.returned_copies(version, source, change):
            if copy.kept and not copy.tails:
                yield copy.kept

    def _complete(self, path: Location, folder: Version, source: Location, change: int) -> bool:
        """Finds the members that an undo of only some paths has taken out of a kept folder."""
        is_exact = True
        for inner, member in self._past.listed(folder):
            if self._tree.info(path + inner) is None:
                is_exact &= self._restore_exactly(path + inner, member, member.permissions, source + inner, change)
            else:
                is_exact &= matches(member, self._tree, path + inner)
        return is_exact

    def _is_intact(self, version: Version, copy: Tree, *, is_own: bool) -> bool:
        if not matches(version, copy, ()):
            return False
        if version.kind is not Kind.FOLDER:
            return True
        if version.digest:
            return is_own or format1.folder_digest(copy, ()) == version.digest
        return all(matches(member, copy, inner) for inner, member in self._past.listed(version))

    def rewrite(self, path: Location, version: Version, source: Location, change: int) -> None:
        """For a file that a change altered in place, so that no copy was kept, and that has been replaced since."""
        old = self._past.open(version, source, change - 1)
        if old is None:
            raise NotFound(
                f"Nothing was undone: another program has replaced {show(path)} since change {change} appended to "
                "it, so what it held before is gone. To revert the rest, name the other paths in only."
            )
        with old:
            present = self._tree.info(path)
            is_file = present is not None and present.kind is Kind.FILE
            self._tree.require_room(path, old.size)
            with self._tree.new_file(path) as new:
                for block in old.blocks():
                    new.write(block)
                self._tree.put(path, new.finish(None if is_file else version.permissions, version.modified_ns))


def permissions_to_restore(before: Version, after: Version, present: int) -> int:
    """The old mode, but with no right that has been taken away since."""
    if before.permissions is None or after.permissions is None or before.permissions == after.permissions:
        return present
    taken_away = after.permissions & ~present
    return before.permissions & ~taken_away
