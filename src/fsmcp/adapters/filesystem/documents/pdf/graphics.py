"""What a page draws beside its text: pictures, and lines that may strike text out."""

import ctypes
from typing import Any

import pypdfium2.raw as pdfium

from fsmcp.adapters.filesystem.documents.pdf.words import Box

_MAX_DEPTH = 8
_THIN = 2.5


class Graphics:
    """One page's pictures, each as the share of the page that it covers, and its thin level lines."""

    def __init__(self, page: Any) -> None:
        self.picture_shares: list[float] = []
        self.rules: list[Box] = []
        width, height = page.get_size()
        for index in range(pdfium.FPDFPage_CountObjects(page)):
            self._add(pdfium.FPDFPage_GetObject(page, index), 1 / max(1, width * height), depth=0)

    def _add(self, item: Any, scale: float, depth: int) -> None:
        kind = pdfium.FPDFPageObj_GetType(item)
        if kind == pdfium.FPDF_PAGEOBJ_PATH and not depth:
            left, bottom, right, top = (ctypes.c_float() for _ in range(4))
            pdfium.FPDFPageObj_GetBounds(item, left, bottom, right, top)
            if top.value - bottom.value < _THIN < right.value - left.value:
                self.rules.append((left.value, bottom.value, right.value, top.value))
        elif kind in (pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_FORM):
            matrix = pdfium.FS_MATRIX()
            pdfium.FPDFPageObj_GetMatrix(item, matrix)
            scale *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
            if kind == pdfium.FPDF_PAGEOBJ_IMAGE:
                self.picture_shares.append(scale)
            elif depth < _MAX_DEPTH:
                for index in range(pdfium.FPDFFormObj_CountObjects(item)):
                    self._add(pdfium.FPDFFormObj_GetObject(item, index), scale, depth + 1)
