"""Words as ranked search sees them: without case or accents, and in any of their forms."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, takewhile

import Stemmer

from fsmcp.adapters.filesystem.text.phrases import UNSPACED

OTHER_FORM, LIKELY_FORM = 0.9, 0.6
"""What another form counts for, beside the word as it was typed."""
_LANGUAGES = (
    *("german", "french", "spanish", "italian", "portuguese", "dutch", "swedish", "danish", "finnish", "polish"),
    *("czech", "romanian", "turkish", "russian", "greek", "arabic", "hindi"),
)
# The Russian short i is a letter of its own, on which endings depend.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0640\xad\u200b-\u200f](?<!и\u0306)")
_LETTERS = {"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "‐": "-"}


def indexed(text: str) -> str:
    """What the index splits into words. A word with a hyphen is there both in parts and whole."""
    text = _folded(text)
    if "-" in text:
        joined = (word.replace("-", "") for word in text.replace("-\n", "-").split() if "-" in word.strip("-"))
        text = " ".join((text, *joined))
    return text if text.isascii() else UNSPACED.sub(_pairs, text)


def words(text: str) -> Iterator[str]:
    """As the index would split it."""
    for is_word, characters in groupby(indexed(text), lambda character: unicodedata.category(character)[0] in "LNM"):
        if is_word:
            yield "".join(characters)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _LETTERS.items():
        text = text.replace(letter, plain)
    return unicodedata.normalize("NFC", text)


def _pairs(match: re.Match[str]) -> str:
    """With no dictionary to find the words, each character and each two neighbours count as one."""
    run = match[0]
    return " ".join(["", *run, *(run[index : index + 2] for index in range(len(run) - 1)), ""])


class Word:
    """One word of a query, which tells its own forms from other words. No language has to be known for that."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._weights = {text: 1.0}
        self._english = Stemmer.Stemmer("english", 0)
        self._stems: list[tuple[Stemmer.Stemmer, str]] = []
        self.prefix: str | None = None
        """Every form starts with it. None if the word has no other forms."""
        if len(text) < 3 or any(character.isdigit() for character in text):
            return
        stemmers = [Stemmer.Stemmer(language, 0) for language in _LANGUAGES]
        # A very short stem from a language that the word is not in would match too much.
        self._stems = [(stemmer, stemmer.stemWord(text)) for stemmer in stemmers if len(stemmer.stemWord(text)) > 3]
        stems = [self._english.stemWord(text), *(stem for _, stem in self._stems)]
        shared = min(_shared_length(text, stem) for stem in stems)
        self.prefix = text[: max(3, min(shared - 1, len(text) - 3))]

    def weight(self, other: str) -> float:
        """0 for another word."""
        if other not in self._weights:
            self._weights[other] = self._compare(other) if self.prefix and other.startswith(self.prefix) else 0
        return self._weights[other]

    def _compare(self, other: str) -> float:
        if self._english.stemWord(other) == self._english.stemWord(self.text):
            return OTHER_FORM
        # The stemmers miss the endings that have lost an accent.
        shared = _shared_length(self.text, other)
        is_near = shared >= 6 and max(len(other), len(self.text)) - shared <= 2
        return LIKELY_FORM if is_near or any(stemmer.stemWord(other) == stem for stemmer, stem in self._stems) else 0


def _shared_length(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))
