"""The history's accounts while the ledger is locked: committing a change, recovering from a crash, and pruning."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from fsmcp.adapters.filesystem.errors import Unsettled, may_pass
from fsmcp.adapters.filesystem.history.record import Record, read_records
from fsmcp.adapters.filesystem.storage.ledger import Header, Ledger
from fsmcp.adapters.filesystem.storage.log import SEGMENT_CHANGES, Log, segment_of
from fsmcp.adapters.filesystem.storage.steps import Hands, Resize
from fsmcp.adapters.filesystem.storage.volume import Volume

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Retention:
    seconds: float
    max_bytes: int

    @property
    def keeps_anything(self) -> bool:
        return bool(self.seconds and self.max_bytes)

    def has_expired(self, record: Record) -> bool:
        return record.time <= time.time() - self.seconds


class Books:
    def __init__(self, volume: Volume, ledger: Ledger, log: Log) -> None:
        self._volume = volume
        self._ledger = ledger
        self._log = log
        self.pruned = False
        self.header = ledger.header() or self._rebuild()
        if self.header.pending:
            self._recover()

    def commit(self, record: Record, *, logged: bool) -> None:
        """Note the change, take its steps, and then record it. A crash before the record means a revert."""
        header, line = self.header, record.encode()
        cost = len(line) + record.size if logged else 0
        header.next, header.bytes = record.id + 1, header.bytes + cost
        try:
            self._ledger.write(header, line, sync=True)
            with Hands(self._volume) as hands:
                for step in record.steps:
                    step.apply(hands)
                hands.sync()
                if logged:
                    resized = any(isinstance(step, Resize) for step in record.steps)
                    self._log.append(hands.far, record.id, record.encode() if resized else line)
                else:
                    self._strike_out(line)
        except Unsettled:
            # The next holder of the lock goes by what the volume turns out to hold.
            raise
        except BaseException:
            self._revert(record, cost)
            raise
        if logged:
            try:
                self._ledger.write(header, sync=False)
            except OSError as error:
                # The change stands, and whoever locks next finds it in the log.
                logger.warning("[History] Cannot write the ledger: %s", error.strerror)

    def prune(self, should_go: Callable[[Record, int], bool]) -> bool:
        """Drop the oldest changes while `should_go` says so, given each and the bytes in use. True if any went."""
        header, first = self.header, self.header.next
        for record, cost in read_records(self._log, range(header.first, header.next)):
            if not should_go(record, header.bytes):
                first = record.id
                break
            header.bytes -= cost
        if first == header.first:
            return False
        header.first, header.bytes = first, max(0, header.bytes) if first < header.next else 0
        self._ledger.write(header, sync=True)
        if first == header.next:
            self._log.forget(segment_of(first))
        self.pruned = True
        return True

    def shrink_to(self, size: float) -> bool:
        return self.header.bytes > size and self.prune(lambda _, in_use: in_use > size)

    def _strike_out(self, note: bytes) -> None:
        """With no log, this is what commits. If it fails the note is put back, to guard the revert that follows."""
        try:
            self._ledger.write(self.header, sync=True)
        except OSError:
            try:
                self._ledger.write(self.header, note, sync=True)
            except OSError as error:
                raise Unsettled(error) from error
            raise

    def _recover(self) -> None:
        last = self.header.next - 1
        note = self._ledger.note(self.header)
        if note and not any(read_records(self._log, range(last, last + 1))) and (record := Record.decode(note)):
            logger.warning("[History] Reverting change %d (%s), which a crash cut short", record.id, record.tool)
            self._revert(record, len(note) + record.size)
        else:
            self._ledger.write(self.header, sync=True)

    def _revert(self, record: Record, cost: int) -> None:
        """A fault that may pass leaves the change pending, for the next holder of the lock to try again."""
        with Hands(self._volume) as hands:
            for step in reversed(record.steps):
                try:
                    step.revert(hands)
                except OSError as error:
                    if may_pass(error):
                        raise
                    logger.error("[History] Cannot revert %s: %s", "/".join(step.target), error.strerror)
            hands.sync()
        self.header.bytes = max(0, self.header.bytes - cost)
        self._ledger.write(self.header, sync=True)

    def _rebuild(self) -> Header:
        header = Header()
        if segments := self._log.segments():
            ids = range(segments[0] * SEGMENT_CHANGES, (segments[-1] + 1) * SEGMENT_CHANGES)
            header.first = header.next = max(1, ids.start)
            for record, cost in read_records(self._log, ids):
                header.next, header.bytes = record.id + 1, header.bytes + cost
            # One past, since a change that was under way may have left content under its id.
            header.next += 1
        self._ledger.claim_space()
        self._ledger.write(header, sync=True)
        return header
