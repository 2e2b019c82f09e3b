"""The folder that one call is confined to, and the only way that a tool reaches files."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Self, TypeVar

from rapidfuzz import fuzz, process

from fsmcp.adapters.filesystem.content.reader import HEAD_BYTES, TextReader
from fsmcp.adapters.filesystem.documents.service import Documents
from fsmcp.adapters.filesystem.errors import Conflict, Denied, FileError, NotFound, TooLarge, explain, is_full
from fsmcp.adapters.filesystem.history.change import Change, Stale
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, human_size, relative, shown
from fsmcp.adapters.filesystem.settings import FilesystemSettings
from fsmcp.adapters.filesystem.storage.files import File, Info, Kind
from fsmcp.adapters.filesystem.storage.resolve import Place, resolve
from fsmcp.adapters.filesystem.storage.volume import Volume
from fsmcp.adapters.filesystem.text.media import document_format
from fsmcp.wrapper import Call

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_MEDIA_BYTES = 16 * 1024 * 1024
MAX_LOGGED_PATHS = 20
MAX_COMPARED_NAMES = 20_000
HOW_TO_CHOOSE = "Call set_base_directory, or connect through /workspaces/{name}/mcp or with the header X-Workspace."


@dataclass(frozen=True)
class Services:
    """What all calls share."""

    settings: FilesystemSettings
    volume: Volume
    history: History
    documents: Documents


class Workspace:
    def __init__(self, services: Services, call: Call) -> None:
        self.services = services
        self.settings = services.settings
        self.call = call
        if not services.volume.is_local:
            call.will_block()
        self.cursor = services.volume.cursor(call)
        self.subject = "."
        """The path that the call is working on, for errors that come from the system."""
        self._root: Location | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.cursor.reset()
        if isinstance(error, OSError):
            raise self.explain(error) from error

    def explain(self, error: FileError | OSError) -> FileError:
        return error if isinstance(error, FileError) else explain(error, shown(self.subject[:500]))

    @property
    def root(self) -> Location:
        if self._root is None:
            chosen = self.call.state.get("workspace")
            self._root = self._open_choice(chosen) if chosen else self._allowed(self._open_boundary())
        return self._root

    @property
    def absolute_path(self) -> str:
        return shown(str(self.services.volume.path.joinpath(*self.root)))

    def choose(self, path: str) -> None:
        boundary, self.subject = self._open_boundary(), path
        location, info = resolve(self.cursor, boundary, path, follow=True, bases=self.services.volume.spellings)
        if info and info.kind is not Kind.FOLDER:
            raise Conflict(f"{shown(path)} is a {info.kind}, not a folder. Choose another name.")
        if (choice := "/".join(location[len(boundary) :])) != shown(choice):
            raise FileError(f"{shown(path)} has control characters or bytes that are not text. Choose another name.")
        self.call.remember({"workspace": choice})
        self._root = self._allowed(location)
        self.call.commit()
        if info is None:
            self._create(location)
        logger.info("[Directory] Created/verified workspace directory: %s", self.absolute_path)

    def locate(self, path: str, *, follow: bool = True) -> Place:
        root, self.subject = self.root, path
        return resolve(self.cursor, root, path, follow=follow, bases=self.services.volume.spellings)

    def find(self, path: str, *, follow: bool = True) -> tuple[Location, Info]:
        location, info = self.locate(path, follow=follow)
        if info is None:
            raise NotFound(f"{shown(path)} was not found. {self._suggestion(location)}")
        return location, info

    def find_folder(self, path: str) -> Location:
        location, info = self.find(path)
        if info.kind is not Kind.FOLDER:
            raise Conflict(f"{shown(path)} is a {info.kind}, not a folder. Use read_file or get_file_info for it.")
        return location

    def find_file(self, path: str) -> Location:
        location, info = self.find(path)
        self.require_file(location, info)
        return location

    def locate_file(self, path: str) -> Place:
        """Where a file is, or can be written."""
        location, info = self.locate(path)
        if info:
            self.require_file(location, info)
        elif path.endswith("/"):
            raise Conflict(f"{shown(path)} ends in '/', so it names a folder. Add the file's name.")
        return Place(location, info)

    def require_file(self, location: Location, info: Info) -> None:
        if info.kind is Kind.FOLDER:
            raise Conflict(f"{self.show(location)} is a directory, not a file. Use list_directory for it.")
        if info.kind is not Kind.FILE:
            raise Conflict(f"{self.show(location)} is a pipe, socket or device, not a regular file.")

    def read_text(self, file: File, location: Location, encoding: str | None = None) -> TextReader:
        path = self.show(location)
        head = file.read(0, HEAD_BYTES)
        if not (form := document_format(location[-1], head)):
            return TextReader(file.read, file.size, self.call, path, encoding, head=head)
        text = self.services.documents.text(file, form, path)
        reader = TextReader(lambda at, length: bytes(text[at : at + length]), len(text), self.call, path, "utf-8")
        reader.converted_from = form
        return reader

    def read_bytes(self, location: Location) -> bytes:
        with self.cursor.open(location) as file:
            if file.size > MAX_MEDIA_BYTES:
                raise TooLarge(
                    f"{self.show(location)} is {human_size(file.size)}, and up to {human_size(MAX_MEDIA_BYTES)} is "
                    "sent as base64. Download it from /files instead."
                )
            self.call.reserve(file.size)
            return file.read(0, file.size)

    def show(self, location: Location) -> str:
        return relative(location, self.root)

    def begin(self) -> Change:
        return Change(self.services.history, self.cursor, self.root)

    def commit(self, change: Change) -> Record:
        record = change.commit(self.call.caller.name, self.call.tool)
        self.log(record.places, record.id)
        return record

    def change(self, plan: Callable[[Change], T]) -> tuple[T, Record | None]:
        """Plans and commits one change. There is no record if `plan` added no step.

        A plan that was overtaken by another change runs again with the lock held throughout, so it cannot lose twice.
        """
        overtaken = False
        while True:
            try:
                with self.begin() as change:
                    if overtaken:
                        change.lock()
                    outcome = plan(change)
                    return outcome, self.commit(change) if change.steps else None
            except Stale:
                if overtaken:
                    raise
                overtaken = True
            except OSError as error:
                self.make_room(error)

    def make_room(self, error: OSError) -> None:
        """Returns if what failed with `error` is worth trying again."""
        if not (is_full(error) and self.services.history.give_way(self.call)):
            raise error

    def log(self, places: list[Location], change_id: int | None) -> None:
        caller, tool = self.call.caller.name, self.call.tool
        for start in range(0, len(places), MAX_LOGGED_PATHS):
            paths = [relative(place, ()) for place in places[start : start + MAX_LOGGED_PATHS]]
            fields = {"fields": {"caller": caller, "tool": tool, "paths": paths, "change": change_id}}
            logger.info("[Change] %s %s %s (change %s)", caller, tool, ", ".join(paths), change_id, extra=fields)

    def _allowed(self, root: Location) -> Location:
        if not root and self.settings.require_workspace:
            raise Denied(f"This server refuses its shared base (REQUIRE_WORKSPACE). {HOW_TO_CHOOSE}")
        return root

    def _open_boundary(self) -> Location:
        """No link is followed, since whoever can write above a workspace could point one at another."""
        boundary = self.call.caller.scope
        self.subject = "/".join(boundary) or "."
        try:
            self.cursor.folder(boundary)
        except FileNotFoundError:
            self._create(boundary)
        except NotADirectoryError:
            raise Denied(f"The workspace {self.subject} is a file or a link, not a folder. Name the folder.") from None
        return boundary

    def _open_choice(self, chosen: str) -> Location:
        root = (*self.call.caller.scope, *chosen.split("/"))
        try:
            self.cursor.folder(root)
        except (FileNotFoundError, NotADirectoryError):
            raise NotFound(
                f"The workspace {chosen} no longer exists. Call set_base_directory to make it again or choose another."
            ) from None
        return root

    def _create(self, root: Location) -> None:
        if not self.call.may_write:
            raise NotFound(
                f"The workspace {shown(self.subject)} does not exist, and a read-only caller cannot make it."
            )
        self.call.will_block()
        while True:
            try:
                self.cursor.folder(root, create=0o777)
                return
            except OSError as error:
                self.make_room(error)

    def _suggestion(self, location: Location) -> str:
        depth = len(self.root) + 1
        with suppress(OSError):
            while depth < len(location) and self.cursor.info(location[:depth]):
                depth += 1
            folder, rest = location[: depth - 1], location[depth:]
            names = [*islice(chain.from_iterable(b.names() for b in self.cursor.batches(folder)), MAX_COMPARED_NAMES)]
            close = process.extract(
                location[depth - 1], names, scorer=fuzz.ratio, processor=str.lower, limit=3, score_cutoff=65
            )
            if close:
                return f"Did you mean {' or '.join(self.show((*folder, name, *rest)) for name, _, _ in close)}?"
        return "Paths are relative to the workspace. list_directory and search_files show what is there."
