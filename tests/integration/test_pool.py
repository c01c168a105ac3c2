"""Which jobs share a container, and when one is replaced."""

from collections import Counter

import pytest

from harness import docker, wait_until
from harness.fleet import await_metric, metrics
from harness.sessions import Session, ok, refusal

# Every container has the same host name, but the engine mounts its /etc/hostname from a folder
# that is named by its id.
NAME_THE_CONTAINER = "grep /etc/hostname /proc/self/mountinfo | grep -oE '[0-9a-f]{64}' | tail -1"
ONE_AT_A_TIME = "worker = { concurrency = 1; };"
ONE_CONTAINER = ONE_AT_A_TIME + "pool = { max_containers = 1; };"
LISTEN = {"SANDQ_WORKER_LISTEN": "127.0.0.1:0"}
LEARNED_HITS = 'sandq_learned_jobs_total{result="hit"}'
DEFAULT_LANGUAGES = ("python", "javascript", "typescript", "bash")

# The files are those of cgroup v1 and of v2.
LIMITS_IN_SHELL = """env; cat /proc/self/limits; cd /sys/fs/cgroup
cat memory/memory.limit_in_bytes pids/pids.max cpu/cpu.cfs_quota_us memory.max pids.max cpu.max
true"""
SHOW_LIMITS = {
    "python": f"import os; os.system({LIMITS_IN_SHELL!r}); print(os.environ)",
    "javascript": f"""console.log(String(require("child_process").execSync({LIMITS_IN_SHELL!r})));
console.log(process.execArgv, process.constrainedMemory?.());
console.log(require("v8").getHeapStatistics().heap_size_limit);""",
}


def container_of(deployment, **fields) -> str:
    result = deployment.run("bash", NAME_THE_CONTAINER, **fields)
    assert len(result["stdout"].strip()) == 64, result
    return result["stdout"].strip()


def sources(worker) -> dict[str, float]:
    seen = metrics(worker)
    names = ("own", "blank", "resized", "started")
    return {name: seen[f'sandq_pool_lease_sources_total{{source="{name}"}}'] for name in names}


def wait_until_removed(deployment, container: str) -> None:
    wait_until(lambda: container not in deployment.containers(), 90, "the container's removal")


def test_jobs_reuse_a_few_containers(deployment):
    deployment.start_worker(ONE_AT_A_TIME)
    used = {container_of(deployment, limits={"timeout_ms": 9000 + n}) for n in range(20)}
    # One more than the slots, so that no job waits for a reset.
    assert len(used) <= 2
    assert used <= set(deployment.containers())


def test_tenants_and_disk_limits_never_share(deployment):
    deployment.start_worker(ONE_AT_A_TIME)
    jobs = [{}, {"tenant": "other"}, {"tenant": "third", "limits": {"memory_mb": 100}}]
    jobs.append({"limits": {"disk_mb": 5}})
    assert len({container_of(deployment, **job) for job in jobs}) == len(jobs)


def containers_of_cases(deployment, count: int, **fields) -> set[str]:
    code = f"[[ -e /tmp/left ]] && exit 1; touch /tmp/left; {NAME_THE_CONTAINER}"
    result = deployment.run("bash", code, cases=[{"stdin": ""}] * count, **fields)
    assert result["passed"], result
    return {case["stdout"].strip() for case in result["cases"]}


def test_many_cases_take_turns_in_their_tenants_own_containers(deployment):
    deployment.start_worker("worker = { concurrency = 2; };")
    theirs = container_of(deployment, tenant="other")
    client = deployment.client()
    # The first holds its container for as long as a second takes to start.
    holder = client.send({"id": "holder", "language": "bash", "code": "sleep 30"})
    wait_until(lambda: len(deployment.containers()) == 2, 60, "the holder's container")
    container_of(deployment)
    deployment.cli("cancel", "holder")
    client.receive(holder)

    used = containers_of_cases(deployment, 10)

    assert len(used) > 1
    assert theirs not in used
    assert len(containers_of_cases(deployment, 9)) == 1
    assert len(containers_of_cases(deployment, 10, isolation="fresh")) == 1


