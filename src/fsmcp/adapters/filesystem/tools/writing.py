"""Tools that write and edit."""

import base64
import binascii
from itertools import chain
from typing import Annotated, Any, Literal

import orjson
from pydantic import BeforeValidator, Field

from fsmcp.adapters.filesystem.content.editable import EditableText, encode_addition, refuse_document
from fsmcp.adapters.filesystem.errors import Conflict, FileError
from fsmcp.adapters.filesystem.history.change import Change, Stale
from fsmcp.adapters.filesystem.names import Location, counted
from fsmcp.adapters.filesystem.storage.files import File, Kind
from fsmcp.adapters.filesystem.text.diff import MAX_DIFF_BYTES
from fsmcp.adapters.filesystem.text.edits import apply_edit
from fsmcp.adapters.filesystem.text.encoding import Encoding, codec_named, encode
from fsmcp.adapters.filesystem.tools.common import DryRun, EncodingName, FilePath, FolderPath, receipt, with_notes
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Arguments, Content, Effect, tool

MAX_INDENTATION_BYTES = 4 * 1024 * 1024


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return value
    try:
        compact, indented = orjson.dumps(value), orjson.dumps(value, option=orjson.OPT_INDENT_2)
    except TypeError:
        raise ValueError("it is nested too deeply. Send it as a string") from None
    # Indenting what is nested very deeply would multiply its size by hundreds.
    text = indented if len(indented) <= len(compact) + MAX_INDENTATION_BYTES else compact
    return text.decode() + "\n" * isinstance(value, dict | list)


class WriteFile(Arguments):
    path: FilePath
    content: Annotated[str, BeforeValidator(_as_json)] = Field(description="The text to write.")
    mode: Literal["overwrite", "append", "create"] = Field(
        "overwrite", description="overwrite (default), append, or create, which refuses a file that exists."
    )
    encoding: str | None = Field(None, description="utf-8 (default), another codec, or base64 to write bytes.")


@tool(Effect.CHANGES)
def write_file(workspace: Workspace, args: WriteFile) -> Content:
    """Write a file, making its parent folders. To change part of a file, use edit_file."""
    is_binary = (args.encoding or "").lower() == "base64"
    notes: list[str] = []

    def plan(change: Change) -> str:
        location, info = workspace.locate_file(args.path)
        path = workspace.show(location)
        if info and args.mode == "create":
            raise Conflict(f"{path} already exists. Choose another name, or use mode: 'overwrite'.")
        if info and info.size and args.mode == "append":
            with workspace.cursor.open(location) as file:
                if is_binary:
                    data = _decode_base64(args.content)
                else:
                    data, encoding = encode_addition(file, path, args.content, args.encoding)
                    notes[:] = _guess_note(path, encoding) if not args.content.isascii() else []
                if data:
                    _append(change, location, file, data)
        else:
            if not is_binary:
                refuse_document(path)
            data = (
                _decode_base64(args.content)
                if is_binary
                else encode(args.content, codec_named(args.encoding or "utf-8"))
            )
            staged = change.stage_bytes(location, data)
            if args.mode == "append" and _version(change, location) != (info and info.version):
                raise Stale(f"{path} was written by another program at the same moment. Try again.")
            change.put(location, staged, replace=args.mode != "create")
        return f"{'Appended' if args.mode == 'append' else 'Wrote'} {counted(len(data), 'byte')} to {path}."

    summary, record = workspace.change(plan)
    return with_notes(f"{summary} {receipt(record)}", notes)


def _append(change: Change, location: Location, file: File, data: bytes) -> None:
    if file.info.status.st_nlink == 1:
        change.append(location, change.stage_bytes(location, data), same_as=file.info)
        return
    # Another name shares these bytes, perhaps in the history or in another workspace, and must not change with them.
    with change.stage_file(location, file.size) as (staged, copy):
        for block in chain(file.blocks(), [data]):
            copy.write(block)
        copy.seal()
    change.put(location, staged, replace=True, unchanged=file.info)


def _version(change: Change, location: Location) -> object:
    present = change.look(location)
    return present and present.version


def _decode_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text.encode().translate(None, b" \t\r\n"), validate=True)
    except binascii.Error as error:
        raise FileError(f"The content is not valid base64: {error}. To write text, leave encoding out.") from None


def _guess_note(path: str, encoding: Encoding) -> list[str]:
    note = f"{path} is not UTF-8, and was kept in {encoding.codec}, a guess. To override it, pass encoding."
    return [note] if encoding.guessed else []


class Edit(Arguments):
    old_text: str = Field(description="The text to replace, quoted exactly. It must match in one place only.")
    new_text: str = Field(description="What replaces it.")
    replace_all: bool = Field(False, description="Replace it wherever it matches.")


class EditFile(Arguments):
    path: FilePath
    edits: list[Edit] = Field(min_length=1, description="Applied in order, each to the result of the one before.")
    dry_run: DryRun = False
    encoding: EncodingName = None


@tool(Effect.CHANGES)
def edit_file(workspace: Workspace, args: EditFile) -> Content:
    """Replace pieces of a text file, all of them or none, and get a unified diff.
    The encoding, line ends and everything else stay as they are."""

    def plan(change: Change) -> tuple[str, list[str]]:
        location = workspace.find_file(args.path)
        with workspace.cursor.open(location) as file:
            text = EditableText(file, workspace.show(location), args.encoding)
        notes = _guess_note(text.path, text.encoding)
        for number, edit in enumerate(args.edits, 1):
            workspace.call.checkpoint()
            try:
                note = apply_edit(
                    text.revision, edit.old_text.encode(), edit.new_text.encode(), replace_all=edit.replace_all
                )
                if note:
                    notes.append(f"Edit {number} {note}")
            except FileError as error:
                raise FileError(f"{text.path} is unchanged, because of edit {number}: {error}") from None
        stored = text.stored()
        diff = text.diff(min(MAX_DIFF_BYTES, workspace.settings.max_read_bytes))
        if diff.clipped:
            notes.append(
                f"The diff is clipped, so patch cannot apply it. In all, the change adds {counted(diff.added, 'line')} "
                f"and removes {diff.removed:,}. read_file shows the rest."
            )
        if text.changed and not args.dry_run:
            change.put(location, change.stage_bytes(location, stored), replace=True, unchanged=text.info)
        return diff.text, notes

    (diff, notes), record = workspace.change(plan)
    notes.append("This was a dry run: nothing was changed." if args.dry_run else receipt(record))
    return with_notes(diff, notes) if diff else "\n".join(notes)


class CreateDirectory(Arguments):
    path: FolderPath


@tool(Effect.ADDS, idempotent=True)
def create_directory(workspace: Workspace, args: CreateDirectory) -> str:
    """Make a folder, with its parents. One that exists is left as it is."""

    def plan(change: Change) -> str:
        change.lock()
        location, info = workspace.locate(args.path)
        path = workspace.show(location)
        if info and info.kind is not Kind.FOLDER:
            raise Conflict(f"{path} already exists, and is a {info.kind}. Choose another name.")
        if info:
            return f"The folder {path} already exists."
        change.own.make_folder(staged := change.stage(location))
        change.put(location, staged, replace=False)
        return f"Created the folder {path}."

    summary, record = workspace.change(plan)
    return f"{summary} {receipt(record)}"
