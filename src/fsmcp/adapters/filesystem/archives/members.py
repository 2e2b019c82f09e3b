"""Reads the members of a zip or tar file, trusting nothing in it."""

import bz2
import gzip
import lzma
import stat
import tarfile
import time
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import IO, Any, BinaryIO, NamedTuple

from fsmcp.adapters.filesystem.errors import FileError, TooLarge
from fsmcp.adapters.filesystem.store.api import Job, Kind
from fsmcp.adapters.filesystem.text.code_pages import code_page_of

MAX_INDEX_BYTES = 32 * 1024 * 1024

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(10)},
    b"\xfd7zXZ": lzma.open,
}
_ZIP_UTF8_FLAG = 0x800


class Member(NamedTuple):
    """One entry of an archive, as the archive describes it."""

    name: str
    kind: Kind
    permissions: int
    size: int = 0
    open: Callable[[], IO[bytes] | None] | None = None
    target: str = ""
    """Of a symbolic link. For a file, the earlier member that it is a hard link to."""
    modified: float | None = None


class _Guarded:
    """Bounds each read of a stream: both libraries read an index or header whole, at whatever size it claims."""

    def __init__(self, stream: BinaryIO, job: Job) -> None:
        self._stream = stream
        self._job = job

    def read(self, size: int = -1) -> bytes:
        self._job.checkpoint()
        if size > MAX_INDEX_BYTES:
            raise TooLarge("The archive's index or one of its headers is too large. Split the archive.")
        self._job.reserve(4 * size if size > 2**20 else 0)
        return self._stream.read(size if size >= 0 else MAX_INDEX_BYTES)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def read_members(stream: BinaryIO, job: Job) -> Generator[Member, None, None]:
    magic = stream.read(8)
    stream.seek(0)
    with ExitStack() as stack:
        if magic.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from _zip_members(_Guarded(stream, job))
            return
        for prefix, decompress in _DECOMPRESSORS.items():
            if magic.startswith(prefix):
                stream = stack.enter_context(decompress(stream))
        yield from _tar_members(_Guarded(stream, job))


def _zip_members(stream: Any) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as archive:
        if _promised_members(stream) not in (len(archive.infolist()) % 0x10000, 0xFFFF):
            raise zipfile.BadZipFile("its index ends early")
        code_page = code_page_of([_local_name(member) for member in archive.infolist() if not _stated_name(member)])
        for member in archive.infolist():
            if member.flag_bits & 1:
                raise FileError("The archive is encrypted with a password. Make one without.")
            # zipfile inflates the other methods without any bound on memory.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise FileError(
                    "The archive uses a rare compression method. Make it again with deflate, the usual one."
                )
            name, mode = _zip_name(member, code_page), member.external_attr >> 16
            if name.endswith("/"):
                yield Member(name, Kind.FOLDER, mode or 0o755)
            elif stat.S_ISLNK(mode):
                with archive.open(member) as link:
                    yield Member(name, Kind.LINK, mode, target=link.read(4096).decode(errors="surrogateescape"))
            else:
                yield Member(
                    name,
                    Kind.FILE,
                    mode & 0o777 or 0o644,
                    member.file_size,
                    partial(archive.open, member),
                    modified=time.mktime((*member.date_time, 0, 0, -1)),
                )


def _promised_members(stream: Any) -> int:
    """The count in the end record, which zipfile does not check. Its highest value means that there are too many."""
    stream.seek(max(0, stream.seek(0, 2) - 2**17))
    record = stream.read().rpartition(b"PK\x05\x06")[2]
    return int.from_bytes(record[6:8], "little")


def _zip_name(member: zipfile.ZipInfo, code_page: str) -> str:
    name = _stated_name(member) or _local_name(member).decode(code_page)
    # Windows tools write backslashes. In Shift JIS and GBK that byte is also half of some characters.
    return name.replace("\\", "/") if member.create_system == 0 else name


def _stated_name(member: zipfile.ZipInfo) -> str:
    """The name, if the archive says that it is in UTF-8."""
    if member.flag_bits & _ZIP_UTF8_FLAG:
        return member.filename
    with suppress(UnicodeDecodeError):
        return _unicode_path(member.extra).decode()
    return ""


def _local_name(member: zipfile.ZipInfo) -> bytes:
    """The bytes that zipfile has read as cp437."""
    return member.filename.encode("cp437", "replace")


def _unicode_path(extra: bytes) -> bytes:
    """Archivers on Windows add the name in UTF-8 to one in the local code page. Python 3.11 ignores it."""
    start = 0
    while start < len(extra):
        end = start + 4 + int.from_bytes(extra[start + 2 : start + 4], "little")
        if extra.startswith(b"up", start):
            return extra[start + 9 : end]
        start = end
    return b""


def _tar_members(stream: Any) -> Iterator[Member]:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        while member := archive.next():
            if member.isreg():
                yield Member(
                    member.name,
                    Kind.FILE,
                    member.mode,
                    member.size,
                    partial(archive.extractfile, member),
                    modified=member.mtime,
                )
            else:
                kinds = {tarfile.DIRTYPE: Kind.FOLDER, tarfile.SYMTYPE: Kind.LINK, tarfile.LNKTYPE: Kind.FILE}
                yield Member(member.name, kinds.get(member.type, Kind.SPECIAL), member.mode, target=member.linkname)
        # tarfile takes a damaged header for the end, and a checksum is only verified when all has been read.
        if stream.tell() - archive.offset != tarfile.BLOCKSIZE:
            raise tarfile.ReadError("it ends early")
        while block := stream.read(2**20):
            if block.strip(b"\0"):
                raise tarfile.ReadError("a header is damaged")
