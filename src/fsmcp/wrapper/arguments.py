"""Tool arguments: read as a model meant them, and described in a schema that every model accepts."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import InitErrorDetails, PydanticCustomError

from fsmcp.wrapper.messages import load_json

MAX_NAME_LENGTH = 80
MAX_UNKNOWN_NAMES = 40
MAX_FAULTS_IN_ONE_ARGUMENT = 10

_PORTABLE_KEYWORDS = ("type", "description", "enum", "minimum", "maximum", "required")
_PYTHON_LIST = re.compile(r"\[\s*+(?:'[^'\\]*+'\s*+,?\s*+){1,2000}+\]")

_camel_case = lru_cache(1024)(to_camel)


class Arguments(BaseModel):
    """Base class of a tool's arguments. A field `dry_run` is listed as `dryRun`, and read in either spelling.

    A subclass's own `mode="before"` validator runs first, on the arguments as they were sent.
    """

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True)

    aliases: ClassVar[Mapping[str, str]] = {}
    """Names that are accepted but not listed, each with the listed name that it means. Subclasses add to them."""

    @model_validator(mode="before")
    @classmethod
    def _read_as_meant(cls, given: Any) -> Any:
        given = _parsed(given)
        if not isinstance(given, dict):
            raise ValueError("expected an object")
        meant, faults = _by_listed_name(cls, given)
        if not faults:
            return meant
        try:
            # Only to find the other faults, so that one error tells them all.
            cls.model_validate(meant)
        except ValidationError as error:
            for fault in error.errors(include_url=False, include_input=False):
                context = {"names": fault.get("ctx", {}).get("names"), "text": fault["msg"]}
                faults.append(_fault(fault["type"], fault["loc"], context))
        raise ValidationError.from_exception_data(cls.__name__, faults)


def _fault(kind: Any, where: tuple[str | int, ...], context: dict[str, Any]) -> InitErrorDetails:
    return {"type": PydanticCustomError(kind, "{text}", context), "loc": where, "input": None}


def _by_listed_name(model: type[Arguments], given: dict[str, Any]) -> tuple[dict[str, Any], list[InitErrorDetails]]:
    """The arguments under their listed names, and what is wrong with the names that were given."""
    names, readers = _accepted_names(model), _readers(model)
    meant: dict[str, Any] = {}
    spelt: dict[str, str] = {}
    unknown, faults = [], []
    for spelling, value in given.items():
        if value is None:
            continue
        name = names.get(spelling) or names.get(_camel_case(spelling[:MAX_NAME_LENGTH]))
        if name is None:
            unknown.append(spelling[:MAX_NAME_LENGTH])
            continue
        read = readers[name]
        value = read(value) if read else value
        if name not in meant:
            meant[name], spelt[name] = value, spelling
        elif meant[name] != value:
            both = f"{spelt[name]!r} and {spelling[:MAX_NAME_LENGTH]!r}"
            text = f"{both} are one argument, and have different values. Send only {name!r}"
            faults.append(_fault("two_spellings", (), {"text": text}))
    if unknown:
        # Hints are slow to find and a long list may have this fault in every item, so they wait for `list_faults`.
        facts = _UnknownNames(unknown, readers, _missing(model, meant))
        faults.append(_fault("unknown_names", (), {"text": "has unknown arguments", "names": facts}))
    return meant, faults


@dataclass(frozen=True, repr=False)
class _UnknownNames:
    """The names in one object that match no argument."""

    unknown: list[str]
    known: Collection[str]
    missing: Collection[str]

    def faults(self) -> list[str]:
        shown = self.unknown[:MAX_UNKNOWN_NAMES]
        faults = [f"unknown argument {name!r}. {_hint(name, self.known, self.missing)}" for name in shown]
        if len(self.unknown) > len(shown):
            faults.append(f"{len(self.unknown) - len(shown):,} more unknown arguments. ")
        faults[-1] += _known(self.known)
        return [fault.rstrip() for fault in faults]


@cache
def _accepted_names(model: type[Arguments]) -> dict[str, str]:
    listed = _readers(model)
    aliases: dict[str, str] = {}
    for parent in reversed(model.__mro__):
        aliases.update(vars(parent).get("aliases", {}))
    names = {name: name for name in listed}
    for alias, name in aliases.items():
        if name in listed and alias not in listed and to_camel(alias) not in listed:
            names[alias] = names[to_camel(alias)] = name
    return names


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


def suggest(wrong: str, known: Collection[str]) -> str:
    return _hint(wrong, known, ()) + _known(known)


def _known(names: Collection[str]) -> str:
    return f"Known: {', '.join(names) or 'none'}"


def _hint(wrong: str, known: Collection[str], missing: Collection[str]) -> str:
    """A name that is spelt much alike comes first, then one that is `missing`, then a remoter likeness."""
    closest = _closest(wrong, known, 0.7) or _closest(wrong, missing, 0) or _closest(wrong, known, 0.5)
    return f"Did you mean {closest!r}? " if closest else ""


def _closest(wrong: str, names: Collection[str], likeness: float) -> str | None:
    by_spelling = {name.replace("_", "").lower(): name for name in names}
    matches = difflib.get_close_matches(wrong[:80].replace("_", "").lower(), by_spelling, n=1, cutoff=likeness)
    return by_spelling[matches[0]] if matches else None


def list_faults(error: ValidationError) -> list[str]:
    """Names every wrong argument, but not its value, which may be large or secret."""
    faults = []
    counts: Counter[str | int] = Counter()
    for fault in error.errors(include_url=False, include_input=False):
        place = fault["loc"]
        if place:
            counts[place[0]] += 1
            if counts[place[0]] > MAX_FAULTS_IN_ONE_ARGUMENT:
                continue
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:MAX_NAME_LENGTH]}" for part in place)
        where = where.lstrip(".")
        prefix = f"{where}: " if where else ""
        if fault["type"] == "missing":
            faults.append(f"{where} is required")
        elif fault["type"] == "unknown_names":
            faults += [prefix + text for text in fault["ctx"]["names"].faults()]
        else:
            faults.append(prefix + fault["msg"].removeprefix("Value error, "))
    for name, count in counts.items():
        if count > MAX_FAULTS_IN_ONE_ARGUMENT:
            faults.append(f"{name}: {count - MAX_FAULTS_IN_ONE_ARGUMENT:,} more faults in it")
    return faults


def describe(error: ValidationError) -> str:
    """The first few faults, on one line."""
    return "; ".join(list_faults(error)[:4])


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
