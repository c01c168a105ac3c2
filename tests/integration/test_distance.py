"""A worker that overlaps its waits for a distant database still runs and records each job once."""

import time

import pytest

from harness.fleet import Fleet, await_metric
from harness.forwarder import Forwarder

REFUSE_ONE_CLAIM = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
    CREATE TRIGGER refuse BEFORE INSERT ON code_executions FOR EACH ROW
        WHEN (NEW.id = 'refused' AND NEW.status = 'running') EXECUTE FUNCTION refuse()"""


class DistantForwarder(Forwarder):
    def _hold_if_marked(self, data: bytes) -> None:
        time.sleep(0.02)
        super()._hold_if_marked(data)


@pytest.mark.slow
def test_jobs_that_are_claimed_ahead_run_once_and_within_the_slots(deployment):
    fleet = Fleet(deployment)
    database = deployment.forward(deployment.database_url, DistantForwarder)
    fleet.start(SANDQ_DATABASE_URL=database.url)

    for number in range(40):
        fleet.send(f"job-{number}", "echo $EPOCHREALTIME; sleep 0.01; echo $EPOCHREALTIME")

    results = [fleet.await_reply(job_id) for job_id in fleet.jobs]
    fleet.finish()
    spans = sorted([*map(float, result["stdout"].split())] for result in results)
    times = [moment for span in spans for moment in span]
    assert times == sorted(times)
    assert {len(fleet.replies(job_id)) for job_id in fleet.jobs} == {1}


def test_statements_that_are_sent_together_fail_alone(deployment):
    fleet = Fleet(deployment)
    worker = fleet.start(slots=4, SANDQ_DATABASE_CONNECTIONS=1)
    fleet.send("prepares")
    fleet.await_reply("prepares")
    deployment.sql(REFUSE_ONE_CLAIM)

    with fleet.holding("LOCK TABLE code_executions IN EXCLUSIVE MODE"):
        for count, job_id in enumerate(("blocks", "before", "refused", "after"), start=1):
            fleet.send(job_id)
            await_metric(worker, "sandq_slots_busy", count)

    assert fleet.await_reply("refused")["error"]["code"] == "audit_failed"
    fleet.finish(refused="system_error")
