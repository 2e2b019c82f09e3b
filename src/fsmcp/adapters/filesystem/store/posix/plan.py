"""Turns a transaction's net effect into steps for the disk and edits for the history.

First everything that leaves its place is taken out, deepest first. Then everything that arrives is put in, shallowest
first. So each step has a name that is its alone, and recovery can tell from the disk whether it was taken.
"""

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.overlay import Difference, Node
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.posix import log
from fsmcp.adapters.filesystem.store.posix.drafts import Drafts
from fsmcp.adapters.filesystem.store.posix.pack import Pack, part
from fsmcp.adapters.filesystem.store.posix.staging import FOLDER, Site
from fsmcp.adapters.filesystem.store.posix.steps import (
    MAKE_FOLDER,
    REMOVE_FOLDER,
    RENAME,
    REPLACE,
    TAIL,
    Displaced,
    NewEnd,
    Step,
)
from fsmcp.adapters.filesystem.store.posix.tree import PosixTree
from fsmcp.adapters.filesystem.store.posix.volume import STATE
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import (
    SMALL_BYTES,
    Edit,
    Tail,
    Version,
    describe,
    file_digest,
    member_line,
)

SHARED_COPY_BYTES = 64 * 1024 * 1024
"""A file that has another name could still be changed through that, so up to this size the history copies it."""
RESTORED_READ_BYTES = 256 * 1024 * 1024
"""How much is read of what an undo moves back, to know it again by its bytes."""
SPARE_APPEND_BYTES = 32 * 1024
"""A file up to this size is copied after an append too, so that the append can be merged out of later edits."""
LEAST_READ_BYTES = 16 * 1024
LINES_PER_WRITE = 4096


def place_of(node: Node) -> Location:
    """Where its content lies, from the base."""
    assert isinstance(node.tree, PosixTree)
    return node.tree.root + node.source


