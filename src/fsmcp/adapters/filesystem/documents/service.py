"""The server's side of conversion."""

import json
import threading

from cachetools import LRUCache

from fsmcp.adapters.filesystem.documents import worker
from fsmcp.adapters.filesystem.documents.languages import installed_languages
from fsmcp.adapters.filesystem.documents.pool import WorkerDied, WorkerPool
from fsmcp.adapters.filesystem.documents.result import VERSION, Converted, Picture
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.store.api import File

CACHE_BYTES = 48 * 1024 * 1024
CONVERSION_SECONDS = 45
ENTRY_BYTES = 512


class Unreadable(FileError):
    """The file itself is at fault, so the same bytes will always fail in the same way."""

    def __init__(self, subject: str, cause: str) -> None:
        super().__init__(f"{subject}: {cause}.")
        self.cause = cause


class ConversionFailed(FileError):
    """The worker was killed, or ran out of time or memory. That may pass, so it must not be remembered."""


class Documents:
    """Converts files in worker processes, and remembers recent results for as long as a file stays the same."""

    def __init__(self, *, seconds: float = CONVERSION_SECONDS) -> None:
        self.workers = WorkerPool(worker.__name__, size=2)
        self._seconds = seconds
        self._ocr = installed_languages()
        self.version = f"{VERSION}-{self._ocr[1] or 'no-ocr'}"
        """A stored result or refusal holds only for the same bytes, format and version."""
        self._cache: LRUCache[object, Converted | str] = LRUCache(CACHE_BYTES, _cached_size)
        self._lock = threading.Lock()

    def text(self, file: File, form: str, path: str) -> memoryview:
        return memoryview(self.convert(file, form, path).text)

    def convert(
        self,
        file: File,
        form: str,
        path: str,
        *,
        pages: range | None = None,
        sheet: str | None = None,
        rows: int | None = None,
    ) -> Converted:
        """The whole document, or a part: some pages or slides (from 1), one sheet, or each sheet's first filled rows.

        A part is quicker, and reaches what a limit cut from the whole. Its lines and offsets are its own.
        """
        key, subject = (form, file.info.version, pages, sheet, rows), f"{path} cannot be read as {form}"
        with self._lock:
            known = self._cache.get(key)
        if isinstance(known, str):
            raise Unreadable(subject, known)
        if known:
            return known
        # The worker stops by itself in good time, so that what it has read is not lost.
        request = {"task": "text", "form": form, "seconds": self._seconds * 0.8, "ocr": self._ocr}
        request |= {"pages": None if pages is None else (pages.start, pages.stop), "sheet": sheet, "rows": rows}
        try:
            converted = Converted.from_bytes(self._ask(file, subject, **request))
        except Unreadable as error:
            self._remember(key, error.cause)
            raise
        if converted.final:
            self._remember(key, converted)
        return converted

    def picture(self, file: File, path: str, page: int | None = None) -> Picture:
        """An image file as model APIs accept it, or one page of a PDF."""
        return Picture.from_bytes(self._ask(file, f"{path} cannot be shown", task="picture", page=page))

    def _remember(self, key: object, outcome: Converted | str) -> None:
        if _cached_size(outcome) <= CACHE_BYTES:
            with self._lock:
                self._cache[key] = outcome

    def _ask(self, file: File, subject: str, **request: object) -> bytes:
        try:
            answer = self.workers.ask(file.descriptor, json.dumps(request).encode(), file.job, seconds=self._seconds)
        except TimeoutError:
            raise ConversionFailed(
                f"{subject}: converting it took over {self._seconds:g} seconds. Try again when the server is less "
                "busy, or split it."
            ) from None
        except WorkerDied as death:
            cause = "the converter was stopped. Try again" if death.was_killed else worker.TOO_COMPLEX
            raise ConversionFailed(f"{subject}: {cause}.") from None
        if answer.startswith(worker.REFUSED):
            raise Unreadable(subject, answer[1:].decode())
        if answer.startswith(worker.FAILED):
            raise ConversionFailed(f"{subject}: {answer[1:].decode()}.")
        return answer


def _cached_size(outcome: Converted | str) -> int:
    if isinstance(outcome, str):
        return ENTRY_BYTES
    return len(outcome.text) + ENTRY_BYTES * (1 + len(outcome.sections))
