"""Two workers: one that is left alone and measured, and one that is replaced again and again."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from harness import Deployment, docker, wait_until

# Idle containers go soon, so that at rest there should be none, and no descriptor for one.
SETTINGS = "worker = { concurrency = 3; }; pool = { max_idle_s = 10; };"
SETTLING_S = 90


@dataclass
class Footprint:
    memory_kb: int
    descriptors: int
    containers: int
    volumes: int


class Fleet:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self.steady = deployment.start_worker(SETTINGS)
        self.steady_name = wait_until(lambda: deployment.sql("SELECT name FROM workers"))[0].name
        self._mortal = deployment.start_worker(SETTINGS)

    def kill_worker(self) -> None:
        assert self._mortal.is_running(), f"a worker died:\n{self._mortal.log()[-4000:]}"
        self._mortal.kill()
        self._mortal = self._deployment.start_worker(SETTINGS)

    def drain_worker(self) -> None:
        self._mortal.stop(timeout=180)
        self._mortal = self._deployment.start_worker(SETTINGS)

    def restart_broker(self) -> None:
        self._deployment.services.restart("broker")

    def restart_database(self) -> None:
        self._deployment.services.restart("database")

    def measure_at_rest(self) -> Footprint:
        deployment = self._deployment
        # Those that stay are counted, and judged with the rest.
        deadline = time.monotonic() + SETTLING_S
        while deployment.containers() and time.monotonic() < deadline:
            time.sleep(1)
        assert self.steady.is_running(), f"the steady worker died:\n{self.steady.log()[-4000:]}"
        process = Path(f"/proc/{self.steady.pid}")
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        label = f"label=sandq.deployment={deployment.sql('SELECT id FROM deployment')[0].id}"
        return Footprint(
            memory_kb=sum(int(status[name].split()[0]) for name in ("RssAnon", "VmSwap")),
            descriptors=len(os.listdir(process / "fd")),
            containers=len(deployment.containers()),
            volumes=len(docker("volume", "ls", "--quiet", "--filter", label).split()),
        )
