"""A tree as it will be after some steps, none of which has been taken yet."""

import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import NotFound, WrongKind
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.store.api import UNATTENDED, File, Info, Kind, Listing, Prefilter, Tree
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.versions import Version


class Node:
    """One file, folder or link in an overlay. Its content lies at `source` in `tree`; a new folder has none."""

    __slots__ = (
        "__weakref__",
        "_parent",
        "changed",
        "children",
        "found",
        "implied",
        "info",
        "name",
        "partial",
        "restored",
        "source",
        "tail",
        "tree",
        "version",
    )

    def __init__(self, tree: Tree | None, source: Location, info: Info) -> None:
        self.tree = tree
        self.source = source
        self.found = info
        """The source, as it was first seen."""
        self.info = info
        self._parent: weakref.ref[Node] | None = None
        self.name = ""
        self.children: dict[str, Node | None] = {}
        """Every name in it that has been looked up or changed."""
        self.changed: dict[str, Node | None] = {}
        """What each changed name stood for at first."""
        self.tail: tuple[int, bytes] | None = None
        """How much of the source stays, and what follows that."""
        self.version: Version | None = None
        self.implied = self.partial = self.restored = False

    @property
    def parent(self) -> "Node | None":
        """Held weakly. A cycle would keep the whole request alive, through the tree's job, until a collection."""
        return self._parent() if self._parent else None

    @parent.setter
    def parent(self, folder: "Node | None") -> None:
        self._parent = weakref.ref(folder) if folder else None

    def open(self) -> File:
        if self.tree is None:
            raise WrongKind(f"{self.name} is a folder, not a file.")
        file = self.tree.open(self.source)
        return Piece(file, 0, *self.tail) if self.tail else file


class Difference(NamedTuple):
    """One name that stands for something else in the end."""

    leaving: Node | None
    arriving: Node | None
    location: Location | None
    """None if its folder is gone too."""


class Overlay(Tree):
    """Reads as the tree below it with the steps so far applied. It remembers all that it has looked at."""

    def __init__(self, root: Node) -> None:
        self.job = root.tree.job if root.tree else UNATTENDED
        self.root = root
        self._changed_folders: dict[Node, None] = {}

    def node(self, location: Location) -> Node | None:
        node = self.root
        for name in location:
            child = self.child(node, name)
            if child is None:
                return None
            node = child
        return node

    def existing(self, location: Location) -> Node:
        node = self.node(location)
        if node is None:
            raise NotFound(f"{show(location)} was not found. It may have just been moved or deleted.")
        return node

    def info(self, location: Location) -> Info | None:
        node = self.node(location)
        return node.info if node else None

    def open(self, location: Location) -> File:
        return self.existing(location).open()

    def link_target(self, location: Location) -> str:
        node = self.existing(location)
        return node.tree.link_target(node.source) if node.tree else ""

    def identity(self, location: Location) -> str:
        node = self.existing(location)
        return node.tree.identity(node.source) if node.tree else ""

    def batches(self, folder: Location) -> Iterator[Listing]:
        node = self.existing(folder)
        batches = node.tree.batches(node.source) if node.tree else iter([Listing([], [], [])])
        if not node.changed:
            yield from batches
            return
        first = next(batches).without(set(node.changed))
        for name in node.changed:
            child = node.children[name]
            if child:
                {Kind.FOLDER: first.folders, Kind.FILE: first.files}.get(child.info.kind, first.others).append(name)
        yield Listing(sorted(first.folders), sorted(first.files), sorted(first.others))
        yield from (batch.without(set(node.changed)) for batch in batches)

    def pick(self, folder: Location, names: Sequence[str], prefilter: Prefilter) -> Sequence[str]:
        node = self.node(folder)
        if node is None or node.tree is None or node.changed:
            return names
        return node.tree.pick(node.source, names, prefilter)

    def view(self, location: Location) -> Tree:
        """What lies there, as a tree of its own. Where no step has touched it, nothing that is read is remembered."""
        node = self.existing(location)
        return Subtree(node.tree, node.source) if node.tree and is_untouched(node) else Overlay(node)

    def assign(self, folder: Node, name: str, node: Node | None) -> None:
        """Makes a name stand for `node`, or for nothing. What it stood for is left with no place."""
        present = self.child(folder, name)
        folder.changed.setdefault(name, present)
        self._changed_folders[folder] = None
        if present:
            present.parent = None
        folder.children[name] = node
        if node:
            node.parent, node.name = folder, name

    def location_of(self, node: Node) -> Location | None:
        """None if it has been removed, or a folder around it has."""
        names = []
        while node.parent:
            names.append(node.name)
            node = node.parent
        return tuple(names[::-1]) if node is self.root else None

    def differences(self) -> Iterator[Difference]:
        """The net effect, however many steps led to it."""
        for folder in self._changed_folders:
            place = self.location_of(folder)
            for name, first in folder.changed.items():
                last = folder.children[name]
                if last is not first and place is not None:
                    yield Difference(first, last, (*place, name))
                elif last is not first and first:
                    yield Difference(first, None, None)

    def child(self, folder: Node, name: str) -> Node | None:
        if name in folder.children:
            return folder.children[name]
        source = (*folder.source, name)
        info = folder.tree.info(source) if folder.tree and folder.info.kind is Kind.FOLDER else None
        child = folder.children[name] = Node(folder.tree, source, info) if info else None
        if child:
            child.parent, child.name, child.restored = folder, name, folder.restored
        return child


class Subtree(Tree):
    """One place in a tree, as the root of another. It need not be a folder."""

    def __init__(self, tree: Tree, root: Location) -> None:
        self.job = tree.job
        self._tree = tree
        self._root = root

    def info(self, location: Location) -> Info | None:
        return self._tree.info(self._root + location)

    def open(self, location: Location) -> File:
        return self._tree.open(self._root + location)

    def link_target(self, location: Location) -> str:
        return self._tree.link_target(self._root + location)

    def batches(self, folder: Location) -> Iterator[Listing]:
        return self._tree.batches(self._root + folder)

    def identity(self, location: Location) -> str:
        return self._tree.identity(self._root + location)


def is_untouched(top: Node) -> bool:
    """Whether it reads just as its source does."""
    pending = [top]
    while pending:
        node = pending.pop()
        if node.changed or node.tail:
            return False
        pending += filter(None, node.children.values())
    return True
