"""Times as callers give them."""

from datetime import UTC, datetime

from fsmcp.adapters.filesystem.errors import FileError


def parse_time(text: str, expects: str) -> float:
    """One with no zone is UTC, as results show them. `expects` starts the error's sentence."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        raise FileError(f"{expects} a date or time such as 2027-01-31T14:00:00Z, not {text[:40]!r}.") from None
