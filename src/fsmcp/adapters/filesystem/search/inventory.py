"""Finds files by name, size and time, and those of equal content."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from fsmcp.adapters.filesystem.errors import NoPermission, NotFound, WrongKind
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.store.api import Job, Kind
from fsmcp.adapters.filesystem.store.versions import SAMPLE_BYTES, SAMPLES, file_digest
from fsmcp.adapters.filesystem.store.walk import try_info
from fsmcp.adapters.filesystem.text.globs import Globs

BYTES_PER_ENTRY = 400


class Entry(NamedTuple):
    """One thing that a search has found."""

    location: Location
    kind: Kind
    size: int
    modified_ns: int


_ORDERS: dict[str, Callable[[Entry], Any]] = {
    "name": lambda entry: entry.location,
    "size": lambda entry: (-entry.size, entry.location),
    "modified": lambda entry: (-entry.modified_ns, entry.location),
}


def named(selection: Selection, pattern: Globs, *, only_files: bool) -> Iterator[Location]:
    for seen, (folder, listing) in enumerate(selection.walk(), 1):
        selection.workspace.call.progress(seen, None, "folders searched")
        prefix = selection.prefix(folder)
        names = pattern.select(prefix, listing.files if only_files else listing.files + listing.others)
        if not only_files:
            names += pattern.select(prefix, listing.folders, are_folders=True)
        for name in sorted(names):
            yield *folder, name


def matching(
    selection: Selection, locations: Iterable[Location], *, min_size: int, modified_after: float | None
) -> Iterator[Entry]:
    tree = selection.workspace.tree
    for location in locations:
        tree.job.checkpoint()
        info = try_info(tree, location, selection.unreadable)
        if info and info.size >= min_size and (modified_after is None or info.modified_ns / 1e9 > modified_after):
            yield Entry(location, info.kind, info.size, info.modified_ns)


def first_sorted(job: Job, entries: Iterable[Entry], order: str, count: int) -> list[Entry]:
    """It holds no more than `count` at a time."""

    def counted() -> Iterator[Entry]:
        for number, entry in enumerate(entries):
            job.reserve(min(number, count) * BYTES_PER_ENTRY)
            yield entry

    return heapq.nsmallest(count, counted(), _ORDERS[order])


def duplicates(selection: Selection, entries: Iterable[Entry]) -> list[list[Entry]]:
    """Those that waste most come first. A file is read only if another has its size, and whole if samples agree."""
    by_size: dict[int, list[Entry]] = defaultdict(list)
    for number, entry in enumerate(entries):
        selection.workspace.call.reserve(number * BYTES_PER_ENTRY)
        by_size[entry.size].append(entry)
    groups = []
    for size, alike in by_size.items():
        likely = _equal(selection, alike, whole=False) if size > SAMPLES * SAMPLE_BYTES else [alike]
        groups += [group for some in likely for group in _equal(selection, some, whole=True)]
    return sorted(groups, key=lambda group: (-group[0].size * (len(group) - 1), group[0].location))


def _equal(selection: Selection, entries: list[Entry], *, whole: bool) -> list[list[Entry]]:
    by_digest: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries if len(entries) > 1 else ():
        try:
            with selection.workspace.tree.open(entry.location) as file:
                by_digest[file.size, file_digest(file, whole=whole)].append(entry)
        except NoPermission:
            selection.unreadable.append(entry.location)
        except (NotFound, WrongKind):
            continue
    return [group for group in by_digest.values() if len(group) > 1]
