"""Tools that read files."""

import base64
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Self

from mcp_types import AudioContent, BlobResourceContents, EmbeddedResource, ImageContent, TextContent
from pydantic import BeforeValidator, Field, model_validator

from fsmcp.adapters.filesystem.content import ranges
from fsmcp.adapters.filesystem.content.reader import HEAD_BYTES, TextReader
from fsmcp.adapters.filesystem.errors import Conflict, FileError, NoPermission, NotText, TooLarge
from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.history.reads import fingerprint
from fsmcp.adapters.filesystem.names import Location, human_size, show, shown
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import File, Kind
from fsmcp.adapters.filesystem.text.media import PICTURE_TYPES, binary_format, content_type, file_uri, mime_type
from fsmcp.adapters.filesystem.tools.common import (
    NOT_HUGE,
    AnyPath,
    EncodingName,
    FileArguments,
    FilePath,
    timestamp,
    with_notes,
)
from fsmcp.adapters.filesystem.tools.parts import View, Wanted, document_facts, open_text
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Content, Effect, tool

MAX_PATHS = 2000
QUICK_PATHS = 100

Count = Annotated[int | None, Field(ge=0), NOT_HUGE]


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


class ReadFile(FileArguments):
    path: FilePath
    head: Count = Field(None, description="Only the first N lines.")
    tail: Count = Field(None, description="Only the last N lines.")
    offset: Count = Field(None, description="The first line, from 1.")
    limit: Count = Field(None, description="How many lines from offset.")
    column: int | None = Field(None, ge=1, description="Read one long line, at offset, from this character.")
    line_numbers: bool = Field(False, description="Number the lines.")
    pages: Annotated[str | None, BeforeValidator(_joined)] = Field(
        None, description="Only these pages or slides, such as '40-45'."
    )
    sheet: str | None = Field(None, description="Only the sheet of this name.")
    view: View | None = Field(
        None, description="text converts HTML and notebooks too. source gives EML or RTF as saved."
    )
    encoding: EncodingName = None
    before: Annotated[int | None, Field(ge=1), NOT_HUGE] = Field(
        None, description="A change's id: the file as it was just before that change."
    )

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if (self.head is not None) + (self.tail is not None) + (self.offset is not None or self.limit is not None) > 1:
            raise ValueError("give only one of head, tail, or offset with limit")
        if self.column and (self.head is not None or self.tail is not None or self.limit not in (None, 1)):
            raise ValueError("column reads one line, so give it with offset, and without head, tail or limit")
        return self

    @property
    def last_line(self) -> int | None:
        count = self.limit if self.head is None else self.head
        return None if count is None else (self.offset or 1) + count - 1


@tool(Effect.READS, quick=True)
def read_file(workspace: Workspace, args: ReadFile) -> Content:
    """Read a file, or part of a large one. PDF, Office, OpenDocument, EPUB, RTF, e-mail, .gz and scans come back as
    text."""
    location, file = _old_version(workspace, args.path, args.before) if args.before else _present(workspace, args.path)
    with file:
        seen = "" if args.before or workspace.reads.is_noted(location, file.info) else fingerprint(file)
        wanted = Wanted(args.view, args.pages, args.sheet, args.last_line, args.encoding)
        reader, part_notes = open_text(workspace, file, location, wanted)
        read = _piece_of_line if args.column else _lines
        text, notes = read(reader, args, workspace.settings.max_read_bytes)
    if seen:
        workspace.reads.note(location, seen, file.info)
    return with_notes(text, reader.notes() + part_notes + notes)


def _lines(reader: TextReader, args: ReadFile, most: int) -> tuple[str, list[str]]:
    first, count = args.offset or 1, args.limit if args.head is None else args.head
    if args.tail is not None:
        piece = ranges.last_lines(reader, args.tail, most)
    elif first > 1 or count is not None:
        piece = ranges.lines_from(reader, first, count, most)
    else:
        piece = ranges.all_lines(reader, most)
    text = reader.decode(piece)
    if args.line_numbers and text:
        text = _numbered(reader, text, first if args.tail is None else None, most)
    if not piece and first > 1 and count != 0:
        return text, [f"There is no line {first:,}: the last is {ranges.count_lines(reader):,}."]
    return text, []


def _piece_of_line(reader: TextReader, args: ReadFile, most: int) -> tuple[str, list[str]]:
    number, column = args.offset or 1, args.column or 1
    label = f"{number}\t" if args.line_numbers else ""
    text, has_more = ranges.piece_of_line(reader, number, column, max(4, most - len(label)))
    if not text:
        return "", [
            f"There is no column {column:,} in line {number:,}. The last line is {ranges.count_lines(reader):,}."
        ]
    more = f"Line {number} goes on. For the next piece, pass offset: {number} and column: {column + len(text)}."
    return label + text, [more] if has_more else []


def _present(workspace: Workspace, path: str) -> tuple[Location, File]:
    location = workspace.find_file(path)
    return location, workspace.tree.open(location)


def _old_version(workspace: Workspace, path: str, change_id: int) -> tuple[Location, File]:
    workspace.call.will_block()
    record, location = workspace.history.change(change_id), workspace.former_locations(path)[-1]
    if not location:
        raise Conflict("The workspace root is a directory, not a file. Name a file in it.")
    return location, Past(workspace.history, change_id).file_before(location, record)


class ReadTextFile(ReadFile):
    """The same arguments, listed without their descriptions."""

    @classmethod
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
        schema = super().model_json_schema(*args, **kwargs)
        for argument in schema["properties"].values():
            del argument["description"]
        return schema


read_text_file = replace(read_file, name="read_text_file", description="The same as read_file.", arguments=ReadTextFile)


