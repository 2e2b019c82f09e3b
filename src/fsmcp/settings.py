"""Every setting of the server, from both of its halves."""

import os
from pathlib import Path

from fsmcp.adapters.filesystem.settings import FilesystemSettings
from fsmcp.wrapper.settings import WrapperSettings


class Settings(FilesystemSettings, WrapperSettings):
    @property
    def session_path(self) -> Path:
        # Unlike `Path.resolve`, this leaves a loop of links for the store to report.
        return Path(os.path.realpath(self.session_file or self.base_data_dir / "sessions" / "sessions.json"))
