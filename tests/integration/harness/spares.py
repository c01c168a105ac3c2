"""A worker that keeps spares for sessions, and what a session shows of how it started."""

import pytest

from .deployment import Deployment
from .fleet import PATIENCE, metrics
from .sessions import Session, ok, start_worker
from .waiting import wait_until
from .worker import Worker

FOR_OPENS = 'sandq_session_spares{for="opens"}'
FOR_FORKS = 'sandq_session_spares{for="forks"}'
# Below what jobs' containers need to preload modules, so the worker starts few of those.
LIMITS = {"memory_mb": 200}
WARM = {"SANDQ_POOL_PREWARM": "true", "SANDQ_CONCURRENCY": 2, "SANDQ_LIMITS_MEMORY_MB": 200}
SURROUNDINGS = """import os, resource, sys
def limit(*names):
    paths = [f"/sys/fs/cgroup/{name}" for name in names]
    return [open(path).read() for path in paths if os.path.exists(path)]
print(sorted(os.environ.items()), resource.getrlimit(resource.RLIMIT_STACK), sorted(sys.modules))
print(limit("memory.max", "memory/memory.limit_in_bytes", "pids.max", "pids/pids.max"))
print(limit("cpu.max", "cpu/cpu.cfs_quota_us", "cpu.weight", "cpu/cpu.shares"))
print([os.listdir(path) for path in (".", "/tmp", "/home/sandbox")], os.listdir("/proc/self/fd"))
os.system("ulimit -s")
1 / 0"""


def start_warm_worker(deployment: Deployment, config: str = "", **env) -> Worker:
    others = "".join(f"{name} = {{ optional = true; }};" for name in ("javascript", "typescript"))
    env = WARM | env
    return start_worker(deployment, f"languages = {{ {others} }}; {config}", **env)


def starts(worker: Worker) -> dict[str, float]:
    prefix = 'sandq_session_starts_total{spare="'
    found = metrics(worker).items()
    return {name[len(prefix) : -2]: n for name, n in found if name.startswith(prefix) and n}


def await_spares(worker: Worker, least: int, name: str = FOR_OPENS) -> None:
    wait_until(lambda: metrics(worker)[name] >= least, PATIENCE, f"{least} spares")


def observe(deployment: Deployment, code: str = SURROUNDINGS, **fields) -> dict:
    """All that an open and its first turn show, but for how long they took."""
    session = Session(deployment.client())
    opened = ok(session.step("open", **fields))
    turn = session.run(code)
    session.close()
    shown = (
        "status",
        "stdout",
        "stderr",
        "exception",
        "value",
        "files",
        "not_kept",
        "dependencies",
        "image",
    )
    return {
        "fields": [sorted(opened), sorted(turn)],
        "results": [[result.get(name) for name in shown] for result in (opened, turn)],
        "start_is_counted": opened["usage"]["cpu_ms"] > 20,
        "memory": turn["usage"]["memory_peak_kb"],
    }


def assert_alike(warm: dict, cold: dict) -> None:
    assert warm | {"memory": pytest.approx(warm["memory"], rel=0.1)} == cold
