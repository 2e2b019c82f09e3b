"""ODT and ODP. Symbols, form values, hidden text, tracked changes, charts and comments are written in as text."""

from collections.abc import Iterator
from typing import BinaryIO

from lxml import etree

from fsmcp.adapters.filesystem.documents.marks import Mark, check_box, marked
from fsmcp.adapters.filesystem.documents.office.opendocument import (
    DRAW,
    OFFICE,
    TEXT,
    Styles,
    object_lines,
    plain_text,
    refuse_encrypted,
)
from fsmcp.adapters.filesystem.documents.office.renderer import Renderer, Slide
from fsmcp.adapters.filesystem.documents.output import Output
from fsmcp.adapters.filesystem.documents.package import Element, Package, attribute, local_name

_CLASS = "{urn:oasis:names:tc:opendocument:xmlns:presentation:1.0}class"


def read_opendocument(file: BinaryIO, output: Output) -> None:
    package = Package(file)
    refuse_encrypted(package)
    renderer, styles = Renderer(output, package), Styles()
    root = package.xml("content.xml")
    body = next(root.find(OFFICE + "body").iterchildren(OFFICE + "text", OFFICE + "presentation"))
    is_deck = local_name(body) == "presentation"
    if "styles.xml" in package:
        shared = package.xml("styles.xml")
        styles.collect(shared)
        if not is_deck:
            body.extend(_headers_and_footers(shared))
    styles.collect(root)
    comments = list(_take_comments(body, in_place=is_deck))
    for paragraph in body.iter(TEXT + "p", TEXT + "h"):
        styles.mark_text(paragraph)
    _mark_changes(body)
    _write_in_fields(body)
    _write_in_shapes(body, package, renderer)
    pages = body.findall(DRAW + "page")
    for number, page in enumerate(pages, 1):
        is_hidden = styles.settings(page.get(DRAW + "style-name", "")).get("visibility") == "hidden"
        # As a title, since anydoc puts titles first.
        page.insert(0, _frame(renderer.placeholder(Slide(number, len(pages), is_hidden)), "title"))
    package.replace("content.xml", root)
    del root, body, pages
    renderer.write(package.copy(), "odp" if is_deck else "odt", ["--- Comments ---", *comments] if comments else [])


def _headers_and_footers(root: Element) -> Iterator[Element]:
    seen = {""}
    for part in root.findall(".//{*}master-page/*"):
        kind, text = local_name(part).partition("-")[0], plain_text(part).strip()
        if kind in ("header", "footer") and text not in seen and attribute(part, "display") != "false":
            seen.add(text)
            yield _paragraph(f"--- {kind.capitalize()} ---")
            yield from list(part)


def _take_comments(body: Element, *, in_place: bool) -> Iterator[str]:
    for number, comment in enumerate(list(body.iter("{*}annotation")), 1):
        author = f" by {comment.findtext('{*}creator')}" if comment.findtext("{*}creator") else ""
        text = " ".join(map(plain_text, comment.iter(TEXT + "p")))
        if in_place and local_name(comment.getparent()) == "page":
            comment.getparent().append(_frame(f"Comment{author}: {text}", ""))
        elif in_place:
            _become_text(comment, f"[Comment{author}: {text}] ")
        else:
            _become_text(comment, f"[comment {number}] ")
            yield f"Comment {number}{author}: {text}"


