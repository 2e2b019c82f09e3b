"""JSON-RPC messages: reading them safely, and shaping replies."""

import json
import re
from dataclasses import dataclass
from typing import Any

import orjson
import pydantic_core
from mcp_types import PARSE_ERROR, PROTOCOL_VERSION_META_KEY

from fsmcp.wrapper.errors import Refusal

MAX_JSON_VALUES = 200_000
"""Parsed, a body of tiny values takes 25 times its size."""

BATCH_REVISION = "2025-03-26"
MAX_BATCH = 100

Reply = dict[str, Any]

_PLAIN_CALL_KEYS = frozenset({"name", "arguments", "_meta"})

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19

EDGE_BYTES = 4096
"""How far from either end of an unreadable message its id is looked for."""
_SCALAR = rb'(?:"(?:[^"\\]|\\.)*+"|[-+.\w]++)'
_MEMBER = rb"\s*+%b\s*+:\s*+%b\s*+" % (_SCALAR, _SCALAR)
_ID = rb'\s*+"id"\s*+:\s*+(%b)\s*+' % _SCALAR
_ID_BEFORE_PARAMS = re.compile(rb"(?:\xef\xbb\xbf)?\s*+{(?:%b,)*?%b[,}]" % (_MEMBER, _ID))
_ID_AFTER_PARAMS = re.compile(rb",%b(?:,%b)*+}\s*+\Z" % (_ID, _MEMBER))


@dataclass(slots=True)
class Message:
    """A JSON-RPC request or notification."""

    method: str
    params: dict[str, Any] | None = None
    id: str | int | None = None
    """`None` for a notification."""

    def canonical(self) -> bytes:
        """What is asked for, without the id, the order of keys, or `_meta`, which a retry may renew."""
        asked = self.params or {}
        if "_meta" in asked:
            asked = {name: value for name, value in asked.items() if name != "_meta"}
        try:
            return orjson.dumps((self.method, asked), option=orjson.OPT_SORT_KEYS)
        except TypeError:
            # orjson writes neither deep nesting nor long integers.
            return _canonical_in_steps([self.method, asked])

    @property
    def meta(self) -> dict[str, Any]:
        meta = self.params and self.params.get("_meta")
        return meta if isinstance(meta, dict) else {}

    @property
    def progress_token(self) -> str | int | None:
        token = self.meta.get("progressToken")
        return token if _is_id(token) else None

    @property
    def has_envelope(self) -> bool:
        """Whether it names its own revision, as requests do from 2026-07-28 on."""
        return PROTOCOL_VERSION_META_KEY in self.meta and self.method != "initialize"

    @property
    def plain_call(self) -> tuple[str, dict[str, Any]] | None:
        """The tool and its arguments, if this is a well-formed call that asks for nothing more than progress."""
        if self.method != "tools/call" or not self.params or not self.params.keys() <= _PLAIN_CALL_KEYS:
            return None
        name, arguments, meta = self.params.get("name"), self.params.get("arguments", {}), self.params.get("_meta", {})
        is_plain = meta == {} or (self.progress_token is not None and len(meta) == 1)
        return (name, arguments) if is_plain and isinstance(name, str) and isinstance(arguments, dict) else None

    @property
    def cancelled_id(self) -> str | int | None:
        target = self.params.get("requestId") if self.params and self.method == "notifications/cancelled" else None
        return target if _is_id(target) else None


def _canonical_in_steps(value: Any) -> bytes:
    parts, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += map(list, sorted(item.items()))
            parts.append(f"{{{len(item)}")
        elif isinstance(item, list):
            pending += item
            parts.append(f"[{len(item)}")
        else:
            parts.append(ascii(item))
    return ",".join(parts).encode()


