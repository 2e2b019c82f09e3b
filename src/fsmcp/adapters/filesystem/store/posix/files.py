"""Open files, and facts about what is on disk."""

import errno
import os
import stat
from collections.abc import Hashable
from contextlib import suppress

from prometheus_client import Counter

from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import File, Info, Job, Kind
from fsmcp.adapters.filesystem.store.posix.errors import explain

BYTES_READ = Counter("mcp_bytes_read_total", "Bytes read from files.")
BYTES_WRITTEN = Counter("mcp_bytes_written_total", "Bytes written to files.")
CONTENT_ATTRIBUTES = ("user.checksums", "user.etag", "security.capability")
"""They vouch for a file's bytes, and must go when those change."""
OWN_GROUPS = {os.getegid(), *os.getgroups()}

_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK}


class PosixInfo(Info):
    """The result of `stat`."""

    __slots__ = ("status",)

    def __init__(self, status: os.stat_result) -> None:
        self.status = status
        self.kind = _KINDS.get(status.st_mode & 0o170000, Kind.SPECIAL)
        self.size = status.st_size
        self.permissions = status.st_mode & 0o7777
        self.modified_ns = status.st_mtime_ns

    @property
    def inode(self) -> tuple[int, int]:
        return self.status.st_dev, self.status.st_ino

    @property
    def version(self) -> Hashable:
        # With no device number, since that differs between the nodes that share a volume.
        return self.status.st_ino, self.size, self.modified_ns, self.status.st_ctime_ns

    @property
    def etag(self) -> str:
        return f"{self.status.st_ino:x}-{super().etag}"

    @property
    def is_shared(self) -> bool:
        return self.kind is Kind.FILE and self.status.st_nlink > 1

    @property
    def created(self) -> float:
        # Python cannot ask Linux for a birth time, so there the older of the other two stands in.
        return float(getattr(self.status, "st_birthtime", min(self.status.st_ctime, self.status.st_mtime)))

    @property
    def accessed(self) -> float:
        return self.status.st_atime

    def is_same(self, other: Info) -> bool:
        return isinstance(other, PosixInfo) and other.inode == self.inode


class PosixFile(File):
    """A regular file, open by its descriptor."""

    __slots__ = ("_descriptor", "_location")

    info: PosixInfo

    def __init__(self, descriptor: int, job: Job, location: Location) -> None:
        """`location` is for messages."""
        try:
            info = PosixInfo(os.fstat(descriptor))
            if info.kind is not Kind.FILE:
                raise OSError(errno.EISDIR, "not a regular file")
        except OSError:
            os.close(descriptor)
            raise
        super().__init__(info, job)
        self._descriptor = descriptor
        self._location = location

    @property
    def descriptor(self) -> int:
        return self._descriptor

    def close(self) -> None:
        close_quietly(self._descriptor)

    def read(self, offset: int, length: int) -> bytes:
        self.job.checkpoint()
        wanted = max(0, min(length, self.size - offset))
        try:
            data = os.pread(self._descriptor, wanted, offset)
            while len(data) < wanted and (more := os.pread(self._descriptor, wanted - len(data), offset + len(data))):
                data += more
        except OSError as error:
            raise explain(error, show(self._location)) from error
        BYTES_READ.inc(len(data))
        return data


def close_quietly(descriptor: int) -> None:
    # NFS reports late write errors here. What must last was synced, and a change that is made must not fail.
    try:  # noqa: SIM105
        os.close(descriptor)
    except OSError:
        pass


def set_permissions(descriptor: int, permissions: int) -> None:
    # Some volumes have one fixed mode for everything, and refuse to change it.
    with suppress(PermissionError):
        os.fchmod(descriptor, permissions)


def set_owner(descriptor: int, user: int, group: int) -> None:
    """As far as the server's user may."""
    for attempt in ((user, group), (-1, group)):
        with suppress(OSError):
            os.fchown(descriptor, *attempt)
            return


def may_set_group(group: int) -> bool:
    return group in OWN_GROUPS or not os.geteuid()


def set_time(descriptor: int, modified_ns: int) -> None:
    with suppress(PermissionError):
        os.utime(descriptor, ns=(modified_ns, modified_ns))
