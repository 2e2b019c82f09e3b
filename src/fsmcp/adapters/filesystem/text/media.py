"""What a file's name says that it holds."""

import mimetypes
from functools import cache
from urllib.parse import quote

FILE_URI_PREFIX = "file:///"
PDF_MAGIC = b"%PDF-"
DOCUMENT_FORMATS = {".pdf": "PDF", ".docx": "DOCX", ".xlsx": "XLSX", ".xlsm": "XLSX", ".pptx": "PPTX"}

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


def mime_type(name: str, default: str = "application/octet-stream") -> str:
    return _types().get(_suffix(name), default)


def document_format(name: str, head: bytes = b"") -> str | None:
    return "PDF" if head.startswith(PDF_MAGIC) else DOCUMENT_FORMATS.get(_suffix(name))


def documents_among(names: list[str]) -> list[str]:
    joined = "/".join(names).lower()
    return [*filter(document_format, names)] if any(map(joined.__contains__, DOCUMENT_FORMATS)) else []


def file_uri(path: str) -> str:
    return FILE_URI_PREFIX + quote(path)
