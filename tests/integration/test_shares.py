"""One tenant's backlog moves to an overflow queue, and holds up no other tenant."""

import json
import signal
from contextlib import closing

import pytest

from harness import Client, wait_until
from harness.client import OVERFLOW_QUEUES
from harness.fleet import HELD, PATIENCE, Fleet, await_metric, metrics, name_of
from harness.sessions import Session, ok
from harness.users import broker_users

HEAVY, LIGHT = {"tenant": "heavy"}, {"tenant": "light"}
BASIC_ACK = b"\x00\x3c\x00\x50"


@pytest.fixture
def fleet(deployment):
    return Fleet(deployment)


def await_overflow(fleet: Fleet, jobs: int) -> None:
    wait_until(lambda: fleet.client.overflow() == jobs, PATIENCE, f"{jobs} jobs to overflow")


def test_a_backlog_overflows_is_counted_and_lets_another_tenant_pass(fleet, deployment):
    worker = fleet.start(SANDQ_WORKER_LOOKAHEAD=4)
    container = fleet.occupy(worker, "first", fields=HEAVY)
    for number in range(30):
        fleet.send(f"backlog-{number}", fields=HEAVY)

    fleet.send("passes", fields=LIGHT)

    fleet.await_reply("passes")
    await_metric(worker, "sandq_overflow_jobs", 30)
    queue = json.loads(deployment.cli("status", "--json").stdout)["queues"]["jobs"]
    assert (queue["waiting"], queue["overflow"]) == (30, 30)
    fleet.release(container)
    fleet.await_reply("backlog-29")
    waits = metrics(worker)
    fleet.finish()
    assert waits['sandq_tenant_wait_seconds_count{tenant="light"}'] == 1
    assert waits['sandq_tenant_wait_seconds_count{tenant="heavy"}'] >= 30
    assert {len(fleet.replies(job_id)) for job_id in fleet.jobs} == {1}


@pytest.mark.slow
def test_two_backlogs_take_turns_and_a_lone_one_gets_every_slot(fleet):
    worker = fleet.start(slots=2, SANDQ_WORKER_SPARE_SLOTS=0)
    first = fleet.occupy(worker, "heavy-0", fields=HEAVY)
    second = fleet.occupy(worker, "heavy-1", fields=HEAVY)
    for number in range(2, 4):
        fleet.send(f"heavy-{number}", HELD, HEAVY)
    for number in range(6):
        fleet.send(f"light-{number}", fields=LIGHT)
    wait_until(lambda: fleet.client.overflow() >= 7, PATIENCE, "both backlogs to overflow")

    fleet.release(first)

    for number in range(6):
        fleet.await_reply(f"light-{number}")
    fleet.await_gate(worker, "heavy-2")
    fleet.release(second)
    fleet.await_gate(worker, "heavy-3")
    fleet.finish()


@pytest.mark.slow
def test_duplicates_hold_up_only_their_own_tenant(fleet):
    worker = fleet.start(slots=2, SANDQ_WORKER_MAX_WAITING=2, SANDQ_WORKER_LOOKAHEAD=4)
    container = fleet.occupy(worker, "job", fields=HEAVY)
    for _ in range(20):
        fleet.send("job", HELD, HEAVY)

    fleet.send("passes", fields=LIGHT)

    fleet.await_reply("passes")
    fleet.release(container)
    fleet.await_reply("job", count=21)
    fleet.finish()


