"""Takes one change out of a text file that has been edited since."""

from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.store.api import File, Kind
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, Tail, Version, has_content, matches
from fsmcp.adapters.filesystem.text.encoding import declared
from fsmcp.adapters.filesystem.text.media import binary_format
from fsmcp.adapters.filesystem.text.merge import merge
from fsmcp.adapters.filesystem.text.revision import MAX_EDIT_BYTES

HEAD_BYTES = 8192


def merge_out(tree: Transaction, past: Past, path: Location, edit: Edit, change_id: int) -> bool:
    """Takes `edit` out of the file at `path`. False if the three versions are not all text. Raises `Collision`."""
    present = tree.info(path)
    if not (present and edit.old and edit.before and edit.after):
        return False
    if any(side.kind is not Kind.FILE or side.size > MAX_EDIT_BYTES for side in (present, edit.before, edit.after)):
        return False
    tree.job.reserve(4 * (present.size + edit.before.size + edit.after.size))
    after = _read(past.open(edit.after, edit.path, change_id))
    before = _read(past.open(edit.before, edit.old, change_id - 1))
    now = _read(tree.open(path))
    if after is None or before is None or now is None:
        return False
    merged = _merged(path[-1], [after, now, before])
    if merged is None:
        return False
    if merged != now:
        tree.write(path, merged).partial = True
    return True


def _read(file: File | None) -> bytes | None:
    if file is None:
        return None
    with file:
        return file.read(0, file.size)


def _merged(name: str, texts: list[bytes]) -> bytes | None:
    if any(binary_format(name, text[:8]) for text in texts):
        return None
    encodings = {declared(text[:4], None) for text in texts}
    if len(encodings) > 1:
        # Lines mean the same in all three only if they are saved alike.
        return None
    encoding = encodings.pop()
    if encoding is None:
        return None if any(b"\0" in text[:HEAD_BYTES] for text in texts) else merge(*texts)
    try:
        in_utf8 = [text.removeprefix(encoding.bom).decode(encoding.codec).encode() for text in texts]
        return encoding.bom + merge(*in_utf8).decode().encode(encoding.codec)
    except UnicodeError:
        return None


class FileEnd:
    """The end of a file that a change altered in place. It is reverted in place too, whatever the file's size."""

    def __init__(self, tree: Transaction, past: Past, path: Location, tail: Tail, before: Version) -> None:
        self._tree = tree
        self._path = path
        self._offset = tail.offset
        self._before = before
        self._removed, self._added = past.read(tail.removed), past.read(tail.added)
        with tree.open(path) as file:
            self._size = file.size - tail.offset
            self.has_same_start = self._size >= 0 and has_content(before, Piece(file, 0, tail.offset, self._removed))
            self._starts_line = _ends_line(file.read(max(0, tail.offset - 4), min(4, tail.offset)))

    def is_as_left(self, after: Version) -> bool:
        if not self.has_same_start:
            return False
        if not after.digest:
            # Format 1 did not keep what was added.
            return matches(after, self._tree, self._path)
        return self._size == len(self._added) and self._rest() == self._added

    def cut(self) -> None:
        """Whatever follows the old end goes."""
        self._tree.replace_tail(self._path, self._offset, self._removed, self._before.modified_ns)

    def cut_from_among_later_lines(self) -> bool:
        """False unless the change's own part is whole lines, and can be told from the rest."""
        added = self._added
        if not (self.has_same_start and self._starts_line and _ends_line(added) and _ends_line(self._removed)):
            return False
        if not (added or self._removed) or self._size > len(added) + MAX_EDIT_BYTES:
            return False
        rest, at = self._rest(), 0
        if not rest.startswith(added):
            # Another program's append may have come just before ours.
            if self._removed or rest.count(b"\n" + added) != 1:
                return False
            at = rest.find(b"\n" + added) + 1
        self._tree.replace_tail(self._path, self._offset + at, self._removed + rest[at + len(added) :])
        return True

    def _rest(self) -> bytes:
        self._tree.job.reserve(2 * self._size)
        with self._tree.open(self._path) as file:
            return file.read(self._offset, file.size)


def _ends_line(data: bytes) -> bool:
    """The zeros are those of UTF-16 and UTF-32."""
    return not data or data[-4:].rstrip(b"\0").endswith(b"\n")
