"""The zip files of XML that Office, OpenDocument and EPUB files are."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from lxml import etree

Element = Any

R = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"

_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_PARSER = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True)
_MEDIA = re.compile(
    r"\.(png|jpe?g|gif|bmp|tiff?|[ew]m[fz]|svg|wdp|bin|mp[34]|m4.|mov|wav|wmv|avi|\w*ttf|otf|xlsx)$", re.I
)


class Relation(NamedTuple):
    """A link from one part to another, or to an address outside."""

    kind: str
    target: str
    is_external: bool


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element, name: str, default: str = "") -> str:
    """In whichever namespace, since Strict Open XML and each version of OpenDocument have their own."""
    for key, value in element.items() if element is not None else ():
        if key.rpartition("}")[2] == name:
            return str(value)
    return default


def relation_id(element: Element) -> str:
    return next((value for key, value in element.items() if key.endswith("}id")), "")


def is_on(value: str | None) -> bool:
    return value in ("1", "true", "on")


def all_text(element: Element) -> str:
    """The paragraphs of Office text, on one line."""
    paragraphs = ("".join(run.text or "" for run in paragraph.iter("{*}t")) for paragraph in element.iter("{*}p"))
    return " ".join(filter(None, paragraphs))


class Package:
    """Reads the parts of one such file, and makes a copy in which some are replaced."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = zipfile.ZipFile(file)
        # Some programs write backslashes, or another letter case than their own links have.
        self._entries = {entry.filename.replace("\\", "/").lower(): entry for entry in self._zip.infolist()}
        self._replaced: dict[str, bytes] = {}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._entries

    def names(self) -> list[str]:
        return [entry.filename for entry in self._entries.values()]

    def open(self, name: str) -> IO[bytes]:
        return self._zip.open(self._entries[name.lower()])

    def read(self, name: str) -> bytes:
        return self._zip.read(self._entries[name.lower()])

    def xml(self, name: str, without: re.Pattern[bytes] | None = None) -> Element:
        data = _STRICT_NAMESPACE.sub(rb"http://schemas.openxmlformats.org/\1/2006/", self.read(name))
        if without:
            data = without.sub(b"", data)
        try:
            return etree.fromstring(data, _PARSER)
        except etree.XMLSyntaxError as error:
            if error.code == etree.ErrorTypes.ERR_NO_MEMORY:
                raise MemoryError from None
            raise

    def stream(self, name: str, *tags: str) -> Iterator[Element]:
        """The elements with these local names. Each is dropped from memory when the next is asked for."""
        with self.open(name) as part:
            wanted = ["{*}" + tag for tag in tags]
            for _, element in etree.iterparse(part, tag=wanted, resolve_entities=False, huge_tree=True):
                yield element
                element.clear()
                previous = element.getprevious()
                if previous is not None and previous.tag == element.tag:
                    element.getparent().remove(previous)

    def relations(self, part: str) -> dict[str, Relation]:
        found = {}
        if relations_part(part) in self:
            for link in self.xml(relations_part(part)):
                target, is_external = link.get("Target", ""), link.get("TargetMode") == "External"
                if not is_external:
                    target = posixpath.join("/", posixpath.dirname(part), target.replace("\\", "/"))
                    target = posixpath.normpath(target).lstrip("/")
                    target = target if target in self else unquote(target)
                found[link.get("Id")] = Relation(link.get("Type", "").rpartition("/")[2], target, is_external)
        return found

    def related(self, part: str, kind: str) -> list[str]:
        return [link.target for link in self.relations(part).values() if link.kind == kind and link.target in self]

    def main_part(self, usual: str) -> str:
        return next(iter(self.related("", "officeDocument")), usual)

    def replace(self, name: str, root: Element) -> None:
        self._replaced[name.lower()] = etree.tostring(root, encoding="utf-8")

    def copy(self) -> bytes:
        """Pictures and films are emptied, so that their size does not count against the memory."""
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as copy:
            for key, entry in self._entries.items():
                data = b"\0" if _MEDIA.search(key) else self._replaced.pop(key, b"") or self._zip.read(entry)
                copy.writestr(entry.filename.replace("\\", "/"), data)
        return output.getvalue()


def relations_part(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", name + ".rels")
