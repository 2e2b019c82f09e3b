"""A transaction on the volume: it stages with no lock, and then locks, checks and commits."""

import errno
import os
import stat
import time
from collections.abc import Callable

from fsmcp.adapters.filesystem.errors import Denied, FileError, NotFound, Stale, VolumeFull
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Info, Kind
from fsmcp.adapters.filesystem.store.overlay import Node, Overlay, is_untouched
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.posix import log, system
from fsmcp.adapters.filesystem.store.posix.committer import Committer
from fsmcp.adapters.filesystem.store.posix.drafts import (
    CONTENT_ATTRIBUTES,
    Drafts,
    Explained,
    PosixNewFolder,
    copy_metadata,
)
from fsmcp.adapters.filesystem.store.posix.files import PosixFile, PosixInfo
from fsmcp.adapters.filesystem.store.posix.journal import CarriedFile, Entry
from fsmcp.adapters.filesystem.store.posix.ledger import Locks
from fsmcp.adapters.filesystem.store.posix.new_file import PosixNewFile
from fsmcp.adapters.filesystem.store.posix.pack import Pack, parse_reference
from fsmcp.adapters.filesystem.store.posix.plan import Plan, place_of
from fsmcp.adapters.filesystem.store.posix.staging import Site
from fsmcp.adapters.filesystem.store.posix.steps import RENAME, Step
from fsmcp.adapters.filesystem.store.posix.tree import PosixTree
from fsmcp.adapters.filesystem.store.posix.volume import STATE
from fsmcp.adapters.filesystem.store.transaction import Commit, NewFolder, Transaction
from fsmcp.adapters.filesystem.store.versions import SMALL_BYTES, Version, file_digest

SPARE_COPY_BYTES = 4 * 1024 * 1024
"""New text up to this size is kept too, so that it can be merged and compared after another program has changed it."""
MAX_TAIL_BYTES = 64 * 1024 * 1024
COPIED_FOLDER_BYTES = 16 * 1024 * 1024
COPIED_FOLDER_FILES = 1000

_OWNERS = {(os.geteuid(), group) for group in (os.getegid(), *os.getgroups())}
_OVERTAKEN = (errno.EEXIST, errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EISDIR, errno.ELOOP)


