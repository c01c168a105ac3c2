"""The worker's resident memory, idle and after many jobs."""

from ..report import Report
from ..stage import BUSY, PRINT, Stage, memory_mb


def measure_memory(stage: Stage, report: Report) -> None:
    worker = stage.start_worker()
    stage.send([PRINT])
    idle = report.value("idle, after one job", memory_mb(worker.pid), "MB")
    # By then every slot has used its stack, its container and a database connection.
    first, further = stage.count(1000, BUSY), stage.count(10_000, 50)
    stage.send([PRINT] * first, BUSY)
    warm = report.value(f"after {first:,} jobs", memory_mb(worker.pid), "MB")
    stage.send([PRINT] * further, BUSY)
    last = report.value(f"after {further:,} more", memory_mb(worker.pid), "MB")
    report.target("MB resident, idle", idle, "<", 20)
    report.target(f"growth over {further:,} jobs, as a ratio", last / warm, "<=", 1.05)
