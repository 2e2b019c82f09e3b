"""A whole text file in memory, to be changed and stored again with every other byte as it was."""

from contextlib import suppress
from itertools import islice

from fsmcp.adapters.filesystem.errors import FileError, NotText, TooLarge
from fsmcp.adapters.filesystem.names import human_size
from fsmcp.adapters.filesystem.store.api import BLOCK_BYTES, File
from fsmcp.adapters.filesystem.text.diff import Diff, unified_diff
from fsmcp.adapters.filesystem.text.encoding import Encoding, declared, detect, encode, other_spellings
from fsmcp.adapters.filesystem.text.form import HEAD_BYTES, Form, form_of
from fsmcp.adapters.filesystem.text.media import binary_format
from fsmcp.adapters.filesystem.text.revision import MAX_EDIT_BYTES, Revision

MAX_SURVEYED_BYTES = 64 * BLOCK_BYTES


class EditableText:
    """A file's text as UTF-8, which remembers how to be stored as it was."""

    def __init__(self, file: File, path: str, encoding: str | None = None) -> None:
        refuse_document(path, file.read(0, 8))
        if file.size > MAX_EDIT_BYTES:
            raise TooLarge(
                f"{path} is {human_size(file.size)}, and files are edited up to {human_size(MAX_EDIT_BYTES)}. "
                "write_file can still append to it."
            )
        file.job.reserve(2 * file.size)
        data = file.read(0, file.size)
        self.path = path
        self.encoding = _encoding_of(data, path, encoding)
        self._spellings: dict[str, bytes] = {}
        self.revision = Revision(self._to_utf8(data[len(self.encoding.bom) :]))

    @property
    def changed(self) -> bool:
        return self.revision.content != self.revision.original

    def stored(self) -> bytes:
        content, codec = self.revision.content, self.encoding.codec
        return self.encoding.bom + (content if codec == "utf-8" else encode(content.decode(), codec, self._spellings))

    def diff(self, max_bytes: int) -> Diff:
        bom = self.encoding.bom if self.encoding.codec == "utf-8" else b""
        return unified_diff(self.revision, self.path, max_bytes, bom)

    def _to_utf8(self, data: bytes) -> bytes:
        codec = self.encoding.codec
        if codec == "utf-8":
            return data
        with suppress(UnicodeError):
            text = data.decode(codec)
            self._spellings = other_spellings(text, data, codec)
            if encode(text, codec, self._spellings) == data:
                return text.encode()
        raise FileError(
            f"{self.path} is not wholly valid {codec}, so editing it would alter other bytes. Pass its encoding to "
            "edit_file. 'latin-1' keeps every byte of any file."
        )


def form_of_file(file: File, encoding: str | None = None) -> Form | None:
    """Of a very large file, only the start is read."""
    blocks = islice(file.blocks(), MAX_SURVEYED_BYTES // BLOCK_BYTES)
    return form_of(blocks, encoding, is_whole=file.size <= MAX_SURVEYED_BYTES)


def form_for_append(file: File, path: str, text: str, encoding: str | None) -> Form:
    """The file's two ends decide it where they can, so that an append costs the same at any size."""
    size = HEAD_BYTES if text.isascii() else BLOCK_BYTES
    head = file.read(0, size)
    refuse_document(path, head)
    if file.size <= 2 * size:
        form = form_of_file(file, encoding)
    elif b"\0" in head:
        # UTF-16 and UTF-32 cannot be joined at the byte of a line end.
        form = form_of([head], encoding, is_whole=False)
    else:
        tail = file.read(file.size - size, size).partition(b"\n")[2].replace(b"\0", b"")
        ends = head[: head.rfind(b"\n") + 1] + tail
        lacks_line_end = "\n" in text and b"\n" not in head
        lacks_encoding = not (text.isascii() or encoding) and ends.isascii()
        if lacks_line_end or lacks_encoding:
            form = form_of_file(file, encoding)
        else:
            form = form_of([ends if b"\n" in head else head], encoding, is_whole=False)
    if form is None:
        raise _binary(path)
    return form


def refuse_document(path: str, head: bytes = b"") -> None:
    if form := binary_format(path, head):
        raise NotText(
            f"{path} is a {form} document, which can be read but not written as text. Write a text file such as "
            "Markdown or CSV, or send a whole document with encoding: 'base64'."
        )


def _encoding_of(data: bytes, path: str, name: str | None) -> Encoding:
    if encoding := declared(data, name):
        return encoding
    if b"\0" in data:
        raise _binary(path)
    return detect(data)


def _binary(path: str) -> NotText:
    return NotText(
        f"{path} is binary (it holds a NUL byte), so it was left alone. If it is text, pass its encoding. "
        "write_file takes bytes as base64."
    )
