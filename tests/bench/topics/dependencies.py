"""A small dependency that is already in the cache."""

import statistics

from ..report import Report
from ..stage import PRINT, Stage, check

JOB = {
    "language": "python",
    "dependencies": ["cachetools==5.5.2"],
    "code": """
import time
start = time.perf_counter()
import cachetools
result = (time.perf_counter() - start) * 1000
print(1)
""",
}


def measure(stage: Stage, report: Report) -> None:
    stage.start_worker()
    report.row("the first job, which installs", lambda: stage.send([JOB]), rate=False)
    plain, cached = report.compare(
        {
            "plain": lambda: stage.time(PRINT, 200, stdout="1\n"),
            "with a cached dependency": lambda: stage.time(JOB, 200, stdout="1\n"),
        }
    )
    results = [check(stage.deployment.call(JOB)) for _ in range(stage.count(50))]
    assert all(each["dependencies"]["cache"] == "hit" for each in results), "the cache missed"
    own_ms = report.value("the import itself", statistics.median(r["data"] for r in results), "ms")
    allowance = 2 * plain.p50_ms + own_ms
    report.target("share of twice plain, plus the import", cached.p50_ms / allowance, "<=", 1)
