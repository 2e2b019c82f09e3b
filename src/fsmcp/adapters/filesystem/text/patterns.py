"""Compiles RE2 patterns, and bounds their memory: a few characters can compile to many megabytes."""

import threading
from typing import Any

import re2

from fsmcp.adapters.filesystem.errors import FileError

MAX_INSTRUCTIONS = 100_000
BYTES_PER_INSTRUCTION = 80
BYTES_PER_PATTERN = 4096

# So that only one pattern that turns out too large exists at a time. Compiling holds the interpreter's lock anyway.
_compiling = threading.Lock()


def compile_pattern(source: bytes, *, ignore_case: bool = False, multiline: bool = False) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.case_sensitive = not ignore_case
    options.never_nl = not multiline
    with _compiling:
        try:
            pattern = re2.compile(source, options)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
            raise FileError(reason.replace("(?m)", "")[:200]) from None
        # The library would keep the last 128, whatever their size.
        re2.purge()
        if pattern.programsize > MAX_INSTRUCTIONS:
            del pattern
            raise FileError("pattern too large")
    return pattern


def memory_of(pattern: Any) -> int:
    return BYTES_PER_PATTERN + BYTES_PER_INSTRUCTION * int(pattern.programsize)