class Plan:
    """`describe_arrivals` needs no lock. `build` runs with the paths locked."""

    def __init__(self, transaction: Transaction, root: Location, drafts: Drafts, pack: Pack) -> None:
        self._transaction = transaction
        self._root = root
        self._drafts = drafts
        self._pack = pack
        self.differences = list(transaction.differences())
        self.placed = {d.arriving: d.location for d in self.differences if d.arriving and d.location}
        self.left = {d.leaving: d for d in self.differences if d.leaving}
        self.tails = dict.fromkeys(node for node in transaction.tails if transaction.location_of(node) is not None)
        self.staged = [node for node in self.placed if node.tree and not self.is_original(node)]
        self.edits: list[Edit] = []
        self.kept_bytes = 0
        self.copies: list[Node] = []
        """Made for the history, of what cannot simply be moved there."""
        self.is_near = True
        """Every step stays on the state's own file system."""
        self._first: list[Step] = []
        self._takes: list[Step] = []
        self._puts: list[Step] = []
        self._entries: Counter[Node] = Counter()
        self._slots = itertools.count()
        self._id = 0

    def is_original(self, node: Node) -> bool:
        return node.tree is self._transaction.tree

    def paths(self) -> set[Location]:
        """What must be locked, from the workspace's root."""
        originals = [node.source for node in (*self.left, *self.tails) if self.is_original(node)]
        return {*originals, *self.placed.values()}

    def describe_arrivals(self) -> None:
        for node in self.staged:
            if node.info.kind is Kind.FOLDER:
                node.version = self._survey(node, RESTORED_READ_BYTES if node.restored else math.inf)
            elif node.version is None and node.tree:
                most = RESTORED_READ_BYTES if node.restored else math.inf
                node.version = describe(node.tree, node.source, node.info, most)
            if node.tree and node.version and not node.version.has_whole_digest:
                node.version.identity = node.tree.identity(node.source)

    def build(self, change_id: int) -> list[Step]:
        """The source of a change in place is the pack, which has no name yet."""
        self._id, exact = change_id, self._transaction.relied_on
        ends = self._change_ends()
        sources: dict[Node, Location] = {}
        for node, difference in self.left.items():
            if node in self.placed and node.tree:
                sources[node] = self._set_off(node, difference)
        for difference in self.differences:
            leaving, arriving, location = difference
            removed = leaving if leaving and leaving.tree and leaving not in self.placed else None
            swaps = bool(removed and arriving and Kind.FOLDER not in (removed.info.kind, arriving.info.kind))
            removal = self._remove(removed, removed in exact, swaps=swaps) if removed else None
            if arriving and location:
                source = sources.get(arriving) or (place_of(arriving) if arriving.tree else ())
                self._put(source, self._root + location, removal if swaps else None)
            self._add_edits(removed, arriving, location, swaps=swaps)
        self._takes.sort(key=lambda step: -len(step.source))
        self._puts.sort(key=lambda step: len(step.target))
        if self._takes and self._puts:
            # Tells recovery that all was taken out, since names that were emptied may be filled again from here on.
            self._takes.append(Step(MAKE_FOLDER, self._drafts.name(FOLDER)))
        return [*self._first, *ends, *self._takes, *self._puts]

    def _change_ends(self) -> list[Step]:
        steps = []
        for node in self.tails:
            assert node.tree
            assert node.tail
            offset, added = node.tail
            self._site_around(node)
            modified = self._transaction.tails[node] or time.time_ns()
            with node.tree.open(node.source) as file:
                removed = file.read(offset, node.found.size - offset)
                is_small = node.found.size <= SMALL_BYTES
                before = Version(Kind.FILE, node.found.size, node.found.permissions, node.found.modified_ns)
                before.digest = file_digest(Piece(file, 0, offset, removed), whole=is_small)
                after = replace(before, size=offset + len(added), modified_ns=modified)
                after.digest = file_digest(Piece(file, 0, offset, added), whole=after.size <= SMALL_BYTES)
                prefix = file_digest(Piece(file, 0, offset), whole=False)
                if self._transaction.keeps and after.size <= SPARE_APPEND_BYTES:
                    after.kept = self._pack.add(file.read(0, offset) + added)
            end = NewEnd(offset, self._pack.size, len(removed), len(added), modified, prefix)
            tail = Tail(offset, self._pack.add(removed) if removed else "", self._pack.add(added) if added else "")
            steps.append(Step(TAIL, place_of(node), end=end))
            location = self._transaction.location_of(node)
            self.edits.append(Edit(node.source, location, before, after, node in self.placed, partial=True, tail=tail))
        return steps

    def _set_off(self, node: Node, difference: Difference) -> Location:
        """Returns where something that moves can be fetched from."""
        source, site = place_of(node), self._site_around(node)
        above: Node | None = self._transaction.root if self.is_original(node) else None
        for name in node.source[:-1]:
            above = above and above.children.get(name)
            above = None if above in self.placed else above
        if above and difference.arriving is None and difference.location == node.source:
            return source
        # Not in the staging folder, which a crash would empty.
        transit = self._slot(site) if site.is_near else self._drafts.name(site.scratch)
        self._takes.append(Step(RENAME, transit, source))
        return transit

    def _remove(self, node: Node, is_exact: bool, *, swaps: bool) -> Step:
        assert node.tree
        site, info = self._site_around(node), node.found
        is_kept = self._transaction.keeps and self.is_original(node)
        if info.kind is Kind.FOLDER:
            version = self._survey(node, None)
        else:
            version = (None if node.tail else node.version) or describe(node.tree, node.source, info)
        if info.kind is Kind.FOLDER or not version.has_whole_digest:
            version.identity = node.tree.identity(node.source)
        node.version = version
        needs_copy = not site.is_near or (info.is_shared and info.size <= SHARED_COPY_BYTES and bool(version.digest))
        is_stuck = info.kind is Kind.FOLDER and self.is_original(node) and self._drafts.has_stuck_folders
        needs_copy |= is_stuck
        if (is_kept and not needs_copy) or (node.restored and site.is_near):
            kept = slot = self._slot(site)
        else:
            kept = self._drafts.name(site.scratch)
        if is_kept and needs_copy:
            slot = self._slot(site)
            own = self._drafts.site((*site.state, FOLDER[-1]))
            self._drafts.require_room(own.folder, version.size)
            self.copies.append(self._drafts.clone(node.tree, node.source, own, exact=True, skip=self._gone_from(node)))
            self._first.append(Step(RENAME, slot, place_of(self.copies[-1])))
        if is_kept:
            version.kept = "/".join(slot)
            self.kept_bytes += version.size
        size = self._entries[node] if info.kind is Kind.FOLDER else info.size
        displaced = Displaced(size, info.modified_ns, version.digest, is_exact)
        step = Step(RENAME, kept, place_of(node), displaced=displaced)
        if is_stuck:
            self._takes += self._dismantle(node, site)
        elif not swaps:
            self._takes.append(step)
        return step

    def _dismantle(self, folder: Node, site: Site) -> Iterator[Step]:
        """Takes out a folder that cannot be renamed, piece by piece."""
        for location, info in walk.entries(self._transaction.tree, folder.source, None, self._gone_from(folder)):
            place = self._root + location
            if info.kind is Kind.FOLDER:
                yield Step(REMOVE_FOLDER, place, place)
            else:
                displaced = Displaced(info.size, info.modified_ns, "", is_exact=True)
                yield Step(RENAME, self._drafts.name(site.scratch), place, displaced=displaced)

    def _put(self, source: Location, target: Location, removal: Step | None) -> None:
        if removal:
            self._puts.append(Step(REPLACE, target, source, removal.target, removal.displaced))
        else:
            self._puts.append(Step(RENAME, target, source) if source else Step(MAKE_FOLDER, target))

    def _add_edits(
        self, removed: Node | None, arriving: Node | None, location: Location | None, *, swaps: bool
    ) -> None:
        is_new = arriving is not None and not self.is_original(arriving)
        edit = Edit(None, None, None, None)
        if removed and self.is_original(removed):
            edit.old, edit.before, edit.implied = removed.source, removed.version, removed.implied
            if not (swaps and is_new):
                self.edits.append(edit)
                edit = Edit(None, None, None, None)
        if arriving and is_new:
            edit.new, edit.after = location, arriving.version or Version(Kind.FOLDER)
            edit.implied, edit.partial = arriving.implied, arriving.partial and edit.old is not None
            self.edits.append(edit)
        elif arriving and arriving.tree and not arriving.tail:
            version = describe(arriving.tree, arriving.source, arriving.found)
            if not version.has_whole_digest:
                version.identity = arriving.tree.identity(arriving.source)
            self.edits.append(Edit(arriving.source, location, version, version, moved=True))

    def _survey(self, node: Node, allowance: float | None) -> Version:
        """Lists a folder's members in the pack, reading up to `allowance` bytes. None reads only shared files."""
        assert node.tree
        version = describe(node.tree, node.source, node.found)
        start, lines = self._pack.size, []
        members = walk.entries(node.tree, node.source, [], self._gone_from(node))
        for location, info in itertools.islice(members, 1, None):
            self._entries[node] += 1
            if info.kind is not Kind.FOLDER:
                version.size, version.files = version.size + info.size, version.files + 1
            if not self._transaction.keeps:
                continue
            if allowance is None:
                most: float = SHARED_COPY_BYTES if info.is_shared else -1
            else:
                most = allowance if allowance > 0 else -1
                allowance -= max(info.size, LEAST_READ_BYTES)
            lines.append(member_line(location[len(node.source) :], describe(node.tree, location, info, most)))
            if len(lines) == LINES_PER_WRITE:
                self._pack.add("".join(lines).encode())
                lines.clear()
        if lines:
            self._pack.add("".join(lines).encode())
        if self._pack.size > start:
            version.members = part(start, self._pack.size - start)
        return version

    def _gone_from(self, folder: Node) -> set[Location]:
        """What other steps take out of it."""
        gone, pending = set[Location](), [folder]
        while pending:
            node = pending.pop()
            gone.update(first.source for first in node.changed.values() if first in self.left and first)
            pending += (child for child in node.children.values() if child and child not in self.left and child.tree)
        return {source for source in gone if is_within(source, folder.source)}

    def _site_around(self, node: Node) -> Site:
        return self.note_site(self._drafts.site(place_of(node)[:-1]))

    def note_site(self, site: Site) -> Site:
        self.is_near &= site.is_near and site.state == STATE
        return site

    def _slot(self, site: Site) -> Location:
        return log.slot(site.state, self._id, next(self._slots))
