"""RTF. Symbols, form values, hidden text, tracked changes, headers and comments are written in as text."""

import re
from dataclasses import dataclass, replace
from typing import BinaryIO

from fsmcp.adapters.filesystem.documents.marks import Mark, check_box
from fsmcp.adapters.filesystem.documents.office.renderer import Renderer
from fsmcp.adapters.filesystem.documents.output import Output, unread
from fsmcp.adapters.filesystem.documents.symbols import as_shown, symbol_font

# Text is taken in one piece with its escapes, since several of them may make one character.
_TOKEN = re.compile(
    rb"(?P<text>(?:[^\\{}]++|\\'[0-9a-fA-F]{2}|\\u-?\d+ ?|\\[\\{}~_-])++)"
    rb"|\\(?P<word>[a-zA-Z]+)(?P<number>-?\d+)? ?|\\?.",
    re.DOTALL,
)
_CHARACTER = re.compile(rb"\\u(-?\d+) ?(?:\\'..|\?)?|\\'(..)|\\?([^\r\n])")
_FONT = re.compile(rb"\\f(\d+)(?:\\[a-z]+-?\d* ?|\s|\{[^{}]*\})*([^\\{};]+)(?:\{[^{}]*\})?;")
_SWITCHES = {b"v": Mark.HIDDEN, b"deleted": Mark.DELETED, b"revised": Mark.INSERTED}
_POSITIONS = {b"super": {Mark.RAISED}, b"sub": {Mark.LOWERED}, b"nosupersub": set()}
_NOT_TEXT = {b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pict", b"listtext", b"pntext", b"mmath", b"sn", b"sv"}
_MOVED = re.compile(rb"(header|footer)[lrf]?|annotation")


@dataclass(frozen=True)
class _State:
    """What holds inside one group."""

    marks: frozenset[Mark] = frozenset()
    font: str = ""
    is_text: bool = True
    start: int = 0
    """Where the group begins in the output."""
    name: bytes = b""
    """Set if the group is to be moved or read when it ends."""


def read_rtf(file: BinaryIO, output: Output) -> None:
    write_rtf(file.read(), output)


def write_rtf(data: bytes, output: Output) -> None:
    Renderer(output).write(_Editor(data).edited(), "rtf")


class _Editor:
    """Copies a document token by token, so that anydoc loses nothing of it."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        table = data[max(0, data.find(b"\\fonttbl")) :][:200_000].partition(b"\\colortbl")[0]
        names = {number: name.decode("latin-1").strip() for number, name in reversed(_FONT.findall(table))}
        self._fonts = {number: name for number, name in names.items() if symbol_font(name)}
        self._output = bytearray()
        self._stack = [_State()]
        self._ending: dict[bytes, None] = {}
        self._comments: list[bytes] = []
        self._author = b""

    def edited(self) -> bytes:
        data, position = self._data, 0
        while position < len(data):
            token = _TOKEN.match(data, position)
            assert token
            position, state = token.end(), self._stack[-1]
            if token["text"]:
                self._output += _marked(token[0], state) if state.is_text else token[0]
            elif token["word"] == b"bin":
                position += max(0, int(token["number"] or 0))
                self._output += data[token.start() : position]
            elif token["word"]:
                self._output += token[0]
                self._control(token["word"], token["number"])
            elif token[0] == b"{":
                self._stack.append(replace(state, start=len(self._output), name=b""))
                self._output += b"{"
            elif token[0] == b"}":
                if len(self._stack) <= 2:
                    return bytes(self._output) + self._end() + b"}"
                self._output += b"}"
                self._close(self._stack.pop())
            else:
                self._output += token[0]
                if token[0] == b"\\*":
                    self._stack[-1] = replace(state, is_text=False)
        cut = b"\\par " + _escaped(unread("the rest, because the file is cut short"))
        return bytes(self._output) + b"}" * (len(self._stack) - 2) + cut + self._end() + b"}"

    def _end(self) -> bytes:
        comments = [b"--- Comments ---", *self._comments] if self._comments else []
        return b"".join(b"\\par\\pard\\plain " + block for block in [*self._ending, *comments])

    def _control(self, word: bytes, number: bytes | None) -> None:
        state = self._stack[-1]
        if word in _SWITCHES:
            marks = state.marks - {_SWITCHES[word]} if number == b"0" else state.marks | {_SWITCHES[word]}
            state = replace(state, marks=marks)
        elif word in _POSITIONS:
            state = replace(state, marks=state.marks - {Mark.RAISED, Mark.LOWERED} | _POSITIONS[word])
        elif word == b"plain":
            state = replace(state, marks=frozenset(), font="")
        elif word == b"f":
            state = replace(state, font=self._fonts.get(number, ""))
        elif word in _NOT_TEXT:
            state = replace(state, is_text=False)
        elif word in (b"shptxt", b"footnote"):
            state = replace(state, is_text=True)
        elif word in (b"field", b"object", b"atnauthor", b"mmathPict"):
            state = replace(state, name=word)
        elif _MOVED.fullmatch(word) and not self._output[-1:].isdigit():
            # Without its name it is a plain group, which anydoc reads.
            self._output[state.start :] = b"{"
            state = _State(start=state.start, name=word)
        self._stack[-1] = state

    def _close(self, state: _State) -> None:
        if not state.name:
            return
        group = bytes(self._output[state.start :])
        if state.name == b"field":
            self._output += _form_value(group)
        elif state.name == b"mmathPict":
            del self._output[state.start :]
        elif state.name == b"object":
            self._output += _escaped(unread("an embedded object"))
        elif state.name == b"atnauthor":
            self._author = b" by " + group.partition(b"atnauthor")[2].strip(b" }")
        elif state.name == b"annotation":
            self._comments.append(b"Comment %d%b: %b" % (len(self._comments) + 1, self._author, group))
            self._output[state.start :] = b" [comment %d]" % len(self._comments)
        else:
            del self._output[state.start :]
            if any(token["text"] and token["text"].strip() for token in _TOKEN.finditer(group)):
                self._ending[b"--- %b ---\\par %b" % (state.name[:6].capitalize(), group)] = None


def _form_value(field: bytes) -> bytes:
    numbers = dict(re.findall(rb"\\(ffres|ffdefres)(\d+)", field))
    # 25 means that the default holds.
    chosen = int(numbers.get(b"ffdefres", 0) if numbers.get(b"ffres", b"25") == b"25" else numbers[b"ffres"])
    if b"FORMCHECKBOX" in field:
        return _escaped(check_box(chosen == 1) if b"\\formfield" in field else unread("a check box"))
    if b"FORMDROPDOWN" in field:
        return b"".join(re.findall(rb"\\ffl ([^{}]*)", field)[chosen : chosen + 1])
    symbol = re.search(rb'SYMBOL (\d{1,5}) [^"{}]*"([^"]+)"', field)
    if symbol and not re.search(rb"\\fldrslt.*\\u\d", field, re.DOTALL):
        return _escaped(as_shown(chr(int(symbol[1])), symbol[2].decode("latin-1")))
    return b""


def _marked(text: bytes, state: _State) -> bytes:
    if not (state.marks or state.font) or not text.strip(b"\r\n"):
        return text
    if state.font:
        codes = (
            int(wide) % 65536 if wide else int(byte, 16) if byte else plain[0]
            for wide, byte, plain in _CHARACTER.findall(text)
        )
        text = _escaped(as_shown("".join(map(chr, codes)), state.font))
    marks = sorted(state.marks)
    return _escaped("".join(map(chr, reversed(marks)))) + text + _escaped("".join(chr(mark + 1) for mark in marks))


def _escaped(text: str) -> bytes:
    units = memoryview(text.encode("utf-16", "surrogatepass")[2:]).cast("h")
    return b"{\\uc0%b}" % b"".join(b"\\u%d " % unit for unit in units) if text else b""
