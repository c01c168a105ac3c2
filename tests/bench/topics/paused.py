"""A worker's memory as it comes to hold many paused sessions, and the time to wake one."""

from ..report import Report
from ..stage import SLOTS, Stage, memory_mb


def measure_paused(stage: Stage, report: Report) -> None:
    worker = stage.start_worker()

    def pause_new(numbers: range) -> float:
        for first in numbers[::SLOTS]:
            names = [{"session": f"s{n}"} for n in range(first, min(first + SLOTS, numbers.stop))]
            stage.send(
                [name | {"op": "session.open", "language": "python"} for name in names], SLOTS
            )
            stage.send([name | {"code": "x = 1"} for name in names], SLOTS)
            stage.send([name | {"op": "session.pause"} for name in names], SLOTS)
        stage.pause()
        return report.value(f"with {numbers.stop:,} paused", memory_mb(worker.pid), "MB")

    # By the first tenth, every slot has used its stack and a database connection.
    few, many = stage.count(100, SLOTS), stage.count(1000, 2 * SLOTS)
    before, after = pause_new(range(few)), pause_new(range(few, many))
    assert stage.deployment.sql("SELECT count(*) FROM sessions WHERE state = 'paused'") == [(many,)]
    turns = [{"session": f"s{n}", "code": "print(x)"} for n in range(stage.count(20))]
    report.row("a turn that wakes one", lambda: stage.send(turns, 1, 500, stdout="1\n"), rate=False)
    report.target(f"growth from {few:,} to {many:,}, as a ratio", after / before, "<=", 1.1)
