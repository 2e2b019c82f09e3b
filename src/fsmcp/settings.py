"""Every setting of the server, from both of its halves."""

from pathlib import Path

from fsmcp.adapters.filesystem.settings import FilesystemSettings
from fsmcp.wrapper.settings import WrapperSettings


class Settings(FilesystemSettings, WrapperSettings):
    @property
    def session_path(self) -> Path:
        return (self.session_file or self.base_data_dir / "sessions" / "sessions.json").expanduser().resolve()
