"""The shared base: one open handle, from which everything else is reached."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from fsmcp.adapters.filesystem.errors import FileError, is_full, may_pass
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.storage.cursor import Cursor
from fsmcp.adapters.filesystem.storage.job import UNATTENDED, Job
from fsmcp.adapters.filesystem.storage.reserved import STATE_FOLDER, Reserved

_LOCAL_TYPES = frozenset({"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"})


class SessionFolderError(FileError):
    pass


class Volume:
    def __init__(self, base: Path, *, session_file: Path, uses_session_file: bool) -> None:
        base.mkdir(parents=True, exist_ok=True)
        self.path = base.resolve()
        self.spellings = tuple({self.path.parts[1:], base.absolute().parts[1:]})
        """How an absolute path may begin: as the operator wrote the base, or with its links resolved."""
        self._handle = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        self._session_file = session_file
        self._uses_session_file = uses_session_file
        self._refuse_shared_session_folder()
        self.refresh()

    def refresh(self) -> None:
        """Look again at what is mounted, and at where the server's own state is."""
        mounts = _mount_table()
        inside = {point: kind for point, kind in mounts.items() if self.path in point.parents}
        around = next((mounts[point] for point in (self.path, *self.path.parents) if point in mounts), None)
        # Only a local disk may be read from the event loop: any other can stall for good.
        self.is_local = sys.platform == "linux" and _LOCAL_TYPES.issuperset((around, *inside.values()))
        self.mounts = [*sorted((point.relative_to(self.path).parts for point in inside), key=len, reverse=True), ()]
        file = self._session_file
        in_use = self._uses_session_file or os.path.exists(file.with_name(f"{file.name}.lock"))
        self.reserved = Reserved(self.path, self.mounts, file.parent if in_use else None, file.name)

    def cursor(self, job: Job) -> Cursor:
        """For callers' paths."""
        return Cursor(self._handle, job, self.reserved)

    def own_cursor(self, job: Job = UNATTENDED) -> Cursor:
        """Reaches the server's own state too."""
        return Cursor(self._handle, job, None)

    def state_beside(self, location: Location) -> Location:
        """A rename cannot cross mounts, so each has a state folder for what is staged and kept there."""
        return *next(mount for mount in self.mounts if is_within(location, mount)), STATE_FOLDER

    def space(self, location: Location = ()) -> tuple[int, int]:
        """Bytes free and in all."""
        with self.own_cursor() as cursor:
            status = os.fstatvfs(cursor.folder(self.state_beside(location)[:-1]))
        if not status.f_blocks:
            return sys.maxsize, sys.maxsize
        return status.f_bavail * status.f_frsize, status.f_blocks * status.f_frsize

    def check(self, *, writable: bool) -> None:
        if not os.path.samestat(self.path.stat(), os.fstat(self._handle)):
            raise FileError(f"{self.path} was replaced while the server ran. Restart the server.")
        with os.scandir(self.path) as entries:
            next(entries, None)
        if writable and os.fstatvfs(self._handle).f_flag & os.ST_RDONLY:
            raise FileError(f"The volume at {self.path} is read-only. If that is meant, set READ_ONLY.")
        if writable:
            # A frozen or failing volume may still answer reads from the cache.
            try:
                os.utime(STATE_FOLDER, dir_fd=self._handle, follow_symlinks=False)
            except OSError as error:
                if may_pass(error) and not is_full(error):
                    raise

    def _refuse_shared_session_folder(self) -> None:
        folder, own = self._session_file.parent, self._session_file.name
        if not self._uses_session_file or self.path not in folder.parents or not folder.is_dir():
            return
        if folder.relative_to(self.path).parts == (STATE_FOLDER,):
            return
        if other := next((e.name for e in folder.iterdir() if not e.name.startswith((own, "lost+found"))), None):
            raise SessionFolderError(
                f"{folder} would be hidden from callers, but it holds {other!r}. Name a file in a folder of its own"
            )


def _mount_table() -> dict[Path, str]:
    mounts = {}
    with suppress(OSError):
        for line in Path("/proc/self/mounts").read_bytes().splitlines():
            _, point, kind, *_ = line.split(b" ")
            unescaped = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), point)
            mounts[Path(os.fsdecode(unescaped))] = kind.decode()
    return mounts
