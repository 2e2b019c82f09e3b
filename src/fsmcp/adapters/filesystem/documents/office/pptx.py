"""PPTX. Slide boundaries, symbols, charts, footers and comments are written in as text."""

from collections.abc import Iterator
from typing import BinaryIO

from lxml import etree

from fsmcp.adapters.filesystem.documents.charts import chart_lines
from fsmcp.adapters.filesystem.documents.marks import Mark, marked
from fsmcp.adapters.filesystem.documents.office.renderer import Renderer, Slide
from fsmcp.adapters.filesystem.documents.output import Output, one_line, unread
from fsmcp.adapters.filesystem.documents.package import A, Element, Package, R, all_text, is_on, local_name
from fsmcp.adapters.filesystem.documents.symbols import as_shown, symbol_font

P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"


def read_pptx(file: BinaryIO, output: Output) -> None:
    package = Package(file)
    renderer = Renderer(output, package)
    main = package.main_part("ppt/presentation.xml")
    relations = package.relations(main)
    parts = [relations[slide.get(R + "id")].target for slide in package.xml(main).iterfind(f"{P}sldIdLst/{P}sldId")]
    if not parts:
        output.add("[This presentation has no slides.]")
        return
    authors: dict[str, str] = {}
    for part in package.related(main, "commentAuthors") + package.related(main, "authors"):
        authors |= {author.get("id"): author.get("name") for author in package.xml(part)}
    for number, part in enumerate(parts, 1):
        root = package.xml(part)
        shapes = root.find(f"{P}cSld/{P}spTree")
        _edit_text(root)
        _edit_shapes(package, part, shapes, renderer)
        start = Slide(number, len(parts), hidden=not is_on(root.get("show", "1")))
        shapes.insert(0, _text_box(renderer.placeholder(start)))
        shapes.append(_text_box(renderer.placeholder(list(_comments(package, part, authors)))))
        package.replace(part, root)
        for notes in package.related(part, "notesSlide"):
            package.replace(notes, _edit_text(package.xml(notes)))
    renderer.write(package.copy(), "pptx")


def _edit_text(root: Element) -> Element:
    for run in root.iter(A + "r", A + "fld"):
        text, properties = run.find(A + "t"), run.find(A + "rPr")
        if text is None or not text.text:
            continue
        marks = []
        if any(is_on(shape.find("*/{*}cNvPr").get("hidden")) for shape in _shapes_around(run)):
            marks.append(Mark.HIDDEN)
        if properties is not None:
            height = float(properties.get("baseline", "0").rstrip("%"))
            if height:
                marks.append(Mark.RAISED if height > 0 else Mark.LOWERED)
            text.text = "".join(_sign(character, properties) for character in text.text)
        text.text = marked(text.text, marks)
    return root


def _shapes_around(run: Element) -> Iterator[Element]:
    for shape in run.iterancestors(P + "sp", P + "grpSp", P + "graphicFrame"):
        if shape.find("*/{*}cNvPr") is not None:
            yield shape


def _sign(character: str, properties: Element) -> str:
    font = properties.find(A + ("sym" if "\uf000" <= character <= "\uf0ff" else "latin"))
    name = font.get("typeface", "") if font is not None else ""
    return as_shown(character, name) if name and symbol_font(name) else character


def _edit_shapes(package: Package, part: str, shapes: Element, renderer: Renderer) -> None:
    relations = package.relations(part)
    for element in list(shapes.iter(P + "ph", "{*}chart", P + "cNvPr", A + "videoFile", A + "audioFile")):
        kind = local_name(element)
        shape = next(element.iterancestors(P + "sp", P + "pic", P + "graphicFrame", P + "cxnSp", P + "grpSp"), None)
        if shape is None or shape.getparent() is None:
            continue
        if kind == "ph" and element.get("type") in ("ftr", "dt") and all_text(shape):
            element.getparent().remove(element)
        elif kind == "chart":
            link = relations.get(element.get(R + "id"))
            lines = chart_lines(package, link.target if link else "")
            shape.getparent().replace(shape, _text_box(renderer.placeholder(lines)))
        elif kind == "cNvPr":
            click = element.find(A + "hlinkClick")
            link = relations.get(click.get(R + "id")) if click is not None else None
            if link and link.is_external:
                shape.addnext(_text_box(f"[Link]({link.target})"))
        elif kind.endswith("File"):
            shape.addnext(_text_box(unread("a film or a sound")))


def _comments(package: Package, slide: str, authors: dict[str, str]) -> Iterator[str]:
    for part in package.related(slide, "comments"):
        for comment in package.xml(part).iter("{*}cm", "{*}reply"):
            body = comment.find("{*}txBody")
            text = all_text(body) if body is not None else comment.findtext("{*}text")
            author = authors.get(comment.get("authorId"))
            yield one_line(f"Comment by {author}: {text}" if author else f"Comment: {text}")


def _text_box(text: str) -> Element:
    element = shape = etree.Element(P + "sp")
    for tag in (P + "txBody", A + "p", A + "r", A + "t"):
        element = etree.SubElement(element, tag)
    element.text = text
    return shape
