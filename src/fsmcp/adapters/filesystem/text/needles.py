"""ASCII text that every match of a query must hold.

Looking for it is thirty times faster than matching, and needs no decoding, since ASCII is the same in every 8-bit
encoding. So most files are ruled out by this alone. When in doubt, nothing is ruled out.
"""

import re
from collections.abc import Iterator

import stringzilla

MAX_NEEDLES = 16
MAX_GROUPS = 50
BINARY_SIGN_BYTES = 8192

_LOWER_CASE = bytes(range(256)).lower()
_TOKEN = re.compile(
    r"""(?P<flags> \(\?[a-zA-Z-]*\) )
      | (?P<open> \( (?: \?[a-zA-Z-]*: | \?P?<\w+> )? )
      | (?P<repeat> [*+?] | \{\d+,?\d*\} )
      | \[ \^? \]? (?: \[:\^?[a-z]+:\] | \\. | [^\]\\] )*+ \]
      | \\ (?: [pPx]\{[^}]*\} | [pP]. | x.. | \d+ | [a-zA-Z] )
      | [.^$|)]
      | \\? (?P<literal>.)""",
    re.DOTALL | re.VERBOSE,
)
_NOT_ASCII = re.compile(r"[^ -~]+")
# In any case, K and S also match the Kelvin sign and the long s.
_NOT_ASCII_IN_ANY_CASE = re.compile(r"[^ -~]+|[kKsS]")


class Needles:
    """Rules out text that cannot match one query."""

    def __init__(self, query: str, *, regex: bool, ignore_case: bool) -> None:
        """A regex must be valid."""
        self._fold = ignore_case or bool(regex and re.search(r"\(\?[a-zA-Z-]*i", query))
        if not regex:
            needles = self._best([[query]])
        elif "\\Q" in query or query.count("(") > MAX_GROUPS:
            needles = []
        else:
            needles = self._alternatives(_TOKEN.finditer(query))
        self._needles = [(needle.lower() if self._fold else needle).encode() for needle in needles]
        self.longest = max(map(len, self._needles), default=0)

    def __bool__(self) -> bool:
        return bool(self._needles)

    def allow(self, data: bytes | memoryview) -> bool:
        """Whether `data` might hold a match."""
        if self._fold and self._needles:
            data = stringzilla.translate(data, _LOWER_CASE)
        for needle in self._needles:
            if stringzilla.contains(data, needle):
                return True
        return not self._needles

    def allow_or_binary(self, data: memoryview) -> bool:
        """One function, since it runs for every file of a search."""
        if stringzilla.contains(data[:BINARY_SIGN_BYTES], b"\0"):
            return True
        if self._fold:
            data = stringzilla.translate(data, _LOWER_CASE)
        for needle in self._needles:  # noqa: SIM110
            if stringzilla.contains(data, needle):
                return True
        return False

    @property
    def only(self) -> bytes | None:
        """The one that every match holds exactly as it is, if there is one."""
        return self._needles[0] if len(self._needles) == 1 and not self._fold else None

    def _alternatives(self, tokens: Iterator[re.Match[str]]) -> list[str]:
        """Reads to the end of a group. Every match of it holds one of the needles returned, if any are."""
        branches: list[list[str]] = []
        required: list[list[str]] = []
        in_literal = False
        for token in tokens:
            if token[0] == ")":
                break
            if token["flags"]:
                continue
            if token["literal"]:
                required.append([(required.pop()[0] if in_literal else "") + token["literal"]])
            elif token["repeat"] and required:
                # What is repeated may be absent: the last character of a literal, or else the whole of it.
                last = required.pop()
                required += [[last[0][:-1]], []] if in_literal else [[]]
            elif token[0] == "|":
                branches.append(self._best(required))
                required = []
            else:
                required.append(self._alternatives(tokens) if token["open"] else [])
            in_literal = bool(token["literal"])
        branches.append(self._best(required))
        needles = [needle for branch in branches for needle in branch]
        return needles if all(branches) and len(needles) <= MAX_NEEDLES else []

    def _best(self, choices: list[list[str]]) -> list[str]:
        unusable = _NOT_ASCII_IN_ANY_CASE if self._fold else _NOT_ASCII
        usable = [[max(unusable.split(text), key=len) for text in choice] for choice in choices if choice]
        return max(filter(all, usable), key=lambda needles: min(map(len, needles)), default=[])
