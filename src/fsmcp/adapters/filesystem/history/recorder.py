"""Makes one change: plans it, commits it with its record, and tries again where that can help."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import FileError, Stale, VolumeFull
from fsmcp.adapters.filesystem.history.catalog import EVERY_LINE, Catalog
from fsmcp.adapters.filesystem.history.reads import Reads
from fsmcp.adapters.filesystem.history.record import Record, field_needle
from fsmcp.adapters.filesystem.history.retention import Retention, Room
from fsmcp.adapters.filesystem.names import Location, common_folder, show
from fsmcp.adapters.filesystem.store.api import UNATTENDED
from fsmcp.adapters.filesystem.store.store import WorkTree
from fsmcp.adapters.filesystem.store.transaction import Commit, Transaction
from fsmcp.adapters.filesystem.store.versions import Edit

logger = logging.getLogger(__name__)

RETRY_SECONDS = 60
MAX_ATTEMPTS = 8
MAX_LOGGED_PATHS = 20
MAX_OUTCOME_LENGTH = 1000


class Author(NamedTuple):
    """Who makes a change."""

    caller: str
    run: str
    tool: str
    session: str | None
    request: str | None


@dataclass(slots=True)
class Outcome:
    """What a plan has to tell."""

    summary: str | Callable[[list[Edit]], str]
    """One or two sentences. A function of the edits, if it needs what only the commit finds out."""
    detail: str = ""
    notes: list[str] = field(default_factory=list)
    undoes: list[Record] = field(default_factory=list)
    is_partial_undo: bool = False


class Repeat(Exception):
    """The call is a retry of one whose change is made."""

    def __init__(self, record: Record) -> None:
        self.record = record


class Recorder:
    """The only way to a commit, so that no change is made without its record."""

    def __init__(self, catalog: Catalog, retention: Retention, tree: WorkTree, reads: Reads, author: Author) -> None:
        self._catalog = catalog
        self._store = catalog.store
        self._keeps = retention.limits.keeps_anything
        self._tree = tree
        self._reads = reads
        self._author = author
        self._began = time.time()
        self.room = Room(retention, tree.root, tree.job)

    def change(
        self,
        plan: Callable[[Transaction], Outcome],
        *,
        dry_run: bool = False,
        may_lose: bool = False,
        frees: bool = False,
    ) -> tuple[Outcome, Record | None]:
        """There is no record if nothing needed to change. Raises `Repeat`.

        With `may_lose`, a volume that has no room to keep what is replaced does not stop the change. One that `frees`
        room, or brings files back, may use the store's reserve.
        """
        with self._begin(frees) as transaction:
            transaction.keeps, transaction.is_dry = self._keeps, dry_run
            if self._author.request and not dry_run:
                transaction.exclude(self._author.request)
                self._refuse_repeat(self._author.request)
            overtaken = 0
            while True:
                try:
                    outcome = plan(transaction)
                    if dry_run or (transaction.is_empty and not outcome.undoes):
                        return outcome, None
                    return outcome, self._commit(transaction, outcome)
                except Stale:
                    overtaken += 1
                    if overtaken == MAX_ATTEMPTS:
                        raise
                    transaction.restart()
                except VolumeFull as error:
                    at = transaction.last_site
                    transaction.restart()
                    if (frees and self._store.release_reserve()) or self.room.make(error, at, error.needed):
                        continue
                    if not (may_lose and transaction.keeps):
                        raise
                    transaction.keeps = False

    def _begin(self, frees: bool) -> Transaction:
        while True:
            try:
                return self._tree.begin()
            except VolumeFull:
                if not (frees and self._store.release_reserve()):
                    raise

    def _commit(self, transaction: Transaction, outcome: Outcome) -> Record:
        made: list[tuple[Record, list[Edit]]] = []

        def describe(commit: Commit) -> bytes:
            record = self._record(commit, outcome, keeps=transaction.keeps)
            made.append((record, commit.edits))
            if record.request:
                self._store.note({record.request: f"{record.id:032x}"})
            return record.encode()

        transaction.commit(describe)
        record, edits = made[-1]
        outcome.summary = outcome.summary if isinstance(outcome.summary, str) else outcome.summary(edits)
        # The change is made, so nothing from here may fail it.
        with suppress(FileError):
            self._reads.follow(transaction, edits)
        self.log([path for edit in edits if not edit.implied for path in edit.paths], record.id)
        return record

    def _record(self, commit: Commit, outcome: Outcome, *, keeps: bool) -> Record:
        author, root = self._author, self._tree.root
        record = Record(commit.id, time.time(), root, author.run)
        if author.session:
            record.session, record.began = author.session, self._began
        if author.request:
            summary = outcome.summary if isinstance(outcome.summary, str) else outcome.summary(commit.edits)
            record.request, record.outcome = author.request, summary[:MAX_OUTCOME_LENGTH]
        record.workspace = root
        if outcome.undoes:
            record.inside = max(root, _around([undone.inside for undone in outcome.undoes]), key=len)
        record.set_edits(commit.edits, commit.contents.add if keeps else None)
        if not self._keeps:
            record.edits, record.more = [], ""
            return record
        record.caller, record.tool = author.caller, author.tool
        numbers = [undone.id for undone in outcome.undoes]
        record.undoes, record.partly = ([], numbers) if outcome.is_partial_undo else (numbers, [])
        if not keeps:
            record.lost = "the volume had no room to keep what it replaced"
            return record
        record.size = commit.kept_bytes + commit.contents.size
        record.pack = commit.pack if commit.contents.size else ""
        holders = {self._store.holder_of(edit.before.kept) for edit in commit.edits if edit.before and edit.before.kept}
        record.holders = sorted(holders) if holders - {self._store.holder_of(commit.pack)} else []
        return record

    def _refuse_repeat(self, request: str) -> None:
        noted, job = self._store.noted(request), self._tree.job
        first = self._catalog.record(int(noted, 16), job) if noted else None
        if first is None or first.request != request or self._began - first.time > RETRY_SECONDS:
            return
        # A change that was sent while the first still ran does not show that the client had got its reply.
        later = map(
            Record.decode, self._catalog.lines([field_needle("session", first.session)], job, since=first.id + 1)
        )
        if not any(record and record.began > first.time for record in later):
            raise Repeat(first)

    def log(self, locations: list[Location], change_id: int | None) -> None:
        if not logger.isEnabledFor(logging.INFO):
            return
        caller, tool = self._author.caller, self._author.tool
        for start in range(0, len(locations), MAX_LOGGED_PATHS):
            paths = [show(self._tree.root + location) for location in locations[start : start + MAX_LOGGED_PATHS]]
            fields = {"caller": caller, "run": self._author.run, "tool": tool, "paths": paths, "change": change_id}
            logger.info(
                "[Change] %s %s %s (change %s)", caller, tool, ", ".join(paths), change_id, extra={"fields": fields}
            )


def note_recent_requests(catalog: Catalog) -> None:
    """Notes are not synced, so after a power cut those that a retry needs are made again from the log."""
    for record in map(Record.decode, catalog.lines(EVERY_LINE, UNATTENDED)):
        if record and time.time() - record.time > RETRY_SECONDS:
            return
        if record and record.request and not catalog.store.noted(record.request):
            catalog.store.note({record.request: f"{record.id:032x}"})


def _around(folders: list[Location]) -> Location:
    return common_folder([(*folder, "") for folder in folders])
