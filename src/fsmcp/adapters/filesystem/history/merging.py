"""Takes one change out of a text file that has been edited since."""

from functools import partial

from fsmcp.adapters.filesystem.history.past import Past
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.pieces import Piece
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.store.versions import Edit, has_content, matches
from fsmcp.adapters.filesystem.text.encoding import declared
from fsmcp.adapters.filesystem.text.media import binary_format
from fsmcp.adapters.filesystem.text.merge import Collision, merge
from fsmcp.adapters.filesystem.text.revision import MAX_EDIT_BYTES

CHANGED = "has been changed"
HEAD_BYTES = 8192


def merge_out(tree: Transaction, past: Past, edit: Edit, change_id: int) -> str:
    """Returns how the file collides, as the middle of a sentence, or nothing if it was merged."""
    path, present = edit.path, tree.info(edit.path)
    if not (present and edit.old and edit.before and edit.after):
        return CHANGED
    if any(side.kind is not Kind.FILE or side.size > MAX_EDIT_BYTES for side in (present, edit.before, edit.after)):
        return CHANGED
    tree.job.reserve(4 * (present.size + edit.before.size + edit.after.size))
    texts = []
    for opener in (
        partial(past.open, edit.after, path, change_id),
        partial(tree.open, path),
        partial(past.open, edit.before, edit.old, change_id - 1),
    ):
        file = opener()
        if file is None:
            return CHANGED
        with file:
            texts.append(file.read(0, file.size))
    # Lines mean the same in all three only if they are saved alike.
    marks = {declared(text[:4], None) for text in texts}
    encoding = marks.pop()
    if marks or any(
        binary_format(path[-1], text[:8]) or (not encoding and b"\0" in text[:HEAD_BYTES]) for text in texts
    ):
        return CHANGED
    try:
        if encoding:
            base, ours, theirs = (text[len(encoding.bom) :].decode(encoding.codec).encode() for text in texts)
            merged = encoding.bom + merge(base, ours, theirs).decode().encode(encoding.codec)
        else:
            merged = merge(*texts)
    except UnicodeError:
        return CHANGED
    except Collision as collision:
        lines = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in collision.lines[:10])
        return f"{CHANGED} at {'line' if lines.isdigit() else 'lines'} {lines}{', ...' * (len(collision.lines) > 10)}"
    if merged != texts[1]:
        tree.write(path, merged).partial = True
    return ""


class FileEnd:
    """The end of a file that was changed in place. It is reverted in place too, whatever the file's size."""

    def __init__(self, tree: Transaction, past: Past, edit: Edit) -> None:
        assert edit.tail
        assert edit.before
        assert edit.after
        self._tree = tree
        self._path = edit.path
        self._offset = edit.tail.offset
        self._time = edit.before.modified_ns
        self._removed, self._added = past.read(edit.tail.removed), past.read(edit.tail.added)
        self._rest: bytes | None = None
        self.has_later_lines = False
        with tree.open(self._path) as file:
            start = Piece(file, 0, self._offset, self._removed)
            self.has_same_start = file.size >= self._offset and has_content(edit.before, start)
            self._is_at_line = _ends_line(file.read(max(0, self._offset - 4), min(4, self._offset)))
            if file.size - self._offset <= len(self._added) + MAX_EDIT_BYTES:
                tree.job.reserve(2 * (file.size - self._offset))
                self._rest = file.read(self._offset, file.size)
        if not edit.after.digest:
            # Format 1 did not keep what was added, so only a file that has not changed since will do.
            self._added = self._rest or b""
            self._rest = self._rest if matches(edit.after, tree, self._path) else None

    def revert(self) -> bool:
        """False if it would touch anything later."""
        rest, added = self._rest, self._added
        if rest is None or not self.has_same_start:
            return False
        if rest == added:
            self.cut()
            return True
        if not (self._is_at_line and _ends_line(added) and _ends_line(self._removed)):
            return False
        # Another program's append may have come just before ours.
        at = 0 if rest.startswith(added) else rest.find(b"\n" + added) + 1
        if not rest.startswith(added, at) or (at and (self._removed or rest.find(b"\n" + added, at) >= 0)):
            return False
        self._tree.replace_tail(self._path, self._offset + at, self._removed + rest[at + len(added) :])
        self.has_later_lines = True
        return True

    def cut(self) -> None:
        self._tree.replace_tail(self._path, self._offset, self._removed, self._time)


def _ends_line(data: bytes) -> bool:
    """The zeros are those of UTF-16 and UTF-32."""
    return not data or data[-4:].rstrip(b"\0").endswith(b"\n")