@pytest.mark.slow
def test_a_moved_job_keeps_its_properties_and_still_expires(fleet, deployment):
    fleet.start_busy()
    kept = {
        "reply_to": fleet.client.reply_queue,
        "correlation_id": "correlation",
        "message_id": "message",
        "content_type": "text/json",
        "content_encoding": "identity",
        "type": "kind",
        "app_id": "application",
        "priority": 7,
        "timestamp": 1234567890,
    }
    copy_to = {"CC": [f"{deployment.prefix}.results"]}

    fleet.client.send(b"kept", expiration="600000", headers=copy_to, **kept)

    moved = wait_until(lambda: next(filter(None, map(fleet.client.get, OVERFLOW_QUEUES)), None))
    assert moved.body == b"kept"
    assert {name: getattr(moved.properties, name) for name in kept} == kept
    assert 0 < int(moved.properties.expiration) < 600000
    assert fleet.client.depth("results") == 1
    fleet.client.send(b"expires", expiration="1000")
    assert wait_until(lambda: fleet.client.get("dead"), PATIENCE).body == b"expires"
    fleet.finish()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("marker", "replies"), [(b"sandq-sender", 1), (BASIC_ACK, 2)], ids=["publish", "ack"]
)
def test_a_worker_killed_during_a_move_loses_no_job_and_none_runs_twice(
    fleet, deployment, marker, replies
):
    broker = deployment.forward(deployment.services.amqp_url)
    victim = fleet.start_busy(SANDQ_AMQP_URL=broker.url)
    broker.stall_at(marker)
    fleet.send("job")
    broker.await_stall()

    victim.kill()
    broker.cut()

    heir = fleet.start(slots=2)
    assert fleet.await_reply("job", replies)["worker"] == name_of(heir)
    fleet.finish()
    assert fleet.attempts("job") == ["ok"]
    assert [each.get("duplicate", False) for each in fleet.replies("job")].count(False) == 1


def test_the_verified_tenant_is_kept_and_cannot_be_forged(fleet, deployment, services):
    with broker_users(services, "ann", "bob") as (ann, bob):
        worker = fleet.start(config="access = { require_user_id = true; };")
        with (
            closing(Client(ann.url, deployment.prefix)) as anns,
            closing(Client(bob.url, deployment.prefix)) as bobs,
        ):
            job = {"language": "bash", "code": "echo ran"}
            anns.send(job | {"id": "held", "code": HELD, "args": ["held"]}, user_id=ann.name)
            container = fleet.await_gate(worker, "held")
            own = anns.send(job | {"id": "own"}, user_id=ann.name)
            named = anns.send(job | {"tenant": bob.name}, user_id=ann.name)
            await_overflow(fleet, 2)
            forged = [
                bobs.send(job, queue, user_id=user_id, headers={"sandq-sender": ann.name})
                for queue in ("jobs", OVERFLOW_QUEUES[0])
                for user_id in (bob.name, None)
            ]

            fleet.release(container)

            assert anns.receive(own)["stdout"] == "ran\n"
            refused = [anns.receive(named), *bobs.collect(forged)]
    assert {each["error"]["code"] for each in refused} == {"tenant_not_permitted"}
    ran = deployment.sql("SELECT id, tenant FROM code_executions WHERE status = 'ok' ORDER BY run")
    assert ran == [("held", ann.name), ("own", ann.name)]


@pytest.mark.slow
def test_a_drain_hands_on_a_turn_that_it_has_not_started(fleet):
    owner = fleet.start(SANDQ_WORKER_SPARE_SLOTS=0, SANDQ_WORKER_LOOKAHEAD=0)
    session = Session(fleet.client, **LIGHT).open("bash")
    container = fleet.occupy(owner, "owners")
    leaver = fleet.start(SANDQ_WORKER_SPARE_SLOTS=0, SANDQ_WORKER_DRAIN_TIMEOUT_S=PATIENCE)
    leavers = fleet.occupy(leaver, "leavers")
    turn = session.send(code="echo ran")
    wait_until(lambda: metrics(leaver)["sandq_deliveries_held"] == 2 or fleet.client.overflow())

    leaver.signal(signal.SIGTERM)

    await_overflow(fleet, 1)
    fleet.release(container)
    assert ok(fleet.client.receive(turn))["stdout"] == "ran\n"
    session.close()
    fleet.release(leavers)
    leaver.wait()
    fleet.finish()


def test_a_deleted_overflow_queue_is_declared_again(fleet, deployment):
    worker = fleet.start()
    name = f"{deployment.prefix}.{OVERFLOW_QUEUES[0]}"

    fleet.client.with_channel(lambda channel: channel.queue_delete(name))

    worker.wait_for_log("consuming jobs", count=2)
    assert fleet.client.overflow() == 0
