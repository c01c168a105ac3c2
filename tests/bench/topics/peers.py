"""Python's print(1), one job at a time, beside the other ways to run it in Docker."""

import json
import os
from pathlib import Path

from harness import engine_address
from harness.venvs import venv

from ..baselines import Baselines
from ..report import Report, Samples
from ..stage import PRINT, Stage, output_of

PEER = "llm-sandbox[docker]==0.3.46"
ARGV = ["python3", "-c", PRINT["code"]]


def measure_peers(stage: Stage, report: Report) -> None:
    stage.start_worker()
    others = Baselines(stage, PRINT)

    def peer(mode: str, count: int) -> Samples:
        argv = (Path(__file__).parents[1] / "peer.py", mode, others.settings["Image"])
        env = os.environ | {"DOCKER_HOST": engine_address()}
        python = venv(PEER) / "python"
        return json.loads(output_of(python, *argv, str(stage.count(count, 2)), env=env))

    stage.pause()
    ours = report.row("sandq", lambda: stage.time(PRINT, 1000, stdout="1\n"))
    report.row("docker exec", lambda: others.docker_exec(ARGV, 40))
    container = report.row("a container a job", lambda: others.container_a_job(ARGV, 20))
    report.row(
        "a container a job, no networking",
        lambda: others.container_a_job(ARGV, 20, NetworkDisabled=True),
    )
    pooled = report.row("llm-sandbox, pooled", lambda: peer("pooled", 20))
    report.row("llm-sandbox", lambda: peer("plain", 10))

    report.target("times faster than a container a job", container.p50_ms / ours.p50_ms, ">=", 50)
    report.target("times faster than pooled llm-sandbox", pooled.p50_ms / ours.p50_ms, ">=", 5)
    report.target("p99 over the median", ours.p99_ms / ours.p50_ms, "<=", 5)
