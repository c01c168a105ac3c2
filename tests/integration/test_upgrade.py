"""Upgrading from the last release, whose database has format 6."""

from contextlib import closing, contextmanager

import pytest

from audited import add_run, json_lines, replay_one, started
from harness import Deployment, wait_until
from harness.blobs import new_text, piece_of
from harness.fleet import PATIENCE, Fleet
from harness.paths import ROOT
from harness.release import build_release
from harness.sessions import WHOLE, Session, await_checkpoint, ok, refusal, state_of

RELEASED_FORMAT = 6
# Each run has about 1 KB, so the table is past the size up to which indexes are built at once.
ADD_MANY_RUNS = """
    INSERT INTO code_executions (tenant, id, status, holds_id, worker, finished_at, job, result)
    SELECT 'default', n, 'ok', true, 'w', now(), convert_to(repeat(md5(n::text), 30), 'UTF8'), '{}'
    FROM generate_series(1, 9000) AS n"""
FILE_AND_CONTENT = """
    SELECT pg_relation_filenode('code_executions'),
        md5(string_agg(concat_ws(' ', run, id, status, job, result), ' ' ORDER BY run))
    FROM code_executions"""
VALID_INDEXES = """
    SELECT indexrelid::regclass::text AS name FROM pg_index
    WHERE indrelid = 'code_executions'::regclass AND indisvalid ORDER BY name"""


def create_released_format(deployment) -> None:
    deployment.sql("CREATE TABLE sandq_migrations (version integer, applied_at timestamptz)")
    for version, script in enumerate(sorted((ROOT / "sql").iterdir())[:RELEASED_FORMAT], 1):
        deployment.sql(script.read_text())
        deployment.sql("INSERT INTO sandq_migrations VALUES (%s)", [version])


def test_a_large_audit_migrates_whole_while_workers_write(deployment, sandq):
    create_released_format(deployment)
    deployment.sql(ADD_MANY_RUNS)
    job = {"language": "bash", "code": "cat", "stdin": new_text(100_000)}
    add_run(deployment, "large", job=job, result={"stdout": "é"})
    before = deployment.sql(FILE_AND_CONTENT)
    fleet = Fleet(deployment)
    write = "SET lock_timeout = '30s'; UPDATE code_executions SET cpu_ms = 1 WHERE run = 1"

    # An index is not finished while an older snapshot is in use, and a reader keeps the table.
    with fleet.holding("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1"):
        with (
            fleet.holding("SELECT FROM code_executions LIMIT 1") as reader,
            started(deployment, "migrate") as migration,
        ):
            assert b"waits for a long reader" in migration.stderr.readline()
            deployment.sql(write)
            reader.close()
            fleet.await_blocked("CREATE INDEX CONCURRENTLY")
            deployment.sql(write)
        deployment.sql(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND starts_with(query, 'CREATE INDEX')"
        )

    assert deployment.cli("migrate").returncode == 0
    assert deployment.sql(VALID_INDEXES) == sandq.sql(VALID_INDEXES)
    assert deployment.sql(FILE_AND_CONTENT) == before
    [run] = json_lines(deployment, "audit", "export", "--id", "large")
    assert (run["job"], run["result"]) == (job, {"stdout": "é"})


@pytest.fixture(scope="module")
def released_binary(tmp_path_factory):
    return build_release(tmp_path_factory.mktemp("released"), "CFLAGS=-O0")


@pytest.fixture
def as_released(released_binary, monkeypatch):
    @contextmanager
    def use():
        with monkeypatch.context() as patch:
            patch.setenv("SANDQ_BIN", str(released_binary))
            yield

    return use


@pytest.mark.slow
def test_a_new_worker_joins_a_released_one_and_no_job_is_lost(deployment, as_released):
    with as_released():
        deployment.start_worker()
    client, shared = deployment.client(), {"language": "bash", "stdin": new_text(5000)}
    jobs = {str(n): shared | {"id": str(n), "code": f"echo {n}"} for n in range(300)}
    sent = [client.send(job) for job in list(jobs.values())[:200]]

    deployment.start_worker(env={"SANDQ_WORKER_LOOKAHEAD": 0})
    sent += [client.send(job) for job in list(jobs.values())[200:]]

    results = client.collect(sent)
    assert [result["stdout"] for result in results] == [f"{id}\n" for id in jobs]
    assert len({result["worker"] for result in results}) == 2
    runs = json_lines(deployment, "audit", "export")
    assert len(runs) == len(jobs) and {run["id"]: run["job"] for run in runs} == jobs


