"""Bash, which has no launcher."""

from ..baselines import Baselines
from ..host import script_on_host
from ..report import Report
from ..stage import Stage

JOB = {"language": "bash", "code": "echo 1"}
ARGV = ["bash", "-c", JOB["code"]]


def measure_bash(stage: Stage, report: Report) -> None:
    host = script_on_host(stage, JOB)
    stage.start_worker()
    stage.pause()
    others = Baselines(stage, JOB)
    takes = {"sandq": lambda: stage.time(JOB, 250, stdout="1\n")} | host.both(75)
    ours, *_ = report.compare(takes)
    container = report.row("a container a job", lambda: others.container_a_job(ARGV, 15))
    report.target("times faster than a container a job", container.p50_ms / ours.p50_ms, ">=", 40)
