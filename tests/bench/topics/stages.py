"""Where the time of Python's print(1) goes, by the worker's own /metrics."""

import http.client
import re
import statistics
from contextlib import closing

from ..report import Report
from ..stage import PRINT, Stage


def seconds_by_stage(address: str) -> dict[str, float]:
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        metrics = connection.getresponse().read().decode()
    sums = re.findall(r'^sandq_stage_seconds_sum\{stage="(\w+)"\} (\S+)$', metrics, re.MULTILINE)
    assert sums, "/metrics has no sandq_stage_seconds"
    return {name: float(seconds) for name, seconds in sums}


def measure_stages(stage: Stage, report: Report) -> None:
    worker = stage.start_worker(SANDQ_WORKER_LISTEN="127.0.0.1:0")
    stage.pause()
    worker.wait_for_log("/healthz on ")
    address = re.search(r"/healthz on (\S+)", worker.log())[1]
    stage.time(PRINT, 100)
    before = seconds_by_stage(address)
    samples = stage.send([PRINT] * stage.count(1000), stdout="1\n")
    after = seconds_by_stage(address)

    report.row("sandq", lambda: samples)
    rest = report.value("mean", 1000 * statistics.mean(end - start for start, end in samples), "ms")
    for name, seconds in after.items():
        rest -= report.value(f"  {name}", 1000 * (seconds - before[name]) / len(samples), "ms")
    report.value("  the rest: broker and client", rest, "ms")
