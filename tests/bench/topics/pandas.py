"""A program that imports pandas."""

from ..baselines import Baselines
from ..report import Report
from ..stage import Stage

JOB = {"language": "python", "code": "import pandas; print(1)"}
ARGV = ["python3", "-c", JOB["code"]]


def measure(stage: Stage, report: Report) -> None:
    stage.start_worker()
    others = Baselines(stage, JOB)
    ours = report.row("sandq", lambda: stage.time(JOB, 400, stdout="1\n"))
    bare = report.row("bare subprocess", lambda: others.bare({}, [ARGV], 12))
    container = report.row("a container a job", lambda: others.container_a_job(ARGV, 8))
    report.target("times faster than a bare subprocess", bare.p50_ms / ours.p50_ms, ">=", 20)
    report.target("times faster than a container a job", container.p50_ms / ours.p50_ms, ">=", 30)
