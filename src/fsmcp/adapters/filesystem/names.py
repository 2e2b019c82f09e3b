"""Where things are, and how their names are shown to callers."""

import re
import unicodedata
from collections.abc import Collection, Sequence

Location = tuple[str, ...]
"""Real names from a root down, with no `..` and no link among the folders. A caller's path may have both."""

_UNSHOWABLE = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")


def is_within(location: Location, folder: Location) -> bool:
    return location[: len(folder)] == folder


def shown(name: str) -> str:
    """One line of valid text. Control characters and bytes that are not UTF-8 become `\\xNN`, which lookups accept."""
    if name.isprintable():
        return name
    return _UNSHOWABLE.sub(
        lambda match: "".join(f"\\x{b:02x}" for b in match[0].encode(errors="surrogateescape")), name
    )


def all_shown(names: list[str]) -> list[str]:
    return names if "".join(names).isprintable() else [shown(name) for name in names]


def canonical(name: str) -> str:
    """The same for all the spellings that a caller cannot tell apart."""
    return unicodedata.normalize("NFC", shown(name))


def has_other_spellings(name: str) -> bool:
    if "\\x" in name:
        return True
    return not name.isascii() and unicodedata.normalize("NFC", name) != unicodedata.normalize("NFD", name)


def human_size(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1024:
            return f"{size} B" if unit == "B" else f"{size:.2f} {unit}"
        size /= 1024
    return f"{size:.2f} TB"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def show(location: Location) -> str:
    """As a caller would write it."""
    return shown("/".join(location)) or "."


def split(path: str) -> Location:
    """The reverse of joining a location with `/`, as stored records do."""
    return tuple(path.split("/")) if path else ()


def common_folder(locations: Collection[Location]) -> Location:
    """The deepest folder that holds all of them."""
    first, last = min(location[:-1] for location in locations), max(location[:-1] for location in locations)
    depth = 0
    while depth < len(first) and first[depth] == last[depth]:
        depth += 1
    return first[:depth]


def some(locations: Sequence[Location], most: int = 5) -> str:
    """The first few, and the number of the rest."""
    named = ", ".join(map(show, locations[:most]))
    return f"{named} and {len(locations) - most:,} more" if len(locations) > most else named
