"""Plugs the file tools into the wrapper."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from prometheus_client import Gauge

from fsmcp.adapters.filesystem.documents.service import Documents
from fsmcp.adapters.filesystem.errors import FileError, NotFound, is_full
from fsmcp.adapters.filesystem.history.books import Retention
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.resources import FileResources
from fsmcp.adapters.filesystem.routes import FileRoutes
from fsmcp.adapters.filesystem.settings import FilesystemSettings
from fsmcp.adapters.filesystem.storage.volume import SessionFolderError, Volume
from fsmcp.adapters.filesystem.tools import TOOLS
from fsmcp.adapters.filesystem.workspace import Services, Workspace
from fsmcp.wrapper import Adapter, Call, NotFoundError, Setup, StartupError, ToolError

logger = logging.getLogger(__name__)

TIDY_SECONDS = 5
SECONDS_PER_DAY = 86400

_FREE_BYTES = Gauge("mcp_volume_free_bytes", "Free space on the volume.", multiprocess_mode="mostrecent")


class FilesystemAdapter(Adapter):
    instructions = (
        "File tools for one workspace. Paths are relative to it, and '.' is its root. Start with tree, find text with "
        "search_content, and read only the lines that you need. Each change has an id, which undo_change reverts."
    )

    def __init__(self, setup: Setup) -> None:
        settings = FilesystemSettings.load()
        retention = Retention(settings.history_days * SECONDS_PER_DAY, settings.history_max_bytes)
        try:
            volume = Volume(
                settings.base_data_dir, session_file=setup.session_file, uses_session_file=setup.uses_session_file
            )
            history = History(volume, retention)
        except SessionFolderError as error:
            raise StartupError(f"SESSION_FILE: {error}") from None
        except (OSError, FileError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise StartupError(f"BASE_DATA_DIR: cannot use {settings.base_data_dir}: {reason}") from None
        self._may_write = setup.may_write
        self._fault: str | None = None
        self._services = Services(settings, volume, history, Documents())
        self.tools = [replace(tool, run=self._in_workspace(tool.run)) for tool in TOOLS]
        self.routes = FileRoutes(self._services).routes
        self.resources = FileResources(self._in_workspace)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Before the first call, so that none sees what a crash left half done.
        self._tidy(thorough=True)
        stopping = threading.Event()
        keeper = threading.Thread(target=self._keep_tidy, args=(stopping,), name="tidy", daemon=True)
        keeper.start()
        try:
            yield
        finally:
            stopping.set()
            await asyncio.to_thread(keeper.join, TIDY_SECONDS)
            self._services.documents.workers.stop_idle(0)
            self._services.history.staging.close()

    def check(self) -> None:
        try:
            self._services.volume.check(writable=self._may_write)
        except OSError as error:
            raise FileError(f"The volume at {self._services.volume.path} does not work: {error.strerror}.") from None
        if self._fault:
            raise FileError(self._fault)

    def _in_workspace(self, function: Callable[[Workspace, Any], Any]) -> Callable[[Call, Any], Any]:
        def run(call: Call, arguments: Any) -> Any:
            try:
                with Workspace(self._services, call) as workspace:
                    return function(workspace, arguments)
            except FileError as error:
                raise (NotFoundError if isinstance(error, NotFound) else ToolError)(str(error)) from None

        return run

    def _keep_tidy(self, stopping: threading.Event) -> None:
        while not stopping.wait(TIDY_SECONDS):
            self._tidy()

    def _tidy(self, *, thorough: bool = False) -> None:
        volume, fault = self._services.volume, None
        try:
            self._services.documents.workers.stop_idle()
            volume.refresh()
            _FREE_BYTES.set(volume.space()[0])
            if self._may_write:
                self._services.history.tidy(thorough=thorough)
            if thorough:
                # The first tidy-up makes the state folder, which must be known by its inode too.
                volume.refresh()
        except OSError as error:
            fault = None if is_full(error) else f"The volume at {volume.path} cannot be written: {error.strerror}."
        except FileError as error:
            fault = str(error)
        if fault and fault != self._fault:
            logger.error("[History] %s", fault)
        self._fault = fault