class PosixTransaction(Transaction):
    """See `committer` for what a commit promises."""

    tree: PosixTree

    def __init__(self, tree: PosixTree, committer: Committer) -> None:
        super().__init__(tree)
        self._committer = committer
        self._drafts = Drafts(tree.volume, committer.staging, committer.token, tree.root, tree.job)
        self._is_handed_over = False
        self._reset()
        self._locks = Locks(tree.volume)

    def _reset(self) -> None:
        self._pack = Pack(self._drafts)
        self._watched: dict[Location, walk.Totals] = {}
        self._carried: dict[Node, int] = {}
        """Staged files that the journal can carry, and where each starts in the pack."""
        self._to_restore: dict[Node, None] = {}
        self._times: dict[Node, int] = {}

    def restart(self) -> None:
        self._pack.close()
        self._drafts.discard()
        self.tree.cursor.reset()
        super().restart()
        self._reset()

    def close(self) -> None:
        self._pack.close()
        self.tree.cursor.reset()
        self._drafts.cursor.reset()
        if not self._is_handed_over:
            self._release()

    def _release(self) -> None:
        self._locks.close()
        self._drafts.discard()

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
            if present is None or present.tree is None or present.info.kind is not Kind.FILE:
                return self._drafts.file(self._site(location), location)
            if present.tree is self.tree and not self.tree.cursor.may_write(place_of(present)):
                raise Denied(f"Permission denied: {show(location)} is read-only. Write to another path.")
            return self._successor(present, location, present.info.permissions)

    def _successor(self, node: Node, location: Location, permissions: int, *, same_bytes: bool = False) -> PosixNewFile:
        assert node.tree
        file = self._drafts.file(self._site(location), location, inherits=False)
        try:
            with node.tree.open(node.source) as original:
                copy_metadata(original.descriptor, file.descriptor, () if same_bytes else CONTENT_ATTRIBUTES)
                if node in self.relied_on and node.tree is self.tree and original.size <= SMALL_BYTES:
                    digest, info = file_digest(original, whole=True), node.found
                    node.version = Version(Kind.FILE, info.size, info.permissions, info.modified_ns, digest)
            file.permissions = permissions
        except BaseException:
            file.close()
            raise
        return file

    def new_folder(self, location: Location) -> NewFolder:
        def twin_of(inner: Location) -> Site | None:
            info = self.info(location + inner)
            return self._site((*location, *inner, "")) if info and info.kind is Kind.FOLDER else None

        with self._explained(location):
            return PosixNewFolder(self._drafts, twin_of(()) or self._site(location), location, twin_of)

    def write(self, location: Location, data: bytes, permissions: int | None = None) -> Node:
        self.require_room(location, len(data))
        with self.new_file(location) as file:
            node = self._fill(file, data, permissions)
        self.put(location, node)
        return node

    def _fill(self, file: PosixNewFile, data: bytes, permissions: int | None, modified_ns: int | None = None) -> Node:
        file.write(data)
        node, start = file.finish(permissions, modified_ns), self._pack.size
        is_text = b"\0" not in data[:8192] or data.startswith((b"\xff\xfe", b"\xfe\xff"))
        if node.version and (
            self._pack.has_room(len(data)) or (self.keeps and is_text and len(data) <= SPARE_COPY_BYTES)
        ):
            with self._explained(()):
                node.version.kept = self._pack.add(data, is_needed=False)
            # A security label comes back by itself. No other attribute would.
            is_plain = all(name.startswith("security.") for name in system.attributes(file.descriptor))
            if is_plain and len(self._pack.head) == self._pack.size:
                self._carried[node] = start
        return node

    def replace_tail(self, location: Location, offset: int, data: bytes, modified_ns: int | None = None) -> None:
        node = self.existing(location)
        stays, tail = node.tail or (node.info.size, b"")
        stays, tail = (offset, data) if offset <= stays else (stays, tail[: offset - stays] + data)
        is_short = node.found.size - stays + len(tail) <= MAX_TAIL_BYTES
        if node.tree is self.tree and is_short and not node.found.is_shared:
            with self._explained(location):
                if not self.tree.cursor.may_write(place_of(node)):
                    raise Denied(f"Permission denied: {show(location)} is read-only. Write to another path.")
            node.tail, self._times[node] = (stays, tail), modified_ns or 0
            node.info = Info(Kind.FILE, stays + len(tail), node.found.permissions, modified_ns or time.time_ns())
            self.tails[node] = None
            return
        # Another name shares these bytes, perhaps in the history or in another workspace, and must not change too.
        with Piece(self.open(location), 0, offset, data) as whole:
            self.require_room(location, whole.size)
            with self.new_file(location) as file:
                if whole.size <= SPARE_COPY_BYTES:
                    successor = self._fill(file, whole.read(0, whole.size), None, modified_ns)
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
        totals = walk.Totals(0, 0, 0)
        if node.tree is self.tree:
            totals = self._watched.setdefault(node.source, walk.measure(self.tree, node.source))
            self.relied_on.add(node)
        return (
            totals.size if node.tree is self.tree and is_untouched(node) else walk.measure(self.view(location), ()).size
        )

    def put(self, location: Location, node: Node) -> None:
        with self._explained(location):
            site = self._site(location)
            if self._is_foreign(node, site):
                size = walk.measure(Overlay(node), ()).size
                self._drafts.require_room(site.folder, size)
                if node.tree is self.tree:
                    self._watched.setdefault(node.source, walk.measure(self.tree, node.source))
                tree, top = (node.tree, node.source) if node.tree and is_untouched(node) else (Overlay(node), ())
                permissions = node.info.permissions if node in self._to_restore else None
                node = self._drafts.clone(tree, top, site, exact=True, total=size)
                self._set_permissions(node, permissions)
        super().put(location, node)

    def _is_foreign(self, node: Node, site: Site) -> bool:
        """Whether no rename leads from where it lies."""
        if node.tree:
            return self._drafts.site(place_of(node)[:-1]).domain != site.domain
        return any(self._is_foreign(child, site) for child in node.children.values() if child)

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
        if permissions is not None and permissions != info.permissions:
            node.info = Info(info.kind, info.size, permissions, info.modified_ns)
        with self._explained(location):
            site = self._site(location)
            if info.kind is Kind.FOLDER and not self.is_dry and _copies_exactly(own, source):
                node = self._copy_of(node, lambda: self._drafts.clone(own, source, site, exact=True))
            else:
                # Left until the commit, since a later step may replace it.
                self._to_restore[node] = None
        self.put(location, node)

    def _copy_of(self, kept: Node, make: Callable[[], Node]) -> Node:
        """With no room for a copy, the kept content itself goes back."""
        try:
            with self._explained(()):
                return make()
        except VolumeFull:
            return kept

    def _finish_restore(self, node: Node, location: Location) -> None:
        info, permissions = node.found, node.info.permissions

        def copy() -> Node:
            if info.kind is Kind.FILE and info.size <= SMALL_BYTES:
                with node.open() as kept, self._successor(node, location, permissions, same_bytes=True) as file:
                    return self._fill(file, kept.read(0, kept.size), permissions, info.modified_ns)
            return self._drafts.clone(self._drafts.tree, node.source, self._site(location), exact=True)

        is_small = info.kind is not Kind.FOLDER and info.size <= SMALL_BYTES and _is_ordinary(info)
        successor = self._copy_of(node, copy) if is_small or (info.is_shared and node.info is not info) else node
        if successor is not node:
            node.source, node.found, node.info = successor.source, successor.found, successor.info
            node.version, node.restored = successor.version, False
            if successor in self._carried:
                self._carried[node] = self._carried[successor]
        self._set_permissions(node, permissions)

    def _set_permissions(self, node: Node, permissions: int | None) -> None:
        if permissions is not None and permissions != node.found.permissions and node.found.kind is Kind.FILE:
            with PosixFile(self._drafts.cursor.open(node.source), self.job, ()) as file:
                os.fchmod(file.descriptor, permissions)
                node.found = node.info = PosixInfo(os.fstat(file.descriptor))
            if node.version:
                node.version.permissions = permissions

    def _check_movable(self, location: Location, node: Node) -> None:
        info = node.found
        if info.kind is Kind.FOLDER and node.tree is self.tree and isinstance(info, PosixInfo):
            self.tree.require_movable(node.source, info)

    def commit(self, record: Callable[[Commit], bytes]) -> None:
        plan = Plan(self, self.tree.root, self._drafts, self._pack)
        paths = sorted(plan.paths())
        subject = paths[0] if paths else ()
        with self._explained(subject):
            for node, location in plan.placed.items():
                plan.note_site(self._site(location))
                if node in self._to_restore:
                    self._finish_restore(node, location)
            plan.describe_arrivals()
            is_carried = self.tree.volume.is_ordered and plan.is_near
            if not all(is_carried and node in self._carried for node in plan.staged):
                self._sync([node for node in plan.staged if not node.restored])
                self._carried = {}
            was_locked = self._locks.hold_paths([self.tree.root + path for path in (*paths, *self._watched)])
            self.tree.cursor.reset()
            self._drafts.cursor.reset()
            self._committer.catch_up()
            self._check(plan, watches=not was_locked)
            entry = self._entry(plan, self._committer.next_id(), record)
            self.job.commit()
            try:
                self._committer.commit(
                    entry, defers=self.tree.volume.is_ordered and plan.is_near, later=self._hand_over
                )
            except OSError as error:
                if error.errno == errno.EXDEV and self.tree.root not in self._committer.staging.distrusted:
                    self._committer.staging.distrusted.add(self.tree.root)
                elif error.errno not in _OVERTAKEN:
                    raise
                raise Stale(show(subject)) from error
        for step in entry.steps:
            if step.source[:-1] == (*STATE, "staging"):
                self._drafts.names.pop(step.source, None)
        self.tree.cursor.reset()

    def _hand_over(self) -> Callable[[], None]:
        """An unfinished change keeps its locks and its staged content. Returns what lets go of them."""
        self._is_handed_over = True
        return self._release

    def _check(self, plan: Plan, *, watches: bool) -> None:
        for node in (*plan.left, *plan.tails):
            if not plan.is_original(node):
                continue
            now = self.tree.info(node.source)
            is_append = node in plan.tails and node.tail is not None and node.tail[0] == node.found.size
            if now is None or not now.is_same(node.found) or now.kind is not node.found.kind:
                raise Stale(show(node.source))
            if now.version == node.found.version:
                continue
            if node in self.relied_on and not is_append and now.kind is not Kind.FOLDER:
                raise Stale(show(node.source))
            node.found, node.version = now, None
            if is_append and node.tail:
                node.tail = now.size, node.tail[1]
        for leaving, arriving, location in plan.differences:
            folder = arriving.parent if arriving else None
            if leaving is None and folder and location and plan.is_original(folder):
                is_there = self.tree.info(folder.source)
                if not (is_there and is_there.kind is Kind.FOLDER) or self.tree.info((*folder.source, location[-1])):
                    raise Stale(show(location))
        for source, totals in self._watched.items() if watches else ():
            if walk.measure(self.tree, source) != totals:
                raise Stale(show(source))

    def _entry(self, plan: Plan, change_id: int, record: Callable[[Commit], bytes]) -> Entry:
        pack, slot = self._pack, log.slot(STATE, change_id, "pack")
        ends = plan.change_ends(self._times)
        steps = plan.build(change_id, self.relied_on, ends)
        line = record(Commit(change_id, plan.edits, plan.kept_bytes, "/".join(slot), pack))
        defers = self.tree.volume.is_ordered and plan.is_near
        carried = {node: self._carried[node] for node in plan.staged if node in self._carried}
        unsynced = plan.copies if defers else [*plan.copies, *carried]
        files = [_carried_file(node, start) for node, start in carried.items()] if defers else []
        if pack.size and (self.keeps or ends):
            staged = pack.finish()
            steps = [step._replace(source=staged.source) if step.end else step for step in steps]
            if self.keeps:
                steps.append(Step(RENAME, slot, staged.source))
            if defers and len(pack.head) == pack.size:
                files.append(_carried_file(staged, 0)._replace(modified_ns=0))
            elif pack.is_needed:
                unsynced = [*unsynced, staged]
        self._sync(unsynced)
        return Entry(change_id, time.time_ns(), steps, files, line, bytes(pack.head) if files else b"")

    def _sync(self, nodes: list[Node]) -> None:
        if not nodes:
            return
        own, volume = self._drafts.tree, self.tree.volume
        places = [
            location
            for node in nodes
            for location, info in walk.entries(own, node.source, [])
            if info.kind in (Kind.FILE, Kind.FOLDER)
        ]
        if not volume.is_ordered or len(places) < len(nodes):
            places += {node.source[:-1] for node in nodes}
        try:
            with self._explained(()):
                volume.sync(self._drafts.cursor, places)
        except VolumeFull as error:
            # A sync that fails drops the data, and the next one would report success.
            error.is_final = True
            raise

    def _site(self, location: Location) -> Site:
        """Of the nearest folder above it that is on disk."""
        host = folder = self.root
        self.last_site = location
        for depth in range(1, len(location)):
            child = self.child(folder, location[depth - 1])
            if child is None or child.info.kind is not Kind.FOLDER:
                break
            folder = child
            host = child if child.tree else host
        return self._drafts.site(place_of(host))

    def _explained(self, location: Location) -> Explained:
        return Explained(self._drafts, location)


def _carried_file(node: Node, start: int) -> CarriedFile:
    info = node.found
    assert isinstance(info, PosixInfo)
    owner = info.status.st_uid, info.status.st_gid
    return CarriedFile(node.source, start, info.size, info.permissions, *owner, info.modified_ns)


def _is_ordinary(info: Info) -> bool:
    """Whether a copy made by the server's user would be just like it."""
    if not isinstance(info, PosixInfo) or info.kind is Kind.SPECIAL or info.is_shared:
        return False
    rights = stat.S_IRWXU if info.kind is Kind.FOLDER else stat.S_IRUSR
    return info.permissions & rights == rights and (info.status.st_uid, info.status.st_gid) in _OWNERS


def _copies_exactly(tree: PosixTree, folder: Location) -> bool:
    size = 0
    try:
        for count, (_, info) in enumerate(walk.entries(tree, folder, None)):
            size += info.size
            if not _is_ordinary(info) or size > COPIED_FOLDER_BYTES or count > COPIED_FOLDER_FILES:
                return False
    except FileError:
        return False
    return True
