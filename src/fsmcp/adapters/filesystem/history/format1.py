"""Reads the records of history format 1, which were lists of steps with sizes and times for fingerprints."""

import hashlib
from typing import Any

from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, split
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Kind, Tree
from fsmcp.adapters.filesystem.store.versions import Edit, Tail, Version

RUN = "before-runs"


def convert(fields: dict[str, Any]) -> bytes:
    """The line of format 2. What the change kept stays where it is."""
    edits: list[Edit] = []
    for kind, target, source, kept, before, after, _ in fields["steps"]:
        path, old, new = split(target), _version(before, kept), _version(after, None)
        if kind == "make-parent":
            edits.append(Edit(None, path, None, Version(Kind.FOLDER), implied=True))
        elif kind == "drop-parent":
            edits.append(Edit(path, None, Version(Kind.FOLDER), None, implied=True))
        elif kind in ("append", "cut") and old and new:
            tail, old.kept = Tail(min(old.size, new.size), old.kept, ""), ""
            edits.append(Edit(path, path, old, new, partial=True, tail=tail))
        elif kind == "put" and old and new and Kind.FOLDER not in (old.kind, new.kind):
            edits.append(Edit(path, path, old, new))
        else:
            edits += [Edit(path, None, old, None)] if old else []
            if kind == "move":
                edits.append(Edit(split(source), path, new, new, moved=True))
            elif new:
                edits.append(Edit(None, path, None, new))
    record = Record(fields["id"], fields["time"], (), RUN, fields["caller"], fields["tool"], size=fields["size"])
    record.lost, record.undoes = fields["lost"] or "", [fields["undoes"]] if fields["undoes"] else []
    # The workspace was not noted, so its first folder stands in.
    shown = [path for edit in edits if not edit.implied for path in edit.paths]
    if shown and all(len(path) > 1 and path[0] == shown[0][0] for path in shown):
        record.workspace = shown[0][:1]
        edits = [_below_first_folder(edit) for edit in edits if len(edit.path) > 1]
    record.set_edits(edits, None, inline=True)
    holders = {kept.partition("/history/")[0] for _, _, _, kept, *_ in fields["steps"] if kept and not record.lost}
    record.holders = sorted(holders) if any("/" in holder for holder in holders) else []
    return record.encode()


def folder_digest(tree: Tree, top: Location) -> str:
    """As format 1 took it, from the names, sizes and times of all that a folder holds."""
    digest = hashlib.blake2b(digest_size=12)
    for location, info in walk.entries(tree, top, []):
        mark = info.kind if info.kind is Kind.FOLDER else f"{info.kind}:{info.size}:{info.modified_ns}"
        digest.update("\0".join((*location[len(top) :], mark, "\0")).encode(errors="surrogateescape"))
    return digest.hexdigest()


def _version(mark: str | None, kept: str | None) -> Version | None:
    if mark is None:
        return None
    kind, *facts = mark.split(":")
    if kind == Kind.FOLDER:
        return Version(Kind.FOLDER, digest="".join(facts), kept=kept or "")
    return Version(Kind(kind), int(facts[0]), None, int(facts[1]), kept=kept or "")


def _below_first_folder(edit: Edit) -> Edit:
    edit.old, edit.new = edit.old and edit.old[1:], edit.new and edit.new[1:]
    return edit
