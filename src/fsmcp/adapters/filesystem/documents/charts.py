"""An Office chart as a table of the values that were saved with it."""

from collections.abc import Iterator

from fsmcp.adapters.filesystem.documents.output import table, unread
from fsmcp.adapters.filesystem.documents.package import Element, Package, all_text, is_on
from fsmcp.adapters.filesystem.documents.sheets.numbers import displayed, is_date_format


def chart_lines(package: Package, part: str) -> list[str]:
    root = package.xml(part) if part in package else None
    if root is None or root.find(".//{*}ser") is None:
        return [unread("a chart")]
    title, setting = root.find("{*}chart/{*}title"), root.find("{*}date1904")
    name = (all_text(title) or title.findtext(".//{*}v") if title is not None else "") or "Chart"
    is_1904 = setting is not None and is_on(setting.get("val", "1"))
    lines: list[str] = []
    for plot in root.iterfind(".//{*}plotArea/*"):
        if plot.find("{*}ser") is not None:
            lines += table(_rows(plot, name, is_1904))
        elif plot.find("{*}title") is not None and all_text(plot.find("{*}title")):
            lines.append(f"Axis: {all_text(plot.find('{*}title'))}")
    labels = filter(None, map(all_text, root.iter("{*}dLbl")))
    return lines + [f"Label: {label}" for label in labels]


def _rows(plot: Element, title: str, is_1904: bool) -> Iterator[list[str]]:
    labels = None
    for number, series in enumerate(plot.iterfind("{*}ser"), 1):
        own_labels = _values(series.find("{*}cat"), is_1904)
        if labels is None or (own_labels and own_labels != labels):
            labels = own_labels
            yield [title, *labels]
        name = " ".join(value.text or "" for value in series.iterfind("{*}tx//{*}v")) or f"Series {number}"
        for tag, suffix in (("xVal", ", x"), ("val", ""), ("yVal", ""), ("bubbleSize", ", size")):
            source = series.find("{*}" + tag)
            if source is not None:
                yield [name + suffix, *(_values(source, is_1904) or [unread("values that were not saved")])]


def _values(source: Element, is_1904: bool) -> list[str]:
    if source is None:
        return []
    code = source.findtext(".//{*}formatCode") or "General"
    values: dict[int, str] = {}
    for point in source.iter("{*}pt"):
        text, index = point.findtext("{*}v") or "", int(point.get("idx", 0))
        if point.getparent().tag.endswith(("numCache", "numLit")):
            text = _number(text, code, is_1904)
        # The levels of grouped labels come from the inside out.
        values[index] = f"{text} {values[index]}" if index in values else text
    return [values.get(index, "") for index in range(min(max(values, default=-1) + 1, 2**20))]


def _number(text: str, code: str, is_1904: bool) -> str:
    try:
        return displayed(float(text), code if is_date_format(code) or "%" in code else "General", is_1904)
    except ValueError:
        return text
