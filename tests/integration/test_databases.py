"""A database that is read-only for a while, allows few connections, is pooled or is copied."""

import uuid
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from harness import Deployment, engine_address, wait_until
from harness.engine_proxy import EngineProxy
from harness.fleet import PATIENCE, Fleet
from harness.pgbouncer import PgBouncer
from harness.services import run_sql


@pytest.fixture
def fleet(deployment):
    return Fleet(deployment)


def administer(deployment, statement: str) -> list:
    """From another database, which stays writable."""
    return run_sql(deployment.services.database_url, statement)


def set_read_only(deployment, value: str) -> None:
    name = deployment.prefix
    administer(deployment, f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")


def end_connections(deployment) -> None:
    backends = f"pg_stat_activity WHERE datname = '{deployment.prefix}'"
    administer(deployment, f"SELECT pg_terminate_backend(pid) FROM {backends}")


@pytest.fixture
def url_with_two_connections(deployment):
    """Of a role that is no superuser, since those have no limit."""
    role, password = f"{deployment.prefix}_role", uuid.uuid4().hex
    administer(deployment, f"CREATE ROLE {role} LOGIN PASSWORD '{password}' CONNECTION LIMIT 2")
    deployment.sql(f"GRANT ALL ON SCHEMA public TO {role}")
    parts = urlsplit(deployment.database_url)
    yield parts._replace(netloc=f"{role}:{password}@{parts.hostname}:{parts.port}").geturl()
    for worker in deployment.workers:
        worker.close()
    deployment.sql(f"REASSIGN OWNED BY {role} TO CURRENT_USER; DROP OWNED BY {role}")
    administer(deployment, f"DROP ROLE {role}")


def test_a_worker_resumes_after_a_read_only_spell(fleet, deployment):
    worker = fleet.start()
    set_read_only(deployment, "on")
    end_connections(deployment)
    worker.wait_for_log("read-only")
    fleet.send("job")
    assert deployment.cli("audit", "list").returncode == 0
    assert deployment.cli("session", "list").returncode == 0

    set_read_only(deployment, "off")

    fleet.finish()


@pytest.mark.slow
def test_a_connection_that_is_refused_a_write_is_replaced(fleet, deployment):
    # With this, libpq accepts a read-only session, as it has one whose server was demoted.
    worker = fleet.start(SANDQ_DATABASE_URL=f"{deployment.database_url}?target_session_attrs=any")
    set_read_only(deployment, "on")
    end_connections(deployment)
    worker.wait_for_log("in a read-only transaction")
    fleet.send("job")

    set_read_only(deployment, "off")

    fleet.finish()


def test_each_host_is_tried_for_one_that_accepts_writes(deployment):
    hosts = [deployment.forward(deployment.database_url) for _ in range(2)]
    parts = urlsplit(hosts[0].url)
    url = parts._replace(netloc=f"{parts.netloc},127.0.0.1:{hosts[1].port}").geturl()
    set_read_only(deployment, "on")

    done = deployment.cli("migrate", env={"SANDQ_DATABASE_URL": url})

    assert done.returncode == 1 and "read-only" in done.stderr
    assert hosts[1].accepted == 1


def test_two_connections_are_enough(fleet, deployment, url_with_two_connections):
    worker = fleet.start(slots=4, SANDQ_DATABASE_URL=url_with_two_connections)

    with fleet.holding("LOCK code_executions IN SHARE MODE"):
        for number in range(8):
            fleet.send(f"job-{number}")
        fleet.await_blocked("")

    fleet.finish()
    assert all(fleet.attempts(job_id) == ["ok"] for job_id in fleet.jobs)
    assert "too many connections" not in worker.log()


def test_a_copy_of_the_database_spares_the_originals_containers(fleet, deployment, tmp_path):
    original = fleet.start()
    container = fleet.occupy(original, "job")
    deployment_id = deployment.sql("SELECT id FROM deployment")[0].id
    (tmp_path / "copy").mkdir()

    with closing(Deployment(deployment.services, tmp_path / "copy")) as copy:
        assert copy.cli("migrate").returncode == 0
        copy.sql("UPDATE deployment SET id = %s", [deployment_id])
        engine = copy.forward(engine_address(), EngineProxy)
        worker = copy.start_worker(env={"DOCKER_HOST": engine.url})
        # Once a second sweep has begun, the first has ended.
        wait_until(lambda: engine.count("/containers/json") >= 2, PATIENCE)
        worker.stop()
        # Or closing the copy would remove them.
        copy.sql("UPDATE deployment SET id = gen_random_uuid()")

    assert container in deployment.containers()
    fleet.finish()
    assert fleet.attempts("job") == ["ok"]


@pytest.mark.parametrize("round_robin", [0, 1])
def test_a_pooler_in_transaction_mode_stops_the_start(deployment, round_robin):
    settings = {"pool_mode": "transaction", "server_round_robin": round_robin, "min_pool_size": 3}
    with closing(PgBouncer(deployment.database_url, **settings)) as pooler:
        done = deployment.cli("worker", env={"SANDQ_DATABASE_URL": pooler.url})

    assert done.returncode == 1 and "pool_mode = session" in done.stderr


@pytest.mark.slow
def test_a_pooler_in_session_mode_serves_and_a_change_of_mode_is_noticed(fleet, deployment):
    with closing(PgBouncer(deployment.database_url, pool_mode="session")) as pooler:
        worker = fleet.start(SANDQ_DATABASE_URL=pooler.url)
        fleet.send("job")
        assert fleet.await_reply("job")["status"] == "ok"

        pooler.reload(pool_mode="transaction")

        wait_until(lambda: "in transaction mode" in worker.log(), PATIENCE)
        worker.stop()
