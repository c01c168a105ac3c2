"""Python with every slot busy: print(1), and programs that test themselves."""

import json
import time

from harness.paths import sandq_binary

from ..baselines import Baselines
from ..report import Report
from ..stage import BUSY, PRINT, SLOTS, Stage, check, output_of


def batch_rate(stage: Stage, count: int) -> float:
    jobs = stage.write_jobs([PRINT] * count)
    start = time.perf_counter()
    output = output_of(sandq_binary(), "batch", jobs, env=stage.deployment.environment())
    seconds = time.perf_counter() - start
    return len([check(json.loads(line), "1\n") for line in output.splitlines()]) / seconds


def measure(stage: Stage, report: Report) -> None:
    stage.start_worker()
    others = Baselines(stage, PRINT)
    argv = ["python3", "-c", PRINT["code"]]
    ours = report.row("sandq, print(1)", lambda: stage.time(PRINT, 3000, BUSY, stdout="1\n"))
    report.row("bare subprocesses, print(1)", lambda: others.bare({}, [argv], 400, SLOTS))
    container = report.row(
        "a container a job, print(1)", lambda: others.container_a_job(argv, 10 * SLOTS, SLOTS)
    )
    report.value("sandq batch, print(1)", batch_rate(stage, stage.count(2000, 20)), "jobs/s")

    jobs = [{"language": "python", "code": code} for code in stage.programs]
    files = {f"program_{number}.py": code for number, code in enumerate(stage.programs)}
    commands = [["python3", name] for name in files]
    # Whole passes, so that both run the same mixture.
    count = len(jobs) * max(160 // len(jobs), 1)
    real, pool = report.compare(
        {
            "sandq, test programs": lambda: stage.time(jobs, count, BUSY),
            "bare subprocesses, test programs": lambda: others.bare(files, commands, count, SLOTS),
        }
    )
    report.target(
        "print(1): times a container a job", ours.per_second / container.per_second, ">=", 50
    )
    report.target(
        "test programs: times bare subprocesses", real.per_second / pool.per_second, ">", 1
    )
