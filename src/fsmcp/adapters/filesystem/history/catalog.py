"""Finds records in the log, and remembers enough of each segment to pass over most of them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import stringzilla

from fsmcp.adapters.filesystem.history.record import UNDO_NEEDLES, Record, field_needle, inside_needle, text_needle
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.api import UNATTENDED, Job
from fsmcp.adapters.filesystem.store.store import SEGMENT_CHANGES, Store, id_of_line

EVERY_LINE = (b'{"id":',)


@dataclass(slots=True)
class Summary:
    """What one segment holds."""

    stamp: Hashable
    usage: Counter[Location] = field(default_factory=Counter)
    """Bytes, by workspace."""
    oldest: float = float("inf")
    oldest_stub: float = float("inf")
    needles: bytes = b""
    """Those of its runs, places, folders and undos."""


class Catalog:
    """Shared by all calls of a process. A summary is used only while its segment is unchanged."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._summaries: dict[int, Summary] = {}

    def summaries(self) -> dict[int, Summary]:
        """Up to date, and in order."""
        known = self._summaries
        self._summaries = {
            number: known[number]
            if number in known and known[number].stamp == stamp
            else self._summarise(number, stamp)
            for number, stamp in sorted(self.store.segments().items())
        }
        return self._summaries

    def lines(
        self, needles: Sequence[bytes], job: Job, *, since: int = 0, are_summarised: bool = False
    ) -> Iterator[bytes]:
        """Those that hold any needle, from the newest down to the id `since`.

        `are_summarised` says that every needle is of a kind that summaries list, or is that of the id `since`.
        """
        for number, stamp in sorted(self.store.segments().items(), reverse=True):
            if number < since // SEGMENT_CHANGES:
                return
            summary = self._summaries.get(number) if are_summarised and number > since // SEGMENT_CHANGES else None
            if summary and summary.stamp == stamp and not any(needle in summary.needles for needle in needles):
                continue
            job.checkpoint()
            found = _lines_with(self.store.read_segment(number, job), needles)
            yield from (found[change_id] for change_id in sorted(found, reverse=True) if change_id >= since)

    def record(self, change_id: int, job: Job) -> Record | None:
        segment = self.store.read_segment(change_id // SEGMENT_CHANGES, job)
        line = _lines_with(segment, [id_needle(change_id)]).get(change_id)
        return Record.decode(line) if line else None

    def records(self, number: int) -> Iterator[tuple[Record, int]]:
        """Those of one segment, oldest first, each with the bytes that it takes."""
        found = _lines_with(self.store.read_segment(number, UNATTENDED), EVERY_LINE)
        for change_id in sorted(found):
            record = Record.decode(found[change_id])
            if record:
                yield record, record.size + len(found[change_id])

    def _summarise(self, number: int, stamp: Hashable) -> Summary:
        summary, needles = Summary(stamp), set[bytes]()
        for record, size in self.records(number):
            needles.update((field_needle("run", record.run), inside_needle(record.inside)))
            needles.update(map(text_needle, record.folders))
            if record.is_undo:
                needles.update(UNDO_NEEDLES)
            if record.is_stub:
                summary.oldest_stub = min(summary.oldest_stub, record.time)
            else:
                summary.usage[record.workspace] += size
                summary.oldest = min(summary.oldest, record.time)
        summary.needles = b"".join(needles)
        return summary


def id_needle(change_id: int) -> bytes:
    return b'{"id":%d,' % change_id


def _lines_with(data: bytes, needles: Sequence[bytes]) -> dict[int, bytes]:
    found = {}
    for needle in needles:
        at = stringzilla.find(data, needle)
        while at >= 0:
            start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)
            line = data[start:end] if end >= 0 else data[start:]
            change_id = id_of_line(line)
            if change_id and b"\0" not in line:
                found[change_id] = line
            at = stringzilla.find(data, needle, end) if end >= 0 else -1
    return found
