"""Finds the matching lines of one file, in bounded memory however large the file or its lines are."""

from collections.abc import Iterator
from typing import NamedTuple

import stringzilla

from fsmcp.adapters.filesystem.content.reader import ConvertedReader, TextReader
from fsmcp.adapters.filesystem.store.api import BLOCK_BYTES
from fsmcp.adapters.filesystem.text.query import Query, next_character

OVERLAP_BYTES = 64 * 1024
"""A line of over a megabyte is searched in pieces that overlap by this much, which a match must fit in."""
SHOWN_BEFORE = 100
SHOWN_WIDTH = 300


class Line(NamedTuple):
    """One line of a result: a match, or context."""

    number: int
    text: str
    matches: bool


class _Chunk(NamedTuple):
    """As much of a file as is searched at once."""

    data: bytes
    continues: bool
    """It starts inside a long line."""
    unfinished: bool


def matching_lines(reader: TextReader, query: Query, context: int = 0) -> Iterator[Line]:
    number, told, tell_until = 1, 0, 0
    previous = b""
    for raw, continues, unfinished in _chunks(reader):
        first_number = number
        if tell_until >= number or query.needles.allow(raw):
            data = _flat(reader, raw)
            # A cut edge is kept in view but out of reach, so that `^` and `$` do not match there.
            start = next_character(data, 1) if continues else 0
            stop = len(data) - (unfinished or data.endswith(b"\n"))
            position = 0
            while True:
                span = query.find(data, max(position, start), stop) if position <= stop else None
                line_start = max(position, data.rfind(b"\n", position, span[0]) + 1) if span else len(data)
                while position < line_start and number <= tell_until:
                    end = _line_end(data, position)
                    if number > told:
                        yield Line(told := number, _clipped(data, position, end, position), False)
                    position, number = end + 1, number + 1
                if span is None:
                    break
                number += data.count(b"\n", position, line_start)
                if (wanted := min(context, number - told - 1)) > 0:
                    yield from _lines_before(reader, previous, data, line_start, number, wanted)
                if number > told or tell_until < number + context:
                    # A phrase that wraps is shown whole, under the number of its first line.
                    text = _clipped(data, line_start, _line_end(data, span[1]), span[0])
                    told = number
                    yield Line(number, text.replace("\n", " "), True)
                position, tell_until, number = _line_end(data, span[0]) + 1, number + context, number + 1
        number, previous = first_number + stringzilla.count(raw, b"\n"), b"" if unfinished else raw


class Count(NamedTuple):
    """How often a query matches in one file."""

    matches: int
    lines: int


def count_matches(reader: TextReader, query: Query) -> Iterator[Count]:
    """One count, or none for a file with no match."""
    matches = lines = 0
    is_line_counted = False
    for raw, continues, unfinished in _chunks(reader):
        is_line_counted &= continues
        if not query.needles.allow(raw):
            is_line_counted &= unfinished
            continue
        data = _flat(reader, raw)
        line_end = _line_end(data, 0) if is_line_counted else -1
        for start, end, _ in query.replacements(data, []):
            # Where pieces of a long line overlap, a match belongs to the one in which it is not cut.
            if (continues and end <= OVERLAP_BYTES - 8) or (unfinished and end > len(data) - 4):
                continue
            matches += 1
            if start > line_end:
                lines, line_end = lines + 1, _line_end(data, start)
        is_line_counted = unfinished and line_end >= 0
    if matches:
        yield Count(matches, lines)


def _chunks(reader: TextReader) -> Iterator[_Chunk]:
    """Whole lines, where lines are of a sane length."""
    if isinstance(reader, ConvertedReader) and reader.converted_from != "gzip":
        # In one piece, since a phrase may run from any line into the next.
        yield _Chunk(reader.text, False, False)
        return
    carry, continues = b"", False
    for block in reader.blocks(first=BLOCK_BYTES):
        if reader.line_break != b"\n":
            block = block.replace(b"\r", b"\n")
        if end := block.rfind(b"\n") + 1:
            yield _Chunk(b"".join((carry, memoryview(block)[:end])), continues, False)
            carry, continues = block[end:], False
        elif len(carry := carry + block) > BLOCK_BYTES:
            yield _Chunk(carry[: next_character(carry, len(carry) - 4)], continues, True)
            carry, continues = carry[next_character(carry, len(carry) - OVERLAP_BYTES) :], True
    if carry:
        yield _Chunk(carry, continues, False)


def _flat(reader: TextReader, raw: bytes) -> bytes:
    data = reader.to_utf8(raw)
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def _line_end(data: bytes, position: int) -> int:
    end = data.find(b"\n", position)
    return end if end >= 0 else len(data)


def _lines_before(reader: TextReader, previous: bytes, data: bytes, end: int, number: int, count: int) -> list[Line]:
    lines: list[Line] = []
    while len(lines) < count and (end or previous):
        if not end:
            data, previous = _flat(reader, previous), b""
            end = len(data)
        start = data.rfind(b"\n", 0, end - 1) + 1
        lines.append(Line(number - len(lines) - 1, _clipped(data, start, end - 1, start), False))
        end = start
    return lines[::-1]


def _clipped(data: bytes, start: int, end: int, focus: int) -> str:
    # Four bytes to a character at most, so this much is enough on either side.
    before = data[max(start, focus - 4 * SHOWN_WIDTH - 4) : focus].decode(errors="ignore")
    after = data[focus : min(end, focus + 4 * SHOWN_WIDTH + 4)].decode(errors="ignore")
    if len(before) + len(after) <= SHOWN_WIDTH:
        return before + after
    kept = before[-SHOWN_BEFORE:]
    room = SHOWN_WIDTH - len(kept)
    return "…" * (len(kept) < len(before)) + kept + after[:room] + "…" * (len(after) > room)
