"""A session's life on one worker: opening, limits, interruptions, expiry and closing."""

import json
import re
import signal
from contextlib import closing

import pytest

from harness import ROOT, docker, wait_until
from harness.fleet import PATIENCE, await_metric
from harness.sessions import Session, attempts, ok, refusal, start_worker


@pytest.fixture(scope="module")
def client(sandq):
    return sandq.client()


@pytest.fixture
def session(client):
    """Not yet open."""
    with closing(Session(client)) as fresh:
        yield fresh


def test_the_documented_example(client):
    example = re.search("```json\n(.*?)```", (ROOT / "docs/sessions.md").read_text(), re.DOTALL)[1]

    results = [ok(client.call(line.encode())) for line in example.splitlines()]

    assert results[3]["value"] == "42"


def test_opening_again_is_harmless_with_the_same_settings_and_refused_with_others(session):
    settings = {"env": {"A": "1"}, "files": [{"path": "f", "content": "first"}]}
    session.open("python", **settings).value("x = 1; open('f', 'w').write('second')")

    session.open("PY", context={"user_id": "u"}, **settings)
    other = session.step("open", language="python")

    assert refusal(other) == ("invalid", "session_conflict")
    assert session.value("import os; x, os.environ['A'], open('f').read()") == "(1, '1', 'second')"


def test_a_closed_session_leaves_nothing_and_its_name_is_free(sandq, session):
    session.open().value("x = 1; open('f', 'w')")
    container = session.container()
    volume = docker("inspect", "--format={{.Name}}", container).strip("/\n")
    assert volume in docker("volume", "ls", "--quiet")

    ok(session.step("close"))

    wait_until(lambda: volume not in docker("volume", "ls", "--quiet"), PATIENCE)
    assert container not in docker("ps", "--all", "--quiet")
    for gone in session.run("1"), session.step("list"), session.step("close"):
        assert refusal(gone) == ("invalid", "session_not_found")
    assert session.open().value("import os; 'x' in dir(), os.listdir()") == "(False, [])"


def test_every_step_is_audited_with_the_run_that_opened_the_session(sandq, session):
    session.open().write("f", b"1")
    session.run("1 / 0")
    session.read("f")
    session.step("list")
    session.close()

    query = "SELECT * FROM code_executions WHERE session = %s ORDER BY run"
    rows = sandq.sql(query, [session.name])
    assert [row.op.removeprefix("session.") for row in rows] == [
        "open",
        "write",
        "run",
        "read",
        "list",
        "close",
    ]
    assert {row.session_run for row in rows} == {rows[0].run}
    assert (rows[2].status, rows[2].language) == ("error", "python")


def test_a_bad_turn_is_refused_with_the_way_out(session):
    session.open()
    for fields, advice in [
        ({"language": "javascript"}, "image has no `node`"),
        ({"limits": {"memory_mb": 64}}, "session.open"),
        ({"network": "open"}, "session.open"),
        ({"cases": [{}]}, "does not belong to a turn"),
        ({"dependencies": ["--flag"]}, "dependencies"),
    ]:
        result = session.run("ran = 1", **fields)

        assert refusal(result) == ("invalid", "invalid_job")
        assert advice in result["error"]["message"]
    assert session.value("'ran' in dir()") == "False"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"language": "python", "policy": "restricted"}, ("rejected", "policy_violation")),
        ({"language": "python", "network": "open"}, ("rejected", "network_not_permitted")),
        ({"language": "python", "idle_timeout_s": 0}, ("invalid", "invalid_job")),
        ({"language": "ruby"}, ("invalid", "invalid_job")),
        ({}, ("invalid", "invalid_job")),
    ],
)
def test_an_open_that_is_refused_leaves_no_session(session, fields, expected):
    assert refusal(session.step("open", **fields)) == expected
    assert refusal(session.run("1")) == ("invalid", "session_not_found")


def test_one_tenant_never_reaches_the_session_of_another(client):
    with closing(Session(client, "same", tenant="a").open()) as first:
        first.value("x = 'a'; open('f', 'w')")
        second = Session(client, "same", tenant="b")

        for step in second.run("x"), second.step("read", paths=["f"]), second.step("close"):
            assert refusal(step) == ("invalid", "session_not_found")
        with closing(second.open()):
            assert second.value("import os; 'x' in dir(), os.listdir()") == "(False, [])"
        assert first.value("x") == "'a'"


