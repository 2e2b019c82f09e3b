"""Puts the parts of the POSIX store together."""

import errno
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prometheus_client import Gauge

from fsmcp.adapters.filesystem.errors import FileError, VolumeFault, is_full
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import File, Info, Job, Kind, Tree
from fsmcp.adapters.filesystem.store.overlay import Node, Overlay, Subtree
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.posix import formats, log, staging, system
from fsmcp.adapters.filesystem.store.posix.committer import Committer
from fsmcp.adapters.filesystem.store.posix.cursor import Cursor
from fsmcp.adapters.filesystem.store.posix.errors import explain
from fsmcp.adapters.filesystem.store.posix.ledger import Locks, locked
from fsmcp.adapters.filesystem.store.posix.notes import Notes
from fsmcp.adapters.filesystem.store.posix.pack import parse_reference
from fsmcp.adapters.filesystem.store.posix.reserved import STATE_FOLDER
from fsmcp.adapters.filesystem.store.posix.transaction import PosixTransaction
from fsmcp.adapters.filesystem.store.posix.tree import PosixTree
from fsmcp.adapters.filesystem.store.posix.volume import STATE, Volume
from fsmcp.adapters.filesystem.store.store import Space, Store, WorkTree
from fsmcp.adapters.filesystem.store.transaction import Transaction

CACHE = "cache"
RESERVE = "reserve"
RESERVE_BYTES = 256 * 1024

_FREE_BYTES = Gauge("mcp_volume_free_bytes", "Free space on the volume.", multiprocess_mode="mostrecent")


@contextmanager
def _explained(subject: str = "its history") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise explain(error, subject) from error


class PosixStore(Store):
    """Plain files under one base folder, with the server's state in `.fsmcp` or at `STATE_DIR`."""

    def __init__(self, volume: Volume, convert: formats.Converter, *, may_write: bool) -> None:
        self.volume = volume
        self._convert = convert
        self._may_write = may_write
        self._log = log.Log(volume)
        self._staging = staging.Staging(volume)
        self._notes = Notes(volume)
        self._committer: Committer | None = None
        self._joining = threading.Lock()
        self._fault: str | None = None
        self.server_folders = [*volume.spellings, volume.state_path.parts[1:]]
        if may_write:
            formats.move_state(volume)
        formats.stored_format(volume)

    @property
    def may_block(self) -> bool:  # type: ignore[override]
        return not self.volume.is_local

    def committer(self) -> Committer:
        """A new one if the state folder was deleted, or if there was no room for one before."""
        committer = self._committer
        if committer and committer.ledger.is_current():
            return committer
        with self._joining:
            if self._committer is None or not self._committer.ledger.is_current():
                if self._committer:
                    self._committer.stop()
                formats.bring_up_to_date(self.volume, self._convert)
                self._committer = Committer(self.volume, self._log, self._staging, formats.first_id(self.volume))
                self.volume.refresh()
            return self._committer

    def close(self) -> None:
        if self._committer:
            self._committer.close()

    def check(self) -> None:
        try:
            self.volume.check(writable=self._may_write)
        except OSError as error:
            raise VolumeFault(f"The volume at {self.volume.path} does not work: {error.strerror}.") from None

    def tidy(self, *, is_clock_steady: bool) -> None:
        try:
            self.volume.refresh()
            free = self.space(()).free
            _FREE_BYTES.set(free)
            if self._may_write:
                committer = self.committer()
                committer.catch_up()
                committer.checkpoint()
                committer.sweep()
                self._notes.tidy(is_clock_steady=is_clock_steady)
                if free > 4 * RESERVE_BYTES:
                    self._claim_reserve()
        except OSError as error:
            if not is_full(error):
                raise VolumeFault(f"The volume at {self.volume.path} cannot be written: {error.strerror}.") from None
            self.release_reserve()

    def tree(self, root: Location, job: Job) -> WorkTree:
        cursor = self.volume.cursor(job)
        try:
            cursor.folder(root)
        except BaseException as error:
            cursor.reset()
            if isinstance(error, OSError):
                raise explain(error, show(root)) from error
            raise
        return _WorkTree(self, cursor, root)

    def make_root(self, root: Location, job: Job, record: Callable[[int, Location], bytes]) -> None:
        with _explained(show(root)), self.volume.cursor(job) as cursor, self.volume.own_cursor() as own:
            committer, locks = self.committer(), Locks(self.volume)
            try:
                missing = self._first_missing(cursor, root)
                while missing and not locks.hold_paths([missing]):
                    committer.catch_up()
                    cursor.reset()
                    missing = self._first_missing(cursor, root)
                if missing:
                    number = committer.begin()
                    is_new = not self._log.size(int(log.segment_file(number)[-1]))
                    self._log.append(committer.ledger, number, record(number, missing))
                    self.volume.sync(own, [log.segment_file(number), log.FOLDER][: 1 + is_new])
                    cursor.folder(root, create=0o777)
            finally:
                locks.close()

    def _first_missing(self, cursor: Cursor, root: Location) -> Location:
        for depth in range(1, len(root) + 1):
            info = cursor.info(root[:depth])
            if info is None:
                return root[:depth]
            if info.kind is not Kind.FOLDER:
                raise NotADirectoryError(errno.ENOTDIR, "not a folder")
        return ()

    def cache_folder(self) -> Path | None:
        if not self._may_write:
            return None
        folder = self.volume.state_path / CACHE
        if not folder.is_dir():
            with _explained(), self.volume.own_cursor() as cursor:
                self.volume.make_state_folder(cursor, (*STATE, CACHE))
        return folder

    def space(self, location: Location | None) -> Space:
        volume, place = self.volume, STATE if location is None else location
        state = STATE if location is None else volume.state_beside(location)
        holder = "/".join(state) if volume.mount_of(state) == volume.mount_of(place) else ""
        with _explained(), volume.own_cursor() as cursor:
            return Space(*volume.space(cursor, place), holder)

    def holder_of(self, reference: str) -> str:
        location, _ = parse_reference(reference)
        return "/".join(location[: location.index(STATE_FOLDER) + 1])

    def release_reserve(self) -> bool:
        try:
            os.unlink(self.volume.own_path(RESERVE))
        except OSError:
            return False
        return True

    def _claim_reserve(self) -> None:
        with suppress(FileExistsError), open(self.volume.own_path(RESERVE), "xb") as file:
            # Random, since a volume may compress zeros away.
            file.write(os.urandom(RESERVE_BYTES))

    def segments(self) -> dict[int, Hashable]:
        with _explained():
            if not self._may_write and formats.stored_format(self.volume) == 1:
                raise FileError("The history has an older format. A server that may write must start here first.")
            return self._log.segments()

    def read_segment(self, number: int, job: Job) -> bytes:
        with _explained():
            job.reserve(self._log.size(number))
            return self._log.read(number)

    @contextmanager
    def pruning(self, job: Job) -> Iterator[None]:
        with _explained(), locked(self.volume, "pruning"):
            job.checkpoint()
            yield

    def prune(self, number: int, lines: dict[int, bytes], holders: set[str]) -> None:
        with _explained(), self.volume.own_cursor() as cursor, self.volume.own_cursor() as other:
            committer, doomed = self.committer(), []
            folders = [(*holder.split("/"), log.HISTORY, str(number)) for holder in {STATE_FOLDER, *holders}]
            for folder in folders:
                for batch in cursor.batches(folder) if cursor.info(folder) else ():
                    names = [
                        n for n in batch.names() if (first := n.partition(".")[0]).isdecimal() and int(first) in lines
                    ]
                    doomed += [((*folder, name), name in batch.folders) for name in names]
            for location, is_folder in doomed:
                if is_folder:
                    # Out of the way first, so that no undo can bring back half of it.
                    with suppress(OSError):
                        away = self._staging.new_name(cursor, committer.token, (*location[:-3], staging.STAGING))
                        system.rename_new(*other.at(location), *cursor.at(away))
                        location = away
                self._staging.discard([location])
            self._log.rewrite(committer.ledger, number, lines)
            for folder in folders if not self._log.size(number) else ():
                with suppress(OSError):
                    cursor.remove_folder(folder)

    def note(self, values: dict[str, str], *, patient: bool = True) -> None:
        if self._may_write:
            # A read must not fail for the sake of a note.
            with suppress(OSError):
                self._notes.set(values, patient=patient)

    def noted(self, key: str) -> str | None:
        try:
            return self._notes.get(key)
        except OSError as error:
            raise explain(error, "its notes") from error


