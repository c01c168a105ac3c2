"""Several tenants on one worker."""

import itertools
import time

from ..report import Report
from ..sender import WARM_UP_JOBS, Sender, Work
from ..stage import BUSY, PRINT, Stage, cycled

ECHO = Work({"language": "bash", "code": "echo 1", "tenant": "light"})
SLOW = Work({"language": "bash", "code": "sleep 2; echo 1", "tenant": "heavy"})


def measure_tenants(stage: Stage, report: Report) -> None:
    works = [Work(PRINT | {"tenant": f"tenant-{n}"}) for n in range(stage.count(60))]
    seconds = 0.1 if stage.quick else 1.5
    stage.start_worker()
    sender = Sender(stage)

    def alone():
        # Untimed, since the others may have displaced its containers.
        sender.keep_busy([Work(PRINT)] * 4 * BUSY, BUSY)
        return sender.keep_busy(itertools.repeat(Work(PRINT)), BUSY, seconds)

    # Idle containers might slow one tenant too, which would flatter the share.
    sender.keep_busy([Work(PRINT)] * 4 * BUSY, BUSY)
    stage.pause()
    before = report.row("one tenant, before the others", alone)
    report.row("each tenant's first job", lambda: sender.keep_busy(works, BUSY))
    sender.keep_busy(cycled(works, (WARM_UP_JOBS - 1) * len(works)), BUSY, seconds)
    stage.pause()
    in_turn = itertools.cycle(works)
    takes = {
        f"{len(works)} tenants in turn": lambda: sender.keep_busy(in_turn, BUSY, seconds),
        "one tenant": alone,
    }
    many, one = report.compare(takes, rounds=2)
    best_alone = max(one.per_second, before.per_second)
    report.target("share of one tenant's rate", many.per_second / best_alone, ">=", 0.7)


def measure_backlog(stage: Stage, report: Report) -> None:
    count = stage.count(40)
    stage.start_worker()
    light, heavy = Sender(stage), Sender(stage)
    light.warm_up(ECHO)
    for _ in range(count):
        heavy.publish(SLOW)
    time.sleep(1)
    echo = report.row(
        f"echo, behind {count} jobs of 2 s", lambda: light.paced([ECHO] * 5, 5), False
    )
    # One good result shows that the backlog is real. The rest go with the queue.
    heavy.wait(count - 1)
    heavy.collect()
    report.target("ms for the slowest echo", echo.p99_ms, "<", 500)
