"""Makes anydoc count a DOCX's numbered paragraphs as Word does.

Word keeps one count for all lists that share a definition, and "Restart at 1" puts only the first paragraph in a new
list. anydoc counts each list by itself, so each paragraph is moved into the list whose count it continues.
"""

from lxml import etree

from fsmcp.adapters.filesystem.documents.package import Element, W


def join_lists(body: Element, numbering: Element, styles: dict[str, Element]) -> None:
    lists = {item.get(W + "numId"): item for item in numbering.iterfind(W + "num")}
    running: dict[str, str] = {}
    seen = set()
    for properties in body.iterfind(f".//{W}p/{W}pPr"):
        name = _list_of(properties, styles)
        if name not in lists or lists[name].find(f"{W}lvlOverride/{W}lvl") is not None:
            continue
        definition = _value(lists[name], W + "abstractNumId")
        restarted = {start.getparent().get(W + "ilvl") for start in lists[name].iter(W + "startOverride")}
        if restarted and "0" not in restarted:
            continue
        if definition not in running or (restarted and name not in seen):
            running[definition] = name
        seen.add(name)
        if running[definition] != name:
            _child(_child(properties, W + "numPr"), W + "numId").set(W + "val", running[definition])


def _list_of(properties: Element, styles: dict[str, Element]) -> str:
    name, style = _value(properties, f"{W}numPr/{W}numId"), _value(properties, W + "pStyle")
    # Bounded, in case styles are based on each other in a ring.
    for _ in range(20):
        if name or style not in styles:
            break
        name, style = _value(styles[style], f"{W}pPr/{W}numPr/{W}numId"), _value(styles[style], W + "basedOn")
    return name


def _value(parent: Element, path: str) -> str:
    found = parent.find(path)
    return "" if found is None else str(found.get(W + "val", ""))


def _child(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    return etree.SubElement(parent, tag) if found is None else found
