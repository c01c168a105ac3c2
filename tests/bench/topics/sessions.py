"""A turn in a Python session."""

from ..baselines import Baselines
from ..report import Report
from ..stage import PRINT, Stage, check


def measure_sessions(stage: Stage, report: Report) -> None:
    stage.start_worker()
    argv = ["python3", "-c", PRINT["code"]]
    executed = report.row("docker exec", lambda: Baselines(stage, PRINT).docker_exec(argv, 40))
    check(stage.deployment.call({"op": "session.open", "session": "bench", "language": "python"}))
    turn, plain = report.compare(
        {
            "a turn": lambda: stage.time(PRINT | {"session": "bench"}, 250, stdout="1\n"),
            "a plain job": lambda: stage.time(PRINT, 250, stdout="1\n"),
        }
    )
    report.target("share of a plain job's time", turn.p50_ms / plain.p50_ms, "<=", 1)
    report.target("times faster than docker exec", executed.p50_ms / turn.p50_ms, ">=", 10)
