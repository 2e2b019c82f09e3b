"""Sets a page's pieces as lines.

They stay in the order in which the PDF draws them, which follows columns better than any guess from their places.
Wrapped sentences are joined. Tables are not guessed at: their cells are set with spaces where the page has them.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from fsmcp.adapters.filesystem.documents.marks import spell_marks
from fsmcp.adapters.filesystem.documents.pdf.words import Piece

MAX_COLUMNS = 240
# A line this near to a row may be a cell, so it keeps its place.
_REACH = 12

_BREAK = "\ufde8"
"""Stands for a hyphen at a line's end, until the rest of the document shows whether the word has one."""
_BROKEN_WORD = re.compile(rf"\b(\w*+){_BREAK}(\w*)")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdcf\ufe70-\ufefc]")
_LABEL = re.compile(r"\w{1,3}[.)]|[\d.]+\.\d*")
_WORD = re.compile(r"\w+(?:-\w+)*")


@dataclass(slots=True)
class _Line:
    """Pieces that lie side by side."""

    pieces: list[Piece]
    wraps: bool = False
    """Its last piece goes on in the next line."""
    is_prose: bool = False


def page_lines(pieces: list[Piece], fields: list[Piece]) -> list[str]:
    lines: list[_Line] = []
    for piece in pieces:
        if lines and _fits(lines[-1], piece):
            lines[-1].pieces.append(piece)
        else:
            lines.append(_Line([piece]))
    _find_prose(lines)
    lines = _gather_rows(lines)
    for field in fields:
        _place_field(lines, field)
    return [spell_marks(text) for text in _set(lines)]


def mend_words(pages: list[list[str]]) -> Iterator[list[str]]:
    """A hyphen at a line's end stays, unless the document has the same word, or a form of it, without one."""
    text = "\n".join(line for page in pages for line in page).lower()
    known = sorted(set(_WORD.findall(_BROKEN_WORD.sub(" ", text)))) if _BREAK in text else []

    def is_known(prefix: str) -> bool:
        index = bisect_left(known, prefix)
        return index < len(known) and known[index].startswith(prefix)

    def mended(match: re.Match[str]) -> str:
        start, end = match[1].lower(), match[2].lower()[:4]
        is_one_word = (start + end).isalpha() and is_known(start + end) and not is_known(f"{start}-{end}")
        return match[1] + ("" if is_one_word else "-") + match[2]

    for page in pages:
        yield [_BROKEN_WORD.sub(mended, line).replace(_BREAK, "-") if _BREAK in line else line for line in page]


def _fits(line: _Line, piece: Piece) -> bool:
    if not line.pieces[-1].is_beside(piece):
        return False
    return all(piece.left >= other.right - 1 or piece.right <= other.left + 1 for other in line.pieces)


def _is_above(upper: Piece, lower: Piece) -> bool:
    """As two lines of one paragraph are."""
    height = max(upper.height, lower.height)
    is_next = 0.5 * height < upper.bottom - lower.bottom < 2.2 * height
    return is_next and lower.left < upper.left + 3 * height and lower.right > upper.left - 3 * height


def _find_prose(lines: list[_Line]) -> None:
    for index, (line, following) in enumerate(pairwise(lines)):
        upper, lower = line.pieces[-1], following.pieces[0]
        if not _is_above(upper, lower):
            continue
        is_alone = len(following.pieces) == 1
        first_word = lower.text.split(" ", 1)[0]
        room = max(0.0, lower.right - upper.right)
        is_full = room < (lower.right - lower.left) * (len(first_word) + 4) / len(lower.text)
        words = upper.text.count(" ") + 1
        is_lower_case = first_word[:1].islower() and not _LABEL.fullmatch(first_word)
        if is_alone and upper.text.endswith("-") and upper.text[-2:-1].isalnum() and first_word[:1].isalnum():
            line.wraps = True
        elif is_alone and is_full and words >= 4 and upper.text[-1] not in ".;:!?{}":
            is_in_sentence = index > 0 and lines[index - 1].wraps and first_word[:1].isalnum()
            line.wraps = is_lower_case or (is_in_sentence and not _LABEL.fullmatch(first_word))
        is_long = len(line.pieces) == 1 and is_full and (words >= 5 or len(upper.text) >= 25)
        if line.wraps or (is_alone and (is_long or is_lower_case)):
            line.is_prose = following.is_prose = True


