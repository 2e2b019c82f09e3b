"""What a file holds, by its name and its first bytes."""

import mimetypes
from functools import cache
from urllib.parse import quote

import filetype

FILE_URI_PREFIX = "file:///"
PDF_MAGIC = b"%PDF-"
DOCUMENT_FORMATS = {".pdf": "PDF", ".docx": "DOCX", ".xlsx": "XLSX", ".xlsm": "XLSX", ".pptx": "PPTX"}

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
    return "PDF" if head.startswith(PDF_MAGIC) else DOCUMENT_FORMATS.get(_suffix(name))


def documents_among(names: list[str]) -> list[str]:
    joined = "/".join(names).lower()
    return [*filter(document_format, names)] if any(map(joined.__contains__, DOCUMENT_FORMATS)) else []


def file_uri(path: str) -> str:
    return FILE_URI_PREFIX + quote(path)
