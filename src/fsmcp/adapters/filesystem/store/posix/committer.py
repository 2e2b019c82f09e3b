"""Makes changes durable, whole and in order. Everything in this folder serves these invariants.

1. A change is made the moment its journal entry is synced. No step is taken before that. All that the steps need is by
   then on disk, or is carried in the entry itself, so a small change waits for one sync, which concurrent ones share.
2. The paths of a change are locked from before its last check until it is *finished*: its steps are taken and its line
   is in the log, or else its steps are reverted and its entry is void. So no two unfinished changes overlap.
3. A change counts as finished on disk only if its steps do. On a file system that writes changes to names in order,
   a marker that is made after the last step shows this at no cost. Elsewhere the steps are synced, and then the entry's
   state is set.
4. Whoever has locked paths finishes the changes of every dead process before looking at them. Recovery only goes
   forward, goes by what is on the disk, and never replaces what another program has written since the entry.
5. An entry is wiped only by a checkpoint, which first syncs all that the entry did. Until then it can repair the files
   that it carries, and put its line in the log again.
6. What leaves the tree is moved to the history, never deleted, unless the change keeps nothing. Staged names outlive
   their process until its changes are finished.
7. If the volume fails so that a change can be neither finished nor reverted, its locks stay held and it is tried again.
"""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from fsmcp.adapters.filesystem.errors import FileError, Unsettled
from fsmcp.adapters.filesystem.store.posix import journal, log, staging, system
from fsmcp.adapters.filesystem.store.posix.journal import DONE, OPEN, VOID, Entry, InDoubt, Journal, set_state
from fsmcp.adapters.filesystem.store.posix.ledger import Ledger, locked
from fsmcp.adapters.filesystem.store.posix.log import Log, Torn
from fsmcp.adapters.filesystem.store.posix.recovery import Replay, repair
from fsmcp.adapters.filesystem.store.posix.staging import Staging
from fsmcp.adapters.filesystem.store.posix.steps import Disk
from fsmcp.adapters.filesystem.store.posix.volume import STATE, Volume
from fsmcp.adapters.filesystem.store.store import SEGMENT_CHANGES, id_of_line

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 0.25
RECOVERY = "recovery"

Release = Callable[[], None]


