"""Results as Markdown tables and a chart."""

import math
import statistics
from html import escape


def table(heading, columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return f"### {heading}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def ms(seconds):
    if seconds is None:
        return ""
    return f"{seconds * 1000:,.0f}" if seconds >= 0.1 else f"{seconds * 1000:.3g}"


def verdict(target, met):
    return target if met else f"{target}: **missed**"


def medians(contenders, seconds=1.5, least=5):
    """Each contender returns the time that it took. They take turns, so that a noisy moment is shared."""
    samples = [[] for _ in contenders]
    while len(samples[0]) < least or sum(map(sum, samples)) < seconds:
        for times, contender in zip(samples, contenders, strict=True):
            burst = [contender()]
            while sum(burst) < 0.02:
                burst.append(contender())
            times += burst
        if min(map(len, samples)) >= 3 and sum(map(sum, samples)) > 4 * seconds:
            break
    return [statistics.median(times) for times in samples]


def chart(ratios):
    """One bar for each piece of work, on a logarithmic scale that starts at the peer's speed."""
    height, origin, decade = 24 * len(ratios) + 64, 400, 200
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{height}" font-size="13">',
        "<style>text { font-family: sans-serif }</style>",
        f'<rect width="800" height="{height}" fill="white"/>',
        '<text x="12" y="20" font-weight="bold">Times faster than the reference server (fsmcp over HTTP)</text>',
    ]
    for mark in (1, 3, 10, 30):
        x = origin + decade * math.log10(mark)
        parts.append(f'<path d="M{x:.0f} 32V{height - 24}" stroke="#ccc"/>')
        parts.append(f'<text x="{x:.0f}" y="{height - 8}" text-anchor="middle" fill="#555">{mark}×</text>')
    for row, (name, ratio) in enumerate(ratios.items()):
        y, width = 36 + 24 * row, decade * math.log10(ratio)
        colour = "#2b6cb0" if ratio >= 1 else "#c53030"
        parts.append(f'<text x="12" y="{y + 13}">{escape(name.replace("`", ""))}</text>')
        parts.append(
            f'<rect x="{origin + min(0, width):.0f}" y="{y}" width="{abs(width):.0f}" height="17" fill="{colour}"/>'
        )
        parts.append(f'<text x="{origin + max(0, width) + 6:.0f}" y="{y + 13}">{ratio:.1f}×</text>')
    return "\n".join([*parts, "</svg>\n"])
