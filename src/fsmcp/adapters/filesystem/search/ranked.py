"""Finds the passages that best fit some words, and brings the index up to date on the way."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from xxhash import xxh3_128, xxh32_intdigest

from fsmcp.adapters.filesystem.documents.cache import Key
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import Location, counted, human_size, show
from fsmcp.adapters.filesystem.search import shards
from fsmcp.adapters.filesystem.search.candidates import locations
from fsmcp.adapters.filesystem.search.content import READ_ALONE
from fsmcp.adapters.filesystem.search.passages import MAX_BLOCKS, MAX_PLAIN_BYTES, utf8
from fsmcp.adapters.filesystem.search.ranking import Hit, Ranking
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.search.shards import Member, Shard
from fsmcp.adapters.filesystem.search.texts import PLAIN, Source, Text, Texts
from fsmcp.adapters.filesystem.text.query import MAX_QUERY_LENGTH
from fsmcp.adapters.filesystem.text.words import Word, words
from fsmcp.wrapper import Stopped

MAX_WORDS = 200
USUAL_SHARD_FILES, MAX_SHARD_FILES = 64, 256
MAX_SHARD_BYTES = 8 * 1024 * 1024

Files = list[tuple[Location, str]]
"""Each with the digest of its bytes."""


class RankedSearch:
    """One query over the files of a selection, with an account of what could not be searched."""

    def __init__(self, selection: Selection, query: str) -> None:
        distinct = [*dict.fromkeys(words(query[:MAX_QUERY_LENGTH]))]
        if not distinct:
            raise FileError("The query has no word or number. To find signs or exact text, use search_content.")
        if len(distinct) > MAX_WORDS or len(query) > MAX_QUERY_LENGTH:
            raise FileError(f"The query is too long. Give up to {MAX_WORDS} words, those that matter most.")
        self.texts = Texts(selection)
        self._selection = selection
        self._workspace = selection.workspace
        self._documents = self._workspace.services.documents
        self._ranking = Ranking([Word(word) for word in distinct], self._workspace.call)
        self._files: Files = []
        self._pending: Files = []
        self._was_building = False
        """Whether time ran out in a shard that was then searched as far as it had come."""
        self._notes: dict[str, None] = {}

    def run(self, limit: int) -> list[str]:
        with self.texts.until_time_runs_out():
            for source in filter(None, map(self.texts.open, locations(self._selection))):
                with source.file:
                    self._pending.append((source.location, _digest(source)))
                # Names decide where a shard ends, so a new file changes only its own shard.
                is_last = xxh32_intdigest(ascii(source.location).encode()) % USUAL_SHARD_FILES == 0
                if is_last or len(self._pending) == MAX_SHARD_FILES:
                    self._search_pending()
            self._search_pending()
        if self._pending and not self._was_building:
            self.texts.stopped_at = self._pending[0][0]
        self.texts.use_remaining_time()
        return self._shown(self._ranking.best(limit))

    def notes(self) -> list[str]:
        notes = [*self.texts.notes(), *self._notes]
        missing = self._ranking.missing()
        if missing and self._files and self.texts.stopped_at is None:
            notes.append(f"No passage has: {', '.join(word[:40] for word in missing[:10])}.")
        return [note.replace("pass includeIgnored", "use search_content with includeIgnored") for note in notes]

    def _search_pending(self) -> None:
        while self._pending:
            self.texts.job.checkpoint()
            stored = self._documents.cache.get(self._key(), self._workspace.call)
            with closing(Shard.from_bytes(stored) if stored else Shard.empty()) as shard:
                if not stored:
                    self._build(shard)
                self._ranking.add(shard)
            for (location, _), member in zip(self._pending, shard.members, strict=False):
                self._files.append((location, member.digest))
                self.texts.note_gaps(location, member.failure, member.unread)
            del self._pending[: len(shard.members)]
            self._workspace.call.reserve(self._ranking.memory)

    def _key(self) -> Key:
        root = self._workspace.own_tree.root
        # With the root, since a shard's notes name files from there.
        recipe = f"index {shards.VERSION} {self._documents.version} {root}"
        digest = xxh3_128(" ".join(digest for _, digest in self._pending).encode()).hexdigest()
        return Key([root + location for location, _ in self._pending], recipe, digest)

    def _build(self, shard: Shard) -> None:
        """It takes the first pending files, as many as fit. If time runs out, it has those that were done by then."""
        paths, is_final = [location for location, _ in self._pending], True
        with self.texts.until_time_runs_out(), closing(self.texts.each(paths)) as sources:
            for source in sources:
                # A file that has gone since keeps its place.
                shard.members += [Member("") for _ in range(len(shard.members), paths.index(source.location))]
                self._index(shard, source)
                is_final &= source.is_final
                if shard.text_bytes > MAX_SHARD_BYTES:
                    break
            else:
                shard.members += [Member("") for _ in range(len(shard.members), len(paths))]
        shard.finish()
        self._was_building = self.texts.stopped_at is not None
        pairs = zip(shard.members, self._pending, strict=False)
        is_current = all(member.digest == digest for member, (_, digest) in pairs)
        if is_final and is_current and self.texts.stopped_at is None:
            self._documents.cache.put(self._key(), shard.to_bytes())

    def _index(self, shard: Shard, source: Source) -> None:
        member = Member(_digest(source))
        shard.members.append(member)
        for text in self.texts.read(source):
            name = "" if text.alone else show(source.location[-1:]).rsplit(".", 1)[0]
            shard.add(text, utf8(text.reader), name, self.texts.job)
        member.failure, member.unread = source.failure, source.unread
        if source.form == PLAIN and source.file.size > MAX_PLAIN_BYTES:
            member.unread = f"all after {human_size(MAX_PLAIN_BYTES)}, which search_content reaches"
        # Another program may have written it meanwhile.
        source.is_final &= member.digest == _digest(source)

    def _shown(self, hits: list[Hit]) -> list[str]:
        """The index holds no text, so each passage is taken from its file."""
        texts: dict[Hit, str] = {}
        for file in dict.fromkeys(hit.file for hit in hits):
            try:
                texts.update(self._passages(file, [hit for hit in hits if hit.file == file]))
            except Stopped:
                self._notes[f"Time ran out before {show(self._files[file][0])} could be shown. Search again."] = None
        shown: list[str] = []
        room = int(self._workspace.settings.max_read_bytes)
        for text in filter(None, map(texts.get, hits)):
            room -= len(text.encode()) + 2
            if room < 0:
                self._notes[f"Cut at {counted(len(shown), 'passage')} (MAX_READ_BYTES)."] = None
                return shown or [text.partition("\n")[0]]
            shown.append(text)
        return shown

    def _passages(self, file: int, hits: list[Hit]) -> Iterator[tuple[Hit, str]]:
        location, digest = self._files[file]
        wanted = {hit.section for hit in hits}
        source = self.texts.open(location)
        if source:
            with source.file:
                for text in self.texts.read(source) if _digest(source) == digest else ():
                    section = text.alone.number if text.alone else 0
                    data = utf8(text.reader) if section in wanted else b""
                    here = [hit for hit in hits if hit.section == section]
                    if all(hit.passage.end <= len(data) for hit in here):
                        yield from ((hit, self._passage(text, data, hit)) for hit in here)
                        wanted.discard(section)
                    if not wanted:
                        return
        self._notes[f"{show(location)} fits too, but changed or failed during the search. Search again."] = None

    def _passage(self, text: Text, data: bytes, hit: Hit) -> str:
        line, start, end = hit.passage
        place = text.place(line)
        if text.alone:
            self._notes[READ_ALONE] = None
        title = f"{text.reader.path}:{line}: [{place}]" if place else f"{text.reader.path}:{line}:"
        # Indented, so that a blank line or a path in the text is not taken for the next passage.
        lines = data[start:end].decode(errors="replace").rstrip().split("\n")
        return "\n  ".join([title, *(line.rstrip() for line in lines)])


def _digest(source: Source) -> str:
    digest = xxh3_128(f"{source.form} {source.file.size} ".encode())
    if source.file.size <= len(source.head):
        digest.update(source.head)
    else:
        for block in islice(source.file.blocks(), MAX_BLOCKS + 1 if source.form == PLAIN else None):
            digest.update(block)
    return digest.hexdigest()
