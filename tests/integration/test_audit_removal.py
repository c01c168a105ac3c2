"""Taking things out of the audit: erase, prune and retention."""

import pytest

from audited import add_run, ids, json_lines, started, tables_holding, unique
from harness import wait_until


@pytest.fixture
def empty(deployment):
    assert deployment.cli("migrate").returncode == 0
    return deployment


def erase(deployment, *flags) -> int:
    return json_lines(deployment, "audit", "erase", *flags)[0]["erased"]


def statuses(deployment, id: str) -> list[str]:
    rows = deployment.sql("SELECT status FROM code_executions WHERE id = %s ORDER BY run", [id])
    return [row.status for row in rows]


def private_job(secret: str, user: str, then: str = "") -> dict:
    return {
        "id": unique(),
        "language": "bash",
        "code": f"echo {secret}; echo {secret} >&2; touch {secret}; {then}",
        "env": {"TOKEN": secret},
        "context": {"user_id": user, "email": secret},
    }


def test_erasing_a_user_leaves_the_facts_and_none_of_the_content(sandq):
    secret, other_secret, user = unique("secret"), unique("secret"), unique("user")
    job = private_job(secret, user)
    sandq.call(job)
    assert sandq.call(private_job(secret, user) | {secret: 1})["status"] == "invalid"
    sandq.call(private_job(other_secret, unique("user")))
    json_lines(sandq, "replay", "--id", job["id"])
    before = json_lines(sandq, "audit", "export", "--user", user)
    sandq.sql("ANALYZE code_executions")

    assert erase(sandq, "--user", user, "--dry-run") == 3
    assert tables_holding(sandq, secret) == ["code_executions"]
    assert erase(sandq, "--user", user) == 3

    assert tables_holding(sandq, secret) == []
    assert tables_holding(sandq, other_secret) == ["code_executions"]
    gone = dict.fromkeys(["job", "result", "code_preview", "stdout_preview", "stderr_preview"])
    for was, now in zip(before, json_lines(sandq, "audit", "export", "--user", user), strict=True):
        assert now["erased_at"] and now == was | gone | {"erased_at": now["erased_at"]}
    assert "(erased)" in sandq.cli("audit", "list", "--user", user).stdout
    assert erase(sandq, "--user", user) == 0


def test_erasing_a_run_reaches_its_replays_and_theirs(sandq):
    secret = unique("secret")
    job = private_job(secret, unique("user"))
    sandq.call(job)
    [first] = json_lines(sandq, "replay", "--id", job["id"])
    json_lines(sandq, "replay", "--id", first["replay_id"])

    assert erase(sandq, "--run", first["run"]) == 3

    assert tables_holding(sandq, secret) == []
    [verdict] = json_lines(sandq, "replay", "--id", job["id"], exit_code=2)
    assert (verdict["verdict"], verdict["reason"]) == ("skipped", "erased")


def test_an_erased_job_sent_again_neither_runs_nor_comes_back(sandq):
    secret = unique("secret")
    job = private_job(secret, unique("user"))
    sandq.call(job)
    erase(sandq, "--id", job["id"])

    again = sandq.call(job)

    assert (again["status"], again["error"]["code"]) == ("invalid", "result_erased")
    assert statuses(sandq, job["id"]) == ["ok", "invalid"]
    assert tables_holding(sandq, secret) == []


def test_a_replay_that_was_queued_before_the_erasure_does_not_run(deployment):
    secret = unique("secret")
    job = private_job(secret, "ada")
    worker = deployment.start_worker()
    deployment.call(job)
    worker.stop()
    with started(deployment, "replay", "--json") as replay:
        client = deployment.client()
        wait_until(lambda: client.depth("jobs.bulk") == 1, what="the replay's job")
        assert erase(deployment, "--user", "ada") == 1
        deployment.start_worker()
        assert b'"reason":"erased"' in replay.communicate(timeout=90)[0]

    assert [run["status"] for run in json_lines(deployment, "audit", "list")] == ["cancelled", "ok"]
    assert tables_holding(deployment, secret) == []


def test_a_job_erased_while_it_runs_stays_erased_in_its_next_attempt(deployment):
    secret = unique("secret")
    job = private_job(secret, "ada", then="sleep 1000")
    first, client = deployment.start_worker(), deployment.client()
    sent = client.send(job)
    wait_until(lambda: statuses(deployment, job["id"]) == ["running"])
    assert erase(deployment, "--user", "ada") == 1

    first.kill()
    deployment.start_worker()
    wait_until(lambda: statuses(deployment, job["id"]) == ["abandoned", "running"], timeout=90)
    client.broadcast({"op": "cancel", "id": job["id"]})

    assert client.receive(sent)["status"] == "cancelled"
    assert tables_holding(deployment, secret) == []


