"""A cell's value as its number format shows it."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import xlfmt

# The formats that a file refers to by number alone. Dates among them follow the reader's locale, so they are ISO here.
BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "yyyy-mm-dd h:mm",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    49: "@",
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys(range(32, 36), "h:mm:ss"),
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
}
_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].|General', re.IGNORECASE)
_FIXED = re.compile(r'(?:"([$€£¥])"|([$€£¥]))?(#,##)?0(?:\.(0{1,4}))?(%)?(?:_.)?(;[^<>=]*)?')


class _Fixed(NamedTuple):
    """A format with a fixed number of decimals, such as `#,##0.00`."""

    before: str
    grouping: str
    decimals: int
    after: str
    has_sections: bool

    @property
    def is_percent(self) -> bool:
        return self.after == "%"


def displayed(value: float, code: str, is_1904: bool) -> str:
    if code in ("General", "@", "GENERAL", ""):
        return _general(value)
    fixed = _fixed_format(code)
    # xlfmt takes 30 µs a cell, so the commonest formats are done here. It keeps those near a tie, and those below 1.
    if fixed and 1 <= abs(value) < 1e9 and (value > 0 or not fixed.has_sections):
        number = value * 100 if fixed.is_percent else value
        if abs(abs(number) * 10**fixed.decimals % 1 - 0.5) > 0.01:
            sign = "-" if value < 0 else ""
            return f"{sign}{fixed.before}{abs(number):{fixed.grouping}.{fixed.decimals}f}{fixed.after}"
    return _formatted(value, code, is_1904)


def is_date_format(code: str) -> bool:
    return bool(re.search("[ymdhs]", _LITERAL.sub("", code), re.IGNORECASE))


@lru_cache(maxsize=256)
def _fixed_format(code: str) -> _Fixed | None:
    match = _FIXED.fullmatch(code)
    if not match:
        return None
    quoted, bare, thousands, decimals, percent, others = match.groups("")
    return _Fixed(quoted or bare, "," if thousands else "", len(decimals), percent, bool(others))


@lru_cache(maxsize=8192)
def _formatted(value: float, code: str, is_1904: bool) -> str:
    # xlfmt has no calendar of eras, and would give a wrong year.
    if _has_era(code):
        code = "yyyy-mm-dd"
    try:
        text = str(xlfmt.format_value(value, code, date1904=is_1904)).strip()
    except (ValueError, ArithmeticError, LookupError):
        return _general(value)
    if not text and value:
        return f"[hidden: {_general(value)}]"
    # Excel fills a cell with # where a date is out of range.
    return _general(value) if text.startswith("##") else text


@lru_cache(maxsize=256)
def _has_era(code: str) -> bool:
    return is_date_format(code) and bool(re.search("[geb]", _LITERAL.sub("", code), re.IGNORECASE))


def _general(value: float) -> str:
    # Excel keeps 15 digits, and shows as many as the column has room for. The rest is noise from binary fractions.
    if value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    text = f"{value:.15g}"
    return f"{Decimal(text):f}" if 1e-9 <= abs(value) < 1e-4 else text
