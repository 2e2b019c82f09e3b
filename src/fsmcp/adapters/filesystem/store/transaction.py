"""How the rest of the adapter changes files, whatever holds them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import BinaryIO, NamedTuple, Protocol, Self

from fsmcp.adapters.filesystem.errors import Conflict, Denied, Stale, TooLarge
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import File, Info, Kind, Tree
from fsmcp.adapters.filesystem.store.overlay import Node, Overlay
from fsmcp.adapters.filesystem.store.versions import Edit

MAX_NEW_PARENTS = 256
"""Each is recorded with its whole path, so the record grows with the square of their number."""


class NewFile(ABC):
    """A file that is being written out of every caller's sight."""

    size: int

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def write(self, data: bytes) -> None:
        """All of it or none, so it can be tried again once there is room."""

    @abstractmethod
    def stream(self) -> BinaryIO:
        """In place of `write`, for libraries that go back to fill in a header."""

    @abstractmethod
    def finish(self, permissions: int | None = None, modified_ns: int | None = None) -> Node:
        """Returns it, to be put in place."""


class NewFolder(ABC):
    """A folder that is being filled out of every caller's sight. Locations count from it."""

    @abstractmethod
    def view(self) -> Overlay:
        """What it holds now. Its nodes can be put in place."""

    @abstractmethod
    def has(self, location: Location) -> bool: ...

    @abstractmethod
    def make_folder(self, location: Location, permissions: int | None = None) -> None: ...

    @abstractmethod
    def make_link(self, location: Location, target: str) -> None: ...

    @abstractmethod
    def create(self, location: Location) -> NewFile: ...

    @abstractmethod
    def remove(self, location: Location) -> None: ...


class PackWriter(Protocol):
    """Keeps bytes with a change."""

    size: int

    def add(self, data: bytes) -> str:
        """Returns a reference that `versions.in_pack` completes."""


class Commit(NamedTuple):
    """A change that is about to be made, for the history to describe."""

    id: int
    edits: list[Edit]
    kept_bytes: int
    pack: str
    """The reference of the change's pack: one file for all the small things that it keeps."""
    contents: PackWriter


class Transaction(Overlay):
    """Collects steps, and then takes all of them or none. As a tree, it shows its own earlier steps.

    Planning takes no lock. `commit` raises `Stale` if something that a step relied on has changed since it was first
    looked at. After `restart` the plan can be made again, and the paths are then locked throughout.
    """

    def __init__(self, tree: Tree) -> None:
        super().__init__(Node(tree, (), Info(Kind.FOLDER, 0, 0o755, 0)))
        self.tree = tree
        self.keeps = True
        """Whether what is replaced or removed is kept."""
        self.is_dry = False
        """It will not be committed, so large content need not be staged."""
        self.tails: dict[Node, int | None] = {}
        """The files whose ends change in place, each with the time that it is to have, if not that of the commit."""
        self.relied_on: set[Node] = set()
        """What the plan has read. If a step changes one of these, it must not have changed meanwhile."""
        self.last_site: Location = ()
        """What it last staged for, which tells which volume was full."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    def restart(self) -> None:
        """Forgets every step, and all that was looked at."""
        Overlay.__init__(self, Node(self.tree, (), self.root.found))
        self.tails, self.relied_on = {}, set()

    @abstractmethod
    def exclude(self, key: str) -> None:
        """Waits for any other transaction with this key to close, in any process."""

    @abstractmethod
    def require_room(self, location: Location, size: int) -> None:
        """Raises `VolumeFull` at once if that many more bytes cannot fit there."""

    @abstractmethod
    def new_file(self, location: Location) -> NewFile:
        """For `location`: it takes after the file that is there, or else after the folder. It lasts until a restart."""

    @abstractmethod
    def new_folder(self, location: Location) -> NewFolder: ...

    @abstractmethod
    def write(self, location: Location, data: bytes, permissions: int | None = None) -> Node:
        """Makes or replaces a file."""

    @abstractmethod
    def replace_tail(self, location: Location, offset: int, data: bytes, modified_ns: int | None = None) -> None:
        """Replaces all from `offset` on. An append keeps what another program appends meanwhile."""

    @abstractmethod
    def copy(self, source: Location, target: Location) -> None:
        """With modes. Links are copied as links."""

    @abstractmethod
    def restore(self, location: Location, kept: str, permissions: int | None) -> None:
        """Puts kept content in place. What a copy would not give back exactly, or only slowly, leaves the history."""

    @abstractmethod
    def watch(self, location: Location) -> int:
        """Makes the commit depend on all that lies there staying as it is now. Returns its size."""

    @abstractmethod
    def commit(self, record: Callable[[Commit], bytes]) -> None:
        """Takes the steps, and adds to the log the line that `record` returns. Both are durable on return."""

    @abstractmethod
    def _check_movable(self, location: Location, node: Node) -> None: ...

    @property
    def is_empty(self) -> bool:
        return not self.tails and next(self.differences(), None) is None

    def open(self, location: Location) -> File:
        self.rely_on(location)
        return super().open(location)

    def identity(self, location: Location) -> str:
        """Empty for what the transaction itself has put there."""
        return super().identity(location) if self.existing(location).tree is self.tree else ""

    def rely_on(self, location: Location) -> None:
        if node := self.node(location):
            self.relied_on.add(node)

    def first_seen(self, location: Location) -> Info | None:
        """What was there before any step."""
        node: Node | None = self.root
        for name in location:
            node = node and (node.changed[name] if name in node.changed else self.child(node, name))
        return node.found if node else None

    def take(self, location: Location) -> Node:
        """Removes what is there. It is kept, unless it is put somewhere else."""
        if not location:
            raise Denied("The workspace root cannot be deleted, moved or replaced. Name what is inside it.")
        node = self.existing(location)
        self._check_movable(location, node)
        self.assign(self.existing(location[:-1]), location[-1], None)
        return node

    def remove_empty(self, folder: Location) -> Node:
        """For a folder that was seen to be empty. Whatever has been put in it by the commit stops that."""
        self.watch(folder)
        if not self.holds_nothing(folder):
            raise Stale(show(folder))
        return self.take(folder)

    def put(self, location: Location, node: Node) -> None:
        """Replaces what is there, and makes the folders that are missing."""
        if self.node(location):
            self.take(location)
        self.assign(self._folder_for(location), location[-1], node)

    def append(self, location: Location, data: bytes) -> None:
        self.replace_tail(location, self.existing(location).info.size, data)

    def make_folder(self, location: Location) -> Node:
        node = _new_folder()
        self.put(location, node)
        return node

    def _folder_for(self, location: Location) -> Node:
        folder = self.root
        for depth, name in enumerate(location[:-1], 1):
            child = self.child(folder, name)
            if child is None:
                if len(location) - depth > MAX_NEW_PARENTS:
                    raise TooLarge(f"The path needs more than {MAX_NEW_PARENTS} new folders. Choose a flatter one.")
                child = _new_folder()
                child.implied = True
                self.assign(folder, name, child)
            elif child.info.kind is not Kind.FOLDER:
                raise Conflict(
                    f"{show(location)} cannot be made: {show(location[:depth])} is a {child.info.kind}, not a folder."
                )
            folder = child
        return folder


def _new_folder() -> Node:
    return Node(None, (), Info(Kind.FOLDER, 0, 0o755, time.time_ns()))
