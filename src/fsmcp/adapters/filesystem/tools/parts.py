"""The view and the part of a document that a caller asks for, and the parts that it has."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from fsmcp.adapters.filesystem.content.reader import HEAD_BYTES, ConvertedReader, TextReader
from fsmcp.adapters.filesystem.documents.result import Converted, Section
from fsmcp.adapters.filesystem.documents.service import ConversionFailed, Document, Part, Unreadable
from fsmcp.adapters.filesystem.errors import FileError, TooLarge
from fsmcp.adapters.filesystem.names import Location, counted, show, shown
from fsmcp.adapters.filesystem.store.api import File
from fsmcp.adapters.filesystem.text.media import PAGED, WORKBOOKS, binary_format, document_format, format_on_request
from fsmcp.adapters.filesystem.workspace import Workspace

View = Literal["text", "source"]

FIRST_ROWS = 1000
"""Any range within these is served by one quick conversion of a workbook's first rows."""
SMALL_WORKBOOK_BYTES = 1024 * 1024
MAX_RANGES = 50
MAX_JOINED_BYTES = 32 * 1024 * 1024
NO_END = 10**9
_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:([-–])\s*([0-9]{0,9})\s*)?")


class Wanted(NamedTuple):
    """What a read asks for, beyond its file."""

    view: View | None
    pages: str | None
    sheet: str | None
    last_line: int | None
    encoding: str | None


def open_text(workspace: Workspace, file: File, location: Location, wanted: Wanted) -> tuple[TextReader, list[str]]:
    """A reader, and notes on what it leaves out."""
    path, head = show(location), file.read(0, HEAD_BYTES)
    form = _format(location, head, wanted)
    if wanted.pages and form not in (*PAGED, "picture"):
        other = "sheet" if form in WORKBOOKS else "offset and limit"
        raise FileError(f"pages is for PDFs and slides, and {path} stores no pages. Use {other} instead.")
    if wanted.sheet and form not in WORKBOOKS:
        raise FileError(f"sheet is for workbooks, and {path} is not one. Leave it out.")
    if not form:
        return TextReader(file.read, file.size, workspace.call, path, wanted.encoding, head=head), []
    document = workspace.document(file, location, form)
    if wanted.pages:
        text, notes = _pages(workspace, document, wanted.pages)
    else:
        is_short = form in WORKBOOKS and wanted.last_line is not None and wanted.last_line <= FIRST_ROWS
        part = Part(sheet=wanted.sheet or None, rows=FIRST_ROWS if is_short else None)
        converted = workspace.services.documents.convert(document, part)
        text, notes = converted.text, [] if is_short else _how_to_go_on(converted.cut_sections)
    if wanted.pages or wanted.sheet:
        notes.append("Lines count from the start of this part, and a search's from the start of the document.")
    if form == "picture":
        notes.append("To see the picture itself, use read_media_file.")
    return ConvertedReader(text, form, workspace.call, path), notes


def _format(location: Location, head: bytes, wanted: Wanted) -> str | None:
    name = location[-1]
    if wanted.view == "source":
        form = binary_format(name, head)
        if form:
            raise FileError(f"{show(location)} is {form}, which is not saved as text. Leave out view.")
        return None
    form = document_format(name, head)
    if form or (not wanted.view and (wanted.encoding or b"\0" not in head)):
        return form
    form = format_on_request(name, head)
    return form if wanted.view or form == "picture" else None


def _pages(workspace: Workspace, document: Document, pages: str) -> tuple[bytes, list[str]]:
    text, cut, notes = b"", list[Section](), list[str]()
    for numbers in _ranges(pages):
        converted = workspace.services.documents.convert(document, Part(pages=numbers))
        has = f"{document.path} has {counted(converted.pages, PAGED.get(converted.form, 'page'))}"
        if numbers.start > converted.pages:
            raise FileError(f"{has}, so there is no number {numbers.start}.")
        if converted.pages + 1 < numbers.stop < NO_END:
            notes = [f"{has}, so the range ends there."]
        text += converted.text
        cut += converted.cut_sections
        workspace.call.reserve(len(text))
        if len(text) > MAX_JOINED_BYTES and len(text) > len(converted.text):
            raise TooLarge(f"Those pages of {document.path} hold too much text for one call. Ask for fewer.")
    return text, notes + _how_to_go_on(cut)


def _ranges(pages: str) -> list[range]:
    ranges = []
    for item in pages.split(",", MAX_RANGES - 1):
        match = _RANGE.fullmatch(item)
        first = int(match[1]) if match else 0
        last = int(match[3] or NO_END) if match and match[2] else first
        if not 0 < first <= last:
            raise FileError(
                f"pages takes up to {MAX_RANGES} numbers or ranges, from 1, such as '3', '40-45', '40-' or '1,4-6'. "
                f"{shown(item[:40])!r} is not one."
            )
        ranges.append(range(first, last + 1))
    return ranges


def _how_to_go_on(cut: Sequence[Section]) -> list[str]:
    if not cut:
        return []
    first = cut[0]
    argument = f"sheet: {first.name!r}" if first.kind == "sheet" else f"pages: '{first.number}-{cut[-1].number}'"
    return [f"A limit on one conversion left {counted(len(cut), first.kind)} unfinished. To go on, pass {argument}."]


def document_facts(workspace: Workspace, document: Document) -> dict[str, object]:
    """The number of its pages or slides, or its sheets."""
    try:
        if document.form in PAGED:
            converted = workspace.services.documents.convert(document, Part(pages=range(0)))
            return {f"{PAGED.get(converted.form, 'page')}s": converted.pages}
        if document.form in WORKBOOKS:
            sheets = _measured(workspace, document).sections
            return {"sheets": len(sheets)} | {f"sheet {sheet.number}": _size(sheet) for sheet in sheets}
    except (Unreadable, ConversionFailed) as error:
        return {"unreadable": error}
    return {}


def _measured(workspace: Workspace, document: Document) -> Converted:
    """A large workbook is taken at its word, if it says how many rows it has."""
    if document.file.size > SMALL_WORKBOOK_BYTES:
        start = workspace.services.documents.convert(document, Part(rows=FIRST_ROWS))
        cut = [sheet for sheet in start.sections if sheet.cut]
        if not any(b"\nRow %d " % sheet.rows in start.text[sheet.start : sheet.end] for sheet in cut):
            return start
    return workspace.services.documents.convert(document)


def _size(sheet: Section) -> str:
    size = f"{counted(sheet.rows, 'row')}, {counted(sheet.columns, 'column')}"
    if sheet.cut:
        size += ", estimated without reading it all"
    if sheet.hidden:
        size += ", hidden"
    return f"{shown(sheet.name)} ({size})"
