"""Rows and targets. What could not be measured is NaN, and so is every ratio made from it."""

import math
import operator
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from pika.exceptions import AMQPError
from psycopg2 import Error as DatabaseError

Samples = list[tuple[float, float]]
"""When each job began and ended, in seconds."""

# What makes one row impossible. Anything else is a fault of the benchmark, and ends it.
FAILURES = (AssertionError, OSError, subprocess.SubprocessError, AMQPError, DatabaseError)
RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ROUNDS = 4


@dataclass
class Row:
    name: str
    samples: int = 0
    p50_ms: float = math.nan
    p99_ms: float = math.nan
    per_second: float = math.nan
    value: float = math.nan
    unit: str = ""
    problem: str = ""


@dataclass
class Target:
    name: str
    value: float
    relation: str
    bound: float
    verdict: str


def summarise(name: str, runs: list[Samples], rate: bool) -> Row:
    times = sorted((end - start) * 1000 for run in runs for start, end in run)
    busy = sum(max(end for _, end in run) - min(run)[0] for run in runs)
    p99 = times[math.ceil(0.99 * len(times)) - 1]
    per_second = len(times) / busy if rate else math.nan
    return Row(name, len(times), statistics.median(times), p99, per_second)


@dataclass
class Report:
    """One topic's part of the table."""

    topic: str
    quick: bool
    rows: list[Row] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def row(self, name: str, take: Callable[[], Samples], rate: bool = True) -> Row:
        """Without `rate`, such as for jobs that arrive apart, the row has no jobs a second."""
        return self.compare({name: take}, rate, rounds=1)[0]

    def compare(
        self, takes: dict[str, Callable[[], Samples]], rate: bool = True, rounds: int = ROUNDS
    ) -> list[Row]:
        """Take turns, so that a drift of the machine's speed falls on close rivals alike."""
        runs = {name: [] for name in takes}
        failed = {}
        for _ in range(1 if self.quick else rounds):
            for name in [name for name in takes if name not in failed]:
                try:
                    runs[name].append(takes[name]())
                except FAILURES as error:
                    failed[name] = Row(name, problem=explain(error))
        rows = [failed.get(name) or summarise(name, runs[name], rate) for name in takes]
        self.rows += rows
        return rows

    def value(self, name: str, value: float, unit: str) -> float:
        self.rows.append(Row(name, value=value, unit=unit))
        return value

    def fail(self, name: str, error: Exception) -> None:
        self.rows.append(Row(name, problem=explain(error)))

    def target(self, name: str, value: float, relation: str, bound: float) -> None:
        if math.isnan(value):
            verdict = "not measured"
        elif self.quick:
            verdict = "not judged"
        else:
            verdict = "met" if RELATIONS[relation](value, bound) else "MISSED"
        self.targets.append(Target(name, value, relation, bound, verdict))

    def as_json(self) -> dict:
        return {"rows": [*map(known, self.rows)], "targets": [*map(known, self.targets)]}


def known(item: Row | Target) -> dict:
    def is_known(value) -> bool:
        return not math.isnan(value) if isinstance(value, float) else bool(value)

    return {name: value for name, value in asdict(item).items() if is_known(value)}


def explain(error: Exception) -> str:
    text = " ".join(str(error).split()) or type(error).__name__
    return "".join(each if each.isprintable() else "?" for each in text[:300])
