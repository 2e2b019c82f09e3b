"""Failures that a caller can act on. Each message names the cause and says what to try."""

import errno

_PASSING = (
    errno.EIO,
    errno.EROFS,
    errno.ESTALE,
    errno.ETIMEDOUT,
    errno.ENOTCONN,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOMEM,
)


class FileError(Exception):
    pass


class NotFound(FileError):
    pass


class Denied(FileError):
    pass


class Conflict(FileError):
    pass


class TooLarge(FileError):
    pass


class NotText(FileError):
    pass


class VolumeFull(FileError):
    def __init__(self) -> None:
        super().__init__("The volume is full, so nothing was changed. Delete files that are no longer needed.")


class VolumeFault(FileError):
    pass


class Unsettled(VolumeFault):
    """The volume failed while a change was being recorded, and what it holds now is not known."""

    def __init__(self, error: OSError) -> None:
        super().__init__(
            f"The volume failed at the last moment: {error.strerror}. The change may have been made, and if so then "
            "whole. Check with list_changes or read_file before trying again."
        )


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def may_pass(error: OSError) -> bool:
    """The volume or the machine is at fault, and not what was asked, so the same work may succeed later."""
    return is_full(error) or error.errno in _PASSING


def is_gone(error: OSError) -> bool:
    """What a walk listed a moment ago has been removed, or replaced by something of another kind."""
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR, errno.ENXIO, errno.ESTALE)


def explain(error: OSError, path: str) -> FileError:
    """The system's own file name is left out: it may be one of the server's."""
    if is_full(error):
        return VolumeFull()
    match error.errno:
        case errno.ENOENT:
            return NotFound(f"{path} was not found. It may have just been moved or deleted.")
        case errno.EACCES | errno.EPERM:
            return Denied(f"Permission denied: the server's user may not do this to {path}. Try another path.")
        case errno.EROFS:
            return Denied(f"{path} is on a read-only volume, so it cannot be changed.")
        case errno.ENOTDIR | errno.ELOOP:
            return Conflict(
                f"A part of {path} is not a folder, or has just been replaced. Check it with list_directory."
            )
        case errno.EEXIST | errno.ENOTEMPTY | errno.EISDIR | errno.ENXIO:
            return Conflict(f"Something else is at {path} now. Check it with get_file_info.")
        case errno.ENAMETOOLONG | errno.EILSEQ | errno.EINVAL:
            return FileError(f"The volume does not take the name {path}: {error.strerror}. Choose another.")
        case errno.EXDEV | errno.EBUSY:
            return Conflict(f"{path} is mounted by itself, so it cannot be replaced or moved. Work on a copy.")
    return VolumeFault(f"The volume failed at {path}: {error.strerror}. Try again, and tell the operator if it lasts.")
