"""What a file holds, by its name and its first bytes."""

import mimetypes
from functools import cache
from urllib.parse import quote

import filetype

FILE_URI_PREFIX = "file:///"
PDF_MAGIC = b"%PDF-"
OLE_MAGIC = b"\xd0\xcf\x11\xe0"
RTF_MAGIC = b"{\\rtf"
DOCUMENT_FORMATS = {
    **{"." + form.lower(): form for form in ("PDF", "DOCX", "DOC", "ODT", "RTF", "EPUB", "EML", "MSG")},
    **{"." + form.lower(): form for form in ("XLSX", "XLS", "XLSB", "ODS", "PPTX", "PPT", "ODP")},
    ".docm": "DOCX",
    ".dotx": "DOCX",
    ".xlsm": "XLSX",
    ".xltx": "XLSX",
    ".pptm": "PPTX",
    ".ppsx": "PPTX",
    ".gz": "gzip",
}
WORKBOOKS = ("XLSX", "XLS", "XLSB", "ODS")
PAGED = {"PDF": "page", "PPTX": "slide", "PPT": "slide", "ODP": "slide"}
PACKED_STARTS = (b"\x28\xb5\x2f\xfd", *(b"BZh%d1AY&SY" % level for level in range(1, 10)))
"""Of Zstandard and bzip2, whose small files may have no NUL byte to tell them from text."""
_ON_REQUEST = {".html": "HTML", ".htm": "HTML", ".xhtml": "HTML", ".ipynb": "notebook"}
# Plain text goes by these endings too: a README.doc, a commit.msg, or a table that a web site exports as .xls.
_OFFICE_STARTS = (OLE_MAGIC, RTF_MAGIC, PDF_MAGIC, b"PK\3\4")
_STARTS = {
    **dict.fromkeys(("DOC", "RTF", "PPT"), _OFFICE_STARTS),
    "XLS": (*_OFFICE_STARTS, b"\t\0", b"\t\2", b"\t\4", b"\t\x08"),
    "MSG": (OLE_MAGIC,),
    "gzip": (b"\x1f\x8b",),
}

# What the worker can make an image block of.
PICTURE_TYPES = frozenset(
    "image/" + name
    for name in ("png", "apng", "jpeg", "gif", "webp", "bmp", "tiff", "x-icon", "avif", "jpx", "vnd.adobe.photoshop")
)

_UNKNOWN = "application/octet-stream"
_OFFICE = "application/vnd.openxmlformats-officedocument."
_MORE_TYPES = {
    ".docx": _OFFICE + "wordprocessingml.document",
    ".xlsx": _OFFICE + "spreadsheetml.sheet",
    ".pptx": _OFFICE + "presentationml.presentation",
    ".md": "text/markdown",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".gz": "application/gzip",
    ".webp": "image/webp",
    ".wav": "audio/wav",
    ".ogg": "audio/ogg",
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
}


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


@cache
def _types() -> dict[str, str]:
    # Python's own table and not the system's, so that every machine gives the same answer.
    return mimetypes.MimeTypes().types_map[True] | _MORE_TYPES


def mime_type(name: str, default: str = _UNKNOWN) -> str:
    return _types().get(_suffix(name), default)


def content_type(name: str, head: bytes) -> str:
    """The type that the first bytes show. The name decides only where they do not, and never that it is a picture."""
    named, found = mime_type(name), filetype.guess_mime(head) if head else None
    is_text = bool(head) and b"\0" not in head
    # Some signatures are two or three letters, with which a text may well begin.
    if found and (not is_text or found in ("application/pdf", "image/jpeg")):
        is_same_family = named.split("/")[0] == found.split("/")[0] != "image"
        return named if is_same_family and named != _UNKNOWN and found != "application/pdf" else str(found)
    if not named.startswith(("image/", "audio/")):
        return named
    if not is_text:
        return _UNKNOWN if named in PICTURE_TYPES else named
    start = head.lower()
    if b"<html" in start or b"<!doctype html" in start:
        return "text/html"
    return "image/svg+xml" if b"<svg" in start or named == "image/svg+xml" else "text/plain"


def document_format(name: str, head: bytes = b"") -> str | None:
    """The format as which a file is converted for reading and searching. Without `head`, the name alone decides."""
    if head.startswith(PDF_MAGIC):
        return "PDF"
    form = DOCUMENT_FORMATS.get(_suffix(name))
    if form == "gzip" and name.lower().endswith(".tar.gz"):
        return None
    return None if head and form in _STARTS and not head.startswith(_STARTS[form]) else form


def format_on_request(name: str, head: bytes) -> str | None:
    """The format of a file that is converted only for a caller who asks: HTML, a notebook, or a picture for OCR."""
    return "picture" if content_type(name, head) in PICTURE_TYPES else _ON_REQUEST.get(_suffix(name))


def binary_format(name: str, head: bytes = b"") -> str | None:
    """The format of a document that writing text to it would spoil."""
    form = document_format(name, head)
    if form in ("EML", "RTF") or head.startswith(RTF_MAGIC) or (form == "MSG" and not head):
        return None
    return form


def documents_among(names: list[str]) -> list[str]:
    joined = "/".join(names).lower()
    return [*filter(document_format, names)] if any(map(joined.__contains__, DOCUMENT_FORMATS)) else []


def file_uri(path: str) -> str:
    return FILE_URI_PREFIX + quote(path)
