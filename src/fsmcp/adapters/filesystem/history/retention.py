"""Decides which changes the history lets go of: by age, by each workspace's share, and to make room for a write."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import OverQuota, VolumeFull
from fsmcp.adapters.filesystem.history.catalog import Catalog, Summary
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, counted, human_size, show
from fsmcp.adapters.filesystem.store.api import UNATTENDED, Job
from fsmcp.adapters.filesystem.store.store import SEGMENT_CHANGES

logger = logging.getLogger(__name__)

STEADY_SECONDS = 300
"""A clock that has jumped is not believed for this long, since it may jump back."""
JUMP_SECONDS = 2
MIN_STUB_SECONDS = 120
"""Even with no history, a retry must find its change."""
EXTRA_ROOM = (64 * 1024, 256 * 1024, 1024 * 1024, 4 * 1024 * 1024, 16 * 1024 * 1024)
"""What to free beyond the known need, at each try. A write that fails with more than that free has met a quota."""


class Limits(NamedTuple):
    """The settings, in seconds and bytes."""

    seconds: float
    max_bytes: int
    min_seconds: float

    @property
    def keeps_anything(self) -> bool:
        return bool(self.seconds and self.max_bytes)


class SteadyClock:
    """Knows for how long the wall clock has kept step with the monotonic one."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._offset = time.time() - self._since

    def cutoff(self, age: float) -> float:
        """What is from before this time is surely that old."""
        now, wall = time.monotonic(), time.time()
        if abs(wall - now - self._offset) > JUMP_SECONDS:
            self._since = now
        self._offset = wall - now
        if not age:
            return float("inf")
        return wall - age if now - self._since >= min(age, STEADY_SECONDS) else float("-inf")

    @property
    def is_steady(self) -> bool:
        return self.cutoff(STEADY_SECONDS) > 0


