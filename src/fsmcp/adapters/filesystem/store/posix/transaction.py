"""A transaction on the volume: it stages with no lock, and then locks, checks and commits."""

import errno
import time
from collections.abc import Callable

from fsmcp.adapters.filesystem.errors import Denied, NotFound, Stale
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Info, Kind
from fsmcp.adapters.filesystem.store.overlay import Node, Overlay, is_untouched
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.posix import staging
from fsmcp.adapters.filesystem.store.posix.committer import Committer
from fsmcp.adapters.filesystem.store.posix.contents import SPARE_COPY_BYTES, Contents
from fsmcp.adapters.filesystem.store.posix.drafts import Drafts, Explained, PosixNewFolder
from fsmcp.adapters.filesystem.store.posix.files import PosixInfo
from fsmcp.adapters.filesystem.store.posix.journal import Entry
from fsmcp.adapters.filesystem.store.posix.ledger import Locks
from fsmcp.adapters.filesystem.store.posix.new_file import PosixNewFile
from fsmcp.adapters.filesystem.store.posix.pack import parse_reference
from fsmcp.adapters.filesystem.store.posix.plan import Plan, place_of
from fsmcp.adapters.filesystem.store.posix.preparation import Preparation
from fsmcp.adapters.filesystem.store.posix.staging import Site
from fsmcp.adapters.filesystem.store.posix.tree import PosixTree
from fsmcp.adapters.filesystem.store.transaction import Commit, NewFolder, Transaction

MAX_TAIL_BYTES = 64 * 1024 * 1024

_OVERTAKEN = (errno.EEXIST, errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EISDIR, errno.ELOOP)


