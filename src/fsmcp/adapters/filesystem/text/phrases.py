"""Turns a phrase as a person types it into a pattern for the ways in which a document may have set it."""

import re
import unicodedata

UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
"""Scripts that put no space between words, or none before a word's endings."""

MAX_PHRASE_LENGTH = 500
"""A longer query was copied, not typed, and its pattern would be too large."""

_QUOTES = "'\"`´‘’‚‛“”„‟‹›«»′″ʼ"
_DASHES = "-‐‑‒–—―−"
_LIGATURES = {"ffi": "ﬃ|ﬀi|fﬁ", "ffl": "ﬄ|ﬀl|fﬂ", "ff": "ﬀ", "fi": "ﬁ", "fl": "ﬂ", "...": r"…|\. \. \."}
_SPELLED_OUT = str.maketrans({sign[0]: letters for letters, sign in _LIGATURES.items()} | {"\xad": "", "\u200b": ""})
_TWINS = {"µ": "μ", "μ": "µ", "º": "°", "°": "º"}
_UNIT = re.compile(rf"\s*[{_DASHES}]+\s*|\s+|ff[il]?|f[il]|\.\.\.|.", re.DOTALL)

_SPACE = r"[\s\pZ]"
_INVISIBLE = r"[\x{ad}\x{200b}-\x{200f}\x{2060}\x{feff}]"
# What conversion puts among the words: links, notes, tracked changes, strikes and the borders of cells and pages.
_MARK = (
    r"\[(?:inserted: )?|\](?:\([^\s)]*\))?|\[(?:\^|comment )\d+\]|\[(?:deleted|hidden): [^]\n]*\]|~~"
    rf"|\||\n--- Page \d+ of \d+ ---|{_INVISIBLE}"
)
_ANY_GAP = rf"(?:{_SPACE}|{_MARK})*"
_GAP = rf"(?:{_MARK})*{_SPACE}{_ANY_GAP}"
_DASH = rf"[{_DASHES}\x{{ad}}]"
_IN_WORD = rf"(?:[-‐‑\x{{ad}}](?: *\n *)?|{_INVISIBLE})?"


def phrase_pattern(phrase: str) -> str:
    """For RE2."""
    units = _UNIT.findall(unicodedata.normalize("NFC", phrase).translate(_SPELLED_OUT) or phrase)
    pattern = ""
    for before, unit, after in zip(["", *units], units, [*units[1:], ""], strict=False):
        if unit.isspace():
            pattern += _GAP if before and after else r"[\t\pZ]"
        elif _is_dash(unit):
            pattern += _dash(before, unit, after)
        else:
            pattern += _between(before, unit) + _spellings(unit)
    return pattern


def _is_dash(unit: str) -> bool:
    return not unit.isspace() and unit.strip()[0] in _DASHES


def _dash(before: str, unit: str, after: str) -> str:
    dash = f"{_DASH}{{1,{len(unit.strip()) + 1}}}"
    if not (before and after):
        # At an end it may be a sign, which belongs to its figure.
        return f"{_SPACE}*".join(["", dash] if before else [dash, ""] if unit[-1].isspace() else [dash])
    pattern = f"{_ANY_GAP}{dash}{_ANY_GAP}"
    # Conversion may have taken it for a hyphen that only broke a word at a line's end.
    return f"(?:{pattern})?" if len(unit) == 1 and before.isalpha() and after.isalpha() else pattern


def _between(before: str, unit: str) -> str:
    """What may stand where the phrase has nothing."""
    if not before or before.isspace() or _is_dash(before):
        return ""
    if UNSPACED.match(before) or UNSPACED.match(unit):
        return _ANY_GAP
    if before.isalpha() and unit.isalpha():
        return _IN_WORD
    if before.isalnum() and unit.isalnum():
        return r"\^?" if before.isalpha() or unit.isalpha() else ""
    # Within a figure, such as 1.5, a space would make it two.
    is_figure = (before.isdigit() and unit in ".,:/") or (unit.isdigit() and before in ".,:/")
    return f"(?:{_MARK})*" if is_figure else _ANY_GAP


def _spellings(unit: str) -> str:
    if unit in _QUOTES:
        return f"(?:[{_QUOTES}]|''|``)"
    if unit in _LIGATURES:
        plain = _IN_WORD.join(unit) if unit.isalpha() else re.escape(unit)
        return f"(?:{plain}|{_LIGATURES[unit]})"
    forms = dict.fromkeys((unit, unicodedata.normalize("NFD", unit), _TWINS.get(unit, unit)))
    return "(?:" + "|".join("".join(f"\\x{{{ord(character):x}}}" for character in form) for form in forms) + ")"
