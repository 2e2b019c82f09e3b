"""Fonts that draw other signs than their characters stand for. In Symbol, "mg" is shown as "µg"."""

import re

from fsmcp.adapters.filesystem.documents.output import unread

# From 0x20 and from 0xA0, in the font's own order. Mu is the micro sign, which is what keyboards type.
_SYMBOL_LOW = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼"
_SYMBOL_HIGH = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪ ⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"

_FONTS: dict[str, dict[int, str]] = {
    "symbol": dict(enumerate(_SYMBOL_LOW, 0x20)) | dict(enumerate(_SYMBOL_HIGH, 0xA0)),
    "wingdings": {
        **dict(zip(b'"(*JKLlmnopqruvx', "✂☎✉☺😐☹●❍■☐☐❑❒◆❖☒", strict=True)),
        **dict(zip(b"\x9f\xa1\xa4\xa7\xa8\xab\xd8\xfb\xfc\xfd\xfe", "•○◉▪☐★➢✗✓☒☑", strict=True)),
        **dict(zip(b"\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea\xef\xf0\xf3", "←→↑↓←→↑↓⇦⇨⇔", strict=True)),
    },
    "wingdings2": dict(zip(b"OPQRST\x97\x99\xa3", "✗✓☒☑☒☒●○☐", strict=True)),
    "wingdings3": {},
    "webdings": dict(zip(b"acr", "✓☐✗", strict=True)),
    "zapfdingbats": dict(zip(b"345678lmnoHu", "✓✔✕✖✗✘●❍■❏★◆", strict=True)),
}
_FAMILY = re.compile(r"(?:[a-z]{6}\+)?(symbol|wingdings[23]?|webdings|zapfdingbats)(?:mt|-?regular|,.*)?")


def symbol_font(name: str) -> str:
    """The font's plain name if it is one of these, and otherwise nothing."""
    match = _FAMILY.fullmatch(re.sub("[ '\"]", "", name.lower()))
    return match[1] if match else ""


def as_shown(text: str, font: str) -> str:
    """Programs store such a sign as its code in the font, or as that code plus 0xF000."""
    signs, shown = _FONTS.get(symbol_font(font), {}), []
    for character in text:
        code = ord(character) - 0xF000 if "\uf000" <= character <= "\uf0ff" else ord(character)
        if code <= 0x20 or code > 0xFF:
            shown.append(chr(code))
        else:
            shown.append(signs.get(code) or unread(f"a symbol in the font {font}"))
    return "".join(shown)
