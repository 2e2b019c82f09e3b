"""The tool that makes many changes as one."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from fsmcp.adapters.filesystem import review
from fsmcp.adapters.filesystem.errors import FileError, Stale, VolumeFault, VolumeFull
from fsmcp.adapters.filesystem.history.preview import preview
from fsmcp.adapters.filesystem.history.recorder import Outcome
from fsmcp.adapters.filesystem.names import counted, shown
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.tools import moving, writing
from fsmcp.adapters.filesystem.tools.common import DryRun, FileArguments, report
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Content, Effect, tool

MAX_STEPS = 10_000
MAX_NAMED = 20

_TOOLS = {
    "write": "write_file",
    "edit": "edit_file",
    "move": "move_file",
    "copy": "copy_file",
    "delete": "delete_file",
    "mkdir": "create_directory",
}
_NEEDS = {"write": {"content"}, "edit": {"old_text", "new_text"}, "move": {"destination"}, "copy": {"destination"}}
_TAKES = {
    "write": {"mode", "encoding", "force"},
    "edit": {"replace_all", "encoding"},
    "move": {"overwrite"},
    "copy": {"overwrite"},
    "delete": {"recursive"},
}
_ACTIONS: dict[str, Any] = {"enum": list(_TOOLS)}


class Step(FileArguments):
    aliases: ClassVar[Mapping[str, str]] = {"source": "path"}

    action: str = Field(description="What to do.", json_schema_extra=_ACTIONS)
    path: str = Field(description="The file or folder. For move and copy, the source.")
    destination: str | None = Field(None, description="For move and copy: the full new path.")
    content: writing.Text | None = Field(None, description="For write.")
    old_text: str | None = Field(None, description="For edit. It must match in one place only.")
    new_text: str | None = Field(None, description="For edit.")
    overwrite: bool = Field(False, description="For move and copy: replace what is at the destination.")
    recursive: bool = Field(False, description="For delete: needed for a folder that is not empty.")
    # Not listed, to keep the list of tools short. The errors of write_file and edit_file name them as the way on.
    mode: SkipJsonSchema[Literal["overwrite", "append", "create"]] = "overwrite"
    encoding: SkipJsonSchema[str | None] = None
    force: SkipJsonSchema[bool] = False
    replace_all: SkipJsonSchema[bool] = False


class BatchChanges(FileArguments):
    changes: list[Step] = Field(min_length=1, max_length=MAX_STEPS, description="Each sees the result of those before.")
    dry_run: DryRun = False


@tool(Effect.CHANGES)
def batch_changes(workspace: Workspace, args: BatchChanges) -> Content:
    """Write, edit, move, copy, delete and make folders in one call: up to 10,000 steps, in order, all or none.
    It is one change, with one undo."""
    _refuse_bad_steps(workspace, args.changes)
    counts = Counter(step.action for step in args.changes)
    steps = f"{counted(len(args.changes), 'step')} ({', '.join(f'{n:,} {action}' for action, n in counts.items())})"

    def plan(transaction: Transaction) -> Outcome:
        notes: list[str] = []
        for number, step in enumerate(args.changes, 1):
            workspace.call.progress(number, len(args.changes), "steps planned")
            try:
                notes += _plan_step(workspace, transaction, step).notes
            except (Stale, VolumeFull, VolumeFault):
                raise
            except FileError as error:
                raise FileError(f"Nothing was changed, because of {_named(number, step)}: {error}") from None
        notes = _first(notes, "note")
        if not args.dry_run:
            return Outcome(f"Took {steps}.", notes=notes)
        found = review.describe(workspace, preview(transaction))
        return Outcome(f"Would take {steps}.", f"That is: {found.totals}.\n{found.text}", notes + found.notes)

    return report(workspace.change(plan, dry_run=args.dry_run, frees=counts.keys() == {"delete"}))


def _refuse_bad_steps(workspace: Workspace, steps: list[Step]) -> None:
    faults = []
    for number, step in enumerate(steps, 1):
        objection = _objection(workspace, step)
        if objection:
            faults.append(f"{_named(number, step)}: {objection}")
    if faults:
        raise FileError("Nothing was changed, because of " + "\n".join(_first(faults, "bad step")))


def _objection(workspace: Workspace, step: Step) -> str | None:
    if step.action not in _TOOLS:
        return f"There is no such action. Use one of: {', '.join(_TOOLS)}."
    if not workspace.call.may_use(_TOOLS[step.action]):
        return f"This caller may not use {_TOOLS[step.action]}, so it may not do that in a batch either."
    needed = _NEEDS.get(step.action, set())
    missing = {name for name in needed if getattr(step, name) is None}
    others = step.model_fields_set - {"action", "path"} - needed - _TAKES.get(step.action, set())
    unused = {name for name in others if getattr(step, name)}
    faults = []
    if missing:
        faults.append(f"needs {_listed(missing)}")
    if unused:
        faults.append(f"does not take {_listed(unused)}")
    return f"That action {', and '.join(faults)}." if faults else None


def _listed(fields: set[str]) -> str:
    return " and ".join(sorted(Step.model_fields[name].alias or name for name in fields))


def _named(number: int, step: Step) -> str:
    return f"step {number} ({shown(step.action[:20])} {shown(step.path[:300])})"


def _first(lines: list[str], noun: str) -> list[str]:
    if len(lines) <= MAX_NAMED:
        return lines
    return [*lines[:MAX_NAMED], f"And {counted(len(lines) - MAX_NAMED, f'more {noun}')}."]


def _plan_step(workspace: Workspace, transaction: Transaction, step: Step) -> Outcome:
    path = step.path
    match step.action:
        case "write":
            write = writing.WriteFile.model_construct(
                path=path, content=step.content or "", mode=step.mode, encoding=step.encoding, force=step.force
            )
            return writing.plan_write(workspace, transaction, write)
        case "edit":
            edit = writing.Edit.model_construct(
                old_text=step.old_text or "", new_text=step.new_text or "", replace_all=step.replace_all
            )
            edits = writing.EditFile.model_construct(path=path, edits=[edit], encoding=step.encoding)
            return writing.plan_edit(workspace, transaction, edits, in_batch=True)
        case "move" | "copy":
            plan = moving.plan_move if step.action == "move" else moving.plan_copy
            return plan(workspace, transaction, moving.Ends(path, step.destination or "", step.overwrite))
        case "delete":
            return moving.plan_delete(workspace, transaction, path, recursive=step.recursive)
    return writing.plan_folder(workspace, transaction, path)
