"""The shared base: one open handle, from which everything else is reached, and what is known of its file system."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fsmcp.adapters.filesystem.errors import FileError, is_full, may_pass
from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.store.api import UNATTENDED, Job
from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.adapters.filesystem.store.posix.cursor import FOLDER_FLAGS, Cursor
from fsmcp.adapters.filesystem.store.posix.files import close_quietly
from fsmcp.adapters.filesystem.store.posix.reserved import STATE_FOLDER, Reserved

STATE: Location = (STATE_FOLDER,)
MAX_SINGLE_SYNCS = 4
MIN_FREE_INODES = 8

_ORDERED_TYPES = frozenset({"ext4", "xfs", "btrfs", "tmpfs"})
_LOCAL_TYPES = _ORDERED_TYPES | {"ext2", "ext3", "zfs", "f2fs", "overlay"}


class SessionFolderError(FileError):
    """Hiding the session file's folder would hide other files too."""


class StateFolderError(FileError):
    """`STATE_DIR` names a folder that cannot be the server's own."""


class Volume:
    """The base and the state folder. For the server's own cursors, `.fsmcp` is the state folder wherever that lies."""

    def __init__(self, base: Path, state: Path | None, *, session_file: Path, uses_session_file: bool) -> None:
        base.mkdir(parents=True, exist_ok=True)
        self.path = base.resolve()
        self.spellings = tuple(dict.fromkeys((self.path.parts[1:], base.absolute().parts[1:])))
        """How an absolute path may begin: with the base's links resolved, or as the operator wrote it."""
        self.state_path = state.resolve() if state else self.path / STATE_FOLDER
        self._state = str(self.state_path)
        self._is_state_moved = self.state_path != self.path / STATE_FOLDER
        self._handle = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        self._session_file = session_file
        self._uses_session_file = uses_session_file
        self._refuse_shared_session_folder()
        self._refuse_shared_state_folder()
        self.refresh()

    def refresh(self) -> None:
        """Look again at what is mounted, and at where the server's own state is."""
        table = _mount_table()
        inside = {point: kind for point, kind in table.items() if self.path in point.parents}
        base_mount, state_mount = (_mount_around(path, table) for path in (self.path, self.state_path))
        kinds = {table.get(base_mount), table.get(state_mount), *inside.values()}
        # Only a local disk may be read from the event loop: any other can stall for good.
        self.is_local = system.IS_LINUX and kinds <= _LOCAL_TYPES
        self.is_ordered = system.IS_LINUX and table.get(state_mount) in _ORDERED_TYPES
        """Whether changes to names reach the state's disk in the order that they were made."""
        self.boot = _boot_id() if table.get(state_mount) == "ext4" and _lacks_journal(state_mount) else ""
        """ext4 with no journal keeps that order only in memory, so there a marker counts only until the next boot."""
        self.has_overlay = "overlay" in kinds
        self.has_btrfs = self.is_local and "btrfs" in kinds
        self.mounts = [*sorted((point.relative_to(self.path).parts for point in inside), key=len, reverse=True), ()]
        self._state_mount = () if state_mount == base_mount else None
        file = self._session_file
        in_use = self._uses_session_file or os.path.exists(file.with_name(f"{file.name}.lock"))
        self.reserved = Reserved(self.path, self.mounts, self.state_path, file.parent if in_use else None, file.name)
        self.epoch = ""
        """Differs once the state has been copied elsewhere, as by a backup. Inode numbers mean nothing across that."""
        with suppress(OSError):
            self.epoch = system.inode_and_birth(None, self._state).partition(".")[2][-8:]

    def cursor(self, job: Job) -> Cursor:
        """For callers' paths."""
        return Cursor(self._handle, job, reserved=self.reserved)

    def own_cursor(self, job: Job = UNATTENDED) -> Cursor:
        """Reaches the server's own state too."""
        return Cursor(self._handle, job, state=self._state)

    def own_path(self, *names: str) -> str:
        return "/".join((self._state, *names))

    def mount_of(self, location: Location) -> Location | None:
        """None for a state folder on a mount outside the base."""
        if location[:1] == STATE:
            return self._state_mount
        return next(mount for mount in self.mounts if is_within(location, mount))

    def state_beside(self, location: Location) -> Location:
        """A rename cannot cross mounts, so each has a state folder, unless all state is to stay out of the tree."""
        if len(self.mounts) == 1 or self._is_state_moved:
            return STATE
        return *(self.mount_of(location) or ()), STATE_FOLDER

    def make_state_folder(self, cursor: Cursor, folder: Location) -> None:
        """Whenever one is missing, so that the server carries on if someone deletes them."""
        # Closed to other users, since what is kept here may have come from folders that are.
        if folder[:1] == STATE and not self.state_path.is_dir():
            self.state_path.mkdir(0o700, parents=True, exist_ok=True)
            _sync_folder(str(self.state_path.parent))
            self.refresh()
        cursor.reset()
        cursor.folder(folder, create=0o700)
        with suppress(FileExistsError):
            ignore = (*folder[: folder.index(STATE_FOLDER) + 1], ".gitignore")
            with open(cursor.open(ignore, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
                file.write(b"*\n")

    def sync(self, cursor: Cursor, locations: Iterable[Location]) -> None:
        """Puts these files and folders on disk. What is missing is passed over."""
        by_mount: dict[Location | None, list[Location]] = {}
        for location in locations:
            by_mount.setdefault(self.mount_of(location), []).append(location)
        for mount, places in by_mount.items():
            if self.has_btrfs or (self.is_local and len(places) > MAX_SINGLE_SYNCS):
                system.sync_file_system(cursor.folder(STATE if mount is None else mount))
                continue
            for location in places:
                self._sync_one(cursor, location)

    def sync_open(self, descriptor: int) -> None:
        # On btrfs, syncing one file would let its later renames overtake all others on their way to the disk.
        (system.sync_file_system if self.has_btrfs else system.sync)(descriptor)

    def _sync_one(self, cursor: Cursor, location: Location) -> None:
        try:
            descriptor = cursor.open(location) if location else os.dup(self._handle)
        except (FileNotFoundError, NotADirectoryError):
            return
        except PermissionError:
            if system.IS_LINUX:
                system.sync_file_system(cursor.folder(location[:-1]))
            return
        try:
            system.sync(descriptor)
        finally:
            close_quietly(descriptor)

    def space(self, cursor: Cursor, location: Location) -> tuple[int, int]:
        """Bytes free and in all. With no inodes left, nothing is free."""
        mount = self.mount_of(location)
        status = os.fstatvfs(cursor.folder(STATE if mount is None else mount))
        if not status.f_blocks:
            return sys.maxsize, sys.maxsize
        has_inodes = not status.f_files or status.f_favail >= MIN_FREE_INODES
        return status.f_bavail * status.f_frsize if has_inodes else 0, status.f_blocks * status.f_frsize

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
                os.utime(self._state, follow_symlinks=False)
            except OSError as error:
                if may_pass(error) and not is_full(error):
                    raise

    def _refuse_shared_state_folder(self) -> None:
        """The server clears out parts of its state folder, so it takes none that holds anything else."""
        folder = self.state_path
        if not self._is_state_moved or not folder.exists() or (folder / "ledger").exists():
            return
        if not folder.is_dir() or folder == self.path or folder in self.path.parents:
            raise StateFolderError(f"{folder} is a file, or holds the base. Name a folder of its own")
        is_moving = (self.path / STATE_FOLDER / "ledger").exists() and (folder / ".gitignore").exists()
        ours = (".gitignore", "lost+found", self._session_file.name, self._session_file.parent.name)
        other = next((e for e in folder.iterdir() if not e.name.startswith(ours) and not _is_empty_folder(e)), None)
        if other and not is_moving:
            raise StateFolderError(f"{folder} holds {other.name!r}. Name a folder of its own")

    def _refuse_shared_session_folder(self) -> None:
        folder, own = self._session_file.parent, self._session_file.name
        if not self._uses_session_file or self.path not in folder.parents or not folder.is_dir():
            return
        if folder in (self.state_path, self.path / STATE_FOLDER):
            return
        if other := next((e.name for e in folder.iterdir() if not e.name.startswith((own, "lost+found"))), None):
            raise SessionFolderError(
                f"{folder} would be hidden from callers, but it holds {other!r}. Name a file in a folder of its own"
            )


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, FOLDER_FLAGS)
    try:
        system.sync(descriptor)
    finally:
        os.close(descriptor)


def _lacks_journal(mount: Path) -> bool:
    with suppress(OSError):
        device = mount.stat().st_dev
        name = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve().name
        return Path(f"/sys/fs/ext4/{name}/journal_task").read_text().startswith("<none>")
    return False


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()[:8] + "-"


def _mount_around(path: Path, table: dict[Path, str]) -> Path:
    return next((point for point in (path, *path.parents) if point in table), Path("/"))


def _mount_table() -> dict[Path, str]:
    mounts = {}
    with suppress(OSError):
        for line in Path("/proc/self/mounts").read_bytes().splitlines():
            _, point, kind, *_ = line.split(b" ")
            unescaped = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), point)
            mounts[Path(os.fsdecode(unescaped))] = kind.decode()
    return mounts
