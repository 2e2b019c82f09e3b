"""How a sheet is set as text, whatever its format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fsmcp.adapters.filesystem.documents.output import Output, one_line, row, unread
from fsmcp.adapters.filesystem.errors import FileError

MAX_GAP = 30
"""After more empty cells than this, a cell names its column."""

Row = tuple[int, dict[int, str], bool]
"""Its number, its filled cells by column from 0, and whether it is hidden."""


@dataclass
class Sheet:
    """One sheet. The other fields may be filled in while `rows` is read."""

    name: str
    hidden: bool = False
    rows: Iterable[Row] = ()
    hidden_columns: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    """Lines to follow the rows: comments, links, text boxes and charts."""
    declared_rows: int = 0


def column_name(index: int) -> str:
    return (column_name(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def cell_name(row_index: int, column: int) -> str:
    return f"{column_name(column)}{row_index + 1}"


def comment_line(cell: str, author: str, text: str) -> str:
    return one_line(f"Comment on {cell}{f' by {author}' if author else ''}: {text.strip()}")


def write_sheets(sheets: Iterable[Sheet], output: Output) -> None:
    names = []
    for number, sheet in enumerate(sheets, 1):
        names.append(sheet.name)
        if output.sheet in (None, sheet.name):
            output.begin("sheet", number, sheet.name, hidden=sheet.hidden)
            _write_sheet(sheet, output)
    if not names:
        raise ValueError("a workbook has at least one sheet")
    if output.sheet is not None and output.sheet not in names:
        raise FileError(f"it has no sheet {output.sheet!r}. Its sheets are {', '.join(map(repr, names))}")


def _write_sheet(sheet: Sheet, output: Output) -> None:
    last_row = width = count = 0
    for number, cells, is_hidden in sheet.rows:
        if count == output.rows or not output.may_go_on():
            output.mark_cut()
            last_row = max(last_row, sheet.declared_rows)
            break
        if not cells:
            continue
        count += 1
        last_row, width = max(last_row, number), max(width, max(cells) + 1)
        for column in sheet.hidden_columns.intersection(cells):
            cells[column] = f"[hidden: {cells[column]}]"
        output.add(f"Row {number}{' (hidden)' if is_hidden else ''} {row(_in_order(cells))}")
    else:
        if not last_row and not sheet.notes:
            output.add("[This sheet has no text.]")
        output.add(*sheet.notes)
    output.set_sheet_size(last_row, width)


def _in_order(cells: dict[int, str]) -> Iterator[str]:
    position = 0
    for column in sorted(cells):
        if column - position > MAX_GAP:
            yield f"[column {column_name(column)}] {cells[column]}"
        else:
            if column > position:
                yield from [""] * (column - position)
            yield cells[column]
        position = column + 1


def uncalculated(formula: str) -> str:
    return unread(f"the value of ={formula}, which was never calculated" if formula else "a value never calculated")
