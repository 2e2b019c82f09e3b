"""A change as the log stores it: one line of JSON. A reader ignores the fields that it does not know."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from fsmcp.adapters.filesystem.names import Location, common_folder, split
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.versions import Edit, to_json

MAX_INLINE_BYTES = 8192
"""Longer lists of edits go to the change's pack, so that the log stays quick to search."""
MAX_SHOWN_EDITS = 20
UNDO_NEEDLES = (b'"undoes":[', b'"partly":[')

_PATH_FIELDS = ("old", "new", "moved")
_PLAIN_FIELDS = (
    "caller",
    "tool",
    "size",
    "lost",
    "pack",
    "session",
    "request",
    "began",
    "outcome",
    "partly",
    "holders",
)


@dataclass(slots=True)
class Record:
    """One change. A record with no tool is a stub: what stays of a pruned change, or the making of a workspace."""

    id: int
    time: float
    inside: Location
    """The deepest folder that holds all of its paths, from the base. Only a workspace at or above it sees it."""
    run: str = ""
    caller: str = ""
    tool: str = ""
    workspace: Location = ()
    """The one that made it, and whose share it counts against. Its edits' paths count from there."""
    folders: list[str] = field(default_factory=list)
    """Those that it made, moved or removed. A workspace at or below one of them sees nothing older."""
    size: int = 0
    """The bytes that it keeps."""
    holders: list[str] = field(default_factory=list)
    """Where they lie, if not all with the rest of the state."""
    lost: str = ""
    """Why it cannot be undone, if so."""
    undoes: list[int] = field(default_factory=list)
    partly: list[int] = field(default_factory=list)
    """The changes of which it reverts only some paths."""
    session: str = ""
    request: str = ""
    began: float = 0
    outcome: str = ""
    """What its caller was told, for a retry to be told too."""
    pack: str = ""
    edits: list[dict[str, Any]] = field(default_factory=list)
    """As stored. With `more`, only the first few, and only their paths."""
    more: str = ""
    """The reference to all of its edits, if they are too many for the line."""
    count: int = 0
    """How many edits a caller would count."""
    not_removed: list[str] = field(default_factory=list)
    not_placed: list[str] = field(default_factory=list)
    """From the base: where recovery left a step out. Edits there never happened."""

    @property
    def is_stub(self) -> bool:
        return not self.tool

    @property
    def is_undo(self) -> bool:
        return bool(self.undoes or self.partly)

    def made(self, edits: list[Edit]) -> list[Edit]:
        if not (self.not_removed or self.not_placed):
            return edits
        left_out = {False: set(self.not_removed), True: set(self.not_placed)}
        return [edit for edit in edits if "/".join(self.workspace + edit.path) not in left_out[bool(edit.new)]]

    def stub(self) -> "Record":
        return Record(self.id, self.time, self.inside, self.run, folders=self.folders)

    def set_edits(self, edits: list[Edit], keep: Callable[[bytes], str] | None, *, inline: bool = False) -> None:
        """`keep` stores what is too long for the line. Without it that is dropped, unless all is to stay `inline`."""
        shown = [edit for edit in edits if not edit.implied] or edits
        if shown:
            self.inside = self.workspace + common_folder([path for edit in shown for path in edit.paths])
        self.count = len(shown)
        folders = {path for edit in edits if _is_folder(edit) for path in edit.paths}
        self.folders = [_text(self.workspace + path) for path in sorted(folders) if path[:-1] not in folders]
        self.edits = [edit.encode() for edit in edits]
        encoded = to_json(self.edits) if len(edits) > 1 and not inline else ""
        if len(encoded) > MAX_INLINE_BYTES:
            self.more = keep(encoded.encode()) if keep else "-"
            self.edits, size = [], 0
            for edit in shown[:MAX_SHOWN_EDITS]:
                if size <= MAX_INLINE_BYTES:
                    self.edits.append({key: value for key, value in edit.encode().items() if key in _PATH_FIELDS})
                    size += len(to_json(self.edits[-1]))

    def encode(self) -> bytes:
        fields = {"id": self.id, "in": _text(self.inside) + "/", "run": self.run, "time": self.time}
        for name in ("folders", "undoes", *_PLAIN_FIELDS, "more", "count", "edits"):
            if value := getattr(self, name):
                fields[name] = value
        if self.workspace:
            fields["workspace"] = "/".join(self.workspace)
        return to_json(fields).encode()

    @classmethod
    def decode(cls, line: bytes) -> Self | None:
        """None for a line that a crash left broken."""
        try:
            fields = json.loads(line)
            known = {name: value for name, value in fields.items() if name in _FIELDS}
            known["inside"], known["workspace"] = split(fields["in"][1:-1]), split(fields.get("workspace", ""))
            return cls(**known)
        except (ValueError, TypeError, KeyError, AttributeError):
            return None


_FIELDS = frozenset(Record.__slots__)


def _is_folder(edit: Edit) -> bool:
    version = edit.after or edit.before
    return version is not None and version.kind is Kind.FOLDER


def _text(location: Location) -> str:
    return "".join(f"/{name}" for name in location)


def boundaries(root: Location) -> list[str]:
    """The entries of `Record.folders` that end what a workspace can see."""
    return [_text(root[:depth]) for depth in range(1, len(root) + 1)]


def birth(change_id: int, time: float, folder: Location) -> Record:
    return Record(change_id, time, folder[:-1], folders=[_text(folder)])


def inside_needle(root: Location) -> bytes:
    """Bytes that the line of every change inside `root` holds. Needles spare parsing the other lines."""
    return b'"in":' + to_json(_text(root) + "/").encode()[:-1]


def field_needle(name: str, value: str) -> bytes:
    return f'"{name}":{to_json(value)}'.encode()


def text_needle(value: str) -> bytes:
    return to_json(value).encode()
