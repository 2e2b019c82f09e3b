"""The characters of a DOC file, and their properties. The offsets are those of Microsoft's [MS-DOC]."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

STORIES = ("main", "footnotes", "headers", "macros", "comments", "endnotes", "boxes", "header boxes")

_NARROW = 0x40000000
_FIELDS_START = 0x9A
_CHARACTER_PAGES, _FONTS, _PIECES = 12, 15, 33
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, 0, 3)


class _Piece(NamedTuple):
    """A stretch of the text that is stored in one place, with one or two bytes a character."""

    start: int
    end: int
    offset: int
    width: int
    changes: int


class DocText:
    """The text of all stories as one string, in which a character's index is its position in the file's own terms."""

    def __init__(self, main: bytes, table: bytes) -> None:
        self._main, self._table = main, table
        data, position = self._field(_PIECES), 0
        while data[position] == 1:
            position += 3 + struct.unpack_from("<H", data, position + 1)[0]
        self._prefix = data[:position]
        count = (struct.unpack_from("<I", data, position + 1)[0] - 4) // 12
        limits = struct.unpack_from(f"<{count + 1}I", data, position + 5)
        places = struct.iter_unpack("<2xIH", data[position + 9 + 4 * count :][: 8 * count])
        self._pieces = []
        for (start, end), (place, changes) in zip(pairwise(limits), places, strict=True):
            offset, width = ((place ^ _NARROW) // 2, 1) if place & _NARROW else (place, 2)
            self._pieces.append(_Piece(start, end, offset, width, changes))
        self.text = "".join(map(self._piece_text, self._pieces))

    def story(self, name: str) -> range:
        lengths = struct.unpack_from("<8i", self._main, 0x4C)
        start = sum(lengths[: STORIES.index(name)])
        return range(start, start + lengths[STORIES.index(name)])

    def fonts(self) -> list[str]:
        data, position, names = self._field(_FONTS), 4, []
        while position < len(data):
            entry = data[position + 1 : position + 1 + data[position]]
            names.append(entry[39:].decode("utf-16-le", "replace").partition("\0")[0])
            position += 1 + data[position]
        return names

    def runs(self) -> Iterator[tuple[int, int, dict[int, bytes]]]:
        """Each stretch that has properties of its own, with their values by code."""
        stored = sorted(self._stored_runs(), key=lambda run: run[0])
        starts = [run[0] for run in stored]
        for piece in self._pieces:
            limit = piece.offset + (piece.end - piece.start) * piece.width
            for first, last, properties in stored[max(0, bisect_right(starts, piece.offset) - 1) :]:
                if first >= limit:
                    break
                start, end = ((place - piece.offset) // piece.width for place in (first, min(last, limit)))
                if end > max(0, start):
                    yield piece.start + max(0, start), piece.start + end, properties

    def overwritten(self, changes: dict[int, str]) -> tuple[bytes, bytes]:
        """Both streams, with each text of `changes` in the place of as many characters from its position on."""
        main, starts, pieces = bytearray(self._main), sorted(changes), []
        for piece in self._pieces:
            position = piece.start
            for start in starts[max(0, bisect_right(starts, piece.start) - 1) : bisect_right(starts, piece.end - 1)]:
                first, last = max(start, position), min(start + len(changes[start]), piece.end)
                if first < last:
                    pieces.append(_part(piece, position, first))
                    pieces.append(_Piece(first, last, len(main), 2, 0))
                    main += changes[start][first - start : last - start].encode("utf-16-le")
                    position = last
            pieces.append(_part(piece, position, piece.end))
        pieces = [piece for piece in pieces if piece.start < piece.end]
        data = struct.pack(f"<{len(pieces) + 1}I", *(piece.start for piece in pieces), pieces[-1].end)
        for piece in pieces:
            data += struct.pack(
                "<2xIH", piece.offset * 2 | _NARROW if piece.width == 1 else piece.offset, piece.changes
            )
        data = self._prefix + struct.pack("<BI", 2, len(data)) + data
        struct.pack_into("<II", main, _FIELDS_START + 8 * _PIECES, len(self._table), len(data))
        return bytes(main), self._table + data

    def _field(self, index: int) -> bytes:
        start, size = struct.unpack_from("<II", self._main, _FIELDS_START + 8 * index)
        return self._table[start : start + size]

    def _piece_text(self, piece: _Piece) -> str:
        data = self._main[piece.offset : piece.offset + (piece.end - piece.start) * piece.width]
        if piece.width == 1:
            return data.decode("cp1252", "replace")
        # Not decoded, which would make one character of a pair that counts as two positions.
        return "".join(map(chr, struct.unpack(f"<{len(data) // 2}H", data)))

    def _stored_runs(self) -> Iterator[tuple[int, int, dict[int, bytes]]]:
        index = self._field(_CHARACTER_PAGES)
        for (number,) in struct.iter_unpack("<I", index[len(index) // 2 + 2 :]):
            offset = (number & 0x3FFFFF) * 512
            page = self._main[offset : offset + 512]
            count = page[511]
            limits = struct.unpack_from(f"<{count + 1}I", page)
            for (start, end), place in zip(pairwise(limits), page[4 * count + 4 :], strict=False):
                if place:
                    yield start, end, _properties(page[2 * place + 1 :][: page[2 * place]])


def _part(piece: _Piece, start: int, end: int) -> _Piece:
    return piece._replace(start=start, end=end, offset=piece.offset + (start - piece.start) * piece.width)


def _properties(data: bytes) -> dict[int, bytes]:
    found, position = {}, 0
    while position + 2 < len(data):
        (code,) = struct.unpack_from("<H", data, position)
        size = _OPERAND_SIZES[code >> 13] or 1 + data[position + 2]
        found[code] = data[position + 2 : position + 2 + size]
        position += 2 + size
    return found
