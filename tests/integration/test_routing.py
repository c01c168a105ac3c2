"""Where results go, cancelling through the control exchange, and the bulk queue."""

import base64
import json

import pytest

from harness import wait_until
from harness.fleet import HELD, PATIENCE, Fleet, await_metric, dropped, metrics

DIRECT = "amq.rabbitmq.reply-to"


@pytest.fixture
def fleet(deployment):
    """With a full worker: further jobs of the ordinary lane go to the next that starts."""
    fleet = Fleet(deployment)
    fleet.start_busy()
    return fleet


def test_a_client_that_left_gets_its_result_by_sending_the_id_again(fleet, deployment):
    worker = fleet.start()
    leaver = deployment.client()
    leaver.poll(0)
    container = fleet.occupy(worker, "job", reply_to=leaver.reply_queue)

    leaver.close()
    fleet.release(container)
    worker.wait_for_log("[job] dropped a reply")
    fleet.send("job", HELD)

    assert fleet.await_reply("job")["duplicate"] is True
    fleet.finish()
    assert fleet.attempts("job") == ["ok"]


def test_a_duplicate_waits_for_the_running_job_without_taking_a_slot(fleet):
    container = fleet.occupy(fleet.start(), "job")
    fleet.start()

    fleet.send("job", HELD)
    fleet.send("behind-it")
    fleet.await_reply("behind-it")
    assert fleet.replies("job") == []
    fleet.release(container)

    fleet.await_reply("job", count=2)
    fleet.finish()
    assert fleet.attempts("job") == ["ok"]


def test_without_reply_to_the_result_goes_to_the_results_queue(fleet):
    fleet.start()

    fleet.send("job", reply_to=None)

    message = wait_until(lambda: fleet.client.get("results"), PATIENCE)
    header = message.properties
    assert (header.correlation_id, header.type, header.user_id) == ("job", "result", "sandq")
    assert (header.content_type, header.delivery_mode) == ("application/json", 2)
    assert message.json()["status"] == "ok"
    fleet.finish()


def test_direct_reply_to(fleet, deployment):
    worker = fleet.start()
    client, bodies = deployment.client(), []
    client.with_channel(lambda c: c.basic_consume(DIRECT, lambda *a: bodies.append(a[3]), True))

    client.send({"language": "bash", "code": "echo direct"}, reply_to=DIRECT)

    wait_until(lambda: client.poll(0.2) or bodies, PATIENCE)
    assert json.loads(bodies[0])["stdout"] == "direct\n"
    await_metric(worker, "sandq_deliveries_held", 0)
    assert dropped(worker, "reply") == 0
    fleet.finish()


def test_no_reply_address_costs_another_job_its_result(fleet):
    worker = fleet.start(slots=3)
    junk = base64.b64encode(b"not a process").decode()
    addresses = [
        *(f"{DIRECT}.a.b", f"{DIRECT}.{junk}.{junk}", f"{DIRECT}.", f"{DIRECT}.a"),
        *("nowhere", "q" * 255, "line\nbreak \x1b[31m %s%n", b"\xff\xfe", "amq.direct"),
    ]

    for number, address in enumerate(addresses):
        fleet.send(f"odd-{number}", reply_to=address)
        fleet.send(f"plain-{number}")

    for number in range(len(addresses)):
        fleet.await_reply(f"plain-{number}")
    fleet.finish()
    assert all(fleet.attempts(job_id) == ["ok"] for job_id in fleet.jobs)
    assert "lost the" not in worker.log()
    assert all(len(fleet.replies(f"plain-{number}")) == 1 for number in range(len(addresses)))
    assert "\x1b" not in worker.log()


def test_a_reply_queue_that_is_full_holds_nothing_up(fleet):
    worker = fleet.start()
    bounds = {"x-max-length": 0, "x-overflow": "reject-publish"}
    full = fleet.client.with_channel(
        lambda c: c.queue_declare("", exclusive=True, arguments=bounds)
    )

    fleet.send("job", reply_to=full.method.queue)

    worker.wait_for_log("the broker refused it")
    fleet.finish()


def test_a_result_is_never_fed_back_into_the_queues(fleet, deployment):
    fleet.start()
    queues = ("jobs", "jobs.bulk", "dead", "results")

    for queue in queues:
        fleet.send(queue, reply_to=f"{deployment.prefix}.{queue}")

    fleet.finish(**dict.fromkeys(queues, "invalid"))
    assert [fleet.client.depth(queue) for queue in queues] == [0, 0, 0, len(queues)]
    assert len(deployment.sql("SELECT run FROM code_executions")) == len(fleet.jobs)


def test_cancel_stops_a_running_job_and_no_other(fleet):
    worker = fleet.start(slots=2)
    fleet.occupy(worker, "job")
    fleet.occupy(worker, "neighbour")

    for ignored in ({"op": "cancel"}, {"op": "explode", "id": "neighbour"}, []):
        fleet.client.broadcast(ignored)
    fleet.client.broadcast({"op": "cancel", "id": "neighbour", "tenant": "someone-else"})
    fleet.client.broadcast({"op": "cancel", "id": "job"})

    assert fleet.await_reply("job")["status"] == "cancelled"
    worker.wait_for_log("ignored a control message", count=3)
    fleet.finish(job="cancelled")


def test_cancel_keeps_a_queued_job_from_running(fleet, deployment):
    fleet.start_busy()
    fleet.send("job")

    fleet.client.broadcast({"op": "cancel", "id": "job"})

    wait_until(lambda: deployment.sql("SELECT id FROM cancellations"), PATIENCE)
    fleet.finish(job="cancelled")
    assert fleet.replies("job")[0]["exit_code"] is None


def test_bulk_jobs_leave_each_worker_its_reserved_slot(deployment):
    fleet = Fleet(deployment)
    workers = []
    for number in range(2):
        workers.append(fleet.start(slots=2))
        fleet.occupy(workers[-1], f"bulk-{number}", queue="jobs.bulk")
    for number in range(20):
        fleet.send(f"backlog-{number}", queue="jobs.bulk")

    for number in range(4):
        fleet.send(f"urgent-{number}")
        fleet.await_reply(f"urgent-{number}")

    assert fleet.client.depth("jobs.bulk") == 20
    assert [metrics(worker)["sandq_slots_busy"] for worker in workers] == [1, 1]
    fleet.finish()
