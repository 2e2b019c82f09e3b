"""Finds the one place that an edit means, or explains why there is none."""

from itertools import islice

import re2
from rapidfuzz import fuzz, process

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.indent import reindent
from fsmcp.adapters.filesystem.text.query import compile_pattern, spellings
from fsmcp.adapters.filesystem.text.revision import MAX_REPLACEMENTS, Revision, Splice, check_count

MAX_LISTED = 20
MAX_COMPARED_LINES = 500_000
SHOWN_LINES = 12
SHOWN_WIDTH = 200


def apply_edit(revision: Revision, old: bytes, new: bytes, *, replace_all: bool) -> bool:
    """Returns whether the match was a loose one."""
    if not old:
        raise FileError("oldText is empty. Quote the text to replace, or use write_file to add to the file.")
    flat_old, flat_new = old.replace(b"\r\n", b"\n"), new.replace(b"\r\n", b"\n")
    # An edit that is about line ends themselves is taken byte for byte.
    if (b"\r" in flat_old or flat_old == flat_new) and (splices := _exact(revision.content, old, new, replace_all)):
        revision.replace_exactly(splices)
        return False
    new = flat_new if flat_old != old or b"\r" in revision.content else new
    attempts = (_exact(revision.flat, form, new, replace_all) for form in spellings(flat_old.decode()))
    exact = next(filter(None, attempts), None)
    if not (splices := exact or _loose(revision.flat, flat_old, new)):
        raise FileError(f"oldText was not found. {_near_miss(revision.flat, flat_old)}")
    revision.replace(splices)
    return not exact


def _exact(text: bytes, old: bytes, new: bytes, replace_all: bool) -> list[Splice]:
    # Overlapping places count as several, unless all are to be replaced.
    step, most = (len(old), MAX_REPLACEMENTS) if replace_all else (1, MAX_LISTED)
    splices: list[Splice] = []
    start = text.find(old)
    while start >= 0 and len(splices) <= most:
        splices.append((start, start + len(old), new))
        start = text.find(old, start + step)
    return _unambiguous(text, splices, replace_all)


def _loose(text: bytes, old: bytes, new: bytes) -> list[Splice]:
    """Whole lines that differ only in the blanks around them."""
    if old.isspace():
        return []
    lines = old.removesuffix(b"\n").split(b"\n")
    body = b"\n".join(rb"[ \t]*%b[ \t]*" % re2.escape(line.strip(b" \t")) for line in lines)
    try:
        pattern = compile_pattern(b"(?m)^%b$" % body, multiline=True)
    except FileError:
        return []
    splices: list[Splice] = []
    position = 0
    while len(splices) <= MAX_LISTED and position <= len(text) and (match := pattern.search(text, position)):
        start, end = match.span()
        fitted = reindent(new, lines, match[0].split(b"\n"))
        if old.endswith(b"\n"):
            end, fitted = (end + 1, fitted) if end < len(text) else (end, fitted.removesuffix(b"\n"))
        splices.append((start, end, fitted))
        position = start + 1
    # A guess is taken only where it is the one possible, even if all places were asked for.
    return _unambiguous(text, splices, replace_all=False, loosely=True)


def _unambiguous(text: bytes, splices: list[Splice], replace_all: bool, *, loosely: bool = False) -> list[Splice]:
    check_count(len(splices))
    if len(splices) < 2 or replace_all:
        return splices
    *numbers, last = (str(text.count(b"\n", 0, start) + 1) for start, _, _ in splices[:MAX_LISTED])
    places = f"more than {MAX_LISTED}" if len(splices) > MAX_LISTED else len(splices)
    advice = "Quote it with its own indentation" if loosely else "Set replaceAll to change them all"
    raise FileError(
        f"oldText matches {places} places{' if indentation is ignored' * loosely}, at lines {', '.join(numbers)} "
        f"and {last}. {advice}, or quote more of the text around the one you mean."
    )


def _near_miss(text: bytes, old: bytes) -> str:
    wanted = [line.strip() for line in old.split(b"\n", 200)[:200]]
    # The line to look for is the first that the file does not have, since that is where the two part.
    anchor = next((line for line in wanted if line not in text), max(wanted, key=len))
    lines = text.split(b"\n", MAX_COMPARED_LINES)[:MAX_COMPARED_LINES]
    best = process.extractOne(anchor[:SHOWN_WIDTH], lines, scorer=fuzz.ratio, processor=_compared, score_cutoff=30)
    if best is None:
        return "Nothing in the file is close to it. Read the file again, and quote it exactly."
    first = max(0, best[2] - min(wanted.index(anchor), SHOWN_LINES // 2))
    window = islice(enumerate(lines, 1), first, first + min(len(wanted), SHOWN_LINES))
    quoted = "\n".join(f"{number}: {line[:SHOWN_WIDTH].decode(errors='ignore')}" for number, line in window)
    return f"The closest is at line {best[2] + 1}. Quote it exactly:\n{quoted}"


def _compared(line: bytes) -> bytes:
    return line.strip()[:SHOWN_WIDTH]
