"""Converts documents, and remembers the result for as long as the file stays the same."""

import threading

from cachetools import LRUCache

from fsmcp.adapters.filesystem.content import converter
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.storage.files import File
from fsmcp.adapters.filesystem.storage.helpers import HelperDied, Helpers

CACHE_BYTES = 48 * 1024 * 1024
CONVERSION_SECONDS = 45
ENTRY_BYTES = 512


class Documents:
    def __init__(self) -> None:
        self.helpers = Helpers(converter.__name__, most=2)
        self._cache: LRUCache[object, bytes] = LRUCache(CACHE_BYTES, lambda answer: len(answer) + ENTRY_BYTES)
        self._lock = threading.Lock()

    def text(self, file: File, form: str, path: str) -> memoryview:
        key = (form, file.info.version)
        with self._lock:
            answer = self._cache.get(key)
        if answer is None:
            answer = self._convert(file, form)
            with self._lock:
                self._cache[key] = answer
        if answer.startswith(converter.FAILED):
            raise FileError(f"{path} cannot be read as {form}: {answer[1:].decode()}.")
        return memoryview(answer)[1:]

    def _convert(self, file: File, form: str) -> bytes:
        try:
            return self.helpers.ask(file.descriptor, form.encode(), file.job, seconds=CONVERSION_SECONDS)
        except TimeoutError:
            return converter.FAILED + b"it takes over %d seconds to convert. Split it" % CONVERSION_SECONDS
        except HelperDied:
            return converter.FAILED + converter.TOO_COMPLEX.encode()
