"""How a file's bytes stand for text."""

import codecs
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import chardetng_py

from fsmcp.adapters.filesystem.errors import FileError

MAX_NAME_LENGTH = 40
GUESS_WORDS = 5000


class Encoding(NamedTuple):
    codec: str
    bom: bytes = b""
    guessed: bool = False

    def __str__(self) -> str:
        return self.codec + (" with BOM" if self.bom else " (guessed)" if self.guessed else "")


UTF8 = Encoding("utf-8")

# UTF-32 comes first, since one of its marks starts with UTF-16's.
_MARKED = tuple(Encoding(c, "\ufeff".encode(c)) for c in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8"))
WIDE_MARKS = tuple(encoding.bom for encoding in _MARKED[:-1])

# With the byte after each high one, which in East Asian encodings is part of the character.
_WORD_BEYOND_ASCII = re.compile(rb"(?:(?<![A-Za-z])[A-Za-z]*+)?(?:[\x80-\xff][0-~]?[A-Za-z]*+)++")
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
# The detector uses the web's names, which stand for these wider codecs.
_WEB_NAMES = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030", "Big5": "big5hkscs", "windows-874": "cp874"}


def codec_named(name: str) -> str:
    # Python remembers each name that it is asked for, however long.
    if len(name) <= MAX_NAME_LENGTH:
        with suppress(LookupError, ValueError):
            if (codec := codecs.lookup(name).name) not in _NOT_FOR_FILES and "a".encode(codec):
                return codec
    raise FileError(f"{name[:MAX_NAME_LENGTH]!r} is not a text encoding. Use one such as utf-8, utf-16 or cp1252.")


def declared(head: bytes, name: str | None) -> Encoding | None:
    """What the caller or a byte order mark says, if either does."""
    family = codec_named(name).removesuffix("-sig") if name else ""
    for encoding in _MARKED:
        if head.startswith(encoding.bom) and encoding.codec.startswith(family):
            return encoding
    return Encoding(f"{family}-le" if family in ("utf-16", "utf-32") else family) if family else None


def detect(data: bytes) -> Encoding:
    """UTF-8 text is UTF-8. Anything else is the detector's guess, from a sample."""
    with suppress(UnicodeDecodeError):
        if data.isascii() or data.decode():
            return UTF8
    # Each word once, or a column of prices would count as proof of some script. The hint favours cp1252 in a doubt.
    words = dict.fromkeys(word[0] for word in islice(_WORD_BEYOND_ASCII.finditer(data), GUESS_WORDS))
    name = chardetng_py.detect(b" ".join(words) + b" ", tld=b"uk")
    return Encoding(codec_named(_WEB_NAMES.get(name, name)), guessed=True)


def other_spellings(text: str, data: bytes, codec: str) -> dict[str, bytes]:
    """The characters that `data` spells in another way than `codec` would. Shift JIS has hundreds with two ways."""
    spellings: dict[str, bytes] = {}
    if text.encode(codec) != data:
        for line, stored in zip(text.split("\n"), data.split(b"\n"), strict=False):
            position = 0
            for character in line if line.encode(codec) != stored else ():
                usual = character.encode(codec)
                if not stored.startswith(usual, position):
                    spellings[character] = stored[position : position + len(usual)]
                position += len(usual)
    return spellings


def encode(text: str, codec: str, spellings: Mapping[str, bytes] | None = None) -> bytes:
    try:
        if not spellings:
            return text.encode(codec)
        pieces = re.split(f"([{re.escape(''.join(spellings))}])", text)
        return b"".join(spellings.get(piece) or piece.encode(codec) for piece in pieces)
    except UnicodeEncodeError as error:
        raise FileError(
            f"{error.object[error.start]!r} cannot be written in {codec}, so nothing was changed. "
            "Use another character, or write the whole file again as UTF-8."
        ) from None
