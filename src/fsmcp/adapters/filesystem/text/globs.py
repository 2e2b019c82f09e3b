"""Name patterns: `*`, `?`, `[]`, `**` and `{a,b}`, in any letter case."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import bracex
import re2

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import canonical
from fsmcp.adapters.filesystem.text.patterns import compile_pattern, memory_of

MAX_PATTERN_LENGTH = 1000
MAX_ALTERNATIVES = 1000
MAX_TOTAL_LENGTH = 50_000

_TOKEN = re.compile(
    r"""(?P<deep> (?<![^/]) \*\* (?:/|$) )
      | (?P<any> \*+ )
      | \[ (?P<not>[!^])? (?P<set> \]? (?:\[:[a-z]+:\]|[^\]])*+ ) \]
      | \\ (?P<plain>\W)
      | .""",
    re.DOTALL | re.VERBOSE,
)
_IN_SET = re.compile(r"(?P<syntax>\[:[a-z]+:\]|-)|.", re.DOTALL)


class PathMatcher:
    def __init__(self, expressions: Sequence[str], *, ignore_case: bool = False) -> None:
        try:
            # A run of lines is one match, since each costs more than the matching does. Only `\C` takes a line's end.
            source = rf"(?m)^(?:(?:{'|'.join(expressions)})$\C)+".encode()
            self._pattern = compile_pattern(source, ignore_case=ignore_case) if expressions else None
        except FileError as error:
            raise FileError(f"A pattern is not valid: {error}. Patterns know *, ?, [a-z], ** and {{a,b}}.") from None
        self.memory = memory_of(self._pattern) if self._pattern else 0

    def __bool__(self) -> bool:
        return self._pattern is not None

    def select(self, folder: str, names: Sequence[str], *, are_folders: bool = False) -> list[str]:
        """`folder` is empty or ends in `/`. All the names are matched in one pass, since each call to RE2 is dear."""
        if not names or self._pattern is None:
            return []
        joined, end = "".join(names), "/" * are_folders
        plain = names if joined.isascii() and joined.isprintable() else map(canonical, names)
        folder = canonical(folder)
        lines = (folder + f"{end}\n{folder}".join(plain) + f"{end}\n").encode()
        chosen: list[str] = []
        index = position = 0
        for start, stop in (match.span() for match in self._pattern.finditer(lines)):
            first = index + lines.count(b"\n", position, start)
            index, position = first + lines.count(b"\n", start, stop), stop
            chosen += names[first:index]
        return chosen


class Globs(PathMatcher):
    """A caller's patterns. One without `/` matches a name at any depth, and one with `/` the whole path."""

    def __init__(self, patterns: Iterable[str], *, bare_words: bool = False, contents: bool = False) -> None:
        """`bare_words` match part of a name. With `contents`, a folder that is named brings all that it holds."""
        expressions: list[str] = []
        length = 0
        for pattern in filter(None, patterns):
            if bare_words and not set(pattern) & set("*?[{/"):
                pattern = f"*{pattern}*"
            for alternative in _alternatives(pattern):
                if (length := length + len(alternative)) > MAX_TOTAL_LENGTH:
                    raise FileError(f"The patterns come to over {MAX_TOTAL_LENGTH:,} characters. Use wildcards.")
                expressions.append(translate(alternative, own_brackets=True))
                if contents and "*" not in alternative.rstrip("/").rpartition("/")[2]:
                    expressions.append(expressions[-1].removesuffix("?") + ".+")
            if len(expressions) > MAX_ALTERNATIVES:
                raise FileError(f"There are more than {MAX_ALTERNATIVES:,} patterns. Use fewer, with wildcards.")
        super().__init__(expressions, ignore_case=True)


def _alternatives(pattern: str) -> list[str]:
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise FileError(f"A pattern is over {MAX_PATTERN_LENGTH:,} characters long. Use a shorter one.")
    try:
        return bracex.expand(pattern, keep_escapes=True, limit=MAX_ALTERNATIVES) if "{" in pattern else [pattern]
    except (bracex.ExpansionLimitException, RecursionError, OverflowError):
        raise FileError(f"A pattern's braces make more than {MAX_ALTERNATIVES:,} patterns. Use wildcards.") from None


def translate(pattern: str, *, own_brackets: bool = False) -> str:
    """An RE2 expression for a path in which a folder ends in `/`.

    With `own_brackets` a class also matches its own text, so that a path such as `app/[id]/page.tsx` matches itself.
    """
    body = unicodedata.normalize("NFC", pattern).rstrip("/")
    start = "" if "/" in body else "(?:.*/)?"
    body = body.removeprefix("./").lstrip("/")
    parts = (
        f"(?:{_translate_token(token)}|{re2.escape(token[0])})"
        if own_brackets and token["set"]
        else _translate_token(token)
        for token in _TOKEN.finditer(body)
    )
    return start + "".join(parts) + ("/" if pattern.endswith("/") else "/?")


def _translate_token(token: re.Match[str]) -> str:
    if token["deep"]:
        return "(?:.*/)?" if token[0].endswith("/") else ".+"
    if token["any"]:
        # Alone in its part of the path it must match something, or `a/*` would match the folder `a/`.
        alone = token.string[: token.start()][-1:] in "/" and token.string[token.end() :][:1] in "/"
        return "[^/]+" if alone else "[^/]*"
    if token["set"]:
        members = "".join(part["syntax"] or re2.escape(part[0]) for part in _IN_SET.finditer(token["set"]))
        # The slash is written as a range, or it would start one with a dash that follows it.
        return f"[^/-/{members}]" if token["not"] else f"[{members}]"
    return "[^/]" if token[0] == "?" else str(re2.escape(token["plain"] or token[0]))