class Committer:
    """One process's part in writing to a volume. Making one finishes what dead processes left, and joins the ledger."""

    def __init__(self, volume: Volume, log_: Log, staging_: Staging, first_id: int) -> None:
        self._volume = volume
        self._log = log_
        self.staging = staging_
        self._unfinished: deque[tuple[Callable[[], None], Release]] = deque()
        self._retrying = threading.Lock()
        self._checkpointing = threading.Lock()
        self._sync_failed = False
        self._has_work = threading.Event()
        self._stopping = threading.Event()
        with volume.own_cursor() as cursor:
            for folder in (journal.FOLDER, log.FOLDER, staging.FOLDER):
                volume.make_state_folder(cursor, folder)
            self.ledger = Ledger(volume)
            self.token = self.ledger.token
            try:
                with locked(volume, RECOVERY):
                    self._recover()
                    self.ledger.next_id(at_least=max(first_id, self._log.last_id() + 1))
                    self._journal = Journal(volume, self.ledger.join())
                self._journal.claim_room(volume.space(cursor, STATE)[0])
                volume.sync(cursor, [journal.FOLDER, STATE])
            except BaseException:
                self.ledger.close()
                raise
        self._checkpointer = threading.Thread(target=self._keep_checkpointing, name="checkpoint", daemon=True)
        self._checkpointer.start()

    def stop(self) -> None:
        self._stopping.set()
        self._has_work.set()

    def close(self) -> None:
        """With all on disk the slot is given up. Otherwise the next process finishes the work."""
        self.stop()
        with suppress(OSError, FileError):
            self.checkpoint()
            self.checkpoint()
            if self.ledger.slot is not None and not any(half.entries for half in self._journal.halves):
                self.ledger.free(self.ledger.slot)
        self._journal.close()
        self.ledger.close()

    def begin(self) -> int:
        """Called once a change's paths are locked. Returns its id."""
        self.catch_up()
        return self.ledger.next_id(take=True)

    def catch_up(self) -> None:
        """Finishes what dead processes left, and what a failing volume kept this one from finishing."""
        if self._unfinished:
            with self._retrying:
                while self._unfinished:
                    finish, release = self._unfinished[0]
                    finish()
                    self._unfinished.popleft()
                    release()
        if self.ledger.dead(current=not self._volume.is_local):
            with locked(self._volume, RECOVERY):
                self._recover()

    def commit(self, entry: Entry, *, defers: bool, later: Callable[[], Release]) -> None:
        """`defers` leaves the syncs of the steps to a checkpoint. `later` takes over the locks, for invariant 7."""
        try:
            self._journal.append(entry)
        except InDoubt as error:
            self._unfinished.append((self._journal.dispel_doubt, later()))
            raise Unsettled(error.strerror or "") from error
        self._has_work.set()
        with Disk(self._volume) as disk:
            try:
                for step in entry.steps:
                    disk.take(step)
                if not defers:
                    disk.sync()
                self._log.append(self.ledger, entry.id, entry.line)
            except BaseException as error:
                self._abort(disk, entry, error, later)
                raise
            try:
                if not (defers and self._mark(entry)):
                    disk.sync()
                    set_state(entry, DONE)
                entry.is_finished = True
            except OSError:
                # The change is made, so nothing from here may fail it.
                self._unfinished.append((partial(self._finish, entry), later()))

    def _mark(self, entry: Entry) -> bool:
        try:
            # A link needs no inode, and so is the cheapest name to make.
            os.link(self._volume.own_path("locks"), self._marker(self.token, entry))
        except OSError:
            return False
        return True

    def _marker(self, token: str, entry: Entry) -> str:
        return self._volume.own_path(journal.JOURNAL, f"{token}-{self._volume.boot}{entry.id}")

    def _abort(self, disk: Disk, entry: Entry, cause: BaseException, later: Callable[[], Release]) -> None:
        finish = partial(self._finish, entry)
        try:
            if isinstance(cause, Torn):
                raise cause
            disk.revert()
            disk.sync()
            finish = partial(self._void, entry)
            finish()
        except (OSError, FileError) as error:
            self._unfinished.append((finish, later()))
            if isinstance(error, FileExistsError | FileNotFoundError | NotADirectoryError | IsADirectoryError):
                raise FileError(
                    "Another program changed the same paths during the change, which could not be taken back. "
                    "It may have been made in part. Check with list_changes or read_file before trying again."
                ) from error
            raise Unsettled(getattr(error, "strerror", None) or str(error)) from error

    def _void(self, entry: Entry) -> None:
        set_state(entry, VOID)
        entry.is_finished = True

    def _finish(self, entry: Entry, earlier: Sequence[Entry] = ()) -> None:
        with Disk(self._volume) as disk:
            line = Replay(disk, entry, earlier).run()
            disk.sync()
        self._log_again([replace(entry, line=line)])
        set_state(entry, DONE)
        entry.is_finished = True

    def _log_again(self, entries: list[Entry]) -> None:
        logged: set[int] = set()
        for segment in {entry.id // SEGMENT_CHANGES for entry in entries}:
            logged.update(map(id_of_line, filter(_is_whole, self._log.read(segment).split(b"\n"))))
        for entry in entries:
            if entry.id not in logged:
                self._log.append(self.ledger, entry.id, entry.line)

    def _recover(self) -> None:
        dead = self.ledger.dead()
        journals = {slot: Journal(self._volume, slot) for slot in dead}
        try:
            entries = []
            for slot, token in dead.items():
                for entry in (entry for half in journals[slot].halves for entry in half.read()):
                    if entry.state == OPEN and os.path.lexists(self._marker(token, entry)):
                        entry.state = DONE
                    entries.append(entry)
            entries.sort(key=lambda entry: entry.id)
            if entries:
                self._replay(entries)
            for slot, dead_journal in journals.items():
                for half in dead_journal.halves:
                    half.wipe()
                self.ledger.free(slot)
        finally:
            for dead_journal in journals.values():
                dead_journal.close()

    def _replay(self, entries: list[Entry]) -> None:
        self.ledger.next_id(at_least=entries[-1].id + 1)
        made = [entry for entry in entries if entry.state != VOID]
        with Disk(self._volume) as disk:
            repair(disk, made)
        for number, entry in enumerate(made):
            if entry.state == OPEN:
                logger.warning("[History] Finishing change %d, which a crash cut short", entry.id)
                self._finish(entry, made[:number])
        self._log_again(made)
        self._sync_all(made)

    def _keep_checkpointing(self) -> None:
        while self._has_work.wait() and not self._stopping.wait(CHECKPOINT_SECONDS):
            self._has_work.clear()
            # A failure is met again, and reported, by the store's next tidy-up.
            with suppress(OSError, FileError):
                self.checkpoint()

    def checkpoint(self) -> None:
        with self._checkpointing:
            half = self._journal.swap()
            if not all(entry.is_finished for entry in half.entries):
                self._has_work.set()
                return
            if not half.entries:
                return
            entries = half.entries
            if self._sync_failed:
                with Disk(self._volume) as disk:
                    repair(
                        disk, [e for e in (*entries, *self._journal.halves[0].entries) if e.state != VOID], rewrite=True
                    )
            self._sync_failed = True
            self._sync_all(entries)
            self._sync_failed = False
            half.wipe(half.end)
            for entry in entries:
                with suppress(FileNotFoundError):
                    os.unlink(self._marker(self.token, entry))
            if self._journal.halves[0].entries:
                self._has_work.set()

    def _sync_all(self, entries: list[Entry]) -> None:
        with self._volume.own_cursor() as cursor:
            if self._volume.is_ordered:
                system.sync_file_system(cursor.folder(STATE))
            else:
                self._volume.sync(cursor, {log.FOLDER, *(log.segment_file(entry.id) for entry in entries)})
                self.ledger.sync()

    def sweep(self) -> None:
        """Removes the staged content and the markers of processes that have left the ledger."""
        with self._volume.own_cursor() as cursor:
            markers = [name for name in cursor.names(journal.FOLDER) if "-" in name]
        owners = set(self.ledger.tokens().values())
        self.staging.discard((*journal.FOLDER, name) for name in markers if name.partition("-")[0] not in owners)
        self.staging.sweep(lambda: self.ledger.tokens().values())


def _is_whole(line: bytes) -> bool:
    """A power cut can leave zeros in the middle of a line."""
    return b"\0" not in line
