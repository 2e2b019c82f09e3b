"""A three-way merge of lines, which refuses where it would have to guess.

The changes of both sides are gathered into groups, parted by unchanged text that can be aligned in only one way. A
group that both sides touch is merged under the earliest and the latest alignment of each, and the results must agree.
"""

import heapq
from collections.abc import Iterator
from io import BytesIO
from itertools import product
from typing import NamedTuple

from rapidfuzz.distance import Indel

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.align import Span, align, line_count, lines_back, lines_on, numbered, starts_line

NEARBY_BYTES = 2048
SHORT_GAP_LINES = 16
CONTEXT_LINES = 32
MAX_CELLS = 10_000**2
"""Aligning takes a bit of memory for each pair of lines."""
MAX_NAMED = 10


class Collision(FileError):
    """Both sides changed the same lines. `lines` has the first and last line of each such place in `ours`."""

    def __init__(self, lines: list[tuple[int, int]]) -> None:
        self.lines = lines
        named = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in lines[:MAX_NAMED])
        more = f" and {len(lines) - MAX_NAMED:,} more places" if len(lines) > MAX_NAMED else ""
        noun = "line" if named.isdigit() else "lines"
        self.places = f"{noun} {named}{more}"
        super().__init__(f"The changes collide at {self.places}.")


class _Offsets(NamedTuple):
    """The same place in each of the three texts."""

    base: int
    ours: int
    theirs: int


class _Group(NamedTuple):
    """Changes that must be merged together. `ours` is what those of our side cover, if there are any."""

    start: _Offsets
    end: _Offsets
    ours: tuple[int, int] | None


class _Edit(NamedTuple):
    """Puts `lines` in place of the base's lines from `start` to `end`."""

    start: int
    end: int
    lines: list[bytes]


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """`base` with the changes of both sides. The texts are in UTF-8, or another encoding that extends ASCII."""
    if base == ours or ours == theirs:
        return theirs
    if base == theirs:
        return ours
    texts = (base, ours, theirs)
    if not any(b"\n" in text for text in texts) and any(b"\r" in text for text in texts):
        return merge(*(text.replace(b"\r", b"\n") for text in texts)).replace(b"\n", b"\r")
    if all(text and not text.endswith(b"\n") for text in texts):
        # Otherwise adding a line at the end would count as a change to the line before it.
        end = b"\r\n" if any(b"\r\n" in text for text in texts) else b"\n"
        return _merge([text + end for text in texts]).removesuffix(end)
    return _merge(list(texts))


def _merge(texts: list[bytes]) -> bytes:
    base, ours, _ = texts
    groups = list(_groups(texts))
    pieces, collisions, position = [], [], 0
    for number, group in enumerate(groups):
        following = groups[number + 1].start.base if number + 1 < len(groups) else len(base)
        merged = _merge_group(texts, group, position, following)
        if merged is not None:
            pieces += [base[position : group.start.base], merged]
        elif group.ours:
            collisions.append(group.ours)
        position = group.end.base
    if collisions:
        raise Collision(_line_ranges(ours, collisions))
    return b"".join([*pieces, base[position:]])


