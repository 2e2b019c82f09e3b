"""The folder that one call is confined to, and the only way that a tool reaches files."""

import logging
import posixpath
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

from fsmcp.adapters.filesystem import paths
from fsmcp.adapters.filesystem.content.reader import HEAD_BYTES, ConvertedReader, TextReader
from fsmcp.adapters.filesystem.documents.service import Document, Documents
from fsmcp.adapters.filesystem.errors import Conflict, Denied, FileError, NotFound, TooLarge, VolumeFull, WrongKind
from fsmcp.adapters.filesystem.history.catalog import Catalog
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.reads import Reads, RecentReads
from fsmcp.adapters.filesystem.history.record import Record, birth
from fsmcp.adapters.filesystem.history.recorder import Author, Outcome, Recorder
from fsmcp.adapters.filesystem.history.retention import Retention, Room
from fsmcp.adapters.filesystem.names import Location, human_size, show, shown
from fsmcp.adapters.filesystem.settings import FilesystemSettings
from fsmcp.adapters.filesystem.store.api import File, Info, Kind, Tree
from fsmcp.adapters.filesystem.store.resolve import Place
from fsmcp.adapters.filesystem.store.store import Store, WorkTree
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.text.media import document_format
from fsmcp.wrapper import Call

logger = logging.getLogger(__name__)

MAX_MEDIA_BYTES = 16 * 1024 * 1024
HOW_TO_CHOOSE = "Call set_base_directory, or connect through /workspaces/{name}/mcp or with the header X-Workspace."
IN_THE_BASE = "It was made in the shared base, not in a workspace."


@dataclass(frozen=True)
class Services:
    """What all calls share."""

    settings: FilesystemSettings
    store: Store
    catalog: Catalog
    retention: Retention
    documents: Documents
    recent_reads: RecentReads = field(default_factory=dict)


class Done(NamedTuple):
    """A change that was planned, and made unless it was a dry run or nothing needed to change."""

    summary: str
    receipt: str
    detail: str
    notes: list[str]
    record: Record | None