class Retention:
    """Runs off the callers' path, except where a write is waiting for room."""

    def __init__(self, catalog: Catalog, limits: Limits, clear_cache: Callable[[], bool]) -> None:
        self._clear_cache = clear_cache
        self.limits = limits
        self.clock = SteadyClock()
        self._catalog = catalog
        self._store = catalog.store

    def has_expired(self, record: Record) -> bool:
        return not self.limits.keeps_anything or record.time <= time.time() - self.limits.seconds

    def tidy(self) -> None:
        limits = self.limits
        age = limits.seconds if limits.keeps_anything else 0
        expired, old_enough = self.clock.cutoff(age), self.clock.cutoff(limits.min_seconds)
        stubs_expired = self.clock.cutoff(max(2 * age, MIN_STUB_SECONDS))
        summaries = self._catalog.summaries()
        oldest = min((summary.oldest for summary in summaries.values()), default=float("inf"))
        is_over = sum(_usage(summaries).values()) > limits.max_bytes and oldest < old_enough
        if not (is_over or oldest < expired or any(s.oldest_stub < stubs_expired for s in summaries.values())):
            return
        with self._store.pruning(UNATTENDED):
            old = [r for r, _ in self._records(lambda summary: summary.oldest < expired) if r.time < expired]
            self._prune(old, "they are older than HISTORY_DAYS")
            if sum(_usage(self._catalog.summaries()).values()) > limits.max_bytes:
                beyond = [record for record, _ in self._beyond_shares(old_enough)]
                self._prune(beyond, "they lie beyond its share of HISTORY_MAX_BYTES")
            self._drop_stubs(stubs_expired)

    def has_room(self, at: Location | None, size: int) -> bool:
        return self._store.space(at).free >= size

    def make_room(
        self, workspace: Location, at: Location | None, needed: int, extra: int, job: Job, spare_from: float
    ) -> bool:
        """Frees up to `needed + extra` on the volume of `at`. False if `needed` cannot fit, and then prunes nothing.

        First goes the cache, then what lies beyond any workspace's share, and then the writer's own history, before
        `spare_from`.
        """
        if not self.has_room(at, needed + extra) and self._clear_cache():
            return True
        with self._store.pruning(job):
            (free, _, holder), usual = self._store.space(at), self._store.space(None).holder
            if free >= needed + extra:
                return True
            chosen: dict[int, Record] = {}
            own = (found for found in self._records(lambda s: workspace in s.usage) if found[0].workspace == workspace)
            for candidates in (self._beyond_shares(float("inf")), own):
                for record, size in candidates:
                    if free >= needed + extra:
                        break
                    is_spared = record.workspace == workspace and record.id >= spare_from
                    is_there = holder in (record.holders or [usual])
                    if is_there and record.id not in chosen and not is_spared:
                        chosen[record.id] = record
                        free += size
            if free <= needed or not chosen:
                return False
            self._prune([chosen[number] for number in sorted(chosen)], "the volume needed the room")
        return True

    def _records(self, is_wanted: Callable[[Summary], bool]) -> Iterator[tuple[Record, int]]:
        for number, summary in self._catalog.summaries().items():
            if is_wanted(summary):
                yield from (found for found in self._catalog.records(number) if not found[0].is_stub)

    def _beyond_shares(self, cutoff: float) -> Iterator[tuple[Record, int]]:
        """Oldest first."""
        excess = _excess(_usage(self._catalog.summaries()), self.limits.max_bytes)

        def has_some(summary: Summary) -> bool:
            return summary.oldest < cutoff and any(excess[workspace] > 0 for workspace in summary.usage)

        for record, size in self._records(has_some):
            if excess[record.workspace] > 0 and record.time < cutoff:
                excess[record.workspace] -= size
                yield record, size

    def _prune(self, records: list[Record], reason: str) -> None:
        """A stub stays of each run's last, and of each that ends what a workspace can see."""
        totals: dict[Location, list[int]] = {}
        for number, group in groupby(records, lambda record: record.id // SEGMENT_CHANGES):
            members = list(group)
            last = {(record.run, record.workspace): record for record in members}
            lines = {r.id: r.stub().encode() if r.folders or last[r.run, r.workspace] is r else b"" for r in members}
            is_done = self._rewrite(number, lines, {holder for record in members for holder in record.holders})
            for record in members:
                if is_done or record.size:
                    totals.setdefault(record.workspace, []).append(record.size)
        for workspace, sizes in totals.items():
            what = counted(len(sizes), "change")
            logger.info("[History] Pruned %s (%s) of %s: %s", what, human_size(sum(sizes)), show(workspace), reason)

    def _drop_stubs(self, cutoff: float) -> None:
        """Only those older than every change, since a stub may be what hides an earlier workspace's history."""
        for number, summary in self._catalog.summaries().items():
            lines = {}
            for record, _ in self._catalog.records(number) if summary.oldest_stub < cutoff else ():
                if not record.is_stub:
                    break
                if record.time < cutoff:
                    lines[record.id] = b""
            if lines:
                self._rewrite(number, lines, set())
            if summary.usage:
                return

    def _rewrite(self, number: int, lines: dict[int, bytes], holders: set[str]) -> bool:
        try:
            self._store.prune(number, lines, holders)
        except VolumeFull:
            # What they kept is gone, but that left too little room to write their segment again.
            return self._store.release_reserve() and self._rewrite(number, lines, holders)
        return True


class Room:
    """Makes room on a full volume for one piece of work, a little more each time that it is asked."""

    def __init__(self, retention: Retention, workspace: Location, job: Job) -> None:
        self._retention = retention
        self._workspace = workspace
        self._job = job
        self._tries = 0
        self._needed = 0
        self.spare_from: float = float("inf")
        """The changes from this id on are being undone, and must stay."""

    def make(self, error: VolumeFull, at: Location, needed: int) -> bool:
        """Whether the work is worth trying again."""
        if error.is_final:
            return False
        # Work that gets further each time, such as a stream of unknown length, may go on asking.
        has_advanced, self._needed = error.needed > self._needed, max(self._needed, error.needed)
        if self._tries >= len(EXTRA_ROOM) and not has_advanced:
            if self._retention.has_room(self._workspace + at, needed + EXTRA_ROOM[-1]):
                raise OverQuota from error
            return False
        extra = EXTRA_ROOM[min(self._tries, len(EXTRA_ROOM) - 1)]
        self._tries += 1
        # The history may lie on a volume of its own, which can be the full one.
        place = None if self._retention.has_room(self._workspace + at, needed + extra) else self._workspace + at
        return self._retention.make_room(self._workspace, place, needed, extra, self._job, self.spare_from)


def _usage(summaries: dict[int, Summary]) -> Counter[Location]:
    usage: Counter[Location] = Counter()
    for summary in summaries.values():
        usage.update(summary.usage)
    return usage


def _excess(usage: Counter[Location], max_bytes: int) -> Counter[Location]:
    """By how much each workspace is over its share.

    Shares are even. But whoever can make workspaces inside their own must not shrink the others' shares by that, so
    each also has at least its part of an even split among the folders directly in the base.
    """
    siblings = Counter(workspace[:1] for workspace in usage)
    shares = {workspace: max_bytes / min(len(usage), len(siblings) * siblings[workspace[:1]]) for workspace in usage}
    return Counter({workspace: used - int(shares[workspace]) for workspace, used in usage.items()})
