"""A verdict does not depend on what else the worker or its host is doing."""

import os

import pytest

from harness.engine import docker
from harness.sessions import Session, ok, refusal, start_worker

CPUS = len(os.sched_getaffinity(0))
ONE_CONTAINER = {"SANDQ_CONCURRENCY": 1, "SANDQ_POOL_MAX_CONTAINERS": 1}
COMPUTE = """import time
end = time.process_time() + 0.4
while time.process_time() < end: pass
"""
ENOUGH = {"timeout_ms": 800}


def crowd(container, share):
    """Give it less CPU than it believes that it has, as busy neighbours would."""
    docker("update", "--cpu-period=100000", f"--cpu-quota={share * 100000:.0f}", container)


@pytest.fixture
def crowded(deployment):
    def start(share):
        deployment.start_worker(env=ONE_CONTAINER)
        ok(deployment.run("python", ""))
        crowd(deployment.containers()[0], share)
        return deployment

    return start


def test_no_more_jobs_compute_at_once_than_there_are_cpus(deployment):
    deployment.start_worker(env={"SANDQ_CONCURRENCY": CPUS + 1})
    client = deployment.client()
    code = """import time
start = time.time()
while time.time() < start + 0.5: pass
result = [start, time.time()]"""
    sent = [client.send({"language": "python", "code": code}) for _ in range(3 * (CPUS + 1))]

    spans = [ok(result)["data"] for result in client.collect(sent)]

    assert max(sum(a <= start < b for a, b in spans) for start, _ in spans) <= CPUS


def test_a_busy_host_changes_no_verdict(crowded):
    sandq = crowded(0.25)

    right = ok(sandq.run("python", COMPUTE, limits=ENOUGH))
    endless = sandq.run("python", "while True: pass", limits={"timeout_ms": 400})
    cases = sandq.run("python", COMPUTE, cases=[{}, {}], limits={"total_timeout_ms": 1600})

    assert right["usage"]["wall_ms"] > ENOUGH["timeout_ms"]
    assert right["usage"]["wall_ms"] - right["usage"]["cpu_wait_ms"] < ENOUGH["timeout_ms"]
    assert endless["status"] == "timeout"
    assert 300 < endless["usage"]["cpu_ms"] < 600
    assert cases["passed"]


@pytest.mark.parametrize(
    ("code", "limits"),
    [
        (COMPUTE, {"cpus": 0.25}),
        ("import os\nfirst, second = os.fork(), os.fork()\n" + COMPUTE * 2 + "os.wait()", {}),
        ("import time; time.sleep(5)", {}),
    ],
    ids=["quota", "processes", "sleep"],
)
def test_a_jobs_own_doing_earns_it_no_time(sandq, code, limits):
    assert sandq.run("python", code, limits=ENOUGH | limits)["status"] == "timeout"


def test_a_starved_job_is_tried_again_and_its_result_is_not_final(crowded):
    sandq = crowded(0.02)
    job = {"id": "starved", "limits": {"timeout_ms": 120}}

    starved = sandq.run("python", "while True: pass", **job)
    crowd(sandq.containers()[0], 1)
    again = sandq.run("python", "while True: pass", **job)

    assert refusal(starved) == ("system_error", "host_overloaded")
    assert sandq.workers[0].log().count("the job starts again") == 2
    assert again["status"] == "timeout"
    assert "duplicate" not in again


def test_a_turn_has_the_same_clock(deployment):
    start_worker(deployment)
    session = Session(deployment.client()).open()

    crowd(session.container(), 0.25)
    right = session.run(COMPUTE, limits=ENOUGH)
    crowd(session.container(), 0.02)
    starved = session.run("while True: pass", limits={"timeout_ms": 120})

    ok(right)
    assert refusal(starved) == ("system_error", "host_overloaded")


def test_a_compiler_has_the_same_clock(deployment):
    row = """languages = { slow = { image = "sandq.local/python"; file = "main.py";
        compile = ["python3", "-S", "/sandbox/main.py"]; run = ["true"]; }; };"""
    deployment.start_worker(row, ONE_CONTAINER)
    ok(deployment.run("slow", ""))
    crowd(deployment.containers()[0], 0.2)

    ok(deployment.run("slow", COMPUTE, compile_timeout_ms=1500))
