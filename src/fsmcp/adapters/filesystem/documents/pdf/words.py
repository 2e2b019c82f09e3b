"""A page's text as pieces with places. A piece is a stretch of one line with no wide gap in it."""

import ctypes
import math
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pypdfium2.raw as pdfium

from fsmcp.adapters.filesystem.documents.marks import Mark, marked
from fsmcp.adapters.filesystem.documents.symbols import as_shown, symbol_font

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""

# PDFium puts \x02 for a hyphen that ends a line, and no line break after it.
_WORD = re.compile(r"([^ \t\r\n\xa0\x02]+\x02?|\x02)|\n")
_PLAIN = re.compile(r"[A-Za-z,.;:()'-]+")
_DIGITS = re.compile(r"\d+")
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328"
_ACCENTS = dict(zip("`´ˆ˜¯˘˙¨˚˝ˇ¸˛", _COMBINING, strict=True))
_ACCENT = re.compile(f"[{''.join(_ACCENTS)}]")
# As shares of a line's height, from the foot of its descenders.
_STRIKE_HEIGHT = (0.33, 0.6)
_PRIVATE = re.compile("[\uf020-\uf0ff]")
_NO_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ue000-\uf8ff\ufdd0-\ufdef\ufffe\uffff]")
# Word names each letter of an equation twice, and PDFium gives the two letters of an Arabic ligature backwards.
_DOUBLED = re.compile("([\u210e\U0001d400-\U0001d7ff]|\ud835.)\\1")
_LAM_ALEF = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_MATH_SIGN = re.compile("[∑∏∫√\U0001d400-\U0001d7ff]")
_MATH_FONT = re.compile("CMMI|CMEX|MTMI|Math")
_LIGATURES = str.maketrans(
    {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬆ": "st", "\xad": "-", "\x02": "-"}
)


@dataclass(slots=True)
class Piece:
    """Its place is as the reader sees it, with the page turned so that most text runs from left to right."""

    text: str
    left: float
    bottom: float
    right: float
    top: float
    index: int = -1
    """Of its first character on the page."""

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def is_beside(self, other: "Piece") -> bool:
        return min(self.top, other.top) - max(self.bottom, other.bottom) > 0.5 * min(self.height, other.height)


class PageText:
    """Reads one page's characters. Places are asked for by the word, since each question to PDFium takes time."""

    def __init__(self, page: Any) -> None:
        self.textpage = page.get_textpage()
        self._raw = self.textpage.raw
        self._struck: set[int] = set()
        self._rectangle = pdfium.FS_RECTF()
        count = self.textpage.count_chars()
        self.characters: str = self.textpage.get_text_range(errors="replace").replace("\ufffe", "\x02")
        if len(self.characters) != count:
            codes = (pdfium.FPDFText_GetUnicode(self._raw, index) for index in range(count))
            self.characters = "".join(chr(code if code < 0x110000 else 0xFFFD) for code in codes)
        angles = (pdfium.FPDFText_GetCharAngle(self._raw, index) for index in range(0, count, count // 15 + 1))
        turns = Counter(round(angle / (math.pi / 2)) % 4 for angle in angles if angle >= 0)
        self._turn = turns.most_common(1)[0][0] if turns else 0

    def upright(self, box: Box) -> Box:
        left, bottom, right, top = box
        for _ in range(self._turn):
            left, bottom, right, top = -top, left, -bottom, right
        return left, bottom, right, top

    def page_box(self, piece: Piece) -> Box:
        left, bottom, right, top = piece.left, piece.bottom, piece.right, piece.top
        for _ in range(self._turn):
            left, bottom, right, top = bottom, -right, top, -left
        return left, bottom, right, top

    def pieces(self, rules: list[Box]) -> list[Piece]:
        """`rules` are the page's thin level lines."""
        pieces = self._pieces()
        self._struck = self._struck_characters(pieces, rules) if rules and not self._turn else set()
        return self._pieces() if self._struck else pieces

    def _struck_characters(self, pieces: list[Piece], rules: list[Box]) -> set[int]:
        """A strike runs through the middle of letters and ends with them, which a table's or a chart's lines do not."""
        struck, rules = set(), sorted(rules, key=_middle)
        for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
            lowest, highest = (piece.bottom + share * piece.height for share in _STRIKE_HEIGHT)
            for rule in rules[bisect_left(rules, lowest, key=_middle) : bisect_left(rules, highest, key=_middle)]:
                if rule[0] < piece.left - piece.height / 2 or rule[2] > piece.right + piece.height / 2:
                    continue
                crossed = []
                for index in range(piece.index, following.index if following else len(self.characters)):
                    left, bottom, right, top = self._box(index)
                    is_level = top > bottom and 0.3 < (_middle(rule) - bottom) / (top - bottom) < 0.65
                    if is_level and rule[0] < (left + right) / 2 < rule[2]:
                        crossed.append(index)
                if crossed and not self._is_inside_word(crossed[0], crossed[-1] + 1):
                    struck.update(crossed)
        return struck

    def _is_inside_word(self, start: int, end: int) -> bool:
        """A line over only the middle of a word belongs to some drawing."""
        return start > 0 and end < len(self.characters) and self.characters[start - 1 : end + 1].isalpha()

    def _pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        has_broken, last_end, last = True, -1, (0.0, 0.0, 0.0, 0.0)
        for match in _WORD.finditer(self.characters):
            word = match[1]
            if not word:
                has_broken = True
                continue
            start, end = match.span()
            first = self._box(start)
            final = self._box(end - 1) if end - start > 1 else first
            is_plain = not self._struck and _PLAIN.fullmatch(word) and (len(word) > 2 or self._is_named(start, end))
            text = word if is_plain else self._spelled(word, start, first)
            if is_plain and not has_broken and first[1] == last[1] and first[3] == last[3] and start > last_end:
                # Most words simply go on where the last one ended, which needs none of the sums below.
                piece = pieces[-1]
                if 0 <= first[0] - piece.right < first[3] - first[1] and first[2] <= final[2] and first[0] <= final[0]:
                    piece.text += " " + word
                    piece.right, last_end, last = final[2], end, final
                    continue
            left, right = min(first[0], final[0]), max(first[2], final[2])
            height = max(first[3] - first[1], last[3] - last[1])
            gap = max(left - pieces[-1].right, pieces[-1].left - right) if pieces else math.inf
            is_level = min(first[3], last[3]) - max(first[1], last[1]) > 0.25 * height
            # PDFium also breaks a line around an exponent, and where it is drawn in several goes.
            if gap < 1.1 * height and (not has_broken or (is_level and left >= pieces[-1].right - height / 2)):
                if _is_raised(first, last) and gap < 0.3 * height and len(word) < 8:
                    text = _raised(text, whole=_is_raised(final, last))
                elif start > last_end and not (has_broken and gap < 0.1 * height):
                    text = (marked(" ", [Mark.STRUCK]) if {start, last_end - 1} <= self._struck else " ") + text
                piece = pieces[-1]
                piece.text += text
                piece.left, piece.right = min(piece.left, left), max(piece.right, right)
            else:
                pieces.append(Piece(text, left, min(first[1], final[1]), right, max(first[3], final[3]), start))
            has_broken, last_end, last = word[-1] == "\x02", end, final
        for piece in pieces:
            # Halves of a character beyond the first 65,536 may come one by one.
            text = piece.text.translate(_LIGATURES).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            piece.text = _NO_CHARACTER.sub(
                lambda match: match[0] if "\ufdd0" <= match[0] < "\ufddc" else "\ufffd", text
            )
        return pieces

    def is_unmapped(self, piece: Piece) -> bool:
        """The font does not say which characters its shapes are."""
        return self._is_raw_code(piece.index)

    def is_equation(self, piece: Piece) -> bool:
        if "=" in piece.text and _MATH_FONT.search(self._font(piece.index)):
            return True
        return not piece.text.isascii() and bool(_MATH_SIGN.search(piece.text))

    def is_unpainted(self, piece: Piece) -> bool:
        drawn = pdfium.FPDFText_GetTextObject(self._raw, piece.index)
        return bool(drawn) and pdfium.FPDFTextObj_GetTextRenderMode(drawn) == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE

    def is_white(self, piece: Piece) -> bool:
        red, green, blue, alpha = (ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint())
        if not pdfium.FPDFText_GetFillColor(self._raw, piece.index, red, green, blue, alpha):
            return False
        return min(red.value, green.value, blue.value) > 250 or alpha.value == 0

    def _box(self, index: int) -> Box:
        found = self._rectangle
        pdfium.FPDFText_GetLooseCharBox(self._raw, index, found)
        box = found.left, found.bottom, found.right, found.top
        return self.upright(box) if self._turn else box

    def _spelled(self, word: str, start: int, first: Box) -> str:
        """With symbols and accents as shown, and with strikes and exponents marked: 10³ must not read as 103."""
        characters = list(word)
        if _PRIVATE.search(word) or (len(word) <= 2 and not word.isdigit()):
            for offset, character in enumerate(word):
                if _PRIVATE.match(character) or self._is_raw_code(start + offset):
                    font = self._font(start + offset)
                    characters[offset] = as_shown(character, font) if symbol_font(font) else character
        if not word.isascii():
            self._mend_shapes(characters, word, start)
        for accent in _ACCENT.finditer(word):
            self._join_accent(characters, accent.start(), start)
        for digits in _DIGITS.finditer(word):
            offset = digits.end() - 1
            while offset > 0 and _is_raised(self._box(start + offset), first):
                characters[offset] = marked(word[offset], [Mark.RAISED])
                offset -= 1
        for offset in range(len(word)) if self._struck else ():
            if start + offset in self._struck:
                characters[offset] = marked(characters[offset], [Mark.STRUCK])
        return "".join(characters)

    def _mend_shapes(self, characters: list[str], word: str, start: int) -> None:
        """Where one shape on the page stands for two characters."""
        for match in _DOUBLED.finditer(word):
            if self._origin(start + match.start()) == self._origin(start + match.end(1)):
                characters[match.end(1) : match.end()] = [""] * len(match[1])
        for match in _LAM_ALEF.finditer(word):
            if self._origin(start + match.start()) == self._origin(start + match.start() + 1):
                characters[match.start() : match.end()] = reversed(match[0])

    def _origin(self, index: int) -> tuple[float, float]:
        x, y = ctypes.c_double(), ctypes.c_double()
        pdfium.FPDFText_GetCharOrigin(self._raw, index, x, y)
        return x.value, y.value

    def _join_accent(self, characters: list[str], offset: int, start: int) -> None:
        """TeX and some typesetters draw an accent by itself, before or after the letter that it stands on."""
        left, _, right, _ = self._box(start + offset)
        for other in (offset - 1, offset + 1):
            if 0 <= other < len(characters) and characters[other].isalpha():
                box = self._box(start + other)
                if box[0] < (left + right) / 2 < box[2]:
                    letter = characters[other].replace("ı", "i") + _ACCENTS.get(characters[offset], "")
                    characters[other], characters[offset] = unicodedata.normalize("NFC", letter), ""
                    return

    def _is_named(self, start: int, end: int) -> bool:
        return not (self._is_raw_code(start) or (end - start > 1 and self._is_raw_code(start + 1)))

    def _is_raw_code(self, index: int) -> bool:
        return bool(pdfium.FPDFText_HasUnicodeMapError(self._raw, index) == 1)

    def _font(self, index: int) -> str:
        name = ctypes.create_string_buffer(128)
        pdfium.FPDFText_GetFontInfo(self._raw, index, name, len(name), None)
        return name.value.decode(errors="replace")


def _middle(box: Box) -> float:
    return (box[1] + box[3]) / 2


def _is_raised(box: Box, base: Box) -> bool:
    height = base[3] - base[1]
    return box[3] - box[1] < 0.9 * height and 0.25 * height < box[1] - base[1] < 0.8 * height


def _raised(text: str, *, whole: bool) -> str:
    core = text if whole else re.match(r"[-−+]?\d*", text)[0]  # type: ignore[index]
    return marked(core, [Mark.RAISED]) + text[len(core) :]
