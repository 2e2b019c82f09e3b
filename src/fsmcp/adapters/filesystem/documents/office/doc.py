"""DOC. Symbols, form values, hidden text, tracked changes, headers, text boxes and comments are added as text.

The file refers to its text by position, so nothing can be inserted. Each stretch that must read differently is
overwritten with one character that stands for the new text, and with optional hyphens, which anydoc drops.
"""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import olefile

from fsmcp.adapters.filesystem.documents.marks import Mark, check_box, marked, spell_marks
from fsmcp.adapters.filesystem.documents.office.compound import compound_file
from fsmcp.adapters.filesystem.documents.office.doc_text import DocText
from fsmcp.adapters.filesystem.documents.office.renderer import Renderer
from fsmcp.adapters.filesystem.documents.output import ENCRYPTED, Output, unread
from fsmcp.adapters.filesystem.documents.symbols import as_shown, symbol_font
from fsmcp.adapters.filesystem.errors import FileError

_SWITCHES = {0x0800: Mark.DELETED, 0x0801: Mark.INSERTED, 0x083C: Mark.HIDDEN, 0x2A53: Mark.STRUCK}
_POSITIONS = {b"\1": Mark.RAISED, b"\2": Mark.LOWERED}
_STRIKE, _POSITION, _FONT, _SYMBOL, _DATA_OFFSET = 0x0837, 0x2A48, 0x4A4F, 0x6A09, 0x6A03
_WORD_97 = 0xC0

_PLAIN = re.compile("[^\x00-\x1f]+")
_INSTRUCTION = re.compile("\x13[^\x13-\x15]*")
_WHOLE_FIELD = re.compile("\x13 *(FORMCHECKBOX|FORMDROPDOWN|EMBED|SYMBOL)([^\x13-\x15]*)(?:\x14[^\x00\x02-\x1f]*)?\x15")


def read_doc(file: BinaryIO, output: Output) -> None:
    with olefile.OleFileIO(file) as container:
        names = [name for name in ("WordDocument", "0Table", "1Table", "Data") if container.exists(name)]
        streams = {name: container.openstream(name).read() for name in names}
    version, flags = struct.unpack_from("<2xH6xH", streams["WordDocument"])
    if flags & 0x100:
        raise FileError(ENCRYPTED)
    if version < _WORD_97:
        raise FileError("it is from Word 95 or earlier. Save it as DOCX")
    renderer, table = Renderer(output), "1Table" if flags & 0x200 else "0Table"
    ending: list[str] = []
    # A file with no table of pieces has no properties either.
    if table in streams and any(streams["WordDocument"][0x1A6:0x1AA]):
        source = DocText(streams["WordDocument"], streams[table])
        changes = dict(_changes(source, streams.get("Data", b"")))
        ending = list(_other_stories(source, changes))
        streams["WordDocument"], streams[table] = source.overwritten(_stand_ins(source, changes, renderer))
    renderer.write(compound_file(streams), "doc", ending)


def _changes(source: DocText, data: bytes) -> Iterator[tuple[int, tuple[int, str]]]:
    """For each stretch that must read differently: its start, and its end with its new text."""
    text, fonts = source.text, source.fonts()
    runs = list(source.runs())
    offsets = {start: properties[_DATA_OFFSET] for start, _, properties in runs if _DATA_OFFSET in properties}
    for field in _WHOLE_FIELD.finditer(text):
        offset = offsets.get(text.find("\x01", *field.span()))
        yield (
            field.start(),
            (field.end(), _field_text(field, data[int.from_bytes(offset, "little") :] if offset else b"")),
        )
    for pattern in (_WHOLE_FIELD, _INSTRUCTION):
        text = pattern.sub(lambda match: "\0" * len(match[0]), text)
    for number, match in enumerate(re.finditer("\x05", text[: source.story("main").stop]), 1):
        yield match.start(), (match.end(), f" [comment {number}]")
    for match in re.finditer("\x08", text):
        yield match.start(), (match.end(), unread("a floating picture or shape"))
    for start, end, properties in runs:
        # 0x81 means the opposite of the style, which is nearly always off.
        marks = {mark for code, mark in _SWITCHES.items() if properties.get(code) in (b"\1", b"\x81")}
        if properties.get(_POSITION) in _POSITIONS:
            marks.add(_POSITIONS[properties[_POSITION]])
        index = int.from_bytes(properties.get(_SYMBOL, properties.get(_FONT, b"\xff\xff"))[:2], "little")
        font = fonts[index] if index < len(fonts) else ""
        if not (marks or symbol_font(font) or _SYMBOL in properties):
            continue
        if properties.get(_STRIKE) in (b"\1", b"\x81"):
            marks.add(Mark.STRUCK)
        for match in _PLAIN.finditer(text, start, end):
            shown = _whole(match[0])
            if _SYMBOL in properties:
                shown = as_shown(chr(int.from_bytes(properties[_SYMBOL][2:], "little")) * len(shown), font)
            elif symbol_font(font):
                shown = as_shown(shown, font)
            yield match.start(), (match.end(), marked(shown, marks))