@pytest.mark.parametrize("language", SHOW_LIMITS)
def test_a_resized_container_is_like_one_that_started_so(deployment, language):
    worker = deployment.start_worker(ONE_CONTAINER, env=LISTEN)

    def show(**fields) -> str:
        return ok(deployment.run(language, SHOW_LIMITS[language], **fields))["stdout"]

    small = {"memory_mb": 150, "pids": 30, "cpus": 0.5}
    large = {"memory_mb": 900, "pids": 200, "cpus": 1.5}
    started_small, grown = show(limits=small), show(limits=large)
    started_large, shrunk = show(limits=large, tenant="b"), show(limits=small, tenant="b")

    assert (grown, shrunk) == (started_large, started_small)
    assert "OMP_NUM_THREADS=2" in grown
    assert "OMP_NUM_THREADS=1" in shrunk
    assert sources(worker) == {"own": 0, "blank": 0, "resized": 2, "started": 2}


def test_a_resized_container_enforces_its_new_limit(deployment):
    worker = deployment.start_worker(ONE_CONTAINER, env=LISTEN)

    def allocate(memory_mb: int) -> str:
        return deployment.run("python", "b'x' * 10**8", limits={"memory_mb": memory_mb})["status"]

    ok(deployment.run("python", "", limits={"memory_mb": 50}))

    assert [allocate(200), allocate(60)] == ["ok", "memory_limit"]
    assert sources(worker)["resized"] == 2


def test_a_new_tenant_and_a_fresh_job_get_blank_containers(deployment):
    # Only languages that are not optional have a container before their first job.
    optional = "".join(f"{name} = {{ optional = true; }};" for name in DEFAULT_LANGUAGES)
    settings = ONE_AT_A_TIME + f"languages = {{ {optional} }};"
    worker = deployment.start_worker(settings, env=LISTEN | {"SANDQ_POOL_PREWARM": "true"})
    used = [container_of(deployment)]

    for fields in ({"tenant": "new"}, {"isolation": "fresh"}):
        await_metric(worker, "sandq_pool_blank_containers", 1)
        used.append(container_of(deployment, **fields))

    assert len(set(used)) == 3
    assert container_of(deployment) == used[0]
    assert sources(worker) == {"own": 1, "blank": 2, "resized": 0, "started": 1}


@pytest.mark.slow
def test_a_learned_fork_server_is_resized_and_is_replaced_before_its_last_run(deployment):
    worker = deployment.start_worker(ONE_AT_A_TIME + "pool = { max_runs = 10; };", env=LISTEN)
    code = f"import unittest, asyncio, os\nos.system({NAME_THE_CONTAINER!r})"
    runs = Counter()

    def run_warm(**fields) -> str | None:
        before = metrics(worker)[LEARNED_HITS]
        container = ok(deployment.run("python", code, **fields))["stdout"].strip()
        return container if metrics(worker)[LEARNED_HITS] > before else None

    def nearly_worn_out() -> str | None:
        runs[container := run_warm()] += 1
        return container if runs[container] == 8 else None

    wait_until_removed(deployment, wait_until(nearly_worn_out, 90, "a fork server's eighth job"))

    wait_until(lambda: run_warm(limits={"memory_mb": 400}), 90, "a warm job with another limit")
    assert sources(worker)["resized"] > 0


def test_jobs_queue_for_the_memory_budget(deployment):
    worker = deployment.start_worker("pool = { memory_mb = 300; };", env=LISTEN)
    client = deployment.client()
    job = {"language": "bash", "code": "sleep 600", "limits": {"memory_mb": 200}}
    first = client.send(job | {"id": "first"})
    await_metric(worker, 'sandq_pool_lease_sources_total{source="started"}', 1)

    second = client.send(job | {"code": "echo ran", "tenant": "other"})

    await_metric(worker, "sandq_pool_waiting", 1)
    assert metrics(worker)['sandq_memory_charged_bytes{use="jobs"}'] == 212 * 2**20
    deployment.cli("cancel", "first")
    assert client.receive(first)["status"] == "cancelled"
    assert client.receive(second)["stdout"] == "ran\n"
    assert metrics(worker)["sandq_pool_evictions_total"] == 0


