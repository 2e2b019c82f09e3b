"""The server's own state inside the base, which no caller may see or reach."""

import os
from collections.abc import Iterable
from pathlib import Path

from fsmcp.adapters.filesystem.errors import Denied
from fsmcp.adapters.filesystem.names import Location, is_within

STATE_FOLDER = ".fsmcp"
TEMPORARY = ".fsmcp-tmp-"
"""Starts the name of what must be staged among callers' files, because no rename leads from there to the state."""


class ReservedError(Denied):
    """The path names the server's own state."""

    def __init__(self) -> None:
        super().__init__("Access denied: that path is the server's own state. Choose another name.")


class Reserved:
    """Known by place, so that nothing can be made there, and by inode, so that no other spelling gets in."""

    def __init__(
        self, base: Path, mounts: Iterable[Location], state: Path, session_folder: Path | None, session_name: str
    ) -> None:
        self._mounts = frozenset(mounts)
        self._folders = {(*mount, STATE_FOLDER) for mount in self._mounts}
        self._session_name = session_name.casefold() if session_folder == base else None
        for folder in (state, session_folder):
            if folder and base in folder.parents:
                self._folders.add(folder.relative_to(base).parts)
        self.parents = frozenset(folder[:-1] for folder in self._folders)
        self.depth = max(map(len, self._folders))
        self.identities = _identities(base, self._folders)
        self._holders = _identities(base, {f[:depth] for f in self._folders for depth in range(len(f))})

    def hides(self, location: Location) -> bool:
        if location[-1].startswith(TEMPORARY):
            return True
        if location[:-1] not in self.parents:
            return False
        name = location[-1].casefold()
        if self._session_name and len(location) == 1 and f"{name}.".startswith(f"{self._session_name}."):
            return True
        return location in self._folders or (name == STATE_FOLDER and location[:-1] in self._mounts)

    def lies_in(self, location: Location, identity: tuple[int, int]) -> bool:
        """Whether moving or deleting this folder would take some of the state with it."""
        return identity in self._holders or any(is_within(folder, location) for folder in self._folders)


def _identities(base: Path, locations: Iterable[Location]) -> frozenset[tuple[int, int]]:
    paths = [path for location in locations if os.path.isdir(path := base.joinpath(*location))]
    return frozenset((status.st_dev, status.st_ino) for status in map(os.stat, paths))
