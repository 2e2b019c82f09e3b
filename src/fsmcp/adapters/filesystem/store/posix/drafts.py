"""Builds new files, folders and copies for one transaction."""

import errno
import os
import stat
from collections.abc import Callable, Container
from contextlib import suppress
from functools import partial

from fsmcp.adapters.filesystem.errors import FileError, VolumeFull
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Info, Job, Kind, Tree
from fsmcp.adapters.filesystem.store.overlay import Node, Overlay
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.errors import explain
from fsmcp.adapters.filesystem.store.posix.files import (
    PosixFile,
    may_set_group,
    set_owner,
    set_permissions,
)
from fsmcp.adapters.filesystem.store.posix.new_file import PosixNewFile, Tally
from fsmcp.adapters.filesystem.store.posix.staging import Site, Staging, remove
from fsmcp.adapters.filesystem.store.posix.tree import PosixTree
from fsmcp.adapters.filesystem.store.posix.volume import Volume
from fsmcp.adapters.filesystem.store.transaction import NewFile, NewFolder

UNCHECKED_BYTES = 1024 * 1024
"""Up to this much is simply tried, without asking for the free space first."""

_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL


class Drafts:
    """All that one transaction has staged. What is left of it in the end is discarded."""

    def __init__(self, volume: Volume, staging: Staging, token: str, root: Location, job: Job) -> None:
        self.cursor = volume.own_cursor(job)
        self.tree = PosixTree(volume, self.cursor, (), label=("the server's copy of a file",))
        self.names: dict[Location, None] = {}
        self.tally = Tally()
        self._volume = volume
        self._staging = staging
        self._token = token
        self._root = root
        self._sites: dict[Location, Site] = {}

    @property
    def has_stuck_folders(self) -> bool:
        return self._root in self._staging.stuck

    def discard(self) -> None:
        self.cursor.reset()
        if self.names:
            self._staging.discard(self.names)
        self.names, self._sites, self.tally = {}, {}, Tally()

    def site(self, folder: Location) -> Site:
        if folder not in self._sites:
            self._sites[folder] = self._staging.site(self.cursor, folder, self._root)
        return self._sites[folder]

    def name(self, folder: Location) -> Location:
        location = self._staging.new_name(self.cursor, self._token, folder)
        self.names[location] = None
        return location

    def require_room(self, folder: Location, size: int) -> None:
        if size > UNCHECKED_BYTES and size > self._volume.space(self.cursor, folder)[0]:
            if self._volume.mount_of(folder) is None:
                raise VolumeFull(self.tally.size + size, "Ask the operator for room.", "The volume of STATE_DIR")
            raise VolumeFull(self.tally.size + size)

    def file(self, site: Site, label: Location, *, inherits: bool = True) -> PosixNewFile:
        if inherits and not site.is_plain:
            location = self._born_in(site, lambda place: os.close(self.cursor.open(place, _CREATE)))
            descriptor = self.cursor.open(location, os.O_RDWR)
        else:
            location = self.name(site.scratch)
            descriptor = self._staging.making(self.cursor, location, partial(self.cursor.open, location, _CREATE))
        file = PosixNewFile(self.tree, self.tally, location, descriptor, label)
        file.is_masked = inherits and site.has_acl
        return file

    def file_at(self, location: Location, label: Location) -> PosixNewFile:
        """Inside a staged folder."""
        is_masked = system.DEFAULT_ACL in system.attributes(self.cursor.folder(location[:-1]))
        file = PosixNewFile(self.tree, self.tally, location, self.cursor.open(location, _CREATE), label)
        file.is_masked = is_masked
        return file

    def folder(self, site: Site, permissions: int | None = None, *, inherits: bool = True) -> Location:
        make = partial(self.make_folder, permissions=permissions)
        if inherits and not site.is_plain:
            return self._born_in(site, make)
        location = self.name(site.scratch)
        self._staging.making(self.cursor, location, partial(make, location))
        return location

    def make_folder(self, location: Location, permissions: int | None = None) -> None:
        """The server keeps every right to its own folders, or it could not fill, move or remove them."""
        self.cursor.make_folder(location, 0o777 if permissions is None else permissions & 0o777 | stat.S_IRWXU)
        if permissions is None:
            return
        handle = self.cursor.folder(location)
        status = os.fstat(handle)
        wanted = permissions | stat.S_IRWXU | status.st_mode & stat.S_ISGID
        # The umask is overruled, but a default ACL is not. Any change would drop a foreign group's setgid bit.
        is_fixed = status.st_mode & stat.S_ISGID and not may_set_group(status.st_gid)
        if (
            wanted != stat.S_IMODE(status.st_mode)
            and not is_fixed
            and system.DEFAULT_ACL not in system.attributes(handle)
        ):
            set_permissions(handle, wanted)

    def _born_in(self, site: Site, make: Callable[[Location], None]) -> Location:
        """Made in its folder and at once moved out, it has the group and the ACL that only the kernel can give."""
        first, location = self.name(site.folder), self.name(site.scratch)
        make(first)
        self.rename(first, location)
        return location

    def rename(self, old: Location, new: Location) -> None:
        with self._volume.own_cursor() as other:
            system.rename_new(*other.at(old), *self.cursor.at(new))
        self.cursor.leave(old)

    def clone(
        self, tree: Tree, top: Location, site: Site, *, exact: bool, total: int = 0, skip: Container[Location] = ()
    ) -> Node:
        """An exact copy has the original's times, owners and attributes. Any other is as `site` would make it."""
        done, staged, made = 0, list[Location](), None
        for location, info in walk.entries(tree, top, None, skip):
            twin = (*staged[0], *location[len(top) :]) if staged else None
            if info.kind is Kind.FILE:
                with tree.open(location) as original:
                    with self.file_at(twin, location) if twin else self.file(site, top, inherits=not exact) as file:
                        file.copy_from(original, done, total)
                        if exact and isinstance(original, PosixFile):
                            copy_metadata(original.descriptor, file.descriptor, ())
                            file.is_masked = False
                        permissions = original.info.permissions if exact else original.info.permissions & 0o777
                        made = file.finish(permissions, original.info.modified_ns if exact else None)
                    done += original.size
                twin = file.location
            elif info.kind is Kind.FOLDER:
                twin = self._clone_folder(tree, location, info, twin, site, exact=exact)
            elif info.kind is Kind.LINK:
                twin = twin or self.name(site.scratch)
                self.cursor.make_link(twin, tree.link_target(location))
            else:
                raise FileError(
                    f"{show(location) if location else 'The source'} is a pipe, socket or device, which cannot be "
                    "copied. Leave it out."
                )
            staged = staged or [twin]
        found = self.cursor.info(staged[0]) if staged else None
        if found is None:
            raise FileNotFoundError(errno.ENOENT, "removed while it was being copied")
        return made if made and found.kind is Kind.FILE else Node(self.tree, staged[0], found)

    def _clone_folder(
        self, tree: Tree, location: Location, info: Info, twin: Location | None, site: Site, *, exact: bool
    ) -> Location:
        if twin:
            self.make_folder(twin, info.permissions)
        twin = twin or self.folder(site, info.permissions, inherits=not exact)
        if exact and isinstance(tree, PosixTree):
            original = os.dup(tree.cursor.folder(tree.root + location))
            try:
                copy_metadata(original, self.cursor.folder(twin), ())
            finally:
                os.close(original)
            set_permissions(self.cursor.folder(twin), info.permissions | stat.S_IRWXU)
        return twin


