"""Tools that show the history and undo from it."""

import json
import re
from collections.abc import Mapping
from itertools import islice
from typing import Annotated, ClassVar

from pydantic import Field

from fsmcp.adapters.filesystem import review
from fsmcp.adapters.filesystem.errors import Conflict, FileError
from fsmcp.adapters.filesystem.history import net, selection
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.history.recorder import Outcome
from fsmcp.adapters.filesystem.history.undo import Reversal
from fsmcp.adapters.filesystem.names import Location, counted, is_within, show, shown, some
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.tools.common import (
    DEFAULT_LIMIT,
    MAX_ID,
    DryRun,
    FileArguments,
    Limit,
    fit,
    report,
    timestamp,
    with_notes,
)
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Content, Effect, tool

CURRENT = "current"
MAX_PATHS_SHOWN = 20
MAX_IDS_SHOWN = 10
BYTES_PER_RECORD = 4096

Id = Annotated[int | None, Field(ge=1, le=MAX_ID, description="One change, by the id in its result.")]


class Changes(FileArguments):
    aliases: ClassVar[Mapping[str, str]] = {"change_id": "id", "change": "id"}

    id: Id = None
    run: str | None = Field(None, description="The changes of this run, as list_changes names it. 'current' is yours.")
    since: str | None = Field(None, description="A change's id or an ISO time: all changes from there on.")

    def run_name(self, workspace: Workspace) -> str | None:
        return workspace.call.run if self.run == CURRENT else self.run

    def refuse_both(self) -> None:
        if self.id and (self.run or self.since):
            raise FileError("id names one change, so it cannot go with run or since. Give one or the other.")

    def span(self, workspace: Workspace) -> tuple[list[Record], bool]:
        """Newest first, and whether older ones of them have been pruned."""
        records, is_cut = [], False
        for record in selection.span(workspace.history, self.run_name(workspace), self.since):
            is_cut |= record.is_stub
            records += [] if record.is_stub else [record]
            workspace.call.reserve(len(records) * BYTES_PER_RECORD)
        return records, is_cut

    def label(self, workspace: Workspace) -> str:
        run = self.run_name(workspace)
        return " ".join(
            filter(None, (run and f"of run {_run_name(run)}", self.since and f"since {shown(self.since[:40])}"))
        )


class ListChanges(Changes):
    path: str = Field(".", description="Only changes at or below this path.")
    limit: Limit = DEFAULT_LIMIT


@tool(Effect.READS)
def list_changes(workspace: Workspace, args: ListChanges) -> Content:
    """List the changes made in this workspace, newest first: id, time, caller, tool, paths and run.
    With id, every path of that change."""
    args.refuse_both()
    history, locations = workspace.history, workspace.former_locations(args.path)
    if args.id:
        record = history.change(args.id)
        paths = [" -> ".join(map(show, ends)) for ends in history.paths(record)]
        text, count = fit(workspace, [_line(workspace, record), *(paths if len(paths) > MAX_PATHS_SHOWN else [])])
        is_cut = len(paths) > MAX_PATHS_SHOWN and count <= len(paths)
        return with_notes(text, [f"Cut at {counted(count - 1, 'path')} (MAX_READ_BYTES)."] if is_cut else [])
    records = selection.span(history, args.run_name(workspace), args.since)
    records = (record for record in records if not record.is_stub and history.touches(record, locations))
    lines, size = [], 0
    for record in islice(records, args.limit + 1):
        lines.append(_line(workspace, record))
        size += len(lines[-1]) + 1
        if size > workspace.settings.max_read_bytes:
            break
    text, count = fit(workspace, lines[: args.limit])
    cut = f"Cut at {counted(count, 'change')}. For older ones, raise limit or pass a path."
    return with_notes(text if lines else "No changes found", [cut] if count < len(lines) else [])


def _line(workspace: Workspace, record: Record) -> str:
    remarks = [f"undoes {_ids(record.undoes)}"] if record.undoes else []
    if record.partly:
        remarks.append(f"reverts part of {_ids(record.partly)}")
    if record.lost:
        remarks.append("cannot be undone")
    if record.id in workspace.history.undone_by:
        remarks.append(f"undone by {workspace.history.undone_by[record.id]}")
    fields = [str(record.id), timestamp(record.time), shown(record.caller), record.tool, _paths(workspace, record)]
    fields.append(f"run {_run_name(record.run)}")
    return "  ".join([*fields, f"({', '.join(remarks)})"] if remarks else fields)


def _run_name(run: str) -> str:
    """Quoted, if it could pass for more than a name."""
    return json.dumps(run, ensure_ascii=False) if re.search(r'  |[("]', run) else run


def _ids(numbers: list[int]) -> str:
    if len(numbers) > MAX_IDS_SHOWN:
        return f"{len(numbers):,} changes from {min(numbers)} to {max(numbers)}"
    return ", ".join(map(str, sorted(numbers)))


def _paths(workspace: Workspace, record: Record) -> str:
    paths = [" -> ".join(map(show, ends)) for ends in workspace.history.paths(record, whole=False)[:MAX_PATHS_SHOWN]]
    more = f" and {record.count - len(paths)} more" if record.count > len(paths) else ""
    return ", ".join(paths) + more or "no path"


class ShowDiff(Changes):
    path: str = Field(".", description="Only what lies at or below this path.")
    summary: bool = Field(False, description="Only list the files, with their counts of lines.")


