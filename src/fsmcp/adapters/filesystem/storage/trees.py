"""Work on whole trees. None of it recurses or follows a link, so depth and loops are harmless."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import Location, shown
from fsmcp.adapters.filesystem.storage.cursor import Cursor, Listing
from fsmcp.adapters.filesystem.storage.files import Info, Kind
from fsmcp.adapters.filesystem.storage.reserved import ReservedError


class Survey(NamedTuple):
    mark: str
    """Differs once anything inside has changed."""
    size: int
    files: int


def try_list(cursor: Cursor, folder: Location, unreadable: list[Location] | None) -> Listing | None:
    """`None` for a folder that has vanished. One that cannot be read is noted in `unreadable`, or else raises."""
    try:
        return cursor.list(folder)
    except (FileNotFoundError, NotADirectoryError, ReservedError):
        return None
    except PermissionError:
        if unreadable is None:
            raise
        unreadable.append(folder)
        return None


def walk(cursor: Cursor, top: Location, unreadable: list[Location] | None) -> Iterator[tuple[Location, Listing]]:
    """Each folder before those inside it, in order of name. To skip folders, take them out of the listing."""
    listing: Listing | None = cursor.list(top)
    folder, pending = top, []
    while True:
        if listing:
            yield folder, listing
            pending.append((folder, iter(listing.folders)))
        while pending and (name := next(pending[-1][1], None)) is None:
            pending.pop()
        if not pending or name is None:
            return
        folder = (*pending[-1][0], name)
        listing = try_list(cursor, folder, unreadable)


def entries(cursor: Cursor, top: Location, unreadable: list[Location] | None) -> Iterator[tuple[Location, Info]]:
    """`top` and everything in it, each folder before its content."""
    if (info := cursor.info(top)) is None:
        return
    yield top, info
    if info.kind is Kind.FOLDER:
        for folder, listing in walk(cursor, top, unreadable):
            for name in (*listing.files, *listing.others, *listing.folders):
                cursor.job.checkpoint()
                if info := _try_info(cursor, (*folder, name), unreadable):
                    yield (*folder, name), info


def _try_info(cursor: Cursor, location: Location, unreadable: list[Location] | None) -> Info | None:
    try:
        return cursor.info(location)
    except (ReservedError, NotADirectoryError):
        return None
    except PermissionError:
        if unreadable is None:
            raise
        unreadable.append(location)
        return None


def survey(cursor: Cursor, top: Location, info: Info) -> Survey:
    if info.kind is not Kind.FOLDER:
        return Survey(info.mark, info.size, 1)
    digest, size, files = hashlib.blake2b(digest_size=12), 0, 0
    for location, inner in entries(cursor, top, []):
        digest.update(os.fsencode("\0".join((*location[len(top) :], inner.mark, "\0"))))
        if inner.kind is not Kind.FOLDER:
            size, files = size + inner.size, files + 1
    return Survey(f"folder:{digest.hexdigest()}", size, files)


def copy(reader: Cursor, source: Location, writer: Cursor, destination: Location, total: int) -> None:
    """Durably, with modes. Links are copied as links."""
    done, folders = 0, []
    for location, info in entries(reader, source, None):
        twin = (*destination, *location[len(source) :])
        if info.kind is Kind.FOLDER:
            writer.make_folder(twin, info.permissions)
            folders.append(twin)
        elif info.kind is Kind.LINK:
            writer.make_link(twin, reader.link_target(location))
        elif info.kind is Kind.FILE:
            with reader.open(location) as original, writer.create(twin) as file:
                for block in original.blocks():
                    file.write(block)
                    reader.job.progress(done := done + len(block), max(done, total), "bytes copied")
                file.set_permissions(original.info.permissions & 0o777)
                file.seal()
        else:
            raise FileError(f"{shown(location[-1])} is a pipe, socket or device, which cannot be copied. Leave it out.")
    for folder in folders:
        writer.sync(folder)


def remove(cursor: Cursor, top: Location) -> None:
    """For good. What is already gone is no fault."""
    pending = [top]
    while pending:
        location = pending[-1]
        with suppress(FileNotFoundError):
            if inner := _remove_or_empty(cursor, location):
                pending += [(*location, name) for name in inner]
                continue
        pending.pop()


def _remove_or_empty(cursor: Cursor, location: Location) -> list[str]:
    """Returns the folders inside `location` that must go first."""
    parent, name = location[:-1], location[-1]
    if (info := cursor.info(location)) is None:
        return []
    if info.kind is not Kind.FOLDER:
        os.unlink(name, dir_fd=cursor.folder(parent))
        return []
    if info.permissions & stat.S_IRWXU != stat.S_IRWXU:
        with suppress(OSError, ValueError, NotImplementedError):
            os.chmod(name, stat.S_IRWXU, dir_fd=cursor.folder(parent), follow_symlinks=False)
    listing = cursor.list(location)
    for inner in (*listing.files, *listing.others):
        with suppress(FileNotFoundError):
            os.unlink(inner, dir_fd=cursor.folder(location))
    if not listing.folders:
        os.rmdir(name, dir_fd=cursor.folder(parent))
    return listing.folders
