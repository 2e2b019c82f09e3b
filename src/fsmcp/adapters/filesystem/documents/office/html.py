"""EPUB and HTML. Hidden text, changes, exponents and form values are written in as text."""

import io
import re
import zipfile
from typing import BinaryIO

import lxml.html
from lxml import etree

from fsmcp.adapters.filesystem.documents.marks import Mark, check_box, marked
from fsmcp.adapters.filesystem.documents.office.renderer import Renderer
from fsmcp.adapters.filesystem.documents.output import Output, unread
from fsmcp.adapters.filesystem.documents.package import Element, Package, attribute, local_name
from fsmcp.adapters.filesystem.documents.plain import decoded
from fsmcp.adapters.filesystem.errors import FileError

_MARKS = {"sup": Mark.RAISED, "sub": Mark.LOWERED, "ins": Mark.INSERTED, "del": Mark.DELETED}
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CONTAINER = '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>'
_BOOK = (
    '<package><manifest><item id="page" href="page.xhtml" media-type="application/xhtml+xml"/></manifest>'
    '<spine><itemref idref="page"/></spine></package>'
)


def read_epub(file: BinaryIO, output: Output) -> None:
    package, ending = Package(file), []
    pages = [name for name in package.names() if name.lower().endswith((".xhtml", ".html", ".htm"))]
    if "META-INF/encryption.xml" in package and re.search(
        rb'URI="[^"]*html?"', package.read("META-INF/encryption.xml")
    ):
        raise FileError("it is locked with DRM. Get a copy without it")
    for name in pages:
        try:
            package.replace(name, _edited(package.xml(name)))
        except etree.XMLSyntaxError:
            try:
                package.replace(name, _edited(_parsed(decoded(package.read(name)))))
            except etree.ParserError:
                ending.append(unread(f"the chapter {name}, which is damaged"))
    Renderer(output, package).write(package.copy(), "epub", ending)


def read_html(file: BinaryIO, output: Output) -> None:
    write_html(decoded(file.read()), output)


def write_html(text: str, output: Output) -> None:
    """anydoc reads HTML only as a book's chapter, so the page is made one."""
    try:
        root = _edited(_parsed(text))
    except etree.ParserError:
        output.add("[This document has no text.]")
        return
    title = " ".join((root.findtext("head/title") or "").split())
    if title:
        output.add(f"Title: {title}")
    book = io.BytesIO()
    with zipfile.ZipFile(book, "w") as package:
        package.writestr("META-INF/container.xml", _CONTAINER)
        package.writestr("book.opf", _BOOK)
        package.writestr("page.xhtml", etree.tostring(root, encoding="utf-8"))
    Renderer(output).write(book.getvalue(), "epub")


def _parsed(text: str) -> Element:
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = lxml.html.document_fromstring(_CONTROLS.sub("", text).encode(errors="replace"), parser)
    for element in root.iter(etree.Element):
        # HTML allows names that XML does not, such as those of Word's and Vue's own markup.
        if not element.tag.isalnum():
            element.tag = "span"
        if not all(re.fullmatch("[a-z-]+", name) for name in element.attrib):
            kept = {name: value for name, value in element.items() if re.fullmatch("[a-z][a-z-]*", name)}
            element.attrib.clear()
            element.attrib.update(kept)
    return root


def _edited(root: Element) -> Element:
    for body in root.iter("{*}body"):
        _edit(body, frozenset())
    return root


def _edit(element: Element, marks: frozenset[Mark]) -> None:
    kind = local_name(element)
    if kind in ("math", "script", "style", "template"):
        return
    if kind in _MARKS:
        marks |= {_MARKS[kind]}
    if element.attrib.pop("hidden", None) is not None or _HIDING.search(element.get("style", "")):
        marks |= {Mark.HIDDEN}
        element.attrib.pop("style", None)
    text = _stand_in(element, kind)
    if text is not None:
        element.clear(keep_tail=True)
        element.text = text
    if text is not None or kind == "del" or (kind == "table" and element.get("role") == "presentation"):
        _flatten(element, kind)
    if marks and element.text and element.text.strip():
        element.text = marked(element.text, marks)
    for child in element.iterchildren(etree.Element):
        _edit(child, marks)
        if marks and child.tail and child.tail.strip():
            child.tail = marked(child.tail, marks)


def _flatten(element: Element, kind: str) -> None:
    """A table that only lays out a page, as in most e-mail, would put the whole page on one line."""
    if kind != "table":
        element.tag = element.tag.removesuffix(kind) + "span"
        return
    for part in [element, *element.xpath("tbody | tr | tbody/tr | tr/td | tbody/tr/td")]:
        part.tag = "div"


def _stand_in(element: Element, kind: str) -> str | None:
    if kind == "input" and element.get("type") in ("checkbox", "radio"):
        return check_box(element.get("checked") is not None)
    if kind == "input":
        return "" if element.get("type") in ("hidden", "password") else attribute(element, "value")
    if kind == "select":
        options = list(element.iter("{*}option"))
        chosen = [option for option in options if option.get("selected") is not None] or options[:1]
        return ", ".join(option.text or "" for option in chosen)
    if kind in ("iframe", "video", "audio", "canvas", "embed"):
        return unread(f"an embedded {kind}")
    return None
