"""Shows the net effect of changes: a line for each file, and then one diff that `patch -p0` applies."""

from collections import Counter
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import FileError, NoPermission, VolumeFault
from fsmcp.adapters.filesystem.history.net import Content, NetChange
from fsmcp.adapters.filesystem.names import Location, counted, human_size, show, some
from fsmcp.adapters.filesystem.store.api import File, Kind
from fsmcp.adapters.filesystem.store.versions import file_digest
from fsmcp.adapters.filesystem.text.diff import MAX_DIFF_BYTES, Diff, compare
from fsmcp.adapters.filesystem.text.merge import Collision, merge
from fsmcp.adapters.filesystem.text.patch import Patch
from fsmcp.adapters.filesystem.text.revision import MAX_EDIT_BYTES
from fsmcp.adapters.filesystem.workspace import Workspace

MAX_LINES = 2000
VERBS = ("added", "changed", "moved", "deleted")


class Review(NamedTuple):
    """What to show."""

    totals: str
    text: str
    notes: list[str]


class _Text(NamedTuple):
    """One version of a file, as it is compared."""

    text: bytes | None
    """None if it has none that can be shown."""
    size: int = 0
    digest: str = ""
    """Of its bytes, where the text is not those bytes."""


_EMPTY = _Text(b"")
_MISSING = _Text(None, -1)
_UNREADABLE = _Text(None, -2)


def describe(workspace: Workspace, changes: list[NetChange], *, with_diff: bool = True, advice: str = "") -> Review:
    """`advice` says how to see what had to be cut."""
    may_read = workspace.call.may_use("read_file")
    most = int(workspace.settings.max_read_bytes)
    reviewer = _Reviewer(workspace, changes, Patch(min(MAX_DIFF_BYTES, most) if with_diff and may_read else 0))
    for change in changes:
        workspace.call.checkpoint()
        reviewer.add(change)
    lines, diff = _first_lines(reviewer.lines, most), reviewer.patch.text()
    notes = []
    if len(lines) < len(reviewer.lines):
        notes.append(f"The list is cut at {len(lines):,} of {len(reviewer.lines):,} paths. {advice}".rstrip())
    if with_diff and not may_read:
        notes.append("No diff is shown, because this caller may not use read_file.")
    elif with_diff and reviewer.patch.is_clipped:
        notes.append(f"The diff is clipped, so patch cannot apply it. The counts are whole. {advice}".rstrip())
    transformed = _transformed(changes)
    if transformed and diff:
        notes.append(f"patch cannot put a file in place of a folder, or the reverse, as here: {some(transformed)}.")
    if reviewer.converted and diff:
        notes.append(
            f"Compared as the text that read_file gives, which patch cannot apply: {some(reviewer.converted)}."
        )
    if reviewer.mixed:
        notes.append(f"Others edited the same lines in between, and their edits show too: {some([*reviewer.mixed])}.")
    listing = "\n".join(lines)
    return Review(reviewer.totals(), f"{listing}\n\n{diff}" if diff else listing, notes)


def _transformed(changes: list[NetChange]) -> list[Location]:
    """The paths that are a file at one end and a folder at the other."""
    paths = {path for change in changes if change.kind is Kind.FILE for path in change.paths}
    return sorted(paths & {path[:depth] for path in paths for depth in range(1, len(path))})


