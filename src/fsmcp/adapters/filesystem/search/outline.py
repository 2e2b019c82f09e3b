"""A tree's shape, filled level by level, so that a limit cuts the depths and not the last folders."""

from collections import deque
from dataclasses import dataclass, field

from fsmcp.adapters.filesystem.names import Location, show, shown
from fsmcp.adapters.filesystem.search.selection import Selection
from fsmcp.adapters.filesystem.store.walk import try_list

MAX_DEPTH = 64
"""Clients refuse JSON that is nested much deeper."""
ENTRY_BYTES = 48
"""More than an entry takes in either rendering, besides its name and indentation."""


@dataclass(slots=True)
class Branch:
    names: list[str] | None = None
    """`None` if the folder was not entered."""
    folders: dict[str, "Branch"] = field(default_factory=dict)
    omitted: int = 0
    ignored: bool = False


def outline(selection: Selection, *, depth: int | None, limit: int, max_bytes: int) -> tuple[Branch, list[str]]:
    tree, top = selection.workspace.tree, selection.top
    root, notes = Branch(), []
    queue: deque[tuple[Location, Branch]] = deque([(top, root)])
    entries, size, deepest = 0, 0, min(depth or MAX_DEPTH, MAX_DEPTH)
    while queue and len(queue[0][0]) - len(top) < deepest:
        folder, branch = queue.popleft()
        level = len(folder) - len(top)
        if (listing := try_list(tree, folder, selection.unreadable) if level else tree.list(top)) is None:
            continue
        listing, ignored = selection.sift(folder, listing)
        names = sorted(listing.names() + ignored) if ignored else listing.names()
        taken = names[: limit - entries]
        while (cost := _size(taken, level)) > max_bytes - size:
            taken = taken[: len(taken) * 9 // 10]
        entries, size = entries + len(taken), size + cost
        tree.job.reserve(size)
        branch.names, branch.omitted = taken if taken or not names else None, len(names) - len(taken)
        for name in ignored:
            branch.folders[name] = Branch(ignored=True)
        for name in listing.folders:
            queue.append(((*folder, name), branch.folders.setdefault(name, Branch())))
        if branch.omitted:
            more = ", or raise limit" if entries == limit else ", as a result may be no larger (MAX_READ_BYTES)"
            notes.append(
                f"Cut at {entries:,} entries, on level {level + 1}, in {show(folder)}. The levels "
                f"above it are whole. For the rest, ask for a subfolder or pass excludePatterns{more}."
            )
            return root, notes
    if queue and depth != deepest:
        notes.append(f"Folders on level {deepest} were not entered. For more, ask for one of them.")
    return root, notes


def _size(names: list[str], level: int) -> int:
    return len(shown("".join(names)).encode()) + len(names) * (ENTRY_BYTES + 2 * level)
