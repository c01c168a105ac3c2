"""Who may read the audit over HTTP; and replays, blobs, batches, stats and status."""

import hashlib
import json
from contextlib import closing
from datetime import UTC, datetime

import jsonschema
import pytest

from audited import add_run, diffs, json_lines, replay_one, rewrite, unique
from harness import Deployment
from harness.audit_api import Reader, keys_for
from harness.gateway import KEY, Gateway
from harness.waiting import wait_until

KEYS = """gateway = { keys = {
    school = { tenant = "school"; key = "school"; audit = true; };
    lab = { tenant = "lab"; key = "lab"; audit = true; };
    plain = { tenant = "school"; key = "plain"; };
    viewer = { tenant = "school"; key = "viewer"; audit = true; read_only = true; };
}; };"""
READS = ("/v1/runs", "/v1/runs/1", f"/v1/runs/1/blobs/{'a' * 64}", "/v1/batches/a")
READS += ("/v1/runs/1/comparison", "/v1/stats", "/v1/status")


@pytest.fixture(scope="module")
def audit(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("audit"))) as deployment:
        deployment.start_worker()
        yield deployment


@pytest.fixture(scope="module")
def gateway(audit):
    return Gateway(audit, config=KEYS, env={"SANDQ_AUDIT_KEY": "from-environment"})


@pytest.fixture
def school(gateway):
    return Reader(gateway, "school")


@pytest.fixture
def lab(gateway):
    return Reader(gateway, "lab")


def assert_is_documented(gateway: Gateway, path: str, body: dict, method: str = "get") -> None:
    document = gateway.get("/openapi.json").json
    answer = document["paths"][path][method]["responses"]["200"]
    schema = answer["content"]["application/json"]["schema"]
    jsonschema.Draft202012Validator(document | schema).validate(body)


@pytest.mark.parametrize(
    ("key", "tenant", "reads_audit", "runs_jobs"),
    [
        (KEY, "default", False, True),
        ("from-environment", "default", True, True),
        ("plain", "school", False, True),
        ("viewer", "school", True, False),
    ],
)
def test_a_key_has_the_rights_that_it_is_told(gateway, key, tenant, reads_audit, runs_jobs):
    reader = Reader(gateway, key)
    rights = reader.read("/v1/key")
    assert rights == {"tenant": tenant, "reads_audit": reads_audit, "runs_jobs": runs_jobs}
    assert_is_documented(gateway, "/v1/key", rights)
    assert [reader.get(path).status == 403 for path in READS] == [not reads_audit] * len(READS)
    assert (reader.replay(1 << 40).status == 404) == (reads_audit and runs_jobs)


def test_no_auth_does_not_open_the_audit(audit):
    with closing(Gateway(audit, "--no-auth")) as gateway:
        assert gateway.get("/v1/key", key=None).json["reads_audit"] is False
        for path in READS:
            assert gateway.get(path, key=None).refusal == (403, "audit_not_allowed")


@pytest.mark.parametrize(
    "route",
    [
        *("POST /v1/jobs", "GET /v1/jobs/a", "DELETE /v1/jobs/a", "POST /execute"),
        *("POST /v1/blobs", f"DELETE /v1/blobs/{'a' * 64}", "DELETE /v1/snapshots/a"),
        *("POST /run_code", "POST /run_jupyter", "POST /judge0/submissions"),
        *("POST /api/v2/execute", "GET /api/v2/connect", "POST /v2/sandboxes"),
        *("DELETE /sandboxes/a", "POST /mcp"),
    ],
)
def test_a_read_only_key_does_nothing_else_on_any_protocol(gateway, route):
    answer = gateway.call(*route.split(), key="viewer")
    assert answer.status == 403
    assert b"may only read the audit" in answer.body