def _line_ranges(text: bytes, places: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Lines that are gone are named by the line that now stands there."""
    ranges, line, position = [], 1, 0
    total = max(1, line_count(text, 0, len(text)))
    for start, end in places:
        line, position = line + text.count(b"\n", position, start), start
        first = min(line, total)
        ranges.append((first, max(first, line + line_count(text, start, end) - 1)))
    return ranges


def _groups(texts: list[bytes]) -> Iterator[_Group]:
    group: _Group | None = None
    for following in _touching(texts):
        if group and _is_fixed(texts, group, following):
            yield group
            group = None
        group = _joined(group, following) if group else following
    if group:
        yield group


def _joined(first: _Group, second: _Group) -> _Group:
    if first.ours and second.ours:
        return _Group(first.start, second.end, (first.ours[0], second.ours[1]))
    return _Group(first.start, second.end, first.ours or second.ours)


def _touching(texts: list[bytes]) -> Iterator[_Group]:
    """Groups of changes with no unchanged line between them."""
    base, ours, theirs = texts
    changes: Iterator[tuple[Span, bool]] = heapq.merge(
        ((span, True) for span in align(base, ours)), ((span, False) for span in align(base, theirs))
    )
    group: _Group | None = None
    our_drift = their_drift = 0
    for span, is_ours in changes:
        if group and group.end.base < span.old_start:
            yield group
            group = None
        start = _Offsets(span.old_start, span.old_start + our_drift, span.old_start + their_drift)
        if is_ours:
            our_drift = span.new_end - span.old_end
        else:
            their_drift = span.new_end - span.old_end
        end = max(span.old_end, group.end.base if group else 0)
        covered = (span.new_start, span.new_end) if is_ours else None
        single = _Group(start, _Offsets(end, end + our_drift, end + their_drift), covered)
        group = _joined(group, single) if group else single
    if group:
        yield group


def _is_fixed(texts: list[bytes], before: _Group, after: _Group) -> bool:
    """Whether the unchanged text between two groups could stand for no other text nearby."""
    gap = texts[0][before.end.base : after.start.base]
    is_short = gap.count(b"\n") < SHORT_GAP_LINES
    # A change can slide by its own length. The bound keeps a group that grows from being searched again and again.
    longest = max(end - start for group in (before, after) for start, end in zip(group.start, group.end, strict=True))
    reach = NEARBY_BYTES + min(longest, SHORT_GAP_LINES * len(gap))
    nearby = [
        b"\n" + text[max(0, start - reach) : end + reach]
        for text, start, end in zip(texts, before.end, after.start, strict=True)
    ]
    marks = set(BytesIO(gap)) if is_short else {gap}
    return any(all(_occurs_once(b"\n" + mark, text) for text in nearby) for mark in marks)


def _occurs_once(mark: bytes, text: bytes) -> bool:
    return text.find(mark, text.find(mark) + 1) < 0


def _merge_group(texts: list[bytes], group: _Group, earliest: int, latest: int) -> bytes | None:
    """The base is unchanged from `earliest` up to the group, and from there to `latest`."""
    base, ours, theirs = (text[start:end] for text, start, end in zip(texts, group.start, group.end, strict=True))
    if base == ours or ours == theirs:
        return theirs
    if base == theirs:
        return ours
    # The lines around the group show where else its changes could lie.
    before = texts[0][max(earliest, lines_back(texts[0], group.start.base, CONTEXT_LINES)) : group.start.base]
    after = texts[0][group.end.base : min(latest, lines_on(texts[0], group.end.base, CONTEXT_LINES))]
    base, ours, theirs = (before + text + after for text in (base, ours, theirs))
    merged = _cut_and_extended(base, ours, theirs) if group.end.base + len(after) == len(texts[0]) else None
    if merged is None:
        merged = _agreed(base, ours, theirs)
    if merged is None or not merged.startswith(before) or not merged.endswith(after, len(before)):
        return None
    return merged[len(before) : len(merged) - len(after)]


def _cut_and_extended(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """One side took lines off the end and the other appended some. That reading wins, however alike the lines are."""
    shorter, longer = sorted((ours, theirs), key=len)
    is_cut = base.startswith(shorter) and starts_line(base, len(shorter))
    is_extended = longer.startswith(base) and starts_line(longer, len(base))
    return shorter + longer[len(base) :] if is_cut and is_extended else None


def _agreed(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    lines = BytesIO(base).readlines()
    readings = product(_readings(base, lines, ours), _readings(base, lines, theirs))
    results = [_apply(lines, our_edits, their_edits) for our_edits, their_edits in readings]
    # Two paragraphs that share a blank line overlap in one reading of the four, yet the outcome is in no doubt.
    if len(results) == 4 and results.count(None) == 1:
        results.remove(None)
    return results[0] if len(set(results)) == 1 else None


def _readings(base: bytes, old: list[bytes], side: bytes) -> list[list[_Edit]]:
    """One side's edits, with equal lines paired as early as they can be, and as late. Empty if that costs too much."""
    new = BytesIO(side).readlines()
    if len(old) * len(new) > MAX_CELLS:
        has_repeats = len(set(old)) < len(old) or len(set(new)) < len(new)
        return [] if has_repeats else [list(_aligned_edits(base, side))]
    first, second = numbered(old, new)
    early = _same_runs(first, second)
    backwards = _same_runs(first[::-1], second[::-1])
    late = [(len(old) - a - size, len(new) - b - size, size) for a, b, size in reversed(backwards)]
    return [list(_edits_between(runs, len(old), new)) for runs in (early, late)]


def _same_runs(old: list[int], new: list[int]) -> list[tuple[int, int, int]]:
    # Ends that differ keep rapidfuzz from pairing off the common start and end before it aligns.
    blocks = Indel.opcodes([-3, *old, -3], [-4, *new, -4]).as_matching_blocks()
    return [(block.a - 1, block.b - 1, block.size) for block in blocks if block.size]


def _edits_between(runs: list[tuple[int, int, int]], old_count: int, new: list[bytes]) -> Iterator[_Edit]:
    old_at = new_at = 0
    for a, b, size in [*runs, (old_count, len(new), 0)]:
        if old_at < a or new_at < b:
            yield _Edit(old_at, a, new[new_at:b])
        old_at, new_at = a + size, b + size


def _aligned_edits(base: bytes, side: bytes) -> Iterator[_Edit]:
    line = position = 0
    for span in align(base, side):
        start = line + line_count(base, position, span.old_start)
        line, position = start + line_count(base, span.old_start, span.old_end), span.old_end
        yield _Edit(start, line, BytesIO(side[span.new_start : span.new_end]).readlines())


def _apply(base: list[bytes], ours: list[_Edit], theirs: list[_Edit]) -> bytes | None:
    """None if the edits collide."""
    edits: list[_Edit] = []
    for edit in sorted(ours + theirs):
        if not edits or _are_apart(edits[-1], edit):
            edits.append(edit)
            continue
        both = _as_one(edits.pop(), edit)
        if both is None:
            return None
        edits.append(both)
    lines, position = [], 0
    for start, end, added in edits:
        lines += base[position:start] + added
        position = end
    lines += base[position:]
    # A last line with no line end would run into what the other side put after it.
    return b"".join(lines) if all(line.endswith(b"\n") for line in lines[:-1]) else None


def _are_apart(first: _Edit, second: _Edit) -> bool:
    if first.end != second.start:
        return first.end < second.start
    first_inserts, second_inserts = first.start == first.end, second.start == second.end
    # Lines inserted beside a replacement that has them too may be one insertion, made by both sides.
    if first_inserts:
        return not second_inserts and second.lines[: len(first.lines)] != first.lines
    return not second_inserts or first.lines[-len(second.lines) :] != second.lines


def _as_one(first: _Edit, second: _Edit) -> _Edit | None:
    """Two edits that overlap, if they do the same to each line that both touch."""
    if first == second:
        return first
    if first.start == first.end or second.start == second.end:
        return None
    end = max(first.end, second.end)
    if not first.lines and not second.lines:
        return _Edit(first.start, end, [])
    if any(len(edit.lines) != edit.end - edit.start for edit in (first, second)):
        return None
    shared = first.lines[second.start - first.start : second.end - first.start]
    if shared != second.lines[: len(shared)]:
        return None
    return _Edit(first.start, end, first.lines + second.lines[len(shared) :])
