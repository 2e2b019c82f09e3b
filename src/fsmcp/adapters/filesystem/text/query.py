"""What a caller searches for, and what replaces it. RE2 matches in linear time, whatever the pattern."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import re2
import stringzilla

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.needles import Needles
from fsmcp.adapters.filesystem.text.patterns import compile_pattern, memory_of
from fsmcp.adapters.filesystem.text.phrases import MAX_PHRASE_LENGTH, phrase_pattern

MAX_QUERY_LENGTH = 10_000
STEPS_PER_CHECKPOINT = 20_000_000
"""At worst RE2 takes a step for each byte and each instruction of the pattern, and it cannot be interrupted."""
BYTES_PER_NEEDLE = 4096
"""Searched after each needle that is found, so that a common one does not cost a call to RE2 for every line."""

# RE2's own `\b` knows only ASCII, so it would find "caf" in "café".
_WHOLE_WORD = rb"(?:^|[^\pL\pN\pM_])(%b)(?:$|[^\pL\pN\pM_])"
_TEMPLATE_PART = re.compile(rb"\\g<(\w+)>|\\(\d\d?)|\$\{(\w+)\}|\$(\d\d?)|\\([nrt\\$])")
_MEANS_ANY_CHARACTER = re.compile(r"(?<!\\)\(\?[imU]*s|\[\\s\\S\]|\[\\S\\s\]")
_LOOKS_LIKE_REGEX = re.compile(
    r"\S ?\| ?\S|\.[*+?]|\\[bdswDSW.(\[]|^\^|\$$|\[\^?\w-\w|\(\?|[])][*+?]|\{\d+,?\d*\}|\w\?\w"
)
_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"\\": b"\\", b"$": b"$"}


class Query:
    """Matches UTF-8 bytes whose lines end in `\\n`."""

    def __init__(
        self,
        text: str,
        *,
        regex: bool,
        ignore_case: bool,
        whole_word: bool,
        across_lines: bool,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        text = text.replace("\r\n", "\n")
        if not 0 < len(text) <= MAX_QUERY_LENGTH:
            raise FileError(f"The query must be 1 to {MAX_QUERY_LENGTH:,} characters long.")
        # Only a query that names a line break crosses one, or `\s+$` would swallow blank lines.
        escapes = _escapes(text) if regex else set()
        self.multiline = "\n" in text or not escapes.isdisjoint(("\\n", "\\A", "\\z"))
        self._names_the_end = "\\z" in escapes
        self.multiline |= bool(regex and across_lines and _MEANS_ANY_CHARACTER.search(text))
        if self.multiline and not across_lines:
            raise FileError(
                "The search is line by line. Search for one line, whose ends a regex knows as ^ and $, and pass "
                "context to see those around it."
            )
        self._regex = regex
        self._ignore_case = ignore_case
        self._text = text
        self.is_ascii = text.isascii()
        self._group = int(whole_word)
        source = text.encode() if regex else b"|".join(map(re2.escape, spellings(text)))
        try:
            self._pattern = compile_pattern(b"(?m)" + source, ignore_case=ignore_case, multiline=self.multiline)
            if whole_word:
                source = b"(?m)" + _WHOLE_WORD % source
                self._pattern = compile_pattern(source, ignore_case=ignore_case, multiline=self.multiline)
        except FileError as error:
            raise FileError(
                f"The regex is not valid: {error}. The syntax is RE2's, which has no lookaround and no backreferences. "
                "To search for the text as it is, leave regex off."
            ) from None
        self.memory = memory_of(self._pattern)
        self._checkpoint = checkpoint
        self.needles = Needles(
            text if regex else unicodedata.normalize("NFC", text), regex=regex, ignore_case=ignore_case
        )
        self._needle = None if self.multiline else self.needles.only
        self._window = STEPS_PER_CHECKPOINT // self._pattern.programsize
        if self._needle:
            self._window = min(self._window, BYTES_PER_NEEDLE)
        self._stretch = (b"", 0, -1)

    def for_documents(self) -> "Query":
        """The same words, however a document wraps, hyphenates and punctuates them. A regex stays as it is."""
        if self._regex or len(self._text) > MAX_PHRASE_LENGTH or self._text.isspace():
            return self
        source = phrase_pattern(self._text).encode()
        source = b"(?m)" + (_WHOLE_WORD % source if self._group else source)
        query = copy(self)
        query._pattern = compile_pattern(source, ignore_case=self._ignore_case, multiline=True)
        query.multiline, query._needle = True, None
        query.needles = Needles("", regex=False, ignore_case=False)
        return query

    def why_nothing(self) -> list[str]:
        """Notes for a query that found nothing."""
        if "\r" in self._text or (self._regex and re.search(r"\\r|\[[^]^]*\\n", self._text)):
            return [
                "Every line end counts as \\n here, so \\r matches none of them, and nor does a \\n inside brackets. "
                "read_file shows a file's own line ends."
            ]
        if not self._regex and _LOOKS_LIKE_REGEX.search(self._text):
            return ["The query was taken literally. If it is a regular expression, pass regex: true."]
        return []

    def find(self, data: bytes, start: int = 0, end: int | None = None) -> tuple[int, int] | None:
        match = self._search(data, start, len(data) if end is None else end)
        return match.span(self._group) if match else None

    def replacements(self, data: bytes, template: list[bytes | int]) -> Iterator[tuple[int, int, bytes]]:
        position, last_end = 0, -1
        while position <= len(data) and (match := self._search(data, position, len(data))):
            start, end = match.span(self._group)
            # As in sed: no empty match right after another match, and no line after the last line end.
            past_lines = start == len(data) and data[-1:] in (b"", b"\n") and not self._names_the_end
            counts = start < end or not (start == last_end or past_lines)
            # `\B` and `\C` can match between the bytes of one character.
            if counts and next_character(data, start) == start and next_character(data, end) == end:
                yield start, end, b"".join(part if isinstance(part, bytes) else match[part] or b"" for part in template)
            last_end = end
            position = end if start < end else next_character(data, end + 1)

    def _search(self, data: bytes, start: int, end: int) -> Any:
        """Some whole lines at a time, from the next that could match."""
        while True:
            self._checkpoint()
            if self._needle:
                if (found := stringzilla.find(data, self._needle, start, end)) < 0:
                    return None
                start = max(start, data.rfind(b"\n", start, found) + 1)
            # Remembered, or each match on one long line would look for its end again.
            known, first, stop = self._stretch
            if not (known is data and first <= start <= stop <= end):
                stop = -1 if self.multiline else data.find(b"\n", start + self._window, end)
                stop = end if stop < 0 else stop
                self._stretch = data, start, stop
            if (match := self._pattern.search(data, start, stop)) or stop == end:
                return match
            start = stop + 1

    def template(self, replacement: str) -> list[bytes | int]:
        """Text and group numbers. Only a regex's replacement has any special characters."""
        text = replacement.replace("\r\n", "\n").encode()
        if not self._regex:
            if "\n" in self._text and text == self._text.encode():
                raise FileError(
                    "Each file keeps its own line ends here. To convert them, use edit_file with replaceAll."
                )
            return [text]
        groups = {b"%d" % n: n + self._group for n in range(self._pattern.groups + 1 - self._group)}
        groups |= self._pattern.groupindex
        parts: list[bytes | int] = []
        position = 0
        for match in _TEMPLATE_PART.finditer(text):
            name = match[match.lastindex or 0]
            if match.lastindex in (1, 2) and name not in groups:
                raise FileError(f"The replacement names group {name.decode()}, which the regex does not have.")
            # A `$5` or `${HOME}` that names no group is a price or a variable, and stays as it is.
            parts += text[position : match.start()], _ESCAPES[name] if match[5] else groups.get(name, match[0])
            position = match.end()
        return [*parts, text[position:]]


def spellings(text: str) -> list[bytes]:
    """As given, and then with its accents joined to their letters or apart, which no caller can see."""
    forms = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    return [form.encode() for form in dict.fromkeys(forms)]


def next_character(data: bytes, position: int) -> int:
    """The nearest start of a UTF-8 character from `position` on."""
    for _ in range(3):
        position += position < len(data) and data[position] & 0xC0 == 0x80
    return position


def _escapes(regex: str) -> set[str]:
    """Such as `\\n`. One inside a class is not among them: the class is, whole."""
    return set(re.findall(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?", regex))
