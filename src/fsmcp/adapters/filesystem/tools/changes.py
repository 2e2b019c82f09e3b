"""Tools that show the history and undo from it."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from pydantic import Field

from fsmcp.adapters.filesystem.errors import Conflict, FileError
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.history.undo import plan_undo
from fsmcp.adapters.filesystem.names import counted, shown
from fsmcp.adapters.filesystem.storage.steps import Move
from fsmcp.adapters.filesystem.tools.common import DEFAULT_LIMIT, Limit, fit, receipt, timestamp, with_notes
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Arguments, Content, Effect, tool

MAX_PATHS_SHOWN = 20


class ListChanges(Arguments):
    path: str = Field(".", description="Only changes at or below this path. Default: the whole workspace.")
    limit: Limit = DEFAULT_LIMIT


@tool(Effect.READS)
def list_changes(workspace: Workspace, args: ListChanges) -> Content:
    """List the changes made in this workspace, newest first: id, time, caller, tool and paths."""
    records = filter(_at(workspace, args.path), workspace.services.history.changes(workspace.root, workspace.call))
    lines: list[str] = []
    undone_by: dict[int, int] = {}
    for record in islice(records, args.limit + 1):
        remarks = [f"undoes {record.undoes}"] * bool(record.undoes) + ["cannot be undone"] * bool(record.lost)
        if record.id in undone_by:
            remarks.append(f"undone by {undone_by[record.id]}")
        if record.undoes:
            undone_by[record.undoes] = record.id
        fields = (str(record.id), timestamp(record.time), shown(record.caller), record.tool, _paths(workspace, record))
        lines.append("  ".join(fields) + f"  ({', '.join(remarks)})" * bool(remarks))
    text, count = fit(workspace, lines[: args.limit])
    cut = [f"Cut at {counted(count, 'change')}. For older ones, raise limit or pass a path."] * (count < len(lines))
    return with_notes(text if lines else "No changes found", cut)


class UndoChange(Arguments):
    id: int | None = Field(None, ge=1, description="The change's id, from its result or from list_changes.")
    path: str = Field(".", description="Without an id, the latest change at this path is undone.")
    force: bool = Field(False, description="Undo even if later work is replaced. That work stays in the history.")


@tool(Effect.CHANGES)
def undo_change(workspace: Workspace, args: UndoChange) -> str:
    """Revert one change, whole: the one with this id, or else the latest at path. It refuses if later work would be
    lost. An undo is a change too, so to step further back, give the id of each earlier change."""
    is_at_path = _at(workspace, args.path)
    undone, record = workspace.change(
        lambda change: plan_undo(change, lambda r: args.id in (None, r.id) and is_at_path(r), force=args.force)
    )
    return f"Reverted {undone.tool} of {_paths(workspace, undone)} (id {undone.id}). {receipt(record)}"


def _at(workspace: Workspace, path: str) -> Callable[[Record], bool]:
    """A write through a link is recorded under the link's target, and a move of it under its own name."""
    try:
        locations = {workspace.locate(path, follow=False).location}
    except Conflict as error:
        raise FileError(f"{error} Give the change's id instead.") from None
    with suppress(FileError):
        locations.add(workspace.locate(path).location)
    return lambda record: any(map(record.touches, locations))


def _paths(workspace: Workspace, record: Record) -> str:
    steps = [step for step in record.steps if step.places]
    paths = [
        " -> ".join(map(workspace.show, step.places)) if isinstance(step, Move) else workspace.show(step.target)
        for step in steps[:MAX_PATHS_SHOWN]
    ]
    return ", ".join(paths) + f" and {len(steps) - MAX_PATHS_SHOWN} more" * (len(steps) > MAX_PATHS_SHOWN)
