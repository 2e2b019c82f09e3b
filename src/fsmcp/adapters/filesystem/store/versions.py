"""What a change did, in terms that hold for any store: for each path, what was there and what is there."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from xxhash import xxh3_128, xxh3_128_hexdigest

from fsmcp.adapters.filesystem.errors import NoPermission
from fsmcp.adapters.filesystem.names import Location, split
from fsmcp.adapters.filesystem.store.api import File, Info, Kind, Tree

SMALL_BYTES = 1024 * 1024
"""A larger file is only sampled when it is moved or deleted, so that this costs the same at any size."""
SAMPLED = "~"
"""Starts a digest of samples."""
SAMPLES = 8
SAMPLE_BYTES = 4096

# Not orjson, which refuses the names that are not UTF-8.
to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(slots=True)
class Version:
    """One state of a file, link or folder, with enough to know it again."""

    kind: Kind
    size: int = 0
    """Of a folder: the total of its members."""
    permissions: int | None = None
    modified_ns: int = 0
    digest: str = ""
    kept: str = ""
    """The store's reference to a copy. `/name` may be added to reach into a folder."""
    identity: str = ""
    members: str = ""
    """The store's reference to the list of what a folder holds."""
    files: int = 0

    def encode(self) -> list[Any]:
        fields = [self.kind, self.size, self.permissions, self.modified_ns, self.digest, self.kept]
        return [*fields, self.identity, self.members, self.files] if self.identity or self.members else fields

    @classmethod
    def decode(cls, fields: list[Any], pack: str = "") -> Self:
        version = cls(Kind(fields[0]), *fields[1:9])
        version.kept, version.members = in_pack(version.kept, pack), in_pack(version.members, pack)
        return version

    @property
    def has_whole_digest(self) -> bool:
        return bool(self.digest) and not self.digest.startswith(SAMPLED)


class Tail(NamedTuple):
    """A change of a file's end, made in place. Both parts are references to kept bytes, or empty."""

    offset: int
    removed: str
    added: str


@dataclass(slots=True)
class Edit:
    """One path's part in a change. All edits of a change happen at once: `old` is from before it, `new` from after."""

    old: Location | None
    new: Location | None
    before: Version | None
    after: Version | None
    moved: bool = False
    implied: bool = False
    """A folder that was made or dropped only because of what lies in it."""
    partial: bool = False
    """The new content was worked out from the old."""
    tail: Tail | None = None

    @property
    def path(self) -> Location:
        return self.new or self.old or ()

    @property
    def paths(self) -> list[Location]:
        return [path for path in dict.fromkeys((self.old, self.new)) if path]

    def encode(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.old and self.before:
            fields["old"], fields["before"] = "/".join(self.old), self.before.encode()
        if self.new:
            fields["new"] = "/".join(self.new)
        if self.after and self.after is not self.before:
            fields["after"] = self.after.encode()
        for name in ("moved", "implied", "partial", "tail"):
            if getattr(self, name):
                fields[name] = getattr(self, name)
        return fields

    @classmethod
    def decode(cls, fields: dict[str, Any], pack: str) -> Self:
        edit = cls(None, None, None, None, "moved" in fields, "implied" in fields, "partial" in fields)
        if "old" in fields:
            edit.old, edit.before = split(fields["old"]), Version.decode(fields["before"], pack)
        if "new" in fields:
            edit.new = split(fields["new"])
            edit.after = Version.decode(fields["after"], pack) if "after" in fields else edit.before
        if "tail" in fields:
            offset, removed, added = fields["tail"][:3]
            edit.tail = Tail(offset, in_pack(removed, pack), in_pack(added, pack))
        return edit


def in_pack(reference: str, pack: str) -> str:
    """A reference into a change's own pack is made before the pack has a name, and ends where that belongs."""
    return reference + pack if reference.endswith("/") else reference


def digest_of(data: bytes) -> str:
    return xxh3_128_hexdigest(data)


def file_digest(file: File, *, whole: bool) -> str:
    if not whole:
        step = max(0, file.size - SAMPLE_BYTES) / (SAMPLES - 1)
        return SAMPLED + digest_of(b"".join(file.read(round(n * step), SAMPLE_BYTES) for n in range(SAMPLES)))
    if file.size <= SMALL_BYTES:
        return digest_of(file.read(0, file.size))
    digest = xxh3_128()
    for block in file.blocks():
        digest.update(block)
    return digest.hexdigest()


def describe(tree: Tree, location: Location, info: Info, whole_up_to: float = SMALL_BYTES) -> Version:
    """A folder's members are left out. With a negative `whole_up_to`, nothing is read."""
    size = 0 if info.kind is Kind.FOLDER else info.size
    version = Version(info.kind, size, info.permissions, info.modified_ns)
    if info.kind is Kind.LINK:
        version.digest = digest_of(os.fsencode(tree.link_target(location)))
    elif info.kind is Kind.FILE and whole_up_to >= 0:
        try:
            with tree.open(location) as file:
                version.digest = file_digest(file, whole=size <= whole_up_to)
        except NoPermission:
            # Such a file can still be moved and deleted. It is then known by its size, time and identity.
            pass
    return version


def has_content(version: Version, file: File) -> bool:
    """Whether the bytes are the version's, as far as its digest can tell."""
    if file.size != version.size:
        return False
    return not version.digest or file_digest(file, whole=version.has_whole_digest) == version.digest


def matches(version: Version, tree: Tree, location: Location) -> bool:
    """Whether what is there is the version. Of a folder, only the kind is compared."""
    info = tree.info(location)
    if info is None or info.kind is not version.kind:
        return False
    if info.kind is Kind.LINK:
        return version.digest in ("", describe(tree, location, info).digest)
    if info.kind is not Kind.FILE:
        return True
    if info.size != version.size or not (version.has_whole_digest or _same_time(version.modified_ns, info.modified_ns)):
        return False
    if not version.digest:
        return True
    with tree.open(location) as file:
        return has_content(version, file)


def _same_time(recorded: int, found: int) -> bool:
    """A backup may have cut the time to whole seconds or microseconds."""
    return found in (recorded, recorded - recorded % 10**9, recorded - recorded % 1000)


def member_line(path: Location, version: Version) -> str:
    return to_json(["/".join(path), *version.encode()]) + "\n"


def read_members(file: File) -> Iterator[tuple[Location, Version]]:
    """A folder's list of members, each folder before its content."""
    with file, file.stream() as lines:
        for line in lines:
            path, *fields = json.loads(line)
            yield split(path), Version.decode(fields)
