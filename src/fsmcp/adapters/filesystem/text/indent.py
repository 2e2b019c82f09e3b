"""Fits new text to a file's indentation, going by how the old text was quoted."""

TAB_WIDTH = 4


def reindent(new: bytes, quoted: list[bytes], actual: list[bytes]) -> bytes:
    """`quoted` and `actual` are the same lines, as the caller gave them and as the file has them."""
    pairs = [(_indent(given), _indent(real)) for given, real in zip(quoted, actual, strict=True) if given.strip()]
    if all(given == real for given, real in pairs):
        return new
    by_line = {given.rstrip(): _indent(real) for given, real in zip(quoted, actual, strict=True)}
    by_indent = dict(reversed(pairs))
    # A quote may have lost its nesting, and then only a line's position says where it belongs.
    ambiguous = {given for given, real in pairs if by_indent[given] != real}
    given_span, real_span = (
        max(widths) - min(widths) for widths in ([*map(_width, side)] for side in zip(*pairs, strict=True))
    )
    scale = real_span / given_span if given_span and real_span else 1
    tabs = any(b"\t" in real for _, real in pairs)

    def fit(number: int, line: bytes) -> bytes:
        indent = _indent(line)
        if indent in ambiguous:
            given, real = pairs[min(number, len(pairs) - 1)]
            return by_line.get(line.rstrip(), real if given == indent else by_indent[indent])
        if indent in by_indent:
            return by_indent[indent]
        nearest = min(by_indent, key=lambda given: abs(_width(given) - _width(indent)))
        width = max(0, _width(by_indent[nearest]) + round((_width(indent) - _width(nearest)) * scale))
        return b"\t" * (width // TAB_WIDTH) + b" " * (width % TAB_WIDTH) if tabs else b" " * width

    lines = enumerate(new.split(b"\n"))
    return b"\n".join(fit(number, line) + line.lstrip(b" \t") if line.strip() else line for number, line in lines)


def _indent(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip(b" \t"))]


def _width(indent: bytes) -> int:
    return len(indent.expandtabs(TAB_WIDTH))
