"""Sends the jobs, and keeps account of the replies."""

import hashlib
import json
import time
from collections import Counter

from .line import Line
from .workload import Step, chains

IN_FLIGHT = 200
GATHERING_S = 0.05
PATIENCE_S = 180


def digest(result: dict) -> bytes:
    """Equal for two replies that carry the same result."""
    # A refusal is not final, so another delivery is refused anew, maybe elsewhere.
    kept = "refused" if result["status"] == "invalid" else result | {"duplicate": None}
    return hashlib.blake2b(json.dumps(kept, sort_keys=True).encode(), digest_size=8).digest()


class Stalled(Exception):
    pass


class Traffic:
    """A job that the broker has taken is never sent again, so that a lost one stays lost."""

    def __init__(self, line: Line, steady_worker: str) -> None:
        self.awaited: dict[str, list[Step]] = {}
        self.answers: dict[str, bytes] = {}
        self.contradicted: list[str] = []
        self.wrong: list[str] = []
        self.counts: Counter[str] = Counter()
        self._line = line
        self._unsent: list[dict] = []
        self._chains = chains()
        self._begun = 0
        self._steady_worker = steady_worker
        self._session_hosts: dict[str, str] = {}

    def send_until(self, total: int) -> None:
        while self._begun < total:
            self._await_fewer_than(IN_FLIGHT)
            steps = next(self._chains)
            if self._begun + len(steps) <= total:
                self._begun += len(steps)
                self._send(steps)
        self.receive(0)

    def drain(self) -> None:
        self._await_fewer_than(1)

    def receive(self, seconds: float) -> None:
        """Send what is unsent, and take the replies that come within that time."""
        jobs, self._unsent = self._unsent, []
        for result in self._line.exchange(jobs, seconds):
            self._take(result["id"], result)

    def _await_fewer_than(self, count: int) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while len(self.awaited) >= count:
            if time.monotonic() > deadline:
                raise Stalled
            self.receive(GATHERING_S)

    def _send(self, steps: list[Step]) -> None:
        job = steps[0].job
        self.awaited[job["id"]] = steps
        self._unsent.append(job)

    def _take(self, job_id: str, result: dict) -> None:
        if job_id in self.answers:
            self.counts["repeated replies"] += 1
            if self.answers[job_id] != digest(result):
                self.contradicted.append(job_id)
            return
        self.answers[job_id] = digest(result)
        step, *later = self.awaited.pop(job_id)
        self.counts[result["status"]] += 1
        if "session" in step.job and result["status"] == "ok":
            # Any worker may wake one that is paused.
            paused = step.job.get("op") == "session.pause"
            self._session_hosts[step.job["session"]] = "" if paused else result["worker"]
        if "restored" in result:
            self.counts["steps that woke a session"] += 1
        if self._went_with_its_worker(step, result):
            self.counts["steps of lost sessions"] += 1
        elif result["status"] != step.status or not step.holds(result):
            self.wrong.append(f"{json.dumps(step.job)[:200]} gave {json.dumps(result)[:500]}")
        if later:
            self._send(later)

    def _went_with_its_worker(self, step: Step, result: dict) -> bool:
        lost = result.get("error", {}).get("code") == "session_lost"
        return lost and self._session_hosts[step.job["session"]] != self._steady_worker