@pytest.mark.parametrize(
    ("rows", "env", "cause"),
    [
        ('a = { tenant = "a"; key = "a"; read_only = true; };', {}, "audit = true"),
        ('a = { tenant = "default"; key = "k"; audit = true; };', {}, "other rights"),
        ("", {"SANDQ_AUDIT_KEY": "k"}, "other rights"),
    ],
)
def test_unclear_rights_stop_the_gateway(audit, rows, env, cause):
    config = f"gateway = {{ keys = {{ {rows} }}; }};"
    done = audit.cli(
        "gateway", "--listen", "127.0.0.1:0", config=config, env={"SANDQ_API_KEY": "k"} | env
    )
    assert done.returncode == 2
    assert cause in done.stderr


def test_another_tenants_runs_are_as_unknown_as_none(audit, school, lab):
    name = unique()
    context = {"user_id": name, "agent_id": name, "batch": name, "task": name}
    runs = [school.run_job(language="bash", code=":", context=context) for _ in range(2)]
    add_run(audit, name, tenant="school", session=name, session_run=runs[0])
    cursor = school.read("/v1/runs", limit=1)["next"]
    queries = [{key: name} for key in ("id", "user", "agent", "batch", "task", "session")]
    queries += [{"session_run": runs[0]}, {"tenant": "school"}, {"user": name, "status": "ok"}]
    for query in queries:
        assert school.runs(**query)
        assert lab.read("/v1/runs", **query) == {"runs": [], "next": None}
        assert lab.read("/v1/stats", **query)["total"]["runs"] == 0
    assert {run["tenant"] for run in lab.runs(cursor=cursor)} <= {"lab"}
    assert school.runs(tenant="lab") == []
    assert lab.get(f"/v1/runs/{runs[0]}").body == lab.get(f"/v1/runs/{1 << 40}").body
    assert lab.replay(runs[0]).body == lab.replay(1 << 40).body
    assert lab.get(f"/v1/batches/{name}").refusal == (404, "batch_not_found")


def test_a_runs_blob_is_an_attachment_for_its_tenant_alone(gateway, school, lab):
    content = b"<script>" + bytes(range(256)) * 5000
    blob = hashlib.sha256(content).hexdigest()
    for key in ("school", "lab"):
        assert gateway.post("/v1/blobs", content, key=key).status == 200
    run = school.run_job(language="bash", code=":", files=[{"path": "a", "blob": blob}])
    other = school.run_job(language="bash", code=":")
    assert gateway.call("DELETE", f"/v1/blobs/{blob}", key="school").status == 200

    answer = Reader(gateway, "viewer").get(f"/v1/runs/{run}/blobs/{blob}")
    assert answer.body == content
    assert answer.headers["Content-Disposition"].startswith("attachment;")
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert_is_documented(gateway, "/v1/runs/{run}", school.read(f"/v1/runs/{run}"))
    assert_is_documented(gateway, "/v1/runs", school.read("/v1/runs", content="true"))
    for reader, path in [(lab, f"{run}/blobs/{blob}"), (school, f"{other}/blobs/{blob}")]:
        assert reader.get(f"/v1/runs/{path}").refusal == (404, "blob_not_found")
    assert school.get(f"/v1/runs/{run}/blobs/a%00").refusal == (404, "blob_not_found")


def test_a_replay_is_audited_and_finds_what_the_command_finds(audit, gateway, school):
    id = unique()
    run = school.run_job(id=id, language="python", code="print(6 * 7)", stream=False)
    same = school.replay(run).json
    assert (same["same"], same["differences"], same["result"]["stdout"]) == (True, [], "42\n")
    assert school.read(f"/v1/runs/{same['run']}")["replay_of"] == run
    assert_is_documented(gateway, "/v1/runs/{run}/replay", same, "post")

    rewrite(audit, id, "result", stdout="41\n", exit_code=3)
    different = school.replay(run).json
    printed = diffs(replay_one(audit, id, exit_code=1))
    assert (different["same"], different["difference_count"]) == (False, 2)
    assert different["differences"] == [f"{field}\n{diff}" for field, diff in printed.items()]

    again = Reader(gateway, "viewer").read(f"/v1/runs/{different['run']}/comparison")
    assert again == {name: different[name] for name in ("same", "difference_count", "differences")}
    assert_is_documented(gateway, "/v1/runs/{run}/comparison", again)


