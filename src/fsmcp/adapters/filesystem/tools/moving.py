"""Tools that move, copy and delete."""

from functools import partial
from typing import NamedTuple

from pydantic import Field

from fsmcp.adapters.filesystem.errors import Conflict, Denied, VolumeFull
from fsmcp.adapters.filesystem.history.recorder import Outcome
from fsmcp.adapters.filesystem.names import Location, counted, is_within, show, shown
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit
from fsmcp.adapters.filesystem.tools.common import AnyPath, FileArguments, report
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Content, Effect, tool


class Transfer(FileArguments):
    source: AnyPath
    destination: str = Field(description="The full new path, including the name. Parent folders are made.")
    overwrite: bool = Field(False, description="Replace what is at the destination.")


class Ends(NamedTuple):
    """The same, from one step of a batch."""

    source: str
    destination: str
    overwrite: bool


@tool(Effect.CHANGES)
def move_file(workspace: Workspace, args: Transfer) -> Content:
    """Move or rename a file or folder. Nothing is replaced unless overwrite is set."""
    return report(workspace.change(lambda change: plan_move(workspace, change, args)))


def plan_move(workspace: Workspace, transaction: Transaction, args: Transfer | Ends) -> Outcome:
    source, target = _ends(workspace, args, follow=False)
    transaction.put(target, transaction.take(source))
    return Outcome(f"Moved {show(source)} to {show(target)}.")


@tool(Effect.CHANGES)
def copy_file(workspace: Workspace, args: Transfer) -> Content:
    """Copy a file or folder. Nothing is replaced unless overwrite is set."""
    return report(workspace.change(lambda change: plan_copy(workspace, change, args)))


def plan_copy(workspace: Workspace, transaction: Transaction, args: Transfer | Ends) -> Outcome:
    source, target = _ends(workspace, args, follow=True)
    transaction.copy(source, target)
    return Outcome(f"Copied {show(source)} to {show(target)}.")


def _ends(workspace: Workspace, args: Transfer | Ends, *, follow: bool) -> tuple[Location, Location]:
    target, present = workspace.locate_new(args.destination, follow=follow)
    source, info = workspace.find(args.source, follow=follow)
    if not (source or follow):
        raise Denied("The workspace root cannot be moved. Name what is inside it.")
    if present and present.is_same(info):
        raise Conflict(f"The source and the destination are the same {info.kind}. Choose another destination.")
    if present and present.kind is not Kind.FOLDER and args.destination.endswith("/"):
        raise Conflict(
            f"{shown(args.destination)} ends in '/', but {show(target)} is a {present.kind}, not a folder. "
            "Give the full new path, including the name."
        )
    is_folder = present.kind is Kind.FOLDER if present else args.destination.endswith("/")
    if is_folder and (info.kind is not Kind.FOLDER or (present and not args.overwrite)):
        state = "already exists, and is" if present else "is"
        raise Conflict(
            f"{shown(args.destination)} {state} a folder. "
            f"To put the source in it, give the destination {show((*target, *source[-1:]))}."
        )
    if present and not args.overwrite:
        raise Conflict(f"{show(target)} already exists. Choose another name, or pass overwrite: true.")
    if is_within(target, source) or is_within(source, target):
        raise Conflict(f"{show(source)} and {show(target)} lie one inside the other. Choose another destination.")
    if present and info.kind is Kind.FOLDER and not is_folder:
        raise Conflict(
            f"{show(target)} is a {present.kind}, and a folder cannot replace it. "
            "Give the full new path, including the name."
        )
    return source, target


class DeleteFile(FileArguments):
    path: AnyPath
    recursive: bool = Field(False, description="Needed for a folder that is not empty.")
    force: bool = Field(False, description="On a full volume, delete even if that cannot be undone.")


@tool(Effect.CHANGES, idempotent=True)
def delete_file(workspace: Workspace, args: DeleteFile) -> Content:
    """Delete a file or folder. undo_change can bring it back."""
    try:
        plan = partial(plan_delete, workspace, path=args.path, recursive=args.recursive)
        return report(workspace.change(plan, force=args.force, frees=True))
    except VolumeFull as error:
        is_kept = workspace.history.is_kept
        if is_kept and not args.force:
            advice = "There is no room even to keep this for undo. To delete it for good, pass force: true."
            raise VolumeFull(advice=advice, volume=error.volume) from None
    # There is no room even to record it, and deleting must always make room.
    location = _deletable(workspace, args.path, args.recursive)
    workspace.call.commit()
    workspace.own_tree.erase(location)
    workspace.recorder.log([location], None)
    return f"Deleted {show(location)}." + (" It cannot be undone: the volume is full." if is_kept else "")


def plan_delete(workspace: Workspace, transaction: Transaction, path: str, *, recursive: bool) -> Outcome:
    location = _deletable(workspace, path, recursive)
    is_folder = transaction.existing(location).info.kind is Kind.FOLDER
    if is_folder and not recursive:
        transaction.remove_empty(location)
    else:
        transaction.take(location)

    def summary(edits: list[Edit]) -> str:
        files = sum(edit.before.files for edit in edits if edit.before)
        return f"Deleted {show(location)}, which held {counted(files, 'file')}."

    return Outcome(summary if is_folder else f"Deleted {show(location)}.")


def _deletable(workspace: Workspace, path: str, recursive: bool) -> Location:
    location, info = workspace.find(path, follow=False)
    if not location:
        raise Denied("The workspace root cannot be deleted. Name what is inside it.")
    if info.kind is Kind.FOLDER and not recursive and not workspace.tree.holds_nothing(location):
        raise Conflict(f"The folder {show(location)} is not empty. To delete all that it holds, pass recursive: true.")
    return location
