"""Where new content is built before it is renamed into place, out of every caller's sight.

Each name starts with its process's id, and the process holds a lock on a file of that name. So any other process can
tell what was left by a crash from what is still being written.
"""

import fcntl
import itertools
import logging
import os
import secrets
import threading
from collections import deque
from contextlib import suppress

from fsmcp.adapters.filesystem.errors import may_pass
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.storage import trees
from fsmcp.adapters.filesystem.storage.cursor import Cursor
from fsmcp.adapters.filesystem.storage.files import File
from fsmcp.adapters.filesystem.storage.reserved import STATE_FOLDER
from fsmcp.adapters.filesystem.storage.state import make_state_folder
from fsmcp.adapters.filesystem.storage.volume import Volume

logger = logging.getLogger(__name__)

STAGING = "staging"
_OWNERS = (STATE_FOLDER, STAGING)


class Staging:
    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        self._owner = secrets.token_hex(6)
        self._numbers = itertools.count()
        self._claim: File | None = None
        self._claiming = threading.Lock()
        self._postponed: deque[Location] = deque()

    def new_name(self, cursor: Cursor, target: Location) -> Location:
        """A free name from which `target` can be reached by a rename."""
        folder = (*self._volume.state_beside(target), STAGING)
        if self._claim is None or cursor.info((*_OWNERS, self._owner)) is None:
            self.claim(cursor)
        make_state_folder(cursor, folder)
        return *folder, f"{self._owner}-{next(self._numbers)}"

    def claim(self, cursor: Cursor) -> None:
        with self._claiming:
            # Until it is locked it looks abandoned, and another process may remove it.
            while self._claim is None or cursor.info((*_OWNERS, self._owner)) is None:
                self._drop_claim()
                cursor.reset()
                make_state_folder(cursor, _OWNERS)
                self._claim = cursor.open((*_OWNERS, self._owner), os.O_RDWR | os.O_CREAT, 0o600)
                fcntl.flock(self._claim.descriptor, fcntl.LOCK_EX)

    def close(self) -> None:
        if self._claim:
            self.discard([(*_OWNERS, self._owner)])
            self._drop_claim()

    def _drop_claim(self) -> None:
        if self._claim:
            self._claim.close()
            self._claim = None

    def abandoned(self) -> list[Location]:
        """Ask only while no change is pending: what a crashed change displaced may lie here until it is reverted."""
        found = []
        with self._volume.own_cursor() as cursor:
            for mount in self._volume.mounts:
                with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                    folder = (*mount, *_OWNERS)
                    names = cursor.list(folder).names()
                    gone = {owner for owner in {name[:12] for name in names} if self._has_ended(cursor, owner)}
                    found += [(*folder, name) for name in names if name[:12] in gone]
        return found + [self._postponed.popleft() for _ in range(len(self._postponed))]

    def _has_ended(self, cursor: Cursor, owner: str) -> bool:
        if owner == self._owner:
            return False
        try:
            with cursor.open((*_OWNERS, owner), os.O_RDWR) as file:
                fcntl.flock(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.unlink(owner, dir_fd=cursor.folder(_OWNERS))
        except BlockingIOError:
            return False
        except FileNotFoundError:
            pass
        return True

    def postpone(self, locations: list[Location]) -> None:
        """They count as abandoned from now on."""
        self._postponed += locations

    def discard(self, locations: list[Location]) -> None:
        """Never raises: whoever asked has already succeeded or failed for reasons of their own."""
        with self._volume.own_cursor() as cursor:
            for location in locations:
                try:
                    trees.remove(cursor, location)
                except OSError as error:
                    logger.warning("[History] Cannot remove %s: %s", "/".join(location), error.strerror)
                    if may_pass(error):
                        self.postpone([location])