def test_a_comparison_needs_two_results_of_the_tenant(audit, school, lab):
    def add(tenant="school", **row) -> int:
        return add_run(audit, unique(), tenant=tenant, **{"result": {"status": "ok"}} | row)

    def compare(reader: Reader, run: int):
        return reader.get(f"/v1/runs/{run}/comparison")

    original = add()
    step = add(session="s", session_run=1 << 40)
    replays = {
        "not_a_replay": original,
        "no_result": add(replay_of=original, status="running", result=None),
        "replay_failed": add(replay_of=original, result={"status": "cancelled"}),
        "session_step": add(replay_of=step),
    }
    for reason, run in replays.items():
        assert compare(school, run).refusal == (409, reason)
    own = add(replay_of=original)
    assert compare(school, own).json["same"]
    for run in (own, add("lab", replay_of=original)):
        assert compare(lab, run).refusal == (404, "run_not_found")


def test_what_cannot_be_replayed_is_refused_with_the_reason(audit, gateway, school):
    job = {"language": "bash", "code": ":"}
    ended = {"job": job, "result": {"status": "ok"}}
    rows = {
        "no_result": {"status": "running", "job": job},
        "erased": {"erased_at": "2030-01-01"},
        "side_effects": ended | {"job": job | {"secrets": ["token"]}},
        "session_step": ended | {"session": "s", "session_run": 1 << 40},
        "image_gone": ended | {"language": "bash", "image": f"sha256:{'0' * 64}"},
    }
    for reason, row in rows.items():
        run = add_run(audit, unique(), tenant="school", **row)
        answer = school.replay(run)
        assert answer.refusal == (409, reason)
        assert f"sandq replay --run {run}" in answer.json["error"]["message"]
    changed = gateway.post(f"/v1/runs/{run}/replay", {"limits": {}}, key="school")
    assert changed.refusal == (400, "invalid_request")
    assert school.get(f"/v1/runs/{run}/replay").refusal == (405, "method_not_allowed")


def test_a_replay_waits_on_no_thread_and_ends_with_its_client(audit):
    id = unique()
    job = {"language": "bash", "code": "sleep 60"}
    row = {"job": job, "result": {"status": "ok"}, "limits": json.dumps({"timeout_ms": 60000})}
    run = add_run(audit, id, **row)
    env = {"SANDQ_GATEWAY_AUDIT_CONNECTIONS": 1}
    with closing(Gateway(audit, config=keys_for("default"), env=env)) as gateway:
        reader = Reader(gateway, "default")

        def has_replay(status: str) -> bool:
            return run in [found["replay_of"] for found in reader.runs(status=status)]

        with closing(gateway.begin("POST", f"/v1/runs/{run}/replay", key="default")):
            wait_until(lambda: has_replay("running"), 60, "the replay to run")
        wait_until(lambda: has_replay("cancelled"), 30, "the replay to be cancelled")


def test_a_batch_has_the_figures_of_the_command(audit, gateway, school):
    batch = unique("a/b ")
    add = lambda id, task, **row: add_run(audit, id, tenant="school", batch=batch, task=task, **row)  # noqa: E731
    for n in range(10):
        verdict = "accepted" if n < 3 else "wrong_answer"
        first = add(f"{batch}{n}", f"t{9 + n % 2}", verdict=verdict, passed=n < 3, holds_id=True)
    add(f"{batch}0", "t9", status="abandoned")
    add(unique(), "t9", replay_of=first)
    add(unique(), "t9", status="system_error")
    add_run(audit, unique(), tenant="lab", batch=batch, task="t9")

    found = school.read(f"/v1/batches/{batch.replace(' ', '%20')}")
    *_, printed = json_lines(audit, "audit", "stats", "--batch", batch, "--tenant", "school")
    assert found == {
        **{"batch": batch, "runs": 11, "passed": 3, "failed": 7, "unscored": 1},
        "verdicts": {"wrong_answer": 7, "accepted": 3},
        "statuses": {"ok": 10, "system_error": 1},
        "pass_at": {"1": printed["pass@1"], "5": printed["pass@5"]},
        "tasks": [
            {"task": "t9", "samples": 5, "passed": 2, "failed": 3, "unscored": 1},
            {"task": "t10", "samples": 5, "passed": 1, "failed": 4, "unscored": 0},
        ],
        "truncated": False,
    }
    assert_is_documented(gateway, "/v1/batches/{batch}", found)
    assert school.get("/v1/batches/%ff%00").refusal == (404, "batch_not_found")


