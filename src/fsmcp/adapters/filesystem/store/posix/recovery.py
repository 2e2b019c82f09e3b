"""Finishes changes from their journal entries, going only by what is on the disk. It can be cut short at any point."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fsmcp.adapters.filesystem.errors import FileError, VolumeFault, may_pass
from fsmcp.adapters.filesystem.names import Location, is_within, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.posix import log, system
from fsmcp.adapters.filesystem.store.posix.files import PosixInfo, set_owner, set_permissions, set_time
from fsmcp.adapters.filesystem.store.posix.journal import OPEN, CarriedFile, Entry
from fsmcp.adapters.filesystem.store.posix.reserved import STATE_FOLDER, TEMPORARY
from fsmcp.adapters.filesystem.store.posix.staging import FOLDER
from fsmcp.adapters.filesystem.store.posix.steps import (
    MAKE_FOLDER,
    REMOVE_FOLDER,
    RENAME,
    Disk,
    Displaced,
    NewEnd,
    Step,
)
from fsmcp.adapters.filesystem.store.posix.tree import PosixTree
from fsmcp.adapters.filesystem.store.store import with_left_out
from fsmcp.adapters.filesystem.store.versions import SAMPLED, file_digest

logger = logging.getLogger(__name__)

CLOCK_SLACK_NS = 20_000_000
"""The kernel stamps files with a clock that may lag ours."""
SECTOR_BYTES = 512
MAX_LATER_BYTES = 64 * 1024 * 1024
WRITTEN = "another program has written there since"
REMOVED = "another program has removed it since"


def repair(disk: Disk, entries: list[Entry], *, rewrite: bool = False) -> None:
    """Gives carried files the content that a power cut took, wherever later entries have moved them.

    With `rewrite`, whole ones are written again too: after a failed sync only the cache has their content.
    """
    appended = {step.target for entry in entries if entry.state == OPEN for step in entry.steps if step.end}
    for entry, file, places in _whereabouts(entries):
        content = entry.content[file.start : file.start + file.size]
        for place in places:
            info = disk.cursor.info(place)
            if info is None or info.kind is not Kind.FILE or info.size > file.size:
                continue
            # Any other program's write would have changed the time. A cut-short append of ours may have, too.
            if file.modified_ns in (0, info.modified_ns) or place in appended:
                with suppress(PermissionError):
                    _refill(disk, place, info, content, file.modified_ns, rewrite=rewrite)


def _whereabouts(entries: list[Entry]) -> Iterator[tuple[Entry, CarriedFile, list[Location]]]:
    """Each carried file, with every name that it may have."""
    tracked: list[tuple[Entry, CarriedFile, list[Location]]] = []
    current: dict[Location, list[Location]] = {}
    folders: set[Location] = set()
    for entry in entries:
        for file in entry.files:
            tracked.append((entry, file, [file.location]))
            current[file.location] = tracked[-1][2]
        for step in entry.steps:
            moves = [(step.target, step.kept)] if step.kept else []
            moves += [(step.source, step.target)] if step.source and not step.end else []
            for old, new in moves:
                for name in [name for name in current if is_within(name, old)] if old in folders else [old]:
                    if name in current:
                        moved = new + name[len(old) :]
                        current[moved] = current.pop(name)
                        current[moved].append(moved)
                        folders.update(moved[:depth] for depth in range(1, len(moved)))
    return iter(tracked)


def _refill(disk: Disk, place: Location, info: PosixInfo, content: bytes, modified_ns: int, *, rewrite: bool) -> None:
    with disk.open(place) as file:
        found = file.read(0, file.size)
    sectors = ((found[at : at + SECTOR_BYTES], at) for at in range(0, len(found), SECTOR_BYTES))
    is_ours = all(content.startswith(sector, at) or not any(sector) for sector, at in sectors)
    if is_ours and (rewrite or found != content):
        if not info.permissions & 0o200:
            with disk.open(place) as file:
                set_permissions(file.descriptor, info.permissions | 0o200)
        with disk.open(place, os.O_WRONLY) as file:
            system.write_all(file.descriptor, content, 0)
            set_permissions(file.descriptor, info.permissions)
            set_time(file.descriptor, modified_ns or info.modified_ns)
            disk.volume.sync_open(file.descriptor)


class Replay:
    """Takes those steps of one entry that are missing. It leaves alone what another program has written since."""

    def __init__(self, disk: Disk, entry: Entry, earlier: Sequence[Entry]) -> None:
        """`earlier` are the entries that the same recovery has dealt with."""
        self._earlier = earlier
        self._disk = disk
        self._info = disk.cursor.info
        self._entry = entry
        self._carried = {file.location: file for file in entry.files}
        self._spare = 0
        self._not_removed: list[Location] = []
        self._not_placed: list[Location] = []

    def run(self) -> bytes:
        """Returns the line for the log, which names the steps that were left out."""
        steps = self._entry.steps
        signs = [n for n, step in enumerate(steps) if step.action == MAKE_FOLDER and step.target[:-1] == FOLDER]
        for step in steps[signs[0] + 1 if signs and self._info(steps[signs[0]].target) else 0 :]:
            try:
                self._finish(step)
            except OSError as error:
                if may_pass(error):
                    raise
                self._give_up(step, error.strerror or "")
            except FileError as error:
                if isinstance(error, VolumeFault):
                    raise
                self._give_up(step, str(error))
        return with_left_out(self._entry.line, self._not_removed, self._not_placed)

    def _finish(self, step: Step) -> None:
        if step.action == MAKE_FOLDER:
            self._make_folders(step.target)
            return
        if step.action == REMOVE_FOLDER:
            with suppress(FileNotFoundError):
                self._disk.remove_if_empty(step.target)
            return
        present, source = self._info(step.target), self._info(step.source)
        file = self._carried.get(step.source)
        is_in_place = file and present and file.modified_ns in (0, present.modified_ns) and not step.end
        if file and not (is_in_place and (not step.kept or self._info(step.kept))):
            self._make_again(file)
        if self._info(step.source) is None:
            if step.displaced and not (step.kept or present) and log.HISTORY in step.target:
                self._give_up(step, REMOVED)
            return
        # Otherwise the step was taken, and what lies at its source came later.
        is_pending = source is not None and (_is_own(step.source) or source.status.st_ctime_ns <= self._entry.time_ns)
        if step.end:
            self._finish_end(step, step.end)
        elif step.kept and step.displaced:
            self._finish_replace(step, step.displaced, present, is_pending=is_pending)
        elif step.displaced:
            if present is None and self._is_unchanged(step.source, step.displaced):
                self._disk.rename(step.source, step.target)
            elif present is None:
                self._give_up(step, WRITTEN)
        elif present is None:
            self._make_folders(step.target[:-1])
            self._disk.rename(step.source, step.target)
        elif _is_own(step.source) and not _is_own(step.target) and self._is_old(present):
            # The power cut brought back something that another program had removed before the change.
            self._set_aside(step.target)
            self._disk.rename(step.source, step.target)
        elif is_pending and not _is_own(step.target):
            self._give_up(step, WRITTEN)

    def _finish_replace(self, step: Step, displaced: Displaced, present: PosixInfo | None, *, is_pending: bool) -> None:
        kept = self._info(step.kept)
        if kept and present and kept.is_same(present):
            self._disk.cursor.unlink(step.kept)
            kept = None
        if present is None and kept is None and is_pending and _is_own(step.source):
            # A power cut that took the old file would have taken the newer, staged one too.
            self._give_up(step, REMOVED)
        elif present is None:
            self._make_folders(step.target[:-1])
            self._disk.rename(step.source, step.target)
        elif kept is None and self._is_unchanged(step.target, displaced):
            self._disk.take(step._replace(displaced=None))
        elif kept is None or is_pending:
            self._give_up(step, WRITTEN)

    def _finish_end(self, step: Step, end: NewEnd) -> None:
        removed, added = self._disk.read_ends(step.source, end)
        with self._disk.open(step.target) as file:
            if file.size < end.offset or file_digest(Piece(file, 0, end.offset), whole=False) != end.digest:
                return
            found, has_its_time = (
                file.read(end.offset, end.removed + MAX_LATER_BYTES),
                file.info.modified_ns == end.modified_ns,
            )
        is_begun = found == removed or (added.startswith(found.rstrip(b"\0")) and len(found) <= len(added))
        if (found == added and has_its_time) or not (is_begun or (not removed and added not in found)):
            return
        with self._disk.open(step.target, os.O_WRONLY | os.O_APPEND) as file:
            if is_begun:
                os.ftruncate(file.descriptor, end.offset)
            system.write_all(file.descriptor, added)
            self._disk.finish_in_place(file, end.offset + len(added), end.modified_ns)

    def _is_unchanged(self, location: Location, displaced: Displaced) -> bool:
        info = self._info(location)
        if info is None:
            return True
        if info.kind is Kind.FOLDER:
            return self._is_folder_unchanged(location, displaced.size)
        if self._is_old(info):
            return True
        if info.modified_ns != displaced.modified_ns or info.size > displaced.size:
            return False
        if info.kind is not Kind.FILE or info.size < displaced.size or not displaced.digest:
            return True
        with self._disk.open(location) as file:
            digest = file_digest(file, whole=not displaced.digest.startswith(SAMPLED))
            return digest == displaced.digest or not any(file.read(0, SECTOR_BYTES))

    def _is_folder_unchanged(self, folder: Location, entries: int) -> bool:
        tree, count = PosixTree(self._disk.volume, self._disk.cursor, ()), -1
        # Recovery's own work on what earlier entries put there counts as no change.
        ours = {step.target for entry in self._earlier for step in entry.steps}
        for location, info in walk.entries(tree, folder, []):
            count += 1
            if info.kind is Kind.FOLDER or not isinstance(info, PosixInfo):
                continue
            is_ours = any(location[:depth] in ours for depth in range(len(location) + 1))
            if (info.modified_ns if is_ours else info.status.st_ctime_ns) > self._entry.time_ns:
                return False
        return count <= entries

    def _is_old(self, info: PosixInfo) -> bool:
        """Untouched since before the change. No program can set the time that tells."""
        return info.status.st_ctime_ns < self._entry.time_ns - CLOCK_SLACK_NS

    def _make_again(self, file: CarriedFile) -> None:
        """Even if it is still there, since a crash may have left it with no content, mode or time."""
        self._disk.volume.make_state_folder(self._disk.cursor, file.location[:-1])
        with suppress(FileNotFoundError):
            self._disk.cursor.unlink(file.location)
        with self._disk.open(file.location, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as made:
            system.write_all(made.descriptor, self._entry.content[file.start : file.start + file.size])
            set_owner(made.descriptor, file.user, file.group)
            set_permissions(made.descriptor, file.permissions)
            set_time(made.descriptor, file.modified_ns or self._entry.time_ns)
            self._disk.volume.sync_open(made.descriptor)

    def _make_folders(self, folder: Location) -> None:
        self._disk.cursor.folder(folder, create=0o700 if _is_own(folder) else 0o777)

    def _set_aside(self, location: Location) -> None:
        state = self._disk.volume.state_beside(location)
        while True:
            self._spare += 1
            with suppress(FileExistsError):
                self._disk.rename(location, log.slot(state, self._entry.id, f"aside{self._spare}"))
                return

    def _give_up(self, step: Step, reason: str) -> None:
        is_removal = _is_own(step.target) and bool(step.source) and not _is_own(step.source)
        path = step.source if is_removal else step.target
        logger.warning("[History] Change %d is not finished at %s: %s", self._entry.id, show(path), reason)
        if is_removal or step.action == REMOVE_FOLDER or (step.kept and not self._info(step.kept)):
            self._not_removed.append(path)
        if not is_removal and not (step.kept and self._info(step.kept)):
            self._not_placed.append(path)
        is_in_transit = any(other.action == RENAME and other.target == step.source for other in self._entry.steps)
        if is_in_transit and not is_removal and self._info(step.source):
            # It is one of the caller's own files, and must not vanish.
            with suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
                self._disk.rename(step.source, (*step.target[:-1], f"{step.target[-1][:200]}.moved-{self._entry.id}"))


def _is_own(location: Location) -> bool:
    return STATE_FOLDER in location or any(name.startswith(TEMPORARY) for name in location)
