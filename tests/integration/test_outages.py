"""Jobs outlive the loss of the broker, the database, the engine or their container."""

import time
from contextlib import closing

import pytest

from harness import Deployment, docker, engine_address, wait_until
from harness.cluster import Cluster
from harness.fleet import PATIENCE, Fleet, await_metric, await_state, health


@pytest.fixture
def fleet(deployment):
    return Fleet(deployment)


def send_backlog(fleet):
    for number in range(10):
        fleet.send(f"queued-{number}")


def test_broker_restart(fleet, services):
    workers = [fleet.start_busy(), fleet.start()]
    container = fleet.occupy(workers[1], "ends-meanwhile")
    send_backlog(fleet)

    services.stop("broker")
    for worker in workers:
        await_state(worker, "disconnected")
    fleet.release(container)
    wait_until(lambda: fleet.attempts("ends-meanwhile") == ["ok"], PATIENCE)
    services.start("broker")

    for worker in workers:
        await_state(worker, "running")
    fleet.finish()
    assert all(fleet.attempts(job_id) == ["ok"] for job_id in fleet.jobs)


def test_database_restart(fleet, services):
    workers = [fleet.start_busy(), fleet.start()]
    container = fleet.occupy(workers[1], "ends-meanwhile")
    send_backlog(fleet)

    services.stop("database")
    fleet.release(container)
    for worker in workers:
        await_metric(worker, "sandq_consuming", 0)
        assert health(worker)["database"] is False
    fleet.client.poll(0)
    assert fleet.client.inbox == [], "a reply went out before its result was recorded"
    services.start("database")

    for worker in workers:
        await_state(worker, "running")
    fleet.finish()
    assert all(fleet.attempts(job_id) == ["ok"] for job_id in fleet.jobs)


def test_a_job_whose_container_is_killed_starts_again(fleet):
    fleet.start_busy()
    worker = fleet.start()

    docker("kill", fleet.occupy(worker, "job"))

    await_metric(worker, "sandq_retries_total", 1)
    fleet.finish()
    assert fleet.attempts("job") == ["interrupted", "ok"]


def test_a_job_whose_every_container_is_killed_gets_system_error(fleet):
    fleet.start_busy()
    worker = fleet.start()

    docker("kill", fleet.occupy(worker, "job"))
    for _ in range(2):
        docker("kill", fleet.await_gate(worker, "job"))

    assert fleet.await_reply("job")["error"]["code"] == "sandbox_failed"
    fleet.finish(job="system_error")


def test_jobs_wait_while_the_engine_is_unreachable(fleet, deployment):
    engine = deployment.forward(engine_address())
    workers = [fleet.start_busy(DOCKER_HOST=engine.url) for _ in range(2)]

    engine.cut()
    for worker in workers:
        await_metric(worker, "sandq_consuming", 0)
        assert health(worker)["docker"] is False
    send_backlog(fleet)
    # After a while, the workers return even the jobs that they had begun.
    wait_until(lambda: fleet.client.depth() == len(fleet.jobs), PATIENCE)
    engine.restore()

    fleet.finish()
    assert fleet.attempts("filler-1") == ["interrupted", "ok"]
    assert fleet.attempts("queued-0") == ["ok"]


@pytest.mark.slow
def test_jobs_wait_while_the_engine_answers_pings_but_hangs(fleet, deployment):
    engine = deployment.forward(engine_address())
    worker = fleet.start(DOCKER_HOST=engine.url)
    engine.cut()
    await_state(worker, "paused")
    await_metric(worker, "sandq_consuming", 0)

    engine.restore(stall_at=b"/info")
    fleet.send("job")
    # A second question shows that the first one's silence did not count as an answer.
    for _ in range(2):
        engine.await_stall()
        engine.stall_at(b"/info")
    assert (health(worker)["docker"], fleet.client.depth()) == (False, 1)
    engine.restore()

    fleet.finish()
    assert fleet.attempts("job") == ["ok"]


def test_a_job_may_outlast_the_heartbeat_and_the_lease(fleet):
    heartbeat_s, lease_s = 2, 6
    settings = {"SANDQ_AMQP_HEARTBEAT_S": heartbeat_s, "SANDQ_WORKER_LEASE_S": lease_s}
    workers = [fleet.start_busy(**settings) for _ in range(2)]

    time.sleep(max(3 * heartbeat_s, lease_s) + 2)

    fleet.finish()
    assert [fleet.attempts(job_id) for job_id in fleet.jobs] == [["ok"], ["ok"]]
    assert not any("lost" in worker.log() for worker in workers)


