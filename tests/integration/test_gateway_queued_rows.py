"""The rows in queued_jobs by which every gateway knows a job that is still queued."""

from contextlib import closing

from harness import ROOT, Deployment, wait_until
from harness.gateway import Answer, Gateway

HELLO = {"language": "bash", "code": "echo hello"}
QUEUE = "/v1/jobs?wait=false"


def test_any_gateway_knows_a_job_whose_client_left_or_did_not_wait(idle):
    first, second = Gateway(idle), Gateway(idle)
    hasty = Gateway(idle, env={"SANDQ_GATEWAY_WAIT_TIMEOUT_S": 1})
    first.begin("POST", "/v1/jobs", HELLO | {"id": "left"}).close()
    patient = first.begin("POST", "/v1/jobs?wait=true", HELLO | {"id": "waits"})
    for name in ("kept", "cancelled"):
        assert first.post(QUEUE, HELLO | {"id": name}).status == 202
        assert second.get(f"/v1/jobs/{name}").json == {"id": name, "status": "queued"}
    assert second.call("DELETE", "/v1/jobs/cancelled").json["cancel_requested"] is True
    late = hasty.post("/execute", HELLO)
    assert late.refusal == (504, "wait_timeout")
    for name in ("left", "waits", late.json["id"]):
        second.wait_for_status(name, "queued")
    patient.close()
    first.wait_for_metric("waiting", 0)
    first.stop()

    idle.start_worker()
    for name in ("left", "waits", "kept", late.json["id"]):
        assert second.wait_for_status(name, "ok")["stdout"] == "hello\n"
    assert second.wait_for_status("cancelled", "cancelled")["stdout"] == ""


def test_a_job_that_is_sent_again_is_queued_again_and_rows_are_pruned(deployment):
    worker = deployment.start_worker()
    gateway = Gateway(deployment)
    expired = HELLO | {"deadline": "2001-01-01T00:00:00Z"}
    for name in ("again", "done"):
        gateway.post(QUEUE, expired | {"id": name})
        gateway.wait_for_status(name, "expired")
    worker.stop()
    gateway.post(QUEUE, HELLO | {"id": "again"})
    assert gateway.get("/v1/jobs/again").json["status"] == "queued"

    deployment.sql("INSERT INTO queued_jobs VALUES ('default', 'old', now() - interval '15 days')")
    Gateway(deployment)
    wait_until(lambda: deployment.sql("SELECT id FROM queued_jobs") == [("again",)], 60)


def test_the_id_of_a_job_that_waits_is_refused_to_another_job(idle):
    first, second = Gateway(idle), Gateway(idle)
    assert first.post(QUEUE, HELLO | {"id": "a"}).status == 202

    rival = second.post(QUEUE, HELLO | {"id": "a", "code": "echo other"})

    assert rival.refusal == (409, "id_conflict")
    assert second.post(QUEUE, HELLO | {"id": "a"}).status == 202
    idle.start_worker()
    assert second.wait_for_status("a", "ok")["stdout"] == "hello\n"


def test_a_request_that_waits_neither_takes_nor_loses_a_queued_id(idle: Deployment) -> None:
    first, second = Gateway(idle), Gateway(idle)
    assert first.post(QUEUE, HELLO | {"id": "a"}).status == 202
    waiting = first.begin("POST", "/v1/jobs", HELLO | {"id": "b"})
    wait_until(lambda: idle.client().depth() == 2, 60, "both jobs to be queued")

    for name in ("a", "b"):
        for path in (QUEUE, "/v1/jobs", "/execute", "/run_code"):
            rival = second.post(path, HELLO | {"id": name, "code": "echo other"})
            assert rival.refusal == (409, "id_conflict")

    assert idle.client().depth() == 2
    idle.start_worker()
    assert Answer.read(waiting).json["stdout"] == "hello\n"


def test_a_job_whose_id_was_taken_over_amqp_never_gets_the_others_result(idle: Deployment) -> None:
    client = idle.client()
    rival = client.send(HELLO | {"id": "a", "code": "echo other"})
    gateway = Gateway(idle)
    assert gateway.post(QUEUE, HELLO | {"id": "a"}).status == 202
    assert gateway.post(QUEUE, HELLO | {"id": "b"}).status == 202

    idle.start_worker(env={"SANDQ_CONCURRENCY": 1})
    assert client.receive(rival)["stdout"] == "other\n"
    gateway.wait_for_status("b", "ok")
    Gateway(idle)
    wait_until(lambda: idle.sql("SELECT id FROM queued_jobs") == [("a",)], 60, "the pruning")

    assert gateway.get("/v1/jobs/a").refusal == (409, "id_conflict")


def test_a_sending_that_fails_takes_back_only_its_own_row(idle):
    broker = idle.forward(idle.services.amqp_url)
    gateway = Gateway(idle, env={"SANDQ_AMQP_URL": broker.url, "SANDQ_GATEWAY_BROKER_TIMEOUT_S": 2})
    assert Gateway(idle).post(QUEUE, HELLO | {"id": "kept"}).status == 202
    broker.freeze()

    for name in ("kept", "unsent"):
        assert gateway.post(QUEUE, HELLO | {"id": name}).refusal == (503, "broker_unavailable")

    wait_until(lambda: gateway.get("/v1/jobs/unsent").status == 404, 60)
    assert gateway.get("/v1/jobs/kept").json["status"] == "queued"


def test_a_row_that_an_outage_prevented_is_written_after_it(idle):
    database = idle.forward(idle.database_url)
    gateway = Gateway(idle, env={"SANDQ_DATABASE_URL": database.url})
    database.cut()
    with closing(gateway.begin("POST", "/v1/jobs", HELLO | {"id": "a"})):
        gateway.wait_for_log("cannot reach the database")

    database.restore()

    Gateway(idle).wait_for_status("a", "queued")
    gateway.wait_for_metric("waiting", 0)


def test_a_row_from_before_fingerprints_still_stands(deployment):
    deployment.sql("CREATE TABLE sandq_migrations (version integer, applied_at timestamptz)")
    for version, script in enumerate(sorted((ROOT / "sql").iterdir())[:5], 1):
        deployment.sql(script.read_text())
        deployment.sql("INSERT INTO sandq_migrations VALUES (%s)", [version])
    deployment.sql("INSERT INTO queued_jobs VALUES ('default', 'old', now())")
    deployment.start_worker().stop()
    gateway = Gateway(deployment)

    assert gateway.get("/v1/jobs/old").json["status"] == "queued"
    assert gateway.post(QUEUE, HELLO | {"id": "old"}).status == 202
