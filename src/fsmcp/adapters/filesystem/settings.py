"""The filesystem adapter's settings."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ByteSize, Field

from fsmcp.wrapper import Environment


def _only_filesystem(backend: str) -> str:
    if backend.lower() != "filesystem":
        raise ValueError(f"{backend!r} is not supported. Files would go to the local disk, and be lost with it")
    return backend


Folder = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]


class FilesystemSettings(Environment):
    """Where the files are, and the limits on them and on their history."""

    base_data_dir: Folder = Field(Path("data"), description="The shared base: the folder that holds every workspace.")
    state_dir: Folder | None = Field(
        None, description="Where the history and the server's other state lie. Unset, it is `.fsmcp` in the base."
    )
    require_workspace: bool = Field(False, description="File tools refuse the shared base itself.")
    max_read_bytes: ByteSize = Field(ByteSize(8 * 2**20), gt=0, description="The text of one result.")
    max_file_bytes: ByteSize = Field(
        ByteSize(2 * 2**30), gt=0, description="One upload, or all that one archive unpacks to."
    )
    history_days: float = Field(7, ge=0, le=36500, description="How long a change can be undone. `0` keeps nothing.")
    history_max_bytes: ByteSize = Field(
        ByteSize(2**30), ge=0, description="What the history keeps for long, split evenly among the workspaces."
    )
    history_min_hours: float = Field(
        24, ge=0, le=876000, description="How long a change stays even if it lies beyond its workspace's share."
    )
    cache_max_bytes: ByteSize = Field(
        ByteSize(2**30), ge=0, description="Converted text and the search index on the volume. `0` keeps none there."
    )
    storage_backend: Annotated[str, AfterValidator(_only_filesystem)] = Field(
        "filesystem", description="Any other value stops the start."
    )
