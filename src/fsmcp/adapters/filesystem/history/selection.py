"""Which changes a caller means."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from fsmcp.adapters.filesystem.errors import Conflict, NotFound
from fsmcp.adapters.filesystem.history.history import History
from fsmcp.adapters.filesystem.history.record import Record
from fsmcp.adapters.filesystem.names import Location, show
from fsmcp.adapters.filesystem.text.times import parse_time

OVERLAP_SECONDS = 3600
MAX_ID_DIGITS = 18


def span(history: History, run: str | None, since: str | None) -> Iterator[Record]:
    """Newest first, stubs too. `since` is a change's id or an ISO time."""
    if since is None:
        return history.records(run=run)
    if since.isascii() and since.isdecimal():
        return history.records(run=run, since=int(since[:MAX_ID_DIGITS]))
    start = parse_time(since, "since takes a change's id, or")
    # Changes that run side by side can end in another order than that of their ids.
    recent = takewhile(lambda record: record.time >= start - OVERLAP_SECONDS, history.records(run=run))
    return (record for record in recent if record.time >= start)


def to_revert(history: History, records: list[Record]) -> list[Record]:
    """What must be reverted for nothing of a span to stay in effect, newest first."""
    own_undos = {undo.id for undo in _own_undos(history, records)}
    chosen: dict[int, Record] = {}
    for record in records:
        undone_by = history.undone_by.get(record.id)
        # An undo that also reverted older changes is itself reverted, which brings the span's own back.
        if record.id not in own_undos and (undone_by is None or undone_by in chosen):
            chosen[record.id] = record
    return with_partial_undos(history, list(chosen.values()))


def undone_pairs(history: History, records: list[Record], chosen: list[Record]) -> list[Record]:
    """The span's undone changes and their undos, which `to_revert` leaves out.

    They need not cancel out exactly: an undo may have been forced over other changes, or had to leave a folder.
    """
    ids = {record.id for record in chosen}
    if all(record.is_undo or record.id in ids for record in records):
        return []
    others = {record.id: record for record in (*records, *_own_undos(history, records)) if record.id not in ids}
    return list(others.values())


def through_redo(history: History, records: list[Record]) -> list[Record] | None:
    """The same, with a redo in place of the changes that it brought back. None if no redo is of only these."""
    ids = {record.id for record in records}
    targets = {undo.id: undo.undoes for undo in history.undos}
    for redo in history.undos:
        brought_back = set(targets.get(redo.undoes[0], ())) if len(redo.undoes) == 1 else set()
        if brought_back and brought_back <= ids and redo.id not in history.undone_by:
            return _newest_first([redo, *(record for record in records if record.id not in brought_back)])
    return None


def _own_undos(history: History, records: list[Record]) -> list[Record]:
    """The undos, by whichever run, that revert nothing but the span's changes and other such undos."""
    ids = {record.id for record in records}
    found = []
    for undo in reversed(history.undos):
        if undo.undoes and ids.issuperset(undo.undoes):
            found.append(undo)
            ids.add(undo.id)
        elif undo.partly and ids.issuperset(undo.partly):
            ids.add(undo.id)
    return found


def with_partial_undos(history: History, records: list[Record]) -> list[Record]:
    """What was reverted of them already is put back first, so that each change meets what it left."""
    found = {record.id: record for record in records}
    for undo in reversed(history.undos):
        if undo.partly and undo.id not in history.undone_by and all(number in found for number in undo.partly):
            found[undo.id] = undo
    return _newest_first(list(found.values()))


def _newest_first(records: list[Record]) -> list[Record]:
    return sorted(records, key=lambda record: -record.id)


def one(history: History, change_id: int) -> Record:
    record = history.change(change_id)
    if change_id in history.undone_by:
        raise Conflict(
            f"Change {change_id} is already undone, by change {history.undone_by[change_id]}. "
            "Undo that one to have it back."
        )
    return record


def latest(history: History, run: str | None, locations: Sequence[Location]) -> Record:
    """The newest that is in effect and is no undo, so that asking again steps further back."""
    for record in history.changes(run=run):
        if not record.is_undo and record.id not in history.undone_by and history.touches(record, locations):
            return record
    where = f"at {show(locations[0])}" if locations[0] else "here"
    if run is None or not history.is_kept:
        raise history.not_found(f"{where} that is still in effect")
    raise NotFound(
        f"No such change: this run ({run}) has none {where} that is still in effect, so there is nothing to "
        "undo. list_changes shows those of other runs, which can be undone by id or by run."
    )
