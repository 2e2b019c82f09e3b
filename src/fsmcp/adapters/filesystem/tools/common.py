"""Arguments and pieces of results that several tools share."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from fsmcp.adapters.filesystem.workspace import Done, Workspace
from fsmcp.wrapper import Arguments, Content

DEFAULT_LIMIT = 2000
MAX_COUNT = 2**31 - 1
MAX_ID = 2**53 - 1
MIN_SECONDS, MAX_SECONDS = -62135596800, 253402300799
"""The years 1 to 9999. A file can have any time."""


def _not_huge(count: int | None) -> int | None:
    if count and count > MAX_COUNT:
        raise ValueError(f"should be at most {MAX_COUNT}")
    return count


NOT_HUGE = AfterValidator(_not_huge)
"""Checked but not listed, since the bound would tell a model nothing."""
FilePath = Annotated[str, Field(description="The file's path.")]
FolderPath = Annotated[str, Field(description="The folder. Default: the workspace.")]
AnyPath = Annotated[str, Field(description="The file or folder.")]
Limit = Annotated[int, Field(ge=1, description=f"The most entries. Default: {DEFAULT_LIMIT}."), NOT_HUGE]
Excludes = Annotated[list[str], Field(default_factory=list, description="Patterns to leave out.")]
IncludeIgnored = Annotated[bool, Field(description="Also what .gitignore names, and .git.")]
DryRun = Annotated[bool, Field(description="Show the diff, and change nothing.")]
EncodingName = Annotated[str | None, Field(description="Such as cp1252. Needed only if a guess was wrong.")]


class FileArguments(Arguments):
    """Also takes the names that models bring from other tool sets."""

    aliases: ClassVar[Mapping[str, str]] = {"file_path": "path", "old_string": "oldText", "new_string": "newText"}


def with_notes(text: str, notes: Sequence[str]) -> Content:
    """Notes start with a blank line, since some clients join text blocks with nothing between them."""
    return [text, "\n\n" + "\n".join(notes)] if notes else text


def report(done: Done) -> Content:
    text = f"{done.summary} {done.receipt}"
    return with_notes(f"{text}\n{done.detail}" if done.detail else text, done.notes)


def timestamp(seconds: float) -> str:
    seconds = min(max(seconds, MIN_SECONDS), MAX_SECONDS)
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def fit(workspace: Workspace, lines: Sequence[str]) -> tuple[str, int]:
    """As many whole lines as one result may hold, and their number."""
    text, most = "\n".join(lines), workspace.settings.max_read_bytes
    workspace.call.reserve(min(len(text), most))
    if len(text) * 4 <= most or len(data := text.encode()) <= most:
        return text, len(lines)
    end = max(0, data.rfind(b"\n", 0, most + 1))
    return data[:end].decode(), data.count(b"\n", 0, end + 1)
