"""Tools that write and edit."""

import base64
import binascii
import json
from typing import Annotated, Any, Literal

import orjson
from pydantic import BeforeValidator, Field, model_validator

from fsmcp.adapters.filesystem.content.editable import (
    MAX_SURVEYED_BYTES,
    EditableText,
    form_for_append,
    form_of_file,
    refuse_document,
)
from fsmcp.adapters.filesystem.errors import Conflict, FileError, VolumeFull
from fsmcp.adapters.filesystem.history.recorder import Outcome
from fsmcp.adapters.filesystem.names import Location, counted, human_size, show
from fsmcp.adapters.filesystem.store.api import Info, Kind
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.text.diff import MAX_DIFF_BYTES
from fsmcp.adapters.filesystem.text.edits import apply_edit
from fsmcp.adapters.filesystem.text.encoding import Encoding, codec_named, encode
from fsmcp.adapters.filesystem.text.form import Form, in_form, whole_in_form
from fsmcp.adapters.filesystem.tools.common import (
    DryRun,
    EncodingName,
    FileArguments,
    FilePath,
    report,
    with_notes,
)
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Content, Effect, tool

MAX_INDENTATION_BYTES = 4 * 1024 * 1024
METADATA_BYTES = 256 * 1024

_EDIT_NAMES = {"oldtext", "newtext", "oldstring", "newstring", "replaceall"}


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return value
    try:
        compact, indented = orjson.dumps(value).decode(), orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    except TypeError as error:
        if "64-bit" not in str(error):
            raise ValueError("it is nested too deeply. Send it as a string") from None
        compact, indented = (json.dumps(value, ensure_ascii=False, indent=indent) for indent in (None, 2))
    # Indenting what is nested very deeply would multiply its size by hundreds.
    text = indented if len(indented) <= len(compact) + MAX_INDENTATION_BYTES else compact
    return text + "\n" if isinstance(value, dict | list) else text


Text = Annotated[str, BeforeValidator(_as_json)]


class WriteFile(FileArguments):
    path: FilePath
    content: Text = Field(description="The text to write.")
    mode: Literal["overwrite", "append", "create"] = Field(
        "overwrite", description="overwrite (default), append, or create, which refuses a file that exists."
    )
    encoding: str | None = Field(
        None, description="A codec, or base64 to write bytes. Default: the file's own encoding and line ends, or UTF-8."
    )
    force: bool = Field(False, description="Overwrite even a file that has changed since you read it.")


@tool(Effect.CHANGES)
def write_file(workspace: Workspace, args: WriteFile) -> Content:
    """Write a file, making its parent folders. To change part of a file, use edit_file."""
    try:
        return report(workspace.change(lambda change: plan_write(workspace, change, args), force=args.force))
    except VolumeFull as error:
        location, present = workspace.locate_file(args.path)
        if not (present and args.mode == "overwrite" and _fits_in_its_place(workspace, location, present, error)):
            raise
        if not args.force:
            advice = f"There is room only if {show(location)} is lost for good. For that, pass force: true."
            raise VolumeFull(advice=advice) from None
        return _write_in_its_place(workspace, location, present, args)


def plan_write(workspace: Workspace, transaction: Transaction, args: WriteFile) -> Outcome:
    location, present = workspace.locate_file(args.path)
    path = show(location)
    if present and args.mode == "create":
        raise Conflict(f"{path} already exists. Choose another name, or use mode: 'overwrite'.")
    if present and present.size and args.mode == "append":
        return _plan_append(transaction, location, args)
    if present and args.mode == "overwrite" and not args.force:
        workspace.reads.check(transaction, location)
    form = _form(transaction, location) if present else None
    data, notes = _encoded(args, path, form)
    transaction.write(location, data).partial = args.mode == "append"
    if args.mode == "append":
        return Outcome(f"Appended {counted(len(data), 'byte')} to {path}.", notes=notes)
    had = ""
    if present:
        had = f", which had {human_size(present.size)}"
        if form and present.size <= MAX_SURVEYED_BYTES:
            had = f", which had {counted(form.lines, 'line')}"
    return Outcome(f"Wrote {counted(len(data), 'byte')} to {path}{had}.", notes=notes)


def _form(transaction: Transaction, location: Location) -> Form | None:
    with transaction.open(location) as file:
        return form_of_file(file)


def _encoded(args: WriteFile, path: str, form: Form | None) -> tuple[bytes, list[str]]:
    """The bytes of a whole file, and what to say of them."""
    if _is_base64(args):
        return _decode_base64(args.content), []
    refuse_document(path)
    if args.encoding or form is None:
        return encode(args.content, codec_named(args.encoding or "utf-8")), []
    data, encoding = whole_in_form(args.content, form)
    if encoding != form.encoding:
        return data, [f"{path} was in {form.encoding.codec}, which cannot hold this text, so it is now UTF-8."]
    return data, [] if args.content.isascii() else _guess_note(path, encoding)


def _plan_append(transaction: Transaction, location: Location, args: WriteFile) -> Outcome:
    path, notes = show(location), []
    with transaction.open(location) as file:
        if _is_base64(args):
            data = _decode_base64(args.content)
        else:
            form = form_for_append(file, path, args.content, args.encoding)
            data = in_form(args.content, form._replace(line_end=None) if args.encoding else form)
            notes = [] if args.content.isascii() else _guess_note(path, form.encoding)
    if data:
        transaction.append(location, data)
    return Outcome(f"Appended {counted(len(data), 'byte')} to {path}.", notes=notes)


