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
    """The base of them all. Its message goes to the caller as it is."""


class NotFound(FileError):
    """Nothing is at the path, or no change has the id."""


class Denied(FileError):
    """The caller may not do this there."""


class NoPermission(Denied):
    """The caller may, but the server's own user may not."""


class Conflict(FileError):
    """What is at the path does not suit the request."""


class WrongKind(Conflict):
    """A file, folder or link has just been replaced by one of another kind."""


class Stale(Conflict):
    """What a change was worked out from has changed since, so it must be worked out again."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} keeps being changed by another program, so nothing was changed. Try again.")


class TooLarge(FileError):
    """A stated limit was passed."""


class NotText(FileError):
    """The file cannot be read or changed as text."""


class VolumeFull(FileError):
    """There is no room. `needed` is the least that the work takes in all, where that is known."""

    def __init__(
        self, needed: int = 0, advice: str = "Delete files that are no longer needed.", volume: str = "The volume"
    ) -> None:
        super().__init__(f"{volume} is full, so nothing was changed. {advice}")
        self.volume = volume
        self.needed = needed
        self.is_final = False
        """Making room would not help."""


class OverQuota(VolumeFull):
    """The volume has room, but a disk quota forbids using it."""

    def __init__(self) -> None:
        super().__init__(advice="A disk quota was reached. Delete files that are no longer needed.")
        self.is_final = True


class VolumeFault(FileError):
    """The storage is at fault, and not the request, which may succeed later."""


class Unsettled(VolumeFault):
    """The storage failed in the middle of a commit, and whether the change stands is not known yet."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The volume failed at the last moment: {reason}. The change may have been made, and if so then "
            "whole. Check with list_changes or read_file before trying again."
        )


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def may_pass(error: OSError) -> bool:
    """The volume or the machine is at fault, and not what was asked, so the same work may succeed later."""
    return is_full(error) or error.errno in _PASSING