def load_json(data: bytes | bytearray) -> Any:
    if len(data) > MAX_JSON_VALUES and _has_too_many_values(data):
        raise ValueError(f"it holds more than {MAX_JSON_VALUES:,} values; send large data as one string")
    if data.translate(_DIGITS_AS_ZEROS).find(_LONG_NUMBER) >= 0:
        # orjson is faster, but rounds an integer that does not fit in 64 bits.
        return pydantic_core.from_json(data, allow_inf_nan=False, cache_strings=False)
    return orjson.loads(data)


def _has_too_many_values(data: bytes | bytearray) -> bool:
    def separators(text: bytes | bytearray) -> int:
        return sum(map(text.count, (b",", b"[", b"{")))

    if separators(data) <= MAX_JSON_VALUES:
        return False
    # Most of them may be inside strings, which lie between the quotes that are not escaped.
    pieces = data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_JSON_VALUES)
    return len(pieces) > 4 * MAX_JSON_VALUES or separators(b"".join(pieces[::2])) > MAX_JSON_VALUES


def decode(data: bytes | bytearray) -> Any:
    try:
        return load_json(data[3:] if data.startswith(b"\xef\xbb\xbf") else data)
    except ValueError as error:
        text = f"The message is not valid UTF-8 JSON: {error}."
        if "surrogate" in text or "hex escape" in text:
            text += " A string may hold half of a character, such as an emoji that was cut in two. Send all or none."
        raise Refusal(400, text, code=PARSE_ERROR) from None


def encode(message: Any) -> bytes:
    try:
        return orjson.dumps(message)
    except TypeError:
        # A lone surrogate in an adapter's text must not cost the caller the reply to a call that has run.
        return json.dumps(message, ensure_ascii=False).encode(errors="replace")


def parse(value: Any) -> Message:
    if not isinstance(value, dict) or value.get("jsonrpc") != "2.0":
        raise Refusal(400, 'Send one JSON-RPC message: an object with "jsonrpc": "2.0".')
    method, params, request_id = value.get("method"), value.get("params"), value.get("id")
    if method is None and ("result" in value or "error" in value):
        # This server asks clients nothing, so an answer is accepted and dropped, like an unknown notification.
        return Message("")
    if not isinstance(method, str):
        raise Refusal(400, 'The message needs a "method" that is a string.')
    if not (params is None or isinstance(params, dict)):
        raise Refusal(400, 'The message\'s "params" must be an object.')
    if "id" in value and not _is_id(request_id):
        raise Refusal(400, 'The message\'s "id" must be a string or an integer.')
    return Message(method, params, request_id)


def parse_batch(values: list[Any], revision: str) -> list[Message]:
    if revision != BATCH_REVISION:
        raise Refusal(400, f"Send one message at a time: only revision {BATCH_REVISION} has batches.")
    if not 0 < len(values) <= MAX_BATCH:
        raise Refusal(400, f"A batch holds 1 to {MAX_BATCH} messages.")
    messages = [parse(value) for value in values]
    if any(message.method == "initialize" for message in messages):
        raise Refusal(400, "initialize cannot be part of a batch.")
    return messages


def _is_id(value: object) -> bool:
    return type(value) is str or (type(value) is int and -(2**63) <= value < 2**64)


def id_of(value: Any) -> str | int | None:
    """The id to answer under, even when the rest of the message is wrong."""
    return value["id"] if isinstance(value, dict) and _is_id(value.get("id")) else None


def id_in_unreadable(data: bytes | bytearray) -> str | int | None:
    """A client waits for an answer under its id. That stands before or after `params`, so the middle is not needed."""
    match = _ID_BEFORE_PARAMS.match(data[:EDGE_BYTES]) or _ID_AFTER_PARAMS.search(data[-EDGE_BYTES:])
    try:
        return id_of({"id": orjson.loads(match[1])}) if match else None
    except ValueError:
        return None


def failure(request_id: str | int | None, code: int, message: str, data: Any = None) -> Reply:
    error = {"code": code, "message": message} | ({} if data is None else {"data": data})
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def notification(method: str, params: dict[str, Any]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "method": method, "params": params}
