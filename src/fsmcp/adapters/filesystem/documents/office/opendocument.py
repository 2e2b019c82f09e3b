"""What the OpenDocument formats share: styles, plain text and embedded charts."""

from fsmcp.adapters.filesystem.documents.marks import Mark, marked
from fsmcp.adapters.filesystem.documents.output import ENCRYPTED, table, unread
from fsmcp.adapters.filesystem.documents.package import Element, Package, attribute, local_name
from fsmcp.adapters.filesystem.documents.symbols import as_shown, symbol_font
from fsmcp.adapters.filesystem.errors import FileError

OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"

_SETTINGS = ("display", "text-position", "font-name", "text-line-through-style", "visibility")


class Styles:
    """The settings of each named style that bear on what its text means."""

    def __init__(self) -> None:
        self._own: dict[str, dict[str, str]] = {}
        self._parents: dict[str, str] = {}
        self._fonts: dict[str, str] = {}

    def collect(self, root: Element) -> None:
        for face in root.iter("{*}font-face"):
            self._fonts[attribute(face, "name")] = attribute(face, "font-family")
        for style in root.iter("{*}style"):
            name = attribute(style, "name")
            self._parents[name] = attribute(style, "parent-style-name")
            values = ((key, attribute(properties, key)) for properties in style for key in _SETTINGS)
            self._own[name] = {key: value for key, value in values if value}

    def settings(self, name: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for _ in range(20):
            if not name or name not in self._own:
                break
            found, name = self._own[name] | found, self._parents[name]
        return found

    def is_hidden_table(self, name: str) -> bool:
        return self.settings(name).get("display") == "false"

    def mark_text(self, paragraph: Element, outer_style: str = "", *, with_strikes: bool = False) -> None:
        self._mark(paragraph, self.settings(outer_style), with_strikes)

    def _mark(self, element: Element, outer: dict[str, str], with_strikes: bool) -> None:
        settings = outer | self.settings(element.get(TEXT + "style-name", ""))
        marks, font = [], ""
        if settings:
            position = settings.get("text-position", "0").split()[0].rstrip("%")
            if position.strip("0."):
                marks.append(Mark.LOWERED if position.startswith(("sub", "-")) else Mark.RAISED)
            if settings.get("display") == "none":
                marks.append(Mark.HIDDEN)
            if with_strikes and settings.get("text-line-through-style", "none") != "none":
                marks.append(Mark.STRUCK)
            font = self._fonts.get(settings.get("font-name", ""), settings.get("font-name", ""))

        def shown(text: str | None) -> str | None:
            return marked(as_shown(text, font) if symbol_font(font) else text, marks) if text else text

        if marks or font:
            element.text = shown(element.text)
        for child in element:
            child.tail = shown(child.tail)
            if local_name(child) in ("span", "a"):
                self._mark(child, settings, with_strikes)


def refuse_encrypted(package: Package) -> None:
    manifest = "META-INF/manifest.xml"
    if manifest in package and package.xml(manifest).find(".//{*}encryption-data") is not None:
        raise FileError(ENCRYPTED)


def plain_text(element: Element) -> str:
    text = element.text or ""
    for child in element:
        kind = local_name(child)
        if kind == "s":
            text += " " * min(int(child.get(TEXT + "c", 1)), 100)
        else:
            text += " " if kind in ("tab", "line-break") else plain_text(child)
        text += child.tail or ""
    return str(text)


def object_lines(package: Package, element: Element) -> list[str]:
    """A chart's titles and values, or a mark for any other object. An equation gives nothing, since anydoc reads it."""
    part = attribute(element, "href").removeprefix("./").rstrip("/") + "/content.xml"
    root = package.xml(part) if part in package else element
    if next(root.iter("{*}math"), None) is not None:
        return []
    if root.find(".//{*}chart") is None:
        return [unread("an embedded object")]
    titles = [plain_text(paragraph) for paragraph in root.iterfind(".//{*}title/{*}p")]
    rows = [
        [" ".join(map(plain_text, cell.findall(TEXT + "p"))) for cell in row] for row in root.iter(TABLE + "table-row")
    ]
    return [f"Chart: {', '.join(titles)}".removesuffix(": "), *table(rows)]