class Workspace:
    """One call's view of its folder: it reads the caller's paths, and hands out that folder's tree and history."""

    def __init__(self, services: Services, call: Call) -> None:
        self.services = services
        self.settings = services.settings
        self.call = call
        if services.store.may_block:
            call.will_block()
        self._own: WorkTree | None = None
        self._transaction: Transaction | None = None
        # Not `cached_property`, which in Python 3.11 would make all calls share one lock.
        self._history: History | None = None
        self._recorder: Recorder | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._own:
            self._own.close()

    @property
    def own_tree(self) -> WorkTree:
        if self._own is None:
            chosen = self.call.state.get("workspace")
            self._own = self._open_choice(chosen) if chosen else self._open_boundary()
            self._require_workspace(self._own.root)
        return self._own

    @property
    def tree(self) -> Tree:
        """While a change is being planned, it shows that change's steps so far."""
        return self._transaction or self.own_tree

    @property
    def absolute_path(self) -> str:
        return shown("/" + "/".join(self.own_tree.spellings[0]))

    @property
    def history(self) -> History:
        self._history = self._history or History(self.services.catalog, self.services.retention, self.own_tree)
        return self._history

    @property
    def reads(self) -> Reads:
        reader = self.call.session or f"{self.call.caller.credential} {self.call.run}"
        return Reads(self.services.store, self.own_tree, reader, self.services.recent_reads)

    @property
    def recorder(self) -> Recorder:
        if self._recorder is None:
            call, services = self.call, self.services
            author = Author(call.caller.name, call.run, call.tool, call.session, call.request)
            self._recorder = Recorder(services.catalog, services.retention, self.own_tree, self.reads, author)
        return self._recorder

    def choose(self, path: str) -> None:
        boundary = self._own = self._open_boundary()
        location, info = self.locate_new(path)
        if info and info.kind is not Kind.FOLDER:
            raise Conflict(f"{shown(path)} is a {info.kind}, not a folder. Choose another name.")
        choice = "/".join(location)
        if choice != shown(choice):
            raise FileError(f"{shown(path)} has control characters or bytes that are not text. Choose another name.")
        self.call.remember({"workspace": choice})
        self._require_workspace(boundary.root + location)
        self.call.commit()
        if info is None:
            self._create(boundary.root + location)
        boundary.close()
        self._own = self.services.store.tree(boundary.root + location, self.call)
        logger.info("[Directory] Created/verified workspace directory: %s", self.absolute_path)

    def locate(self, path: str, *, follow: bool = True) -> Place:
        spellings, folders = self.own_tree.spellings, self.services.store.server_folders
        return paths.locate(self.tree, path, follow=follow, spellings=spellings, server_folders=folders)

    def locate_new(self, path: str, *, follow: bool = True) -> Place:
        """Where something is, or can be made."""
        place = self.locate(path, follow=follow)
        if place.info is None:
            paths.refuse_mistake(self.tree, path, place.location)
        return place

    def former_locations(self, path: str) -> list[Location]:
        """What a path may have meant: a write through a link is recorded at its target, and a move at its own name."""
        try:
            locations = [self.locate(path, follow=False).location]
        except Conflict:
            # A file stands where one of its folders was.
            return [tuple(name for name in posixpath.normpath(path).split("/") if name not in ("", ".", ".."))]
        with suppress(FileError):
            locations.append(self.locate(path).location)
        return locations

    def find(self, path: str, *, follow: bool = True) -> tuple[Location, Info]:
        location, info = self.locate(path, follow=follow)
        if info is None:
            raise NotFound(f"{shown(path)} was not found. {paths.suggestion(self.tree, location)}")
        return location, info

    def find_folder(self, path: str) -> Location:
        location, info = self.find(path)
        if info.kind is not Kind.FOLDER:
            raise Conflict(f"{shown(path)} is a {info.kind}, not a folder. Use read_file or get_file_info for it.")
        return location

    def find_file(self, path: str) -> Location:
        location, info = self.find(path)
        require_file(location, info)
        return location

    def locate_file(self, path: str) -> Place:
        """Where a file is, or can be written."""
        location, info = self.locate_new(path)
        if info:
            require_file(location, info)
        elif path.endswith("/"):
            raise Conflict(f"{shown(path)} ends in '/', so it names a folder. Add the file's name.")
        return Place(location, info)

    def read_text(self, file: File, location: Location, encoding: str | None = None) -> TextReader:
        head = file.read(0, HEAD_BYTES)
        form = document_format(location[-1], head)
        if not form:
            return TextReader(file.read, file.size, self.call, show(location), encoding, head=head)
        converted = self.services.documents.convert(self.document(file, location, form))
        return ConvertedReader(converted.text, form, self.call, show(location))

    def document(self, file: File, location: Location, form: str) -> Document:
        return Document(file, form, show(location), self.own_tree.root + location)

    def read_bytes(self, file: File, location: Location) -> bytes:
        if file.size > MAX_MEDIA_BYTES:
            raise TooLarge(
                f"{show(location)} is {human_size(file.size)}, and up to {human_size(MAX_MEDIA_BYTES)} is "
                "sent as base64. Download it from /files instead."
            )
        self.call.reserve(file.size)
        return file.read(0, file.size)

    def change(
        self, plan: Callable[[Transaction], Outcome], *, dry_run: bool = False, force: bool = False, frees: bool = False
    ) -> Done:
        """`plan` may run several times. See `Recorder.change` for `frees`, and its `may_lose` for `force`."""

        def plan_in_view(transaction: Transaction) -> Outcome:
            self._transaction = transaction
            try:
                return plan(transaction)
            finally:
                self._transaction = None

        outcome, record = self.recorder.change(plan_in_view, dry_run=dry_run, may_lose=force, frees=frees)
        receipt = "This was a dry run: nothing was changed." if dry_run else self.receipt(record)
        summary = outcome.summary if isinstance(outcome.summary, str) else outcome.summary([])
        return Done(summary, receipt, outcome.detail, outcome.notes, record)

    def receipt(self, record: Record | None) -> str:
        if record is None:
            return "Nothing needed to change."
        if record.lost:
            text = f"This is change {record.id}. It cannot be undone: {record.lost}."
        elif not record.is_stub and self.call.may_use("undo_change"):
            text = f"This is change {record.id}, which undo_change can revert."
        else:
            text = f"This is change {record.id}."
        return text if record.workspace else f"{text} {IN_THE_BASE}"

    def _require_workspace(self, root: Location) -> None:
        if not root and self.settings.require_workspace:
            self._own = None
            raise Denied(f"This server refuses its shared base (REQUIRE_WORKSPACE). {HOW_TO_CHOOSE}")

    def _open_boundary(self) -> WorkTree:
        """No link is followed, since whoever can write above a workspace could point one at another."""
        boundary = self.call.caller.scope
        try:
            try:
                return self.services.store.tree(boundary, self.call)
            except NotFound:
                self._create(boundary)
                return self.services.store.tree(boundary, self.call)
        except WrongKind:
            raise Denied(
                f"The workspace {show(boundary)} is a file or a link, not a folder. Name the folder."
            ) from None

    def _open_choice(self, chosen: str) -> WorkTree:
        try:
            return self.services.store.tree((*self.call.caller.scope, *chosen.split("/")), self.call)
        except (NotFound, WrongKind):
            raise NotFound(
                f"The workspace {chosen} no longer exists. Call set_base_directory to make it again or choose another."
            ) from None

    def _create(self, root: Location) -> None:
        if not self.call.may_write:
            raise NotFound(f"The workspace {show(root)} does not exist, and a read-only caller cannot make it.")
        self.call.will_block()
        room = Room(self.services.retention, root, self.call)
        while True:
            try:
                self.services.store.make_root(root, self.call, partial(_birth_line, time.time()))
                return
            except VolumeFull as error:
                if not room.make(error, (), 0):
                    raise


def _birth_line(now: float, change_id: int, folder: Location) -> bytes:
    return birth(change_id, now, folder).encode()


def require_file(location: Location, info: Info) -> None:
    if info.kind is Kind.FOLDER:
        raise Conflict(f"{show(location)} is a directory, not a file. Use list_directory for it.")
    if info.kind is not Kind.FILE:
        raise Conflict(f"{show(location)} is a pipe, socket or device, not a regular file.")