def test_erase_follows_attempts_and_sessions_but_not_strangers(empty):
    content = {"job": b"{}", "code_hash": "h"}
    add_run(empty, "a", status="abandoned", **content)
    chosen = add_run(empty, "a", **content)
    add_run(empty, "a", status="invalid", user_id="another", **content)
    add_run(empty, "a", tenant="acme", replay_of=chosen, **content)
    opening = add_run(empty, "open", user_id="ada", **content)
    add_run(empty, "turn", session_run=opening, **content)

    assert erase(empty, "--run", chosen) == 2
    assert erase(empty, "--user", "ada") == 2

    kept = empty.sql(
        "SELECT tenant, status FROM code_executions WHERE job IS NOT NULL ORDER BY run"
    )
    assert kept == [("default", "invalid"), ("acme", "ok")]


def test_nothing_is_removed_on_a_vague_command(empty):
    for tenant in ("default", "acme"):
        add_run(empty, "a", "1 day", tenant=tenant, user_id="ada", job=b"{}")
    for args, complaint in [
        (["erase"], "--user"),
        (["erase", "--since", "1w"], "--user"),
        (["erase", "--user", ""], "empty"),
        (["erase", "--user", "ada", "bob"], "unexpected"),
        (["erase", "--user", "ada"], "several tenants"),
        (["erase", "--tenant", "acme", "--limit", "1"], "unknown flag"),
        (["prune"], "--until"),
        (["prune", "--user", "ada"], "--until"),
    ]:
        done = empty.cli("audit", *args)
        assert done.returncode == 2 and complaint in done.stderr, args
    assert empty.sql("SELECT count(job) FROM code_executions") == [(2,)]
    assert erase(empty, "--user", "ada", "--tenant", "acme") == 1


def test_erase_and_prune_go_on_past_one_batch(empty):
    empty.sql("""
        INSERT INTO code_executions (
            tenant, id, status, holds_id, worker, user_id, job, finished_at)
        SELECT 'default', n, 'ok', true, 'w', n % 2, '{}', now() FROM generate_series(1, 4100) AS n
    """)
    assert erase(empty, "--user", "1") == 2050
    assert (
        empty.cli("audit", "prune", "--until", "now", "--user", "1").stdout
        == "Deleted 2050 runs.\n"
    )
    assert empty.sql("SELECT count(*) AS runs, count(job) FROM code_executions") == [(2050, 2050)]


def test_prune_deletes_only_old_runs_that_have_ended(empty):
    add_run(empty, "ancient", "100 days")
    add_run(empty, "stuck", "99 days", status="running")
    add_run(empty, "old", "10 days")
    add_run(empty, "new", "1 day")

    counted = json_lines(empty, "audit", "prune", "--until", "7d", "--dry-run")
    assert counted == [{"deleted": 2, "dry_run": True}]
    by_setting = empty.cli("audit", "prune", env={"SANDQ_AUDIT_RETENTION_DAYS": 30})
    assert by_setting.stdout == "Deleted 1 run.\n"
    assert ids(empty, "list") == ["new", "old", "stuck"]
    json_lines(empty, "audit", "prune", "--until", "7d")
    assert ids(empty, "list") == ["new", "stuck"]


def test_a_pruned_id_is_free_again(sandq):
    id = unique()
    first = sandq.run("bash", "date +%N", id=id)
    json_lines(sandq, "audit", "prune", "--id", id, "--until", "2999-01-01")
    second = sandq.run("bash", "date +%N", id=id)
    assert not second.get("duplicate") and second["stdout"] != first["stdout"]


def test_workers_apply_the_retention_setting(empty):
    empty.sql("""
        INSERT INTO code_executions (tenant, id, status, holds_id, worker, started_at, finished_at)
        SELECT 'default', n, 'ok', true, 'w', now() - interval '31 days', now()
        FROM generate_series(1, 5001) AS n
    """)
    add_run(empty, "recent", "29 days")

    empty.start_worker(config="audit = { retention_days = 30; };")

    wait_until(lambda: empty.sql("SELECT count(*) FROM code_executions")[0][0] <= 1)
    assert ids(empty, "list") == ["recent"]