def _mark_changes(body: Element) -> None:
    regions = {attribute(region, "id"): region for region in body.iter(TEXT + "changed-region")}
    for section in body.iter(TEXT + "section"):
        if section.get(TEXT + "display") == "none":
            for paragraph in section.iter(TEXT + "p", TEXT + "h"):
                paragraph.insert(0, _span(paragraph.text or ""))
                paragraph.text = chr(Mark.HIDDEN)
                paragraph.append(_span(chr(Mark.HIDDEN + 1)))
    if not regions:
        return
    marks: dict[str, Mark] = {}
    for event, element in list(etree.iterwalk(body, events=("start", "end"))):
        name = element.get(TEXT + "change-id")
        if event == "end":
            element.tail = marked(element.tail or "", set(marks.values()))
        elif name not in regions:
            element.text = marked(element.text or "", set(marks.values()))
        elif local_name(element) == "change":
            deleted = regions[name].iterfind(f"{TEXT}deletion/{TEXT}*")
            text = marked(" ".join(map(plain_text, deleted)), [Mark.DELETED])
            _become_text(element, text)
            if local_name(element.getparent()) not in ("p", "h", "span", "a"):
                element.tag = TEXT + "p"
        elif local_name(element) == "change-end":
            marks.pop(name, None)
        elif regions[name].find(TEXT + "format-change") is None:
            marks[name] = Mark.INSERTED if regions[name].find(TEXT + "insertion") is not None else Mark.DELETED


def _write_in_fields(body: Element) -> None:
    controls = {attribute(control, "id"): control for control in body.iterfind(".//{*}form/*")}
    for element in list(body.iter("{*}fieldmark", DRAW + "control", TEXT + "hidden-text")):
        control = controls.get(element.get(DRAW + "control"))
        if local_name(element) == "hidden-text":
            if attribute(element, "is-hidden") == "true":
                _become_text(element, marked(attribute(element, "string-value"), [Mark.HIDDEN]))
        elif control is not None:
            _become_text(element, _control_text(control))
        elif attribute(element, "type").endswith("FORMCHECKBOX"):
            _become_text(element, check_box("true" in _parameters(element, "Checkbox_Checked")))
        elif attribute(element, "type").endswith("FORMDROPDOWN"):
            index = int(next(iter(_parameters(element, "Dropdown_Selected")), 0))
            _become_text(element, "".join(_parameters(element, "Dropdown_ListEntry")[index : index + 1]))


def _parameters(field: Element, name: str) -> list[str]:
    return [attribute(item, "value") for item in field if attribute(item, "name") == name]


def _control_text(control: Element) -> str:
    if local_name(control) in ("checkbox", "radio"):
        is_ticked = attribute(control, "current-state") == "checked" or attribute(control, "current-selected") == "true"
        return f"{check_box(is_ticked)} {attribute(control, 'label')}"
    chosen = [attribute(item, "label") for item in control if attribute(item, "current-selected") == "true"]
    return ", ".join(chosen) or attribute(control, "current-value") or attribute(control, "label")


def _write_in_shapes(body: Element, package: Package, renderer: Renderer) -> None:
    for element in list(body.iter(DRAW + "object", DRAW + "object-ole")):
        lines, frame = object_lines(package, element), element.getparent()
        if lines:
            frame[:] = list(_frame(renderer.placeholder(lines), ""))
    for index in body.iter(TEXT + "table-index", TEXT + "object-index", TEXT + "user-index"):
        index.tag = TEXT + "section"
    if local_name(body) == "text":
        # anydoc runs a shape's paragraphs together, and reads no shape that is anchored to a page.
        for paragraph in body.iterfind(f".//{DRAW}*/{TEXT}p"):
            if local_name(paragraph.getparent()) != "text-box":
                etree.SubElement(paragraph, TEXT + "line-break")
        for shape in body.findall(DRAW + "*"):
            paragraph = _paragraph("")
            shape.addprevious(paragraph)
            paragraph.append(shape)


def _become_text(element: Element, text: str) -> None:
    element.clear(keep_tail=True)
    element.tag, element.text = TEXT + "span", text


def _span(text: str) -> Element:
    span = etree.Element(TEXT + "span")
    span.text = text
    return span


def _paragraph(text: str) -> Element:
    paragraph = etree.Element(TEXT + "p")
    paragraph.text = text
    return paragraph


def _frame(text: str, role: str) -> Element:
    frame = etree.Element(DRAW + "frame", {_CLASS: role})
    etree.SubElement(frame, DRAW + "text-box").append(_paragraph(text))
    return frame
