"""Unified diffs that `patch` accepts. Only the places that edits touched are compared, so the cost is linear."""

from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from rapidfuzz.distance import Indel

from fsmcp.adapters.filesystem.text.revision import Revision

CONTEXT_LINES = 3
MAX_ALIGNED_LINES = 5000


class _Difference(NamedTuple):
    start: int
    """Of whole lines, in the original."""
    end: int
    added: bytes


def unified_diff(revision: Revision, path: str, max_bytes: int, prefix: bytes = b"") -> tuple[str, bool]:
    """The diff, and whether it is whole. One that is too long ends after the last hunk that fits.

    `prefix` is a byte order mark, which `patch` sees as part of the first line.
    """
    # A tab tells `patch` where a name with spaces ends.
    name = path + "\t" * (" " in path)
    parts = [f"--- {name}\n+++ {name}\n".encode()]
    room, whole = max_bytes - len(parts[0]), True
    for hunk in _hunks(revision, prefix, room):
        if not (whole := (room := room - len(hunk)) >= 0):
            break
        parts.append(hunk)
    return b"".join(parts).decode(errors="replace") if len(parts) > 1 else "", whole


def _hunks(revision: Revision, prefix: bytes, room: int) -> Iterator[bytes]:
    old, new = prefix + revision.original, prefix + revision.content
    body = bytearray()
    position = counted_to = old_line = drift = old_count = new_count = 0

    def add(sign: bytes, text: bytes) -> None:
        nonlocal old_count, new_count
        if text:
            lines = text.count(b"\n") + (not text.endswith(b"\n"))
            old_count, new_count = old_count + lines * (sign != b"+"), new_count + lines * (sign != b"-")
            body.extend(sign + text.removesuffix(b"\n").replace(b"\n", b"\n" + sign) + b"\n")
            body.extend(b"" if text.endswith(b"\n") else b"\\ No newline at end of file\n")

    def finish() -> bytes:
        nonlocal drift, old_count, new_count
        add(b" ", old[position : _lines_on(old, position, CONTEXT_LINES)])
        ranges = (old_line + bool(old_count), old_count, old_line + drift + bool(new_count), new_count)
        hunk = b"@@ -%d,%d +%d,%d @@\n%b" % (*ranges, bytes(body))
        drift, old_count, new_count = drift + new_count - old_count, 0, 0
        body.clear()
        return hunk

    for start, end, added in _differences(old, new, revision, len(prefix)):
        if body and (len(body) > room or _lines_on(old, position, 2 * CONTEXT_LINES) < start):
            yield finish()
        if not body:
            position = _lines_back(old, start, CONTEXT_LINES)
            old_line, counted_to = old_line + old.count(b"\n", counted_to, position), position
        add(b" ", old[position:start])
        add(b"-", old[start:end])
        add(b"+", added)
        position = end
    if body:
        yield finish()


def _differences(old: bytes, new: bytes, revision: Revision, offset: int) -> Iterator[_Difference]:
    for old_start, old_end, new_start, new_end in _changed_lines(old, new, revision, offset):
        removed, added = old[old_start:old_end], new[new_start:new_end]
        if removed == added:
            continue
        if not 2 < removed.count(b"\n") + added.count(b"\n") <= MAX_ALIGNED_LINES:
            yield _Difference(old_start, old_end, added)
            continue
        before, after = BytesIO(removed).readlines(), BytesIO(added).readlines()
        old_at = new_at = 0
        for same in Indel.opcodes(before, after).as_matching_blocks():
            length = sum(map(len, before[old_at : same.a]))
            if length or new_at < same.b:
                yield _Difference(old_start, old_start + length, b"".join(after[new_at : same.b]))
            old_at, new_at = same.a + same.size, same.b + same.size
            old_start += length + sum(map(len, before[same.a : old_at]))


def _changed_lines(old: bytes, new: bytes, revision: Revision, offset: int) -> Iterator[tuple[int, int, int, int]]:
    """The revision's regions, widened to whole lines of both texts."""
    block: tuple[int, int, int, int] | None = None
    drift = 0
    for region in revision.regions:
        new_start, new_end = region.start + offset, region.end + offset
        old_start = new_start - drift
        old_end = old_start + region.old_length
        drift = new_end - old_end
        reach = block[1] if block else 0
        if block and (old_start < reach or not _starts_line(old, reach)):
            old_start, new_start = block[0], block[2]
        else:
            if block:
                yield block
            old_start = max(reach, old.rfind(b"\n", reach, old_start) + 1)
            new_start = old_start + (block[3] - reach if block else 0)
        if old_end < reach:
            old_end = reach
        elif not (_starts_line(old, old_end) and _starts_line(new, new_end)):
            old_end = _lines_on(old, old_end, 1)
        block = old_start, old_end, new_start, old_end + drift
    if block:
        yield block


def _starts_line(text: bytes, position: int) -> bool:
    return position == 0 or text[position - 1] == ord("\n")


def _lines_on(text: bytes, position: int, count: int) -> int:
    for _ in range(count):
        position = text.find(b"\n", position) + 1 or len(text)
    return position


def _lines_back(text: bytes, position: int, count: int) -> int:
    for _ in range(count):
        position = text.rfind(b"\n", 0, max(0, position - 1)) + 1
    return position
