"""Stages the files that one transaction writes or brings back, and keeps spare copies of them in its pack."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress

from fsmcp.adapters.filesystem.errors import FileError, VolumeFull
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Info, Kind
from fsmcp.adapters.filesystem.store.overlay import Node
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.drafts import Drafts, Explained, copy_metadata
from fsmcp.adapters.filesystem.store.posix.files import CONTENT_ATTRIBUTES, PosixFile, PosixInfo, may_set_group
from fsmcp.adapters.filesystem.store.posix.new_file import PosixNewFile
from fsmcp.adapters.filesystem.store.posix.pack import Pack
from fsmcp.adapters.filesystem.store.posix.staging import Site
from fsmcp.adapters.filesystem.store.versions import SMALL_BYTES, Version, file_digest

SPARE_COPY_BYTES = 4 * 1024 * 1024
"""New text up to this size is kept too, so that it can be merged and compared after another program has changed it."""
COPIED_BYTES = 32 * 1024 * 1024
"""An undo copies a file or folder up to this size. A larger one is moved back, which takes no time and no room."""
COPIED_BYTES_IN_ALL = 256 * 1024 * 1024
COPIED_FOLDER_ENTRIES = 1000


class Contents:
    """The new content of one attempt at a change."""

    def __init__(self, drafts: Drafts) -> None:
        self.drafts = drafts
        self.pack = Pack(drafts)
        self.carried: dict[Node, int] = {}
        """Staged files that the journal can carry, and where each starts in the pack."""

    def successor(self, node: Node, site: Site, label: Location, *, is_same: bool = False) -> PosixNewFile:
        """A new file with the node's owner, mode and attributes. Unless `is_same`, the node is described meanwhile."""
        assert node.tree
        group = node.found.status.st_gid if isinstance(node.found, PosixInfo) else None
        # Only its folder can give a file a group that the server is not in.
        inherits = group is not None and group == site.group and not may_set_group(group)
        file = self.drafts.file(site, label, inherits=inherits)
        file.is_masked = False
        try:
            if inherits and site.has_acl:
                with suppress(OSError):
                    os.removexattr(file.descriptor, system.ACCESS_ACL)
            with node.tree.open(node.source) as original:
                copy_metadata(original.descriptor, file.descriptor, () if is_same else CONTENT_ATTRIBUTES)
                if not (is_same or node.version) and original.size <= SMALL_BYTES:
                    digest, info = file_digest(original, whole=True), node.found
                    node.version = Version(Kind.FILE, info.size, info.permissions, info.modified_ns, digest)
        except BaseException:
            file.close()
            raise
        file.permissions = node.info.permissions
        return file

    def fill(
        self, file: PosixNewFile, data: bytes, permissions: int | None, modified_ns: int | None, *, keeps: bool
    ) -> Node:
        file.write(data)
        node, start = file.finish(permissions, modified_ns), self.pack.size
        assert node.version
        is_carried = self.pack.has_room(len(data))
        is_text = b"\0" not in data[:8192] or data.startswith((b"\xff\xfe", b"\xfe\xff"))
        if data and (is_carried or (keeps and is_text and len(data) <= SPARE_COPY_BYTES)):
            with Explained(self.drafts, ()):
                node.version.kept = self.pack.add(data, is_needed=False)
        # A security label comes back by itself. No other attribute would.
        is_carried = is_carried and all(name.startswith("security.") for name in system.attributes(file.descriptor))
        if is_carried and isinstance(node.found, PosixInfo) and may_set_group(node.found.status.st_gid):
            self.carried[node] = start
        return node

    def restored_folder(self, kept: Node, site: Site) -> Node:
        """A copy where that is quick and exact, so that the history stays whole. Otherwise the kept folder itself."""
        if not self._copies_exactly(kept.source):
            return kept
        return self._unless_full(kept, lambda: self.drafts.clone(self.drafts.tree, kept.source, site, exact=True))

    def finish_restoring(self, node: Node, site: Site, label: Location) -> None:
        """The same for anything else, in place. `node.info` has the mode that it is to get."""
        info, permissions = node.found, node.info.permissions

        def copy() -> Node:
            if info.kind is not Kind.FILE or info.size > SMALL_BYTES:
                return self.drafts.clone(self.drafts.tree, node.source, site, exact=True)
            with node.open() as kept, self.successor(node, site, label, is_same=True) as file:
                return self.fill(file, kept.read(0, kept.size), permissions, info.modified_ns, keeps=True)

        is_small = info.kind is not Kind.FOLDER and self._is_quick(info.size) and _is_ordinary(info)
        if is_small or (info.is_shared and permissions != info.permissions):
            made = self._unless_full(node, copy)
            node.source, node.found, node.info = made.source, made.found, made.info
            node.version, node.restored = made.version, made.restored
            if made in self.carried:
                self.carried[node] = self.carried[made]
        self.set_permissions(node, permissions)

    def set_permissions(self, node: Node, permissions: int) -> None:
        if permissions == node.found.permissions or node.found.kind is not Kind.FILE:
            return
        with PosixFile(self.drafts.cursor.open(node.source), self.drafts.cursor.job, ()) as file:
            os.fchmod(file.descriptor, permissions)
            node.found = node.info = PosixInfo(os.fstat(file.descriptor))
        if node.version:
            node.version.permissions = permissions

    def _unless_full(self, kept: Node, copy: Callable[[], Node]) -> Node:
        try:
            with Explained(self.drafts, ()):
                return copy()
        except VolumeFull:
            return kept

    def _is_quick(self, size: int) -> bool:
        return size <= SMALL_BYTES or (size <= COPIED_BYTES and self.drafts.tally.size <= COPIED_BYTES_IN_ALL)

    def _copies_exactly(self, folder: Location) -> bool:
        size = 0
        try:
            for count, (_, info) in enumerate(walk.entries(self.drafts.tree, folder, None)):
                size += info.size
                if not _is_ordinary(info) or not self._is_quick(size) or count > COPIED_FOLDER_ENTRIES:
                    return False
        except FileError:
            return False
        return True


def _is_ordinary(info: Info) -> bool:
    """Whether a copy made by the server's user would be just like it."""
    if not isinstance(info, PosixInfo) or info.kind is Kind.SPECIAL or info.is_shared:
        return False
    rights = stat.S_IRWXU if info.kind is Kind.FOLDER else stat.S_IRUSR
    is_ours = os.geteuid() in (0, info.status.st_uid) and may_set_group(info.status.st_gid)
    return is_ours and info.permissions & rights == rights
