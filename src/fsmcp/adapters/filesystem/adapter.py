"""Plugs the file tools into the wrapper."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from fsmcp.adapters.filesystem.documents.cache import Cache
from fsmcp.adapters.filesystem.documents.service import Documents
from fsmcp.adapters.filesystem.errors import FileError, NotFound, VolumeFull
from fsmcp.adapters.filesystem.history import format1
from fsmcp.adapters.filesystem.history.catalog import Catalog
from fsmcp.adapters.filesystem.history.recorder import Repeat, note_recent_requests
from fsmcp.adapters.filesystem.history.retention import Limits, Retention
from fsmcp.adapters.filesystem.resources import FileResources
from fsmcp.adapters.filesystem.routes import FileRoutes
from fsmcp.adapters.filesystem.settings import FilesystemSettings
from fsmcp.adapters.filesystem.store.posix.store import PosixStore
from fsmcp.adapters.filesystem.store.posix.volume import SessionFolderError, StateFolderError, Volume
from fsmcp.adapters.filesystem.store.store import Store
from fsmcp.adapters.filesystem.tools import TOOLS
from fsmcp.adapters.filesystem.workspace import Services, Workspace
from fsmcp.wrapper import Adapter, Call, NotFoundError, Setup, StartupError, ToolError

logger = logging.getLogger(__name__)

TIDY_SECONDS = 5
REPEAT = "This call was a repeat of the one that made it, so nothing more was changed."
SECONDS_PER_HOUR = 3600


class FilesystemAdapter(Adapter):
    """Opens the store, runs each tool in its caller's workspace, and keeps the history tidy."""

    instructions = (
        "File tools for one workspace. Paths are relative to it, and '.' is its root. Start with tree, find text with "
        "search_content or a topic with search_documents, and read only the lines that you need. Each change has an "
        "id. show_diff shows what you have changed, and undo_change takes it back."
    )

    def __init__(self, setup: Setup) -> None:
        settings = FilesystemSettings.load()
        store = _open_store(settings, setup)
        catalog = Catalog(store)
        hours = 24 * settings.history_days, settings.history_min_hours
        limits = Limits(hours[0] * SECONDS_PER_HOUR, settings.history_max_bytes, hours[1] * SECONDS_PER_HOUR)
        self._may_write = setup.may_write
        self._fault: str | None = None
        documents = Documents(Cache(store.cache_folder, settings.cache_max_bytes))
        retention = Retention(catalog, limits, documents.cache.clear)
        self._services = Services(settings, store, catalog, retention, documents)
        self.tools = [replace(tool, run=self._in_workspace(tool.run)) for tool in TOOLS]
        self.routes = FileRoutes(self._services).routes
        self.resources = FileResources(self._in_workspace)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Before the first call, so that none sees what a crash left half done.
        self._tidy(at_start=True)
        stopping = threading.Event()
        keeper = threading.Thread(target=self._keep_tidy, args=(stopping,), name="tidy", daemon=True)
        keeper.start()
        try:
            yield
        finally:
            stopping.set()
            await asyncio.to_thread(keeper.join, TIDY_SECONDS)
            self._services.documents.workers.stop_idle(0)
            await asyncio.to_thread(self._services.store.close)

    def check(self) -> None:
        self._services.store.check()
        if self._fault:
            raise FileError(self._fault)

    def _in_workspace(self, function: Callable[[Workspace, Any], Any]) -> Callable[[Call, Any], Any]:
        def run(call: Call, arguments: Any) -> Any:
            try:
                with Workspace(self._services, call) as workspace:
                    try:
                        return function(workspace, arguments)
                    except Repeat as repeat:
                        return f"{repeat.record.outcome} {workspace.receipt(repeat.record)} {REPEAT}".lstrip()
            except FileError as error:
                raise (NotFoundError if isinstance(error, NotFound) else ToolError)(str(error)) from None

        return run

    def _keep_tidy(self, stopping: threading.Event) -> None:
        while not stopping.wait(TIDY_SECONDS):
            self._tidy()

    def _tidy(self, *, at_start: bool = False) -> None:
        services, fault = self._services, None
        try:
            services.documents.workers.stop_idle()
            services.documents.cache.tidy()
            services.store.tidy(is_clock_steady=services.retention.clock.is_steady)
            if self._may_write and at_start:
                note_recent_requests(services.catalog)
            elif self._may_write:
                services.retention.tidy()
        except VolumeFull:
            pass
        except FileError as error:
            fault = str(error)
        if fault and fault != self._fault:
            logger.error("[History] %s", fault)
        self._fault = fault


def _open_store(settings: FilesystemSettings, setup: Setup) -> Store:
    base, state = settings.base_data_dir, settings.state_dir
    try:
        volume = Volume(base, state, session_file=setup.session_file, uses_session_file=setup.uses_session_file)
        return PosixStore(volume, format1.convert, may_write=setup.may_write)
    except SessionFolderError as error:
        raise StartupError(f"SESSION_FILE: {error}") from None
    except StateFolderError as error:
        raise StartupError(f"STATE_DIR: {error}") from None
    except (OSError, FileError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise StartupError(f"BASE_DATA_DIR: cannot use {base}: {reason}") from None
