"""Which code page the names in a zip file are in. The format does not say: each computer writes its own."""

import re
import unicodedata
from contextlib import suppress
from itertools import pairwise

from fsmcp.adapters.filesystem.text.encoding import detect

SAMPLE_BYTES = 64 * 1024
# Windows writes names in these, and the detector knows none of them. The first is the format's default.
_DOS_LATIN = ("cp437", "cp850", "cp852", "cp857")
_KNOWN_TO_DETECTOR = ("cp932", "gb18030", "cp949", "big5hkscs", "cp866", "cp874")


def code_page_of(names: list[bytes]) -> str:
    """One codec that reads every name."""
    # Each folder counts once, however many files it holds.
    parts = dict.fromkeys(part for name in names for part in name.split(b"/") if not part.isascii())
    joined = b"\n".join(parts) + b"\n"
    guess = detect(joined[:SAMPLE_BYTES], is_whole=len(joined) <= SAMPLE_BYTES).codec
    # An accent here and there among ASCII letters is Latin, though each pair of bytes may be a Chinese character too.
    is_likely = guess == "utf-8" or (guess in _KNOWN_TO_DETECTOR and re.search(rb"[\x80-\xff]{2}", joined))
    oddness: dict[str, int] = {}
    for codec in (guess, *_DOS_LATIN) if is_likely else (*_DOS_LATIN, guess, *_KNOWN_TO_DETECTOR):
        with suppress(UnicodeDecodeError):
            text = joined.decode(codec)
            if codec == "utf-8":
                return codec
            oddness[codec] = _oddness(text[:SAMPLE_BYTES])
    return min(oddness, key=oddness.__getitem__)


def _oddness(text: str) -> int:
    """Counts what names seldom have, and text in the wrong code page has a lot of."""
    count = len(re.findall("[\xc0-\u024f]{3}", text))
    for before, after in pairwise("\n" + text):
        if before.isascii() and after.isascii():
            continue
        if not (after.isascii() or after.isalpha() or unicodedata.east_asian_width(after) in ("W", "F")):
            count += 2
        if before.islower() and after.isupper():
            count += 1
        if before.isalpha() and after.isalpha() and _script(before) != _script(after):
            count += 1
    return count


def _script(letter: str) -> str:
    return "wide" if unicodedata.east_asian_width(letter) == "W" else unicodedata.name(letter, "").partition(" ")[0]
