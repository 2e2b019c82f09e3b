"""The requests that a session has made, kept to notice a client that uses one JSON-RPC id for different requests.

Such a client's repeated call cannot be told from a retry. A session's history of requests is a short text of marks,
or `REUSED` for good. `redis.lua` keeps it by the same rule.
"""

from hashlib import blake2s

from fsmcp.wrapper.messages import Message

REUSED = "reused"
KEY_LENGTH = 13
MARK_LENGTH = 22
FIRST_MARKS = 4
"""A client that counts from the start again meets these, however long the session has run."""
LATEST_MARKS = 12


def mark_of(message: Message) -> str:
    """A digest of the id and a colon, which together are the key, then a digest of the rest and a space."""
    key = blake2s(ascii(message.id).encode(), digest_size=6).hexdigest()
    return f"{key}:{message.fingerprint[:8]} "


def with_mark(marks: str, mark: str) -> str:
    if marks == REUSED:
        return marks
    if mark[:KEY_LENGTH] in marks:
        return marks if mark in marks else REUSED
    if len(marks) < (FIRST_MARKS + LATEST_MARKS) * MARK_LENGTH:
        return marks + mark
    first = FIRST_MARKS * MARK_LENGTH
    return marks[:first] + marks[first + MARK_LENGTH :] + mark