@pytest.mark.slow
def test_a_released_worker_stays_safe_beside_runs_of_the_new_format(deployment, as_released):
    with as_released():
        deployment.start_worker(env={"SANDQ_AUDIT_RETENTION_DAYS": 1})
    job = {"language": "bash", "code": "md5sum", "stdin": new_text(100_000)}
    by_old = deployment.call(job | {"id": "by-old"})

    # With queues of its own, so that it is known which worker gets each job.
    with closing(Deployment(deployment.services, deployment.folder / "new")) as new:
        new.folder.mkdir()
        new.database_url = deployment.database_url
        new.start_worker()
        blob = new.cli("blob", "put", input="data").stdout.strip()
        with_blob = {"language": "bash", "code": "cat", "stdin_blob": blob}
        by_new = new.call(job | {"id": "by-new"})
        assert new.call(job | {"id": "by-old"}) == by_old | {"duplicate": True}
        assert replay_one(new, "by-old")["verdict"] == "same"

        assert 'unknown field "version"' in replay_one(deployment, "by-new", exit_code=2)["message"]
        assert replay_one(deployment, "by-new", "--image", "sandq.local/bash")["verdict"] == "same"
        with as_released():
            assert "upgrade sandq" in deployment.cli("audit", "export").stderr
        assert deployment.call(job | {"id": "by-new"}) == by_new | {"duplicate": True}
        no_input = job | {"stdin": None}
        assert deployment.call(no_input | {"id": "by-new"})["error"]["code"] == "id_conflict"
        not_for_it = [
            no_input | {"cases": [{"expected_stdout": "1"}], "compare": {"mode": "tokens"}},
            no_input | {"limits": {"cpu_ms": 100}},
            no_input | {"files": [{"path": "data", "blob": blob}]},
            with_blob | {"id": "later"},
            piece_of(b"piece", 0, 5),
        ]
        assert {deployment.call(each)["status"] for each in not_for_it} == {"invalid"}
        assert new.call(with_blob | {"id": "later"})["stdout"] == "data"

        deployment.sql("UPDATE code_executions SET started_at = '2000-01-01'")
        left = "SELECT (SELECT count(*) FROM code_executions), array_agg(hash) FROM blobs"
        wait_until(lambda: deployment.sql(left) == [(0, [blob])], 2 * PATIENCE, "the retention")
        deployment.workers[0].stop()


@pytest.mark.slow
def test_a_released_worker_passes_paused_and_saved_sessions_to_a_new_one(deployment, as_released):
    with as_released():
        old = deployment.start_worker(env={"SANDQ_SESSIONS_DRAIN_GRACE_S": 0})
    client = deployment.client()
    its_own = Session(client).open("bash")
    settings = {"SANDQ_WORKER_LOOKAHEAD": 0}
    first = deployment.start_worker(env=settings)

    # The workers take turns, so a close after each miss could give the old one every open.
    def open_on_new_worker():
        session = Session(client).open("bash")
        return session if session.worker != its_own.worker else None

    paused, saved = (wait_until(open_on_new_worker, PATIENCE) for _ in range(2))
    for session in paused, saved:
        session.bash("n=0")
    wait_until(lambda: paused.step("pause")["status"] == "ok", PATIENCE)
    await_checkpoint(deployment, saved)

    # Only the old worker is left to notice the death, and to take these.
    first.kill()
    wait_until(lambda: state_of(deployment, saved) == "paused", PATIENCE)
    turn = saved.send(code="echo $((++n))", id="turn")
    opening = paused.send(op="session.open", language="python", id="other-settings")
    assert its_own.bash("echo here", id="here") == "here\n"
    deployment.start_worker(env=settings)

    result = ok(client.receive(turn))
    assert (result["stdout"], result["restored"]) == ("1\n", WHOLE)
    assert refusal(client.receive(opening)) == ("invalid", "session_conflict")
    for n in range(1, 7):
        assert paused.bash("echo $((++n))") == f"{n}\n"
        wait_until(lambda: paused.step("pause")["status"] == "ok", PATIENCE)
    assert deployment.sql("SELECT id FROM code_executions WHERE error_code = 'session_lost'") == []
    old.stop()


@pytest.mark.slow
def test_a_released_worker_refuses_new_fields_and_its_session_goes_on(deployment, as_released):
    with as_released():
        deployment.start_worker(env={"SANDQ_SESSIONS_DRAIN_GRACE_S": 0})
    session = Session(deployment.client()).open("bash")
    session.bash("n=1")
    steps = [
        ({"code": "n=2", "env": {"A": "1"}}, "env"),
        ({"code": "n=2", "interpreter": "bash"}, "interpreter"),
        ({"code": "1", "language": "python"}, "language"),
        ({"op": "interpreter.restart", "interpreter": "bash"}, "interpreter"),
        ({"op": "process.start", "process": "p", "command": ":", "reader": "a"}, "process"),
        ({"op": "session.open", "language": "bash", "home": "/home/user"}, "home"),
    ]

    def check_refusals():
        for fields, word in steps * 2:
            result = session.client.receive(session.send(**fields))
            assert result["status"] == "invalid" and word in result["error"]["message"], result
        assert session.bash("echo $n") == "1\n"

    check_refusals()
    # Some now reach it through a new worker.
    deployment.start_worker()
    check_refusals()
