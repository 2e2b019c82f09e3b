"""DOCX. Symbols, form values, hidden text, tracked changes, charts, headers and comments are written in as text."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from lxml import etree

from fsmcp.adapters.filesystem.documents.charts import chart_lines
from fsmcp.adapters.filesystem.documents.marks import Mark, check_box, marked
from fsmcp.adapters.filesystem.documents.office.numbering import join_lists
from fsmcp.adapters.filesystem.documents.office.renderer import Renderer
from fsmcp.adapters.filesystem.documents.output import Output, unread
from fsmcp.adapters.filesystem.documents.package import (
    Element,
    Package,
    R,
    W,
    all_text,
    is_on,
    local_name,
    relations_part,
)
from fsmcp.adapters.filesystem.documents.symbols import as_shown, symbol_font

_CHANGES = {
    W + "ins": Mark.INSERTED,
    W + "moveTo": Mark.INSERTED,
    W + "del": Mark.DELETED,
    W + "moveFrom": Mark.DELETED,
}
_POSITIONS = {"superscript": Mark.RAISED, "subscript": Mark.LOWERED}
# Most of a long document's XML, and so of the memory that it takes, is formatting that has no bearing on the text.
_LOOKS = re.compile(
    rb"<w:(?:[bi]|bCs|iCs|sz|szCs|u|color|lang|kern|spacing|ind|jc|shd|noProof|proofErr|tcW|top|left|bottom|right)"
    rb'(?: [^>]*)?/>| w:(?:rsid\w*|hAnsi|cs|eastAsia)="[^"<]*"'
)
_SETTINGS = (W + "vanish", W + "vertAlign", W + "rFonts")


def read_docx(file: BinaryIO, output: Output) -> None:
    package = Package(file)
    renderer = Renderer(output, package)
    _Editor(package, renderer).edit()
    renderer.write(package.copy(), "docx")


class _Editor:
    """Rewrites a package's parts so that anydoc loses nothing of them."""

    def __init__(self, package: Package, renderer: Renderer) -> None:
        self._package = package
        self._renderer = renderer
        self._main = package.main_part("word/document.xml")
        self._styles: dict[str, Element] = {}
        for part in package.related(self._main, "styles"):
            self._styles = {style.get(W + "styleId"): style for style in package.xml(part).iter(W + "style")}
        self._style_settings: dict[str, dict[str, str]] = {}
        self._comments: dict[str, int] = {}

    def edit(self) -> None:
        package = self._package
        root = self._edited(self._main)
        for part in package.related(self._main, "numbering"):
            join_lists(root, package.xml(part), self._styles)
        for part in package.related(self._main, "footnotes") + package.related(self._main, "endnotes"):
            package.replace(part, self._edited(part))
        if relations_part(self._main) in package:
            relations = package.xml(relations_part(self._main))
            for kind in ("header", "footer", "comments"):
                root.find(W + "body").extend(self._extras(kind, relations))
            package.replace(relations_part(self._main), relations)
        package.replace(self._main, root)

    def _extras(self, kind: str, relations: Element) -> Iterator[Element]:
        """The blocks of headers, footers or comments, ready to follow the body."""
        seen = {""}
        for part in self._package.related(self._main, kind):
            root = self._edited(part)
            if all_text(root).strip() in seen:
                continue
            seen.add(all_text(root).strip())
            self._adopt_links(part, root, relations)
            yield _paragraph(f"--- {kind.capitalize()} ---")
            if kind != "comments":
                yield from list(root)
            for comment in root.findall(W + "comment"):
                author = f" by {comment.get(W + 'author')}" if comment.get(W + "author") else ""
                first = comment.find(W + "p")
                if first is not None:
                    first.insert(0, _run(f"Comment {self._comment_number(comment)}{author}: "))
                yield from list(comment)

    def _adopt_links(self, part: str, root: Element, relations: Element) -> None:
        for name, link in self._package.relations(part).items():
            target, mode = (link.target, "External") if link.is_external else ("/" + link.target, "Internal")
            tag = relations.tag.removesuffix("s")
            etree.SubElement(
                relations, tag, Id=part + name, Type=f"{R[1:-1]}/{link.kind}", Target=target, TargetMode=mode
            )
        for element in root.iter():
            for key, value in element.items():
                if key.startswith(R):
                    element.set(key, part + value)

    def _comment_number(self, element: Element) -> int:
        return self._comments.setdefault(element.get(W + "id"), len(self._comments) + 1)

    def _edited(self, part: str) -> Element:
        root = self._package.xml(part, without=_LOOKS)
        for ruby in list(root.iter(W + "ruby")):
            base, reading = ("".join(ruby.find(W + name).itertext()).strip() for name in ("rubyBase", "rt"))
            _become_text(ruby, f"{base}({reading})")
        for run in list(root.iter(W + "r")):
            self._edit_run(run)
        for change in list(root.iter(*_CHANGES)):
            if local_name(change.getparent()) == "trPr":
                cell = change.getparent().getparent().find(f".//{W}p")
                if cell is not None and not all_text(cell.getparent().getparent()):
                    cell.append(_run(marked("this row", [_CHANGES[change.tag]])))
            elif change.find("{*}r/{*}t") is not None and change.find(W + "r") is None:
                # Part of an equation, where no mark can go.
                if _CHANGES[change.tag] is Mark.DELETED:
                    change.clear()
            elif len(change):
                change.tag = W + "customXml"
        for element in list(root.iter(W + "altChunk", W + "subDoc")):
            element.getparent().replace(element, _paragraph(unread("a document that is embedded in this one")))
        for element in list(root.iter(W + "ffData", "{*}chart", "{*}textpath")):
            self._add_after_run(element, self._object_text(element, part))
        return root

    def _object_text(self, element: Element, part: str) -> str:
        kind = local_name(element)
        if kind == "textpath":
            return f"[Watermark or WordArt: {element.get('string')}]" if element.get("string") else ""
        if kind == "chart":
            link = self._package.relations(part).get(element.attrib.pop(R + "id", ""))
            return self._renderer.placeholder(chart_lines(self._package, link.target if link else ""))
        box, choices = element.find(W + "checkBox"), element.find(W + "ddList")
        if box is not None:
            return check_box(is_on(_value(box, "checked", "1") or _value(box, "default", "1")))
        if choices is not None:
            entries = [entry.get(W + "val") for entry in choices.iter(W + "listEntry")]
            index = int(_value(choices, "result") or _value(choices, "default") or 0)
            return str(entries[index]) if index < len(entries) else ""
        return ""

    def _add_after_run(self, element: Element, text: str) -> None:
        run = next(element.iterancestors(W + "r"), None)
        if text and run is not None and local_name(element) == "ffData":
            # After it, the text would be taken for part of the field's instruction.
            run.addprevious(_run(text))
        elif text and run is not None:
            run.addnext(_run(text))

    def _edit_run(self, run: Element) -> None:
        paragraph = next(run.iterancestors(W + "p"), None)
        properties = run.find(W + "rPr")
        settings = self._settings_of(_value(paragraph.find(W + "pPr"), "pStyle")) if paragraph is not None else {}
        if properties is not None:
            settings = settings | self._settings_of(_value(properties, "rStyle")) | _settings(properties)
            # anydoc has no use for these, and its tree takes far more memory than ours.
            etree.strip_elements(properties, *_SETTINGS)
            if not len(properties):
                run.remove(properties)
        marks = {_CHANGES[change.tag] for change in run.iterancestors(*_CHANGES)}
        if is_on(settings.get("vanish")):
            marks.add(Mark.HIDDEN)
        if settings.get("vertAlign") in _POSITIONS:
            marks.add(_POSITIONS[settings["vertAlign"]])
        font = settings.get("rFonts", "")
        for child in run:
            kind = local_name(child)
            if kind in ("t", "delText"):
                text = child.text or ""
                if marks or font or kind == "delText":
                    _become_text(child, marked(as_shown(text, font) if font else text, marks))
            elif kind == "sym":
                sign = as_shown(chr(int(child.get(W + "char", "20"), 16)), child.get(W + "font", ""))
                _become_text(child, marked(sign, marks))
            elif kind == "noBreakHyphen":
                _become_text(child, marked("-", marks))
            elif kind == "tab":
                _become_text(child, "\t")
            elif kind == "commentReference":
                _become_text(child, f" [comment {self._comment_number(child)}]")

    def _settings_of(self, name: str) -> dict[str, str]:
        if name not in self._style_settings:
            # Set first, in case styles are based on each other in a ring.
            self._style_settings[name] = {}
            if name in self._styles:
                style = self._styles[name]
                self._style_settings[name] = self._settings_of(_value(style, "basedOn")) | _settings(
                    style.find(W + "rPr")
                )
        return self._style_settings[name]


def _settings(properties: Element) -> dict[str, str]:
    found = {}
    for setting in properties.iterchildren(*_SETTINGS) if properties is not None else ():
        if setting.tag != W + "rFonts":
            found[local_name(setting)] = setting.get(W + "val", "1")
        elif setting.get(W + "ascii") or setting.get(W + "asciiTheme"):
            font = setting.get(W + "ascii", "")
            found["rFonts"] = font if symbol_font(font) else ""
    return found


def _value(parent: Element, name: str, when_bare: str = "") -> str:
    found = parent.find(W + name) if parent is not None else None
    return str(found.get(W + "val", when_bare)) if found is not None else ""


def _become_text(element: Element, text: str) -> None:
    element.clear()
    element.tag, element.text = W + "t", text


def _run(text: str) -> Element:
    run = etree.Element(W + "r")
    etree.SubElement(run, W + "t").text = text
    return run


def _paragraph(text: str) -> Element:
    paragraph = etree.Element(W + "p")
    paragraph.append(_run(text))
    return paragraph
