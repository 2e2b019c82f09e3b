"""Characters that a caller types in place of others: straight quotes for curly ones, a hyphen for a dash, and so on."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

import stringzilla
from rapidfuzz.distance import Indel, Postfix, Prefix

from fsmcp.adapters.filesystem.text.align import numbered
from fsmcp.adapters.filesystem.text.query import next_character, spellings
from fsmcp.adapters.filesystem.text.revision import Splice

MAX_WORDS = 10_000
"""Of the part that an edit changes. Aligning takes a bit of memory for each pair of words."""
MAX_QUOTE_BYTES = 1024 * 1024
STEP_BYTES = 64 * 1024

_TYPED_FOR = {
    "'": "‘’‚‛′ʼ´‹›",
    '"': "“”„‟″«»",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    " ": "\xa0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "": "\xad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u2060\u2066\u2067\u2068\u2069\ufeff",
    "...": "…",
    "ff": "ﬀ",
    "fi": "ﬁ",
    "fl": "ﬂ",
    "ffi": "ﬃ",
    "ffl": "ﬄ",
}
_PLAIN = {character.encode(): typed.encode() for typed, characters in _TYPED_FOR.items() for character in characters}
_LOOKALIKE = re.compile(b"|".join(_PLAIN))
_WORD = re.compile(r"\w+|\.\.\.|.", re.DOTALL)


def plain(text: bytes) -> bytes:
    """`text` as it would be typed on a plain keyboard."""
    if not text.isascii():
        for lookalike, typed in _PLAIN.items():
            # Most are absent, and this finds that out many times faster than `replace` would.
            if stringzilla.contains(text, lookalike):
                text = text.replace(lookalike, typed)
    return text


def plain_quotes(old: bytes) -> list[bytes]:
    """What to look for in a plain text. Nothing for punctuation alone, where the very character is the point."""
    if len(old) > MAX_QUOTE_BYTES or not any(character.isalnum() for character in old.decode()):
        return []
    return [plain(form) for form in spellings(old.decode())]


def changes_at(text: bytes, start: int, quote: bytes, old: bytes, new: bytes) -> list[Splice] | None:
    """The splices that change only the words in which `old` and `new` differ, so that the rest stays as it is saved.

    `plain(text)` has `quote`, one of `plain_quotes(old)`, at `start`. None if the change cannot be placed for certain.
    """
    if plain(old) != quote:
        normal: Literal["NFC", "NFD"] = "NFC" if unicodedata.is_normalized("NFC", quote.decode()) else "NFD"
        old, new = (unicodedata.normalize(normal, part.decode()).encode() for part in (old, new))
    if plain(old) != quote:
        return None
    before, after = ([word.encode() for word in _WORD.findall(part.decode())] for part in (old, new))
    first, second = numbered(before, after)
    if max(len(first), len(second)) - Prefix.similarity(first, second) - Postfix.similarity(first, second) > MAX_WORDS:
        return None
    offsets = list(accumulate((len(plain(word)) for word in before), initial=start))
    places, splices = _Places(text, start), []
    old_at = new_at = 0
    if places.find(start, after_invisible=True) is None:
        return None
    for same in Indel.opcodes(first, second).as_matching_blocks():
        if old_at < same.a or new_at < same.b:
            begin = places.find(offsets[old_at], after_invisible=True)
            end = places.find(offsets[same.a], after_invisible=False)
            removes_invisible = not all(plain(word) for word in before[old_at : same.a])
            if begin is None or end is None or removes_invisible:
                return None
            splices.append((begin, end, b"".join(after[new_at : same.b])))
        old_at, new_at = same.a + same.size, same.b + same.size
    return splices if places.find(offsets[-1], after_invisible=False) is not None else None


def saved_at(text: bytes, start: int, length: int) -> bytes:
    """How that stretch of `plain(text)` is written in `text`."""
    places = _Places(text, start)
    begin = places.advance(start, after_invisible=True)
    return text[begin : places.advance(start + length, after_invisible=False)]


class _Places:
    """Turns rising offsets in `plain(text)` into offsets in `text`. They begin at `start`."""

    def __init__(self, text: bytes, start: int) -> None:
        position = self._drift = self._passed = 0
        # Whole steps are passed over at once, which is much faster than one character at a time.
        while position - self._drift + 2 * STEP_BYTES < start:
            step = text[position : next_character(text, position + STEP_BYTES)]
            position, self._drift = position + len(step), self._drift + len(step) - len(plain(step))
        self._matches: Iterator[re.Match[bytes]] = _LOOKALIKE.finditer(text, position)
        self._next = next(self._matches, None)

    def advance(self, offset: int, *, after_invisible: bool) -> int:
        while self._next:
            start, typed = self._next.start() - self._drift, _PLAIN[self._next[0]]
            if start > offset or (start == offset and (typed or not after_invisible)):
                break
            self._drift += len(self._next[0]) - len(typed)
            self._passed = start + len(typed)
            self._next = next(self._matches, None)
        return max(offset, self._passed) + self._drift

    def find(self, offset: int, *, after_invisible: bool) -> int | None:
        """None inside one character that is typed as several."""
        place = self.advance(offset, after_invisible=after_invisible)
        return place if self._passed <= offset else None
