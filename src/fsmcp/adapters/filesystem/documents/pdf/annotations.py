"""What lies on top of a page: form fields, comments, marks and links."""

import ctypes
from collections.abc import Callable
from typing import Any

import pypdfium2.raw as pdfium

from fsmcp.adapters.filesystem.documents.marks import check_box
from fsmcp.adapters.filesystem.documents.output import one_line, unread
from fsmcp.adapters.filesystem.documents.pdf.words import Box, PageText, Piece

_TEXT_MARKS = {
    pdfium.FPDF_ANNOT_STRIKEOUT: "Struck out",
    pdfium.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    pdfium.FPDF_ANNOT_UNDERLINE: "Underlined",
    pdfium.FPDF_ANNOT_SQUIGGLY: "Underlined",
    pdfium.FPDF_ANNOT_REDACT: "Marked for redaction",
}
_NAMES = {
    pdfium.FPDF_ANNOT_FREETEXT: "Text box",
    pdfium.FPDF_ANNOT_STAMP: "Stamp",
    pdfium.FPDF_ANNOT_CARET: "To insert",
}


class Annotations:
    """Those of one page: fields as pieces to set among the text, and the rest as lines to follow it."""

    def __init__(self, document: Any, page: Any, text: PageText) -> None:
        self.fields: list[Piece] = []
        self.lines: list[str] = []
        self._document = document
        self._text = text
        for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
            annotation = pdfium.FPDFPage_GetAnnot(page, index)
            if annotation:
                self._read(annotation)
                pdfium.FPDFPage_CloseAnnot(annotation)

    def _read(self, annotation: Any) -> None:
        kind = pdfium.FPDFAnnot_GetSubtype(annotation)
        if kind == pdfium.FPDF_ANNOT_WIDGET:
            self._field(annotation)
        elif kind == pdfium.FPDF_ANNOT_LINK:
            self._link(annotation)
        elif kind != pdfium.FPDF_ANNOT_POPUP:
            self._remark(annotation, kind)

    def _field(self, annotation: Any) -> None:
        form = self._document.formenv
        kind = pdfium.FPDFAnnot_GetFormFieldType(form, annotation) if form else -1
        if kind in (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON):
            state = _entry(annotation, b"AS")
            value = check_box(state != "Off" if state else bool(pdfium.FPDFAnnot_IsChecked(form, annotation)))
        elif kind == pdfium.FPDF_FORMFIELD_SIGNATURE:
            value = "signed" if pdfium.FPDFAnnot_HasKey(annotation, b"V") else ""
        elif kind > 0:
            options = range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
            chosen = [index for index in options if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, index)]
            value = ", ".join(_string(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, index) for index in chosen)
            value = value or _string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)
        else:
            value = _entry(annotation, b"V")
        if not value.strip():
            return
        name = _entry(annotation, b"T")
        if kind > 0:
            name = _string(pdfium.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
            name = name or _string(pdfium.FPDFAnnot_GetFormFieldName, form, annotation).rpartition(".")[2]
        if pdfium.FPDFAnnot_GetFlags(annotation) & pdfium.FPDF_ANNOT_FLAG_HIDDEN:
            name += " (hidden)"
        self.fields.append(Piece(f"[{name or 'Field'}: {value}]", *self._text.upright(_box(annotation))))

    def _link(self, annotation: Any) -> None:
        action = pdfium.FPDFLink_GetAction(pdfium.FPDFAnnot_GetLink(annotation))
        size = pdfium.FPDFAction_GetURIPath(self._document, action, None, 0) if action else 0
        if size > 1:
            buffer = ctypes.create_string_buffer(size)
            pdfium.FPDFAction_GetURIPath(self._document, action, buffer, size)
            address, label = one_line(buffer.value.decode(errors="replace")), self._covered(annotation)
            if address not in label:
                self.lines.append(f"[{label or 'Link'}]({address})")

    def _remark(self, annotation: Any, kind: int) -> None:
        author, content = _entry(annotation, b"T"), _entry(annotation, b"Contents")
        by = f" by {author}" if author else ""
        if kind in _TEXT_MARKS:
            comment = f" Comment{by}: {content}" if content else ""
            self.lines.append(f'[{_TEXT_MARKS[kind]}: "{self._covered(annotation)}".{comment}]')
        elif kind == pdfium.FPDF_ANNOT_FILEATTACHMENT:
            self.lines.append(unread(f"an attached file {content}".strip()))
        elif content:
            self.lines.append(f"[{_NAMES.get(kind, 'Comment')}{by}: {content}]")
        elif kind in (pdfium.FPDF_ANNOT_STAMP, pdfium.FPDF_ANNOT_INK, pdfium.FPDF_ANNOT_FREETEXT):
            self.lines.append(unread("a stamp or a drawing on the page"))

    def _covered(self, annotation: Any) -> str:
        boxes, corners = [], pdfium.FS_QUADPOINTSF()
        for index in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
            pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, corners)
            xs, ys = (corners.x1, corners.x2, corners.x3, corners.x4), (corners.y1, corners.y2, corners.y3, corners.y4)
            boxes.append((min(xs), min(ys), max(xs), max(ys)))
        texts = []
        for left, bottom, right, top in boxes or [_box(annotation)]:
            # The box of a mark often touches the lines above and below.
            margin = min(3, (top - bottom) / 4)
            texts.append(self._text.textpage.get_text_bounded(left + 0.5, bottom + margin, right - 0.5, top - margin))
        return " ".join(" ".join(texts).replace("\x02", "-").split())


def _box(annotation: Any) -> Box:
    found = pdfium.FS_RECTF()
    pdfium.FPDFAnnot_GetRect(annotation, found)
    (left, right), (bottom, top) = sorted((found.left, found.right)), sorted((found.bottom, found.top))
    return left, bottom, right, top


def _entry(annotation: Any, key: bytes) -> str:
    return _string(pdfium.FPDFAnnot_GetStringValue, annotation, key)


def _string(function: Callable[..., int], *arguments: object) -> str:
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    return one_line(buffer.raw[:-2].decode("utf-16-le", "replace")).strip()
