"""`sandq cancel`."""

import json
import uuid

import pytest

from harness import wait_until

ENDLESS = {"language": "bash", "code": "sleep 600", "limits": {"timeout_ms": 600_000}}


def start_endless_job(deployment, **fields):
    client, job = deployment.client(), ENDLESS | {"id": uuid.uuid4().hex} | fields
    sent = client.send(job)
    query = "SELECT id FROM code_executions WHERE id = %s AND status = 'running'"
    wait_until(lambda: deployment.sql(query, (job["id"],)), 90)
    return job["id"], lambda: client.receive(sent)


def test_stops_a_running_job(sandq):
    name, receive = start_endless_job(sandq)
    done = sandq.cli("cancel", name)
    assert (done.returncode, done.stderr) == (0, "")
    assert "it is running" in done.stdout
    assert receive()["status"] == "cancelled"
    again = sandq.cli("cancel", name)
    assert (again.returncode, again.stdout) == (0, f"{name}: already cancelled\n")


def test_stops_a_running_job_without_the_broker(sandq):
    name, receive = start_endless_job(sandq)
    link = sandq.forward(sandq.services.amqp_url)
    link.cut()
    done = sandq.cli("cancel", name, env={"SANDQ_AMQP_URL": link.url})
    assert done.returncode == 0
    assert "workers will find the cancellation in the database" in done.stderr
    assert receive()["status"] == "cancelled"


def test_tells_the_workers(sandq):
    def listen(channel):
        queue = channel.queue_declare("", exclusive=True).method.queue
        channel.queue_bind(queue, f"{sandq.prefix}.control")
        return queue

    client, name = sandq.client(), uuid.uuid4().hex
    queue = client.with_channel(listen)
    sandq.cli("cancel", name)
    body = wait_until(lambda: client.with_channel(lambda c: c.basic_get(queue, True))[2])
    assert json.loads(body) == {"op": "cancel", "id": name, "tenant": "default"}


def test_a_queued_job_never_starts_though_no_worker_heard(deployment):
    deployment.start_worker().stop()
    client = deployment.client()
    job = {"language": "bash", "code": "echo ran"}
    sent = [client.send(job | {"id": name}) for name in "abc"]
    assert deployment.cli("cancel", "a", "c").returncode == 0
    assert deployment.cli("cancel", "b", "--tenant", "another").returncode == 0
    deployment.start_worker()
    outcomes = [(each["status"], each["stdout"]) for each in client.collect(sent)]
    assert outcomes == [("cancelled", ""), ("ok", "ran\n"), ("cancelled", "")]


def test_a_finished_job_keeps_its_result(sandq):
    name, unknown = uuid.uuid4().hex, uuid.uuid4().hex
    sandq.run("bash", "echo done", id=name)
    done = sandq.cli("cancel", "--json", name, unknown)
    assert done.returncode == 3
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        {"id": name, "cancelled": False, "state": "finished", "status": "ok"},
        {"id": unknown, "cancelled": True, "state": "not_started"},
    ]
    assert sandq.run("bash", "echo done", id=name)["status"] == "ok"


def test_an_id_stays_text(sandq):
    assert sandq.cli("cancel", "x'; --\x1b[2J").stdout.startswith("x'; --\\x1b[2J: cancelled")


def test_fails_without_the_database(sandq):
    link = sandq.forward(sandq.database_url)
    link.cut()
    done = sandq.cli("cancel", "a", env={"SANDQ_DATABASE_URL": link.url})
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot reach the database" in done.stderr


@pytest.mark.parametrize("args", [[], [""], ["fine", "x" * 256], ["fine", "--tenant", ""]])
def test_bad_arguments_cancel_nothing(sandq, args):
    assert sandq.cli("cancel", *args).returncode == 2
    assert sandq.sql("SELECT id FROM cancellations WHERE id = 'fine'") == []
