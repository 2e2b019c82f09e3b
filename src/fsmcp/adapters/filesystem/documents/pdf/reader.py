"""A PDF's pages as text, or one of them as an image."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

import pypdfium2
import pypdfium2.raw as pdfium

from fsmcp.adapters.filesystem.documents.marks import Mark, marked
from fsmcp.adapters.filesystem.documents.output import ENCRYPTED, MAX_TEXT_BYTES, Output, unread
from fsmcp.adapters.filesystem.documents.pdf.annotations import Annotations
from fsmcp.adapters.filesystem.documents.pdf.graphics import Graphics
from fsmcp.adapters.filesystem.documents.pdf.layout import mend_words, page_lines
from fsmcp.adapters.filesystem.documents.pdf.words import PageText, Piece
from fsmcp.adapters.filesystem.errors import FileError

if TYPE_CHECKING:
    from PIL.Image import Image

# Shares of the page. A smaller picture is a logo or an ornament.
_PICTURE, _SCAN = 0.05, 0.4
# A scan may carry this much real text, such as a stamp or a page number.
_STAMP_CHARACTERS = 200
# No Arabic word has a letter three times running. A font that names the stretching stroke as a letter gives many.
_STRETCHED = re.compile("([\u0621-\u063a\u0641-\u064a])\\1\\1+")


@contextmanager
def open_pdf(file: BinaryIO) -> Iterator[Any]:
    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise FileError(ENCRYPTED) from None
        raise
    with closing(document):
        document.init_forms()
        yield document


def draw(page: Any, side: int, *, grey: bool = False) -> "Image":
    image: Image = page.render(scale=side / max(page.get_size()), grayscale=grey).to_pil()
    return image


def read_pdf(file: BinaryIO, output: Output) -> None:
    with open_pdf(file) as document:
        count, size = len(document), 0
        numbers = [number for number in range(1, count + 1) if output.wants(number)]
        pages, scans = [], []
        for number in numbers:
            if size > MAX_TEXT_BYTES or not output.allowance.has_time():
                break
            lines, scan = _page(document, number)
            pages.append(lines)
            scans.append(scan)
            size += sum(map(len, lines))
        mended = mend_words(pages)
        for index, number in enumerate(numbers):
            output.begin("page", number, f"Page {number} of {count}")
            if index >= len(pages):
                output.cut()
                continue
            lines = next(mended)
            if scans[index]:
                lines = _with_scan(document, number, scans[index], lines, output)
            output.add(*lines or ["[This page has no text.]"])
        if count in numbers:
            output.add(*_left_out(document))


def _left_out(document: Any) -> Iterator[str]:
    if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        yield unread("a dynamic XFA form, which only Adobe's programs show")
    for index in range(document.count_attachments()):
        yield unread(f"the attached file {document.get_attachment(index).get_name()}")


def _page(document: Any, number: int) -> tuple[list[str], str]:
    """Its lines, and what to call it if it needs OCR."""
    try:
        page = document[number - 1]
    except pypdfium2.PdfiumError:
        return [unread("this page, which is damaged")], ""
    with closing(page):
        text = PageText(page)
        graphics = Graphics(page)
        pieces, shares, notes = text.pieces(graphics.rules), graphics.picture_shares, []
        unpainted = [piece for piece in pieces if text.is_unpainted(piece)]
        has_text_layer = sum(shares) > _SCAN and len(unpainted) > len(pieces) / 2
        if has_text_layer:
            notes.append("[This page is a scan. Its text comes from an earlier OCR, so it may hold errors.]")
        else:
            _mark_hidden(page, text, pieces, unpainted)
        annotations = Annotations(document, page, text)
        length = sum(len(piece.text) for piece in pieces)
        garbled = sum(len(piece.text) for piece in pieces if _is_garbled(text, piece))
        if garbled > max(0.6 * length, _STAMP_CHARACTERS / 4):
            return page_lines([], annotations.fields) + annotations.lines, "text whose font does not name its letters"
        lines = page_lines(pieces, annotations.fields) + annotations.lines
        if any(map(text.is_equation, pieces)):
            lines.append("[This page has equations, whose layout the text may not keep. read_media_file shows it.]")
        if garbled or any("\ufffd" in piece.text for piece in pieces) or len(_STRETCHED.findall(" ".join(lines))) > 2:
            lines.append(unread("some signs that their font does not name. They are given as \ufffd, or may be wrong"))
        is_drawn = not pieces and pdfium.FPDFPage_CountObjects(page) > 0
        if is_drawn or (sum(shares) > _SCAN and length < _STAMP_CHARACTERS and not has_text_layer):
            return lines, "a scan or a picture"
        if not has_text_layer:
            lines += [unread("a picture") for share in shares if share > _PICTURE]
        return notes + lines, ""


def _with_scan(document: Any, number: int, what: str, lines: list[str], output: Output) -> list[str]:
    from fsmcp.adapters.filesystem.documents import ocr

    with closing(document[number - 1]) as page:
        scanned = ocr.scan_lines(lambda: draw(page, ocr.SIDE, grey=True), what, output)
    # OCR sees the page's real text too.
    known = {"".join(line.split()) for line in lines}
    return lines + [line for line in scanned if "".join(line.split()) not in known]


def _mark_hidden(page: Any, text: PageText, pieces: list[Piece], unpainted: list[Piece]) -> None:
    """White or unpainted text is hidden if its place on the drawn page is of one colour."""
    doubtful = {piece.index: piece for piece in unpainted + [piece for piece in pieces if text.is_white(piece)]}
    if not doubtful:
        return
    bitmap = page.render(scale=1000 / max(page.get_size()), grayscale=True)
    image, places = bitmap.to_pil(), bitmap.get_posconv(page)
    for piece in doubtful.values():
        left, bottom, right, top = text.page_box(piece)
        xs, ys = zip(places.to_bitmap(left, bottom), places.to_bitmap(right, top), strict=True)
        darkest, lightest = image.crop((min(xs), min(ys), max(xs) + 1, max(ys) + 1)).getextrema()
        if lightest - darkest < 8:
            piece.text = marked(piece.text, [Mark.HIDDEN])


def _is_garbled(text: PageText, piece: Piece) -> bool:
    """Where a font does not name its letters, PDFium gives its own codes. Often those are right all the same."""
    if "\ufffd" not in piece.text and not text.is_unmapped(piece):
        return False
    words = re.findall(r"\b(?:[A-Z]?[a-z]*[aeiouy][a-z]*|\d+)\b", piece.text)
    return sum(map(len, words)) < len(piece.text) / 3