class _WorkTree(PosixTree, WorkTree):
    """One call's way to its workspace."""

    def __init__(self, store: PosixStore, cursor: Cursor, root: Location) -> None:
        super().__init__(store.volume, cursor, root)
        self.spellings = [base + root for base in store.volume.spellings]
        self._store = store
        self._own: PosixTree | None = None

    def close(self) -> None:
        self.cursor.reset()
        if self._own:
            self._own.cursor.reset()

    def begin(self) -> Transaction:
        try:
            committer = self._store.committer()
            committer.catch_up()
            return PosixTransaction(self, committer)
        except OSError as error:
            raise explain(error, "its history") from error

    def erase(self, location: Location) -> None:
        with _explained(show(location)):
            info = self.cursor.info(self.root + location)
            if info and info.kind is Kind.FOLDER:
                self.require_movable(location, info)
            staging.remove(self.cursor, self.root + location)
            # On btrfs the room is free only once the whole file system has been synced.
            self.volume.sync_open(self.cursor.folder(self.root + location[:-1]))

    def kept(self, reference: str) -> Tree | None:
        if not reference:
            return None
        self._own = self._own or PosixTree(self.volume, self.volume.own_cursor(self.job), (), label=("a kept copy",))
        location, part = parse_reference(reference)
        info = self._own.info(location) if location else None
        if info is None or (part and info.size < sum(part)):
            return None
        return _Part(Node(self._own, location, info), *part) if part else Subtree(self._own, location)


class _Part(Overlay):
    """Part of a pack, as a tree whose root is one file."""

    def __init__(self, pack: Node, start: int, size: int) -> None:
        super().__init__(pack)
        pack.info = Info(Kind.FILE, size, 0o644, pack.found.modified_ns)
        self._start = start

    def open(self, location: Location) -> File:
        return Piece(super().open(location), self._start, self.root.info.size)
