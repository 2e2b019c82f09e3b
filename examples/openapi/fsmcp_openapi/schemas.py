"""Brings OpenAPI's schemas down to the plain kind that models take. The app itself checks the rest."""

from typing import Any

from fsmcp_openapi.document import Document

NESTING = 2
"""Objects are described this deep. Large APIs link their schemas so densely that more would not fit a prompt."""

_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def flatten(document: Document, node: Any, within: tuple[Any, ...] = ()) -> dict[str, Any]:
    """One schema with no reference or combination at its top, and the list of the `types` that it allows."""
    if (identity := (isinstance(node, dict) and node.get("$ref")) or id(node)) in within:
        return {"types": [], "properties": {}, "required": []}
    schema = document.resolve(node)

    def parts(*keywords: str) -> list[dict[str, Any]]:
        return [flatten(document, part, (*within, identity)) for word in keywords for part in schema.get(word) or []]

    demands = parts("allOf")
    choices = [choice for choice in parts("oneOf", "anyOf") if choice.get("type") != "null"]
    flat: dict[str, Any] = {}
    properties: dict[str, Any] = {}
    # A property that several parts define may be any of the choices, and must meet all of the demands.
    for keyword, group in (("anyOf", choices), ("allOf", [*demands, schema])):
        for part in group:
            for name, child in (part.get("properties") or {}).items():
                properties[name] = {keyword: [properties[name], child]} if name in properties else child
    for part in (*reversed(choices), *demands, schema):
        flat |= part
    if len(choices) > 1 and "enum" not in schema:
        flat.pop("const", None)
        lists = [choice.get("enum") or ([choice["const"]] if "const" in choice else []) for choice in choices]
        flat["enum"] = [value for values in lists for value in values] if all(lists) else None

    required = [name for part in (*demands, schema) for name in _required(part)]
    if choices:
        required += [name for name in choices[0]["required"] if all(name in choice["required"] for choice in choices)]
    declared = schema.get("type") if isinstance(schema.get("type"), list) else [schema.get("type")]
    types = [kind for kind in declared if kind in _TYPES]
    types = types or list(dict.fromkeys(kind for part in (*demands, *choices) for kind in part["types"]))
    types = types or (["object"] if properties else ["array"] if "items" in flat else [])
    return flat | {"types": types, "properties": properties, "required": required}


def writable_properties(document: Document, flat: dict[str, Any]) -> dict[str, dict[str, Any]]:
    children = {name: flatten(document, child) for name, child in flat["properties"].items()}
    return {name: child for name, child in children.items() if not child.get("readOnly")}


def portable(document: Document, flat: dict[str, Any], name: str, depth: int = 0) -> dict[str, Any]:
    kind = flat["types"][0] if flat["types"] else "string"
    plain: dict[str, Any] = {"type": kind, "description": str(flat.get("description") or flat.get("title") or name)}
    if values := [value for value in flat.get("enum") or [] if value is not None]:
        if kind == "string":
            plain["enum"] = list(dict.fromkeys(map(str, values)))
        else:
            # Gemini takes an enum only of strings.
            plain["description"] += f" One of: {', '.join(map(str, values))}."
    plain |= {limit: flat[limit] for limit in ("minimum", "maximum") if isinstance(flat.get(limit), int | float)}
    if kind == "array":
        items = flatten(document, flat.get("items"))
        # An array may be defined as an array of itself.
        nested = items["types"][:1] == ["array"]
        endless = nested and depth >= NESTING
        plain["items"] = {"type": "array"} if endless else portable(document, items, name, depth + nested)
    if kind == "object" and depth < NESTING and (children := writable_properties(document, flat)):
        plain["properties"] = {key: portable(document, child, key, depth + 1) for key, child in children.items()}
        if required := [key for key in children if key in flat["required"]]:
            plain["required"] = required
    return plain


def _required(schema: dict[str, Any]) -> list[str]:
    # Many files put `required: true` on a property, where it means nothing.
    required = schema.get("required")
    return required if isinstance(required, list) else []
