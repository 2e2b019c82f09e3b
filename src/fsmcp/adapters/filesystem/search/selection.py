"""Which entries a walk takes in, and an account of what it left out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from fsmcp.adapters.filesystem.content.reader import TextReader
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.names import Location, counted, show
from fsmcp.adapters.filesystem.store import walk
from fsmcp.adapters.filesystem.store.api import Kind, Listing
from fsmcp.adapters.filesystem.text.gitignore import MAX_GITIGNORE_BYTES, MAX_RULES_MEMORY, parse_gitignore
from fsmcp.adapters.filesystem.text.globs import Globs
from fsmcp.adapters.filesystem.workspace import Workspace, require_file

GITIGNORE = ".gitignore"
MAX_NAMED = 5
COMPILED_GROWTH = 50


class Selection:
    """A walk below one path, with the caller's patterns and, if asked, the rules of `.gitignore` applied."""

    def __init__(
        self,
        workspace: Workspace,
        top: Location,
        excludes: Sequence[str],
        include: Sequence[str] = (),
        *,
        gitignore: bool = False,
    ) -> None:
        self.workspace = workspace
        self.top = top
        self.include = include
        self.unreadable: list[Location] = []
        self.reached = top
        """How far a search has come."""
        negated = [pattern[1:] for pattern in include if pattern.startswith("!")]
        self._excludes = Globs(map(self._from_top, (*excludes, *negated)))
        self._include = Globs((pattern for pattern in include if not pattern.startswith("!")), contents=True)
        self._memory = self._excludes.memory + self._include.memory
        workspace.call.reserve(self._memory)
        self._gitignore = gitignore
        self._rules: dict[Location, str] = {}
        """As text. Compiled, they are far larger, so only a cache of bounded size holds those."""
        self._cut_rules: list[Location] = []
        self._rule_depths: list[int] = []
        """Shallowest first, since deeper rules overrule."""
        self._include_missed = False
        self._ignored = 0
        self._first_ignored: list[Location] = []
        if gitignore:
            self._load_rules_above()

    def prefix(self, folder: Location) -> str:
        """What goes before a name in `folder` to make its path from the top."""
        return "/".join((*folder[len(self.top) :], ""))

    def sift(self, folder: Location, listing: Listing) -> tuple[Listing, list[str]]:
        """The entries that are taken in, and the folders that git would ignore."""
        if self._gitignore and GITIGNORE in listing.files:
            self._load_rules(folder)
        if self._excludes:
            prefix = self.prefix(folder)
            excluded = self._excludes.select(prefix, listing.folders, are_folders=True)
            listing = listing.without({*excluded, *self._excludes.select(prefix, listing.files + listing.others)})
        if not self._gitignore:
            return listing, []
        folders = self._ignored_among(folder, listing.folders, are_folders=True)
        ignored = folders + self._ignored_among(folder, listing.files + listing.others, are_folders=False)
        self._ignored += len(ignored)
        self._first_ignored += [(*folder, name) for name in ignored[: MAX_NAMED - len(self._first_ignored)]]
        return listing.without(set(ignored)), folders

    def walk(self) -> Iterator[tuple[Location, Listing]]:
        for folder, listing in walk.walk(self.workspace.tree, self.top, self.unreadable):
            taken, _ = self.sift(folder, listing)
            listing.folders = taken.folders
            yield folder, taken

    def files(self) -> Iterator[tuple[Location, list[str]]]:
        """Regular files, folder by folder. If the top is a file, that is the only one."""
        wanted = self._include
        if (info := self.workspace.tree.info(self.top)) and info.kind is not Kind.FOLDER:
            require_file(self.top, info)
            yield self.top[:-1], [self.top[-1]]
            return
        self._include_missed = bool(wanted)
        for folder, listing in self.walk():
            if names := wanted.select(self.prefix(folder), listing.files) if wanted else listing.files:
                self._include_missed = False
                yield folder, names

    def notes(self) -> list[str]:
        notes = []
        if self._include_missed:
            notes.append("No file matches include, so none was read. It is a list, such as ['*.py', 'docs/**/*.md'].")
        if self._ignored:
            notes.append(
                f"Skipped {counted(self._ignored, 'entry', 'entries')} that .gitignore names, or .git "
                f"({self.some(self._first_ignored, self._ignored)}). To take them in, pass includeIgnored: true."
            )
        if self._cut_rules:
            notes.append(
                f"Too large, so the later rules were not applied: {self.some(self._cut_rules)}. "
                "To choose the files yourself, pass includeIgnored: true and excludePatterns."
            )
        if self.unreadable:
            notes.append(f"Skipped {len(self.unreadable):,} with no permission to read: {self.some(self.unreadable)}.")
        return notes

    def some(self, locations: Sequence[Location], total: int = 0) -> str:
        more = ", ..." if max(total, len(locations)) > MAX_NAMED else ""
        return ", ".join(map(show, locations[:MAX_NAMED])) + more

    def _from_top(self, pattern: str) -> str:
        """Results show paths from the workspace root, so callers copy that form. It must not exclude nothing."""
        if self.top and pattern.startswith(start := f"{show(self.top)}/"):
            return pattern if self.workspace.tree.info((*self.top, self.top[0])) else "/" + pattern.removeprefix(start)
        return pattern

    def _ignored_among(self, folder: Location, names: list[str], *, are_folders: bool) -> list[str]:
        verdicts: dict[str, bool] = {}
        for depth in self._rule_depths:
            if names and depth <= len(folder) and (text := self._rules.get(folder[:depth])):
                rules = parse_gitignore(text)
                verdicts |= rules.verdicts("/".join((*folder[depth:], "")), names, are_folders=are_folders)
        if ".git" in names:
            verdicts[".git"] = True
        return sorted(name for name, ignored in verdicts.items() if ignored) if verdicts else []

    def _load_rules(self, folder: Location) -> None:
        with suppress(FileError), self.workspace.tree.open((*folder, GITIGNORE)) as file:
            reader = TextReader(file.read, file.size, file.job, GITIGNORE)
            text = self._rules[folder] = reader.decode(next(reader.blocks(first=MAX_GITIGNORE_BYTES), b""))
            self._memory += len(text)
            self.workspace.call.reserve(self._memory + min(COMPILED_GROWTH * len(text), MAX_RULES_MEMORY))
            if file.size > MAX_GITIGNORE_BYTES or not parse_gitignore(text).is_whole:
                self._cut_rules.append((*folder, GITIGNORE))
            self._rule_depths = sorted({*self._rule_depths, len(folder)})

    def _load_rules_above(self) -> None:
        for depth in range(len(self.top)):
            self._load_rules(self.top[:depth])
            # Whoever asks for an ignored folder by name wants what is in it.
            if self._ignored_among(self.top[:depth], [self.top[depth]], are_folders=True):
                self._rules.clear()
