"""The requests that a session has made, kept to notice a client that uses one JSON-RPC id for different requests.

Such a client's repeated call cannot be told from a retry. A session's history of requests is a short text of marks,
or `REUSED` for good. `redis.lua` keeps it by the same rule.
"""

from hashlib import blake2s
from zlib import crc32

from fsmcp.wrapper.messages import Message

REUSED = "reused"
KEY_LENGTH = 13
MARK_LENGTH = 22
FIRST_MARKS = 4
"""A client that counts from the start again meets these, however long the session has run."""
LATEST_MARKS = 12


def mark_of(message: Message) -> str:
    """The id or its digest and a colon, which together are the key, then a checksum of the rest and a space."""
    if isinstance(message.id, int) and 0 <= message.id < 2**48:
        return f"{message.id:012x}:{crc32(message.canonical()):08x} "
    key = blake2s(ascii(message.id).encode(), digest_size=6).hexdigest()
    return f"{key}:{crc32(message.canonical()):08x} "


def with_mark(marks: str, mark: str) -> str:
    if marks == REUSED:
        return marks
    if mark[:KEY_LENGTH] in marks:
        return marks if mark in marks else REUSED
    if len(marks) < (FIRST_MARKS + LATEST_MARKS) * MARK_LENGTH:
        return marks + mark
    first = FIRST_MARKS * MARK_LENGTH
    return marks[:first] + marks[first + MARK_LENGTH :] + mark
