"""Scores passages by BM25, over all the shards of one search. FTS5's own score would know only one shard."""

import heapq
import math
from array import array
from typing import NamedTuple

from fsmcp.adapters.filesystem.search.passages import Passage
from fsmcp.adapters.filesystem.search.shards import FIELDS, Shard
from fsmcp.adapters.filesystem.store.api import Job
from fsmcp.adapters.filesystem.text.words import Word

SATURATION, LENGTH_WEIGHT = 1.2, 0.75
"""BM25's usual k1 and b."""
FILE_WEIGHT = 0.3
"""What a word counts for anywhere in the same file, as a party that is named only on a contract's first page."""


class Hit(NamedTuple):
    """A passage that was found."""

    file: int
    """In the order in which the files were added."""
    section: int
    """The number of the section that was converted alone, or else 0."""
    passage: Passage


class Ranking:
    """Collects where the query's words are, shard by shard, in a few bytes for each use."""

    def __init__(self, words: list[Word], job: Job) -> None:
        self._words = words
        self._job = job
        self._file_count = 0
        self._files = array("I")
        self._places = array("I")
        self._postings = [(array("I"), array("f")) for _ in words]

    def add(self, shard: Shard) -> None:
        found = []
        for word in self._words:
            self._job.checkpoint()
            found.append(shard.frequencies(word))
        first = len(self._files)
        for (numbers, frequencies), more in zip(self._postings, found, strict=True):
            numbers.extend([first + number for number in more])
            frequencies.extend(more.values())
        self._files.extend([self._file_count + member for member in shard.places[::FIELDS]])
        self._places.extend(shard.places)
        self._file_count += len(shard.members)

    @property
    def memory(self) -> int:
        return 64 * len(self._files) + 8 * sum(len(numbers) for numbers, _ in self._postings)

    def missing(self) -> list[str]:
        return [word.text for word, (numbers, _) in zip(self._words, self._postings, strict=True) if not numbers]

    def best(self, count: int) -> list[Hit]:
        files, places = self._files, self._places
        lengths = array("I", map(int.__sub__, places[4::FIELDS], places[3::FIELDS]))
        per_byte = SATURATION * LENGTH_WEIGHT * len(lengths) / (sum(lengths) or 1)
        floor = SATURATION * (1 - LENGTH_WEIGHT)
        scores, file_scores = array("d", bytes(8 * len(files))), [0.0] * self._file_count
        for numbers, frequencies in self._postings:
            self._job.checkpoint()
            rarity = math.log(1 + (len(files) - len(numbers) + 0.5) / (len(numbers) + 0.5))
            most = rarity * (SATURATION + 1)
            for number, frequency in zip(numbers, frequencies, strict=True):
                scores[number] += most * frequency / (frequency + floor + per_byte * lengths[number])
            for file in set(map(files.__getitem__, numbers)):
                file_scores[file] += FILE_WEIGHT * rarity
        found = (number for number, score in enumerate(scores) if score)
        hits = []
        for number in heapq.nlargest(count, found, key=lambda number: scores[number] + file_scores[files[number]]):
            _, section, *passage = places[number * FIELDS : (number + 1) * FIELDS]
            hits.append(Hit(files[number], section, Passage(*passage)))
        return hits
