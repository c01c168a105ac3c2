#!/usr/bin/env python3
"""Draws one topic's medians, from the file of `scripts/bench --json`, as SVG on standard output."""

import argparse
import json
from html import escape

WIDTH, LABELS, BARS, LINE = 760, 270, 400, 28
OURS, OTHERS, INK = "#1f6feb", "#9aa4b0", "#1f2328"


def text(x: float, y: float, content: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{INK}" {more}>{escape(content)}</text>'


def draw(rows: list[dict], title: str, footnote: str) -> str:
    rows = sorted(rows, key=lambda row: row["p50_ms"])
    height = LINE * (len(rows) + 3)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' role="img" font-family="sans-serif" font-size="14">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, LINE, title, 'font-weight="bold"'),
    ]
    for place, row in enumerate(rows, 2):
        median, y = row["p50_ms"], LINE * place + 6
        length = max(BARS * median / rows[-1]["p50_ms"], 1)
        colour = OURS if row["name"].startswith("sandq") else OTHERS
        parts += [
            text(LABELS - 10, y, row["name"], 'text-anchor="end"'),
            f'<rect x="{LABELS}" y="{y - 14}" width="{length:.1f}" height="18" fill="{colour}"/>',
            text(LABELS + length + 8, y, f"{median:,.{int(median < 100)}f} ms"),
        ]
    return "\n".join([*parts, text(16, height - 14, footnote, 'font-size="11"'), "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=argparse.FileType())
    parser.add_argument("--topic", default="python")
    parser.add_argument("--title", default="Python's print(1): median time, shorter is better")
    options = parser.parse_args()
    results = json.load(options.results)
    rows = results["topics"].get(options.topic, {}).get("rows", [])
    timed = [row for row in rows if "p50_ms" in row]
    if not timed:
        parser.error(f"{options.results.name} has no timed row of the topic {options.topic}")
    print(draw(timed, options.title, "Quick run: " * results["quick"] + results["machine"]))


if __name__ == "__main__":
    main()
