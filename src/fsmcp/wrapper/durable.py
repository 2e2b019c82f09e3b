"""Gets what was written onto the disk itself."""

import errno
import fcntl
import os

_NOT_SUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL)


def sync(descriptor: int) -> None:
    """Like `os.fsync`, but also on macOS, where that leaves the data in the drive's cache."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            # Some network volumes lack it. Any other error is a lost write, which a second try would hide.
            if error.errno not in _NOT_SUPPORTED:
                raise
    os.fsync(descriptor)