def _fits_in_its_place(workspace: Workspace, location: Location, present: Info, error: VolumeFull) -> bool:
    free = workspace.services.store.space(workspace.own_tree.root + location).free
    return not (error.is_final or present.is_shared) and 0 < error.needed <= free + present.size - METADATA_BYTES


def _write_in_its_place(workspace: Workspace, location: Location, present: Info, args: WriteFile) -> Content:
    """The last resort on a full volume: the old content goes first, to make room for the new."""
    with workspace.own_tree.begin() as reader:
        data, notes = _encoded(args, show(location), _form(reader, location))
    workspace.call.commit()
    workspace.own_tree.erase(location)

    def plan(transaction: Transaction) -> Outcome:
        transaction.keeps = False
        transaction.write(location, data, present.permissions)
        return Outcome(f"Wrote {counted(len(data), 'byte')} to {show(location)}.", notes=notes)

    try:
        return report(workspace.change(plan))
    except VolumeFull:
        raise FileError(
            f"The volume is full. {show(location)} was deleted to make room, and that was not enough."
        ) from None


def _is_base64(args: WriteFile) -> bool:
    return (args.encoding or "").lower() == "base64"


def _decode_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text.encode().translate(None, b" \t\r\n"), validate=True)
    except binascii.Error as error:
        raise FileError(f"The content is not valid base64: {error}. To write text, leave encoding out.") from None


def _guess_note(path: str, encoding: Encoding) -> list[str]:
    note = f"{path} is not UTF-8, and was kept in {encoding.codec}, a guess. To override it, pass encoding."
    return [note] if encoding.guessed else []


class Edit(FileArguments):
    old_text: str = Field(description="The text to replace, quoted exactly. It must match in one place only.")
    new_text: str = Field(description="What replaces it.")
    replace_all: bool = Field(False, description="Replace it wherever it matches.")


class EditFile(FileArguments):
    path: FilePath
    edits: list[Edit] = Field(min_length=1, description="Applied in order, each to the result of the one before.")
    dry_run: DryRun = False
    encoding: EncodingName = None

    @model_validator(mode="before")
    @classmethod
    def _one_edit_at_the_top(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("edits") is not None:
            return given
        edit = {name: value for name, value in given.items() if name.replace("_", "").lower() in _EDIT_NAMES}
        return {name: value for name, value in given.items() if name not in edit} | {"edits": [edit]} if edit else given


@tool(Effect.CHANGES)
def edit_file(workspace: Workspace, args: EditFile) -> Content:
    """Replace pieces of a text file, all of them or none, and get a unified diff.
    The encoding, line ends and everything else stay as they are."""
    done = workspace.change(lambda change: plan_edit(workspace, change, args), dry_run=args.dry_run)
    notes = [*done.notes, done.receipt]
    return with_notes(done.detail, notes) if done.detail else "\n".join(notes)


def plan_edit(workspace: Workspace, transaction: Transaction, args: EditFile, *, in_batch: bool = False) -> Outcome:
    location = workspace.find_file(args.path)
    with transaction.open(location) as file:
        text = EditableText(file, show(location), args.encoding)
    notes = _guess_note(text.path, text.encoding)
    for number, edit in enumerate(args.edits, 1):
        workspace.call.checkpoint()
        try:
            note = apply_edit(
                text.revision, edit.old_text.encode(), edit.new_text.encode(), replace_all=edit.replace_all
            )
        except FileError as error:
            raise FileError(
                str(error) if in_batch else f"{text.path} is unchanged, because of edit {number}: {error}"
            ) from None
        if note:
            notes.append(f"The edit of {text.path} {note}" if in_batch else f"Edit {number} {note}")
    stored = text.stored()
    if text.changed and (in_batch or not args.dry_run):
        transaction.write(location, stored).partial = True
    if in_batch:
        return Outcome("", notes=notes)
    diff = text.diff(min(MAX_DIFF_BYTES, workspace.settings.max_read_bytes))
    counts = f"adds {counted(diff.added, 'line')} and removes {diff.removed:,}"
    if diff.clipped:
        notes.append(
            f"The diff is clipped, so patch cannot apply it. In all, the change {counts}. read_file shows the rest."
        )
    return Outcome(f"Edited {text.path}: the change {counts}.", diff.text, notes)


class CreateDirectory(FileArguments):
    path: str = Field(description="The new folder, relative to the workspace.")


@tool(Effect.ADDS, idempotent=True)
def create_directory(workspace: Workspace, args: CreateDirectory) -> Content:
    """Make a folder, with its parents. One that exists is left as it is."""
    return report(workspace.change(lambda change: plan_folder(workspace, change, args.path)))


def plan_folder(workspace: Workspace, transaction: Transaction, path: str) -> Outcome:
    location, present = workspace.locate_new(path)
    if present and present.kind is not Kind.FOLDER:
        raise Conflict(f"{show(location)} already exists, and is a {present.kind}. Choose another name.")
    if present:
        return Outcome(f"The folder {show(location)} already exists.")
    transaction.make_folder(location)
    return Outcome(f"Created the folder {show(location)}.")
