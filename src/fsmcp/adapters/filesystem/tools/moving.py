"""Tools that move, copy and delete."""

from pydantic import Field

from fsmcp.adapters.filesystem.errors import Conflict, Denied, is_full
from fsmcp.adapters.filesystem.history.change import Change, require_movable
from fsmcp.adapters.filesystem.names import Location, counted, is_within, shown
from fsmcp.adapters.filesystem.storage import trees
from fsmcp.adapters.filesystem.storage.files import Info, Kind
from fsmcp.adapters.filesystem.tools.common import AnyPath, receipt
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Arguments, Effect, tool


class Transfer(Arguments):
    source: AnyPath
    destination: str = Field(description="The full new path, including the name. Parent folders are made.")
    overwrite: bool = Field(False, description="Replace what is at the destination.")


@tool(Effect.CHANGES)
def move_file(workspace: Workspace, args: Transfer) -> str:
    """Move or rename a file or folder. Nothing is replaced unless overwrite is set."""

    def plan(change: Change) -> str:
        source, info, target = _ends(workspace, args, follow=False)
        state_beside = workspace.services.volume.state_beside
        if state_beside(source) == state_beside(target):
            change.move(source, target, replace=args.overwrite)
        else:
            # Under the lock, so that nothing is written to the source between its copy and its removal.
            change.lock()
            _copy(change, source, info, target, replace=args.overwrite)
            change.remove(source)
        return f"Moved {workspace.show(source)} to {workspace.show(target)}."

    summary, record = workspace.change(plan)
    return f"{summary} {receipt(record)}"


@tool(Effect.CHANGES)
def copy_file(workspace: Workspace, args: Transfer) -> str:
    """Copy a file or folder. Nothing is replaced unless overwrite is set."""

    def plan(change: Change) -> str:
        source, info, target = _ends(workspace, args, follow=True)
        _copy(change, source, info, target, replace=args.overwrite)
        return f"Copied {workspace.show(source)} to {workspace.show(target)}."

    summary, record = workspace.change(plan)
    return f"{summary} {receipt(record)}"


def _ends(workspace: Workspace, args: Transfer, *, follow: bool) -> tuple[Location, Info, Location]:
    target, present = workspace.locate(args.destination, follow=follow)
    source, info = workspace.find(args.source, follow=follow)
    path = workspace.show(target)
    if source == workspace.root and not follow:
        raise Denied("The workspace root cannot be moved. Name what is inside it.")
    if present and present.identity == info.identity:
        raise Conflict(f"The source and the destination are the same {info.kind}. Choose another destination.")
    if present and present.kind is not Kind.FOLDER and args.destination.endswith("/"):
        raise Conflict(
            f"{shown(args.destination)} ends in '/', but {path} is a {present.kind}, not a folder. "
            "Give the full new path, including the name."
        )
    is_folder = present.kind is Kind.FOLDER if present else args.destination.endswith("/")
    if is_folder and (info.kind is not Kind.FOLDER or (present and not args.overwrite)):
        inside = workspace.show((*target, *source[-1:]))
        state = "already exists, and is" if present else "is"
        raise Conflict(
            f"{shown(args.destination)} {state} a folder. To put the source in it, give the destination {inside}."
        )
    if present and not args.overwrite:
        raise Conflict(f"{path} already exists. Choose another name, or pass overwrite: true.")
    if is_within(target, source) or is_within(source, target):
        raise Conflict(f"{workspace.show(source)} and {path} lie one inside the other. Choose another destination.")
    workspace.subject = f"{args.source} or {args.destination}"
    return source, info, target


def _copy(change: Change, source: Location, info: Info, target: Location, *, replace: bool) -> None:
    size = trees.survey(change.cursor, source, info).size
    staged = change.stage(target, size)
    trees.copy(change.cursor, source, change.own, staged, change.sealer, size)
    change.put(target, staged, replace=replace)


class DeleteFile(Arguments):
    path: AnyPath
    recursive: bool = Field(False, description="Needed for a folder that is not empty.")


@tool(Effect.CHANGES, idempotent=True)
def delete_file(workspace: Workspace, args: DeleteFile) -> str:
    """Delete a file or folder. undo_change can bring it back."""
    location, info = workspace.find(args.path, follow=False)
    path = workspace.show(location)

    def check(present: Info) -> None:
        require_movable(workspace.services.volume, workspace.root, location, present)
        if present.kind is Kind.FOLDER and not args.recursive and next(workspace.cursor.batches(location)).names():
            raise Conflict(f"The folder {path} is not empty. To delete all that it holds, pass recursive: true.")

    def plan(change: Change) -> int:
        # Measured before the lock is taken, since a large tree takes a while.
        files = change.survey(location, info).files
        check(change.look(location) or info)
        change.remove(location)
        return files

    check(info)
    try:
        files, record = workspace.change(plan)
    except OSError as error:
        if not is_full(error):
            raise
        # There is no room even to record it, and deleting must always make room.
        workspace.call.commit()
        trees.remove(workspace.cursor, location)
        workspace.cursor.sync(location[:-1])
        workspace.log([location], None)
        return f"Deleted {path}. It cannot be undone: the volume is full."
    held = f", which held {counted(files, 'file')}" if info.kind is Kind.FOLDER else ""
    return f"Deleted {path}{held}. {receipt(record)}"
