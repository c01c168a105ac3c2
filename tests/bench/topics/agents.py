"""What an agent waits for: calls of E2B's SDK and of /mcp, beside a bare Python's start."""

import json
import os
from pathlib import Path

from harness import e2b
from harness.gateway import Gateway
from harness.mcp import HttpSession
from harness.venvs import venv

from ..baselines import timed
from ..host import Command, Host
from ..report import Report
from ..stage import GAP_MS, PRINT, Stage, output_of

# Long enough for the worker to start another spare.
PAUSE_S = 3


def time_sdk(stage: Stage, gateway: Gateway) -> dict:
    counts = stage.count(9, 1), stage.count(200), stage.count(PAUSE_S, 0)
    argv = venv(*e2b.REQUIREMENTS) / "python", Path(__file__).parents[1] / "e2b_calls.py"
    env = os.environ | e2b.sdk_environment(gateway) | {"NO_PROXY": "127.0.0.1"}
    return json.loads(output_of(*argv, *map(str, counts), env=env))


def measure_agents(stage: Stage, report: Report) -> None:
    host = Host(stage, "python", {}, [Command(["python3", "-c", PRINT["code"]], "1\n")])
    stage.start_worker(SANDQ_SESSIONS_DRAIN_GRACE_S="0")
    gateway = Gateway(stage.deployment)
    gateway.wait_for_log("connected to the broker")
    stage.pause()
    bare = report.row("bare", lambda: host.bare(stage.count(30), gap_ms=GAP_MS), rate=False)
    mcp = HttpSession(stage.deployment, gateway)

    def run_code() -> None:
        assert mcp.text(code=PRINT["code"]).strip() == "1"

    calls = time_sdk(stage, gateway) | {"/mcp's run_code": timed(run_code, stage.count(200))}
    for name, samples in calls.items():
        row = report.row(name, samples.copy, rate=False)
        report.value(f"{name}: times bare's time", row.p50_ms / bare.p50_ms, "times")
