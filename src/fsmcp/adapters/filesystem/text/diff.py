"""Unified diffs. One that fits its room is exact, and `patch` applies it. Any other is clipped, and only to read."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from fsmcp.adapters.filesystem.names import shown
from fsmcp.adapters.filesystem.text.align import Span, align, line_count, lines_back, lines_on, starts_line
from fsmcp.adapters.filesystem.text.clip import LONG_LINE_BYTES, differing_places, shortened
from fsmcp.adapters.filesystem.text.revision import Revision

MAX_DIFF_BYTES = 64 * 1024
CONTEXT_LINES = 3

_EMPTY_BLOB = "e69de29"


class Diff(NamedTuple):
    """A diff to show, and how many lines the change adds and removes. The counts are whole even if it is clipped."""

    text: str
    added: int
    removed: int
    clipped: bool


class _Line(NamedTuple):
    """One line of a hunk, as its place in one of the two texts."""

    sign: bytes
    start: int
    end: int
    change: Span | None = None
    """What to compare, to find the part of a long line that matters."""


def compare(old: bytes, new: bytes, old_path: str, new_path: str, max_bytes: int = MAX_DIFF_BYTES) -> Diff:
    """The diff of any two UTF-8 texts. Its text is empty if they are equal, or if there is no room for any of it."""
    return _diff(old, new, align(old, new), _header(old_path, new_path), max_bytes)


def unified_diff(revision: Revision, path: str, max_bytes: int = MAX_DIFF_BYTES, prefix: bytes = b"") -> Diff:
    """Compares only the places that edits touched.

    `prefix` is a byte order mark, which `patch` sees as part of the first line.
    """
    old, new = prefix + revision.original, prefix + revision.content
    changes = chain.from_iterable(align(old, new, span) for span in _changed_lines(old, new, revision, len(prefix)))
    return _diff(old, new, changes, _header(path, path), max_bytes)


def git_header(old_path: str | None, new_path: str | None, *, is_empty: bool) -> str:
    """The lines by which `patch` knows a move, and an empty file that is added or deleted."""
    old, new = (_quoted(path or old_path or new_path or "") for path in (old_path, new_path))
    lines = [f"diff --git {old} {new}"]
    if old != new:
        lines += f"rename from {old}", f"rename to {new}"
    elif not old_path:
        lines += ["new file mode 100644", f"index 0000000..{_EMPTY_BLOB}"][: 1 + is_empty]
    elif not new_path:
        lines += ["deleted file mode 100644", f"index {_EMPTY_BLOB}..0000000"][: 1 + is_empty]
    return "\n".join([*lines, ""])


def _quoted(path: str) -> str:
    return '"' + "".join(map(_escaped, path)) + '"' if " " in path or '"' in path or shown(path) != path else path


def _escaped(character: str) -> str:
    if character in '"\\' or shown(character) != character:
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))
    return character


def _header(old_path: str, new_path: str) -> bytes:
    return f"--- {_file_name(old_path)}\n+++ {_file_name(new_path)}\n".encode(errors="replace")


def _file_name(path: str) -> str:
    """As `patch` reads it: a tab ends a name with spaces, and odder names are quoted as in C."""
    if re.search(r'^[" ]| $', path) or shown(path) != path:
        return _quoted(path)
    return path + "\t" if " " in path else path


def _diff(old: bytes, new: bytes, changes: Iterable[Span], header: bytes, max_bytes: int) -> Diff:
    shown: list[Span] = []
    added = removed = 0
    for change in changes:
        # A line of a diff takes two bytes or more, so later changes could never be reached.
        if 2 * (added + removed) <= max(0, max_bytes):
            shown.append(change)
        removed += line_count(old, change.old_start, change.old_end)
        added += line_count(new, change.new_start, change.new_end)
    if not shown:
        return Diff("", 0, 0, clipped=False)
    rows, whole = _fitting(_rows(old, new, shown, max_bytes, shorten=False), max_bytes - len(header))
    if not whole:
        rows, _ = _fitting(_rows(old, new, shown, max_bytes, shorten=True), max_bytes - len(header))
        if rows and rows[-1].startswith(b"@@"):
            rows.pop()
    text = b"".join([header, *rows]).decode() if rows else ""
    return Diff(text, added, removed, clipped=not whole)


def _fitting(rows: Iterable[bytes], room: int) -> tuple[list[bytes], bool]:
    """The first rows that fit as valid UTF-8, and whether that is all of them."""
    taken: list[bytes] = []
    for row in rows:
        valid = row if row.isascii() else row.decode(errors="replace").encode()
        room -= len(valid)
        if room < 0:
            return taken, False
        taken.append(valid)
    return taken, True


def _rows(old: bytes, new: bytes, changes: list[Span], max_bytes: int, *, shorten: bool) -> Iterator[bytes]:
    counted_to = old_line = drift = 0
    places_in = cache(partial(differing_places, old, new))
    for hunk in _hunks(old, changes):
        first, last = hunk[0], hunk[-1]
        start, end = lines_back(old, first.old_start, CONTEXT_LINES), lines_on(old, last.old_end, CONTEXT_LINES)
        old_line, counted_to = old_line + old.count(b"\n", counted_to, start), start
        old_count = line_count(old, start, end)
        new_count = line_count(new, first.new_start - (first.old_start - start), last.new_end + (end - last.old_end))
        yield b"@@ -%b +%b @@\n" % (_range(old_line, old_count), _range(old_line + drift, new_count))
        drift += new_count - old_count
        for line in _hunk_lines(old, new, hunk, start, end):
            text = new if line.sign == b"+" else old
            if shorten and line.end - line.start > LONG_LINE_BYTES:
                places = places_in(line.change) if line.change else []
                bounds = [place[2:] if line.sign == b"+" else place[:2] for place in places]
                content = shortened(text, line.start, line.end, bounds)
            else:
                # What is longer than the whole room will not fit, and need not be copied to find that out.
                content = text[line.start : min(line.end, line.start + max_bytes)]
            yield line.sign + content + (b"" if content.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _range(lines_before: int, count: int) -> bytes:
    return b"%d,%d" % (lines_before + 1 if count else lines_before, count)


def _hunks(old: bytes, changes: list[Span]) -> Iterator[list[Span]]:
    hunk: list[Span] = []
    for change in changes:
        if hunk and lines_on(old, hunk[-1].old_end, 2 * CONTEXT_LINES) < change.old_start:
            yield hunk
            hunk = []
        hunk.append(change)
    yield hunk


def _hunk_lines(old: bytes, new: bytes, hunk: list[Span], start: int, end: int) -> Iterator[_Line]:
    for change in hunk:
        yield from (_Line(b" ", *bounds) for bounds in _line_bounds(old, start, change.old_start))
        if line_count(old, change.old_start, change.old_end) == line_count(new, change.new_start, change.new_end):
            yield from (_Line(b"-", pair.old_start, pair.old_end, pair) for pair in _pairs(old, new, change))
            yield from (_Line(b"+", pair.new_start, pair.new_end, pair) for pair in _pairs(old, new, change))
        else:
            yield from (_Line(b"-", *bounds, change) for bounds in _line_bounds(old, change.old_start, change.old_end))
            yield from (_Line(b"+", *bounds, change) for bounds in _line_bounds(new, change.new_start, change.new_end))
        start = change.old_end
    yield from (_Line(b" ", *bounds) for bounds in _line_bounds(old, start, end))


def _pairs(old: bytes, new: bytes, change: Span) -> Iterator[Span]:
    before = _line_bounds(old, change.old_start, change.old_end)
    after = _line_bounds(new, change.new_start, change.new_end)
    return (Span(*removed, *added) for removed, added in zip(before, after, strict=True))


def _line_bounds(text: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        line_end = lines_on(text, start, 1)
        yield start, line_end
        start = line_end


def _changed_lines(old: bytes, new: bytes, revision: Revision, offset: int) -> Iterator[Span]:
    """The revision's regions, widened to whole lines of both texts."""
    block: Span | None = None
    drift = 0
    for region in revision.regions:
        new_start, new_end = region.start + offset, region.end + offset
        old_start = new_start - drift
        old_end = old_start + region.old_length
        drift = new_end - old_end
        reach = block.old_end if block else 0
        if block and (old_start < reach or not starts_line(old, reach)):
            old_start, new_start = block.old_start, block.new_start
        else:
            if block:
                yield block
            old_start = max(reach, old.rfind(b"\n", reach, old_start) + 1)
            new_start = old_start + (block.new_end - reach if block else 0)
        if old_end < reach:
            old_end = reach
        elif not (starts_line(old, old_end) and starts_line(new, new_end)):
            old_end = lines_on(old, old_end, 1)
        block = Span(old_start, old_end, new_start, old_end + drift)
    if block:
        yield block
