"""The state folder's format: checking it, moving the folder to `STATE_DIR`, and migrating format 1."""

import errno
import fcntl
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fsmcp.adapters.filesystem.errors import FileError, may_pass
from fsmcp.adapters.filesystem.names import Location, split
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.posix import log, system
from fsmcp.adapters.filesystem.store.posix.files import PosixInfo
from fsmcp.adapters.filesystem.store.posix.reserved import STATE_FOLDER
from fsmcp.adapters.filesystem.store.posix.staging import remove
from fsmcp.adapters.filesystem.store.posix.steps import Disk
from fsmcp.adapters.filesystem.store.posix.volume import STATE, Volume

logger = logging.getLogger(__name__)

FORMAT = 2
HEADER_BYTES = 256
LEDGER = "ledger"
"""Format 1 locks this file and reads its version before each change, so an old replica stops once it says 2."""

Converter = Callable[[dict[str, Any]], bytes]


class NewerFormat(FileError):
    """A later release has written the state."""


def stored_format(volume: Volume) -> int | None:
    """None if it is new or damaged."""
    try:
        with open(volume.own_path(LEDGER), "rb") as file:
            version = _header(file.read(HEADER_BYTES)).get("version")
    except FileNotFoundError:
        return None
    if version not in (None, 1, FORMAT):
        raise NewerFormat(f"{volume.state_path} has format {version}, and this release reads {FORMAT}. Upgrade fsmcp")
    return version


def move_state(volume: Volume) -> None:
    """When `STATE_DIR` is newly set, what lies in the base moves there."""
    old, new = volume.path / STATE_FOLDER, volume.state_path
    if old == new or not (old / LEDGER).exists():
        return
    if (new / LEDGER).exists():
        if any(old.glob(f"{log.HISTORY}/*")):
            logger.warning("[History] %s is not used, since STATE_DIR has a history of its own. Delete it", old)
        return
    new.mkdir(0o700, parents=True, exist_ok=True)
    with open(old / LEDGER, "r+b", buffering=0) as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        if (new / LEDGER).exists():
            return
        (new / ".gitignore").write_text("*\n")
        for name in set(os.listdir(old)) - {LEDGER, ".gitignore"}:
            _move(old / name, new / name)
        # The ledger comes last, so a move that is cut short is taken up again.
        (new / f"{LEDGER}.new").write_bytes(content := ledger.read())
        os.sync()
        os.rename(new / f"{LEDGER}.new", new / LEDGER)
        os.sync()
        if _header(content[:HEADER_BYTES]).get("version") == FORMAT:
            shutil.rmtree(old)
        else:
            # A replica of format 1 knows no STATE_DIR, and would start a history of its own here.
            _write_header(ledger.fileno(), 1)
    volume.refresh()


def _move(source: Path, target: Path) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.ENOTEMPTY, errno.EEXIST):
            raise
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            os.sync()
            shutil.rmtree(source)
        else:
            shutil.copy2(source, target)
            os.sync()
            source.unlink()


def bring_up_to_date(volume: Volume, convert: Converter) -> None:
    """It can be cut short and run again: only its last write makes the new log count."""
    if stored_format(volume) == FORMAT:
        return
    with Disk(volume) as disk:
        volume.make_state_folder(disk.cursor, log.FOLDER)
        with disk.open((*STATE, LEDGER), os.O_RDWR | os.O_CREAT) as ledger:
            fcntl.flock(ledger.descriptor, fcntl.LOCK_EX)
            header = _header(os.pread(ledger.descriptor, HEADER_BYTES, 0))
            if header.get("version") == FORMAT:
                return
            old_logs = _old_logs(disk)
            logged = _convert_logs(disk, old_logs, header.get("first", 0), convert)
            length, checksum = header.get("pending") or (0, 0)
            note = os.pread(ledger.descriptor, length, HEADER_BYTES)
            if note and zlib.crc32(note) == checksum and json.loads(note)["id"] not in logged:
                _revert(disk, json.loads(note))
            # Past every id that format 1 gave out, even to a change that was under way or has been pruned.
            _write_header(ledger.descriptor, header.get("next") or (max(logged) + 2 if logged else 1))
        volume.sync(disk.cursor, [STATE])
        for location in old_logs:
            remove(disk.cursor, location)


def first_id(volume: Volume) -> int:
    with open(volume.own_path(LEDGER), "rb") as file:
        return int(_header(file.read(HEADER_BYTES)).get("next", 1))


