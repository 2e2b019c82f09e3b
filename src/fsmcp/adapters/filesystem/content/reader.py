"""Streams a file as text. Reading and searching both go through here, so they see the same thing."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from fsmcp.adapters.filesystem.errors import NotText
from fsmcp.adapters.filesystem.store.api import BLOCK_BYTES, Job
from fsmcp.adapters.filesystem.text.encoding import UTF8, Encoding, declared, detect
from fsmcp.adapters.filesystem.text.revision import line_break

HEAD_BYTES = 8192


class TextReader:
    """Lines are found in blocks of bytes before any decoding, which works for UTF-8 and all that is like ASCII.

    So an encoding that nobody declared is worked out only if a piece that is wanted turns out not to be UTF-8.
    """

    def __init__(
        self,
        read: Callable[[int, int], bytes],
        size: int,
        job: Job,
        path: str,
        encoding: str | None = None,
        *,
        head: bytes = b"",
    ) -> None:
        self.size = size
        self.job = job
        self.path = path
        self.converted_from: str | None = None
        self._read = read
        self.head = head or read(0, HEAD_BYTES)
        self.declared = declared(self.head, encoding)
        self._guess: Encoding | None = None
        self._lossy = False
        if not self.declared and b"\0" in self.head:
            raise NotText(
                f"{path} is binary (it holds a NUL byte). Use read_media_file, or extract_archive for an archive. "
                "If it is text, pass its encoding, such as 'utf-16-le' or 'utf-8'."
            )

    @property
    def encoding(self) -> Encoding:
        """As far as the pieces decoded so far show."""
        return self.declared or self._guess or UTF8

    @property
    def is_transcoded(self) -> bool:
        return bool(self.declared and self.declared.codec != "utf-8")

    @cached_property
    def line_break(self) -> bytes:
        return b"\n" if b"\n" in self.head else line_break(next(self.blocks(first=BLOCK_BYTES), b""))

    def blocks(self, offset: int = 0, *, first: int = 8 * HEAD_BYTES) -> Iterator[bytes]:
        """They start small, for callers that want only the first lines."""
        offset = max(offset, len(self.encoding.bom))
        decoder = codecs.getincrementaldecoder(self.encoding.codec)("replace") if self.is_transcoded else None
        length = first
        while block := self.head[offset:] if self.size <= HEAD_BYTES else self._read(offset, length):
            offset, length = offset + len(block), BLOCK_BYTES
            yield decoder.decode(block, offset >= self.size).encode(errors="replace") if decoder else block

    def decode(self, piece: bytes) -> str:
        """`piece` is whole characters from `blocks`."""
        try:
            text = piece.decode()
            if not (text.isascii() or self.declared):
                # A short range in another encoding can be valid UTF-8 by chance.
                codecs.utf_8_decode(self.head)
        except UnicodeDecodeError:
            if not self.declared and not self._guess:
                self._guess = self._guess_encoding(piece)
            text = piece.decode("utf-8" if self.declared else self.encoding.codec, "replace")
        if self.declared or self._guess:
            self._lossy |= "\ufffd" in text
        return text

    def decode_stream(self, pieces: Iterable[bytes]) -> Iterator[str]:
        """For pieces of `blocks` that may start and end inside a character."""
        errors = "replace" if self.declared else "strict"
        decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder("utf-8")(errors)
        for piece in pieces:
            try:
                text = decoder.decode(piece)
            except UnicodeDecodeError:
                piece = decoder.getstate()[0] + piece
                self._guess = detect(piece, is_whole=False)
                decoder = codecs.getincrementaldecoder(self._guess.codec)("replace")
                text = decoder.decode(piece)
            yield text

    def to_utf8(self, piece: bytes) -> bytes:
        return piece if piece.isascii() else self.decode(piece).encode()

    def notes(self) -> list[str]:
        notes = []
        if self.encoding.guessed:
            notes.append(
                f"{self.path} is not UTF-8, and was read as {self.encoding.codec}, a guess. To override, pass encoding."
            )
        if self._lossy:
            notes.append(f"Bytes that are not valid {self.encoding.codec} are shown as \ufffd.")
        return notes

    def _guess_encoding(self, piece: bytes) -> Encoding:
        # From the file's start where that will do, so that every range of a file is read alike.
        start = self._read(0, BLOCK_BYTES)
        if self.size <= BLOCK_BYTES:
            return detect(start)
        start = start[: start.rfind(b"\n") + 1]
        return detect(piece if start.isascii() else start)


class ConvertedReader(TextReader):
    """The text of a document, which is in memory."""

    def __init__(self, text: bytes, form: str, job: Job, path: str) -> None:
        super().__init__(lambda at, length: text[at : at + length], len(text), job, path, "utf-8")
        self.text = text
        self.converted_from = form

    def to_utf8(self, piece: bytes) -> bytes:
        return piece

    def notes(self) -> list[str]:
        return [f"{self.path} was converted from {self.converted_from}. Line numbers are those of this text."]