@tool(Effect.READS)
def show_diff(workspace: Workspace, args: ShowDiff) -> Content:
    """Show the net effect of one change, a run, or all since a point: the added, changed, moved and deleted files,
    and a unified diff. Default: your own run."""
    args.refuse_both()
    history = workspace.history
    if not (args.id or args.run or args.since):
        args.run = CURRENT
    records, is_cut = ([history.change(args.id)], False) if args.id else args.span(workspace)
    if not records:
        return f"No changes found {args.label(workspace)}. list_changes shows the runs that there are."
    notes = ["Earlier changes of these are no longer kept, and are not shown."] if is_cut else []
    if undone := [record.id for record in records if record.id in history.undone_by]:
        notes.append(f"Undone since: {_ids(undone)}.")
    locations = workspace.former_locations(args.path)
    changes = [
        change
        for change in net.fold(history, [record for record in reversed(records) if not (record.lost and record.more)])
        if any(is_within(end, location) for end in (change.old, change.new) if end for location in locations)
    ]
    if lost := [record.id for record in records if record.lost and record.more]:
        notes.append(f"Not shown, as the volume had no room to keep them: {_ids(lost)}.")
    found = review.describe(workspace, changes, with_diff=not args.summary)
    what = f"change {args.id}" if args.id else f"{counted(len(records), 'change')} {args.label(workspace)}"
    where = f" in {show(locations[0])}" if locations[0] else ""
    return with_notes(
        f"The net effect of {what}{where}: {found.totals}.\n{found.text}".rstrip(" "), found.notes + notes
    )


class UndoChange(Changes):
    path: str | None = Field(None, description="The latest change at this path that is still in effect.")
    only: list[str] = Field([], description="Revert only these paths, and leave the rest.")
    dry_run: DryRun = False
    force: bool = Field(False, description="Undo even if later work is replaced. That work stays in the history.")


@tool(Effect.CHANGES)
def undo_change(workspace: Workspace, args: UndoChange) -> Content:
    """Revert one change, a run, or all since a point, as one change. Later edits to other lines are kept, and it
    refuses if later work would be lost. With no arguments it reverts your latest change, and then the one before."""
    args.refuse_both()
    if args.path is not None and (args.run or args.since):
        raise FileError("path picks one change. To revert some paths of a run or of all since a point, pass only.")

    def plan(transaction: Transaction) -> Outcome:
        # Undos in one workspace take turns, or two could choose the same change.
        transaction.exclude("/".join(("undo", *workspace.own_tree.root)))
        only = [workspace.former_locations(path)[0] for path in args.only]
        records, what, notes = _chosen(workspace, args, only)
        workspace.recorder.room.spare_from = min(record.id for record in records)
        reversal = Reversal(workspace.history, transaction, records, force=args.force)
        reversal.plan(only)
        if transaction.is_empty and reversal.spared:
            raise Conflict(
                f"Nothing was undone: {some([*reversal.spared])} holds later work. Undo the later changes first "
                "(see list_changes), or pass force: true."
            )
        summary = f"{'Would revert' if args.dry_run else 'Reverted'} {f'{some(only)} in ' if only else ''}{what}."
        outcome = Outcome(summary, "", notes + _notes(reversal, dry_run=args.dry_run), records, not reversal.is_whole)
        if args.dry_run:
            found = review.describe(workspace, net.preview(transaction))
            outcome.detail, outcome.notes = f"That is: {found.totals}.\n{found.text}", found.notes + outcome.notes
        return outcome

    return report(workspace.change(plan, dry_run=args.dry_run, frees=True))


def _chosen(workspace: Workspace, args: UndoChange, only: list[Location]) -> tuple[list[Record], str, list[str]]:
    """The changes to revert, newest first, their name in the result, and notes."""
    history = workspace.history
    if not (args.run or args.since):
        locations = workspace.former_locations(args.path) if args.path is not None else only or [()]
        if args.id:
            record = selection.one(history, args.id)
            if args.path is not None and not history.touches(record, locations):
                raise history.not_found("with that id at that path")
        else:
            record = selection.latest(history, workspace.call.run if args.path is None else None, locations)
        what = f"{record.tool} of {_paths(workspace, record)} (id {record.id})"
        return selection.with_partial_undos(history, [record]), what, []
    records, is_cut = args.span(workspace)
    if not records:
        raise history.not_found(args.label(workspace))
    if is_cut and not args.force:
        raise Conflict(
            f"Nothing was undone: the earliest changes {args.label(workspace)} are no longer kept. "
            f"To revert those that are, pass since: {records[-1].id}, or force: true."
        )
    chosen = selection.to_revert(history, records)
    if not chosen:
        raise Conflict(
            f"All changes {args.label(workspace)} are already undone. Undo an undo by its id to have them back."
        )
    notes = ["Earlier changes of these are no longer kept, and stay as they are."] if is_cut else []
    return chosen, f"{counted(len(chosen), 'change')} {args.label(workspace)}", notes


def _notes(reversal: Reversal, *, dry_run: bool) -> list[str]:
    notes = []
    if reversal.displaced:
        verb = "would displace" if dry_run else "displaced"
        notes.append(
            f"Force {verb} later work at {some([*reversal.displaced], MAX_PATHS_SHOWN)}. The history keeps it, "
            "and undoing this undo brings it back."
        )
    if reversal.merged:
        notes.append(f"Later edits to other lines are kept in {some([*reversal.merged], MAX_PATHS_SHOWN)}.")
    if reversal.spared:
        notes.append(f"Left in place, since they hold later work: {some([*reversal.spared], MAX_PATHS_SHOWN)}.")
    return notes
