"""Open files, and facts about what is on disk."""

import enum
import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, Literal, Self

from prometheus_client import Counter

from fsmcp.adapters.filesystem.storage.job import Job

BLOCK_BYTES = 1024 * 1024


def sync_data(descriptor: int) -> None:
    """For files whose times do not matter. After a write in place it spares the file system's journal."""
    getattr(os, "fdatasync", os.fsync)(descriptor)


class Kind(enum.StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    SPECIAL = "special file"


_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK}


class Info:
    __slots__ = ("kind", "size", "status")

    def __init__(self, status: os.stat_result) -> None:
        self.status = status
        self.kind = _KINDS.get(status.st_mode & 0o170000, Kind.SPECIAL)
        self.size = status.st_size

    @property
    def permissions(self) -> int:
        return stat.S_IMODE(self.status.st_mode)

    @property
    def identity(self) -> tuple[int, int]:
        return self.status.st_dev, self.status.st_ino

    @property
    def version(self) -> tuple[int, ...]:
        """Differs after any change at all."""
        return *self.identity, self.size, self.status.st_mtime_ns, self.status.st_ctime_ns

    @property
    def mark(self) -> str:
        """Differs after a change of content, and survives a move, a restart and a restore from backup."""
        return "folder" if self.kind is Kind.FOLDER else f"{self.kind}:{self.size}:{self.status.st_mtime_ns}"


class File:
    __slots__ = ("descriptor", "info", "job", "size")

    def __init__(self, descriptor: int, job: Job) -> None:
        self.descriptor = descriptor
        self.job = job
        try:
            self.info = Info(os.fstat(descriptor))
            if self.info.kind is not Kind.FILE:
                raise OSError(errno.EISDIR, "not a regular file")
        except OSError:
            os.close(descriptor)
            raise
        self.size = self.info.size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        # NFS reports late write errors here. What must last was synced, and a change that is made must not fail.
        with suppress(OSError):
            os.close(self.descriptor)

    def read(self, offset: int, length: int) -> bytes:
        """Never past the size that the file had when it was opened, so a growing file is read as of one moment."""
        self.job.checkpoint()
        wanted = max(0, min(length, self.size - offset))
        data = os.pread(self.descriptor, wanted, offset)
        while len(data) < wanted and (more := os.pread(self.descriptor, wanted - len(data), offset + len(data))):
            data += more
        BYTES_READ.inc(len(data))
        return data

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        while offset < self.size and (block := self.read(offset, BLOCK_BYTES)):
            yield block
            offset += len(block)

    def write(self, data: bytes) -> None:
        self.job.checkpoint()
        view = memoryview(data)
        while view:
            view = view[os.write(self.descriptor, view) :]
        self.size += len(data)
        BYTES_WRITTEN.inc(len(data))

    def stream(self, mode: Literal["rb", "wb"]) -> BinaryIO:
        """For libraries that want a file object. Closing it leaves this file open."""
        return open(self.descriptor, mode, closefd=False)

    def truncate(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)
        os.lseek(self.descriptor, size, os.SEEK_SET)
        self.size = size

    def set_permissions(self, permissions: int) -> None:
        # Some volumes have one fixed mode for everything, and refuse to change it.
        with suppress(PermissionError):
            os.fchmod(self.descriptor, permissions)

    def set_owner(self, user: int, group: int) -> None:
        """As far as the server's user may."""
        for attempt in ((user, group), (-1, group)):
            with suppress(OSError):
                return os.fchown(self.descriptor, *attempt)
        return None

    def copy_metadata(self, original: "File") -> None:
        status, own = original.info.status, self.info.status
        if (status.st_uid, status.st_gid) != (own.st_uid, own.st_gid):
            self.set_owner(status.st_uid, status.st_gid)
        # Access control lists are extended attributes too.
        with suppress(OSError, AttributeError):
            for name in os.listxattr(original.descriptor):
                with suppress(OSError):
                    os.setxattr(self.descriptor, name, os.getxattr(original.descriptor, name))
        if status.st_mode != own.st_mode:
            self.set_permissions(original.info.permissions)

    def stamp(self, modified_ns: int | None = None) -> None:
        """The kernel's clock ticks too slowly to tell two quick writes apart, so ours is used."""
        now = time.time_ns()
        with suppress(PermissionError):
            os.utime(self.descriptor, ns=(now, now if modified_ns is None else modified_ns))

    def seal(self, modified_ns: int | None = None) -> Info:
        """Put the file on disk."""
        self.stamp(modified_ns)
        os.fsync(self.descriptor)
        return Info(os.fstat(self.descriptor))


BYTES_READ = Counter("mcp_bytes_read_total", "Bytes read from files.")
BYTES_WRITTEN = Counter("mcp_bytes_written_total", "Bytes written to files.")
