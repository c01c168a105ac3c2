"""Which jobs share a container, and when one is replaced."""

import pytest

from harness import docker, wait_until

# Every container has the same host name, but the engine mounts its /etc/hostname from a folder
# that is named by its id.
NAME_THE_CONTAINER = "grep /etc/hostname /proc/self/mountinfo | grep -oE '[0-9a-f]{64}' | tail -1"
ONE_AT_A_TIME = "worker = { concurrency = 1; };"


def container_of(deployment, **fields) -> str:
    result = deployment.run("bash", NAME_THE_CONTAINER, **fields)
    assert len(result["stdout"].strip()) == 64, result
    return result["stdout"].strip()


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
