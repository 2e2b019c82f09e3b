"""Fits new text to a file's indentation, going by how the old text was quoted."""

from itertools import pairwise

TAB_WIDTH = 4


def reindent(new: bytes, quoted: list[bytes], actual: list[bytes]) -> bytes:
    """`quoted` and `actual` are the same lines, as the caller gave them and as the file has them."""
    pairs = [(_indent(given), _indent(real)) for given, real in zip(quoted, actual, strict=True) if given.strip()]
    if all(given == real for given, real in pairs):
        return new
    if not pairs[0][0] and pairs[1:] and all(given == real != b"" for given, real in pairs[1:]):
        # The quote began at the first line's text, and is exact from there on.
        return new if _indent(new) or not new.strip() else pairs[0][1] + new
    by_line = {given.rstrip(): _indent(real) for given, real in zip(quoted, actual, strict=True)}
    by_indent = dict(reversed(pairs))
    # A quote may have lost its nesting, and then only a line's position says where it belongs.
    ambiguous = {given for given, real in pairs if by_indent[given] != real}
    tabs = any(b"\t" in real for _, real in pairs)
    given_step, real_step = _step(quoted), _step(actual)
    if tabs and not real_step:
        given_step, real_step = _step(new.split(b"\n")), TAB_WIDTH
    if not (given_step and real_step):
        given_step = real_step = 1

    def fit(number: int, line: bytes) -> bytes:
        indent = _indent(line)
        if indent in ambiguous:
            given, real = pairs[min(number, len(pairs) - 1)]
            return by_line.get(line.rstrip(), real if given == indent else by_indent[indent])
        if indent in by_indent:
            return by_indent[indent]
        nearest = min(by_indent, key=lambda given: abs(_width(given) - _width(indent)))
        levels, alignment = divmod(_width(indent) - _width(nearest), given_step)
        if alignment and any(indent == real for _, real in pairs):
            return indent
        width = max(0, _width(by_indent[nearest]) + levels * real_step + alignment)
        return b"\t" * (width // TAB_WIDTH) + b" " * (width % TAB_WIDTH) if tabs else b" " * width

    lines = enumerate(new.split(b"\n"))
    return b"\n".join(fit(number, line) + line.lstrip(b" \t") if line.strip() else line for number, line in lines)


def _indent(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip(b" \t"))]


def _width(indent: bytes) -> int:
    return len(indent.expandtabs(TAB_WIDTH))


def _step(lines: list[bytes]) -> int:
    """The width of one level, or 0 if all are on the same. The stars of a block comment stand between levels."""
    widths = {_width(_indent(line)) for line in lines if line.strip()[:1] not in (b"", b"*")}
    return min((deeper - width for width, deeper in pairwise(sorted(widths))), default=0)
