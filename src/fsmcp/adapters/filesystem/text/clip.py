"""Shortens the long lines of a diff, keeping what lies around each change."""

from fsmcp.adapters.filesystem.text.align import Span, common_head, common_tail
from fsmcp.adapters.filesystem.text.query import next_character

LONG_LINE_BYTES = 1000
MARGIN_BYTES = 80
SHOWN_BYTES = 400
PROBE_BYTES = 32
MAX_PLACES = 20


def differing_places(old: bytes, new: bytes, span: Span) -> list[Span]:
    """Roughly where two stretches differ, byte by byte. The last place takes in all that there is no room for."""
    tail = common_tail(old, new, span)
    old_at, old_end, new_at, new_end = span.old_start, span.old_end - tail, span.new_start, span.new_end - tail
    places = []
    for number in range(1, MAX_PLACES + 1):
        head = common_head(old, new, Span(old_at, old_end, new_at, new_end))
        rest = Span(old_at + head, old_end, new_at + head, new_end)
        place = _until_alike(old, new, rest) if number < MAX_PLACES else rest
        places.append(place)
        if place == rest:
            break
        old_at, new_at = place.old_end, place.new_end
    return places


def shortened(text: bytes, start: int, end: int, places: list[tuple[int, int]]) -> bytes:
    """The line from `start` to `end`. A long one keeps only what is near `places`, or else its beginning."""
    if end - start <= LONG_LINE_BYTES:
        return text[start:end]
    kept = []
    for first, last in places:
        if first < end and last >= start:
            first, last = max(start, first - MARGIN_BYTES), min(end, last + MARGIN_BYTES)
            kept += [(first, min(last, first + SHOWN_BYTES)), (max(first, last - 2 * MARGIN_BYTES), last)]
    pieces, position = [], start
    # The line's end is always kept, since it says whether a line break follows.
    for first, last in [*(kept or [(start, start + SHOWN_BYTES)]), (end - 2, end)]:
        first, last = next_character(text, first), next_character(text, last)
        if first - position > MARGIN_BYTES:
            pieces.append(f"[… {first - position:,} bytes …]".encode())
            position = first
        pieces.append(text[position:last])
        position = max(position, last)
    return b"".join(pieces)


def _until_alike(old: bytes, new: bytes, span: Span) -> Span:
    """The start of `span`, up to a piece that both sides have. It looks twice as far each time."""
    old_start, old_end, new_start, new_end = span
    reach = PROBE_BYTES
    while reach < max(old_end - old_start, new_end - new_start):
        old_at, new_at = old_start + reach, new_start + reach
        if old_at + PROBE_BYTES <= old_end:
            found = new.find(old[old_at : old_at + PROBE_BYTES], new_start, min(new_end, new_at + 2 * reach))
            if found >= 0:
                return _without_tail(old, new, Span(old_start, old_at, new_start, found))
        if new_at + PROBE_BYTES <= new_end:
            found = old.find(new[new_at : new_at + PROBE_BYTES], old_start, min(old_end, old_at + 2 * reach))
            if found >= 0:
                return _without_tail(old, new, Span(old_start, found, new_start, new_at))
        reach *= 2
    return span


def _without_tail(old: bytes, new: bytes, span: Span) -> Span:
    tail = common_tail(old, new, span)
    return Span(span.old_start, span.old_end - tail, span.new_start, span.new_end - tail)
