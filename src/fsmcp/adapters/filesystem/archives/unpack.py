"""Unpacks an archive out of sight, and then puts all of it in place or none."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial

from fsmcp.adapters.filesystem.archives.members import Member, read_members
from fsmcp.adapters.filesystem.errors import Conflict, Denied, FileError, NotFound, TooLarge, VolumeFull, WrongKind
from fsmcp.adapters.filesystem.names import Location, canonical, has_other_spellings, human_size, show, shown
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import BLOCK_BYTES, File, Kind
from fsmcp.adapters.filesystem.store.overlay import Overlay
from fsmcp.adapters.filesystem.store.resolve import Escape, resolve
from fsmcp.adapters.filesystem.store.transaction import Transaction

MAX_MEMBERS = 200_000
MAX_DEPTH = 256
LEAST_BYTES = 4096
"""What even the smallest entry takes on a disk."""

_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    OverflowError,
    NotImplementedError,
)


class Unpacker:
    """Builds an archive's content in a new folder, checks it, and adds the steps that put it in place."""

    def __init__(self, transaction: Transaction, destination: Location, max_bytes: int) -> None:
        self._transaction = transaction
        self._destination = destination
        self._max_bytes = max_bytes
        self._staged = transaction.new_folder(destination)
        self._folders: set[Location] = {()}
        self._others: set[Location] = set()
        self._links: dict[Location, str] = {}
        self.size = 0
        self.files = 0

    def unpack(self, archive: File, path: str) -> None:
        try:
            self._each_member(archive, path, self._add)
        except VolumeFull as error:
            # With the whole need known, no history is given up for an archive that cannot fit anyway.
            sizes: list[int] = []
            self._each_member(archive, path, lambda member: sizes.append(max(member.size, LEAST_BYTES)))
            self._check_size(sum(size for size in sizes if size > LEAST_BYTES))
            error.needed = max(error.needed, sum(sizes))
            raise
        view = self._staged.view()
        for link, target in self._links.items():
            _check_link(view, link, target)
        self._plan(view)

    def _each_member(self, archive: File, path: str, use: Callable[[Member], None]) -> None:
        try:
            with archive.stream() as stream, closing(read_members(stream, archive.job)) as members:
                for member in members:
                    use(member)
        except WrongKind:
            raise FileError(
                f"{path} uses one name for two things, or unpacks through a link. Get a good copy."
            ) from None
        except _DAMAGE as error:
            raise FileError(
                f"{path} is damaged, or is not a zip or tar archive ({shown(str(error)[:200])}). "
                "Get a good copy: a zip, or a tar that is plain or compressed with gzip, bzip2 or xz."
            ) from None

    def _add(self, member: Member) -> None:
        location = _location(member.name)
        if self.files + len(self._folders) + len(location) > MAX_MEMBERS:
            raise TooLarge(f"The archive holds more than {MAX_MEMBERS:,} entries. Split it.")
        if member.kind is Kind.SPECIAL:
            raise FileError(f"The archive holds {shown(member.name)}, a pipe or device. Make it again without that.")
        for depth in range(1, len(location)):
            self._add_folder(location[:depth], None)
        if member.kind is Kind.FOLDER:
            self._add_folder(location, member.permissions & 0o777)
            return
        self.files += 1
        is_hard_link = member.kind is Kind.FILE and not member.open
        twin = _location(member.target) if is_hard_link else None
        if twin == location:
            return
        if twin in self._links:
            member = member._replace(kind=Kind.LINK, target=self._links[twin])
        if location in self._others:
            # As in tar, a later member of the same name is a newer version.
            self._staged.remove(location)
            self._links.pop(location, None)
        self._require_free(location)
        self._others.add(location)
        if member.kind is Kind.LINK:
            self._staged.make_link(location, member.target or ".")
            self._links[location] = member.target
        elif member.open and (content := member.open()):
            with content:
                self._write(location, member, member.size, iter(partial(content.read, BLOCK_BYTES), b""))
        elif twin in self._others:
            with self._staged.view().open(twin) as original:
                self._write(location, member, original.size, original.blocks())
        else:
            raise tarfile.ReadError(f"{member.name} is a hard link to nothing")

    def _add_folder(self, location: Location, permissions: int | None) -> None:
        if location not in self._folders:
            self._require_free(location)
            self._staged.make_folder(location, permissions)
            self._folders.add(location)

    def _require_free(self, location: Location) -> None:
        if location not in self._folders and location not in self._others and self._staged.has(location):
            raise Conflict(
                f"The archive holds {show(location)} and another name that this volume takes for the same, as it "
                "ignores letter case. Nothing was unpacked. Rename one of them in the archive."
            )

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise TooLarge(
                f"The archive unpacks to more than {human_size(self._max_bytes)} (MAX_FILE_BYTES). Split it."
            )

    def _write(self, location: Location, member: Member, size: int, blocks: Iterable[bytes]) -> None:
        # Neither library gives more bytes than a member declares, so its word is enough to refuse at once.
        self._check_size(self.size + size)
        self._transaction.require_room((*self._destination, ""), size)
        with self._staged.create(location) as file:
            for block in blocks:
                file.write(block)
                self.size += len(block)
                self._transaction.job.progress(self.size, None, "bytes unpacked")
            modified = None if member.modified is None else int(member.modified * 1e9)
            file.finish(member.permissions & 0o777 | 0o400, modified)

    def _plan(self, view: Overlay) -> None:
        """Folders that exist already are filled. Anything else that exists stops the whole change."""
        tree = self._transaction
        if tree.info(self._destination) is None:
            tree.put(self._destination, view.root)
            return
        targets: dict[Location, Location] = {(): self._destination}
        arrivals = []
        for folder, listing in walk.walk(view, (), None):
            merged, names = [], listing.names()
            others = tree.list(targets[folder]).names() if any(map(has_other_spellings, names)) else []
            twins = {canonical(other): other for other in others}
            for name in names:
                target = (*targets[folder], twins.get(canonical(name), name))
                present = tree.info(target)
                if present is None:
                    arrivals.append((target, view.existing((*folder, name))))
                elif present.kind is Kind.FOLDER and (*folder, name) in self._folders:
                    merged.append(name)
                    targets[(*folder, name)] = target
                else:
                    raise Conflict(f"{show(target)} already exists, so nothing was unpacked. Name a new folder.")
            listing.folders = merged
        for target, node in arrivals:
            tree.put(target, node)


def _location(name: str) -> Location:
    names = tuple(part for part in name.split("/") if part not in ("", "."))
    is_absolute = names and name.startswith(("/", "\\"))
    if is_absolute or name[1:3] in (":/", ":\\") or ".." in name.replace("\\", "/").split("/"):
        raise _points_outside(name)
    if len(names) > MAX_DEPTH:
        raise TooLarge(f"The archive's folders are nested more than {MAX_DEPTH} deep. Flatten them.")
    return names


def _check_link(view: Overlay, link: Location, target: str) -> None:
    """By really following it, since links that each look harmless can lead out together."""
    path = "/".join(link)
    try:
        with suppress(Conflict):
            resolve(view, path, follow=True)
    except (Escape, NotFound):
        raise _points_outside(f"{path} -> {target}") from None


def _points_outside(name: str) -> Denied:
    return Denied(f"The archive's entry {shown(name[:200])} points outside the destination, so nothing was unpacked.")
