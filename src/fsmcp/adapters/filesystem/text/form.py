"""How a text file is saved, so that new text can be saved in the same way."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from fsmcp.adapters.filesystem.text.encoding import UTF8, Encoding, Unwritable, declared, detect, encode

HEAD_BYTES = 8192
"""A NUL byte this early marks a binary file, as it does for reading."""
SAMPLE_BYTES = 1024 * 1024


class Form(NamedTuple):
    """What a file keeps when its text is replaced, and how many lines it has."""

    encoding: Encoding
    line_end: str | None
    """None if the file has no line end, or several kinds."""
    lines: int


def form_of(blocks: Iterable[bytes], encoding: str | None = None, *, is_whole: bool = True) -> Form | None:
    """None for a binary file. A byte order mark overrules `encoding`, which would leave the file in two encodings.

    Blocks that are not the whole file may end inside a character or a line end.
    """
    rest, head = iter(blocks), b""
    for block in rest:
        head += block
        if len(head) >= HEAD_BYTES:
            break
    known = declared(head, None) or declared(head, encoding)
    if not known and b"\0" in head[:HEAD_BYTES]:
        return None
    body: Iterable[bytes] = chain([head[len(known.bom) :] if known else head], rest)
    if known and known.codec != "utf-8":
        body = _as_utf8(body, known.codec)
    lines, sample = _LineCounter(), bytearray()
    for block in body:
        lines.feed(block)
        # ASCII says nothing about the encoding, so the sample starts with the first block that has more.
        if not known and len(sample) <= SAMPLE_BYTES and (sample or not block.isascii()):
            sample += block
    found = known or detect(bytes(sample), is_whole=is_whole and len(sample) <= SAMPLE_BYTES)
    return Form(found, lines.line_end(is_whole=is_whole), lines.count())


def in_form(text: str, form: Form) -> bytes:
    """`text` with the form's line ends and in its encoding, without the byte order mark: what to append."""
    if form.encoding.bom:
        text = text.removeprefix("\ufeff")
    if form.line_end:
        text = text.replace("\r\n", "\n").replace("\n", form.line_end)
    codec = form.encoding.codec
    data = encode(text, codec)
    # Some East Asian codecs quietly put a look-alike in place of a character that they lack.
    if codec != "utf-8" and data.decode(codec, "replace") != text:
        for character in dict.fromkeys(text):
            if character.encode(codec, "replace").decode(codec, "replace") != character:
                raise Unwritable(character, codec)
    return data


def whole_in_form(text: str, form: Form) -> tuple[bytes, Encoding]:
    """All the bytes of a file that is overwritten, and their encoding: UTF-8 if the form's cannot hold the text."""
    try:
        return form.encoding.bom + in_form(text, form), form.encoding
    except Unwritable:
        return in_form(text, form._replace(encoding=UTF8)), UTF8


def _as_utf8(blocks: Iterable[bytes], codec: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(codec)("replace")
    for block in blocks:
        yield decoder.decode(block).encode(errors="replace")
    yield decoder.decode(b"", final=True).encode(errors="replace")


class _LineCounter:
    """Counts line ends block by block. As in reading, a CR ends a line only in a file that has no LF."""

    def __init__(self) -> None:
        self._lf = self._crlf = self._cr = 0
        self._last = b""

    def feed(self, block: bytes) -> None:
        if self._last == b"\r" and block.startswith(b"\n"):
            self._crlf += 1
        self._lf += block.count(b"\n")
        if b"\r" in block:
            self._crlf += block.count(b"\r\n")
            self._cr += block.count(b"\r")
        self._last = block[-1:] or self._last

    def line_end(self, *, is_whole: bool) -> str | None:
        if not self._lf:
            undecided = 1 if self._last == b"\r" and not is_whole else 0
            return "\r" if self._cr > undecided else None
        if not self._crlf:
            return "\n"
        return "\r\n" if self._crlf == self._lf else None

    def count(self) -> int:
        ended, mark = (self._lf, b"\n") if self._lf else (self._cr, b"\r")
        return ended if self._last in (mark, b"") else ended + 1