class PosixTransaction(Transaction):
    """See `committer` for what a commit promises."""

    tree: PosixTree

    def __init__(self, tree: PosixTree, committer: Committer) -> None:
        super().__init__(tree)
        self._committer = committer
        self._drafts = Drafts(tree.volume, committer.staging, committer.token, tree.root, tree.job)
        self._contents = Contents(self._drafts)
        self._watched: dict[Location, walk.Totals] = {}
        self._to_restore: set[Node] = set()
        self._is_handed_over = False
        self._locks = Locks(tree.volume)

    def restart(self) -> None:
        self._contents.pack.close()
        self._drafts.discard()
        self.tree.cursor.reset()
        super().restart()
        self._contents, self._watched, self._to_restore = Contents(self._drafts), {}, set()

    def close(self) -> None:
        self._contents.pack.close()
        self.tree.cursor.reset()
        self._drafts.cursor.reset()
        if not self._is_handed_over:
            self._release()

    def _release(self) -> None:
        self._locks.close()
        self._drafts.discard()

    def _hand_over(self) -> Callable[[], None]:
        """An unfinished change keeps its locks and its staged content. Returns what lets go of them."""
        self._is_handed_over = True
        return self._release

    def exclude(self, key: str) -> None:
        with self._explained(()):
            self._locks.hold_name(key)
            self._committer.catch_up()

    def require_room(self, location: Location, size: int) -> None:
        with self._explained(location):
            self._drafts.require_room(self._site(location).folder, size)

    def new_file(self, location: Location) -> PosixNewFile:
        present = self.node(location)
        with self._explained(location):
            if present is None or present.info.kind is not Kind.FILE:
                return self._drafts.file(self._site(location), location)
            self._require_writable(location, present)
            return self._contents.successor(present, self._site(location), location)

    def _require_writable(self, location: Location, node: Node) -> None:
        if node.tree is self.tree and not self.tree.cursor.may_write(place_of(node)):
            raise Denied(f"Permission denied: {show(location)} is read-only. Write to another path.")

    def new_folder(self, location: Location) -> NewFolder:
        def twin_of(inner: Location) -> Site | None:
            info = self.info(location + inner)
            return self._site((*location, *inner, "")) if info and info.kind is Kind.FOLDER else None

        with self._explained(location):
            return PosixNewFolder(self._drafts, twin_of(()) or self._site(location), location, twin_of)

    def write(self, location: Location, data: bytes, permissions: int | None = None) -> Node:
        self.require_room(location, len(data))
        with self.new_file(location) as file:
            node = self._contents.fill(file, data, permissions, None, keeps=self.keeps)
        super().put(location, node)
        return node

    def replace_tail(self, location: Location, offset: int, data: bytes, modified_ns: int | None = None) -> None:
        node = self.existing(location)
        stays, tail = node.tail or (node.info.size, b"")
        stays, tail = (offset, data) if offset <= stays else (stays, tail[: offset - stays] + data)
        is_short = node.found.size - stays + len(tail) <= MAX_TAIL_BYTES
        if node.tree is self.tree and is_short and not node.found.is_shared:
            with self._explained(location):
                self._require_writable(location, node)
            node.tail, self.tails[node] = (stays, tail), modified_ns
            node.info = Info(Kind.FILE, stays + len(tail), node.found.permissions, modified_ns or time.time_ns())
            return
        # Another name may share these bytes, perhaps in the history or in another workspace, and must not change too.
        with Piece(self.open(location), 0, offset, data) as whole:
            self.require_room(location, whole.size)
            with self.new_file(location) as file:
                if whole.size <= SPARE_COPY_BYTES:
                    successor = self._contents.fill(
                        file, whole.read(0, whole.size), None, modified_ns, keeps=self.keeps
                    )
                else:
                    file.copy_from(whole)
                    successor = file.finish(None, modified_ns)
        successor.partial = node.partial or node.tree is self.tree
        self.put(location, successor)

    def copy(self, source: Location, target: Location) -> None:
        size = self.watch(source)
        self.require_room(target, size)
        with self._explained(target):
            node = self._drafts.clone(self.view(source), (), self._site(target), exact=False, total=size)
        self.put(target, node)

    def watch(self, location: Location) -> int:
        node = self.existing(location)
        if node.tree is self.tree:
            self.relied_on.add(node)
            totals = self._watch(node)
            if is_untouched(node):
                return totals.size
        return walk.measure(self.view(location), ()).size

    def _watch(self, node: Node) -> walk.Totals:
        if node.source not in self._watched:
            self._watched[node.source] = walk.measure(self.tree, node.source)
        return self._watched[node.source]

    def put(self, location: Location, node: Node) -> None:
        with self._explained(location):
            site = self._site(location)
            if self._is_foreign(node, site):
                node = self._carry_over(node, site)
        super().put(location, node)

    def _is_foreign(self, node: Node, site: Site) -> bool:
        """Whether no rename leads from where it lies."""
        if node.tree is self.tree and node.info.kind is Kind.FOLDER and self._drafts.has_stuck_folders:
            return True
        if node.tree:
            return self._drafts.site(place_of(node)[:-1]).domain != site.domain
        return any(self._is_foreign(child, site) for child in node.children.values() if child)

    def _carry_over(self, node: Node, site: Site) -> Node:
        """A copy, to stand in for a move. The original counts as removed."""
        if node.tree is self.tree:
            self._watch(node)
        tree, top = (node.tree, node.source) if node.tree and is_untouched(node) else (Overlay(node), ())
        size = walk.measure(tree, top).size
        self._drafts.require_room(site.folder, size)
        copy = self._drafts.clone(tree, top, site, exact=True, total=size)
        self._contents.set_permissions(copy, node.info.permissions)
        return copy

    def restore(self, location: Location, kept: str, permissions: int | None) -> None:
        source, part = parse_reference(kept)
        own = self._drafts.tree
        info = own.info(source)
        if info is None:
            raise NotFound(f"The copy of {show(location)} that the history kept is gone.")
        if part:
            with Piece(own.open(source), *part) as file:
                self.write(location, file.read(0, file.size), permissions)
            return
        node = Node(own, source, info)
        node.restored = True
        if info.kind is not Kind.FOLDER:
            # Left until the commit, since a later step may replace it.
            self._to_restore.add(node)
            if permissions is not None and permissions != info.permissions:
                node.info = Info(info.kind, info.size, permissions, info.modified_ns)
        elif not self.is_dry:
            with self._explained(location):
                node = self._contents.restored_folder(node, self._site(location))
        self.put(location, node)

    def _check_movable(self, location: Location, node: Node) -> None:
        info = node.found
        if info.kind is Kind.FOLDER and node.tree is self.tree and isinstance(info, PosixInfo):
            self.tree.require_movable(node.source, info)

    def commit(self, record: Callable[[Commit], bytes]) -> None:
        plan = Plan(self, self.tree.root, self._drafts, self._contents.pack)
        preparation = Preparation(self.tree.volume, self, plan, self._contents)
        paths = plan.paths()
        subject = min(paths, default=())
        with self._explained(subject):
            for node, location in plan.placed.items():
                site = plan.note_site(self._site(location))
                if node in self._to_restore:
                    self._contents.finish_restoring(node, site, location)
            plan.describe_arrivals()
            preparation.sync_arrivals()
            was_locked = self._locks.hold_paths([self.tree.root + path for path in (*paths, *self._watched)])
            # A folder may have been moved meanwhile, and its handle with it.
            self.tree.cursor.reset()
            self._drafts.cursor.reset()
            change_id = self._committer.begin()
            preparation.check()
            # With the locks held throughout only another program can have got in, and it would do so again and again.
            for source, totals in () if was_locked else self._watched.items():
                if walk.measure(self.tree, source) != totals:
                    raise Stale(show(source))
            entry = preparation.entry(change_id, record)
            self.job.commit()
            self._take_steps(entry, subject, defers=preparation.defers)

    def _take_steps(self, entry: Entry, subject: Location, *, defers: bool) -> None:
        try:
            self._committer.commit(entry, defers=defers, later=self._hand_over)
        except OSError as error:
            may_copy = error.errno == errno.EXDEV and self._committer.staging.learn_from_failed_rename(self.tree.root)
            if not may_copy and error.errno not in _OVERTAKEN:
                raise
            raise Stale(show(subject)) from error
        self.tree.cursor.reset()
        for step in () if self._is_handed_over else entry.steps:
            if step.source[:-1] == staging.FOLDER and not step.end:
                self._drafts.names.pop(step.source, None)

    def _site(self, location: Location) -> Site:
        """Of the nearest folder above it that is on disk."""
        host = folder = self.root
        self.last_site = location
        for name in location[:-1]:
            child = self.child(folder, name)
            if child is None or child.info.kind is not Kind.FOLDER:
                break
            folder = child
            host = child if child.tree else host
        return self._drafts.site(place_of(host))

    def _explained(self, location: Location) -> Explained:
        return Explained(self._drafts, location)
