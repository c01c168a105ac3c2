"""Ten times the size, in each way that a job can be large."""

import random
from functools import partial

from ..report import Report
from ..stage import PRINT, Stage, memory_mb

# Growth below this is the allocator's noise, and would make the ratio meaningless.
LEAST_GROWTH_MB = 1.0


def filler(size: int) -> str:
    """Text that the database cannot compress to nothing."""
    return random.Random(size).randbytes(size // 2).hex()


def code(scale: int) -> dict:
    return {"code": "".join(f"v{n} = {n} * 2 + len('{n}')\n" for n in range(20 * scale))}


def stdin(scale: int) -> dict:
    return {"code": "import sys; print(len(sys.stdin.read()))", "stdin": filler(5000 * scale)}


def output(scale: int) -> dict:
    program = f"import os; print(os.urandom({2500 * scale}).hex())"
    return {"code": program, "limits": {"output_bytes": 8 * 2**20}}


def files(scale: int) -> dict:
    program = (
        "import os\nfor name in os.listdir('in'): open(name, 'w').write(open('in/' + name).read())"
    )
    given = [{"path": f"in/{n}.txt", "content": filler(2000 + n)} for n in range(scale)]
    return {"code": program, "files": given}


def cases(scale: int) -> dict:
    given = [{"stdin": f"{n}\n", "expected_stdout": f"{n}\n"} for n in range(scale // 2)]
    return {"code": "print(input())", "cases": given}


def measure_job(stage: Stage, report: Report, name: str, job: dict) -> tuple[float, float]:
    """Return the median, and how far the peak memory of a new worker rose."""
    worker = stage.start_worker()
    stage.send([PRINT | {"limits": job.get("limits")}])
    stage.pause()
    before = memory_mb(worker.pid, "VmHWM")
    row = report.row(name, partial(stage.send, [PRINT | job] * stage.count(5, 1)), rate=False)
    if not row.problem:
        row.value, row.unit = memory_mb(worker.pid, "VmHWM") - before, "MB"
    worker.stop()
    return row.p50_ms, max(row.value, LEAST_GROWTH_MB)


def measure_sizes(stage: Stage, report: Report) -> None:
    scale = stage.count(100, 4)
    for make in (code, stdin, output, files, cases):
        name = make.__name__
        small_ms, small_mb = measure_job(stage, report, name, make(scale))
        large_ms, large_mb = measure_job(stage, report, f"{name}, ten times", make(10 * scale))
        report.target(f"{name}: times the time", large_ms / small_ms, "<=", 12)
        report.target(f"{name}: times the memory", large_mb / small_mb, "<=", 12)