def test_of_very_many_tasks_the_lowest_are_given(audit, school):
    audit.sql(
        "INSERT INTO code_executions (tenant, id, status, holds_id, worker, batch, task, passed) "
        "SELECT 'school', 'many' || n, 'ok', true, 'w', 'many', n, n <> 1001 "
        "FROM generate_series(1, 1001) AS n"
    )
    found = school.read("/v1/batches/many")
    assert (found["runs"], len(found["tasks"]), found["truncated"]) == (1001, 1000, True)
    assert found["tasks"][0]["task"] == "1001"


def test_stats_have_a_bucket_for_each_stretch_of_time(audit, gateway, school):
    user = unique()
    rows = [
        (0, "ok", 10),
        (0, "error", 30),
        (0, "running", None),
        (2, "timeout", 50),
        (60, "ok", 1),
    ]
    for minute, status, wall_ms in rows:
        run = add_run(
            audit, unique(), tenant="school", user_id=user, status=status, wall_ms=wall_ms
        )
        moment = datetime(2020, 1, 1, minute // 60, minute % 60, tzinfo=UTC)
        audit.sql("UPDATE code_executions SET started_at = %s WHERE run = %s", [moment, run])
    found = school.read("/v1/stats", user=user, since="2020-01-01", until="2020-01-01T01:00:00Z")
    assert (found["bucket_s"], len(found["buckets"])) == (60, 60)
    assert found["total"] == {"runs": 4, "failed": 2, "wall_ms_p50": 30, "wall_ms_p95": 50}
    assert [tuple(bucket.values()) for bucket in found["buckets"][:3]] == [
        ("2020-01-01T00:00:00.000Z", 3, 1, 10, 30),
        ("2020-01-01T00:01:00.000Z", 0, 0, None, None),
        ("2020-01-01T00:02:00.000Z", 1, 1, 50, 50),
    ]
    assert_is_documented(gateway, "/v1/stats", found)
    assert school.read("/v1/stats", user=user)["total"]["runs"] == 0
    steps = unique()
    for op, wall_ms in (("session.open", 0), ("process.read", 0), ("run", 7)):
        add_run(audit, unique(), tenant="school", user_id=steps, op=op, wall_ms=wall_ms)
    total = school.read("/v1/stats", user=steps)["total"]
    assert (total["runs"], total["wall_ms_p50"]) == (3, 7)
    assert school.read("/v1/stats", since="1h", until="2h")["buckets"] == []
    ever = school.read("/v1/stats", user=user, since="0001-01-01", until="9999-12-31")
    assert len(ever["buckets"]) <= 100
    assert sum(bucket["runs"] for bucket in ever["buckets"]) == ever["total"]["runs"] == 5


def test_status_has_the_workers_and_the_queues(audit, gateway, school):
    found = school.read("/v1/status")
    [printed] = json_lines(audit, "status")
    assert list(found) == ["queues", "workers"]
    assert [w["name"] for w in found["workers"]] == [printed["workers"][0]["name"]]
    assert [queue["name"] for queue in found["queues"]] == list(printed["queues"])
    assert found["queues"][0]["consumers"] == printed["queues"]["jobs"]["consumers"] > 0
    assert_is_documented(gateway, "/v1/status", found)
