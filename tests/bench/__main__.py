"""Runs the chosen topics, each on a deployment of its own, and prints one table."""

import importlib
import json
import os
import platform
import signal
import sys
import time
from pathlib import Path

from harness import Services, docker

from .options import TOPICS, parse
from .report import FAILURES, Report
from .stage import Stage
from .table import format_table


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    engine = docker("info", "--format", "Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}}")
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({next(models, platform.machine())}), "
        f"Linux {platform.release()}, {engine.strip()}, load {os.getloadavg()[0]:.1f} at the start"
    )


def main() -> int:
    options = parse()
    # So that workers and containers are removed, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    services, machine, began = Services(), describe_machine(), time.monotonic()
    reports = [Report(name, options.quick) for name in options.topics]
    for report in reports:
        print(f"==> {report.topic} ({time.monotonic() - began:.0f} s)", file=sys.stderr)
        try:
            with Stage(services, options) as stage:
                module = importlib.import_module(f"bench.topics.{TOPICS[report.topic]}")
                getattr(module, f"measure_{report.topic}")(stage, report)
        except FAILURES as error:
            report.fail("the rest of this topic", error)
    print(format_table(reports))
    print(f"\n{machine}; took {time.monotonic() - began:.0f} s")
    if options.json:
        topics = {report.topic: report.as_json() for report in reports}
        results = {"machine": machine, "quick": options.quick, "topics": topics}
        options.json.write_text(json.dumps(results, indent=1, allow_nan=False) + "\n")
    return int(any(row.problem for report in reports for row in report.rows))


try:
    sys.exit(main())
except KeyboardInterrupt:
    sys.exit(130)
