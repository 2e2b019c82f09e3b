"""Walks over whole trees. None of them recurses or follows a link, so depth and loops are harmless."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import Denied, NoPermission, NotFound, WrongKind
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.api import Info, Kind, Listing, Tree


class Totals(NamedTuple):
    """How much a tree holds. `files` counts all that is not a folder."""

    size: int
    files: int
    fingerprint: int
    """Differs after any change inside. It holds only within this process."""


def try_list(tree: Tree, folder: Location, unreadable: list[Location] | None) -> Listing | None:
    """None for a folder that has vanished. One that cannot be read is noted in `unreadable`, or else raises."""
    try:
        return tree.list(folder)
    except NoPermission:
        if unreadable is None:
            raise
        unreadable.append(folder)
    except (NotFound, WrongKind, Denied):
        pass
    return None


def walk(tree: Tree, top: Location, unreadable: list[Location] | None) -> Iterator[tuple[Location, Listing]]:
    """Each folder before those inside it, in order of name. To skip folders, take them out of the listing."""
    listing: Listing | None = tree.list(top)
    folder = top
    pending: list[Iterator[str]] = []
    while True:
        if listing:
            yield folder, listing
            pending.append(iter(listing.folders))
        while pending and (name := next(pending[-1], None)) is None:
            pending.pop()
        if not pending or name is None:
            return
        folder = (*folder[: len(top) + len(pending) - 1], name)
        listing = try_list(tree, folder, unreadable)


def entries(
    tree: Tree, top: Location, unreadable: list[Location] | None, skip: Container[Location] = ()
) -> Iterator[tuple[Location, Info]]:
    """`top` and everything in it but `skip`, each folder before its content."""
    info = tree.info(top)
    if info is None:
        return
    yield top, info
    if info.kind is not Kind.FOLDER:
        return
    try:
        for folder, listing in walk(tree, top, unreadable):
            listing.folders = [name for name in listing.folders if (*folder, name) not in skip]
            for name in (*listing.files, *listing.others, *listing.folders):
                tree.job.checkpoint()
                location = (*folder, name)
                info = None if location in skip else try_info(tree, location, unreadable)
                if info:
                    yield location, info
    except NoPermission:
        if unreadable is None:
            raise
        unreadable.append(top)


def try_info(tree: Tree, location: Location, unreadable: list[Location] | None) -> Info | None:
    """As `try_list`, for one entry."""
    try:
        return tree.info(location)
    except NoPermission:
        if unreadable is None:
            raise
        unreadable.append(location)
    except Denied:
        pass
    return None


def measure(tree: Tree, top: Location) -> Totals:
    size = files = fingerprint = 0
    for location, info in entries(tree, top, []):
        if info.kind is Kind.FOLDER:
            fingerprint ^= hash(location)
        else:
            size, files = size + info.size, files + 1
            fingerprint ^= hash((location, info.version))
    return Totals(size, files, fingerprint)
