"""Python sessions: a turn, an open and a fork."""

import math
import os
import subprocess
import time
import uuid
from collections.abc import Callable
from functools import partial
from unittest import mock

from harness.release import build_release

from ..baselines import Baselines
from ..host import Command, Host
from ..report import Report, Samples
from ..sender import Sender, Work
from ..stage import GAP_MS, PRINT, Stage, check

OPEN = {"op": "session.open", "language": "python"}
TASK = """import numpy as np, pandas as pd
table = pd.DataFrame(np.random.default_rng(1).random((125_000, 10)))"""
CHECK_TASK = Work({"code": "print(table.memory_usage(index=False).sum())"}, "10000000\n")
IMPORT_PANDAS = ["python3", "-c", "import pandas; print(1)"]
GROUP = 16
# How long a worker is given for each spare that it has to start.
OPEN_REFILL_S, FORK_REFILL_S = 1, 4


def start_release(stage: Stage) -> Stage:
    """A deployment of its own, with the last release's worker and a session named `bench`."""
    released = stage.enter_context(stage.another())
    binary = build_release(released.folder, f"-j{os.cpu_count()}")
    with mock.patch.dict(os.environ, SANDQ_BIN=str(binary)):
        released.start_worker(SANDQ_SESSIONS_DRAIN_GRACE_S="0")
    check(released.deployment.call(OPEN | {"session": "bench"}))
    return released


def time_turns(stage: Stage) -> Samples:
    return stage.time(PRINT | {"session": "bench"}, 250, stdout="1\n")


def measure_sessions(stage: Stage, report: Report) -> None:
    stage.start_worker(SANDQ_SESSIONS_DRAIN_GRACE_S="0")
    argv = ["python3", "-c", PRINT["code"]]
    executed = report.row("docker exec", lambda: Baselines(stage, PRINT).docker_exec(argv, 40))
    check(stage.deployment.call(OPEN | {"session": "bench"}))
    takes = {
        "a turn": partial(time_turns, stage),
        "a plain job": lambda: stage.time(PRINT, 250, stdout="1\n"),
    }
    try:
        if not stage.quick:
            takes["a turn of the last release"] = partial(time_turns, start_release(stage))
    except subprocess.CalledProcessError as error:
        report.fail("the last release, which is built from the Git history", error)
    stage.pause()
    turn, plain, *released = (row.p50_ms for row in report.compare(takes))
    report.target("share of a plain job's time", turn / plain, "<=", 1)
    report.target("times faster than docker exec", executed.p50_ms / turn, ">=", 10)
    report.target("times the last release's turn", turn / (released or [math.nan])[0], "<=", 1.5)


class Opener:
    """Opens sessions, runs a first turn in each, and closes them."""

    def __init__(self, stage: Stage, fields: dict, turn: Work, refill_s: float) -> None:
        self._stage, self._fields, self._turn, self._refill_s = stage, fields, turn, refill_s
        self._sender = Sender(stage)
        self.turns: Samples = []
        self.closes: Samples = []

    def rest(self, spares: int = 1) -> None:
        time.sleep(0 if self._stage.quick else 1 + spares * self._refill_s)

    def group(self, count: int, at_once: int = 1) -> Samples:
        """Return the times of the opens, which follow each other with no gap."""
        names = [{"session": uuid.uuid4().hex} for _ in range(self._stage.count(count, 2))]
        opens = self._sender.keep_busy([Work(self._fields | n, None) for n in names], at_once)
        turns = [Work(self._turn.job | name, self._turn.stdout) for name in names]
        self.turns += self._sender.keep_busy(turns, 1)
        closes = [Work({"op": "session.close"} | name, None) for name in names]
        self.closes += self._sender.keep_busy(closes, 1)
        return opens

    def rested(self, count: int = 1, at_once: int = 1) -> Samples:
        self.rest(math.ceil(count / len(os.sched_getaffinity(0))))
        return self.group(count, at_once)

    def repeat(self, take: Callable[[], Samples], times: int) -> Samples:
        return [sample for _ in range(self._stage.count(times, 1)) for sample in take()]


def measure_opens(stage: Stage, report: Report) -> None:
    host = Host(stage, "python", {}, [Command(["python3", "-c", "pass"], "")])
    stage.start_worker()
    opener = Opener(stage, OPEN, Work(PRINT), OPEN_REFILL_S)
    argv = ["python3", "-c", PRINT["code"]]
    row = partial(report.row, rate=False)
    container = row("a bare container", lambda: Baselines(stage, PRINT).container_a_job(argv, 5))
    stage.pause()
    bare = row("bare", lambda: host.bare(stage.count(30), gap_ms=GAP_MS))
    rested = row("an open after a pause", lambda: opener.repeat(opener.rested, 9))
    row("its first turn", lambda: opener.turns)
    row("its close", lambda: opener.closes)
    first = row("8 opens back to back, the first time", partial(opener.rested, 8))
    again = row("8 opens back to back, again", lambda: opener.repeat(partial(opener.rested, 8), 3))
    endless = row("opens with no pause at all", lambda: opener.repeat(partial(opener.group, 1), 30))
    report.value("share of a bare container's time", rested.p50_ms / container.p50_ms, "times")
    report.value("times bare's time, the first 8", first.p50_ms / bare.p50_ms, "times")
    report.value("times bare's time, with no pause", endless.p50_ms / bare.p50_ms, "times")
    report.target("times bare's time, after a pause", rested.p50_ms / bare.p50_ms, "<=", 3)
    report.target("times bare's time, back to back", again.p50_ms / bare.p50_ms, "<=", 3)


def take_snapshot(stage: Stage, name: str, code: str) -> dict:
    """Return the fields of a fork."""
    steps = OPEN, {"code": code}, {"op": "session.snapshot", "snapshot": name}
    for step in *steps, {"op": "session.close"}:
        check(stage.deployment.call(step | {"session": "task"}))
    return {"op": "session.open", "from": name}


def measure_forks(stage: Stage, report: Report) -> None:
    stage.start_worker()
    row = partial(report.row, rate=False)
    baselines = Baselines(stage, PRINT)
    stage.pause()
    bare = row("a bare container", partial(baselines.container_a_job, IMPORT_PANDAS, 5))
    opener = Opener(stage, take_snapshot(stage, "task", TASK), CHECK_TASK, FORK_REFILL_S)
    first = row("the first fork, after a pause", opener.rested)
    again = row("further forks", lambda: opener.repeat(opener.rested, 5))
    row("their first turns", lambda: opener.turns)
    group = partial(opener.rested, GROUP, GROUP)
    first_group = row(f"{GROUP} at once, the first time", partial(opener.group, GROUP, GROUP))
    next_group = row(f"{GROUP} at once, again", group)
    # Another library, so that no spare is there for it yet.
    fields = take_snapshot(stage, "other", TASK + "\nimport requests")
    at_once = row(
        "a fork right after its snapshot", partial(Opener(stage, fields, CHECK_TASK, 0).group, 1)
    )
    for name, each in (
        ("with no pause", at_once),
        ("first group", first_group),
        ("next group", next_group),
    ):
        report.value(f"share of the container's time, {name}", each.p50_ms / bare.p50_ms, "times")
    report.target(
        "share of the container's time, first fork", first.p50_ms / bare.p50_ms, "<=", 0.5
    )
    report.target("share of the container's time, further", again.p50_ms / bare.p50_ms, "<=", 0.5)
