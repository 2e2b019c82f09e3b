"""The net effect of a transaction that has not been committed, for a dry run to show."""

from functools import partial

from fsmcp.adapters.filesystem.history.members import members_of
from fsmcp.adapters.filesystem.history.net import Content, NetChange, Rewrite, tidied
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.api import Kind, Tree
from fsmcp.adapters.filesystem.store.transaction import Transaction


def preview(transaction: Transaction) -> list[NetChange]:
    tree = transaction.tree
    differences = list(transaction.differences())
    sources = [leaving.source for leaving, _, _ in differences if leaving and leaving.tree is tree]
    targets = [location for _, arriving, location in differences if arriving and location]
    for node in transaction.tails:
        sources.append(node.source)
        targets.append(transaction.location_of(node) or ())

    originals = {}
    for path, (kind, is_unlisted) in _with_members(tree, sources).items():
        originals[path] = NetChange(kind, path, None, Content(partial(tree.open, path)), is_unlisted=is_unlisted)
    added = []
    for path, (kind, is_unlisted) in _with_members(transaction, targets).items():
        node = transaction.existing(path)
        if node.tree is not tree:
            added.append(NetChange(kind, None, path, Content(node.open), is_unlisted=is_unlisted))
            continue
        first = Content(partial(tree.open, node.source))
        change = originals.setdefault(node.source, NetChange(kind, node.source, None, first))
        change.new = path
        if node.tail:
            change.rewrites.append(Rewrite(change.first, Content(node.open)))
    return tidied([*originals.values(), *added])


def _with_members(tree: Tree, tops: list[Location]) -> dict[Location, tuple[Kind, bool]]:
    """Each with its kind, and whether it is a folder that holds too much to list."""
    found: dict[Location, tuple[Kind, bool]] = {}
    for top in sorted(filter(None, tops)):
        if top in found:
            continue
        members = members_of(tree, top)
        if members is None:
            found[top] = Kind.FOLDER, True
        else:
            found.update((top + path, (kind, False)) for path, kind in members.items())
    return found
