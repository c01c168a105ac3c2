"""The table that the benchmark prints."""

import math
from collections import Counter

from .report import Report, Row, Target

TITLES = ("", "n", "p50 ms", "p99 ms", "jobs/s", "value", "target", "")


def number(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def row_cells(row: Row) -> tuple[str, ...]:
    timings = map(number, (row.p50_ms, row.p99_ms, row.per_second))
    value = f"{number(row.value)} {row.unit}".strip()
    problem = row.problem and f"cannot run: {row.problem}"
    return (f"  {row.name}", str(row.samples or ""), *timings, value, "", problem)


def target_cells(target: Target) -> tuple[str, ...]:
    goal = f"{target.relation} {target.bound:g}"
    return (f"  -> {target.name}", "", "", "", "", number(target.value), goal, target.verdict)


def format_table(reports: list[Report]) -> str:
    lines = [TITLES]
    for report in reports:
        lines.append((report.topic, *[""] * (len(TITLES) - 1)))
        lines += [*map(row_cells, report.rows), *map(target_cells, report.targets)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

    def align(cells: tuple[str, ...]) -> str:
        middle = map(str.rjust, cells[1:-1], widths[1:-1])
        return "  ".join([cells[0].ljust(widths[0]), *middle, cells[-1]]).rstrip()

    verdicts = Counter(target.verdict for report in reports for target in report.targets)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    return "\n".join([*map(align, lines), "", f"Targets: {summary or 'none'}"])
