"""Shows the caller what a text has in place of a quote that was not found."""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Prefix

from fsmcp.adapters.filesystem.text.align import lines_back, lines_on
from fsmcp.adapters.filesystem.text.query import next_character

MAX_COMPARED_LINES = 500_000
COMPARED_BYTES = 1000
MAX_QUOTE_BYTES = 256 * 1024
PLACES_PER_PIECE = 100
SHOWN_LINES = 12
SHOWN_WIDTH = 200
MARGIN = 40


def near_miss(text: bytes, old: bytes) -> str:
    wanted = [line.strip() for line in old.split(b"\n", 200)[:200]]
    # The line to look for is the first that the file does not have, since that is where the two part.
    anchor = next((line for line in wanted if line not in text), max(wanted, key=len))
    position = _closest(text, anchor[:COMPARED_BYTES]) if anchor else None
    if position is None:
        return "Nothing in the file is close to it. Read the file again, and quote it exactly."
    start = text.rfind(b"\n", 0, position) + 1
    number = text.count(b"\n", 0, start) + 1
    excerpt, difference = _excerpt(text, start, position, anchor[:MAX_QUOTE_BYTES])
    above = min(wanted.index(anchor), SHOWN_LINES // 2, number - 1)
    rows, start = [], lines_back(text, start, above)
    for row in range(number - above, number - above + min(len(wanted), SHOWN_LINES)):
        if start < len(text):
            rows.append(f"{row}: {excerpt if row == number else _beginning(text, start)}")
        start = lines_on(text, start, 1)
    named = f", where {difference}" if difference else ""
    return f"The closest is at line {number}{named}. Quote it exactly:\n" + "\n".join(rows)


def first_difference(saved: str, quoted: str) -> str:
    """Names the first characters that differ, if one of them could be missed or mistaken. Otherwise it is empty."""
    at = Prefix.similarity(saved, quoted)
    found, given = saved[at : at + 1], quoted[at : at + 1]
    if not (found or given) or ((found + given).isascii() and (found + given).isprintable()):
        return ""
    return f"the file has {_name(found)} and oldText has {_name(given)}"


def _name(character: str) -> str:
    if not character:
        return "nothing"
    name = f"U+{ord(character):04X} {unicodedata.name(character, '')}"
    return f"{character!r} ({name.rstrip()})"


def _closest(text: bytes, quote: bytes) -> int | None:
    """About where the text most like `quote` starts: a whole line, or a part of one."""
    lines = text.split(b"\n", MAX_COMPARED_LINES)[:MAX_COMPARED_LINES]
    line = process.extractOne(quote[:SHOWN_WIDTH], lines, scorer=fuzz.ratio, processor=_compared, score_cutoff=30)
    best, score = None, 50.0
    if line:
        best = sum(map(len, islice(lines, line[2]))) + line[2] + len(line[0]) - len(line[0].lstrip())
        score = fuzz.ratio(quote, line[0].strip()[:COMPARED_BYTES])
    for start, end in _candidates(text, quote):
        candidate = fuzz.ratio(quote, text[start:end])
        if candidate > score:
            best, score = start, candidate
    return best


def _compared(line: bytes) -> bytes:
    return line.strip()[:SHOWN_WIDTH]


def _candidates(text: bytes, quote: bytes) -> Iterator[tuple[int, int]]:
    """Stretches of one line that have a half of the quote, or a smaller piece. A few mistakes leave one whole."""
    for parts in (2, 4, 8, 16):
        size = len(quote) // parts
        if size < 3:
            return
        for offset in range(0, size * parts, size):
            found = -1
            for _ in range(PLACES_PER_PIECE):
                found = text.find(quote[offset : offset + size], found + 1)
                if found < 0:
                    break
                start = max(0, found - offset)
                start = max(start, text.rfind(b"\n", start, found) + 1)
                yield start, _line_end(text, found, start + len(quote))


def _line_end(text: bytes, start: int, limit: int) -> int:
    end = text.find(b"\n", start, limit)
    return end if end >= 0 else next_character(text, min(limit, len(text)))


def _beginning(text: bytes, start: int) -> str:
    end = _line_end(text, start, start + SHOWN_WIDTH)
    return text[start:end].decode(errors="replace") + ("" if _ends_line(text, end) else "…")


def _ends_line(text: bytes, position: int) -> bool:
    return text[position : position + 1] in (b"\n", b"")


def _excerpt(text: bytes, line_start: int, position: int, quote: bytes) -> tuple[str, str]:
    """The part of the line that stands for the quote, and its first difference from it."""
    start = line_start if position - line_start < SHOWN_WIDTH else next_character(text, position - 2 * MARGIN)
    end = _line_end(text, position, position + len(quote) + 2 * MARGIN)
    saved, quoted = text[start:end].decode(errors="replace"), quote.decode(errors="replace")
    begin = len(text[start:position].decode(errors="ignore"))
    # The longest start of the quote that is there shows where the two part, unless it is so short that it is chance.
    shared = bisect_left(range(len(quoted)), True, key=lambda last: quoted[: last + 1] not in saved)
    if shared > 3 or shared > len(quoted) // 2:
        begin = saved.find(quoted[:shared])
        difference = first_difference(saved[begin:], quoted) if begin + shared < len(saved) else ""
    else:
        shared = 0
        tail = bisect_left(range(len(quoted)), True, key=lambda last: quoted[-last - 1 :] not in saved)
        finish = saved.rfind(quoted[len(quoted) - tail :]) + tail
        difference = first_difference(saved[:finish][::-1], quoted[::-1]) if len(quoted) > tail > 3 else ""
    first = 0 if shared < 2 * SHOWN_WIDTH else begin + shared - SHOWN_WIDTH
    last = begin + shared + SHOWN_WIDTH + MARGIN
    opening = "…" if first or start > line_start else ""
    closing = "…" if last < len(saved) or not _ends_line(text, end) else ""
    return opening + saved[first:last] + closing, difference if shared < len(quoted) else ""