def _numbered(reader: TextReader, text: str, first: int | None, most: int) -> str:
    mark = reader.line_break.decode()
    count = text.count(mark) + (not text.endswith(mark))
    first = first or ranges.count_lines(reader) - count + 1
    if (size := len(text) + count * (len(str(first + count)) + 1)) > most:
        raise ranges.too_large(reader, most, count * most // size)
    reader.job.reserve(size + 16 * count)
    lines = enumerate(text.removesuffix(mark).split(mark), first)
    return mark.join(f"{number}\t{line}" for number, line in lines) + mark * text.endswith(mark)


class ReadMultipleFiles(FileArguments):
    paths: list[str] = Field(min_length=1, max_length=MAX_PATHS, description="The files.")


@tool(Effect.READS, quick=True)
def read_multiple_files(workspace: Workspace, args: ReadMultipleFiles) -> Content:
    """Read several files in one call, each under its path. One that fails does not stop the rest."""
    sections, notes, used, most = [], [], 0, workspace.settings.max_read_bytes
    if len(args.paths) > QUICK_PATHS:
        workspace.call.will_block()
    read = []
    # A workspace that is refused or gone fails the call, not each path.
    workspace.find_folder(".")
    for path in args.paths:
        try:
            location = workspace.find_file(path)
            with workspace.tree.open(location) as file:
                seen, reader = fingerprint(file), workspace.read_text(file, location)
                if most >= reader.size > most - used or used + len(piece := ranges.all_lines(reader, most)) > most:
                    raise TooLarge("It does not fit in this result (MAX_READ_BYTES). Read it in another call.")
                workspace.call.reserve(used := used + len(piece))
                sections.append(f"{reader.path}:\n{reader.decode(piece)}\n")
                notes += reader.notes()
            read.append((location, seen))
        except FileError as error:
            sections.append(f"{shown(path[:500])}: Error: {str(error)[:1000]}\n")
    workspace.reads.note_all(read)
    return with_notes("\n---\n".join(sections), notes)


class ReadMediaFile(FileArguments):
    path: FilePath
    page: Annotated[int | None, Field(ge=1), NOT_HUGE] = Field(None, description="Show this page of a PDF as an image.")


@tool(Effect.READS)
def read_media_file(workspace: Workspace, args: ReadMediaFile) -> Content:
    """Read an image or audio file, or any other file as base64. Up to 16 MiB."""
    location, file = _present(workspace, args.path)
    with file:
        seen, content = fingerprint(file), _media(workspace, file, location, args.page)
    workspace.reads.note(location, seen)
    return content


def _media(workspace: Workspace, file: File, location: Location, page: int | None) -> Content:
    path, kind = show(location), content_type(location[-1], file.read(0, HEAD_BYTES))
    if kind in PICTURE_TYPES or (page and kind == "application/pdf"):
        picture = workspace.services.documents.picture(file, path, page)
        image = ImageContent(data=base64.b64encode(picture.data).decode(), mime_type=picture.mime_type)
        return [image, TextContent(text=f"{path} {picture.note}")] if picture.note else [image]
    if page:
        raise FileError(f"{path} is {kind}, and only a PDF's pages can be shown. Leave out page, or use read_file.")
    data = base64.b64encode(workspace.read_bytes(file, location)).decode()
    if kind.startswith("audio/"):
        return [AudioContent(data=data, mime_type=kind)]
    resource = EmbeddedResource(resource=BlobResourceContents(uri=file_uri(path), mime_type=kind, blob=data))
    if kind.startswith("image/") or mime_type(path).startswith("image/"):
        advice = "Use read_file for its text." if kind.startswith(("text/", "image/svg")) else "Get it as PNG or JPEG."
        return [resource, TextContent(text=f"{path} holds {kind}, which cannot be shown as an image. {advice}")]
    return [resource]


class GetFileInfo(FileArguments):
    path: AnyPath


@tool(Effect.READS, quick=True)
def get_file_info(workspace: Workspace, args: GetFileInfo) -> str:
    """Size, times, permissions and type. Also a text's encoding and lines, a document's pages or sheets, and a
    folder's total size."""
    location, info = workspace.find(args.path)
    facts: dict[str, object] = {
        "size": info.size,
        "created": timestamp(info.created),
        "modified": timestamp(info.modified_ns / 1e9),
        "accessed": timestamp(info.accessed),
        "isDirectory": str(info.kind is Kind.FOLDER).lower(),
        "isFile": str(info.kind is Kind.FILE).lower(),
        "permissions": f"{info.permissions:03o}",
    }
    if info.kind is Kind.FOLDER:
        size, files, _ = walk.measure(workspace.tree, location)
        facts |= {
            "size": size,
            "mimeType": "inode/directory",
            "totalSize": f"{size} ({human_size(size)})",
            "files": files,
        }
    else:
        facts["mimeType"] = mime_type(location[-1])
        if info.kind is Kind.FILE:
            with suppress(NotText, NoPermission), workspace.tree.open(location) as file:
                facts |= _content_facts(workspace, file, location)
    return "\n".join(f"{key}: {value}" for key, value in facts.items())


def _content_facts(workspace: Workspace, file: File, location: Location) -> dict[str, object]:
    head = file.read(0, HEAD_BYTES)
    form = binary_format(location[-1], head)
    if form:
        return document_facts(workspace, workspace.document(file, location, form))
    reader = TextReader(file.read, file.size, workspace.call, show(location), head=head)
    lines = ranges.count_lines(reader, learn_encoding=True)
    return {"mimeType": mime_type(location[-1], "text/plain"), "encoding": reader.encoding, "lines": lines}
