"""Runs the soak on the stack that the environment names; scripts/soak makes one."""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

from harness import Deployment, Services

from .checks import judge
from .fleet import Fleet, Footprint
from .line import Line
from .traffic import Stalled, Traffic

JOBS_PER_ROUND = 40_000
ROUND = (
    *(Fleet.kill_worker, Fleet.restart_broker, Fleet.kill_worker),
    *(Fleet.restart_database, Fleet.kill_worker, Fleet.drain_worker),
)
SHOWN_BREACHES = 5


class Soak:
    def __init__(self, deployment: Deployment, line: Line) -> None:
        self.fleet = Fleet(deployment)
        self.traffic = Traffic(line, self.fleet.steady_name)
        self.footprints: list[Footprint] = []
        self.faults: Counter[str] = Counter()

    def run(self, jobs: int) -> None:
        """A tenth of the jobs warms the workers up, and the rest go in rounds of faults."""
        warm_up, rounds = jobs // 10, max(1, round(jobs / JOBS_PER_ROUND))
        marks = [warm_up + (jobs - warm_up) * n // rounds for n in range(rounds + 1)]
        # A stall ends the run, and the jobs that are still awaited count as lost.
        with suppress(Stalled):
            self.traffic.send_until(warm_up)
            self._rest()
            for start, end in pairwise(marks):
                self._run_round(start, end)
                self._rest()

    def _run_round(self, start: int, end: int) -> None:
        """Each fault strikes with jobs in flight, and more are sent while it lasts."""
        marks = [start + (end - start) * n // (len(ROUND) + 1) for n in range(1, len(ROUND) + 2)]
        self.traffic.send_until(marks[0])
        with ThreadPoolExecutor(1) as background:
            for fault, mark in zip(ROUND, marks[1:], strict=True):
                striking = background.submit(fault, self.fleet)
                self.traffic.send_until(mark)
                striking.result()
                self.faults[fault.__name__.replace("_", " ")] += 1

    def _rest(self) -> None:
        try:
            self.traffic.drain()
        finally:
            self.footprints.append(self.fleet.measure_at_rest())
        # Replies that came twice may have come late.
        self.traffic.receive(1)
        print(f"after {len(self.traffic.answers)} jobs: {listed(asdict(self.footprints[-1]))}")


def listed(counts: dict) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())


def main(jobs: int, log_folder: Path) -> int:
    started = time.monotonic()
    with (
        closing(Deployment(Services(), log_folder)) as deployment,
        closing(Line(deployment.services.amqp_url, deployment.prefix)) as line,
    ):
        soak = Soak(deployment, line)
        soak.run(jobs)
        verdicts = judge(deployment, soak.traffic, soak.footprints)
        attempts = deployment.sql(
            "SELECT status, count(*) FROM code_executions"
            " WHERE status IN ('abandoned', 'interrupted') GROUP BY 1"
        )
        print(f"results: {listed(dict(soak.traffic.counts.most_common()))}")
        print(f"faults: {listed(soak.faults)}; attempts cut short: {listed(dict(attempts)) or 0}")
        elapsed = time.monotonic() - started
        print(f"{elapsed:.0f} s; the driver used {time.process_time():.1f} s of CPU")
        for check, breaches in verdicts.items():
            print(f"FAILED  {check} ({len(breaches)})" if breaches else f"ok      {check}")
            for breach in breaches[:SHOWN_BREACHES]:
                print(f"          {breach}")
    return int(any(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), Path(sys.argv[2])))