class PosixNewFolder(NewFolder):
    """A staged folder. What lands in a folder that exists already takes after that one."""

    def __init__(self, drafts: Drafts, site: Site, label: Location, twin_of: Callable[[Location], Site | None]) -> None:
        """`twin_of` gives the site of the real folder that a location stands for, if there is one."""
        self._drafts = drafts
        self._label = label
        self._twin_of = twin_of
        self._domain = site.domain
        self._top = drafts.folder(site)

    def view(self) -> Overlay:
        info = self._drafts.tree.info(self._top)
        assert info
        return Overlay(Node(self._drafts.tree, self._top, info))

    def has(self, location: Location) -> bool:
        return self._drafts.tree.info(self._top + location) is not None

    def make_folder(self, location: Location, permissions: int | None = None) -> None:
        with self._explained(location):
            site = self._twin_of(location)
            if site and site.domain == self._domain:
                self._drafts.rename(self._drafts.folder(site, permissions), self._top + location)
            else:
                self._drafts.make_folder(self._top + location, permissions)

    def make_link(self, location: Location, target: str) -> None:
        with self._explained(location):
            self._drafts.cursor.make_link(self._top + location, target)

    def create(self, location: Location) -> NewFile:
        with self._explained(location):
            return self._drafts.file_at(self._top + location, self._label + location)

    def remove(self, location: Location) -> None:
        with self._explained(location):
            remove(self._drafts.cursor, self._top + location)

    def _explained(self, location: Location) -> "Explained":
        return Explained(self._drafts, self._label + location)


class Explained:
    """Around work on the disk: turns the system's errors into the store's."""

    __slots__ = ("_drafts", "_location")

    def __init__(self, drafts: Drafts, location: Location) -> None:
        self._drafts = drafts
        self._location = location

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError):
            raise explain(error, show(self._location), self._drafts.tally.size) from error


def copy_metadata(original: int, copy: int, left_out: Container[str]) -> None:
    """The owner, as far as the server's user may set it, and the attributes. Access control lists are among those."""
    theirs, ours = os.fstat(original), os.fstat(copy)
    if (theirs.st_uid, theirs.st_gid) != (ours.st_uid, ours.st_gid):
        set_owner(copy, theirs.st_uid, theirs.st_gid)
    for name in system.attributes(original):
        if name not in left_out:
            with suppress(OSError):
                os.setxattr(copy, name, os.getxattr(original, name))