def _write_header(descriptor: int, next_id: int) -> None:
    fields = json.dumps({"version": FORMAT, "next": next_id}).encode()
    system.write_all(descriptor, fields.ljust(HEADER_BYTES - 1) + b"\n", 0)
    system.sync(descriptor)
    os.ftruncate(descriptor, HEADER_BYTES)


def _header(data: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        fields = json.loads(data)
        if isinstance(fields, dict):
            return fields
    return {}


def _old_logs(disk: Disk) -> list[Location]:
    segments = [name for name in disk.cursor.names((*STATE, log.HISTORY)) if name.isascii() and name.isdecimal()]
    return [place for name in segments if disk.cursor.info(place := (*STATE, log.HISTORY, name, "log"))]


def _convert_logs(disk: Disk, old_logs: list[Location], first: int, convert: Converter) -> set[int]:
    logged = set()
    for location in old_logs:
        path = disk.volume.own_path(log.LOG, str(int(location[-2])))
        if os.path.exists(path) and stored_format(disk.volume) is None:
            # With a damaged ledger, this may be the newer log of a migration that ended long ago.
            continue
        with disk.open(location) as old, old.stream() as lines, open(f"{path}.new", "wb") as new:
            for line in lines:
                with suppress(ValueError, TypeError, KeyError):
                    fields = json.loads(line)
                    if fields["id"] >= first:
                        new.write(b"\n" + convert(fields))
                    logged.add(fields["id"])
            new.flush()
            system.sync(new.fileno())
        os.rename(f"{path}.new", path)
    disk.volume.sync(disk.cursor, [log.FOLDER])
    return logged


def _revert(disk: Disk, record: dict[str, Any]) -> None:
    """Format 1 wrote the record last, so a change that has none never happened."""
    logger.warning("[History] Reverting change %d (%s), which a crash cut short", record["id"], record["tool"])
    for kind, *paths, before, after, _ in reversed(record["steps"]):
        target, source, kept = (split(path or "") for path in paths)
        try:
            if kind in ("put", "move"):
                _revert_put(disk, target, source, kept, after)
            elif kind == "make-parent":
                with suppress(FileNotFoundError):
                    disk.remove_if_empty(target)
            elif kind == "drop-parent":
                disk.cursor.folder(target, create=0o777)
            else:
                _revert_resize(disk, target, source or kept, before, after)
        except OSError as error:
            if may_pass(error):
                raise
            logger.error("[History] Cannot revert %s: %s", "/".join(target), error.strerror)
    disk.sync()


def _revert_put(disk: Disk, target: Location, source: Location, kept: Location, after: str | None) -> None:
    copy, present = disk.cursor.info(kept) if kept else None, disk.cursor.info(target)
    has_arrived = present and after and _mark(present) == (Kind.FOLDER if after.startswith(Kind.FOLDER) else after)
    if source and has_arrived and (copy or not kept) and not disk.cursor.info(source):
        disk.rename(target, source)
        present = None
    if copy and present is None:
        disk.rename(kept, target)
    elif copy and present and present.is_same(copy):
        disk.cursor.unlink(kept)


def _revert_resize(disk: Disk, target: Location, tail: Location, before: str, after: str) -> None:
    """`tail` holds the bytes that were being added or cut."""
    (old_size, old_time), (new_size, _) = (map(int, mark.split(":")[1:]) for mark in (before, after))
    shorter, present = min(old_size, new_size), disk.cursor.info(target)
    if not (present and present.kind is Kind.FILE and tail and disk.cursor.info(tail)) or _mark(present) == before:
        return
    with disk.open(tail) as copy, disk.open(target, os.O_RDWR) as file:
        if copy.size != abs(old_size - new_size) or not shorter <= file.size <= shorter + copy.size:
            return
        # Anything else at the end is another program's.
        found = file.read(shorter, copy.size).rstrip(b"\0")
        if found != copy.read(0, len(found)):
            return
        os.ftruncate(file.descriptor, shorter)
        os.lseek(file.descriptor, shorter, os.SEEK_SET)
        for block in copy.blocks() if old_size > new_size else ():
            system.write_all(file.descriptor, block)
        disk.finish_in_place(file, old_size, old_time)


def _mark(info: PosixInfo) -> str:
    return info.kind if info.kind is Kind.FOLDER else f"{info.kind}:{info.size}:{info.modified_ns}"
