"""An id is an idempotency key within its tenant."""

import uuid

import pytest


@pytest.fixture
def job():
    """A job whose output differs with each run."""
    code = "cat /proc/sys/kernel/random/uuid | tee made"
    return {"id": str(uuid.uuid4()), "language": "bash", "code": code, "env": {"A": "1", "B": "2"}}


def audited(sandq, job: dict) -> list[str]:
    rows = sandq.sql("SELECT status FROM code_executions WHERE id = %s ORDER BY run", [job["id"]])
    return [row.status for row in rows]


def test_the_same_job_gets_the_stored_result(sandq, job):
    first = sandq.call(job)
    assert "duplicate" not in first
    assert sandq.call(job) == first | {"duplicate": True}
    assert audited(sandq, job) == ["ok"]


def test_spelling_context_and_deadline_do_not_make_another_job(sandq, job):
    first = sandq.call(job)
    respelt = dict(reversed(job.items())) | {"language": "SH", "env": {"B": "2", "A": "1"}}
    again = respelt | {"context": {"try": 2}, "deadline": "2001-01-01T00:00:00Z", "stdin": None}
    assert sandq.call(again) == first | {"duplicate": True}


def test_the_message_id_serves_as_well(sandq, job):
    job_id = job.pop("id")
    first = sandq.call(job, message_id=job_id)
    assert sandq.call(job | {"id": job_id}) == first | {"duplicate": True}


def test_copies_sent_together_run_once(sandq, job):
    job["code"] += "; sleep 0.3"
    client = sandq.client()
    results = client.collect([client.send(job) for _ in range(6)])
    assert len({result["stdout"] for result in results}) == 1
    assert sum(result.get("duplicate", False) for result in results) == 5
    assert audited(sandq, job) == ["ok"]


@pytest.mark.parametrize("change", [{"code": ""}, {"stdin": "a"}, {"limits": {"timeout_ms": 9999}}])
def test_another_job_under_the_id_is_refused_and_the_first_stands(sandq, job, change):
    first = sandq.call(job)
    refused = sandq.call(job | change)
    assert (refused["status"], refused["error"]["code"]) == ("invalid", "id_conflict")
    assert job["id"] in refused["error"]["message"]
    assert sandq.call(job) == first | {"duplicate": True}
    assert audited(sandq, job) == ["ok", "invalid"]


def test_each_tenant_has_its_own_ids(sandq, job):
    first, other = sandq.call(job), sandq.call(job | {"tenant": "acme"})
    assert other["status"] == "ok"
    assert other["stdout"] != first["stdout"]


@pytest.mark.parametrize(
    ("change", "status"),
    [({"code": "exit 1"}, "error"), ({"code": "sleep 9", "limits": {"timeout_ms": 1}}, "timeout")],
)
def test_a_failed_run_is_final(sandq, job, change, status):
    first = sandq.call(job | change)
    assert first["status"] == status
    assert sandq.call(job | change) == first | {"duplicate": True}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"args": 1}, "invalid"),
        ({"image": "sandq.local/node"}, "rejected"),
        ({"deadline": "2001-01-01T00:00:00Z"}, "expired"),
    ],
)
def test_a_job_that_never_ran_leaves_its_id_free(sandq, job, change, status):
    assert sandq.call(job | change)["status"] == status
    assert "duplicate" not in sandq.call(job)
    assert audited(sandq, job) == [status, "ok"]
