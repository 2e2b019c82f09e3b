"""The search index. Each shard is a small FTS5 database of a few files, which never changes once it is built.

A shard is known by the paths and the bytes of its files, and a search uses only shards of exactly the files that it
may see. So none can be stale, replicas need no lock, and no other file has a part in any score.
"""

import json
import sqlite3
from array import array
from collections import defaultdict
from dataclasses import astuple, dataclass
from typing import Self

from fsmcp.adapters.filesystem.search.passages import passages
from fsmcp.adapters.filesystem.search.texts import Text
from fsmcp.adapters.filesystem.store.api import Job
from fsmcp.adapters.filesystem.text.words import Word, indexed

VERSION = 1
"""Raise it whenever the same text would be indexed differently."""
FIELDS = 5
"""Numbers for each passage: its file, which of that file's texts it is in, and its line, start and end."""

_SCHEMA = """
PRAGMA page_size = 1024;
CREATE VIRTUAL TABLE passages USING fts5(
    words, content = '', columnsize = 0, tokenize = "unicode61 remove_diacritics 0 categories 'L* N* M*'"
);
CREATE VIRTUAL TABLE terms USING fts5vocab(passages, row);
CREATE VIRTUAL TABLE uses USING fts5vocab(passages, instance);
"""
_LAST_CHARACTER = chr(0x10FFFF)


@dataclass
class Member:
    """One file of a shard."""

    digest: str
    failure: str = ""
    unread: str = ""


class Shard:
    """The words of some files, by passage."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        self.places = array("I")
        self.text_bytes = 0
        self._database = sqlite3.connect(":memory:")

    @classmethod
    def empty(cls) -> Self:
        shard = cls()
        shard._database.executescript(_SCHEMA)
        return shard

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        shard, start = cls(), data.index(b"\n") + 1
        members, places_bytes = json.loads(data[:start])
        shard.members = [Member(*fields) for fields in members]
        shard.places.frombytes(data[start : start + places_bytes])
        shard._database.deserialize(memoryview(data)[start + places_bytes :])
        return shard

    def to_bytes(self) -> bytes:
        places = self.places.tobytes()
        header = json.dumps([[astuple(member) for member in self.members], len(places)])
        return b"".join((header.encode(), b"\n", places, self._database.serialize()))

    def close(self) -> None:
        self._database.close()

    def add(self, text: Text, data: bytes, name: str, job: Job) -> None:
        """A text of the last member. The file's name counts as part of its first passage."""
        self.text_bytes += len(data)
        job.reserve(2 * self.text_bytes)
        for passage in passages(text, data):
            job.checkpoint()
            words = indexed(f"{name} {data[passage.start : passage.end].decode(errors='replace')}")
            number, name = len(self.places) // FIELDS, ""
            self._database.execute("INSERT INTO passages (rowid, words) VALUES (?, ?)", (number, words))
            self.places.extend((len(self.members) - 1, text.alone.number if text.alone else 0, *passage))

    def finish(self) -> None:
        self._database.commit()

    def frequencies(self, word: Word) -> dict[int, float]:
        """How often each passage has the word, with its other forms counting for less."""
        forms = [word.text]
        if word.prefix:
            bounds = word.prefix, word.prefix + _LAST_CHARACTER
            rows = self._database.execute("SELECT term FROM terms WHERE term >= ? AND term < ?", bounds)
            forms = [form for (form,) in rows if word.weight(form)]
        frequencies: dict[int, float] = defaultdict(float)
        for form in forms:
            weight = word.weight(form)
            for number, count in self._database.execute(
                "SELECT doc, count(*) FROM uses WHERE term = ? GROUP BY doc", (form,)
            ):
                frequencies[number] += weight * count
        return frequencies
