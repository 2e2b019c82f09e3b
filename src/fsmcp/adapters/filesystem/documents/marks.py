"""Marks for text whose look changes its meaning.

A run is wrapped in two of Unicode's noncharacters, which no real text holds and which pass through any library. When a
line is complete, neighbouring runs with the same mark are joined, and the marks are spelled out.
"""

import re
from collections.abc import Collection
from enum import IntEnum


class Mark(IntEnum):
    """From the innermost to the outermost. Each value is the opening character, and the next one closes."""

    RAISED = 0xFDD0
    LOWERED = 0xFDD2
    STRUCK = 0xFDD4
    HIDDEN = 0xFDD6
    INSERTED = 0xFDD8
    DELETED = 0xFDDA


_ANY = re.compile("[\ufdd0-\ufddb]")
_RUNS = {mark: re.compile(f"{chr(mark)}([^{chr(mark)}{chr(mark + 1)}]*){chr(mark + 1)}") for mark in Mark}
_PLAIN_WHEN_RAISED = ("st", "nd", "rd", "th", "®", "™", "©", "°", "*")


def marked(text: str, marks: Collection[Mark]) -> str:
    if text:
        for mark in sorted(marks):
            text = chr(mark) + text + chr(mark + 1)
    return text


def spell_marks(line: str) -> str:
    if not _ANY.search(line):
        return line
    for mark in reversed(Mark):
        line = line.replace(chr(mark + 1) + chr(mark), "")
    for mark, run in _RUNS.items():
        line = run.sub(lambda match, mark=mark: _spelled(mark, match), line)  # type: ignore[misc]
    return _ANY.sub("", line)


def _spelled(mark: Mark, match: re.Match[str]) -> str:
    text, line = match[1], match.string
    core = text.strip()
    if not core:
        return text
    if mark is Mark.STRUCK:
        return f"~~{text}~~"
    if mark is Mark.LOWERED:
        # H2O reads well as it is. Only a figure would be misread.
        follows_digit = line[max(0, match.start() - 1) : match.start()].isdigit()
        return f"_{text}" if follows_digit and core[0].isdigit() else text
    if mark is Mark.RAISED:
        if core in _PLAIN_WHEN_RAISED:
            return text
        runs_on = text[-1] != " " and line[match.end() : match.end() + 1].isalnum()
        return text.replace(core, f"^({core})" if runs_on or " " in core else f"^{core}", 1)
    return text.replace(core, f"[{mark.name.lower()}: {core}]", 1)


def check_box(is_ticked: bool) -> str:
    return "☒" if is_ticked else "☐"
