"""Tools that search by name and by content, and replace across files."""

from pydantic import Field

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import counted
from fsmcp.adapters.filesystem.search.content import ContentSearch
from fsmcp.adapters.filesystem.search.replace import Replacement
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.text.globs import Globs
from fsmcp.adapters.filesystem.text.query import Query
from fsmcp.adapters.filesystem.tools.common import (
    DEFAULT_LIMIT,
    MAX_COUNT,
    DryRun,
    Excludes,
    FolderPath,
    IncludeIgnored,
    Limit,
    fit,
    receipt,
    with_notes,
)
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Arguments, Content, Effect, tool

NO_MATCHES = "No matches found"


class SearchFiles(Arguments):
    path: FolderPath
    pattern: str = Field(
        description="A glob such as '*.py' or 'src/**/*.{ts,tsx}', or a word that is part of the name. Any letter case."
    )
    exclude_patterns: Excludes
    limit: Limit = DEFAULT_LIMIT


@tool(Effect.READS)
def search_files(workspace: Workspace, args: SearchFiles) -> Content:
    """Find files and folders by name, at any depth. To find text inside files, use search_content."""
    if not (pattern := Globs([args.pattern], bare_words=True)):
        raise FileError("The pattern is empty. '*' matches every name.")
    workspace.call.reserve(pattern.memory)
    selection = Selection(workspace, workspace.find_folder(args.path), args.exclude_patterns)
    paths: list[str] = []
    size = 0
    for seen, (folder, listing) in enumerate(selection.walk(), 1):
        workspace.call.progress(seen, None, "folders searched")
        prefix = selection.prefix(folder)
        names = pattern.select(prefix, listing.files + listing.others)
        names += pattern.select(prefix, listing.folders, are_folders=True)
        found = [workspace.show((*folder, name)) for name in sorted(names)[: args.limit + 1 - len(paths)]]
        paths += found
        if len(paths) > args.limit or (size := size + sum(map(len, found))) > workspace.settings.max_read_bytes:
            break
    text, count = fit(workspace, paths[: args.limit])
    cut = [
        f"Cut at {counted(count, 'match', 'matches')}. For the rest, narrow the pattern or the path, or raise limit."
    ]
    return with_notes(text if paths else NO_MATCHES, cut * (count < len(paths)) + selection.notes())


class ContentFilters(Arguments):
    query: str = Field(description="The text to find, taken literally unless regex is set.")
    path: str = Field(".", description="The folder or file to look in. Default: the whole workspace.")
    regex: bool = Field(False, description="The query is a regular expression (RE2: no lookaround).")
    ignore_case: bool = Field(False, description="Match in any letter case.")
    whole_word: bool = Field(False, description="Match only where no letter, digit or underscore adjoins.")
    include: list[str] = Field([], description="Only files that match one of these patterns, such as '*.py'.")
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
    context: int = Field(0, ge=0, le=100, description="Lines to show before and after each match.")
    limit: int = Field(200, ge=1, le=MAX_COUNT, description="The most matching lines to return. Default: 200.")


@tool(Effect.READS)
def search_content(workspace: Workspace, args: SearchContent) -> Content:
    """Find text inside files, in any encoding and in PDF, DOCX, XLSX and PPTX. Gives path:line:text.
    read_file with that line as offset shows what is around it."""
    query = args.compiled(workspace, across_lines=False)
    search = ContentSearch(args.selection(workspace), query)
    if lines := search.run(context=args.context, limit=args.limit):
        return with_notes("\n".join(lines), search.notes())
    return with_notes(NO_MATCHES, query.why_nothing() + search.notes())


class ReplaceInFiles(ContentFilters):
    replacement: str = Field(description="What replaces each match. With regex, \\1 or $1 is the first group.")
    dry_run: DryRun = False


@tool(Effect.CHANGES)
def replace_in_files(workspace: Workspace, args: ReplaceInFiles) -> Content:
    """Replace text in every text file that has it, as one change. To rename a symbol, set wholeWord."""
    query = args.compiled(workspace, across_lines=True)
    template = query.template(args.replacement)
    done, record = workspace.change(
        lambda change: Replacement(args.selection(workspace), query, template).plan(None if args.dry_run else change)
    )
    if not done.counts:
        same = "Nothing needed to change: each match is the same as its replacement."
        return with_notes(same if done.matched_unchanged else NO_MATCHES, query.why_nothing() + done.notes())
    total = f"{counted(sum(done.counts.values()), 'match', 'matches')} in {counted(len(done.counts), 'file')}"
    summary = f"Would replace {total}. This was a dry run." if args.dry_run else f"Replaced {total}. {receipt(record)}"
    counts = [f"{path}: {count}" for path, count in done.counts.items()]
    text, listed = fit(workspace, counts)
    room, diffs = workspace.settings.max_read_bytes - len(text), []
    for diff in done.diffs:
        if (room := room - len(diff)) >= 0:
            diffs.append(diff)
    whole = done.diffs_are_whole and room >= 0 and listed == len(counts)
    cut = [] if whole else ["The report is cut, as it is longer than MAX_READ_BYTES. search_content finds every place."]
    return with_notes(f"{summary}\n{text}\n\n{''.join(diffs)}", cut + done.notes())
