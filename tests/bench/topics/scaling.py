"""A second worker, and ordinary jobs beside a full bulk queue."""

import subprocess

from harness import wait_until
from harness.paths import sandq_binary

from ..report import Report
from ..stage import PRINT, SLOTS, Stage

SLEEP = {"language": "bash", "code": "sleep 0.25"}
BATCHES = 2


def measure_workers(stage: Stage, report: Report) -> None:
    count = stage.count(16 * SLOTS, 2 * SLOTS)

    def sleepers():
        # Long enough for every slot to start its container.
        stage.send([SLEEP | {"code": "sleep 1"}] * 2 * SLOTS, 2 * SLOTS)
        return stage.send([SLEEP] * count, count)

    one = report.row("sleeping jobs, one worker", sleepers)
    second = stage.start_worker()
    two = report.row("sleeping jobs, two workers", sleepers)
    second.stop()
    report.target("share of one worker's time", one.per_second / two.per_second, "<=", 0.55)


def measure_bulk(stage: Stage, report: Report) -> None:
    waiting = stage.count(10_000, 200)
    client = stage.deployment.client()

    def beside_bulk():
        in_flight = str(waiting * 6 // 10 + SLOTS)
        for _ in range(BATCHES):
            argv = ("batch", stage.write_jobs([PRINT] * 10 * waiting), "--in-flight", in_flight)
            stage.spawn(sandq_binary(), *argv, stdout=subprocess.DEVNULL)
        wait_until(lambda: client.depth("jobs.bulk") >= waiting, 120, "the bulk queue to fill")
        samples = stage.time(PRINT, 400, stdout="1\n")
        assert client.depth("jobs.bulk") >= waiting, "the bulk queue ran low during the timing"
        return samples

    idle = report.row("print(1), idle", lambda: stage.time(PRINT, 400, stdout="1\n"))
    loaded = report.row(f"print(1), {waiting:,} bulk jobs waiting", beside_bulk)
    report.target("times the idle median", loaded.p50_ms / idle.p50_ms, "<=", 3)


def measure_scaling(stage: Stage, report: Report) -> None:
    stage.start_worker()
    stage.pause()
    measure_workers(stage, report)
    measure_bulk(stage, report)
