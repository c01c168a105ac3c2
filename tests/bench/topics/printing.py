"""The CPU time of a program that prints a million lines."""

from statistics import median

from ..host import script_on_host
from ..report import Report
from ..stage import Stage, check

JOB = {
    "language": "python",
    "code": "for i in range(1_000_000): print(i)",
    "limits": {"output_bytes": 8 << 20},
}


def measure_printing(stage: Stage, report: Report) -> None:
    stdout = "".join(f"{i}\n" for i in range(1_000_000))
    host = script_on_host(stage, JOB, stdout)
    stage.start_worker()
    stage.pause()
    results = [check(stage.deployment.call(JOB), stdout) for _ in range(stage.count(15))]
    cpu_ms = report.value("sandq, CPU time", median(r["usage"]["cpu_ms"] for r in results), "ms")
    bare = report.row("bare", lambda: host.bare(stage.count(15)))
    report.target("CPU time over bare's time", cpu_ms / bare.p50_ms, "<=", 1.5)
