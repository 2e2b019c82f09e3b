"""Finds a document's true format, and hands it to that format's reader."""

import io
import zipfile
from functools import partial
from importlib import import_module
from typing import BinaryIO

from fsmcp.adapters.filesystem.documents.output import ENCRYPTED, Output, one_line, unread
from fsmcp.adapters.filesystem.documents.plain import decoded, is_binary
from fsmcp.adapters.filesystem.documents.result import Converted
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.text.media import OLE_MAGIC, PDF_MAGIC, RTF_MAGIC, document_format, format_on_request

MAX_ATTACHMENT_DEPTH = 4

# By name, so that each library is loaded only when its format turns up.
_READERS = {
    "PDF": "pdf.reader:read_pdf",
    "DOCX": "office.docx:read_docx",
    "DOC": "office.doc:read_doc",
    "ODT": "office.odt:read_opendocument",
    "RTF": "office.rtf:read_rtf",
    "EPUB": "office.html:read_epub",
    "HTML": "office.html:read_html",
    "XLSX": "sheets.xlsx:read_xlsx",
    "XLSB": "sheets.xlsb:read_xlsb",
    "XLS": "sheets.xls:read_xls",
    "ODS": "sheets.ods:read_ods",
    "PPTX": "office.pptx:read_pptx",
    "PPT": "office.ppt:read_ppt",
    "ODP": "office.odt:read_opendocument",
    "EML": "mail:read_eml",
    "MSG": "mail:read_msg",
    "gzip": "plain:read_gzip",
    "notebook": "plain:read_notebook",
    "picture": "ocr:read_picture",
}
_MAY_BE_TEXT = ("EML", "MSG", "RTF", "HTML")
_FAMILIES = ({"DOCX", "DOC", "ODT", "RTF"}, {"XLSX", "XLSB", "XLS", "ODS"}, {"PPTX", "PPT", "ODP"}, {"EML", "MSG"})
_STREAMS = {"WordDocument": "DOC", "Workbook": "XLS", "Book": "XLS", "PowerPoint Document": "PPT"}
_PARTS = {
    "word/document.xml": "DOCX",
    "xl/workbook.xml": "XLSX",
    "xl/workbook.bin": "XLSB",
    "ppt/presentation.xml": "PPTX",
}
_MEDIA_TYPES = {b".text": "ODT", b".spreadsheet": "ODS", b".presentation": "ODP"}


def convert(file: BinaryIO, form: str, output: Output, depth: int = 0) -> Converted:
    if form in _MAY_BE_TEXT and not file.read(1):
        return output.finish(form)
    file.seek(0)
    found = _true_format(file) or form
    if found not in (form, "PDF") and not any({form, found} <= family for family in _FAMILIES):
        raise FileError(f"it is not a {form} file but {found}. Rename it to end in .{found.lower()}")
    module, function = _READERS[found].split(":")
    reader = getattr(import_module(f"{__package__}.{module}"), function)
    if module == "mail":
        reader = partial(reader, attach=partial(_attach, output, depth))
    file.seek(0)
    reader(file, output)
    return output.finish(found)


def _true_format(file: BinaryIO) -> str | None:
    head = file.read(8)
    if not head:
        raise FileError("it is empty, so it may be damaged or still being written. Get a good copy")
    if head.startswith((PDF_MAGIC, RTF_MAGIC)):
        return "PDF" if head.startswith(PDF_MAGIC) else "RTF"
    if head.startswith(OLE_MAGIC):
        return _old_office_format(file)
    if not head.startswith(b"PK\3\4"):
        return None
    with zipfile.ZipFile(file) as package:
        if any(entry.flag_bits & 1 for entry in package.infolist()):
            raise FileError(ENCRYPTED)
        names = package.namelist()
        media_type = package.open("mimetype").read(100) if "mimetype" in names else b""
    forms = [form for name, form in _PARTS.items() if name in names]
    forms += [form for ending, form in _MEDIA_TYPES.items() if ending in media_type]
    return forms[0] if forms else None


def _old_office_format(file: BinaryIO) -> str | None:
    import olefile

    try:
        container = olefile.OleFileIO(file)
    except (OSError, ValueError):
        raise FileError("it is damaged, or encrypted with a password. Get a good copy without one") from None
    with container:
        # Office wraps an encrypted file of its newer formats in the old container.
        if container.exists("EncryptedPackage"):
            raise FileError(ENCRYPTED)
        if container.exists("__properties_version1.0") or container.exists("__substg1.0_0037001F"):
            return "MSG"
        return next((form for name, form in _STREAMS.items() if container.exists(name)), None)


def _attach(output: Output, depth: int, name: str, data: bytes) -> None:
    output.add(f"--- Attachment: {one_line(name)} ---")
    form = document_format(name, data[:8]) or format_on_request(name, data[:8192])
    if form == "picture" or (not form and is_binary(data)):
        output.add(unread("a picture" if form else f"a binary file of {len(data):,} bytes"))
    elif not form:
        output.add(decoded(data).replace("\r\n", "\n").rstrip())
    elif depth >= MAX_ATTACHMENT_DEPTH:
        output.add(unread("an attachment that lies too deep in others"))
    elif output.may_go_on():
        try:
            output.add(convert(io.BytesIO(data), form, Output(output.allowance), depth + 1).text.decode().rstrip("\n"))
        except (MemoryError, ImportError):
            raise
        except Exception as error:
            # One bad attachment must not cost the message.
            cause = str(error).partition(". ")[0] if isinstance(error, FileError) else "it is damaged"
            output.add(unread(f"this attachment, because {cause}"))
