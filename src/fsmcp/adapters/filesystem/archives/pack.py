"""Writes a tree into an archive."""

import posixpath
import stat
import tarfile
import time
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import Location, shown
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import File, Info, Kind, Tree

_TAR_MODES = {".tar": "w", ".tar.gz": "w:gz", ".tgz": "w:gz", ".tar.bz2": "w:bz2", ".tar.xz": "w:xz"}
_TYPES = {Kind.FILE: stat.S_IFREG, Kind.FOLDER: stat.S_IFDIR, Kind.LINK: stat.S_IFLNK}
_ZIP_YEARS = ((1980, 1, 1, 0, 0, 0), (2107, 12, 31, 23, 59, 58))


def archive_suffix(name: str) -> str:
    suffixes = (".zip", *_TAR_MODES)
    if suffix := next((suffix for suffix in suffixes if name.lower().endswith(suffix)), None):
        return suffix
    raise FileError(f"The destination's name sets the format. End it in one of: {', '.join(suffixes)}.")


class Packer:
    """Streams a tree's members into a zip or tar file."""

    def __init__(self, tree: Tree, top: Location) -> None:
        """`top` is the name that the tree's root has in the archive."""
        self._tree = tree
        self._top = top
        self._done = 0
        self._file: File | None = None
        self._offset = 0
        self.files = 0
        self.outward_links: list[str] = []

    def write(self, output: BinaryIO, suffix: str) -> None:
        if suffix == ".zip":
            self._write_zip(output)
        else:
            self._write_tar(output, _TAR_MODES[suffix])

    def read(self, length: int = 2**20, /) -> bytes:
        """The next bytes of the member that is being added."""
        data = self._file.read(self._offset, length) if self._file else b""
        self._offset, self._done = self._offset + len(data), self._done + len(data)
        self._tree.job.progress(self._done, None, "bytes packed")
        return data

    def _members(self) -> Iterator[tuple[str, Info, str | None]]:
        """Each with its link target. A file is open for `read` until the next member."""
        for location, info in walk.entries(self._tree, (), None):
            name = "/".join(self._top + location)
            self.files += info.kind is not Kind.FOLDER
            if info.kind is Kind.SPECIAL:
                raise FileError(f"{shown(name)} is a pipe, socket or device, which cannot be archived. Leave it out.")
            if info.kind is Kind.FILE:
                with self._tree.open(location) as self._file:
                    self._offset = 0
                    yield name, self._file.info, None
            elif info.kind is Kind.LINK:
                target = self._tree.link_target(location)
                if posixpath.normpath(posixpath.join(name, "..", target)).partition("/")[0] in ("", ".."):
                    self.outward_links.append(name)
                yield name, info, target
            elif name:
                yield name, info, None

    def _write_zip(self, output: BinaryIO) -> None:
        with zipfile.ZipFile(output, "w") as archive:
            for name, info, target in self._members():
                moment = min(max(time.localtime(info.modified_ns // 10**9)[:6], _ZIP_YEARS[0]), _ZIP_YEARS[1])
                if name.encode(errors="ignore").decode() != name:
                    raise FileError(f"Zip cannot hold the name {shown(name)}, which is not UTF-8. Make a .tar.gz.")
                member = zipfile.ZipInfo(f"{name}/" if info.kind is Kind.FOLDER else name, moment)
                member.external_attr = (_TYPES[info.kind] | info.permissions) << 16
                if info.kind is Kind.FILE:
                    member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, info.size
                    with archive.open(member, "w") as stream:
                        while block := self.read():
                            stream.write(block)
                else:
                    archive.writestr(member, (target or "").encode(errors="surrogateescape"))

    def _write_tar(self, output: BinaryIO, mode: Any) -> None:
        # gzip's best level takes three times as long for one percent, and xz's default takes 94 MB.
        options: dict[str, Any] = {"w:gz": {"compresslevel": 6}, "w:xz": {"preset": 3}}.get(mode, {})
        options["copybufsize"] = 2**20
        with tarfile.open("", mode, output, **options) as archive:
            for name, info, target in self._members():
                member = tarfile.TarInfo(name)
                member.mode, member.mtime = info.permissions, info.modified_ns // 10**9
                if info.kind is Kind.FILE:
                    member.size = info.size
                else:
                    member.type, member.linkname = tarfile.SYMTYPE if target else tarfile.DIRTYPE, target or ""
                archive.addfile(member, self)
