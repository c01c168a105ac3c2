"""Steps that one worker takes from the queue and another serves, while nothing fails."""

import json
import random
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from harness import Deployment, wait_until
from harness.fleet import PATIENCE, Fleet, await_metric, dropped, metrics, name_of
from harness.processes import Process
from harness.registry import unique
from harness.sessions import (
    Session,
    attempts,
    deafened,
    ok,
    pieces,
    refusal,
    start_owner,
    start_worker,
)


@pytest.fixture(scope="module")
def pair(_services, tmp_path_factory):
    """The second worker gets every step, and has no room for a session."""
    with closing(Deployment(_services, tmp_path_factory.mktemp("pair"))) as deployment:
        owner = start_owner(deployment)
        with deafened(deployment, owner):
            start_worker(deployment, SANDQ_SESSIONS_MAX_SESSIONS=0)
            yield deployment


@pytest.fixture
def session(pair):
    with closing(Session(pair.client(), tenant="team").open()) as opened:
        yield opened


def test_a_full_worker_passes_on_the_open_and_then_each_turn(pair, session):
    owner, forwarder = pair.workers
    session.value("n = 0")

    results = [ok(session.run("n += 1; n")) for _ in range(20)]

    assert [result["value"] for result in results] == [str(n) for n in range(1, 21)]
    assert {result["worker"] for result in results} == {session.worker} == {name_of(owner)}
    query = "SELECT tenant, id FROM code_executions WHERE session = %s ORDER BY run OFFSET 2"
    assert pair.sql(query, [session.name]) == [("team", result["id"]) for result in results]
    await_metric(forwarder, "sandq_deliveries_held", 0)
    assert pair.containers(name_of(forwarder)) == []


def test_side_steps_pass_a_turn_through_the_other_worker(pair, session):
    process = Process(session, "read line; echo $line; read; touch /tmp/go")
    read = process.send("read", wait_ms=600_000)
    turns = [session.begin(), session.send(code="n")]

    process.write(b"beside\n")

    assert session.client.receive(read)["stdout"] == "beside\n"
    ok(session.step("list"))
    process.write(b"\n")
    assert [turn["value"] for turn in session.client.collect(turns)] == ["1", "1"]


def test_a_close_is_answered_by_the_owner_alone(pair):
    for _ in range(3):
        closed = Session(pair.client()).open("bash").step("close")

        assert "duplicate" not in ok(closed)
        assert attempts(pair, closed["id"]) == ["ok"]


def test_a_long_turn_streams_and_is_cancelled_through_the_other_worker(pair, session):
    _, forwarder = pair.workers
    job_id = unique("turn")
    sent = session.begin(id=job_id)
    assert metrics(forwarder)["sandq_deliveries_held"] == 1

    session.client.broadcast({"op": "cancel", "id": job_id, "tenant": "team"})

    result = session.client.receive(sent)
    assert (result["status"], result["stdout"]) == ("cancelled", "started\n")
    assert pieces(session.client, sent)[0] == {
        "id": job_id,
        "seq": 0,
        "stream": "stdout",
        "text": "started\n",
    }
    assert session.value("n") == "1"


def test_a_step_that_is_passed_on_again_is_still_served_once(pair, session):
    sent = session.begin("print('started'); import time; time.sleep(6)")

    refused = session.run("1", language="javascript")

    assert "duplicate" not in ok(session.client.receive(sent))
    await_metric(pair.workers[0], "sandq_deliveries_held", 1)
    assert attempts(pair, refused["id"]) == ["invalid"]


def test_a_copy_that_the_broker_refuses_is_not_counted_as_an_alert(pair, session):
    owner, forwarder = pair.workers

    def bind_a_full_queue(channel) -> str:
        bounds = {"x-max-length": 0, "x-overflow": "reject-publish"}
        queue = channel.queue_declare("", exclusive=True, arguments=bounds).method.queue
        channel.queue_bind(queue, f"{pair.prefix}.workers", name_of(owner))
        return queue

    full = session.client.with_channel(bind_a_full_queue)
    try:
        assert session.value("1") == "1"
        forwarder.wait_for_log("the broker refused it")
    finally:
        session.client.with_channel(lambda channel: channel.queue_delete(full))

    assert dropped(forwarder, "exchange_alert") == 0


def test_a_large_file_passes_both_ways(session):
    data = random.Random(2).randbytes(11 << 20)

    ok(session.write("big", data))

    assert session.read("big") == data


def test_a_step_with_no_reply_address_is_answered_in_the_results_queue(session):
    session.client.send({"session": session.name, "tenant": "team", "code": "7"}, reply_to=None)

    message = wait_until(lambda: session.client.get("results"), PATIENCE)

    assert json.loads(message.body)["value"] == "7"


def test_the_verified_tenant_passes_with_the_step(deployment):
    user = urlsplit(deployment.services.amqp_url).username
    config = f"""access = {{ require_user_id = true; }};
        tenants = {{ own = {{ id = "{user}"; max_sessions = 1; }}; }};"""
    owner = start_owner(deployment, config)
    with deafened(deployment, owner, user_id=user):
        start_worker(deployment, config, SANDQ_SESSIONS_MAX_SESSIONS=0)
        opening = {"op": "session.open", "session": "s", "language": "bash"}
        turn = {"session": "s", "code": ":"}

        ok(deployment.call(opening, user_id=user))

        ok(deployment.call(turn, user_id=user))
        assert refusal(deployment.call(turn)) == ("rejected", "tenant_not_permitted")
        second = deployment.call(opening | {"session": "t"}, user_id=user)
        assert refusal(second) == ("rejected", "too_many_sessions")
        assert deployment.sql("SELECT tenant, worker FROM sessions") == [(user, name_of(owner))]


def test_a_bulk_step_takes_no_reserved_slot_of_the_owner(deployment):
    fleet = Fleet(deployment)
    owner = fleet.start(2, SANDQ_SESSIONS_DRAIN_GRACE_S=0)
    session = Session(fleet.client).open("bash")
    container = fleet.occupy(owner, "bulk", queue="jobs.bulk")
    start_worker(deployment)

    sent = fleet.client.send({"session": session.name, "code": "echo $last"}, queue="jobs.bulk")

    await_metric(owner, "sandq_deliveries_held", 2)
    session.bash("last=ordinary")
    fleet.release(container)
    assert fleet.client.receive(sent)["stdout"] == "ordinary\n"
