"""Session containers that are started ahead: who gets one, and that it does not show."""

import json
import uuid
from contextlib import closing

import pytest

from harness import docker, wait_until
from harness.fleet import PATIENCE, await_metric, metrics
from harness.sessions import Session
from harness.sites import Site
from harness.spares import (
    FOR_OPENS,
    LIMITS,
    SURROUNDINGS,
    assert_alike,
    await_spares,
    observe,
    start_warm_worker,
    starts,
)


def spare_containers(deployment) -> list[str]:
    named = docker("ps", "--all", "--quiet", "--no-trunc", "--filter=name=sandq-session-").split()
    return [container for container in deployment.containers() if container in named]


def test_a_spare_does_not_show_and_goes_with_its_worker(sandq, deployment):
    worker = start_warm_worker(deployment)
    await_spares(worker, 2)
    assert metrics(worker)["sandq_sessions"] == 0
    assert metrics(worker)['sandq_memory_charged_bytes{use="spares"}'] > 0

    for limits in LIMITS, {"memory_mb": 300, "pids": 40, "cpus": 0.9}:
        fields = {"language": "python", "limits": limits}
        assert_alike(observe(deployment, **fields), observe(sandq, **fields))

    assert starts(worker) == {"ready": 1, "resized": 1}
    volumes = [
        docker("inspect", "--format={{.Name}}", each, check=False)
        for each in spare_containers(deployment)
    ]
    worker.stop()
    assert deployment.containers() == []
    assert not {name.strip("/\n") for name in volumes} & {
        *docker("volume", "ls", "--quiet").split()
    }


@pytest.mark.slow
def test_variables_that_recur_get_spares_that_no_other_tenant_has(sandq, deployment):
    worker = start_warm_worker(deployment)
    fields = {"language": "python", "limits": LIMITS, "env": {"TZ": "Asia/Tokyo"}}
    code = SURROUNDINGS.replace("1 / 0", "import time; time.tzname")
    cold = observe(sandq, code, **fields)
    await_spares(worker, 2)

    for _ in range(2):
        assert_alike(observe(deployment, code, **fields), cold)
    await_spares(worker, 3)
    Session(deployment.client(), tenant="other").open(**fields)
    assert starts(worker) == {"none": 3}

    assert_alike(observe(deployment, code, **fields), cold)
    assert starts(worker) == {"none": 3, "ready": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "code"),
    [("bash", "ulimit -s; env | sort; false"), ("javascript", "[process.execArgv, process.env]")],
)
def test_a_kind_in_use_gets_spares_until_it_is_cold(sandq, deployment, language, code):
    worker = start_warm_worker(deployment, SANDQ_POOL_MAX_IDLE_S=20)
    fields = {"language": language, "limits": LIMITS}
    await_spares(worker, 2)
    cold = observe(deployment, code, **fields)
    await_spares(worker, 3)

    warm = observe(deployment, code, **fields)
    other = fields | {"limits": {"memory_mb": 300}}
    await_spares(worker, 3)

    assert warm["results"] == cold["results"]
    assert observe(deployment, code, **other)["results"] == observe(sandq, code, **other)["results"]
    # Node's stack follows from its memory, so it has to start anew.
    assert starts(worker) == (
        {"none": 1, "ready": 1, "resized": 1} if language == "bash" else {"none": 2, "ready": 1}
    )
    wait_until(lambda: len(spare_containers(deployment)) == 2, PATIENCE, "the cold ones to go")


@pytest.mark.slow
def test_dead_spares_are_replaced_and_a_job_takes_their_memory(deployment):
    worker = start_warm_worker(deployment, SANDQ_POOL_MEMORY_MB=1000)
    await_spares(worker, 2)
    dead = spare_containers(deployment)

    docker("rm", "--force", *dead)

    session = Session(deployment.client()).open()
    assert session.value("1 + 1") == "2"
    session.close()
    await_spares(worker, 2)
    client = deployment.client()
    job = {"language": "bash", "code": "echo on; sleep 600", "stream": True}
    client.send(job | {"limits": {"memory_mb": 960, "timeout_ms": 600_000}})
    await_metric(worker, 'sandq_memory_charged_bytes{use="spares"}', 0)
    assert spare_containers(deployment) == []


@pytest.mark.slow
def test_a_spare_gets_the_allow_list_of_its_own_session(deployment):
    with closing(Site("127.0.0.2")) as one, closing(Site("127.0.0.3")) as other:
        hosts = json.dumps([one.host, other.host])
        grant = f"tenants = {{ default = {{ hosts = {hosts}; }}; }};"
        private = 'access = { private_addresses = ["127.0.0.2/31"]; };'
        worker = start_warm_worker(deployment, grant + private)
        code = f"for url in {one.url} {other.url}; do curl --silent $url; done"

        for spares, listed, unlisted in (2, one, other), (3, other, one):
            await_spares(worker, spares)
            session = Session(deployment.client()).open("bash", network={"allow": [listed.host]})
            access = session.run(code)["access"]
            assert (access["reached"], access["refused"]) == ([listed.host], [unlisted.host])

    assert starts(worker) == {"none": 1, "ready": 1}


@pytest.mark.slow
def test_spares_go_when_their_images_tag_moves(deployment):
    tag = f"sandq.local/test-{uuid.uuid4().hex}"
    worker = start_warm_worker(deployment, f'images = {{ allowed = ["{tag}"]; }};')
    docker("tag", "sandq.local/bash", tag)
    try:
        Session(deployment.client()).open("bash", image=tag).close()
        await_spares(worker, 3)

        docker("tag", "sandq.local/node", tag)

        await_metric(worker, FOR_OPENS, 2)
    finally:
        docker("rmi", tag)