def test_a_deleted_queue_is_declared_again(fleet, deployment):
    worker = fleet.start_busy()

    for queue in ("jobs.bulk", "results"):
        target = f"{deployment.prefix}.{queue}"
        fleet.client.with_channel(lambda channel, name=target: channel.queue_delete(name))
    worker.wait_for_log("consuming jobs", count=2)
    fleet.send("job", queue="jobs.bulk", reply_to=None)

    fleet.finish()
    assert fleet.client.get("results").json()["id"] == "job"


def test_workers_move_to_the_next_broker_address(fleet, deployment):
    dead, first, second = (deployment.forward(deployment.services.amqp_url) for _ in range(3))
    dead.cut()
    second.cut()
    addresses = ",".join(each.url for each in (dead, first, second))
    workers = [fleet.start_busy(SANDQ_AMQP_URL=addresses) for _ in range(2)]
    send_backlog(fleet)

    first.cut()
    second.restore()

    for worker in workers:
        worker.wait_for_log("consuming jobs", count=2)
    fleet.finish()
    assert all(fleet.attempts(job_id) == ["ok"] for job_id in fleet.jobs)


def test_workers_leave_a_broker_that_has_gone_silent(fleet, deployment):
    silent = deployment.forward(deployment.services.amqp_url)
    addresses = f"{silent.url},{deployment.services.amqp_url}"
    settings = {"SANDQ_AMQP_URL": addresses, "SANDQ_AMQP_HEARTBEAT_S": 2}
    workers = [fleet.start_busy(**settings) for _ in range(2)]
    connections = silent.accepted
    consumers = fleet.client.consumers()

    silent.freeze()

    for worker in workers:
        worker.wait_for_log("consuming jobs", count=2)
    # The broker may be the last to notice, and only then does it hand the jobs out again.
    wait_until(lambda: fleet.client.consumers() == consumers, 60, "the old consumers to go")
    fleet.finish()
    assert silent.accepted == connections, "a worker went back to the silent address first"
    assert [fleet.attempts(job_id) for job_id in fleet.jobs] == [["ok"], ["ok"]]


@pytest.mark.slow
def test_a_worker_pauses_while_the_database_is_silent(fleet, deployment):
    silent = deployment.forward(deployment.database_url)
    fleet.start_busy()
    worker = fleet.start_busy(slots=2, SANDQ_DATABASE_URL=silent.url)

    silent.freeze()
    fleet.send("job")
    await_state(worker, "paused")
    silent.restore()

    await_state(worker, "running")
    fleet.finish()


def test_a_broker_that_takes_no_reply_cannot_keep_a_worker_from_stopping(fleet, deployment):
    broker = deployment.forward(deployment.services.amqp_url)
    fleet.start_busy()
    worker = fleet.start(SANDQ_AMQP_URL=broker.url, SANDQ_WORKER_DRAIN_TIMEOUT_S=1)
    broker.stall_at(b'"stdout"')
    # More than the sockets' buffers hold, so that the worker is stuck in the middle of it.
    fleet.send("job", "head -c 9000000 /dev/zero >large")
    broker.await_stall()

    worker.stop()

    broker.cut()
    fleet.finish()
    assert fleet.attempts("job") == ["ok"]


@pytest.mark.slow
def test_a_cluster_loses_the_leader_of_the_queue(services, tmp_path):
    with (
        closing(Cluster()) as cluster,
        closing(Deployment(cluster.in_place_of(services, node=2), tmp_path)) as deployment,
    ):
        fleet = Fleet(deployment)
        workers = [fleet.start_busy(SANDQ_AMQP_URL=",".join(cluster.urls)) for _ in range(2)]
        send_backlog(fleet)
        assert cluster.leader_of(f"{deployment.prefix}.jobs") == 0

        cluster.kill(0)

        for worker in workers:
            worker.wait_for_log("consuming jobs", PATIENCE, count=2)
        assert cluster.leader_of(f"{deployment.prefix}.jobs") != 0
        fleet.send("afterwards")
        fleet.finish()
        assert all(fleet.attempts(job_id) == ["ok"] for job_id in fleet.jobs)