def test_a_job_evicts_what_it_needs_and_one_that_can_never_fit_is_refused(deployment):
    deployment.start_worker("pool = { memory_mb = 300; };")
    idle = container_of(deployment, limits={"memory_mb": 50})

    largest = container_of(deployment, tenant="other", limits={"memory_mb": 288})
    refused = deployment.run("bash", "", limits={"memory_mb": 289})

    assert idle != largest
    assert deployment.containers() == [largest]
    assert refusal(refused) == ("rejected", "memory_over_budget")
    assert "at most 288" in refused["error"]["message"]


def test_a_compiler_gets_no_more_than_the_budget(deployment):
    deployment.start_worker("pool = { memory_mb = 200; };")
    result = deployment.run("typescript", "console.log(1)", limits={"memory_mb": 100})
    assert ok(result)["stdout"] == "1\n"


def test_a_fresh_container_serves_one_job(deployment):
    deployment.start_worker(ONE_AT_A_TIME)
    before = container_of(deployment)
    fresh = [container_of(deployment, isolation="fresh") for _ in range(2)]
    after = container_of(deployment)
    assert fresh[0] != fresh[1]
    assert not {before, after} & set(fresh)
    for container in fresh:
        wait_until_removed(deployment, container)


def test_a_container_retires_after_its_runs(deployment):
    deployment.start_worker(ONE_AT_A_TIME + "pool = { max_runs = 2; max_containers = 1; };")
    first, second, third = (container_of(deployment) for _ in range(3))
    assert first == second != third
    wait_until_removed(deployment, first)


@pytest.mark.parametrize("setting", ["max_age_s", "max_idle_s"])
def test_a_container_retires_with_time(deployment, setting):
    deployment.start_worker(f"pool = {{ {setting} = 1; }};")
    first = container_of(deployment)
    wait_until_removed(deployment, first)
    assert container_of(deployment) != first


def test_a_full_pool_evicts_the_least_recently_used(deployment):
    deployment.start_worker(ONE_AT_A_TIME + "pool = { max_containers = 2; };")
    older, newer = (container_of(deployment, tenant=name) for name in ("a", "b"))
    assert container_of(deployment, tenant="a") == older
    latest = container_of(deployment, tenant="c")
    assert newer not in deployment.containers()
    assert set(deployment.containers()) == {older, latest}


def test_an_idle_container_that_is_removed_costs_no_job(deployment):
    deployment.start_worker(ONE_AT_A_TIME)
    first = container_of(deployment)
    docker("rm", "--force", first)
    assert container_of(deployment) != first


def test_prewarming_starts_containers_before_any_job(deployment):
    deployment.start_worker(env={"SANDQ_POOL_PREWARM": "true", "SANDQ_LIMITS_MEMORY_MB": 64})
    image = docker("inspect", "--format={{.Id}}", "sandq.local/bash").strip()

    def waiting() -> list[str]:
        running = docker("ps", "--quiet", "--no-trunc", f"--filter=ancestor={image}").split()
        return [container for container in deployment.containers() if container in running]

    assert wait_until(waiting, 90) == [container_of(deployment)]


def test_a_job_that_a_session_leaves_no_room_waits_without_its_slot(deployment):
    deployment.start_worker(ONE_AT_A_TIME + "pool = { memory_mb = 400; };")
    session = Session(deployment.client()).open("bash", limits={"memory_mb": 150})
    ok(session.run("head -c 80M /dev/zero >held"))
    client = deployment.client()
    job = {"id": "large", "language": "bash", "code": "echo ran", "limits": {"memory_mb": 380}}
    large = client.send(job)
    state = "SELECT status FROM code_executions WHERE id = 'large'"
    wait_until(lambda: deployment.sql(state), 60, "the job's claim")

    ok(deployment.run("bash", "", limits={"memory_mb": 80}))
    assert deployment.sql(state) == [("running",)]
    ok(session.step("close"))

    assert client.receive(large)["stdout"] == "ran\n"
