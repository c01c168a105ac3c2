"""/metrics, /healthz and the log."""

import json
import re
from urllib.parse import urlsplit

import pytest

from harness import engine_address
from harness.fleet import Fleet, await_metric, await_state, fetch, health, metrics, name_of
from harness.paths import ROOT

STAGES = ("wait", "decode", "claim", "lease", "run", "record", "reply")


@pytest.fixture
def fleet(deployment):
    return Fleet(deployment)


def test_metrics_count_what_happened(fleet):
    worker = fleet.start(slots=2)
    for job_id, code, count in [("a", "true", 1), ("b", "false", 1), ("a", "true", 2)]:
        fleet.send(job_id, code)
        fleet.await_reply(job_id, count)
    await_metric(worker, "sandq_deliveries_held", 0)

    seen = metrics(worker)

    jobs = {name: n for name, n in seen.items() if name.startswith("sandq_jobs_total") and n}
    assert jobs == {'sandq_jobs_total{status="ok"}': 1, 'sandq_jobs_total{status="error"}': 1}
    assert seen["sandq_duplicates_total"] == 1
    assert sum(seen[f'sandq_pool_leases_total{{result="{r}"}}'] for r in ("hit", "miss")) == 2
    counts = [seen[f'sandq_stage_seconds_count{{stage="{stage}"}}'] for stage in STAGES]
    assert counts == [3, 3, 3, 2, 2, 2, 3]
    assert seen['sandq_stage_seconds_bucket{stage="run",le="+Inf"}'] == 2
    assert seen['sandq_stage_seconds_sum{stage="run"}'] > 0
    assert (seen["sandq_slots"], seen["sandq_slots_busy"], seen["sandq_consuming"]) == (2, 0, 1)
    fleet.occupy(worker, "held")
    assert metrics(worker)["sandq_slots_busy"] == 1
    fleet.finish(b="error")


def test_each_metric_has_a_type_and_is_in_the_manual(fleet):
    text = fetch(fleet.start(), "/metrics")[1]
    manual = (ROOT / "docs/monitoring.md").read_text()

    typed = re.findall(r"^# TYPE (\w+) (?:counter|gauge|histogram)$", text, re.MULTILINE)
    sampled = re.findall(r"^(\w+?)(?:_bucket|_sum|_count)?(?:\{.*\})? \S+$", text, re.MULTILINE)

    assert sorted(typed) == sorted(set(sampled))
    assert [name for name in typed if f"`{name}" not in manual] == []


def test_health_follows_the_servers(fleet, deployment):
    urls = {
        "DOCKER_HOST": engine_address(),
        "SANDQ_DATABASE_URL": deployment.database_url,
        "SANDQ_AMQP_URL": deployment.services.amqp_url,
    }
    links = {name: deployment.forward(url) for name, url in urls.items()}
    worker = fleet.start(**{name: link.url for name, link in links.items()})
    well = {"docker": True, "database": True, "consuming": True}
    assert (
        health(worker) == {"state": "running", "worker": name_of(worker), "publishing": True} | well
    )

    states = ("paused", "paused", "disconnected")
    for link, state, field in zip(links.values(), states, well, strict=True):
        link.cut()
        await_state(worker, state)
        assert (fetch(worker, "/healthz")[0], health(worker)[field]) == (503, False)
        link.restore()
        await_state(worker, "running")
        assert fetch(worker, "/healthz")[0] == 200

    assert fetch(worker, "/other")[0] == 404
    assert fetch(worker, "/metrics", method="DELETE")[0] == 405


def test_a_port_that_is_taken_stops_the_start(deployment):
    taken = deployment.forward(deployment.database_url).port

    done = deployment.cli("worker", "--listen", f"127.0.0.1:{taken}")

    assert done.returncode == 1
    assert "worker.listen" in done.stderr


def test_json_logs_name_the_job_and_hold_nothing_secret(fleet, deployment):
    worker = fleet.start(SANDQ_LOG_FORMAT="json", SANDQ_LOG_LEVEL="debug")
    job_id = 'a "quoted" é \\ id'

    fleet.send(job_id, "echo private-code $KEY; cat", {"env": {"KEY": "private-env"}})
    fleet.send("odd", fields={"stdin": "private-input"}, reply_to=b'"\n\xff')
    fleet.finish()

    lines = [json.loads(line) for line in worker.log().splitlines()]
    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    assert {line["id"] for line in lines if "id" in line} == {job_id, "odd"}
    urls = (deployment.database_url, deployment.services.amqp_url)
    for secret in ("private-", *(urlsplit(url).password for url in urls)):
        assert secret not in worker.log()
