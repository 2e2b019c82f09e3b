"""Tools that show the history and undo from it."""

import json
import re
from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field

from fsmcp.adapters.filesystem import review
from fsmcp.adapters.filesystem.errors import Conflict, FileError
from fsmcp.adapters.filesystem.history import net, selection
from fsmcp.adapters.filesystem.history.preview import preview
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.history.recorder import Outcome
from fsmcp.adapters.filesystem.history.undo import Undo, plan_undo
from fsmcp.adapters.filesystem.names import Location, counted, show, shown, some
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


def _blank_as_none(value: Any) -> Any:
    """Some models fill in every argument, with an empty string for those that they do not mean."""
    return None if isinstance(value, str) and not value.strip() else value


Word = Annotated[str | None, BeforeValidator(_blank_as_none)]
Id = Annotated[
    int | None,
    Field(ge=1, le=MAX_ID, description="One change, by the id in its result."),
    BeforeValidator(_blank_as_none),
]
NOT_KEPT = "No changes found: this server keeps no history."


class Changes(FileArguments):
    """The arguments that pick changes."""

    aliases: ClassVar[Mapping[str, str]] = {"change_id": "id", "change": "id"}

    id: Id = None
    run: Word = Field(None, description="The changes of this run, as list_changes names it. 'current' is yours.")
    since: Word = Field(None, description="A change's id or an ISO time: all changes from there on.")

    def run_name(self, workspace: Workspace) -> str | None:
        return workspace.call.run if self.run == CURRENT else self.run

    def refuse_both(self) -> None:
        if self.id and (self.run or self.since):
            raise FileError("id names one change, so it cannot go with run or since. Give one or the other.")

    def span(self, workspace: Workspace) -> tuple[list[Record], bool]:
        """Newest first, and whether older ones of them have been pruned."""
        records, is_cut = [], False
        for record in selection.span(workspace.history, self.run_name(workspace), self.since):
            if record.is_stub:
                is_cut = True
            else:
                records.append(record)
                workspace.call.reserve(len(records) * BYTES_PER_RECORD)
        return records, is_cut

    def label(self, workspace: Workspace) -> str:
        run, words = self.run_name(workspace), []
        if run:
            words.append(f"of run {_run_name(run)}")
        if self.since:
            words.append(f"since {shown(self.since[:40])}")
        return " ".join(words)


class ListChanges(Changes):
    path: str = Field(".", description="Only changes at or below this path.")
    limit: Limit = DEFAULT_LIMIT


@tool(Effect.READS)
def list_changes(workspace: Workspace, args: ListChanges) -> Content:
    """List the changes made in this workspace, newest first: id, time, caller, tool, paths and run.
    With id, every path of that change."""
    args.refuse_both()
    if args.id:
        return _one_change(workspace, workspace.history.change(args.id))
    history, locations = workspace.history, workspace.former_locations(args.path)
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
    if not workspace.history.is_kept:
        return NOT_KEPT
    return with_notes(text if lines else "No changes found", [cut] if count < len(lines) else [])


def _one_change(workspace: Workspace, record: Record) -> Content:
    line = _line(workspace, record)
    if len(_first_paths(workspace, record)) == record.count:
        return line
    paths = [" -> ".join(map(show, ends)) for ends in workspace.history.paths(record)]
    text, count = fit(workspace, [line, *paths])
    cut = f"Cut at {counted(count - 1, 'path')} (MAX_READ_BYTES). show_diff with this id and a path shows others."
    return with_notes(text, [cut] if count <= len(paths) else [])


def _line(workspace: Workspace, record: Record) -> str:
    history, remarks = workspace.history, []
    if record.undoes:
        remarks.append(f"undoes {_ids(record.undoes)}")
    if record.partly:
        remarks.append(f"reverts part of {_ids(record.partly)}")
    if record.lost:
        remarks.append("cannot be undone")
    if record.id in history.undone_by:
        remarks.append(f"undone by {history.undone_by[record.id]}")
    elif record.id in history.partly_undone_by:
        remarks.append(f"partly reverted by {history.partly_undone_by[record.id]}")
    fields = [str(record.id), timestamp(record.time), shown(record.caller), record.tool, _paths(workspace, record)]
    fields.append(f"run {_run_name(record.run)}")
    if remarks:
        fields.append(f"({', '.join(remarks)})")
    return "  ".join(fields)


def _run_name(run: str) -> str:
    """Quoted, if it could pass for more than a name."""
    return json.dumps(run, ensure_ascii=False) if re.search(r'  |[("]', run) else run


def _ids(numbers: list[int]) -> str:
    if len(numbers) > MAX_IDS_SHOWN:
        return f"{len(numbers):,} changes from {min(numbers)} to {max(numbers)}"
    return ", ".join(map(str, sorted(numbers)))


def _first_paths(workspace: Workspace, record: Record) -> list[str]:
    return [" -> ".join(map(show, ends)) for ends in workspace.history.first_paths(record)[:MAX_PATHS_SHOWN]]


