"""Tool arguments: read as a model meant them, and described in a schema that every model accepts."""

import difflib
import re
from collections.abc import Callable, Collection
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from fsmcp.wrapper.messages import load_json

_PORTABLE_KEYWORDS = ("type", "description", "enum", "minimum", "maximum", "required")
_PYTHON_LIST = re.compile(r"\[\s*+(?:'[^'\\]*+'\s*+,?\s*+){1,2000}+\]")


class Arguments(BaseModel):
    """Base class of a tool's arguments. A field `dry_run` is `dryRun` on the wire."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_as_meant(cls, given: Any) -> Any:
        given = _parsed(given)
        if not isinstance(given, dict):
            raise ValueError("expected an object")
        readers = _readers(cls)
        meant = {}
        for name, value in given.items():
            if value is None:
                continue
            if name not in readers:
                raise ValueError(f"unknown argument {name[:80]!r}. {suggest(name, readers, _missing(cls, given))}")
            meant[name] = read(value) if (read := readers[name]) else value
        return meant


@cache
def _readers(model: type[Arguments]) -> dict[str, Callable[[Any], Any] | None]:
    return {field.alias or name: _reader(field.annotation) for name, field in model.model_fields.items()}


def _missing(model: type[Arguments], given: Collection[str]) -> list[str]:
    required = (field.alias or name for name, field in model.model_fields.items() if field.is_required())
    return [name for name in required if name not in given]


def _reader(annotation: Any) -> Callable[[Any], Any] | None:
    origin = get_origin(annotation) or annotation
    if origin is Annotated:
        return _reader(get_args(annotation)[0])
    if origin in (Union, UnionType):
        options = [option for option in get_args(annotation) if option is not NoneType]
        return _reader(options[0]) if len(options) == 1 else None
    return _as_list if origin is list else _parsed if origin is dict else None


def _parsed(value: Any) -> Any:
    try:
        return load_json(value.encode()) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value
    except ValueError:
        return value


def _as_list(value: Any) -> Any:
    if isinstance(value, str) and _PYTHON_LIST.fullmatch(value):
        return value.split("'")[1::2]
    value = _parsed(value)
    return value if isinstance(value, list) else [value]


def suggest(wrong: str, known: Collection[str], missing: Collection[str] = ()) -> str:
    """A name that is spelt much alike comes first, then one that is `missing`, then a remoter likeness."""
    closest = _closest(wrong, known, 0.7) or _closest(wrong, missing, 0) or _closest(wrong, known, 0.5)
    hint = f"Did you mean {closest!r}? " if closest else ""
    return f"{hint}Known: {', '.join(known) or 'none'}"


def _closest(wrong: str, names: Collection[str], likeness: float) -> str | None:
    by_spelling = {name.replace("_", "").lower(): name for name in names}
    matches = difflib.get_close_matches(wrong[:80].replace("_", "").lower(), by_spelling, n=1, cutoff=likeness)
    return by_spelling[matches[0]] if matches else None


def describe(error: ValidationError) -> str:
    """The first few faults, without the values, which may be large or secret."""
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:4]:
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
        what = "is required" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{where} {what}" if fault["type"] == "missing" else f"{where}: {what}" if where else what)
    return "; ".join(faults)


def portable_schema(model: type[Arguments]) -> dict[str, Any]:
    """The subset of JSON Schema that OpenAI, Gemini and Anthropic models all take: no references and no unions."""
    schema = model.model_json_schema()
    definitions = schema.get("$defs", {})

    def simplify(node: dict[str, Any], within: tuple[str, ...]) -> dict[str, Any]:
        if options := node.get("anyOf") or node.get("oneOf"):
            node = next(option for option in options if option.get("type") != "null") | node
        if reference := node.get("$ref"):
            if reference in within:
                return {"type": "object"} | {key: node[key] for key in ("description",) if key in node}
            node, within = definitions[reference.rpartition("/")[2]] | node, (*within, reference)
        plain = {"type": "string"} | {key: node[key] for key in _PORTABLE_KEYWORDS if key in node}
        if "const" in node:
            plain["enum"] = [node["const"]]
        if plain["type"] == "array":
            plain["items"] = simplify(node.get("items", {}), within)
        if "properties" in node:
            plain["properties"] = {name: simplify(child, within) for name, child in node["properties"].items()}
        return plain

    simple = simplify(schema, ())
    simple.pop("description", None)
    return simple
