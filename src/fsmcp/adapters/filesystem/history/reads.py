"""Guards against lost updates: remembers, for every replica, what each reader last saw of each file."""

import time
from collections.abc import Hashable

from fsmcp.adapters.filesystem.errors import Conflict
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import File, Info, Kind
from fsmcp.adapters.filesystem.store.store import Store, WorkTree
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, Version, digest_of, file_digest

HASHED_BYTES = 512 * 1024
"""A file that one call can read whole is known by its bytes, so a touch is no change. A larger one, by `stat`."""
RECENT_SECONDS = 60
MAX_RECENT = 5000
SETTLED_NS = 10**9
"""A file that is newer than this could be changed again without its times showing it."""

RecentReads = dict[int, tuple[Hashable, float]]
"""The versions that one process has noted, and until when it trusts that. Reading one again costs no note."""


class Reads:
    """What one session has read in one workspace. Without a session, the run is the reader."""

    def __init__(self, store: Store, tree: WorkTree, reader: str, recent: RecentReads) -> None:
        self._recent = recent
        self._store = store
        self._tree = tree
        self._prefix = "/".join((reader, *tree.root, ""))

    def is_noted(self, location: Location, info: Info) -> bool:
        version, until = self._recent.get(hash(self._key(location)), (None, 0))
        return version == info.version and time.monotonic() < until

    def note(self, location: Location, seen: str, info: Info | None = None) -> None:
        """`seen` is from `fingerprint`. It and `info` were taken before the file was read."""
        self.note_all([(location, seen)])
        if info and info.modified_ns < time.time_ns() - SETTLED_NS:
            if len(self._recent) >= MAX_RECENT:
                self._recent.clear()
            self._recent[hash(self._key(location))] = info.version, time.monotonic() + RECENT_SECONDS

    def note_all(self, files: list[tuple[Location, str]]) -> None:
        self._store.note({self._key(location): seen for location, seen in files}, patient=False)

    def check(self, transaction: Transaction, location: Location) -> None:
        """Before a file is overwritten. What counts is the file as it was before the transaction's own steps."""
        node = transaction.existing(location)
        # An earlier step may have moved it here.
        origin = node.source if node.tree is transaction.tree else location
        seen = self._seen(origin)
        first = transaction.first_seen(origin) if seen else None
        if first is None or first.kind is not Kind.FILE:
            return
        with self._tree.open(origin) as file:
            now = fingerprint(file)
        if now != seen:
            self._recent.pop(hash(self._key(origin)), None)
            raise Conflict(
                f"{show(origin)} has changed since you last read it, and overwriting it would lose that change. "
                "Nothing was written. Read it again first, or use edit_file, or call write_file with force: true."
            )

    def follow(self, transaction: Transaction, edits: list[Edit]) -> None:
        """After a commit. All edits of a change happen at once, so nothing is noted until each has been looked at."""
        notes: dict[str, str] = {}
        for edit in sorted(edits, key=lambda edit: edit.new is not None):
            seen = self._seen_after(transaction, edit)
            if seen:
                notes[self._key(edit.path)] = seen
        if notes:
            self._store.note(notes)

    def _seen_after(self, transaction: Transaction, edit: Edit) -> str | None:
        """A reader knows what it has written, but not what else was in a file that it edited, moved or deleted."""
        version = edit.after or edit.before
        if version is None or version.kind is not Kind.FILE:
            return None
        seen_before = self._seen(edit.old) if edit.old else None
        if seen_before and edit.old and seen_before != _known(edit.before, transaction.first_seen(edit.old)):
            if edit.new is None:
                return _deleted_unseen(version)
            if edit.partial or edit.moved:
                return seen_before
        if edit.new is None:
            return None
        seen = seen_before or (None if edit.new == edit.old else self._seen(edit.new))
        if seen is None or seen == _deleted_unseen(version):
            return None
        info = self._tree.info(edit.new) if version.size > HASHED_BYTES else None
        is_ours = info is not None and info.size == version.size
        return _known(version, info if is_ours else None)

    def _seen(self, location: Location) -> str | None:
        return self._store.noted(self._key(location))

    def _key(self, location: Location) -> str:
        return self._prefix + "/".join(location)


def fingerprint(file: File) -> str:
    return file_digest(file, whole=True) if file.size <= HASHED_BYTES else _by_version(file.info)


def _known(version: Version | None, info: Info | None) -> str:
    if version and version.size <= HASHED_BYTES:
        return version.digest
    return _by_version(info) if info else ""


def _by_version(info: Info) -> str:
    return digest_of(repr(info.version).encode())


def _deleted_unseen(version: Version) -> str:
    """Matches no file, and tells when an undo brings back content that the reader has never seen."""
    return digest_of(f"unseen {version.size} {version.modified_ns}".encode())
