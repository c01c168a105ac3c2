"""A worker's start and end. Outages and crashes in between have tests of their own."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, docker, wait_until

# Runs until the test lets it end.
HELD = {
    "language": "bash",
    "code": "touch /tmp/began; until [[ -e /tmp/go ]]; do sleep 0.05; done; echo finished",
}
MIGRATIONS = [int(path.name.split("_")[0]) for path in sorted((ROOT / "sql").glob("*.sql"))]


def wait_for_gated_jobs(deployment, count: int = 1) -> list[str]:
    """Returns their containers, once that many are running."""

    def has_begun(container: str) -> bool:
        return "began" in docker("exec", container, "ls", "/tmp", check=False).split()

    def busy_containers() -> list[str]:
        busy = list(filter(has_begun, deployment.containers()))
        return busy if len(busy) == count else []

    return wait_until(busy_containers, 90, f"{count} running jobs")


def let_finish(containers: list[str]) -> None:
    for container in containers:
        # Unchecked: the job's end can kill the command, which runs as the job's user.
        docker("exec", "--user=65534", container, "touch", "/tmp/go", check=False)


def applied(deployment) -> list[int]:
    return [row.version for row in deployment.sql("SELECT * FROM sandq_migrations ORDER BY 1")]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_signal_lets_the_running_job_finish_and_takes_no_other(deployment, number):
    worker = deployment.start_worker()
    client = deployment.client()
    sent = client.send(HELD | {"id": "held"})
    containers = wait_for_gated_jobs(deployment)

    worker.signal(number)
    worker.wait_for_log("draining")
    client.send({"id": "later", "language": "bash", "code": ""})
    let_finish(containers)

    assert client.receive(sent)["stdout"] == "finished\n"
    assert worker.wait() == 0
    assert deployment.sql("SELECT id, status FROM code_executions") == [("held", "ok")]
    wait_until(lambda: client.depth() == 1, what="the later job in the queue")
    assert deployment.containers() == []
    assert deployment.sql("SELECT name FROM workers") == []


@pytest.mark.parametrize("impatience", ["a second signal", "drain_timeout_s"])
def test_a_drain_that_is_cut_short_hands_the_job_back(deployment, impatience):
    patience = 1 if impatience == "drain_timeout_s" else 600
    worker = deployment.start_worker(env={"SANDQ_WORKER_DRAIN_TIMEOUT_S": patience})
    client = deployment.client()
    sent = client.send(HELD | {"id": "held"})
    wait_for_gated_jobs(deployment)

    worker.signal(signal.SIGTERM)
    worker.wait_for_log("draining")
    if impatience == "a second signal":
        worker.signal(signal.SIGTERM)
    assert worker.wait() == 0

    deployment.start_worker()
    let_finish(wait_for_gated_jobs(deployment))
    assert client.receive(sent)["stdout"] == "finished\n"
    attempts = deployment.sql("SELECT status FROM code_executions ORDER BY run")
    assert attempts == [("interrupted",), ("ok",)]


def test_slots_run_at_once(deployment):
    deployment.start_worker(args=["--concurrency", "3"])
    client = deployment.client()
    sent = [client.send(HELD) for _ in range(3)]
    let_finish(wait_for_gated_jobs(deployment, 3))
    assert [result["stdout"] for result in client.collect(sent)] == ["finished\n"] * 3


def test_workers_that_start_together_migrate_once(deployment):
    workers = [deployment.start_worker(wait=False) for _ in range(4)]
    with ThreadPoolExecutor() as pool:
        commands = list(pool.map(deployment.cli, ["migrate"] * 3))
    for worker in workers:
        worker.wait_for_log("consuming jobs")
    assert [done.returncode for done in commands] == [0] * 3
    assert applied(deployment) == MIGRATIONS
    assert len(deployment.sql("SELECT id FROM deployment")) == 1


def test_migrate_says_what_it_did(deployment):
    assert f"from format 0 to {MIGRATIONS[-1]}" in deployment.cli("migrate").stdout
    assert "up to date" in deployment.cli("migrate").stdout
    assert applied(deployment) == MIGRATIONS


@pytest.mark.parametrize("command", ["migrate", "worker"])
def test_a_database_from_a_later_version_is_left_alone(deployment, command):
    deployment.cli("migrate")
    deployment.sql("INSERT INTO sandq_migrations (version) VALUES (9999)")
    done = deployment.cli(command)
    assert done.returncode == 1
    assert "upgrade sandq" in done.stderr


def test_a_migration_that_fails_leaves_nothing_behind(deployment):
    deployment.sql("CREATE TABLE code_executions (theirs text)")
    done = deployment.cli("migrate")
    assert done.returncode == 1
    assert "code_executions" in done.stderr
    tables = deployment.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    assert tables == [("code_executions",)]


def test_a_port_that_is_taken_is_named(deployment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = deployment.cli("worker", "--listen", address)
    assert done.returncode == 1
    assert address in done.stderr
