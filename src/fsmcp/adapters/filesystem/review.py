"""Shows the net effect of changes: a line for each file, and then one diff that `patch -p0` applies."""

from collections import Counter
from typing import NamedTuple

from fsmcp.adapters.filesystem.errors import FileError, NotText, VolumeFault
from fsmcp.adapters.filesystem.history.net import Content, NetChange
from fsmcp.adapters.filesystem.names import Location, counted, human_size, show, some
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.versions import file_digest
from fsmcp.adapters.filesystem.text.diff import MAX_DIFF_BYTES, compare, git_header
from fsmcp.adapters.filesystem.text.merge import Collision, merge
from fsmcp.adapters.filesystem.text.revision import MAX_EDIT_BYTES
from fsmcp.adapters.filesystem.workspace import Workspace

MAX_LINES = 2000
NOTHING = "/dev/null"


class Review(NamedTuple):
    """What to show."""

    totals: str
    text: str
    notes: list[str]


class _Text(NamedTuple):
    """One version of a file, as it is compared."""

    text: bytes | None
    """None if it has none that can be shown."""
    digest: str = ""
    """Of its bytes, where the text does not stand for them. Empty if the version is no longer to be had."""
    size: int = 0
    is_converted: bool = False

    @property
    def is_missing(self) -> bool:
        return self.text is None and not self.digest


_EMPTY = _Text(b"")


def describe(workspace: Workspace, changes: list[NetChange], *, with_diff: bool = True) -> Review:
    reviewer = _Reviewer(workspace, changes, with_diff)
    for change in changes:
        workspace.call.checkpoint()
        reviewer.add(change)
    return reviewer.finish()


