"""Sessions when a worker dies or freezes, or a server is away. No turn may run twice."""

import signal
from contextlib import ExitStack

import pytest

from harness import docker, wait_until
from harness.fleet import PATIENCE, await_metric, await_state, name_of
from harness.sessions import (
    Session,
    attempts,
    deafened,
    ok,
    outdate_checkpoints,
    refusal,
    start_owner,
    start_worker,
)

LOST = ("invalid", "session_lost")


@pytest.fixture
def forwarded(deployment):
    """Opens a session, and starts a second worker that gets all of its further steps."""
    with ExitStack() as stack:

        def start(of_owner=None, of_forwarder=None):
            owner = start_owner(deployment, **of_owner or {})
            session = Session(deployment.client()).open()
            stack.enter_context(deafened(deployment, owner))
            return session, owner, start_worker(deployment, **of_forwarder or {})

        yield start


def volumes_of(worker):
    named = ["--filter=name=sandq-session-", f"--filter=label=sandq.worker={name_of(worker)}"]
    return docker("volume", "ls", "--quiet", *named).split()


def test_an_owner_that_is_killed_in_a_turn_loses_the_session_and_leaves_nothing(
    deployment, forwarded
):
    session, owner, forwarder = forwarded()
    sent = session.begin(id="turn")
    assert volumes_of(owner)

    owner.kill()

    # Sooner than any lease or heartbeat would tell.
    assert refusal(session.client.receive(sent, timeout=25)) == LOST
    assert refusal(session.run("1")) == LOST
    assert attempts(deployment, "turn") == ["abandoned", "invalid"]
    wait_until(lambda: not deployment.containers(name_of(owner)), PATIENCE, "containers to go")
    wait_until(lambda: not volumes_of(owner), PATIENCE, "the volume to go")
    assert session.open().worker == name_of(forwarder)


def outcomes_after_waking(deployment, step_id):
    """Waits for the attempt that the owner's own copy of the step leads to."""

    def outcomes():
        statuses = attempts(deployment, step_id)
        return len(statuses) > 1 and "running" not in statuses and set(statuses)

    return wait_until(outcomes, PATIENCE, f"a second attempt at {step_id}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "step", [{"code": "mine = 2"}, {"op": "session.close"}], ids=["a turn", "a close"]
)
def test_a_step_that_a_frozen_owner_holds_spares_the_next_session(deployment, forwarded, step):
    session, owner, forwarder = forwarded({"SANDQ_WORKER_LEASE_S": 3})
    outdate_checkpoints(deployment)
    owner.freeze()
    assert refusal(session.client.receive(session.send(id="step", **step))) == LOST
    assert session.open().worker == name_of(forwarder)
    session.value("mine = 1")

    owner.signal(signal.SIGCONT)

    assert outcomes_after_waking(deployment, "step") == {"invalid"}
    await_state(owner, "running")
    wait_until(lambda: not volumes_of(owner), PATIENCE, "the old session to go")
    assert [session.value("mine", id=f"look-{n}") for n in range(4)] == ["1"] * 4
    ok(session.client.receive(session.send(id="step", **step)))


@pytest.mark.slow
def test_a_delivery_that_a_frozen_worker_has_yet_to_read_spares_the_next_session(deployment):
    owner = start_worker(deployment, SANDQ_AMQP_HEARTBEAT_S=2, SANDQ_WORKER_LEASE_S=3)
    session = Session(deployment.client()).open()
    outdate_checkpoints(deployment)
    owner.freeze()
    sent = session.send(code="mine = 2", id="step")
    start_worker(deployment)
    assert refusal(session.client.receive(sent)) == LOST
    session.open().value("mine = 1")

    owner.signal(signal.SIGCONT)

    owner.wait_for_log("consuming jobs", count=2)
    wait_until(lambda: not volumes_of(owner), PATIENCE, "the old session to go")
    await_metric(owner, "sandq_deliveries_held", 0)
    assert (session.value("mine", id="look"), attempts(deployment, "step")) == ("1", ["invalid"])


def test_a_step_that_reaches_the_owner_late_spares_the_next_session(deployment):
    broker = deployment.forward(deployment.services.amqp_url)
    owner = start_owner(deployment)
    session = Session(deployment.client()).open()
    with deafened(deployment, owner):
        start_owner(deployment, SANDQ_AMQP_URL=broker.url)
        broker.stall_at(b"mine = 2")
        sent = session.send(code="mine = 2")
        broker.await_stall()
    session.close()
    assert session.open().worker == name_of(owner)
    session.value("mine = 1")

    broker.restore()

    assert refusal(session.client.receive(sent)) == LOST
    assert session.value("mine") == "1"


