"""The system calls that Python lacks, or that differ between Linux and macOS."""

import ctypes
import errno
import fcntl
import os
import signal
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fsmcp.wrapper import sync as sync

IS_LINUX = sys.platform == "linux"
NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EMLINK, errno.ENOSYS, errno.EACCES)
"""What `link` gives where the volume, or the file's owner, allows no hard link."""
ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
LEASE_TRIES = 20

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_RENAME_NOREPLACE = 1
_STATX_BTIME = 0x800
_FS_IOC_FSGETXATTR = 0x801C581F
_FS_XFLAG_PROJINHERIT = 0x200
_FS_IOC_SETFLAGS = 0x40086602
_FS_NOCOW_FL = 0x800000
_SET_LOCK, _WAIT_FOR_LOCK = (37, 38) if IS_LINUX else (90, 91)
"""`F_OFD_SETLK` and `F_OFD_SETLKW`: locks that belong to a descriptor, so that they part threads too."""

_libc = ctypes.CDLL(None, use_errno=True)
_renameat2 = getattr(_libc, "renameat2", None)
_statx = getattr(_libc, "statx", None)


def _failure() -> OSError:
    number = ctypes.get_errno()
    return OSError(number, os.strerror(number))


def sync_data(descriptor: int) -> None:
    """For files whose times do not matter. After a write in place it spares the file system's own journal."""
    if sys.platform == "linux":
        os.fdatasync(descriptor)
    else:
        sync(descriptor)


def sync_file_system(descriptor: int) -> None:
    if _libc.syncfs(descriptor):
        raise _failure()


def write_all(descriptor: int, data: bytes | memoryview, offset: int | None = None) -> None:
    view = memoryview(data)
    while view:
        written = os.write(descriptor, view) if offset is None else os.pwrite(descriptor, view, offset)
        view, offset = view[written:], None if offset is None else offset + written


def rename_new(old_folder: int | None, old: str, new_folder: int | None, new: str) -> None:
    """A rename that replaces nothing."""
    if _renameat2:
        folders = [_AT_FDCWD if folder is None else folder for folder in (old_folder, new_folder)]
        if not _renameat2(folders[0], os.fsencode(old), folders[1], os.fsencode(new), _RENAME_NOREPLACE):
            return
        if ctypes.get_errno() not in (errno.EINVAL, errno.ENOSYS):
            raise _failure()
    try:
        os.stat(new, dir_fd=new_folder, follow_symlinks=False)
    except FileNotFoundError:
        os.rename(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)
    else:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))


def inode_and_birth(folder: int | None, name: str) -> str:
    """Inode numbers are used again at once, so one tells two things apart only together with its time of birth."""
    if _statx:
        answer = ctypes.create_string_buffer(256)
        place = _AT_FDCWD if folder is None else folder
        if not _statx(place, os.fsencode(name), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME | 0x100, answer):
            mask, inode, seconds, nanoseconds = struct.unpack_from("I28xQ40xqI", answer)
            return f"{inode:x}.{seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else 0:x}"
    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    return f"{status.st_ino:x}.{int(getattr(status, 'st_birthtime', 0) * 1e6):x}"


def project_of(folder: int) -> int:
    """The quota project that a folder gives to what is made in it. Nothing of another project can be renamed in."""
    if IS_LINUX:
        with suppress(OSError):
            flags, project = struct.unpack_from("I8xI", fcntl.ioctl(folder, _FS_IOC_FSGETXATTR, bytes(28)))
            return int(project) if flags & _FS_XFLAG_PROJINHERIT else 0
    return 0


def overwrite_in_place(descriptor: int) -> None:
    """For an empty file on btrfs, where an overwrite would otherwise need new blocks."""
    with suppress(OSError):
        fcntl.ioctl(descriptor, _FS_IOC_SETFLAGS, struct.pack("I", _FS_NOCOW_FL))


def attributes(descriptor: int) -> list[str]:
    try:
        return os.listxattr(descriptor)
    except (OSError, AttributeError):
        return []


def lock_bytes(descriptor: int, kind: int, start: int, length: int, *, wait: bool) -> None:
    if IS_LINUX:
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
    else:
        request = struct.pack("qqihh", start, length, 0, kind, os.SEEK_SET)
    fcntl.fcntl(descriptor, _WAIT_FOR_LOCK if wait else _SET_LOCK, request)


@contextmanager
def sole_user(descriptor: int) -> Iterator[bool]:
    """Holds up any other program that opens the file meanwhile. False if one keeps it open.

    Where that cannot be known (another user's file, a network volume, macOS), it is taken to be True.
    """
    leased, in_use = False, False
    if sys.platform == "linux":
        # The holder is told of a waiting program by a signal. The usual one would end the process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        for _ in range(LEASE_TRIES):
            try:
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
                leased = True
            except OSError as error:
                in_use = isinstance(error, BlockingIOError)
            if leased or not in_use:
                break
            time.sleep(0.002)
    try:
        yield leased or not in_use
    finally:
        if leased:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)


def has_writer(read_only_descriptor: int) -> bool:
    """Whether any program has the file open for writing. Only for where `sole_user` gave False."""
    fcntl.fcntl(read_only_descriptor, fcntl.F_SETSIG, signal.SIGURG)
    try:
        fcntl.fcntl(read_only_descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    fcntl.fcntl(read_only_descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False
