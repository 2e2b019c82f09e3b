"""Reads the words in a picture, with Tesseract and local language data."""

import os
from collections.abc import Callable
from functools import cache
from time import monotonic
from typing import Any, BinaryIO

from PIL import Image

from fsmcp.adapters.filesystem.documents.output import MAX_OCR_PAGES, Allowance, Output, unread
from fsmcp.adapters.filesystem.documents.pictures import on_white, open_image, plain
from fsmcp.adapters.filesystem.errors import FileError

SIDE = 2600
"""About 220 dots an inch on a whole page."""
NOTE = "[Read by OCR, so it may hold errors.]"
NO_DATA = "no OCR language data is installed"

_SURE, _DOUBTFUL = 70, 45


def scan_lines(draw: Callable[[], Image.Image], what: str, output: Output) -> list[str]:
    """The words under a note that they come from OCR, or else one line that says why there are none."""
    allowance = output.allowance
    if not allowance.languages:
        return [unread(f"{what}, because {NO_DATA}")]
    if not allowance.ocr_pages:
        output.mark_cut()
        return [unread(f"{what}, because OCR reads {MAX_OCR_PAGES} pages at a time")]
    allowance.ocr_pages -= 1
    text = _recognize(on_white(draw()).convert("L"), allowance)
    if not allowance.has_time():
        output.mark_cut()
        return [unread(f"{what}, because time ran out")]
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    return [NOTE, *lines] if lines else [unread(f"{what}, in which OCR found no words")]


def read_picture(file: BinaryIO, output: Output) -> None:
    if not output.allowance.languages:
        raise FileError(f"{NO_DATA}. Use read_media_file to see it")
    image = open_image(file)
    count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    for number in filter(output.wants, range(1, count + 1)):
        if count > 1:
            output.begin("page", number, f"Page {number} of {count}")
            image.seek(number - 1)
        output.add(*scan_lines(lambda: enlarged(image), "a picture", output))


def enlarged(image: Image.Image) -> Image.Image:
    """Tesseract misses letters as small as those of a screenshot."""
    image.draft(None, (SIDE, SIDE))
    image = plain(image, SIDE)
    return image.resize((image.width * 2, image.height * 2)) if max(image.size) <= SIDE // 2 else image


def _recognize(image: Image.Image, allowance: Allowance) -> str:
    engine, best, best_confidence = _engine(allowance.tessdata, allowance.languages), "", _DOUBTFUL
    for angle in (0, 270, 90, 180):
        if not allowance.has_time():
            break
        turned = image.rotate(angle, expand=True)
        engine.SetImageBytes(turned.tobytes(), turned.width, turned.height, 1, turned.width)
        if not engine.Recognize(max(1, int(1000 * (allowance.deadline - monotonic())) + 50)):
            break
        text, confidence = engine.GetUTF8Text(), engine.MeanTextConf()
        if text.strip() and confidence > best_confidence:
            best, best_confidence = text, confidence
        # A page that lies on its side gives words too, but doubtful ones.
        if not text.strip() or confidence >= _SURE:
            break
    engine.Clear()
    return best


@cache
def _engine(folder: str, languages: str) -> Any:
    os.environ["OMP_THREAD_LIMIT"] = "1"
    import tesserocr

    try:
        engine = tesserocr.PyTessBaseAPI(path=folder, lang=languages, psm=tesserocr.PSM.AUTO)
    except RuntimeError:
        raise ImportError(name=f"its OCR language data ({languages})") from None
    engine.SetVariable("preserve_interword_spaces", "1")
    return engine
