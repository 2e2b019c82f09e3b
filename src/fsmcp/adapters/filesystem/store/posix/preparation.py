"""Gets a change ready for the journal: syncs what the entry cannot carry, and checks that nothing has overtaken it."""

import time
from collections.abc import Callable

from fsmcp.adapters.filesystem.errors import Stale, VolumeFull
from fsmcp.adapters.filesystem.names import show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.overlay import Node
from fsmcp.adapters.filesystem.store.posix import log
from fsmcp.adapters.filesystem.store.posix.contents import Contents
from fsmcp.adapters.filesystem.store.posix.drafts import Explained
from fsmcp.adapters.filesystem.store.posix.files import PosixInfo
from fsmcp.adapters.filesystem.store.posix.journal import CarriedFile, Entry
from fsmcp.adapters.filesystem.store.posix.plan import Plan
from fsmcp.adapters.filesystem.store.posix.steps import RENAME, Step
from fsmcp.adapters.filesystem.store.posix.volume import STATE, Volume
from fsmcp.adapters.filesystem.store.transaction import Commit, Transaction


class Preparation:
    """Its methods are called in order: the first with no lock, and the others with the paths locked."""

    def __init__(self, volume: Volume, transaction: Transaction, plan: Plan, contents: Contents) -> None:
        self._volume = volume
        self._transaction = transaction
        self._plan = plan
        self._contents = contents
        self._carried: dict[Node, int] = {}

    @property
    def defers(self) -> bool:
        """Whether the syncs of the steps can wait for a checkpoint."""
        return self._volume.is_ordered and self._plan.is_near

    def sync_arrivals(self) -> None:
        new = [node for node in self._plan.staged if not node.restored]
        if self.defers and all(node in self._contents.carried for node in new):
            self._carried = {node: self._contents.carried[node] for node in new}
        else:
            self._sync(new)

    def check(self) -> None:
        plan, tree = self._plan, self._transaction.tree
        for node in filter(plan.is_original, (*plan.left, *plan.tails)):
            self._check_original(node)
        folders = set()
        for leaving, arriving, location in plan.differences:
            folder = arriving.parent if arriving else None
            if leaving or not (folder and location and plan.is_original(folder)):
                continue
            info = tree.info(folder.source) if folder not in folders and folder.source else folder.found
            if info is None or info.kind is not Kind.FOLDER or tree.info((*folder.source, location[-1])):
                raise Stale(show(location))
            folders.add(folder)

    def _check_original(self, node: Node) -> None:
        now = self._transaction.tree.info(node.source)
        if now is None or not now.is_same(node.found) or now.kind is not node.found.kind:
            raise Stale(show(node.source))
        if now.version == node.found.version:
            return
        if node.tail and node.tail[0] == node.found.size and node in self._plan.tails:
            # An append goes wherever the end is now.
            node.tail = now.size, node.tail[1]
        elif node in self._transaction.relied_on and now.kind is not Kind.FOLDER:
            raise Stale(show(node.source))
        node.found, node.version = now, None

    def entry(self, change_id: int, record: Callable[[Commit], bytes]) -> Entry:
        plan, pack, keeps = self._plan, self._contents.pack, self._transaction.keeps
        slot = log.slot(STATE, change_id, "pack")
        steps = plan.build(change_id)
        line = record(Commit(change_id, plan.edits, plan.kept_bytes, "/".join(slot), pack))
        # Building the plan may have found a step that leaves the state's file system.
        unsynced = [*plan.copies] if self.defers else [*plan.copies, *self._carried]
        files = [_carried_file(node, start) for node, start in self._carried.items()] if self.defers else []
        if pack.size and (keeps or plan.tails):
            staged = pack.finish()
            steps = [step._replace(source=staged.source) if step.end else step for step in steps]
            if keeps:
                steps.append(Step(RENAME, slot, staged.source))
            if self.defers and len(pack.head) == pack.size:
                files.append(_carried_file(staged, 0)._replace(modified_ns=0))
            elif pack.is_needed:
                unsynced.append(staged)
        self._sync(unsynced)
        return Entry(change_id, time.time_ns(), steps, files, line, bytes(pack.head) if files else b"")

    def _sync(self, nodes: list[Node]) -> None:
        if not nodes:
            return
        drafts = self._contents.drafts
        places = [node.source for node in nodes if node.found.kind is Kind.FILE]
        for node in nodes:
            members = walk.entries(drafts.tree, node.source, []) if node.found.kind is Kind.FOLDER else ()
            places += (location for location, info in members if info.kind in (Kind.FILE, Kind.FOLDER))
        # Where changes to names are ordered, syncing a new file puts its name on disk too. A link cannot be synced.
        if not self._volume.is_ordered or any(node.found.kind is Kind.LINK for node in nodes):
            places += {node.source[:-1] for node in nodes}
        try:
            with Explained(drafts, ()):
                self._volume.sync(drafts.cursor, places)
        except VolumeFull as error:
            # A sync that fails drops the data, and the next one would report success.
            error.is_final = True
            raise


def _carried_file(node: Node, start: int) -> CarriedFile:
    info = node.found
    assert isinstance(info, PosixInfo)
    owner = info.status.st_uid, info.status.st_gid
    return CarriedFile(node.source, start, info.size, info.permissions, *owner, info.modified_ns)