def _paths(workspace: Workspace, record: Record) -> str:
    paths = _first_paths(workspace, record)
    if record.count > len(paths):
        return f"{', '.join(paths)} and {record.count - len(paths)} more"
    return ", ".join(paths) or "no path"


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
    if not history.is_kept:
        return NOT_KEPT
    if not records:
        return f"No changes found: there are none {args.label(workspace)}. list_changes shows those of every run."
    locations = workspace.former_locations(args.path)
    unknown = {record.id for record in records if record.lost and record.more}
    changes = net.fold(history, [record for record in reversed(records) if record.id not in unknown])
    changes = [change for change in changes if any(map(change.concerns, locations))]
    found = review.describe(workspace, changes, with_diff=not args.summary, advice="For the rest, pass a path.")
    notes = found.notes
    if is_cut:
        notes.append("Earlier changes of these are no longer kept, and are not shown.")
    if unknown:
        notes.append(f"Not shown, as the volume had no room to keep them: {_ids([*unknown])}.")
    ids = {record.id for record in records}
    undone = [number for number, undo in history.undone_by.items() if number in ids and undo not in ids]
    if undone:
        notes.append(f"Undone since, and still shown here: {_ids(undone)}.")
    what = f"change {args.id}" if args.id else f"{counted(len(records), 'change')} {args.label(workspace)}"
    where = f" in {show(locations[0])}" if locations[0] else ""
    heading = f"The net effect of {what}{where}: {found.totals}."
    return with_notes(f"{heading}\n{found.text}" if found.text else heading, notes)


class UndoChange(Changes):
    path: Word = Field(None, description="The latest change at this path that is still in effect.")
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
        choice = _choose_span(workspace, args) if args.run or args.since else _choose_one(workspace, args, only)
        workspace.recorder.room.spare_from = min(record.id for record in choice.records + choice.undone)
        if only:
            undo = Undo(workspace.history, transaction, choice.records, force=args.force)
            undo.plan_only(only)
        else:
            undo = plan_undo(workspace.history, transaction, choice.records, choice.undone, args.force)
        what = f"{some(only)} in {choice.name}" if only else choice.name
        summary = f"{'Would revert' if args.dry_run else 'Reverted'} {what}."
        notes = choice.notes + _notes(undo, dry_run=args.dry_run)
        outcome = Outcome(summary, "", notes, undo.records, not undo.is_whole)
        if args.dry_run:
            found = review.describe(workspace, preview(transaction), advice="For the rest, name some paths in only.")
            outcome.detail, outcome.notes = f"That is: {found.totals}.\n{found.text}", found.notes + notes
        return outcome

    return report(workspace.change(plan, dry_run=args.dry_run, frees=True))


class _Choice(NamedTuple):
    """The changes to revert, newest first."""

    records: list[Record]
    undone: list[Record]
    name: str
    notes: list[str]


def _choose_one(workspace: Workspace, args: UndoChange, only: list[Location]) -> _Choice:
    history = workspace.history
    if args.id:
        record = selection.one(history, args.id)
        if args.path and not history.touches(record, workspace.former_locations(args.path)):
            raise history.not_found("with that id at that path")
    elif args.path:
        record = selection.latest(history, None, workspace.former_locations(args.path))
    else:
        record = selection.latest(history, workspace.call.run, only or [()])
    records = selection.with_partial_undos(history, [record])
    return _Choice(records, [], f"{record.tool} of {_paths(workspace, record)} (id {record.id})", [])


def _choose_span(workspace: Workspace, args: UndoChange) -> _Choice:
    history, label = workspace.history, args.label(workspace)
    records, is_cut = args.span(workspace)
    if not records:
        raise history.not_found(label)
    if is_cut and not args.force:
        raise Conflict(
            f"Nothing was undone: the earliest changes {label} are no longer kept. "
            f"To revert those that are, pass since: {records[-1].id}, or force: true."
        )
    chosen = selection.to_revert(history, records)
    if not chosen:
        raise Conflict(f"All changes {label} are already undone. Undo an undo by its id to have them back.")
    notes = ["Earlier changes of these are no longer kept, and stay as they are."] if is_cut else []
    name = f"{counted(len(chosen), 'change')} {label}"
    return _Choice(chosen, selection.undone_pairs(history, records, chosen), name, notes)


def _notes(undo: Undo, *, dry_run: bool) -> list[str]:
    reverter = undo.reverter
    verb = "would displace" if dry_run else "displaced"
    sentences = {
        f"Force {verb} later work at {{}}. Undoing this undo brings it back.": [*reverter.displaced],
        "Not moved back, since they are no longer there: {}.": [*reverter.missing],
        "Not exactly as they were, since their kept copies had been changed: {}.": [*reverter.restorer.inexact],
        "Later edits to other lines are kept in {}.": reverter.merged,
        "Left in place, since they hold later work: {}.": [*reverter.spared],
    }
    notes = [sentence.format(some(paths, MAX_PATHS_SHOWN)) for sentence, paths in sentences.items() if paths]
    if undo.staying:
        ids = _ids([record.id for record in undo.staying])
        notes.append(f"Left in effect, since they undid later work that was in the way: {ids}.")
    return notes
