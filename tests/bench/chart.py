#!/usr/bin/env python3
"""Draws sandq beside bare and bubblewrap, from the file of `scripts/bench --json`, as SVG."""

import argparse
import json
from html import escape

WIDTH, LABELS, BARS, BAR, GROUP, TOP = 760, 290, 370, 16, 64, 76
INK, SMALL = "#1f2328", 'font-size="12"'
TITLE = "Python programs: time for each, shorter is better"
COLOURS = {"sandq": "#1f6feb", "bare": "#9aa4b0", "bubblewrap": "#d4a72c"}
LEGEND = {"sandq": "sandq, with queue and audit", "bare": "no sandbox", "bubblewrap": "bubblewrap"}
WORK = {
    "programs": "programs with tests, every CPU busy",
    "cases": "one program, 100 cases",
    "preamble": "a contest preamble of 15 imports",
    "unittest": "import unittest, asyncio",
    "numpy": "import numpy",
    "scipy": "import scipy.stats, sklearn.linear_model",
}


def text(x: float, y: float, content: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{INK}" {more}>{escape(content)}</text>'


def bar(x: float, y: float, length: float, way: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR - 2}" fill="{COLOURS[way]}"/>'


def times_ms(rows: list[dict]) -> dict[str, float]:
    """A row with a rate ran many jobs at once, and so its median is mostly waiting."""
    return {
        row["name"]: 1000 / row["per_second"] if "per_second" in row else row["p50_ms"]
        for row in rows
        if "p50_ms" in row
    }


def draw_group(top: int, label: str, times: dict[str, float]) -> list[str]:
    parts = [text(LABELS - 10, top + 1.75 * BAR, label, 'text-anchor="end"')]
    for place, way in enumerate(COLOURS):
        y, ms = top + BAR * place, times[way]
        length = max(BARS * ms / max(times.values()), 1)
        figure = f"{ms:,.{int(ms < 100)}f} ms"
        parts += [bar(LABELS, y, length, way), text(LABELS + length + 6, y + 12, figure, SMALL)]
    return parts


def draw(groups: dict[str, dict[str, float]], footnote: str) -> str:
    height = TOP + GROUP * len(groups) + 24
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' role="img" font-family="sans-serif" font-size="13">',
        f"<title>{TITLE}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 26, f"{TITLE}. Each group has its own scale.", 'font-weight="bold"'),
    ]
    for x, way in zip((LABELS, LABELS + 215, LABELS + 325), COLOURS, strict=True):
        parts += [bar(x, 44, BAR - 2, way), text(x + 20, 56, LEGEND[way], SMALL)]
    for place, (label, times) in enumerate(groups.items()):
        parts += draw_group(TOP + GROUP * place, label, times)
    return "\n".join([*parts, text(16, height - 12, footnote, 'font-size="11"'), "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=argparse.FileType())
    options = parser.parse_args()
    results = json.load(options.results)
    topics = results["topics"]
    groups = {WORK[name]: times_ms(topics[name]["rows"]) for name in WORK if name in topics}
    if not groups or any(times.keys() != COLOURS.keys() for times in groups.values()):
        parser.error(f"{options.results.name} needs whole results for some of: {' '.join(WORK)}")
    print(draw(groups, "Quick run: " * results["quick"] + results["machine"]))


if __name__ == "__main__":
    main()
