"""A text as edits change it. It remembers where they fell, so that a diff never has to search for them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from fsmcp.adapters.filesystem.errors import TooLarge

MAX_EDIT_BYTES = 32 * 1024 * 1024
MAX_REPLACEMENTS = 250_000

Splice = tuple[int, int, bytes]
"""Start, end, and what goes between them."""


class Region(NamedTuple):
    """A stretch of the current text, and how long it was in the original."""

    start: int
    end: int
    old_length: int


def line_break(sample: bytes) -> bytes:
    """The byte that ends a line. Old Mac programs, Excel among them, end lines with CR alone."""
    return b"\r" if b"\n" not in sample and b"\r" in sample else b"\n"


class Revision:
    """A text, what it was at first, and the regions in which the two differ. All text here is UTF-8 bytes."""

    def __init__(self, original: bytes) -> None:
        self.original = self.content = original
        self.regions: list[Region] = []

    @cached_property
    def flat(self) -> bytes:
        """The content with every line end as `\\n`, which is what callers' text is matched against."""
        if b"\r" not in self.content:
            return self.content
        return self.content.replace(b"\r\n" if b"\n" in self.content else b"\r", b"\n")

    def replace(self, splices: Sequence[Splice]) -> None:
        """The splices are in order, in terms of `flat`. New lines end as the line that they replace does."""
        self.replace_exactly(splices if self.flat is self.content else list(self._unflatten(splices)))

    def replace_exactly(self, splices: Sequence[Splice]) -> None:
        content, pieces, position = memoryview(self.content), list[bytes | memoryview](), 0
        if len(content) + sum(len(text) - (end - start) for start, end, text in splices) > 2 * MAX_EDIT_BYTES:
            raise TooLarge(f"The result would be over {2 * MAX_EDIT_BYTES:,} bytes. Make a smaller change.")
        for start, end, text in splices:
            pieces += content[position:start], text
            position = end
        self.content = b"".join((*pieces, content[position:]))
        self.regions = _merge(self.regions, splices)
        vars(self).pop("flat", None)

    def _unflatten(self, splices: Sequence[Splice]) -> Iterator[Splice]:
        content, flat = self.content, self.flat
        if b"\n" not in content:
            yield from ((start, end, text.replace(b"\n", b"\r")) for start, end, text in splices)
            return
        flat_at = raw_at = 0
        next_break, last_break = -1, content.rfind(b"\n")

        def advance(to: int) -> int:
            # Each CRLF on the way puts the real position one further on, which may take in more of them.
            nonlocal flat_at, raw_at
            while flat_at < to:
                step = to - flat_at
                flat_at += step - content.count(b"\r\n", raw_at, raw_at + step + 1)
                raw_at += step
                if content[raw_at - 1 : raw_at + 1] == b"\r\n":
                    flat_at, raw_at = flat_at + 1, raw_at + 1
            return raw_at

        for splice in splices:
            start, end, text = _trimmed(flat, splice)
            start, end = advance(start), advance(end)
            if b"\n" in text:
                if next_break < start:
                    next_break = found if (found := content.find(b"\n", start)) >= 0 else len(content)
                if content.endswith(b"\r\n", 0, min(next_break, last_break) + 1):
                    text = text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
            yield start, end, text


def _trimmed(flat: bytes, splice: Splice) -> Splice:
    """Lines that an edit only quotes keep their own line ends."""
    start, end, text = splice
    old = flat[start:end]
    if b"\n" not in old:
        return splice
    head = Prefix.similarity(old, text)
    tail = Postfix.similarity(old[head:], text[head:])
    # A CRLF that the caller wrote stays whole.
    tail -= bool(tail) and text.endswith(b"\r\n", 0, len(text) - tail + 1)
    return start + head, end - tail, text[head : len(text) - tail]


def _merge(regions: list[Region], splices: Sequence[Splice]) -> list[Region]:
    # Each stretch is: start, end, how much longer it was in the original, and how much longer it now becomes.
    stretches = [(start, end, old_length - (end - start), 0) for start, end, old_length in regions]
    stretches += [(start, end, 0, len(text) - (end - start)) for start, end, text in splices]
    joined: list[tuple[int, int, int, int]] = []
    for start, end, was, grows in sorted(stretches):
        if joined and start <= joined[-1][1]:
            start, last_end, last_was, last_grows = joined.pop()
            end, was, grows = max(end, last_end), was + last_was, grows + last_grows
        joined.append((start, end, was, grows))
    merged, shift = [], 0
    for start, end, was, grows in joined:
        merged.append(Region(start + shift, end + shift + grows, end - start + was))
        shift += grows
    return merged


def check_count(count: int) -> None:
    if count > MAX_REPLACEMENTS:
        raise TooLarge(f"That is more than {MAX_REPLACEMENTS:,} replacements in one file. Match something longer.")
