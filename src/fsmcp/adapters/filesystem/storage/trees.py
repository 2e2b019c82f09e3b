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
from fsmcp.adapters.filesystem.storage.sealer import Sealer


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


def copy(reader: Cursor, source: Location, writer: Cursor, destination: Location, sealer: Sealer, total: int) -> None:
    """With modes. Links are copied as links."""
    done = 0
    for location, info in entries(reader, source, None):
        twin = (*destination, *location[len(source) :])
        if info.kind is Kind.FOLDER:
            writer.make_folder(twin, info.permissions)
        elif info.kind is Kind.LINK:
            writer.make_link(twin, reader.link_target(location))
        elif info.kind is Kind.FILE:
            with reader.open(location) as original, writer.create(twin) as file:
                for block in original.blocks():
                    file.write(block)
                    reader.job.progress(done := done + len(block), max(done, total), "bytes copied")
                file.set_permissions(original.info.permissions & 0o777)
                sealer.add(file)
        else:
            raise FileError(f"{shown(location[-1])} is a pipe, socket or device, which cannot be copied. Leave it out.")
    if (made := writer.info(destination)) and made.kind is Kind.FOLDER:
        for folder, _ in walk(writer, destination, None):
            writer.sync(folder)


def remove(cursor: Cursor, top: Location) -> None:
    """For good. What is already gone is no fault, and what cannot go does not keep the rest: it raises at the end."""
    fault: OSError | None = None
    folder, pending = top[:-1], [[top[-1]]]
    while pending[0] or len(pending) > 1:
        try:
            if not pending[-1]:
                pending.pop()
                folder, name = folder[:-1], folder[-1]
                os.rmdir(name, dir_fd=cursor.folder(folder))
            elif (inner := _unlink_or_list(cursor, location := (*folder, pending[-1].pop()))) is not None:
                folder = location
                pending.append(inner)
        except FileNotFoundError:
            pass
        except OSError as error:
            fault = fault or error
    if fault:
        raise fault


def _unlink_or_list(cursor: Cursor, location: Location) -> list[str] | None:
    """Returns the names that must go first, if it is a folder."""
    parent, name = location[:-1], location[-1]
    if (info := cursor.info(location)) is None:
        return None
    if info.kind is not Kind.FOLDER:
        os.unlink(name, dir_fd=cursor.folder(parent))
        return None
    if info.permissions & stat.S_IRWXU != stat.S_IRWXU:
        with suppress(OSError, ValueError, NotImplementedError):
            os.chmod(name, stat.S_IRWXU, dir_fd=cursor.folder(parent), follow_symlinks=False)
    return cursor.list(location).names()
