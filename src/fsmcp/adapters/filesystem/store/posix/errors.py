"""Turns the system's errors into the store's."""

import errno

from fsmcp.adapters.filesystem.errors import (
    Conflict,
    Denied,
    FileError,
    NoPermission,
    NotFound,
    OverQuota,
    VolumeFault,
    VolumeFull,
    WrongKind,
)


def explain(error: OSError, path: str, needed: int = 0) -> FileError:
    """The system's own file name is left out: it may be one of the server's."""
    path = path[:500]
    match error.errno:
        case errno.ENOSPC:
            return VolumeFull(needed)
        case errno.EDQUOT:
            return OverQuota()
        case errno.ENOENT:
            return NotFound(f"{path} was not found. It may have just been moved or deleted.")
        case errno.EACCES | errno.EPERM:
            return NoPermission(f"Permission denied: the server's user may not do this to {path}. Try another path.")
        case errno.EROFS:
            return Denied(f"{path} is on a read-only volume, so it cannot be changed.")
        case errno.ENOTDIR | errno.ELOOP:
            return WrongKind(
                f"A part of {path} is not a folder, or has just been replaced. Check it with list_directory."
            )
        case errno.EEXIST | errno.ENOTEMPTY | errno.EISDIR | errno.ENXIO:
            return WrongKind(f"Something else is at {path} now. Check it with get_file_info.")
        case errno.ENAMETOOLONG | errno.EILSEQ | errno.EINVAL:
            return FileError(f"The volume does not take the name {path}: {error.strerror}. Choose another.")
        case errno.EXDEV | errno.EBUSY:
            return Conflict(f"{path} is mounted by itself, so it cannot be replaced or moved. Work on a copy.")
    return VolumeFault(f"The volume failed at {path}: {error.strerror}. Try again, and tell the operator if it lasts.")
