"""Reads an OpenAPI file, and follows its references within it and to the files around it."""

import json
import re
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote, urlsplit

import yaml


class Unsupported(Exception):
    """One route cannot become a tool. The others still can."""


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    """Reads plain values as JSON would. In PyYAML's older dialect, `on` and `no` are booleans and `12:30` is 750."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}


for _tag, _pattern in {
    "null": r"null|~|",
    "bool": r"true|false|True|False",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


class Document:
    def __init__(self, path: Path) -> None:
        self._files: dict[Path, Any] = {}
        self.root = self._read(path.resolve())
        if not isinstance(self.root, dict) or not isinstance(self.root.get("paths"), dict):
            raise ValueError("it has no 'paths'")

    def resolve(self, node: Any) -> dict[str, Any]:
        """The object that `node` stands for. What is written beside a reference wins over its target."""
        followed = set()
        while isinstance(node, dict) and isinstance(reference := node.get("$ref"), tuple):
            if reference in followed:
                raise Unsupported(f"the reference {reference[1]} leads back to itself")
            followed.add(reference)
            target = self._target(*reference)
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = target | beside if isinstance(target, dict) else beside
        return node if isinstance(node, dict) else {}

    def _target(self, origin: Path, reference: str) -> Any:
        location, _, pointer = reference.partition("#")
        if urlsplit(location).scheme or location.startswith("//"):
            raise Unsupported(f"the reference {reference} is a URL, and none is fetched")
        try:
            node = self._read((origin.parent / unquote(location)).resolve() if location else origin)
            for part in unquote(pointer).split("/")[1:]:
                node = node[int(part) if isinstance(node, list) else part.replace("~1", "/").replace("~0", "~")]
        except (OSError, ValueError, LookupError, TypeError):
            raise Unsupported(f"the reference {reference} leads nowhere") from None
        return node

    def _read(self, path: Path) -> Any:
        if path not in self._files:
            self._files[path] = _parse(path.read_text("utf-8-sig"))
            _prepare(self._files[path], path)
        return self._files[path]


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        try:
            return yaml.load(text, _Loader)
        except yaml.YAMLError as error:
            raise ValueError(f"it is neither JSON nor YAML: {error}") from None


def _prepare(root: Any, origin: Path) -> None:
    """Makes every key a string, and notes in each reference which file it is relative to."""
    waiting, seen = [root], set()
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict | list) or id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, dict):
            for key in [key for key in node if not isinstance(key, str)]:
                node[json.dumps(key)] = node.pop(key)
            if isinstance(node.get("$ref"), str):
                node["$ref"] = origin, node["$ref"]
        waiting.extend(node.values() if isinstance(node, dict) else node)
