"""Puts a call's arguments where its route wants them. No value can move the request to another route."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import httpx2

from fsmcp.wrapper import ToolError
from fsmcp_openapi.routes import FORM, PLACEHOLDER, Input, Route


def build_request(base: str, route: Route, values: Mapping[str, Any], set_headers: Mapping[str, str]) -> httpx2.Request:
    def given(place: str) -> list[tuple[Input, Any]]:
        return [(route.inputs[name], value) for name, value in values.items() if route.inputs[name].place == place]

    template, _, fixed_query = route.path.partition("?")
    texts = {each.name: _joined(each, value) for each, value in given("path")}
    path = "/".join(_segment(segment, texts) for segment in template.split("/"))
    fixed_query = PLACEHOLDER.sub(lambda match: quote(texts[match[1]], safe=""), fixed_query)
    query = "&".join(filter(None, (fixed_query, _encoded(given("query")))))

    headers = httpx2.Headers({"accept": "application/json, */*;q=0.5", "user-agent": "fsmcp-openapi"})
    for each, value in given("header"):
        if not (text := _joined(each, value).strip()).isascii() or not text.isprintable():
            raise ToolError(f"{each.name} is sent as a header, so it must be one line of ASCII.")
        headers[each.name] = text
    headers.update(set_headers)

    content = None
    if route.media_type and (route.needs_body or given("body") or given("whole")):
        headers["content-type"] = route.media_type
        content = _content(route.media_type, given("body"), given("whole"))
    try:
        url = base + path + (f"?{query}" if query else "")
        return httpx2.Request(route.method, url, headers=headers, content=content)
    except httpx2.InvalidURL as error:
        raise ToolError(f"The arguments do not fit in a URL: {error}.") from None


def _segment(template: str, texts: Mapping[str, str]) -> str:
    names = PLACEHOLDER.findall(template)
    segment = PLACEHOLDER.sub(lambda match: quote(texts[match[1]], safe=","), template)
    # Escaping is not enough: many apps and proxies decode a path before they route it.
    leaves = any(not texts[name] or re.search(r"[/\\\x00-\x1f]", texts[name]) for name in names)
    if leaves or (names and segment in (".", "..")):
        raise ToolError(f"{' and '.join(names)} must be one part of a path: not empty, '.' or '..', and with no slash.")
    return segment


def _content(media_type: str, properties: list[tuple[Input, Any]], whole: list[tuple[Input, Any]]) -> str:
    if media_type.startswith(FORM):
        return _encoded(properties + whole)
    value = whole[0][1] if whole else {each.name: value for each, value in properties}
    return _text(value) if media_type.startswith("text/") else json.dumps(value)


def _encoded(given: list[tuple[Input, Any]]) -> str:
    return urlencode([pair for each, value in given for pair in _pairs(each, value)], quote_via=quote)


def _pairs(each: Input, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and each.style in ("", "deepObject"):
        yield from ((f"{each.name}[{key}]" if each.style else key, _text(item)) for key, item in value.items())
    elif isinstance(value, list) and each.style in ("", "deepObject"):
        yield from ((f"{each.name}[]" if each.style else each.name, _text(item)) for item in value)
    else:
        yield each.name, _joined(each, value)


def _joined(each: Input, value: Any) -> str:
    if each.style == "json":
        return json.dumps(value)
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    return each.style.join(map(_text, value)) if isinstance(value, list) else _text(value)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
