"""Cuts a text into the passages that ranked search finds."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from fsmcp.adapters.filesystem.content.reader import ConvertedReader, TextReader
from fsmcp.adapters.filesystem.search.texts import Text
from fsmcp.adapters.filesystem.store.api import BLOCK_BYTES
from fsmcp.adapters.filesystem.text.query import next_character

MAX_BLOCKS = 32
MAX_PLAIN_BYTES = MAX_BLOCKS * BLOCK_BYTES
"""Of a plain text file, so much is indexed."""
SHORT, USUAL, LONG = 200, 500, 1200
_MARKER = re.compile(rb"--- (?:Page|Slide|Sheet:) .* ---\n")
_BLANK = re.compile(rb"(?:[ \t\r]*\n)*")


class Passage(NamedTuple):
    """A stretch of a text, by byte offsets."""

    line: int
    start: int
    end: int


def utf8(reader: TextReader) -> bytes:
    """With the lines that `read_file` counts."""
    if isinstance(reader, ConvertedReader):
        data = reader.text
    else:
        reader.job.reserve(2 * min(reader.size, MAX_PLAIN_BYTES))
        data = b"".join(islice(reader.blocks(first=BLOCK_BYTES), MAX_BLOCKS))
        if reader.size > MAX_PLAIN_BYTES:
            data = data[: data.rfind(b"\n") + 1 or next_character(data, len(data) - 4)]
        data = reader.to_utf8(data)
    return data.replace(reader.line_break, b"\n")


def passages(text: Text, data: bytes) -> Iterator[Passage]:
    """None runs from one page, sheet or slide into the next."""
    markers = list(_markers(text, data))
    line, counted_to = 1, 0
    starts, stops = [0, *(end for _, end in markers)], [*(start for start, _ in markers), len(data)]
    for start, stop in zip(starts, stops, strict=True):
        while start < stop:
            blank = _BLANK.match(data, start, stop)
            start = blank.end() if blank else start
            end = _end(data, start, stop)
            line, counted_to = line + data.count(b"\n", counted_to, start), start
            if start < end:
                yield Passage(line, start, end)
            start = end


def _markers(text: Text, data: bytes) -> Iterator[tuple[int, int]]:
    if text.converted and text.converted.sections:
        for match in _MARKER.finditer(data):
            if data[match.start() - 1 : match.start()] in (b"", b"\n"):
                yield match.span()


def _end(data: bytes, start: int, stop: int) -> int:
    """At the end of a paragraph if one is near, or else of a sentence, a line or a word."""
    limit = min(stop, start + LONG)
    ends = (data.find(mark, start + SHORT, limit) for mark in (b"\n\n", b"\n\r\n", b"\n#"))
    paragraph = min((end for end in ends if end >= 0), default=-1)
    if paragraph >= 0:
        return paragraph + 1
    for mark in (b".\n", b"\n", b". ", "。".encode(), b" "):
        end = data.find(mark, start + USUAL, limit)
        if end >= 0 and (limit < stop or mark.endswith(b"\n")):
            return end + len(mark)
    return stop if limit == stop else next_character(data, limit)
