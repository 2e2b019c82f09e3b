"""Formats that only wrap plain text: gzip and notebooks."""

import gzip
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from fsmcp.adapters.filesystem.documents.output import MAX_TEXT_BYTES, Output, unread
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.encoding import declared, detect

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_INLINE_DATA = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]{100,}")


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8192] and not declared(data, None)


def decoded(data: bytes) -> str:
    encoding = declared(data, None) or detect(data)
    return data[len(encoding.bom) :].decode(encoding.codec, "replace")


def read_gzip(file: BinaryIO, output: Output) -> None:
    data, is_whole = bytearray(), True
    with gzip.GzipFile(fileobj=file) as stream:
        try:
            while len(data) <= MAX_TEXT_BYTES and stream.peek(1):
                data += stream.read1(2**20)
        except EOFError:
            # As a log is while it is still being written.
            is_whole = False
    if is_binary(bytes(data[:8192])):
        raise FileError("what it holds is not text. Use extract_archive if it is an archive")
    is_cut = len(data) > MAX_TEXT_BYTES
    if (is_cut or not is_whole) and not declared(bytes(data[:4]), None):
        del data[data.rfind(b"\n") + 1 or len(data) :]
    text = decoded(bytes(data))
    del data
    if text:
        output.add(text.removesuffix("\n"))
    if is_cut:
        output.add(unread(f"the rest, because the text is over {MAX_TEXT_BYTES // 2**20} MiB"))
    elif not is_whole:
        output.add(unread("the rest, because the file is cut short"))


def read_notebook(file: BinaryIO, output: Output) -> None:
    notebook = json.load(file)
    cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
    for number, cell in enumerate(cells, 1):
        output.add(f"--- Cell {number}: {cell['cell_type']} ---")
        output.add(_INLINE_DATA.sub(unread("a picture"), _joined(cell.get("source", cell.get("input", "")))))
        results = [text for result in cell.get("outputs", ()) for text in _results(result)]
        if results:
            output.add("--- Output ---", *results)


def _results(result: dict[str, Any]) -> Iterator[str]:
    data = result.get("data", {})
    if "traceback" in result:
        yield _COLOUR.sub("", "\n".join(result["traceback"]) or f"{result.get('ename')}: {result.get('evalue')}")
    text = result.get("text") or data.get("text/markdown") or data.get("text/plain")
    if text:
        yield _COLOUR.sub("", _joined(text))
    if any(kind.startswith("image/") for kind in data):
        yield unread("a picture")
    elif data and (not text or _joined(text).startswith("<IPython")):
        yield unread(f"output of the type {min(data)}")


def _joined(text: str | list[str]) -> str:
    return "".join(text).removesuffix("\n")
