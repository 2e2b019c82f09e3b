"""Finds Tesseract's language data on this machine."""

import os
import sys
from glob import glob

# Each language slows every page, and takes memory.
MAX_LANGUAGES = 4

_USUAL_FOLDERS = (
    f"{sys.prefix}/share/tessdata",
    "/usr/share/tesseract-ocr/*/tessdata",
    "/usr/share/tesseract/tessdata",
    "/usr/share/tessdata",
    "/usr/local/share/tessdata",
    "/opt/homebrew/share/tessdata",
)


def installed_languages() -> tuple[str, str]:
    """The folder, and its languages as Tesseract names them: `eng+deu`. Both are empty if there are none."""
    chosen = os.environ.get("TESSDATA_PREFIX")
    folders = [chosen] if chosen else [folder for pattern in _USUAL_FOLDERS for folder in sorted(glob(pattern))[::-1]]
    for folder in folders:
        names = {name.removesuffix(".traineddata") for name in glob("*.traineddata", root_dir=folder)} - {"osd", "snum"}
        languages = sorted(names, key=lambda name: (name != "eng", name))
        if languages:
            return os.path.abspath(folder), "+".join(languages if len(languages) <= MAX_LANGUAGES else languages[:1])
    return "", ""
