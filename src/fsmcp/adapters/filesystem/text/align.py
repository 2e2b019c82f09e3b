"""Finds the lines in which two texts differ, in near-linear time and with little memory.

A long text is first split at lines that both texts have exactly once. What lies between them is aligned a window at a
time. Only a text that fits one window is sure to get the shortest answer; every answer is a correct one.
"""

from bisect import bisect_left
from collections.abc import Iterator
from io import BytesIO
from itertools import accumulate, islice
from typing import NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

WINDOW_LINES = 4096
WINDOW_BYTES = 1024 * 1024
STEP_BYTES = 16 * 1024
MAX_ANCHORS = 16_384


class Span(NamedTuple):
    """A stretch of the old text and the one that stands for it in the new text, as byte offsets."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def align(old: bytes, new: bytes, within: Span | None = None) -> Iterator[Span]:
    """The runs of whole lines that differ, in order. `within` limits the search to those whole lines."""
    span = _trimmed(old, new, within or Span(0, len(old), 0, len(new)))
    pending: Span | None = None
    for part in _between_anchors(old, new, span):
        for change in _by_windows(old, new, part):
            if pending and pending.old_end == change.old_start:
                pending = Span(pending.old_start, change.old_end, pending.new_start, change.new_end)
                continue
            if pending:
                yield pending
            pending = change
    if pending:
        yield pending


def numbered(*texts: list[bytes]) -> list[list[int]]:
    """One number for each distinct line. Given the lines themselves, rapidfuzz would trust their hashes."""
    numbers: dict[bytes, int] = {}
    return [[numbers.setdefault(line, len(numbers)) for line in lines] for lines in texts]


def common_head(old: bytes, new: bytes, span: Span) -> int:
    """How many bytes the two stretches share at their start."""
    most = min(span.old_end - span.old_start, span.new_end - span.new_start)
    for done in range(0, most, STEP_BYTES):
        size, here, there = min(STEP_BYTES, most - done), span.old_start + done, span.new_start + done
        first, second = old[here : here + size], new[there : there + size]
        if first != second:
            return done + Prefix.similarity(first, second)
    return most


def common_tail(old: bytes, new: bytes, span: Span) -> int:
    most = min(span.old_end - span.old_start, span.new_end - span.new_start)
    for done in range(0, most, STEP_BYTES):
        size, here, there = min(STEP_BYTES, most - done), span.old_end - done, span.new_end - done
        first, second = old[here - size : here], new[there - size : there]
        if first != second:
            return done + Postfix.similarity(first, second)
    return most


def line_count(text: bytes, start: int, end: int) -> int:
    if start == end:
        return 0
    return text.count(b"\n", start, end - 1) + 1


def starts_line(text: bytes, position: int) -> bool:
    return position == 0 or text[position - 1] == ord("\n")


def lines_on(text: bytes, position: int, count: int) -> int:
    for _ in range(count):
        position = text.find(b"\n", position) + 1 or len(text)
    return position


def lines_back(text: bytes, position: int, count: int) -> int:
    for _ in range(count):
        position = text.rfind(b"\n", 0, max(0, position - 1)) + 1
    return position


def _trimmed(old: bytes, new: bytes, span: Span) -> Span:
    """Without the lines that both stretches start or end with."""
    old_start, old_end, new_start, new_end = span
    head = common_head(old, new, span)
    if head == old_end - old_start == new_end - new_start:
        return Span(old_end, old_end, new_end, new_end)
    head = max(0, old.rfind(b"\n", old_start, old_start + head) + 1 - old_start)
    old_start, new_start = old_start + head, new_start + head
    tail = common_tail(old, new, Span(old_start, old_end, new_start, new_end))
    if tail and not (starts_line(old, old_end - tail) and starts_line(new, new_end - tail)):
        tail = old_end - lines_on(old, old_end - tail, 1)
    return Span(old_start, old_end - tail, new_start, new_end - tail)


def _between_anchors(old: bytes, new: bytes, span: Span) -> Iterator[Span]:
    old_at, old_end, new_at, new_end = span
    fits = _fits_window(old, old_at, old_end) and _fits_window(new, new_at, new_end)
    if not fits and old_at < old_end and new_at < new_end:
        for old_anchor, new_anchor in _anchors(old, new, span):
            yield Span(old_at, old_anchor, new_at, new_anchor)
            old_at, new_at = old_anchor, new_anchor
    yield Span(old_at, old_end, new_at, new_end)


def _fits_window(text: bytes, start: int, end: int) -> bool:
    return end - start <= WINDOW_BYTES and line_count(text, start, end) <= WINDOW_LINES


def _anchors(old: bytes, new: bytes, span: Span) -> list[tuple[int, int]]:
    """Where some lines start that each text has once, and that both have in the same order."""
    step = max(256, (span.old_end - span.old_start) // MAX_ANCHORS)
    sample, start = set(), span.old_start
    while start < span.old_end:
        sample.add(old[start : lines_on(old, start, 1)])
        start = lines_on(old, start + step, 1)
    in_old = _single_places(old, span.old_start, span.old_end, sample)
    in_new = _single_places(new, span.new_start, span.new_end, set(in_old))
    return _longest_rising([(place, in_new[line]) for line, place in in_old.items() if line in in_new])


def _single_places(text: bytes, start: int, end: int, wanted: set[bytes]) -> dict[bytes, int]:
    """Where each wanted line starts, in order, if it occurs only once. Empties `wanted` of the others."""
    places: dict[bytes, int] = {}
    stream = BytesIO(text)
    stream.seek(start)
    for line in stream:
        if start >= end or not wanted:
            break
        if line in wanted:
            if line in places:
                del places[line]
                wanted.remove(line)
            else:
                places[line] = start
        start += len(line)
    return places


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs whose second numbers rise, by patience sorting."""
    tops: list[int] = []
    piles = []
    for _, place in pairs:
        pile = bisect_left(tops, place)
        tops[pile : pile + 1] = [place]
        piles.append(pile)
    chosen: list[tuple[int, int]] = []
    for pair, pile in zip(reversed(pairs), reversed(piles), strict=True):
        if pile == len(tops) - len(chosen) - 1:
            chosen.append(pair)
    return chosen[::-1]


