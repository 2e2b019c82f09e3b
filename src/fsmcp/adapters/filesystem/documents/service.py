"""The server's side of conversion."""

import json
import os
from dataclasses import replace
from typing import NamedTuple

from fsmcp.adapters.filesystem.documents import worker
from fsmcp.adapters.filesystem.documents.cache import Cache, Key
from fsmcp.adapters.filesystem.documents.languages import installed_languages
from fsmcp.adapters.filesystem.documents.pool import WorkerDied, WorkerPool
from fsmcp.adapters.filesystem.documents.result import VERSION, Converted, Picture
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.api import File, Job
from fsmcp.adapters.filesystem.store.versions import file_digest

CONVERSION_SECONDS = 45
WORKING_SHARE = 0.8
"""The worker stops by itself in good time, so that what it has read is not lost."""
WORKERS = 2


class Unreadable(FileError):
    """The file itself is at fault, so the same bytes will always fail in the same way."""


class ConversionFailed(FileError):
    """The worker was killed, or ran out of time or memory. That may pass, so it must not be remembered."""


class Part(NamedTuple):
    """Some pages or slides (from 1), one sheet, or each sheet's first filled rows.

    A part is quicker, and reaches what a limit cut from the whole. Its lines and offsets are its own.
    """

    pages: range | None = None
    sheet: str | None = None
    rows: int | None = None


WHOLE = Part()


class Document(NamedTuple):
    """An open file that is to be converted."""

    file: File
    form: str
    path: str
    """As its caller knows it."""
    source: Location
    """From the store's root."""

    @property
    def subject(self) -> str:
        return f"{self.path} cannot be read as {self.form}"


class Documents:
    """Converts files in worker processes, and keeps each result for as long as the file has the same bytes."""

    def __init__(self, cache: Cache, *, seconds: float = CONVERSION_SECONDS) -> None:
        self.workers = WorkerPool(worker.__name__, size=WORKERS)
        self.cache = cache
        self._seconds = seconds
        self._ocr = installed_languages()
        self.version = f"{VERSION}-{self._ocr[1] or 'no-ocr'}"
        """A stored result or refusal holds only for the same bytes, format and version."""

    def searchable(self, document: Document, job: Job) -> Converted:
        """The whole document. If that takes too long, only its sections, each marked as cut and with no text.

        Those can be converted and kept one by one, so that repeated searches get through a long scan.
        """
        converted = self.cached(document)
        if converted:
            return converted
        key = self._key(document, WHOLE)
        converted = self.convert(document, job=job)
        if converted.final or len(converted.sections) < 2 or key != self._key(document, WHOLE):
            return converted
        sections = tuple(replace(section, start=0, end=0, cut=True) for section in converted.sections)
        outline = Converted(converted.form, b"", sections)
        self.cache.put(_outline_key(key), outline.to_bytes())
        return outline

    def cached(self, document: Document) -> Converted | None:
        """What `searchable` would give, if that needs no converting."""
        key, job = self._key(document, WHOLE), document.file.job
        answer = self.cache.get(key, job) or self.cache.get(_outline_key(key), job)
        return Converted.from_bytes(_accepted(answer, document.subject)) if answer else None

    def convert(self, document: Document, part: Part = WHOLE, job: Job | None = None) -> Converted:
        """`job` can end the work sooner than the file's own would."""
        file, job = document.file, job or document.file.job
        key = self._key(document, part)
        answer = self.cache.get(key, job)
        if answer:
            return Converted.from_bytes(_accepted(answer, document.subject))
        request = {"task": "text", "form": document.form, "seconds": self._seconds * WORKING_SHARE, "ocr": self._ocr}
        pages = None if part.pages is None else (part.pages.start, part.pages.stop)
        changed_ns = os.fstat(file.descriptor).st_ctime_ns
        answer = self._ask(file, job, document.subject, **request, pages=pages, sheet=part.sheet, rows=part.rows)
        # Another program may have been writing while the worker read.
        status = os.fstat(file.descriptor)
        is_steady = (status.st_size, status.st_ctime_ns) == (file.size, changed_ns) and key == self._key(document, part)
        if is_steady and answer.startswith(worker.REFUSED):
            self.cache.put(key, answer)
        converted = Converted.from_bytes(_accepted(answer, document.subject))
        if is_steady and converted.final:
            self.cache.put(key, answer)
        return converted

    def picture(self, file: File, path: str, page: int | None = None) -> Picture:
        """An image file as model APIs accept it, or one page of a PDF."""
        subject = f"{path} cannot be shown"
        return Picture.from_bytes(_accepted(self._ask(file, file.job, subject, task="picture", page=page), subject))

    def _key(self, document: Document, part: Part) -> Key:
        document.file.job.will_block()
        # By its bytes, since a program can change a file and leave its size and times as they were.
        digest = file_digest(document.file, whole=True)
        return Key([document.source], f"text {self.version} {document.form} {tuple(part)}", digest)

    def _ask(self, file: File, job: Job, subject: str, **request: object) -> bytes:
        try:
            return self.workers.ask(file.descriptor, json.dumps(request).encode(), job, seconds=self._seconds)
        except TimeoutError:
            raise ConversionFailed(
                f"{subject}: converting it took over {self._seconds:g} seconds. Try again when the server is less "
                "busy, or split it."
            ) from None
        except WorkerDied as death:
            cause = "the converter was stopped. Try again" if death.was_killed else worker.TOO_COMPLEX
            raise ConversionFailed(f"{subject}: {cause}.") from None


def _outline_key(key: Key) -> Key:
    return key._replace(recipe=f"{key.recipe} outline")


def _accepted(answer: bytes, subject: str) -> bytes:
    if answer.startswith(worker.REFUSED):
        raise Unreadable(f"{subject}: {answer[1:].decode()}.")
    if answer.startswith(worker.FAILED):
        raise ConversionFailed(f"{subject}: {answer[1:].decode()}.")
    return answer
