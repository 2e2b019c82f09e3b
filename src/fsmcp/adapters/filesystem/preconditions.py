"""Conditional and partial requests for one file, as RFC 9110 has them."""

import re
from datetime import UTC
from email.utils import formatdate, parsedate_to_datetime

from starlette.datastructures import Headers

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.store.api import Info

_RANGE = re.compile(r"bytes=\s*(\d{0,19})-(\d{0,19})\s*", re.IGNORECASE)
_TAG = re.compile(r'(W/)?("[^"]*")')


class PreconditionFailed(FileError):
    """The file is not as the request requires."""

    def __init__(self, header: str) -> None:
        super().__init__(f"The file is not as {header} requires, so nothing was done.")


def validators(info: Info) -> dict[str, str]:
    return {"etag": _etag(info), "last-modified": formatdate(_seconds(info), usegmt=True)}


def check(headers: Headers, info: Info | None, *, is_read: bool) -> bool:
    """Raises `PreconditionFailed`. Returns False where a reader's own copy is current."""
    if "if-match" in headers:
        if not _is_listed(headers.getlist("if-match"), info, weakly=False):
            raise PreconditionFailed("If-Match")
    elif info:
        limit = _date(headers.get("if-unmodified-since"))
        if limit is not None and _seconds(info) > limit:
            raise PreconditionFailed("If-Unmodified-Since")
    if "if-none-match" in headers:
        is_listed = _is_listed(headers.getlist("if-none-match"), info, weakly=True)
        if is_listed and not is_read:
            raise PreconditionFailed("If-None-Match")
        return not is_listed
    since = _date(headers.get("if-modified-since")) if is_read else None
    return info is None or since is None or _seconds(info) > since


def wanted_range(headers: Headers, info: Info) -> range | None:
    """None for the whole file, which a server may always send. Empty if the range lies past its end."""
    match = _RANGE.fullmatch(headers.get("range", ""))
    if not (match and any(match.groups())) or headers.get("if-range", _etag(info)) not in validators(info).values():
        return None
    first, last = match.groups()
    if not (first or info.size):
        # An empty file has every end that is asked for, but no Content-Range can say so.
        return None
    if not first:
        return range(max(0, info.size - int(last)), info.size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(info.size, int(last) + 1) if last else info.size)


def _etag(info: Info) -> str:
    return f'"{info.etag}"'


def _seconds(info: Info) -> int:
    return min(max(0, info.modified_ns // 10**9), 253402300799)


def _is_listed(lines: list[str], info: Info | None, *, weakly: bool) -> bool:
    if info is None:
        return False
    tags = ",".join(lines)
    return tags.strip() == "*" or any(tag == _etag(info) and (weakly or not weak) for weak, tag in _TAG.findall(tags))


def _date(text: str | None) -> float | None:
    """None for what is no date, which counts as no condition."""
    try:
        moment = parsedate_to_datetime(text or "")
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None
