"""The rules of one `.gitignore` file."""

import re
import warnings
from contextlib import suppress
from functools import lru_cache

import re2
from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.query import compile_pattern

MAX_GITIGNORE_BYTES = 128 * 1024

# pathspec compiles each line with `re` too, which warns of classes such as `[[a]`.
warnings.filterwarnings("ignore", category=FutureWarning, module="pathspec")


@lru_cache(64)
def parse_gitignore(text: str) -> GitIgnoreSpec | None:
    """Like git, this passes over a line that makes no sense."""
    patterns = []
    for line in text.splitlines():
        with suppress(ValueError, re.error, FileError):
            pattern = GitIgnoreSpecPattern(line)
            if pattern.regex and compile_pattern(pattern.regex.pattern.encode()):
                patterns.append(pattern)
    with suppress(re2.error):
        return GitIgnoreSpec(patterns, backend="re2") if patterns else None
    return None
