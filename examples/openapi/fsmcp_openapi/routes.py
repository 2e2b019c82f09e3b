"""The app's route table: each route's name, and where each of its inputs goes in a request."""

import hashlib
import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from fsmcp_openapi.document import Document, Unsupported
from fsmcp_openapi.schemas import flatten, portable, writable_properties

logger = logging.getLogger("fsmcp.openapi")

READING = ("GET", "HEAD", "OPTIONS")
WRITING = ("POST", "PUT", "PATCH", "DELETE")
FORM = "application/x-www-form-urlencoded"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
NAME_LENGTH = 64
"""The most that models take, for a tool or an argument."""

# A caller who could set these would choose the request's identity, framing, destination or method.
_RESERVED_HEADERS = re.compile(
    "accept|accept-encoding|authorization|connection|content-length|content-type|cookie|forwarded|host|proxy-.*|te|"
    "transfer-encoding|upgrade|x-forwarded-.*|x-http-method.*|x-method-override|x-original-url|x-rewrite-url"
)
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "ssv": " ", "pipes": "|", "tsv": "\t"}


@dataclass(frozen=True)
class Input:
    name: str
    place: str
    """`path`, `query`, `header`, `body` for one of its properties, or `whole` for all of it."""
    schema: dict[str, Any]
    required: bool
    one_type: bool
    style: str = ""
    """`json`, `deepObject`, the separator of a list, or nothing if each item is a parameter of its own."""


@dataclass(frozen=True)
class Route:
    name: str
    method: str
    path: str
    description: str
    inputs: dict[str, Input]
    """By the name of the argument."""
    media_type: str | None
    needs_body: bool


def read_routes(document: Document, methods: Collection[str], set_headers: Collection[str]) -> Iterator[Route]:
    for path, item in document.root["paths"].items():
        for method in methods if path.startswith("/") else ():
            try:
                if method.lower() in (shared := document.resolve(item)):
                    yield _route(document, method, path, shared, set_headers)
            except (Unsupported, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                reason = error if isinstance(error, Unsupported) else f"it is not valid OpenAPI ({error!r})"
                logger.warning("[OpenAPI] %s %s is left out: %s", method, path, reason)


def _route(document: Document, method: str, path: str, shared: dict[str, Any], set_headers: Collection[str]) -> Route:
    operation = document.resolve(shared[method.lower()])
    # Some files tell two routes on one path apart by a fragment.
    path = path.partition("#")[0]
    placeholders = PLACEHOLDER.findall(path)
    declared = map(document.resolve, [*(shared.get("parameters") or []), *(operation.get("parameters") or [])])
    implied = [{"in": "path", "name": name} for name in placeholders]
    parameters = {(each["in"], str(each["name"])): each for each in (*implied, *declared)}

    inputs = []
    body = document.resolve(operation.get("requestBody"))
    for (place, name), parameter in parameters.items():
        withheld = place == "header" and (name.lower() in set_headers or _RESERVED_HEADERS.fullmatch(name.lower()))
        if place == "body":
            body = parameter | {"content": {"application/json": parameter}}
        elif place == "formData" and parameter.get("type") != "file":
            inputs.append(replace(_parameter(document, name, parameter), place="body"))
        elif place in ("path", "query", "header"):
            if not withheld and (place != "path" or name in placeholders):
                inputs.append(_parameter(document, name, parameter))
        elif parameter.get("required") and not (place == "cookie" and "cookie" in set_headers):
            raise Unsupported(f"it needs the {place} parameter {name}")
    media_type = FORM if any(each.place == "body" for each in inputs) else _media_type(body)
    if media_type in (body.get("content") or {}):
        inputs += _body(document, body, media_type)

    words = [str(operation[key]).strip() for key in ("summary", "description") if operation.get(key)]
    return Route(
        name=_shortened(re.sub("[^A-Za-z0-9]", "_", str(operation.get("operationId") or method.lower() + path))),
        method=method,
        path=path,
        description="\n".join([*dict.fromkeys(words), f"({method} {path})"]),
        inputs=_by_argument(inputs),
        media_type="application/json" if media_type == "*/*" else media_type,
        needs_body=bool(body.get("required")),
    )


def _parameter(document: Document, name: str, parameter: dict[str, Any]) -> Input:
    place, content = parameter["in"], next(iter((parameter.get("content") or {}).values()), None)
    # Swagger 2.0 writes the schema into the parameter itself.
    flat = flatten(document, (content or parameter).get("schema", parameter))
    flat["description"] = parameter.get("description") or flat.get("description")
    style = parameter.get("style") or parameter.get("collectionFormat")
    if place == "path" and style in ("label", "matrix"):
        raise Unsupported(f"its parameter {name} has the style {style}")
    usually_exploded = style == "multi" if "swagger" in document.root else style in (None, "form")
    if content or style == "deepObject":
        style = "json" if content else style
    elif place in ("query", "formData") and parameter.get("explode", usually_exploded):
        style = ""
    else:
        style = _SEPARATORS.get(style, ",")
    required = place == "path" or bool(parameter.get("required"))
    return Input(name, place, portable(document, flat, name), required, len(flat["types"]) == 1, style)


def _media_type(body: dict[str, Any]) -> str | None:
    offered = list(body.get("content") or {})
    for pattern in (r"application/json|\*/\*", r"application/[^;*]+\+json", FORM, r"text/[a-z]"):
        if found := next((kind for kind in offered if re.match(pattern, kind)), None):
            return found
    if body.get("required"):
        raise Unsupported(f"its body is {' or '.join(offered) or 'not described'}")
    return None


def _body(document: Document, body: dict[str, Any], media_type: str) -> list[Input]:
    flat, needed = flatten(document, (body["content"][media_type] or {}).get("schema")), bool(body.get("required"))
    if media_type.startswith("text/"):
        flat = flatten(document, {"type": "string"})
    if not (children := writable_properties(document, flat)):
        flat["types"] = flat["types"] or ["object", "array"]
        return [Input("body", "whole", portable(document, flat, "The body."), needed, len(flat["types"]) == 1)]
    return [
        Input(
            name,
            "body",
            portable(document, child, name),
            required=needed and name in flat["required"],
            one_type=len(child["types"]) == 1,
            style="deepObject" if child["types"] == ["object"] else "",
        )
        for name, child in children.items()
    ]


def _by_argument(inputs: list[Input]) -> dict[str, Input]:
    """An input keeps its name if models take it. Of two with one name, the later is prefixed with its place."""
    named: dict[str, Input] = {}
    for each in inputs:
        name = _shortened(re.sub("[^A-Za-z0-9_.-]", "_", each.name) or "_")
        while name in named:
            name = _shortened(f"{each.place}_{name}")
        named[name] = each
    return named


def _shortened(name: str) -> str:
    if len(name) <= NAME_LENGTH:
        return name
    return f"{name[: NAME_LENGTH - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