@pytest.mark.slow
def test_a_late_copy_of_a_refused_opening_opens_nothing(deployment):
    host = start_owner(deployment, SANDQ_WORKER_LEASE_S=3)
    opening = {"id": "open", "op": "session.open", "session": "s", "language": "bash"}
    with deafened(deployment, host):
        start_worker(deployment, SANDQ_SESSIONS_MAX_SESSIONS=0)
        host.freeze()
        assert refusal(deployment.call(opening)) == ("rejected", "too_many_sessions")

        host.signal(signal.SIGCONT)

        assert outcomes_after_waking(deployment, "open") == {"rejected", "invalid"}
        assert deployment.sql("SELECT name FROM sessions") == []
        await_state(host, "running")
        wait_until(lambda: deployment.call(opening)["status"] == "ok", PATIENCE, "the session")


@pytest.mark.parametrize("fields", [{"id": "turn"}, {}], ids=["with an id", "with none"])
def test_a_turn_whose_forwarder_is_killed_comes_again_and_runs_once(deployment, forwarded, fields):
    session, _, forwarder = forwarded()
    sent = session.begin(**fields)

    forwarder.kill()

    await_metric(start_worker(deployment), "sandq_consuming", 1)
    session.release()
    result = session.client.receive(sent)
    if fields:
        assert (ok(result)["value"], result["duplicate"]) == ("1", True)
    else:
        assert refusal(result) == ("system_error", "turn_in_doubt")
    assert session.value("n") == "1"


def test_a_turn_that_is_redelivered_to_its_owner_runs_once(deployment):
    broker = deployment.forward(deployment.services.amqp_url)
    worker = start_worker(deployment, SANDQ_AMQP_URL=broker.url)
    session = Session(deployment.client()).open()
    sent = session.begin(id="turn")

    broker.cut()
    await_state(worker, "disconnected")
    broker.restore()

    await_metric(worker, "sandq_deliveries_held", 2)
    session.release()
    assert [ok(session.client.receive(sent))["value"] for _ in range(2)] == ["1", "1"]
    assert (session.value("n"), attempts(deployment, "turn")) == ("1", ["ok"])


def test_a_step_reaches_an_owner_that_was_cut_off_from_the_broker(deployment):
    broker = deployment.forward(deployment.services.amqp_url)
    owner = start_worker(deployment, SANDQ_AMQP_URL=broker.url)
    session = Session(deployment.client()).open()
    forwarder = start_worker(deployment)
    broker.cut()
    await_state(owner, "disconnected")
    sent = session.send(code="n = globals().get('n', 0) + 1", id="turn")
    await_metric(forwarder, "sandq_deliveries_held", 1)

    broker.restore()

    ok(session.client.receive(sent))
    assert (session.value("n"), attempts(deployment, "turn")) == ("1", ["ok"])


def test_a_session_and_its_running_turn_outlast_a_database_outage(deployment, forwarded):
    database = deployment.forward(deployment.database_url)
    through = {"SANDQ_DATABASE_URL": database.url}
    session, owner, forwarder = forwarded(through, through)
    sent = session.begin(id="turn")
    database.cut()
    for worker in owner, forwarder:
        await_state(worker, "paused")
    session.release()

    database.restore()

    assert ok(session.client.receive(sent))["value"] == "1"
    assert (session.value("n"), attempts(deployment, "turn")) == ("1", ["ok"])


def test_an_owner_that_must_take_its_lock_again_keeps_its_sessions(deployment, forwarded):
    session, owner, _ = forwarded()
    session.value("n = 0")
    lock = "(classid::bigint << 32 | objid::bigint) = hashtextextended(%s, 0)"

    ended = deployment.sql(
        "SELECT pg_terminate_backend(pid, 9000) FROM pg_locks"
        f" WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND {lock}",
        [name_of(owner)],
    )

    assert ended == [(True,)]
    assert session.value("n += 1; n") == "1"


def test_a_turn_whose_claim_was_ended_does_not_run_again(deployment):
    start_worker(deployment)
    session = Session(deployment.client()).open()
    sent = session.begin(id="turn")
    deployment.sql(
        "UPDATE code_executions SET status = 'abandoned', holds_id = false, finished_at = now()"
        " WHERE id = 'turn'"
    )

    session.release()

    in_doubt = ("system_error", "turn_in_doubt")
    assert refusal(session.client.receive(sent)) == in_doubt
    assert session.value("n") == "1"
    assert refusal(session.run("n = 2", id="turn")) == in_doubt


def test_after_the_grace_steps_do_not_wait_for_the_owners_jobs(deployment):
    owner = start_worker(deployment, SANDQ_WORKER_DRAIN_TIMEOUT_S=600)
    client = deployment.client()
    idle, busy = Session(client).open("bash"), Session(client).open()
    sent = busy.begin()
    start_worker(deployment)

    owner.signal(signal.SIGTERM)

    await_state(owner, "draining")
    assert ok(idle.run(":", id="after-the-grace"))["worker"] != name_of(owner)
    busy.release()
    assert ok(client.receive(sent))["value"] == "1"
    assert owner.wait() == 0
