"""Jobs that no used container fits. Each is print(1), and they come on a fixed schedule."""

from ..host import script_on_host
from ..report import Report
from ..sender import Sender, Work
from ..stage import GAP_MS, PRINT, Stage


def compare_with_host(stage: Stage, report: Report, fields: list[dict], per_second: int) -> None:
    host = script_on_host(stage, PRINT)
    stage.start_worker()
    sender = Sender(stage)
    sender.warm_up(Work(PRINT))
    works = [Work(PRINT | each) for each in fields[: stage.count(len(fields), 2)]]
    # One round, since a break would let the pool refill. The baselines go first, since the refill
    # afterwards would slow them.
    takes = host.both(20, gap_ms=GAP_MS) | {"sandq": lambda: sender.paced(works, per_second)}
    bare, wrapped, ours = report.compare(takes, rate=False, rounds=1)
    report.value("bubblewrap's time", ours.p50_ms / wrapped.p50_ms, "times")
    report.target("times bare's time", ours.p50_ms / bare.p50_ms, "<=", 3)


def measure_newcomer(stage: Stage, report: Report) -> None:
    compare_with_host(stage, report, [{"tenant": f"new-{n}"} for n in range(7)], per_second=1)


def measure_limit(stage: Stage, report: Report) -> None:
    # Up and down, on both sides of the default of 512, which is not among them.
    limits = [{"limits": {"memory_mb": 201 + 14 * (n * 17 % 40)}} for n in range(40)]
    compare_with_host(stage, report, limits, per_second=10)


def measure_fresh(stage: Stage, report: Report) -> None:
    compare_with_host(stage, report, [{"isolation": "fresh"}] * 7, per_second=1)
