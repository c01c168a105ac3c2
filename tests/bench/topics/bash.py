"""Bash, which has no launcher."""

from ..baselines import Baselines
from ..report import Report
from ..stage import Stage

JOB = {"language": "bash", "code": "echo 1"}
ARGV = ["bash", "-c", JOB["code"]]


def measure(stage: Stage, report: Report) -> None:
    stage.start_worker()
    others = Baselines(stage, JOB)
    ours = report.row("sandq", lambda: stage.time(JOB, 1000, stdout="1\n"))
    report.row("bare subprocess", lambda: others.bare({}, [ARGV], 300))
    container = report.row("a container a job", lambda: others.container_a_job(ARGV, 15))
    report.target("times faster than a container a job", container.p50_ms / ours.p50_ms, ">=", 40)