def _first_lines(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        room -= len(line.encode()) + 1
        if room < 0 or count == MAX_LINES:
            return lines[:count]
    return lines


class _Reviewer:
    """Compares one file at a time, so that no more than a few versions are in memory."""

    def __init__(self, workspace: Workspace, changes: list[NetChange], patch: Patch) -> None:
        self._workspace = workspace
        files = [change for change in changes if change.kind is Kind.FILE]
        self._by_old = {change.old: change for change in files if change.old}
        self._by_new = {change.new: change for change in files if change.new}
        self._verbs: Counter[str] = Counter()
        self._added = self._removed = 0
        self.patch = patch
        self.lines: list[str] = []
        self.converted: list[Location] = []
        self.mixed: dict[Location, None] = {}

    def totals(self) -> str:
        if not self._verbs:
            return "nothing"
        verbs = ", ".join(f"{self._verbs[verb]:,} {verb}" for verb in VERBS if self._verbs[verb])
        return f"{verbs}; {counted(self._added, 'line')} added and {self._removed:,} removed"

    def add(self, change: NetChange) -> None:
        verb = _verb(change)
        if change.kind is not Kind.FILE:
            remark = "folder; its files are not listed" if change.is_unlisted else str(change.kind)
        elif verb == "moved" and not change.rewrites:
            self._add_to_patch(change, b"", b"")
            remark = ""
        else:
            before, after = self._ends(change)
            if verb == "changed" and before == after and before not in (_MISSING, _UNREADABLE):
                return
            remark = self._compare(change, before, after)
        self._verbs[verb] += 1
        name = " -> ".join(map(show, change.paths)) if verb == "moved" else show(change.path)
        self.lines.append(f"{verb}  {name}  ({remark})" if remark else f"{verb}  {name}")

    def _compare(self, change: NetChange, before: _Text, after: _Text) -> str:
        """Returns the remark for its line."""
        if _UNREADABLE in (before, after):
            return "not compared, as the server's user may not read it"
        if _MISSING in (before, after):
            return "its content is no longer kept"
        if before.text is None or after.text is None:
            return f"not compared as text, {human_size(after.size if change.new else before.size)}"
        if before.digest or after.digest:
            self.converted.append(change.path)
        diff = self._add_to_patch(change, before.text, after.text)
        self._added += diff.added
        self._removed += diff.removed
        if change.old and change.new and before.text == after.text and before != after:
            return "same text, other bytes"
        return f"+{diff.added:,} -{diff.removed:,}"

    def _add_to_patch(self, change: NetChange, before: bytes, after: bytes) -> Diff:
        """`patch` renames only onto a free name, and away from one that stays free. Other moves go path by path."""
        old, new = change.old, change.new
        is_tangled = old != new and (old in self._by_new or new in self._by_old)
        if not is_tangled:
            return self.patch.add("/".join(old) if old else None, "/".join(new) if new else None, before, after)
        if new:
            self._add_path(new)
        if old and old not in self._by_new:
            self._add_path(old)
        return compare(before, after, "", "", 0)

    def _add_path(self, path: Location) -> None:
        """What lay there at first, against what lies there at last."""
        if self.patch.is_full:
            self.patch.is_clipped = True
            return
        leaving, arriving = self._by_old.get(path), self._by_new.get(path)
        before = self._read(leaving.first, leaving).text if leaving else b""
        after = self._ends(arriving)[1].text if arriving else b""
        if before is not None and after is not None:
            name = "/".join(path)
            self.patch.add(name if leaving else None, name if arriving else None, before, after)

    def _ends(self, change: NetChange) -> tuple[_Text, _Text]:
        """The file at first and at last, without the edits of others in between."""
        if change.new is None:
            return self._read(change.first, change), _EMPTY
        first = self._read(change.first, change) if change.old else None
        last = first
        for number, rewrite in enumerate(change.rewrites):
            result = self._read(rewrite.after, change)
            if number == 0 and change.first.is_same(rewrite.before):
                last = result
            else:
                ours = last or self._read(change.first, change)
                last = self._merged(change.path, self._read(rewrite.before, change), ours, result)
        return first or _EMPTY, last or self._read(change.first, change)

    def _merged(self, path: Location, base: _Text, ours: _Text, theirs: _Text) -> _Text:
        if base == ours or base.text is None or ours.text is None or theirs.text is None:
            return theirs
        try:
            merged = merge(base.text, ours.text, theirs.text)
        except Collision:
            self.mixed[path] = None
            return theirs
        return theirs._replace(text=merged)

    def _read(self, content: Content, change: NetChange) -> _Text:
        if content.version and content.version.size == 0:
            return _EMPTY
        try:
            file = content.open()
        except NoPermission:
            return _UNREADABLE
        if file is None:
            return _MISSING
        with file:
            text = self._text_of(file, change.path)
            if text:
                return text
            # Reading a large file whole is worth it only to learn whether it has changed at all.
            return _Text(None, file.size, file_digest(file, whole=change.old == change.new))

    def _text_of(self, file: File, location: Location) -> _Text | None:
        if file.size > MAX_EDIT_BYTES:
            return None
        self._workspace.call.reserve(4 * file.size)
        try:
            reader = self._workspace.read_text(file, location)
            text = reader.to_utf8(b"".join(reader.blocks(first=reader.size)))
        except VolumeFault:
            raise
        except FileError:
            return None
        if reader.encoding.codec == "utf-8" and not reader.converted_from:
            return _Text(reader.encoding.bom + text)
        return _Text(text, file.size, file_digest(file, whole=True))


def _verb(change: NetChange) -> str:
    if change.old is None:
        return "added"
    if change.new is None:
        return "deleted"
    return "changed" if change.old == change.new else "moved"
