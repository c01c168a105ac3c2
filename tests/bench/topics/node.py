"""JavaScript and TypeScript, beside bare `node`."""

import time

from ..host import script_on_host
from ..report import Report
from ..sender import WARM_UP_JOBS, Sender, Work
from ..stage import BUSY, SLOTS, Stage, unseen

JAVASCRIPT = {"language": "javascript", "code": "console.log(1)"}
TYPESCRIPT = {"language": "typescript", "code": "const one: number = 1; console.log(one)"}
# Time for the next spare process to start.
GAP_MS = 300


def measure_node(stage: Stage, report: Report) -> None:
    host = script_on_host(stage, JAVASCRIPT)
    stage.start_worker()
    sender = Sender(stage)
    sender.keep_busy([Work(JAVASCRIPT)] * WARM_UP_JOBS, BUSY)
    stage.pause()

    def back_to_back(kind: str, count: int, in_flight: int, at_once: int) -> None:
        def ours():
            # Untimed, these use up the processes that were started ahead, while the CPUs were idle.
            sender.keep_busy([Work(JAVASCRIPT)] * 2 * at_once, in_flight)
            samples = sender.keep_busy([Work(JAVASCRIPT)] * stage.count(count), in_flight)
            # Or the next spares would start in a baseline's time.
            time.sleep(GAP_MS / 1000)
            return samples

        takes = {f"sandq, {kind}": ours} | host.both(count // 2, f", {kind}", at_once=at_once)
        rate, bare, _ = (row.per_second for row in report.compare(takes, rounds=2))
        report.target(f"{kind}: share of bare node's rate", rate / bare, ">=", 0.8)

    back_to_back("one at a time", 20, 1, 1)
    back_to_back("busy", 10 * SLOTS, BUSY, SLOTS)


def measure_spares(stage: Stage, report: Report) -> None:
    host = script_on_host(stage, JAVASCRIPT)
    stage.start_worker()
    sender = Sender(stage)
    sender.warm_up(Work(TYPESCRIPT))
    sender.warm_up(Work(JAVASCRIPT))

    def apart(job: dict):
        return lambda: sender.apart(
            [Work(unseen(job)) for _ in range(stage.count(8))], gap_ms=GAP_MS
        )

    ours = {"sandq, JavaScript": apart(JAVASCRIPT), "sandq, TypeScript": apart(TYPESCRIPT)}
    script, typed, bare, _ = report.compare(ours | host.both(5, gap_ms=GAP_MS), False, rounds=3)
    report.target("JavaScript: share of bare node's time", script.p50_ms / bare.p50_ms, "<=", 0.5)
    report.target("TypeScript: share of bare node's time", typed.p50_ms / bare.p50_ms, "<=", 0.5)
