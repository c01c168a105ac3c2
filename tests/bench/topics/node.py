"""JavaScript and TypeScript, beside bare `node`."""

from ..baselines import Baselines
from ..report import Report
from ..stage import BUSY, SLOTS, Stage

JAVASCRIPT = {"language": "javascript", "code": "console.log(1)"}
TYPESCRIPT = {"language": "typescript", "code": "const one: number = 1; console.log(one)"}
# Time for the next spare process to start.
GAP_MS = 300


def measure(stage: Stage, report: Report) -> None:
    stage.start_worker()
    others = Baselines(stage, JAVASCRIPT)

    def node(count: int, **options):
        return others.bare({"main.js": JAVASCRIPT["code"]}, [["node", "main.js"]], count, **options)

    def apart(job: dict):
        # The first of a run follows the warm-up with no gap.
        return stage.time(job, 31, gap_ms=GAP_MS, stdout="1\n")[1:]

    script = report.row("sandq, JavaScript, apart", lambda: apart(JAVASCRIPT), rate=False)
    typed = report.row("sandq, TypeScript, apart", lambda: apart(TYPESCRIPT), rate=False)
    bare = report.row("bare node, apart", lambda: node(20, gap_ms=GAP_MS), rate=False)
    ours, pool = report.compare(
        {
            "sandq, JavaScript, busy": lambda: stage.time(
                JAVASCRIPT, 20 * SLOTS, BUSY, stdout="1\n"
            ),
            "bare node, busy": lambda: node(20 * SLOTS, at_once=SLOTS),
        },
        rounds=2,
    )
    report.target("JavaScript: share of bare node's time", script.p50_ms / bare.p50_ms, "<=", 0.5)
    report.target("TypeScript: share of bare node's time", typed.p50_ms / bare.p50_ms, "<=", 0.5)
    report.target("share of bare node's throughput", ours.per_second / pool.per_second, ">=", 0.7)
