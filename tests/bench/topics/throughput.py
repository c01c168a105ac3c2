"""Python with every slot busy: print(1), and programs that test themselves."""

import json
import time

from harness.paths import sandq_binary

from ..baselines import Baselines
from ..host import Command, Host, script_on_host
from ..report import Report
from ..sender import WARM_UP_JOBS, Sender, Work
from ..stage import BUSY, PRINT, SLOTS, Stage, check, cycled, output_of


def batch_rate(stage: Stage, count: int) -> float:
    jobs = stage.write_jobs([PRINT] * count)
    start = time.perf_counter()
    output = output_of(sandq_binary(), "batch", jobs, env=stage.deployment.environment())
    seconds = time.perf_counter() - start
    return len([check(json.loads(line), "1\n") for line in output.splitlines()]) / seconds


def measure_throughput(stage: Stage, report: Report) -> None:
    host = script_on_host(stage, PRINT)
    stage.start_worker()
    stage.pause()
    takes = {"sandq": lambda: stage.time(PRINT, 750, BUSY, stdout="1\n")}
    ours, *_ = report.compare(takes | host.both(100, at_once=SLOTS))
    others, argv = Baselines(stage, PRINT), ["python3", "-c", PRINT["code"]]
    container = report.row(
        "a container a job", lambda: others.container_a_job(argv, 10 * SLOTS, SLOTS)
    )
    report.value("sandq batch", batch_rate(stage, stage.count(2000, 20)), "jobs/s")
    report.target("times a container a job", ours.per_second / container.per_second, ">=", 50)


def measure_programs(stage: Stage, report: Report) -> None:
    works = [Work(PRINT | {"code": code}, stdout) for code, stdout in stage.programs]
    files = {f"program_{number}.py": work.job["code"] for number, work in enumerate(works)}
    commands = [
        Command(["python3", name], work.stdout) for name, work in zip(files, works, strict=True)
    ]
    host = Host(stage, "python", files, commands)
    stage.start_worker()
    sender = Sender(stage)
    sender.keep_busy(cycled(works, WARM_UP_JOBS), BUSY)
    stage.pause()
    # Whole passes, so that all run the same mixture.
    count = len(works) * max(160 // len(works), 1)
    takes = {"sandq": lambda: sender.keep_busy(cycled(works, stage.count(count)), BUSY)}
    rows = report.compare(takes | host.both(count, at_once=SLOTS), rounds=2)
    ours, bare, wrapped = (row.per_second for row in rows)
    report.value("bubblewrap's rate", ours / wrapped, "times")
    report.target("times bare's rate", ours / bare, ">=", 2.5)
