"""The history of one volume, shared by every process that serves it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fsmcp.adapters.filesystem.errors import VolumeFull
from fsmcp.adapters.filesystem.history.books import Books, Retention
from fsmcp.adapters.filesystem.history.record import Record, read_records
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.storage import trees
from fsmcp.adapters.filesystem.storage.job import UNATTENDED, Job
from fsmcp.adapters.filesystem.storage.ledger import Header, LedgerLock
from fsmcp.adapters.filesystem.storage.log import HISTORY, Log
from fsmcp.adapters.filesystem.storage.staging import Staging
from fsmcp.adapters.filesystem.storage.volume import Volume

logger = logging.getLogger(__name__)

MAX_HEADROOM = 64 * 1024 * 1024
PRUNE_TO = 0.9
"""Pruning goes a little below the limit, so that most changes need none."""


class History:
    def __init__(self, volume: Volume, retention: Retention) -> None:
        self.volume = volume
        self.retention = retention
        self.log = Log(volume)
        self.staging = Staging(volume)
        self._lock = LedgerLock(volume)
        self._lock.peek()
        self._deletion_failed = False

    @contextmanager
    def locked(self, job: Job) -> Iterator[Books]:
        """Whatever is pruned meanwhile is deleted afterwards, so that nobody waits for that."""
        books = None
        try:
            with self._lock.held(job) as ledger:
                books = Books(self.volume, ledger, self.log)
                yield books
        finally:
            if books and books.pruned:
                self._delete_before(books.header.first)

    def changes(self, root: Location, job: Job) -> Iterator[Record]:
        """Those that lie wholly inside `root`, newest first."""
        if header := self._lock.peek():
            for record, _ in read_records(self.log, range(header.next - 1, header.first - 1, -1), root, job):
                job.checkpoint()
                if self.retention.has_expired(record):
                    return
                if record.lies_in(root):
                    yield record

    def admit(self, books: Books, size: int, target: Location) -> str | None:
        """Make room to keep `size` displaced bytes, or return why they cannot be kept."""
        if not self.retention.keeps_anything:
            return "this server keeps no history"
        if size > self.retention.max_bytes:
            return "what it replaced is larger than the history may be (HISTORY_MAX_BYTES)"
        if size and (shortfall := self._shortfall(target)):
            kept = self._kept_beside(target, books.header)
            books.shrink_to(books.header.bytes - min(kept, shortfall))
            if kept < shortfall:
                return "the volume is nearly full"
        return None

    def trim(self, books: Books, newest: int) -> None:
        limit = self.retention.max_bytes
        if books.header.bytes > limit:
            books.prune(lambda record, in_use: in_use > limit * PRUNE_TO and record.id != newest)

    def require_room(self, size: int, target: Location) -> None:
        """Refuse what could not fit even without the history, before any of the history is given up for it."""
        free, _ = self.volume.space(target)
        if size > max(free, MAX_HEADROOM / 64) and size > free + self._kept_beside(target, self._lock.peek()):
            raise VolumeFull

    def give_way(self, job: Job) -> bool:
        """Drop the older half of the history, because the volume is full. False if that would not help."""
        with self.locked(job) as books:
            tight = []
            for mount in self.volume.mounts:
                # A mount may be a single file, or closed to the server.
                with suppress(OSError):
                    tight += [mount] * bool(self._shortfall(mount))
            if tight and not any(self._kept_beside(mount, books.header) for mount in tight):
                return False
            gave = books.shrink_to(books.header.bytes // 2)
        if gave:
            logger.warning("[History] The volume is full, so the oldest changes were dropped")
        return gave

    def tidy(self, *, thorough: bool = False) -> None:
        """Finish what crashed processes left, and prune by age, size and free space."""
        with self.locked(UNATTENDED) as books:
            abandoned = self.staging.abandoned()
            limit = min(self.retention.max_bytes, books.header.bytes - self._shortfall(()))
            books.prune(lambda record, in_use: in_use > limit or self.retention.has_expired(record))
            books.pruned |= thorough or self._deletion_failed
        self.staging.discard(abandoned)

    def _delete_before(self, first: int) -> None:
        """Never raises, since the change that pruned them may be made already."""
        self._deletion_failed = False
        try:
            self.staging.discard(list(self.log.expired(first)))
        except OSError as error:
            self._deletion_failed = True
            logger.warning("[History] Cannot remove old changes: %s", error.strerror)

    def _kept_beside(self, target: Location, header: Header | None) -> int:
        """The most that pruning can free there. A full mount inside the base gains nothing from the rest's history."""
        state = self.volume.state_beside(target)
        if len(state) == 1:
            return header.bytes if header else 0
        with self.volume.own_cursor() as cursor:
            info = cursor.info((*state, HISTORY))
            return trees.survey(cursor, (*state, HISTORY), info).size if info else 0

    def _shortfall(self, target: Location) -> int:
        """The history leaves some room free, for the session file and for other programs."""
        free, total = self.volume.space(target)
        return max(0, min(MAX_HEADROOM, total // 20) - free)
