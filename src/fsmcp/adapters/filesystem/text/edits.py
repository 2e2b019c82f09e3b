"""Finds the one place that an edit means, or explains why there is none."""

import unicodedata
from itertools import chain, pairwise

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import counted
from fsmcp.adapters.filesystem.text.closest import first_difference, near_miss
from fsmcp.adapters.filesystem.text.indent import reindent
from fsmcp.adapters.filesystem.text.lookalikes import changes_at, plain, plain_quotes, saved_at
from fsmcp.adapters.filesystem.text.query import spellings
from fsmcp.adapters.filesystem.text.revision import MAX_REPLACEMENTS, Revision, Splice, check_count

MAX_LISTED = 20
PIECE_BYTES = 64 * 1024


def apply_edit(revision: Revision, old: bytes, new: bytes, *, replace_all: bool) -> str | None:
    """Returns what the caller should be told about the match, if anything, as a sentence to follow the edit's name."""
    if not old:
        raise FileError("oldText is empty. Quote the text to replace, or use write_file to add to the file.")
    flat_old, flat_new = old.replace(b"\r\n", b"\n"), new.replace(b"\r\n", b"\n")
    # An edit that is about line ends themselves is taken byte for byte.
    if (b"\r" in flat_old or flat_old == flat_new) and (splices := _exact(revision.content, old, new, replace_all)):
        revision.replace_exactly([_without_second_cr(revision.content, splice) for splice in splices])
        return None
    new = flat_new if flat_old != old or b"\r" in revision.content else new
    attempts = (_exact(revision.flat, form, new, replace_all) for form in spellings(flat_old.decode()))
    exact = _apart(sorted(chain(*attempts))) if replace_all else next(filter(None, attempts), None)
    if exact:
        note = _left_alone(revision.flat, flat_old, len(exact)) if replace_all else None
        revision.replace(exact)
        return note
    loose = _loose(revision.flat, flat_old, new)
    if loose:
        revision.replace(loose)
        return "matched only when indentation and trailing spaces were ignored."
    return _edit_lookalike(revision, flat_old, new)


def _left_alone(text: bytes, old: bytes, replaced: int) -> str | None:
    quotes = set(plain_quotes(old))
    typed = plain(text) if quotes else b""
    others = sum(typed.count(quote) for quote in quotes) - replaced
    if others <= 0:
        return None
    return f"left {counted(others, 'more place')} alone, where the file has other quotes, dashes or spaces."


def _edit_lookalike(revision: Revision, old: bytes, new: bytes) -> str:
    """Makes the edit in the one place that differs only in look-alike characters, or explains why there is none."""
    text, typed = revision.flat, plain(revision.flat)
    for quote in plain_quotes(old):
        places = _places(typed, quote, b"", step=1, most=MAX_LISTED)
        if not places:
            continue
        start = places[0][0]
        saved = saved_at(text, start, len(quote)).decode(errors="replace")
        difference = first_difference(*(unicodedata.normalize("NFC", part) for part in (saved, old.decode())))
        if len(places) > 1:
            raise FileError(
                f"oldText was not found as it is written. Text that looks like it is at lines {_lines(typed, places)}. "
                f"In the first, {difference}. Quote the file's own characters."
            )
        splices = changes_at(text, start, quote, old, new)
        if splices is not None:
            revision.replace(splices)
            return f"matched text that only looks the same: {difference}. What it did not change stays as it was."
    raise FileError(f"oldText was not found. {near_miss(text, old)}")


def _without_second_cr(text: bytes, splice: Splice) -> Splice:
    start, end, new = splice
    has_cr = start and text.startswith(b"\r\n", start - 1) and new.startswith(b"\r\n")
    return (start, end, new[1:]) if has_cr else splice


def _apart(splices: list[Splice]) -> list[Splice]:
    return splices[:1] + [later for earlier, later in pairwise(splices) if earlier[1] <= later[0]]


def _exact(text: bytes, old: bytes, new: bytes, replace_all: bool) -> list[Splice]:
    # Overlapping places count as several, unless all are to be replaced.
    step, most = (len(old), MAX_REPLACEMENTS) if replace_all else (1, MAX_LISTED)
    return _unambiguous(text, _places(text, old, new, step=step, most=most), replace_all)


def _places(text: bytes, old: bytes, new: bytes, *, step: int, most: int) -> list[Splice]:
    """One more than `most`, if there are that many."""
    splices: list[Splice] = []
    start = text.find(old)
    while start >= 0 and len(splices) <= most:
        splices.append((start, start + len(old), new))
        start = text.find(old, start + step)
    return splices


def _loose(text: bytes, old: bytes, new: bytes) -> list[Splice]:
    """Whole lines that differ only in the blanks around them."""
    if old.isspace():
        return []
    lines = old.removesuffix(b"\n").split(b"\n")
    bare = _bare_lines(text)
    splices: list[Splice] = []
    for found, _, _ in _places(bare, _bare_lines(b"\n".join(lines)), b"", step=1, most=MAX_LISTED):
        start = _after_lines(text, 0, bare.count(b"\n", 0, found))
        end = _after_lines(text, start, len(lines)) - 1
        fitted = reindent(new, lines, text[start:end].split(b"\n"))
        if old.endswith(b"\n"):
            end, fitted = (end + 1, fitted) if end < len(text) else (end, fitted.removesuffix(b"\n"))
        splices.append((start, end, fitted))
    # A guess is taken only where it is the one possible, even if all places were asked for.
    return _unambiguous(text, splices, replace_all=False, loosely=True)


def _bare_lines(text: bytes) -> bytes:
    """Each line without its blanks, between line ends. A piece at a time, since split lines take much memory."""
    pieces, start = [b""], 0
    while start <= len(text):
        end = _after_lines(text, start + PIECE_BYTES, 1) - 1
        pieces.append(b"\n".join([line.strip(b" \t") for line in text[start:end].split(b"\n")]))
        start = end + 1
    return b"\n".join([*pieces, b""])


def _after_lines(text: bytes, position: int, count: int) -> int:
    """The last line counts as ended, just past the text."""
    while position < len(text) and (breaks := text.count(b"\n", position, position + PIECE_BYTES)) < count:
        position, count = position + PIECE_BYTES, count - breaks
    for _ in range(count):
        position = text.find(b"\n", position) + 1 or len(text) + 1
    return position


def _unambiguous(text: bytes, splices: list[Splice], replace_all: bool, *, loosely: bool = False) -> list[Splice]:
    check_count(len(splices))
    if len(splices) < 2 or replace_all:
        return splices
    places = f"more than {MAX_LISTED}" if len(splices) > MAX_LISTED else len(splices)
    advice = "Quote it with its own indentation" if loosely else "Set replaceAll to change them all"
    raise FileError(
        f"oldText matches {places} places{' if indentation is ignored' if loosely else ''}, at lines "
        f"{_lines(text, splices)}. {advice}, or quote more of the text around the one you mean."
    )


def _lines(text: bytes, splices: list[Splice]) -> str:
    *numbers, last = (str(text.count(b"\n", 0, start) + 1) for start, _, _ in splices[:MAX_LISTED])
    return f"{', '.join(numbers)} and {last}"
