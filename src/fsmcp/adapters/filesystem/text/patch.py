"""Joins the diffs of many files into one that `patch -p0` applies."""

from typing import NamedTuple

from fsmcp.adapters.filesystem.text.diff import Diff, compare, git_header

NO_FILE = "/dev/null"


class _Section(NamedTuple):
    """One file's part."""

    deletes: bool
    git_header: str
    diff: str


class Patch:
    """Takes files until it is full, and from then on only counts their lines."""

    def __init__(self, max_bytes: int) -> None:
        self.is_clipped = False
        self._room = max_bytes
        self._sections: list[_Section] = []
        self._needs_git_form = False

    @property
    def is_full(self) -> bool:
        return self._room <= 0

    def add(self, old: str | None, new: str | None, before: bytes, after: bytes) -> Diff:
        """`old` is None for a file that is added, and `new` for one that is deleted."""
        header = "" if self.is_full else git_header(old, new, is_empty=not (before or after))
        diff = compare(before, after, old or NO_FILE, new or NO_FILE, self._room - len(header))
        if before == after and old == new:
            return diff
        has_room = self._room > len(header)
        if diff.text or (has_room and before == after):
            self._sections.append(_Section(new is None, header, diff.text))
            # A plain diff cannot tell of a move, nor of an empty file.
            self._needs_git_form |= before == after or (old != new and None not in (old, new))
        self.is_clipped |= diff.clipped or not has_room
        self._room -= len(header.encode(errors="replace")) + len(diff.text.encode())
        return diff

    def text(self) -> str:
        # What is deleted goes first, since a folder may be made at its name.
        sections = sorted(self._sections, key=lambda section: not section.deletes)
        if self._needs_git_form:
            return "".join(section.git_header + section.diff for section in sections)
        return "".join(section.diff for section in sections)
