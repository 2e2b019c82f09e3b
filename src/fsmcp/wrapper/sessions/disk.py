"""The session file and its companions: a lock, and a journal of the changes that the file does not have yet.

The journal's space is claimed in advance and written in place, so it keeps working on a full volume. Each line starts
with a checksum of all entries so far, so neither a line of an earlier round nor a torn one on top of it is ever read.
"""

import errno
import fcntl
import logging
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import orjson

from fsmcp.wrapper.durable import sync
from fsmcp.wrapper.sessions.session import Session

logger = logging.getLogger(__name__)

JOURNAL_BYTES = 1024 * 1024
LOCK_WAIT_SECONDS = 5
CHECKSUM_DIGITS = 8


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


class SessionFiles:
    """Reads and writes the files. Every method blocks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._checksum = self._end = 0

    def open(self) -> list[Session]:
        """Take the lock, and return the sessions on disk, least recently used first."""
        self._lock, self._journal = self._take_over(LOCK_WAIT_SECONDS)
        sessions = self._read_snapshot()
        for session_id, session in self._read_journal():
            known = sessions.pop(session_id, None)
            if session:
                session.accessed = max(session.accessed, known.accessed if known else 0)
                sessions[session_id] = session
        return sorted(sessions.values(), key=lambda session: session.accessed)

    def close(self) -> None:
        os.close(self._journal)
        os.close(self._lock)

    def append(self, entries: list[bytes]) -> None:
        """Each entry is `{id: record}`, or `{id: null}` for a session that ended."""
        self._restore()
        checksum = self._checksum
        lines = b"".join(b"%08x%b\n" % (checksum := zlib.crc32(entry, checksum), entry) for entry in entries)
        _write_all(self._journal, lines + b"\0", self._end)
        sync(self._journal)
        self._checksum, self._end = checksum, self._end + len(lines)

    def rewrite(self, members: list[bytes]) -> None:
        """Replace the session file, and start the journal's next round."""
        self._restore()
        fresh = self._beside(".new")
        try:
            with open(self._open(".new", os.O_TRUNC), "wb") as file:
                file.writelines((b"{\n", b",\n".join(members), b"\n}\n"))
                file.flush()
                sync(file.fileno())
            fresh.replace(self.path)
        except OSError:
            fresh.unlink(missing_ok=True)
            raise
        _sync_folder(self.path.parent)
        if self._end:
            self._checksum = self._end = 0
            self.append([])

    def check(self) -> None:
        if not os.path.samestat(os.fstat(self._journal), self._beside(".journal").stat()):
            raise OSError(errno.ESTALE, "its journal was replaced")

    def _restore(self) -> None:
        """Make the companions again if someone has removed them, or what is written would reach no disk."""
        try:
            self.check()
        except FileNotFoundError:
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            handles = self._take_over(0)
            self.close()
            self._lock, self._journal = handles
            self._checksum = self._end = 0
            logger.warning("[Session] The files beside %s were removed, and have been made again", self.path)

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(self.path.name + suffix)

    def _open(self, suffix: str, flags: int = 0) -> int:
        return os.open(self._beside(suffix), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, 0o600)

    def _take_over(self, patience: float) -> tuple[int, int]:
        """The lock, held, and the journal, with its space claimed."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as on_failure:
            on_failure.callback(os.close, lock := self._open(".lock"))
            _wait_for_lock(lock, patience)
            journal = self._open(".journal")
            on_failure.pop_all()
        with suppress(OSError):
            size = os.fstat(journal).st_size
            os.pwrite(journal, bytes(max(0, JOURNAL_BYTES - size)), size)
            sync(journal)
        with suppress(OSError):
            _sync_folder(self.path.parent)
            _sync_folder(self.path.parent.parent)
        return lock, journal

    def _read_snapshot(self) -> dict[str, Session]:
        try:
            records = orjson.loads(self.path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            records = None
        if not isinstance(records, dict):
            self._set_aside("is not a JSON object")
            return {}
        # A record without a version never held its workspace, so resuming it would land in the shared base.
        versioned = [record for record in records.values() if not isinstance(record, dict) or "version" in record]
        if older := len(records) - len(versioned):
            logger.warning("[Session] Not resuming %d sessions that another server wrote", older)
        sessions = {session.id: session for session in map(_session_or_none, versioned) if session}
        if unreadable := len(versioned) - len(sessions):
            self._set_aside(f"has {unreadable} records that cannot be read")
        return sessions

    def _set_aside(self, reason: str) -> None:
        aside = self._beside(f".damaged-{time.time_ns()}")
        self.path.rename(aside)
        logger.warning("[Session] %s %s, and was set aside as %s", self.path, reason, aside.name)

    def _read_journal(self) -> Iterator[tuple[str, Session | None]]:
        content = os.pread(self._journal, os.fstat(self._journal).st_size, 0).partition(b"\0")[0]
        *whole_lines, _ = content.split(b"\n")
        for line in whole_lines:
            checksum = zlib.crc32(entry := line[CHECKSUM_DIGITS:], self._checksum)
            if not (entry and line.startswith(b"%08x" % checksum)):
                return
            self._checksum, self._end = checksum, self._end + len(line) + 1
            ((session_id, record),) = orjson.loads(entry).items()
            yield session_id, _session_or_none(record)


def _wait_for_lock(lock: int, patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.monotonic() >= deadline:
            raise OSError(
                errno.EBUSY,
                "it is in use by another process. Stop that one, name another file, "
                "or share sessions through SESSION_STORE_URL",
            )
        time.sleep(0.05)


def _sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        sync(folder)
    finally:
        os.close(folder)


def _session_or_none(record: Any) -> Session | None:
    try:
        return Session.from_record(record)
    except ValueError:
        return None


def _write_all(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written
