"""A snapshot of a session with many files, after changes of several sizes."""

import statistics
from functools import partial

from harness.snapshots import chunks_in

from ..report import Report, Samples
from ..sender import Sender, Work
from ..stage import Stage, check

FILES, FILE_BYTES = 5000, 20_000
LIMITS = {"memory_mb": 512, "disk_mb": 256, "timeout_ms": 30_000}
HELPERS = f"""import os
def write(first, count):
    for n in range(first, first + count):
        os.makedirs(f"src/{{n // 50:03}}", exist_ok=True)
        with open(f"src/{{n // 50:03}}/{{n:04}}", "wb") as file:
            file.write(os.urandom({FILE_BYTES}))"""


class Changer:
    """A session whose files are rewritten, and snapshotted after each change."""

    def __init__(self, stage: Stage, name: str, files: int) -> None:
        self._stage, self._name, self._files = stage, name, files
        self._sender = Sender(stage)
        self._next = 0
        self.added: dict[int, list[int]] = {}
        """For each number of changed files, the bytes that each snapshot added."""
        self._step(op="session.open", language="python", limits=LIMITS)
        self._step(code=HELPERS)

    def time(self, changed: int, repeats: int) -> Samples:
        return [self._time_once(changed) for _ in range(self._stage.count(repeats, 1))]

    def median_mb(self, changed: int) -> float:
        return statistics.median(self.added[changed]) / 1e6

    def _step(self, **fields) -> None:
        check(self._stage.deployment.call({"session": self._name, **fields}))

    def _time_once(self, changed: int) -> tuple[float, float]:
        deployment = self._stage.deployment
        before = chunks_in(deployment, self._name)
        self._next = (self._next + 617) % (self._files - changed + 1)
        self._step(code=f"write({self._next}, {changed})", outputs=[])
        step = {"op": "session.snapshot", "session": self._name, "snapshot": self._name}
        [sample] = self._sender.keep_busy([Work(step, None)], 1)
        added = sum(row.size for row in chunks_in(deployment, self._name) - before)
        self.added.setdefault(changed, []).append(added)
        return sample


def measure_checkpoints(stage: Stage, report: Report) -> None:
    stage.start_worker(SANDQ_SESSIONS_DRAIN_GRACE_S="0")
    files = stage.count(FILES, 500)
    large, small = Changer(stage, "large", files), Changer(stage, "small", 1)
    row = partial(report.row, rate=False)
    stage.pause()
    alone = row("a session of one file", partial(small.time, 1, 15))
    every = row("all of 5,000 files changed", partial(large.time, files, 3))
    tenth = row("a tenth changed", partial(large.time, files // 10, 7))
    hundredth = row("a hundredth changed", partial(large.time, files // 100, 15))
    one = row("one file changed", partial(large.time, 1, 15))
    for name, changed in ("all", files), ("a tenth", files // 10), ("one", 1):
        report.value(f"stored for {name}", large.median_mb(changed), "MB")
    report.value("one file: times a session of one file", one.p50_ms / alone.p50_ms, "times")
    report.target(
        "one file: share of the bytes", large.median_mb(1) / large.median_mb(files), "<=", 0.01
    )
    report.target("one file: share of the time", one.p50_ms / every.p50_ms, "<=", 0.1)
    report.target("a tenth: share of the time", tenth.p50_ms / every.p50_ms, "<=", 0.2)
    report.target("a tenth: times a hundredth's time", tenth.p50_ms / hundredth.p50_ms, "<=", 10)