def test_turns_that_are_sent_together_run_one_at_a_time_and_once(session):
    session.open().value("n = 0; import time")
    code = "seen = n; time.sleep(0.01); n = seen + 1; n"

    sent = [session.send(code=code, id=f"{session.name}-{i % 10}") for i in range(20)]

    results = session.client.collect(sent)
    assert sorted(int(result["value"]) for result in results) == sorted([*range(1, 11)] * 2)
    assert sum("duplicate" in result for result in results) == 10


def test_a_cancel_interrupts_the_turn_and_spares_the_one_that_waits_from_running(sandq, session):
    running, waiting = (f"{session.name}-{each}" for each in "ab")
    sent = [session.open().begin(id=running), session.send(code="n = 99", id=waiting)]

    for each in waiting, running:
        assert sandq.cli("cancel", each).returncode == 0

    assert [result["status"] for result in session.client.collect(sent)] == ["cancelled"] * 2
    assert session.value("n") == "1"


@pytest.mark.parametrize(
    ("language", "code", "status"),
    [
        ("python", "hoard = []\nwhile True: hoard.append(b'x' * 9999999)", "memory_limit"),
        ("javascript", "const all = []; for (;;) all.push(Buffer.alloc(1e7, 1))", "memory_limit"),
        ("python", "import os; os._exit(3)", "error"),
        ("python", "import signal; signal.signal(2, signal.SIG_IGN); signal.pause()", "timeout"),
    ],
)
def test_a_lost_interpreter_is_started_again_and_the_files_stay(session, language, code, status):
    session.open(language, limits={"memory_mb": 96}).value("x = 1")
    session.write("f", b"kept")

    result = session.run(code, limits={"timeout_ms": 1000 if status == "timeout" else 60_000})

    assert (result["status"], result["state_lost"]) == (status, True)
    after = session.run("x")
    assert (after["status"], "state_lost" in after) == ("error", False)
    assert session.read("f") == b"kept"


