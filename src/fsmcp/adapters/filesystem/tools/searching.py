"""Tools that search by name and by content, and replace across files."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.history.recorder import Outcome
from fsmcp.adapters.filesystem.names import counted, human_size, show
from fsmcp.adapters.filesystem.search import inventory
from fsmcp.adapters.filesystem.search.content import ContentSearch
from fsmcp.adapters.filesystem.search.replace import Replacement
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.search.texts import Texts
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.text.globs import Globs
from fsmcp.adapters.filesystem.text.query import Query
from fsmcp.adapters.filesystem.text.times import parse_time
from fsmcp.adapters.filesystem.tools.common import (
    DEFAULT_LIMIT,
    DryRun,
    Excludes,
    FileArguments,
    FolderPath,
    IncludeIgnored,
    Limit,
    fit,
    report,
    timestamp,
    with_notes,
)
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Content, Effect, tool

NO_MATCHES = "No matches found"

SearchPath = Annotated[str, Field(description="The folder or file. Default: everything.")]
Include = Annotated[list[str], Field(default_factory=list, description="Only files that match, such as '*.py'.")]


def _as_bytes(value: Any) -> Any:
    return (
        int(TypeAdapter(ByteSize).validate_python(value)) if isinstance(value, str) and value[:1].isdigit() else value
    )


class SearchFiles(FileArguments):
    path: FolderPath = "."
    pattern: str = Field(
        "*",
        description="A glob such as 'src/**/*.{ts,tsx}', or part of the name. Any case.",
    )
    exclude_patterns: Excludes
    limit: Limit = DEFAULT_LIMIT
    details: bool = Field(False, description="Add sizes and times.")
    sort_by: Literal["name", "size", "modified"] | None = Field(None, description="Largest and newest first.")
    min_size: Annotated[int, BeforeValidator(_as_bytes)] | None = Field(None, ge=0, description="In bytes.")
    modified_after: str | None = Field(None, description="An ISO date or time.")
    duplicates: bool = Field(False, description="Only files of equal content, in groups.")


@tool(Effect.READS)
def search_files(workspace: Workspace, args: SearchFiles) -> Content:
    """Find files and folders by name, size or time, at any depth, or find duplicates.
    To find text inside files, use search_content."""
    if not (pattern := Globs([args.pattern], bare_words=True)):
        raise FileError("The pattern is empty. '*' matches every name.")
    workspace.call.reserve(pattern.memory)
    selection = Selection(workspace, workspace.find_folder(args.path), args.exclude_patterns)
    after = None if args.modified_after is None else parse_time(args.modified_after, "modifiedAfter takes")
    only_files = (
        args.duplicates or args.sort_by in ("size", "modified") or args.min_size is not None or after is not None
    )
    locations = inventory.named(selection, pattern, only_files=only_files)
    if not (only_files or args.details or args.sort_by):
        lines: Iterable[str] = map(show, locations)
    else:
        entries = inventory.matching(selection, locations, min_size=args.min_size or 0, modified_after=after)
        if args.duplicates:
            return _duplicates(workspace, args, inventory.duplicates(selection, entries), selection)
        found = (
            inventory.first_sorted(workspace.call, entries, args.sort_by, args.limit + 1) if args.sort_by else entries
        )
        lines = (_entry_line(entry, details=args.details) for entry in found)
    taken, size = [], 0
    for line in islice(lines, args.limit + 1):
        taken.append(line)
        size += len(line)
        if size > workspace.settings.max_read_bytes:
            break
    text, count = fit(workspace, taken[: args.limit])
    cut = f"Cut at {counted(count, 'match', 'matches')}. For the rest, narrow the pattern or the path, or raise limit."
    return with_notes(text if taken else NO_MATCHES, ([cut] if count < len(taken) else []) + selection.notes())


def _entry_line(entry: inventory.Entry, *, details: bool) -> str:
    if not details:
        return show(entry.location)
    size = f"{entry.size} bytes" if entry.kind is Kind.FILE else entry.kind
    return f"{show(entry.location)}  {size}  {timestamp(entry.modified_ns / 1e9)}"


def _duplicates(
    workspace: Workspace, args: SearchFiles, groups: list[list[inventory.Entry]], selection: Selection
) -> Content:
    if not groups:
        return with_notes("No duplicates found", selection.notes())
    blocks, files = list[str](), 0
    for group in groups:
        ordered = inventory.first_sorted(workspace.call, group, args.sort_by or "name", args.limit - files)
        if len(ordered) < len(group) and blocks:
            break
        files += len(ordered)
        title = f"{len(group):,} equal files of {group[0].size} bytes each:"
        blocks += [title, *(_entry_line(entry, details=args.details) for entry in ordered), ""]
    spare = human_size(sum(group[0].size * (len(group) - 1) for group in groups))
    text, count = fit(workspace, blocks)
    is_cut = count < len(blocks) or files < sum(map(len, groups))
    cut = ["Cut, so not every duplicate is shown. For the rest, pass minSize or raise limit."] if is_cut else []
    total = f"Total: {counted(len(groups), 'group')}, whose extra copies take {spare}."
    return with_notes(f"{text}\n{total}", cut + selection.notes())


class ContentFilters(FileArguments):
    aliases: ClassVar[Mapping[str, str]] = {"pattern": "query", "glob": "include"}

    query: str = Field(description="Literal text, unless regex is set.")
    path: SearchPath = "."
    regex: bool = Field(False, description="The query is an RE2 regex: no lookaround.")
    ignore_case: bool = Field(False, description="In any letter case.")
    whole_word: bool = Field(False, description="Match only whole words.")
    include: Include
    exclude_patterns: Excludes
    include_ignored: IncludeIgnored = False

    def compiled(self, workspace: Workspace, *, across_lines: bool) -> Query:
        flags = {"regex": self.regex, "ignore_case": self.ignore_case, "whole_word": self.whole_word}
        query = Query(self.query, **flags, across_lines=across_lines, checkpoint=workspace.call.checkpoint)
        workspace.call.reserve(query.memory)
        return query

    def selection(self, workspace: Workspace) -> Selection:
        top, _ = workspace.find(self.path)
        return Selection(workspace, top, self.exclude_patterns, self.include, gitignore=not self.include_ignored)


class SearchContent(ContentFilters):
    context: int = Field(0, ge=0, le=100, description="Lines to show around each match.")
    limit: int = Field(200, ge=1, description="The most lines or files. Default: 200.")
    output: Literal["lines", "files", "count"] = Field(
        "lines", description="lines (default), only the files, or a count for each."
    )


@tool(Effect.READS)
def search_content(workspace: Workspace, args: SearchContent) -> Content:
    """Find text inside files, in any encoding and in PDF, Office and other documents. Gives path:line:text.
    read_file with that line as offset shows what is around it."""
    query = args.compiled(workspace, across_lines=False)
    search = ContentSearch(args.selection(workspace), query)
    lines = search.run(args.output, context=args.context, limit=args.limit)
    if lines:
        return with_notes("\n".join(lines), search.notes())
    return with_notes(_nothing(search.texts), query.why_nothing() + search.notes())


def _nothing(texts: Texts) -> str:
    return f"{NO_MATCHES} before time ran out" if texts.stopped_at is not None else NO_MATCHES


class SearchDocuments(FileArguments):
    aliases: ClassVar[Mapping[str, str]] = {"pattern": "query", "glob": "include"}

    query: str = Field(description="Words or a question.")
    path: SearchPath = "."
    include: Include
    limit: int = Field(10, ge=1, le=100, description="Default: 10.")


@tool(Effect.READS)
def search_documents(workspace: Workspace, args: SearchDocuments) -> Content:
    """Find the passages of documents and text files that best fit some words, in any order or form. Ranked, with
    path, line and page. For exact text, use search_content."""
    # Imported here, so that a server that never ranks does not load SQLite and the stemmers.
    from fsmcp.adapters.filesystem.search.ranked import RankedSearch

    top, _ = workspace.find(args.path)
    search = RankedSearch(Selection(workspace, top, [], args.include, gitignore=True), args.query)
    passages = search.run(args.limit)
    return with_notes("\n\n".join(passages) or _nothing(search.texts), search.notes())


class ReplaceInFiles(ContentFilters):
    replacement: str = Field(description="What replaces each match. With regex, \\1 or $1 is the first group.")
    dry_run: DryRun = False


@tool(Effect.CHANGES)
def replace_in_files(workspace: Workspace, args: ReplaceInFiles) -> Content:
    """Replace text in every text file that has it, as one change. To rename a symbol, set wholeWord."""
    query = args.compiled(workspace, across_lines=True)
    template = query.template(args.replacement)

    def plan(transaction: Transaction) -> Outcome:
        done = Replacement(args.selection(workspace), query, template).plan(transaction)
        if not done.counts:
            same = "Nothing needed to change: each match is the same as its replacement."
            return Outcome(same if done.matched_unchanged else NO_MATCHES, notes=query.why_nothing() + done.notes())
        total = f"{counted(sum(done.counts.values()), 'match', 'matches')} in {counted(len(done.counts), 'file')}"
        text, listed = fit(workspace, [f"{path}: {count}" for path, count in done.counts.items()])
        diffs = "".join(done.diffs)
        fits = len(text) + len(diffs) <= workspace.settings.max_read_bytes
        clipped = (
            "The diff is clipped, so patch cannot apply it. The counts are whole. search_content finds every place."
        )
        notes = [] if done.diffs_are_whole and fits else [clipped]
        if listed < len(done.counts):
            notes.append(f"The list is cut at {counted(listed, 'file')} (MAX_READ_BYTES).")
        verb = "Would replace" if args.dry_run else "Replaced"
        return Outcome(f"{verb} {total}.", f"{text}\n\n{diffs if fits else ''}", notes + done.notes())

    done = workspace.change(plan, dry_run=args.dry_run)
    return report(done) if done.detail else with_notes(done.summary, done.notes)