class _Reviewer:
    """Compares one file at a time. Once the diff is full it goes on counting."""

    def __init__(self, workspace: Workspace, changes: list[NetChange], with_diff: bool) -> None:
        self._workspace = workspace
        self._room = min(MAX_DIFF_BYTES, int(workspace.settings.max_read_bytes)) if with_diff else 0
        self._with_diff = with_diff
        files = [change for change in changes if change.kind is Kind.FILE]
        self._by_old = {change.old: change for change in files if change.old}
        self._by_new = {change.new: change for change in files if change.new}
        self._verbs: Counter[str] = Counter()
        self._lines: list[str] = []
        self._sections: list[tuple[bool, str, str]] = []
        """Whether it deletes, its header in git's form, and its diff."""
        self._added = self._removed = 0
        self._is_clipped = self._needs_git_form = False
        self._mixed: list[Location] = []
        self._converted: list[Location] = []

    def add(self, change: NetChange) -> None:
        old, new = change.old, change.new
        verb = "added" if not old else "deleted" if not new else "changed" if old == new else "moved"
        remark = "" if change.kind is Kind.FILE else "folder" if change.kind is Kind.FOLDER else str(change.kind)
        if change.kind is Kind.FILE and (verb != "moved" or change.steps):
            before, after = self._versions(change)
            if verb == "changed" and before == after and not before.is_missing:
                return
            remark = self._count(change, before, after)
        elif change.kind is Kind.FILE:
            self._add_move(change, None, None)
        self._verbs[verb] += 1
        name = f"{show(old or ())} -> {show(new or ())}" if verb == "moved" else show(change.path)
        self._lines.append(f"{verb}  {name}  ({remark})" if remark else f"{verb}  {name}")

    def _versions(self, change: NetChange) -> tuple[_Text, _Text]:
        steps, path = change.steps, change.path
        if not change.old and len(steps) == 1 and steps[0].follows_first:
            return _EMPTY, self._read(steps[0].after, path)
        first = last = self._read(change.first, change.old or path)
        for number, step in enumerate(steps if change.new else ()):
            result = self._read(step.after, path)
            base = last if not number and step.follows_first else self._read(step.before, path)
            last = result if base == last else self._merged(path, base, last, result)
        return first if change.old else _EMPTY, last if change.new else _EMPTY

    def _merged(self, path: Location, base: _Text, ours: _Text, theirs: _Text) -> _Text:
        """Another's edit lies between two of these, and is left out."""
        try:
            if base.text is not None and ours.text is not None and theirs.text is not None:
                return theirs._replace(text=merge(base.text, ours.text, theirs.text))
        except Collision:
            self._mixed.append(path)
        return theirs

    def _read(self, content: Content, location: Location) -> _Text:
        file = content()
        if file is None:
            return _Text(None)
        with file:
            try:
                if file.size <= MAX_EDIT_BYTES:
                    self._workspace.call.reserve(4 * file.size)
                    reader = self._workspace.read_text(file, location)
                    text = reader.to_utf8(b"".join(reader.blocks(first=reader.size)))
                    if reader.encoding.codec == "utf-8" and not reader.converted_from:
                        return _Text(reader.encoding.bom + text)
                    return _Text(text, file_digest(file, whole=True), file.size, is_converted=True)
            except VolumeFault:
                raise
            except (NotText, FileError):
                pass
            return _Text(None, file_digest(file, whole=True), file.size)

    def _count(self, change: NetChange, before: _Text, after: _Text) -> str:
        if before.is_missing or after.is_missing:
            return "its content is no longer kept"
        if before.text is None or after.text is None:
            return f"not compared as text, {human_size(after.size if change.new else before.size)}"
        if before.is_converted or after.is_converted:
            self._converted.append(change.path)
        if change.old and change.new and change.old != change.new:
            added, removed = self._add_move(change, before.text, after.text)
        elif change.path in self._by_old and change.path in self._by_new and change.old != change.new:
            # Part of a move onto or off this path, which shows it.
            diff = compare(before.text, after.text, "", "", 0)
            added, removed = diff.added, diff.removed
        else:
            added, removed = self._add_section(change.old, change.new, before.text, after.text)
        self._added, self._removed = self._added + added, self._removed + removed
        return f"+{added:,} -{removed:,}" if added or removed or before == after else "same text, other bytes"

    def _add_move(self, change: NetChange, before: bytes | None, after: bytes | None) -> tuple[int, int]:
        """`patch` renames only onto a free name, and away from one that stays free. Other moves go path by path."""
        assert change.old
        assert change.new
        earlier, successor = self._by_old.get(change.new), self._by_new.get(change.old)
        if not (earlier or successor):
            return self._add_section(change.old, change.new, before or b"", after or b"")
        counts = compare(before or b"", after or b"", "", "", 0)
        if self._room > 0:
            self._add_path(change.new, earlier, change)
            if not (successor and successor.old):
                self._add_path(change.old, change, successor)
        self._is_clipped |= self._room <= 0
        return counts.added, counts.removed

    def _add_path(self, path: Location, leaving: NetChange | None, arriving: NetChange | None) -> None:
        before = self._versions(leaving)[0].text if leaving else b""
        after = self._versions(arriving)[1].text if arriving else b""
        if before is not None and after is not None:
            self._add_section(path if leaving else None, path if arriving else None, before, after)

    def _add_section(self, old: Location | None, new: Location | None, before: bytes, after: bytes) -> tuple[int, int]:
        names = [show(path) if path else None for path in (old, new)]
        header = git_header(*names, is_empty=not (before or after)) if self._room > 0 else ""
        diff = compare(before, after, names[0] or NOTHING, names[1] or NOTHING, self._room - len(header))
        is_bare = not diff.text and not diff.clipped and old != new
        if self._room > len(header) and (diff.text or is_bare):
            self._sections.append((new is None, header, diff.text))
            self._needs_git_form |= is_bare or bool(old and new and old != new)
        self._is_clipped |= diff.clipped or (is_bare and self._room <= len(header))
        if diff.text or diff.clipped or is_bare:
            self._room -= len(header) + len(diff.text.encode())
        return diff.added, diff.removed

    def finish(self) -> Review:
        verbs = ", ".join(
            f"{self._verbs[verb]:,} {verb}" for verb in ("added", "changed", "moved", "deleted") if self._verbs[verb]
        )
        totals = f"{verbs}; {counted(self._added, 'line')} added and {self._removed:,} removed" if verbs else "nothing"
        # What is deleted goes first, since a folder may be made at its name.
        sections = sorted(self._sections, key=lambda section: not section[0])
        diff = "".join(header + text if self._needs_git_form else text for _, header, text in sections)
        notes = []
        if len(self._lines) > MAX_LINES:
            notes.append(f"The list is cut at {MAX_LINES:,} of {len(self._lines):,} paths. For the rest, pass a path.")
        if self._is_clipped and self._with_diff:
            notes.append("The diff is clipped, so patch cannot apply it. The counts are whole. For more, pass a path.")
        if self._converted and diff:
            notes.append(f"Compared as the text that read_file gives, not as bytes: {some(self._converted)}.")
        if self._mixed:
            notes.append(f"Others edited the same lines in between, and their edits show too: {some(self._mixed)}.")
        listing = "\n".join(self._lines[:MAX_LINES])
        return Review(totals, f"{listing}\n\n{diff}" if diff else listing, notes)
