"""The rules of one `.gitignore` file.

A walk never enters an ignored folder, so as in git each entry is judged alone, by the last rule that matches it.
"""

import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from cachetools import LRUCache, cached

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.globs import MAX_PATTERN_LENGTH, PathMatcher, translate

MAX_GITIGNORE_BYTES = 256 * 1024
MAX_RULES_MEMORY = 16 * 1024 * 1024
RULES_PER_MATCHER = 250

_WITHOUT_TRAILING_SPACES = re.compile(r"(?:\\.| *+[^ ])*")


class IgnoreRules:
    def __init__(self, text: str) -> None:
        self._runs: list[tuple[bool, PathMatcher]] = []
        self.memory = sys.getsizeof(text)
        self.is_whole = False
        for ignores, expressions in _runs(text):
            try:
                matcher = PathMatcher(expressions)
            except FileError:
                return
            if self.memory + matcher.memory > MAX_RULES_MEMORY:
                return
            self.memory += matcher.memory
            self._runs.append((ignores, matcher))
        self.is_whole = True

    def verdicts(self, folder: str, names: Sequence[str], *, are_folders: bool) -> dict[str, bool]:
        """Whether each name is ignored, for those that a rule speaks of."""
        return {
            name: ignores
            for ignores, matcher in self._runs
            for name in matcher.select(folder, names, are_folders=are_folders)
        }


@cached(LRUCache(2 * MAX_RULES_MEMORY, lambda rules: rules.memory), key=str, lock=threading.Lock())
def parse_gitignore(text: str) -> IgnoreRules:
    return IgnoreRules(text)


def _runs(text: str) -> Iterator[tuple[bool, list[str]]]:
    """Neighbouring rules with the same verdict, which can be matched as one."""
    for ignores, run in groupby(filter(None, map(_rule, text.split("\n"))), key=lambda rule: rule[0]):
        expressions = [expression for _, expression in run]
        for start in range(0, len(expressions), RULES_PER_MATCHER):
            yield ignores, expressions[start : start + RULES_PER_MATCHER]


def _rule(line: str) -> tuple[bool, str] | None:
    """Like git, this passes over a line that makes no sense."""
    match = _WITHOUT_TRAILING_SPACES.match(line.removesuffix("\r"))
    pattern = match[0].removeprefix("!") if match else ""
    if (
        pattern.strip("/")
        and "//" not in pattern
        and not line.startswith(("#", "./"))
        and len(pattern) <= MAX_PATTERN_LENGTH
    ):
        with suppress(FileError):
            expression = translate(pattern)
            # Only a class of characters can be wrong, and compiling is dear.
            if "[" not in pattern or PathMatcher([expression]):
                return not line.startswith("!"), expression
    return None
