"""A whole store: it hands out trees, and keeps the log and the old content that the history is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.api import Job, Tree
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import to_json

SEGMENT_CHANGES = 1000
"""The log is kept in segments, each with the lines of this many ids."""


def with_left_out(line: bytes, not_removed: list[Location], not_placed: list[Location]) -> bytes:
    """Adds to a change's line the paths, from the base, where another program kept recovery from finishing it."""
    if not (not_removed or not_placed):
        return line
    fields = {"not_removed": [*map("/".join, not_removed)], "not_placed": [*map("/".join, not_placed)]}
    return line[:-1] + b"," + to_json(fields).encode()[1:]


def id_of_line(line: bytes) -> int:
    """0 for a line that a crash left broken."""
    number = line[6 : line.find(b",")]
    return int(number) if number.isdigit() and line.startswith(b'{"id":') and line.endswith(b"}") else 0


class WorkTree(Tree):
    """The tree of one workspace, which can be changed too."""

    root: Location
    """Where it lies in the store."""
    spellings: Sequence[Location]
    """The absolute paths that name its root. The first is the one to show."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def begin(self) -> Transaction: ...

    @abstractmethod
    def erase(self, location: Location) -> None:
        """Removes something for good, with no record. It needs no room, and a crash can leave part of a folder."""

    @abstractmethod
    def kept(self, reference: str) -> Tree | None:
        """Kept content, as the root of a tree. None if it is gone."""


class Space(NamedTuple):
    """The room on the volume that holds some location."""

    free: int
    total: int
    holder: str
    """The references to what is kept on that volume, and no others, have this as their `Store.holder_of`."""


class Store(ABC):
    """What every kind of store provides. Several processes may have one open at once."""

    may_block: bool
    """Whether even a small read can stall for good, so that none may run on the event loop."""
    server_folders: Sequence[Location]
    """The absolute paths of the server's own folders."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def check(self) -> None:
        """Raises if the store cannot serve."""

    @abstractmethod
    def tidy(self, *, is_clock_steady: bool) -> None:
        """Finishes what crashes left, and clears up. Called before anything is served, and then every few seconds."""

    @abstractmethod
    def tree(self, root: Location, job: Job) -> WorkTree:
        """Raises `NotFound` or `WrongKind` unless it is a real folder, reached by no link."""

    @abstractmethod
    def make_root(self, root: Location, job: Job, record: Callable[[int, Location], bytes]) -> None:
        """Makes a workspace. `record` gets an id and the first new folder, and its line is logged first."""

    @abstractmethod
    def cache_folder(self) -> Path | None:
        """A folder out of callers' reach, for what can be worked out again. None for a server that writes nothing."""

    @abstractmethod
    def space(self, location: Location | None) -> Space:
        """Where that location lies, or with None, where the history does."""

    @abstractmethod
    def holder_of(self, reference: str) -> str: ...

    @abstractmethod
    def release_reserve(self) -> bool:
        """Frees the little room that is held back for recording deletes. False if there was none."""

    @abstractmethod
    def segments(self) -> dict[int, Hashable]:
        """The log's segments, each with a value that differs once it has changed."""

    @abstractmethod
    def read_segment(self, number: int, job: Job) -> bytes:
        """Lines that start with `{"id":`, in no exact order. A crash may have left broken ones among them."""

    @abstractmethod
    def prune(self, number: int, lines: dict[int, bytes], holders: set[str]) -> None:
        """Deletes what these changes of one segment keep, and replaces each one's line, with nothing if it is empty."""

    @abstractmethod
    def pruning(self, job: Job) -> AbstractContextManager[object]:
        """Held around choosing what to prune and pruning it, by one thread of one process at a time."""

    @abstractmethod
    def note(self, values: dict[str, str], *, patient: bool = True) -> None:
        """Remembers 32 hex digits under each key, for a day, for every process. Unless `patient`, it never stalls."""

    @abstractmethod
    def noted(self, key: str) -> str | None: ...
