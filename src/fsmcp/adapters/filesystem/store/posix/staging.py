"""Where new content is built before it is renamed into place, out of every caller's sight.

Each name starts with its process's token from the ledger, so any process can tell what a crash has left behind.
"""

import itertools
import logging
import os
import stat
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from fsmcp.adapters.filesystem.errors import may_pass
from fsmcp.adapters.filesystem.names import Location, split
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.cursor import Cursor
from fsmcp.adapters.filesystem.store.posix.reserved import STATE_FOLDER, TEMPORARY
from fsmcp.adapters.filesystem.store.posix.volume import STATE, Volume

logger = logging.getLogger(__name__)

T = TypeVar("T")

STAGING = "staging"
FOLDER = (*STATE, STAGING)
POINTER = ".at"
"""Ends the name of a link that tells where something is staged among callers' files."""


class _Traits(NamedTuple):
    """What a folder passes on to what is made in it."""

    domain: Hashable
    """A rename works only between folders of one domain: a mount, a btrfs subvolume or a quota project."""
    group: int | None
    has_acl: bool


class Site(NamedTuple):
    """How to stage for one folder."""

    folder: Location
    state: Location
    """The state folder that keeps what leaves it."""
    scratch: Location
    """A folder from which a rename reaches it."""
    domain: Hashable
    is_plain: bool
    """What is made in `scratch` is just as if it were made here."""
    group: int | None = None
    has_acl: bool = False

    @property
    def is_near(self) -> bool:
        """Whether a rename reaches the state folder."""
        return self.scratch == (*self.state, STAGING)


class Staging:
    """Hands out names to build at, and clears away those that were not used."""

    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        self._numbers = itertools.count()
        self._own: dict[Location, _Traits] = {}
        self._postponed: deque[Location] = deque()
        self._distrusted: set[Location] = set()
        """Workspaces where a rename failed although nothing foretold it. There each folder is a domain."""
        self.stuck: set[Location] = set()
        """Workspaces with folders that cannot be renamed at all, as those of a lower layer of overlayfs."""

    def learn_from_failed_rename(self, root: Location) -> bool:
        """Returns whether there is another way to try."""
        known = self.stuck if self._volume.has_overlay else self._distrusted
        is_news = root not in known
        known.add(root)
        return is_news

    def site(self, cursor: Cursor, folder: Location, root: Location) -> Site:
        """Nothing is staged above `root`."""
        state = self._volume.state_beside(folder)
        own = self._own.get(state) or self._prepare(cursor, state)
        if folder[: len(state)] == state and len(folder) <= len(state) + 2:
            return Site(folder, state, (*state, STAGING), own.domain, True)
        traits = self._traits(cursor, folder)
        if root in self._distrusted and folder[: len(state)] != state:
            return Site(folder, state, folder, folder, True, *traits[1:])
        if traits.domain == own.domain:
            return Site(folder, state, (*state, STAGING), traits.domain, traits == own, *traits[1:])
        top = folder
        while len(top) > len(root) and self._traits(cursor, top[:-1]).domain == traits.domain:
            top = top[:-1]
        return Site(folder, state, top, traits.domain, traits == self._traits(cursor, top), *traits[1:])

    def new_name(self, cursor: Cursor, token: str, folder: Location) -> Location:
        name = f"{token}-{next(self._numbers)}"
        if folder[-2:] == (STATE_FOLDER, STAGING):
            return *folder, name
        location = (*folder, TEMPORARY + name)
        pointer = (*FOLDER, name + POINTER)
        self.making(cursor, pointer, lambda: cursor.make_link(pointer, "/".join(location)))
        return location

    def making(self, cursor: Cursor, location: Location, make: Callable[[], T]) -> T:
        """Makes the staging folder first, if it has been deleted."""
        try:
            return make()
        except FileNotFoundError:
            if location[-2:-1] != (STAGING,):
                raise
            self._prepare(cursor, location[:-2])
            return make()

    def discard(self, locations: Iterable[Location]) -> None:
        """Never raises: whoever asked has already succeeded or failed for reasons of their own."""
        with self._volume.own_cursor() as cursor:
            for location in locations:
                try:
                    remove(cursor, location)
                    if location[-1].startswith(TEMPORARY):
                        remove(cursor, (*FOLDER, location[-1].removeprefix(TEMPORARY) + POINTER))
                except OSError as error:
                    logger.warning("[History] Cannot remove %s: %s", "/".join(location), error.strerror)
                    if may_pass(error):
                        self._postponed.append(location)

    def sweep(self, tokens: Callable[[], Collection[str]]) -> None:
        """Removes what belongs to no process of the ledger. A dead one stays there until its changes are finished."""
        self._own.clear()
        with self._volume.own_cursor() as cursor:
            found = []
            for state in {STATE, *((*mount, STATE_FOLDER) for mount in self._volume.mounts)}:
                with suppress(PermissionError):
                    found += [(*state, STAGING, name) for name in cursor.names((*state, STAGING))]
            # Asked only now, so that a process that has just started is among them.
            owners = tokens()
            abandoned = [location for location in found if location[-1].partition("-")[0] not in owners]
            for pointer in [location for location in abandoned if location[-1].endswith(POINTER)]:
                with suppress(OSError):
                    target = split(cursor.link_target(pointer))
                    abandoned[:0] = [target] if target[-1].startswith(TEMPORARY) else []
        self.discard(abandoned + [self._postponed.popleft() for _ in range(len(self._postponed))])

    def _prepare(self, cursor: Cursor, state: Location) -> _Traits:
        folder = (*state, STAGING)
        if cursor.info(folder) is None:
            self._volume.make_state_folder(cursor, folder)
        # One that came down from the base would reach files whose own folder has none.
        with suppress(OSError, AttributeError):
            os.removexattr(cursor.folder(folder), system.DEFAULT_ACL)
        traits = self._own[state] = self._traits(cursor, folder)
        return traits

    def _traits(self, cursor: Cursor, folder: Location) -> _Traits:
        handle = cursor.folder(folder)
        status = os.fstat(handle)
        domain = (self._volume.mount_of(folder), status.st_dev, system.project_of(handle))
        group = status.st_gid if status.st_mode & stat.S_ISGID else None
        return _Traits(domain, group, system.DEFAULT_ACL in system.attributes(handle))


def remove(cursor: Cursor, top: Location) -> None:
    """For good. What is already gone is no fault, and what cannot go does not keep the rest: it raises at the end."""
    fault: OSError | None = None
    folder, pending = top[:-1], [[top[-1]]]
    while pending[0] or len(pending) > 1:
        try:
            if not pending[-1]:
                pending.pop()
                folder, emptied = folder[:-1], folder
                cursor.remove_folder(emptied)
                continue
            location = (*folder, pending[-1].pop())
            inner = _unlink_or_list(cursor, location)
            if inner is not None:
                folder = location
                pending.append(inner)
        except FileNotFoundError:
            pass
        except OSError as error:
            fault = fault or error
    if fault:
        raise fault


def _unlink_or_list(cursor: Cursor, location: Location) -> list[str] | None:
    """Returns the names that must go first, if it is a folder."""
    info = cursor.info(location)
    if info is None:
        return None
    if info.kind is not Kind.FOLDER:
        cursor.unlink(location)
        return None
    if info.permissions & stat.S_IRWXU != stat.S_IRWXU:
        with suppress(OSError, ValueError, NotImplementedError):
            folder, name = cursor.at(location)
            os.chmod(name, stat.S_IRWXU, dir_fd=folder, follow_symlinks=False)
    return cursor.names(location)
