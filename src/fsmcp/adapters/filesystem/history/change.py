"""One change in the making. New content is staged first, with no lock held; the steps are then planned under it."""

import errno
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from fsmcp.adapters.filesystem.errors import Conflict, Denied, TooLarge
from fsmcp.adapters.filesystem.history.books import Books
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, relative
from fsmcp.adapters.filesystem.storage import trees
from fsmcp.adapters.filesystem.storage.cursor import Cursor
from fsmcp.adapters.filesystem.storage.files import File, Info, Kind
from fsmcp.adapters.filesystem.storage.sealer import Sealer
from fsmcp.adapters.filesystem.storage.steps import Append, Cut, DropParent, MakeParent, Move, Put, Step, file_mark
from fsmcp.adapters.filesystem.storage.volume import Volume

MAX_NEW_PARENTS = 256
"""Each is recorded with its whole path, so the record grows with the square of their number."""


class Stale(Conflict):
    """What the change was worked out from has changed since."""


class Change:
    def __init__(self, history: History, cursor: Cursor, root: Location) -> None:
        self.history = history
        self.cursor = cursor
        self.own = history.volume.own_cursor(cursor.job)
        """Reaches staged content."""
        self.sealer = Sealer()
        """Takes staged files. They are on disk before any step is planned."""
        self.root = root
        self.steps: list[Step] = []
        self.undoes: int | None = None
        self._books: Books | None = None
        self._exit = ExitStack()
        self._scrap: list[Location] = []
        self._planned: dict[Location, Info | None] = {}
        self._folders: set[Location] = set()
        self._surveys: dict[tuple[int, ...], trees.Survey] = {}
        self._displaced = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sealer.close()
        self.own.reset()
        pending = self._books and self._books.header.pending
        self._exit.close()
        # A change that could not be reverted yet still needs what it staged and displaced.
        if pending:
            self.history.staging.postpone(self._scrap)
        elif self._scrap:
            self.history.staging.discard(self._scrap)

    def stage(self, target: Location, size: int = 0) -> Location:
        """A name at which to build what will be put at `target`. It is removed unless it is used."""
        if size:
            self.history.require_room(size, target)
        self._scrap.append(self.history.staging.new_name(self.own, target))
        return self._scrap[-1]

    @contextmanager
    def stage_file(self, target: Location, size: int = 0) -> Iterator[tuple[Location, File]]:
        """The file gets the owner and mode of the one that it will replace."""
        staged = self.stage(target, size)
        with self.own.create(staged) as file:
            self._inherit(target, file)
            yield staged, file

    def stage_bytes(self, target: Location, data: bytes) -> Location:
        with self.stage_file(target, len(data)) as (staged, file):
            file.write(data)
            self.sealer.add(file)
        return staged

    def lock(self) -> Books:
        """From here until the change ends, no other change starts, in any process."""
        self.sealer.flush()
        if self._books is None:
            self._books = self._exit.enter_context(self.history.locked(self.cursor.job))
            self.cursor.reset()
            self.own.reset()
        return self._books

    def look(self, location: Location) -> Info | None:
        """What will be there once the steps so far are taken."""
        self.lock()
        if location in self._planned:
            return self._planned[location]
        try:
            return self.cursor.info(location)
        except NotADirectoryError:
            return None

    def survey(self, location: Location, info: Info) -> trees.Survey:
        """Remembered, so that a large tree can be measured before the lock is taken."""
        if info.kind is not Kind.FOLDER:
            return trees.survey(self.own, location, info)
        if info.version not in self._surveys:
            self._surveys[info.version] = trees.survey(self.own, location, info)
        return self._surveys[info.version]

    def put(self, target: Location, staged: Location, *, replace: bool, unchanged: Info | None = None) -> None:
        info = _existing(self.own.info(staged))
        mark = self.survey(staged, info).mark
        present = self.look(target)
        if unchanged and (present is None or present.version != unchanged.version):
            raise Stale(f"{self.show(target)} was changed by another program at the same moment. Try again.")
        self._add(Put(target, staged, after=mark), info, replace=replace)

    def move(self, source: Location, target: Location, *, replace: bool) -> None:
        info = self._movable(source)
        self._add(Move(target, source, after=info.mark), info, replace=replace)
        self._planned[source] = None

    def remove(self, target: Location) -> None:
        self._movable(target)
        self._add(Put(target), None, replace=True)

    def append(self, target: Location, tail: Location, *, same_as: Info, modified_ns: int | None = None) -> None:
        present, added = self.look(target), _existing(self.own.info(tail))
        if present is None or present.identity != same_as.identity:
            raise Stale(f"{self.show(target)} was replaced at the same moment. Try again.")
        after = file_mark(present.size + added.size, modified_ns or time.time_ns())
        self.steps.append(Append(target, tail, before=present.mark, after=after, inode=present.status.st_ino))

    def cut(self, target: Location, present: Info, size: int, modified_ns: int) -> None:
        self.steps.append(Cut(target, before=present.mark, after=file_mark(size, modified_ns)))
        self._displaced += present.size - size

    def drop_parent(self, folder: Location) -> None:
        self.steps.append(DropParent(folder))

    def commit(self, caller: str, tool: str) -> Record:
        books, history = self.lock(), self.history
        self.cursor.job.commit()
        lost = history.admit(books, self._displaced, self.steps[-1].target)
        size = 0 if lost else self._displaced
        record = Record(books.header.next, time.time(), caller, tool, self.steps, size, self.undoes, lost)
        for number, step in enumerate(self.steps):
            if step.before and not isinstance(step, Append):
                step.kept = self.stage(step.target) if lost else history.log.slot(record.id, number, step.target)
        books.commit(record, logged=history.retention.keeps_anything)
        self.cursor.reset()
        used = {step.source for step in self.steps if isinstance(step, Put)}
        self._scrap = [staged for staged in self._scrap if staged not in used]
        # The change is made, so nothing from here may fail it. The next tidy-up trims instead.
        with suppress(OSError):
            history.trim(books, record.id)
        return record

    def show(self, location: Location) -> str:
        return relative(location, self.root)

    def _add(self, step: Step, arriving: Info | None, *, replace: bool) -> None:
        target = step.target
        if present := self.look(target):
            if not replace:
                raise Conflict(f"{self.show(target)} already exists. Choose another name, or ask to overwrite it.")
            if arriving and not self.undoes and (arriving.kind is Kind.FOLDER) != (present.kind is Kind.FOLDER):
                raise Conflict(
                    f"{self.show(target)} is a {present.kind}, and a {arriving.kind} cannot replace it. "
                    "Give the full new path, including the name."
                )
            self._movable(target)
            step.before, size, _ = self.survey(target, present)
            self._displaced += size
        elif arriving:
            self._make_parents(target)
        self.steps.append(step)
        self._planned[target] = arriving

    def _movable(self, location: Location) -> Info:
        info = _existing(self.look(location))
        require_movable(self.history.volume, self.root, location, info)
        return info

    def _make_parents(self, target: Location) -> None:
        missing = []
        parent = target[:-1]
        while parent not in self._folders and parent != self.root and self.look(parent) is None:
            missing.append(parent)
            parent = parent[:-1]
            if len(missing) > MAX_NEW_PARENTS:
                raise TooLarge(f"The path needs more than {MAX_NEW_PARENTS} new folders. Choose a flatter one.")
        if parent not in self._folders and (kind := _existing(self.look(parent)).kind) is not Kind.FOLDER:
            raise Conflict(f"{self.show(target)} cannot be made: {self.show(parent)} is a {kind}, not a folder.")
        self._folders.update((parent, *missing))
        self.steps += map(MakeParent, reversed(missing))

    def _inherit(self, target: Location, file: File) -> None:
        present = self.cursor.info(target)
        if present and present.kind is Kind.FILE:
            if not self.cursor.may_write(target):
                raise Denied(f"Permission denied: {self.show(target)} is read-only. Write to another path.")
            with self.cursor.open(target) as original:
                file.copy_metadata(original)
        elif (parent := self.cursor.info(target[:-1])) and parent.status.st_mode & stat.S_ISGID:
            file.set_owner(-1, parent.status.st_gid)


def require_movable(volume: Volume, root: Location, location: Location, info: Info) -> None:
    if location == root:
        raise Denied("The workspace root cannot be deleted, moved or replaced. Name what is inside it.")
    if info.kind is Kind.FOLDER and volume.reserved.lies_in(location, info.identity):
        raise Denied(f"{relative(location, root)} holds a mount or the server's own state. Name what is inside it.")


def _existing(info: Info | None) -> Info:
    if info is None:
        raise FileNotFoundError(errno.ENOENT, "removed while the change was being made")
    return info
