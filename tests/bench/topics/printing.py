"""The CPU time of a program that prints a million lines."""

from statistics import median

from ..baselines import Baselines
from ..report import Report
from ..stage import Stage, check

JOB = {
    "language": "python",
    "code": "for i in range(1_000_000): print(i)",
    "limits": {"output_bytes": 8 << 20},
}
ARGV = ["python3", "-c", JOB["code"]]


def measure(stage: Stage, report: Report) -> None:
    stage.start_worker()
    results = [check(stage.deployment.call(JOB)) for _ in range(stage.count(15))]
    cpu_ms = report.value("sandq, CPU time", median(r["usage"]["cpu_ms"] for r in results), "ms")
    bare = report.row("bare subprocess", lambda: Baselines(stage, JOB).bare({}, [ARGV], 15))
    report.target("CPU time over a bare subprocess's time", cpu_ms / bare.p50_ms, "<=", 1.5)
