"""What inspecting the code costs, on programs that test themselves."""

from ..report import Report
from ..stage import PRINT, Stage


def measure_policy(stage: Stage, report: Report) -> None:
    stage.start_worker()
    stage.pause()
    count = len(stage.programs) * max(160 // len(stage.programs), 1)

    def under(policy: str):
        jobs = [PRINT | {"code": code, "policy": policy} for code, _ in stage.programs]
        return stage.time(jobs, count)

    off, warn = report.compare({"off": lambda: under("off"), "warn": lambda: under("warn")})
    report.target("warn over off, in total time", off.per_second / warn.per_second, "<=", 1.15)
