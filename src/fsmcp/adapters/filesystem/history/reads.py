"""Guards against lost updates: remembers, for every replica, what each reader last saw of each file."""

from fsmcp.adapters.filesystem.errors import Conflict
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import File, Info, Kind
from fsmcp.adapters.filesystem.store.store import Store, WorkTree
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, Version, digest_of, file_digest

HASHED_BYTES = 128 * 1024
"""A file up to this size is known by its bytes, so touching or renaming it changes nothing. A larger one, by `stat`."""


class Reads:
    """What one session has read in one workspace. Without a session, the run is the reader."""

    def __init__(self, store: Store, tree: WorkTree, reader: str) -> None:
        self._store = store
        self._tree = tree
        self._prefix = "/".join((reader, *tree.root, ""))

    def note(self, location: Location, seen: str) -> None:
        """`seen` is from `fingerprint`, taken before the file was read."""
        self.note_all([(location, seen)])

    def note_all(self, files: list[tuple[Location, str]]) -> None:
        self._store.note({self._key(location): seen for location, seen in files}, patient=False)

    def check(self, transaction: Transaction, location: Location) -> None:
        """Before a file is overwritten. What counts is the file as it was before the transaction's own steps."""
        seen = self._store.noted(self._key(location))
        first = transaction.first_seen(location) if seen else None
        if first is None or first.kind is not Kind.FILE:
            return
        with self._tree.open(location) as file:
            now = fingerprint(file)
        if now != seen:
            raise Conflict(
                f"{show(location)} has changed since you last read it, and overwriting it would lose that change. "
                "Nothing was written. Read it again first, or use edit_file, or pass force: true."
            )

    def follow(self, transaction: Transaction, edits: list[Edit]) -> None:
        """After a commit: a reader knows what it has written, but not what else was in a file that it only edited."""
        for edit in edits:
            if not (edit.new and edit.after and edit.after.kind is Kind.FILE):
                continue
            seen = self._store.noted(self._key(edit.new))
            if seen and (not edit.partial or seen == _known(edit.before, transaction.first_seen(edit.old or ()))):
                info = self._tree.info(edit.new) if edit.after.size > HASHED_BYTES else None
                is_ours = info is not None and info.size == edit.after.size
                self._store.note({self._key(edit.new): _known(edit.after, info if is_ours else None) or seen})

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
