"""Unpacks an archive out of sight, and then puts all of it in place or none."""

import errno
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial

from fsmcp.adapters.filesystem.archives.members import Member, read_members
from fsmcp.adapters.filesystem.errors import Conflict, Denied, FileError, NotFound, TooLarge
from fsmcp.adapters.filesystem.history.change import Change
from fsmcp.adapters.filesystem.names import Location, canonical, has_other_spellings, human_size, shown
from fsmcp.adapters.filesystem.storage import trees
from fsmcp.adapters.filesystem.storage.files import BLOCK_BYTES, File, Kind
from fsmcp.adapters.filesystem.storage.resolve import Escape, resolve

MAX_MEMBERS = 200_000
MAX_DEPTH = 256

_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    ValueError,
    OverflowError,
    NotImplementedError,
)


class Unpacker:
    def __init__(self, change: Change, destination: Location, max_bytes: int) -> None:
        self._change = change
        self._cursor = change.own
        self._destination = destination
        self._max_bytes = max_bytes
        self._staged = change.stage(destination)
        self._folders = {self._staged}
        self._links: dict[Location, str] = {}
        self.size = 0
        self.files = 0

    def unpack(self, archive: File, path: str) -> None:
        self._cursor.make_folder(self._staged)
        try:
            with archive.stream("rb") as stream, closing(read_members(stream, archive.job)) as members:
                for member in members:
                    self._add(member)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise FileError(
                f"{path} uses one name for two things, or unpacks through a link. Get a good copy."
            ) from None
        except (*_DAMAGE, OSError) as error:
            # Bad data gives an OSError with no number, a seek to nowhere, or a name that no volume takes.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.ENAMETOOLONG):
                raise
            reason = shown(str(getattr(error, "strerror", None) or error)[:200])
            raise FileError(
                f"{path} is damaged, or is not a zip or tar archive ({reason}). "
                "Get a good copy: a zip, or a tar that is plain or compressed with gzip, bzip2 or xz."
            ) from None
        for link, target in self._links.items():
            self._check_link(link, target)
        for folder in sorted(self._folders):
            self._cursor.sync(folder)
        self._plan()

    def _add(self, member: Member) -> None:
        location = self._location(member.name)
        self._folders.update(location[:depth] for depth in range(len(self._staged), len(location)))
        if self.files + len(self._folders) > MAX_MEMBERS:
            raise TooLarge(f"The archive holds more than {MAX_MEMBERS:,} entries. Split it.")
        if member.kind is Kind.SPECIAL:
            raise FileError(f"The archive holds {shown(member.name)}, a pipe or device. Make it again without that.")
        if member.kind is Kind.FOLDER:
            if location not in self._folders:
                self._folders.add(location)
                self._cursor.folder(location[:-1], create=0o777)
                self._cursor.make_folder(location, member.permissions & 0o777)
            return
        self._cursor.folder(location[:-1], create=0o777)
        self.files += 1
        twin = self._location(member.target) if member.kind is Kind.FILE and not member.open else ()
        if twin == location:
            return
        if twin in self._links:
            member = member._replace(kind=Kind.LINK, target=self._links[twin])
        # As in tar, a later member of the same name is a newer version.
        if location not in self._folders and self._cursor.info(location):
            trees.remove(self._cursor, location)
            self._links.pop(location, None)
        if member.kind is Kind.LINK:
            self._cursor.make_link(location, member.target or ".")
            self._links[location] = member.target
        elif member.open and (content := member.open()):
            with content:
                self._write(location, member, member.size, iter(partial(content.read, BLOCK_BYTES), b""))
        else:
            if not twin or self._cursor.info(twin) is None:
                raise tarfile.ReadError(f"{member.name} is a hard link to nothing")
            with self._cursor.open(twin) as original:
                self._write(location, member, original.size, original.blocks())

    def _location(self, name: str) -> Location:
        names = [part for part in name.split("/") if part not in ("", ".")]
        is_absolute = names and name.startswith(("/", "\\"))
        if is_absolute or name[1:3] in (":/", ":\\") or ".." in name.replace("\\", "/").split("/"):
            raise _points_outside(name)
        if len(names) > MAX_DEPTH:
            raise TooLarge(f"The archive's folders are nested more than {MAX_DEPTH} deep. Flatten them.")
        return *self._staged, *names

    def _write(self, location: Location, member: Member, size: int, blocks: Iterable[bytes]) -> None:
        # Neither library gives more bytes than a member declares, so its word is enough to refuse at once.
        if self.size + size > self._max_bytes:
            raise TooLarge(
                f"The archive unpacks to more than {human_size(self._max_bytes)} (MAX_FILE_BYTES). Split it."
            )
        self._change.history.require_room(size, self._destination)
        with self._cursor.create(location) as file:
            for block in blocks:
                file.write(block)
                self.size += len(block)
                file.job.progress(self.size, None, "bytes unpacked")
            file.set_permissions(member.permissions & 0o777 | 0o400)
            self._change.sealer.add(file, None if member.modified is None else int(member.modified * 1e9))

    def _check_link(self, link: Location, target: str) -> None:
        """By really following it, since links that each look harmless can lead out together."""
        path = "/".join(link[len(self._staged) :])
        try:
            with suppress(Conflict):
                resolve(self._cursor, self._staged, path, follow=True)
        except (Escape, NotFound):
            raise _points_outside(f"{path} -> {target}") from None

    def _plan(self) -> None:
        """Folders that exist already are filled. Anything else that exists stops the whole change."""
        change = self._change
        if change.cursor.info(self._destination) is None:
            change.put(self._destination, self._staged, replace=False)
            return
        change.lock()
        targets = {self._staged: self._destination}
        for folder, listing in trees.walk(self._cursor, self._staged, None):
            merged, names = [], listing.names()
            others = change.cursor.list(targets[folder]).names() if any(map(has_other_spellings, names)) else []
            twins = {canonical(other): other for other in others}
            for name in names:
                target = (*targets[folder], twins.get(canonical(name), name))
                if (present := change.cursor.info(target)) is None:
                    change.put(target, (*folder, name), replace=False)
                elif present.kind is Kind.FOLDER and (*folder, name) in self._folders:
                    merged.append(name)
                    targets[(*folder, name)] = target
                else:
                    raise Conflict(f"{change.show(target)} already exists, so nothing was unpacked. Name a new folder.")
            listing.folders = merged


def _points_outside(name: str) -> Denied:
    return Denied(f"The archive's entry {shown(name[:200])} points outside the destination, so nothing was unpacked.")