def _by_windows(old: bytes, new: bytes, span: Span) -> Iterator[Span]:
    while True:
        old_at, old_end, new_at, new_end = span = _trimmed(old, new, span)
        if old_at == old_end and new_at == new_end:
            return
        if _is_plain_change(old, new, span):
            yield span
            return
        before, after = _window(old, old_at, old_end), _window(new, new_at, new_end)
        old_starts = list(accumulate(map(len, before), initial=old_at))
        new_starts = list(accumulate(map(len, after), initial=new_at))
        old_goes_on, new_goes_on = old_starts[-1] < old_end, new_starts[-1] < new_end
        # The last of these blocks is an empty one at the end of both windows.
        *blocks, last = Indel.opcodes(*numbered(before, after)).as_matching_blocks()
        same = [(block.a, block.b, block.size) for block in blocks]
        if not (old_goes_on or new_goes_on):
            same.append((last.a, last.b, 0))
        elif same:
            # Near a window's end, a line's true partner may lie just outside.
            same[1:] = [(a, b, size) for a, b, size in same[1:] if a < len(before) // 2 and b < len(after) // 2]
        else:
            same = [(last.a if old_goes_on else 0, last.b if new_goes_on else 0, 0)]
        for a, b, size in same:
            if old_at < old_starts[a] or new_at < new_starts[b]:
                yield Span(old_at, old_starts[a], new_at, new_starts[b])
            old_at, new_at = old_starts[a + size], new_starts[b + size]
        span = Span(old_at, old_end, new_at, new_end)


def _is_plain_change(old: bytes, new: bytes, span: Span) -> bool:
    """Whether a trimmed span has nothing to align: one side is empty, or both are one line."""
    if span.old_start == span.old_end or span.new_start == span.new_end:
        return True
    return lines_on(old, span.old_start, 1) == span.old_end and lines_on(new, span.new_start, 1) == span.new_end


def _window(text: bytes, start: int, end: int) -> list[bytes]:
    if end - start > WINDOW_BYTES:
        end = lines_on(text, start + WINDOW_BYTES, 1)
    return list(islice(BytesIO(text[start:end]), WINDOW_LINES))
