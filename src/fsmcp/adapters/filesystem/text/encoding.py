"""How a file's bytes stand for text."""

import codecs
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import chardetng_py

from fsmcp.adapters.filesystem.errors import FileError

MAX_NAME_LENGTH = 40


class Encoding(NamedTuple):
    """A file's codec, the byte order mark that it starts with, and whether the codec is only a guess."""

    codec: str
    bom: bytes = b""
    guessed: bool = False

    def __str__(self) -> str:
        return self.codec + (" with BOM" if self.bom else " (guessed)" if self.guessed else "")


class Unwritable(FileError):
    """The text has a character that the encoding lacks."""

    def __init__(self, character: str, codec: str) -> None:
        super().__init__(
            f"{character!r} cannot be written in {codec}, so nothing was changed. "
            "Use another character, or write the whole file again as UTF-8."
        )


UTF8 = Encoding("utf-8")

# UTF-32 comes first, since one of its marks starts with UTF-16's.
_MARKED = tuple(Encoding(c, "\ufeff".encode(c)) for c in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8"))
WIDE_MARKS = tuple(encoding.bom for encoding in _MARKED[:-1])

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


def detect(data: bytes, *, is_whole: bool = True) -> Encoding:
    """UTF-8 text is UTF-8. Anything else is the detector's guess. A sample may end inside a character."""
    with suppress(UnicodeDecodeError):
        codecs.utf_8_decode(data, "strict", is_whole)
        return UTF8
    detector = chardetng_py.EncodingDetector()
    detector.feed(data, last=is_whole)
    name = detector.guess(tld=None, allow_utf8=False)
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
        raise Unwritable(error.object[error.start], codec) from None