def _field_text(field: re.Match[str], data: bytes) -> str:
    if field[1] == "EMBED":
        return unread(f"an embedded object, {field[2].strip().partition(' ')[0]}".rstrip(", "))
    if field[1] == "SYMBOL":
        symbol = re.match(r' *(\d{1,5}) [^"]*"([^"]+)"', field[2])
        return as_shown(chr(int(symbol[1])), symbol[2]) if symbol else unread("a symbol")
    try:
        chosen, position = data[72] >> 2 & 0x1F, _string(data, 78)[1] + 2
        # 25 means that the default holds.
        chosen = data[position] if chosen == 25 else chosen
        if field[1] == "FORMCHECKBOX":
            return check_box(chosen == 1)
        position += 2
        for _ in range(5):
            position = _string(data, position)[1] + 2
        position += 6
        for _ in range(chosen):
            position = _string(data, position)[1]
        return _string(data, position)[0]
    except (IndexError, struct.error):
        return unread("a form field")


def _string(data: bytes, start: int) -> tuple[str, int]:
    end = start + 2 + 2 * struct.unpack_from("<H", data, start)[0]
    return data[start + 2 : end].decode("utf-16-le", "replace"), end


def _stand_ins(source: DocText, changes: dict[int, tuple[int, str]], renderer: Renderer) -> dict[int, str]:
    used = set(source.text)
    free = (code for code in range(0x3400, 0xD7A4) if chr(code) not in used)
    codes: dict[str, int] = {}
    overwritten = {}
    for start, (end, text) in changes.items():
        if text not in codes:
            codes[text] = next(free, 0)
            if not codes[text]:
                raise FileError("it has too many tracked changes to convert. Save it as DOCX")
        overwritten[start] = chr(codes[text]).ljust(end - start, "\x1f")
    renderer.replacements = {code: text for text, code in codes.items()}
    return overwritten


def _other_stories(source: DocText, changes: dict[int, tuple[int, str]]) -> Iterator[str]:
    titles = {"boxes": "Text boxes", "headers": "Headers and footers", "header boxes": "Text boxes in headers"}
    for name, title in (titles | {"comments": "Comments"}).items():
        story = source.story(name)
        text, position = "", story.start
        while position < min(story.stop, len(source.text)):
            position, piece = changes.get(position, (position + 1, source.text[position]))
            text += piece
        first, *comments = _INSTRUCTION.sub("", _whole(text)).split("\x05")
        text = first + "".join(f"Comment {number}: {comment}" for number, comment in enumerate(comments, 1))
        text = text.replace("\x07\x07", "\r").replace("\x07", " | ").replace("\x1e", "-")
        lines = [
            spell_marks(re.sub("[\x00-\x08\x0e-\x1f]", "", line)).strip() for line in re.split("[\r\x0b\x0c]", text)
        ]
        if any(lines):
            yield f"--- {title} ---"
            yield from filter(None, dict.fromkeys(lines) if name == "headers" else lines)


def _whole(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