def _gather_rows(lines: list[_Line]) -> list[_Line]:
    """Some tables are drawn column by column, and a form's answers after all of its questions."""
    gathered: list[_Line] = []
    levels: dict[int, list[_Line]] = {}
    for line in lines:
        first = line.pieces[0]
        level = round(first.bottom / 4)
        near = [other for step in (0, -1, 1) for other in levels.get(level + step, ())]
        if not line.is_prose:
            is_figure = not any(character.isalpha() for piece in line.pieces for character in piece.text)
            for other in near:
                is_row = not other.wraps and (is_figure or not other.is_prose)
                if is_row and all(_fits(other, piece) for piece in line.pieces):
                    other.pieces += line.pieces
                    line.pieces = []
                    break
        if line.pieces:
            gathered.append(line)
            levels.setdefault(level, []).append(line)
    return gathered


def _place_field(lines: list[_Line], field: Piece) -> None:
    beside = [line for line in lines if line.pieces[0].is_beside(field) and not line.wraps]
    if beside:
        min(beside, key=lambda line: min(abs(piece.right - field.left) for piece in line.pieces)).pieces.append(field)
        return
    above = [index for index, line in enumerate(lines) if line.pieces[0].bottom > field.bottom and not line.wraps]
    nearest = min(above, key=lambda index: (lines[index].pieces[0].bottom, -index), default=-1)
    lines.insert(nearest + 1, _Line([field]))


def _is_right_to_left(line: _Line) -> bool:
    text = "".join(piece.text for piece in line.pieces)
    return not text.isascii() and len(_RIGHT_TO_LEFT.findall(text)) > len(text) / 3


def _row(pieces: list[Piece], left: float, unit: float) -> str:
    text, end = "", -math.inf
    for piece in sorted(pieces, key=lambda piece: piece.left):
        gap = piece.left - end
        if piece.index >= 0 and gap < 0.5 * piece.height:
            # Drawn apart, but part of the same words.
            text += (
                "" if abs(gap) < 0.1 * piece.height and not (text[-1].isdigit() and piece.text[0].isdigit()) else " "
            )
        else:
            column = min(MAX_COLUMNS, round((piece.left - left) / unit))
            text = text.ljust(max(column, len(text) + 2 if text else 0))
        text, end = text + piece.text, piece.right if piece.index >= 0 else -math.inf
    return text


def _set(lines: list[_Line]) -> Iterator[str]:
    cells = [piece for line in lines if len(line.pieces) > 1 for piece in line.pieces]
    left, unit = 0.0, 0.0
    if cells:
        left = min(piece.left for piece in cells)
        width = max(piece.right for piece in cells) - left
        unit = max(0.9 * median((piece.right - piece.left) / len(piece.text) for piece in cells), width / MAX_COLUMNS)
    text, is_continued = "", False
    for index, line in enumerate(lines):
        if is_continued:
            is_broken = text.endswith("-") and text[-2:-1].isalnum()
            text = (text[:-1] + _BREAK if is_broken else text + " ") + line.pieces[0].text
            text = "  ".join([text, *(piece.text for piece in line.pieces[1:])])
        elif len(line.pieces) > 1 and _is_right_to_left(line):
            text = "  ".join(piece.text for piece in sorted(line.pieces, key=lambda piece: -piece.left))
        elif unit > 0 and any(len(other.pieces) > 1 for other in lines[max(0, index - _REACH) : index + _REACH]):
            text = _row(line.pieces, left, unit)
        else:
            text = "  ".join(piece.text for piece in line.pieces)
        is_continued = line.wraps
        if not is_continued:
            yield text
