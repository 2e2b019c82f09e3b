"""E-mail, as EML or as Outlook's MSG, with its attachments."""

import email
import email.policy
import struct
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from typing import Any, BinaryIO, cast

import compressed_rtf
import olefile

from fsmcp.adapters.filesystem.documents.office.html import write_html
from fsmcp.adapters.filesystem.documents.office.rtf import write_rtf
from fsmcp.adapters.filesystem.documents.output import Output, one_line, unread
from fsmcp.adapters.filesystem.documents.plain import decoded

Attach = Callable[[str, bytes], None]
"""Writes the text of an attached file, given its name and its bytes."""

_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
_RECIPIENT_KINDS = {1: "To", 2: "Cc", 3: "Bcc"}


def read_eml(file: BinaryIO, output: Output, attach: Attach) -> None:
    data = file.read().removeprefix(b"\xef\xbb\xbf").lstrip()
    _write_message(email.message_from_bytes(data, policy=email.policy.default), output, attach)


def _write_message(message: EmailMessage, output: Output, attach: Attach) -> None:
    output.add(*(one_line(f"{name}: {value}") for name in _HEADERS for value in message.get_all(name, ())), "")
    for part in _shown_parts(message):
        kind, name = part.get_content_type(), part.get_filename()
        if kind == "message/rfc822":
            output.add("--- Attached message ---")
            _write_message(part.get_content(), output, attach)
            continue
        data = part.as_bytes() if part.is_multipart() else cast(bytes, part.get_payload(decode=True))
        if name or part.is_attachment() or not kind.startswith(("text/", "message/", "multipart/")):
            attach(name or kind, data)
            continue
        try:
            text = data.decode(part.get_content_charset() or "utf-8")
        except (LookupError, UnicodeError):
            text = decoded(data)
        if kind == "text/html":
            write_html(text, output)
        else:
            output.add(text.replace("\r\n", "\n").rstrip())


def _shown_parts(part: Any) -> Iterator[EmailMessage]:
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    parts = list(part.iter_parts())
    if part.get_content_subtype() == "alternative":
        # A mail program shows the HTML. The plain text may only say to look there.
        parts = [other for other in parts if other.get_content_type() != "text/plain"] or parts
        if all(other.get_content_type() == "text/calendar" for other in parts):
            parts = list(part.iter_parts())
    for inner in parts:
        yield from _shown_parts(inner)


def read_msg(file: BinaryIO, output: Output, attach: Attach) -> None:
    with olefile.OleFileIO(file) as container:
        _write_outlook_message(_Item(container, [], header_size=32), output, attach)


class _Item:
    """A message, a recipient or an attachment in a MSG file. Property numbers are those of [MS-OXPROPS]."""

    def __init__(self, container: Any, path: list[str], header_size: int = 8, codec: str = "") -> None:
        self._container, self._path = container, path
        table = self._stream("__properties_version1.0")[header_size:]
        self.numbers = dict(struct.iter_unpack("<2xH4xQ", table[: len(table) // 16 * 16]))
        page = self.numbers.get(0x3FFD, 0) & 0xFFFF
        self._codec = f"cp{page}" if page else codec

    def data(self, key: int) -> bytes:
        return self._stream(f"__substg1.0_{key:04X}0102")

    def text(self, *keys: int) -> str:
        """The first of these that is set."""
        for key in keys:
            text = self._stream(f"__substg1.0_{key:04X}001F").decode("utf-16-le", "replace")
            narrow = self._stream(f"__substg1.0_{key:04X}001E").rstrip(b"\0")
            try:
                text = text or narrow.decode(self._codec or "utf-8")
            except (LookupError, UnicodeError):
                text = decoded(narrow)
            if text.strip("\0"):
                return text.strip("\0")
        return ""

    def children(self, prefix: str, header_size: int = 8) -> list["_Item"]:
        paths = self._container.listdir(streams=False, storages=True)
        found = [path for path in paths if path[:-1] == self._path and path[-1].startswith(prefix)]
        return [_Item(self._container, path, header_size, self._codec) for path in found]

    def _stream(self, name: str) -> bytes:
        path = [*self._path, name]
        return bytes(self._container.openstream(path).read()) if self._container.exists(path) else b""


def _write_outlook_message(message: _Item, output: Output, attach: Attach) -> None:
    headers = {"From": _address(message.text(0x0C1A, 0x0042), message.text(0x5D01, 0x0C1F, 0x0065))}
    recipients = message.children("__recip_")
    for (kind, name), listed in zip(_RECIPIENT_KINDS.items(), (0x0E04, 0x0E03, 0x0E02), strict=True):
        chosen = [person for person in recipients if person.numbers.get(0x0C15, 1) & 3 == kind]
        addresses = [_address(person.text(0x3001), person.text(0x39FE, 0x3003)) for person in chosen]
        headers[name] = ", ".join(addresses) or message.text(listed)
    ticks = message.numbers.get(0x0039) or message.numbers.get(0x0E06)
    if ticks:
        headers["Date"] = (
            f"{datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=ticks // 10):%Y-%m-%d %H:%M:%S} UTC"
        )
    headers["Subject"] = message.text(0x0037)
    output.add(*(one_line(f"{name}: {value}") for name, value in headers.items() if value), "")
    html = message.text(0x1013) or decoded(message.data(0x1013).rstrip(b"\0"))
    if html:
        write_html(html, output)
    elif message.text(0x1000).strip():
        output.add(message.text(0x1000).replace("\r\n", "\n").rstrip())
    elif message.data(0x1009):
        write_rtf(compressed_rtf.decompress(message.data(0x1009)), output)
    for attachment in message.children("__attach_"):
        name, inner = attachment.text(0x3707, 0x3704, 0x3001), attachment.children("__substg1.0_3701000D", 24)
        if inner and inner[0].numbers:
            output.add("--- Attached message ---")
            _write_outlook_message(inner[0], output, attach)
        elif attachment.data(0x3701):
            attach(name, attachment.data(0x3701))
        else:
            output.add(unread(f"the attachment {name}, which is a link or an embedded object"))


def _address(name: str, address: str) -> str:
    return f"{name} <{address}>" if name and "@" in address and name != address else name or address
