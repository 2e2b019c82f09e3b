"""Ranges of lines. Each reads no more of the file than it must, and holds no more than it returns."""

from collections.abc import Iterator

from fsmcp.adapters.filesystem.content.reader import TextReader
from fsmcp.adapters.filesystem.errors import TooLarge
from fsmcp.adapters.filesystem.names import human_size
from fsmcp.adapters.filesystem.store.api import BLOCK_BYTES

TAIL_WINDOW = 8192


def all_lines(reader: TextReader, max_bytes: int) -> bytes:
    if reader.size - len(reader.encoding.bom) > max_bytes * (4 if reader.is_transcoded else 1):
        raise too_large(reader, max_bytes)
    reader.job.reserve(reader.size)
    return lines_from(reader, 1, None, max_bytes)


def lines_from(reader: TextReader, first: int, count: int | None, max_bytes: int) -> bytes:
    skip, parts, size = first - 1, [], 0
    # A whole file is read at once, which spares a copy of it.
    is_whole = not skip and count is None and reader.size <= max_bytes
    for block in reader.blocks(first=reader.size) if is_whole else reader.blocks():
        if skip:
            breaks = block.count(reader.line_break)
            block = block[_after_lines(reader, block, skip) :] if breaks >= skip else b""
            skip -= min(skip, breaks)
        if count is not None:
            breaks = block.count(reader.line_break)
            block = block[: _after_lines(reader, block, count)] if breaks >= count else block
            count -= min(count, breaks)
        parts.append(block)
        if (size := size + len(block)) > max_bytes:
            raise too_large(reader, max_bytes, b"".join(parts).count(reader.line_break, 0, max_bytes))
        reader.job.reserve(size)
        if count == 0:
            break
    return b"".join(parts)


def last_lines(reader: TextReader, count: int, max_bytes: int) -> bytes:
    window, mark = TAIL_WINDOW, reader.line_break
    while count:
        # On a multiple of four, where a character of UTF-16 or UTF-32 starts.
        start = max(0, reader.size - window) & ~3
        reader.job.reserve(min(window, reader.size))
        text = b"".join(reader.blocks(start))
        pieces = text.removesuffix(mark).rsplit(mark, min(count, len(text)))
        found = len(pieces) > count
        wanted = text[len(pieces[0]) + 1 :] if found else text
        if len(wanted) > max_bytes:
            raise too_large(reader, max_bytes, wanted.count(mark, -max_bytes, -1))
        if found or not start:
            return wanted
        window = min(window * 4, window + max_bytes + 4)
    return b""


def piece_of_line(reader: TextReader, number: int, column: int, max_bytes: int) -> tuple[str, bool]:
    """One line from its `column`th character on, as far as it fits, and whether there is more of it."""
    skip, piece = column - 1, bytearray()
    for text in reader.decode_stream(_one_line(reader, number)):
        piece += text[skip:].encode()
        skip = max(0, skip - len(text))
        reader.job.reserve(len(piece))
        if len(piece) > max_bytes:
            break
    return piece[:max_bytes].decode(errors="ignore"), len(piece) > max_bytes


def _one_line(reader: TextReader, number: int) -> Iterator[bytes]:
    skip = number - 1
    for block in reader.blocks(first=BLOCK_BYTES):
        breaks = block.count(reader.line_break)
        if breaks >= skip:
            line, end, _ = block[_after_lines(reader, block, skip) :].partition(reader.line_break)
            yield line + end
            if end:
                return
        skip = max(0, skip - breaks)


def count_lines(reader: TextReader, *, learn_encoding: bool = False) -> int:
    mark = reader.line_break
    count, last = 0, mark
    for block in filter(None, reader.blocks(first=BLOCK_BYTES)):
        if learn_encoding and not reader.encoding.guessed:
            # Only whole lines, unless this is the whole file: a block may start or end inside a character.
            reader.to_utf8(block if reader.size <= BLOCK_BYTES else block[block.find(mark) + 1 : block.rfind(mark) + 1])
        count, last = count + block.count(mark), block[-1:]
    return count + (last != reader.line_break)


def too_large(reader: TextReader, max_bytes: int, lines_that_fit: int | None = None) -> TooLarge:
    if lines_that_fit == 0:
        advice = (
            "One line alone is longer than that. Read it in pieces, with its number as offset and column: 1, or use "
            "search_content, which shows the text around each match."
        )
    else:
        fit = f" (about {lines_that_fit:,} lines fit)" if lines_that_fit else ""
        advice = f"Read it in parts with offset and limit, head or tail{fit}, or use search_content."
        if not lines_that_fit:
            advice += " For one long line, pass column: 1."
    return TooLarge(
        f"{reader.path} is {human_size(reader.size)} ({reader.size:,} bytes), and one result may hold "
        f"{human_size(max_bytes)} (MAX_READ_BYTES). {advice}"
    )


def _after_lines(reader: TextReader, block: bytes, count: int) -> int:
    return len(block) - len(block.split(reader.line_break, count)[-1])