def test_an_interpreter_that_died_between_turns_is_reported_by_the_next(session):
    pid = session.open().value("import os; os.getpid()")
    session.bash(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.01; done")

    assert ok(session.run("1"))["state_lost"]


def test_a_container_that_is_killed_in_a_turn_loses_the_session(sandq, session):
    sent = session.open().begin(id=session.name)

    docker("kill", session.container())

    result = session.client.receive(sent)
    assert refusal(result) == refusal(session.run("1")) == ("invalid", "session_lost")
    assert attempts(sandq, session.name) == ["invalid"]
    assert session.open().value("2") == "2"


def test_steps_on_the_bulk_lane_run_in_the_order_of_the_batch(sandq):
    steps = [
        {"op": "session.open", "language": "python"},
        {"code": "seen = []"},
        *({"code": f"seen.append({i})"} for i in range(10)),
        {"code": "seen"},
        {"op": "session.close"},
    ]
    lines = [json.dumps(step | {"session": name}) for step in steps for name in ("one", "two")]
    (sandq.folder / "steps.jsonl").write_text("\n".join(lines))

    done = sandq.cli("batch", "steps.jsonl")

    results = [ok(json.loads(line)) for line in done.stdout.splitlines()]
    assert [result["value"] for result in results[-4:-2]] == [str([*range(10)])] * 2


@pytest.mark.slow
def test_fifty_sessions_keep_their_own_state_and_hold_no_slot(deployment):
    worker = start_worker(deployment, SANDQ_CONCURRENCY=4)
    client = deployment.client()
    sessions = [Session(client) for _ in range(50)]

    def everywhere(fields_for):
        sent = [session.send(**fields_for(i)) for i, session in enumerate(sessions)]
        return [ok(result) for result in client.collect(sent, timeout=600)]

    everywhere(lambda i: {"op": "session.open", "language": "python"})
    everywhere(lambda i: {"code": f"x = {i}; print(-x, file=open('f', 'w'), flush=True)"})

    await_metric(worker, "sandq_slots_busy", 0)
    ok(deployment.run("bash", ":"))
    results = everywhere(lambda i: {"code": "x, int(open('f').read())"})
    assert [result["value"] for result in results] == [str((i, -i)) for i in range(50)]
    everywhere(lambda i: {"op": "session.close"})


def test_a_worker_and_a_tenant_each_have_a_limit(deployment):
    config = "tenants = { default = { max_sessions = 1; }; };"
    start_worker(deployment, config, SANDQ_SESSIONS_MAX_SESSIONS=2)
    client = deployment.client()
    first = Session(client).open("bash").pin()

    for_tenant = Session(client).step("open", language="bash")
    Session(client, tenant="b").open("bash").pin()
    for_worker = Session(client, tenant="b").step("open", language="bash")

    assert refusal(for_tenant) == refusal(for_worker) == ("rejected", "too_many_sessions")
    assert "the tenant has 1" in for_tenant["error"]["message"]
    assert "every worker" in for_worker["error"]["message"]
    first.open("bash").close()
    Session(client).open("bash")


def lifetime_s(deployment, session):
    query = (
        "SELECT extract(epoch FROM changed_at - started_at) AS seconds FROM sessions"
        " JOIN code_executions ON run = opened_run WHERE name = %s AND state = 'expired'"
    )
    return wait_until(lambda: deployment.sql(query, [session.name]), PATIENCE)[0].seconds


def test_the_idle_timeout_counts_from_the_end_of_the_last_step(sandq, session):
    # The turn is sent while the session opens, so that it is not idle before that.
    opening = session.send(op="session.open", language="bash", idle_timeout_s=2)
    query = "SELECT 1 FROM sessions WHERE name = %s"
    wait_until(lambda: sandq.sql(query, [session.name]), PATIENCE)
    session.bash("sleep 2")
    ok(session.client.receive(opening))

    assert lifetime_s(sandq, session) >= 4
    assert refusal(session.run(":")) == ("invalid", "session_expired")


def test_a_session_expires_with_age_however_busy(deployment):
    start_worker(deployment, SANDQ_SESSIONS_MAX_AGE_S=2)
    session = Session(deployment.client()).open("bash")

    wait_until(lambda: session.run("sleep 0.2")["status"] != "ok", PATIENCE)

    assert refusal(session.run(":")) == ("invalid", "session_expired")
    assert lifetime_s(deployment, session) >= 2
    wait_until(lambda: not deployment.containers(), PATIENCE, "its container to go")


@pytest.mark.parametrize("ending", ["close", "second signal", "time"])
def test_a_stopping_worker_serves_a_session_with_secrets_for_the_grace(deployment, ending):
    config = """secrets = { KEY = { env = "THE_KEY"; }; };
        tenants = { default = { secrets = ["KEY"]; }; };"""
    grace_s = 1 if ending == "time" else 600
    worker = start_worker(
        deployment, config, THE_KEY="not-to-be-stored", SANDQ_SESSIONS_DRAIN_GRACE_S=grace_s
    )
    session = Session(deployment.client()).open("bash", secrets=["KEY"])

    worker.signal(signal.SIGTERM)

    worker.wait_for_log("1 sessions have")
    if ending != "time":
        assert session.bash("echo here") == "here\n"
    if ending == "close":
        ok(session.step("close"))
    elif ending == "second signal":
        worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert deployment.containers() == deployment.sql("SELECT id FROM checkpoints") == []


def test_a_languages_variables_have_their_sizes_filled_in_as_in_a_job(deployment):
    start_worker(deployment, 'languages = { bash = { env = ["SIZES={heap_mb} {stack_kb}"]; }; };')
    fields = {"limits": {"memory_mb": 256}, "env": {"MINE": "{heap_mb}"}}
    code = 'echo "$SIZES $MINE"'

    job = deployment.run("bash", code, **fields)
    with closing(Session(deployment.client()).open("bash", **fields)) as session:
        turn = session.run(code)

    assert turn["stdout"] == job["stdout"] == "208 196608 {heap_mb}\n"
