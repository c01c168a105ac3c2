"""Sessions that give their container up: on request, or since their worker is short of room."""

import json
from contextlib import closing

import pytest

from harness import wait_until
from harness.fleet import PATIENCE, await_metric, metrics, name_of
from harness.registry import Registry
from harness.sessions import (
    WHOLE,
    Session,
    await_checkpoint,
    checkpoints,
    deafened,
    ok,
    refusal,
    start_owner,
    start_worker,
    state_of,
)

TOO_MANY = ("rejected", "too_many_sessions")
LOSSY = "import subprocess; x = [41]; lazy = (n for n in x); subprocess.Popen(['sleep', '600']); 0"


def test_the_next_turn_learns_of_variables_whose_loss_another_step_was_told(sandq):
    with closing(Session(sandq.client()).open()) as session:
        session.value(LOSSY)
        ok(session.step("pause"))

        restored = ok(session.write("f", b""))["restored"]

        assert "lazy" in restored["not_kept"]
        assert [session.run("1").get("lost_earlier") for _ in range(2)] == [restored, None]


def test_a_paused_session_wakes_and_tells_what_it_lost_once(sandq):
    session = Session(sandq.client()).open()
    container = session.container()
    session.value(LOSSY, id=session.name)
    ok(session.write("f", b"kept"))

    assert sandq.cli("session", "pause", session.name).returncode == 0

    ok(session.step("pause"))
    session.open()
    assert refusal(session.step("open", language="bash")) == ("invalid", "session_conflict")
    assert state_of(sandq, session) == "paused"
    assert not [each for each in sandq.containers() if each.startswith(container)]
    assert json.loads(sandq.cli("status", "--json").stdout)["sessions"]["paused"] >= 1
    # This wakes it, but has its stored result, so the notice has to outlast another pause.
    assert "restored" not in ok(session.run(LOSSY, id=session.name))
    ok(session.step("pause"))
    first, second = session.run("1", deadline="2000-01-01T00:00:00Z"), session.run("x[0] + 1")
    assert (first["status"], first["state_lost"]) == ("expired", True)
    assert first["restored"] == {"not_kept": ["lazy"], "processes_ended": 1}
    assert (second["value"], "restored" in second, session.read("f")) == ("42", False, b"kept")

    ok(session.step("pause"))
    assert checkpoints(sandq, session) == 1
    ok(session.step("close"))
    assert (state_of(sandq, session), checkpoints(sandq, session)) == (None, 0)
    unbound = "SELECT op FROM code_executions WHERE session = %s AND session_run IS NULL"
    assert sandq.sql(unbound + " AND status = 'ok'", [session.name]) == []


def test_a_full_worker_pauses_its_coldest_session_that_can_be_kept_whole(deployment):
    worker = start_worker(
        deployment, SANDQ_SESSIONS_MAX_SESSIONS=3, SANDQ_SESSIONS_TENANT_PERCENT=100
    )
    serving, cold, warm, new = (Session(deployment.client()) for _ in range(4))
    for session, code in (serving, "sleep 600 &"), (cold, "x=kept"), (warm, ":"):
        session.open("bash").bash(code)

    new.open("bash")

    assert [state_of(deployment, each) for each in (serving, cold)] == ["open", "paused"]
    woken = ok(cold.run("echo $x; sleep 600 &"))
    assert (woken["stdout"], woken["restored"]) == ("kept\n", WHOLE)
    assert state_of(deployment, warm) == "paused"
    new.bash("sleep 600 &")
    assert refusal(warm.run(":")) == refusal(warm.step("list")) == TOO_MANY
    assert metrics(worker)['sandq_session_pauses_total{reason="room"}'] == 2
    new.close()
    assert ok(warm.step("list"))["restored"] == WHOLE


@pytest.mark.slow
def test_a_turn_that_needs_memory_has_another_session_paused(deployment):
    start_worker(deployment, SANDQ_POOL_MEMORY_MB=800)
    limits = {"memory_mb": 170, "disk_mb": 170}
    one, two, three = (Session(deployment.client()).open("bash", limits=limits) for _ in range(3))
    for session in one, two:
        session.bash("head -c 120M /dev/zero >big")

    three.bash(":")

    assert [state_of(deployment, each) for each in (one, two)] == ["paused", "open"]
    assert one.bash("stat -c %s big") == f"{120 << 20}\n"


@pytest.mark.slow
def test_a_full_worker_with_nothing_to_pause_passes_the_open_to_one_that_has(deployment):
    owner = start_owner(deployment, SANDQ_SESSIONS_MAX_SESSIONS=1)
    cold = Session(deployment.client()).open("bash")
    await_checkpoint(deployment, cold)
    with deafened(deployment, owner):
        start_worker(deployment, SANDQ_SESSIONS_MAX_SESSIONS=1)
        Session(cold.client).open("bash").bash("sleep 600 &")

        assert Session(cold.client).open("bash").worker == name_of(owner)
        assert ok(cold.run(":"))["restored"] == WHOLE


@pytest.mark.slow
def test_of_the_workers_that_get_its_steps_at_once_only_one_wakes_a_session(deployment):
    for _ in range(3):
        start_worker(deployment)
    session = Session(deployment.client()).open("bash")
    for first in range(0, 18, 6):
        ok(session.step("pause"))

        sent = [session.send(code="echo $((++n))") for _ in range(6)]

        results = [ok(result) for result in session.client.collect(sent)]
        assert sorted(int(each["stdout"]) for each in results) == [*range(first + 1, first + 7)]
        assert len({each["worker"] for each in results}) == 1
        assert any("restored" in each for each in results)


@pytest.mark.slow
def test_paused_sessions_count_for_their_tenant_and_expire(deployment):
    start_worker(deployment, SANDQ_SESSIONS_MAX_PER_TENANT=2, SANDQ_SESSIONS_MAX_AGE_S=15)
    client = deployment.client()
    old = Session(client).open("bash", idle_timeout_s=15)
    idle = Session(client).open("bash", idle_timeout_s=4)
    for session in old, idle:
        ok(session.step("pause"))

    assert refusal(Session(client).step("open", language="bash")) == TOO_MANY

    wait_until(lambda: checkpoints(deployment, idle) == 0, PATIENCE, "the idle one to expire")
    assert refusal(idle.run(":")) == ("invalid", "session_expired")
    wait_until(lambda: old.run(":")["status"] != "ok" or not old.step("pause"), PATIENCE)
    assert refusal(old.run(":")) == ("invalid", "session_expired")
    assert checkpoints(deployment, old) == 0


@pytest.mark.slow
def test_the_commands_say_what_a_session_has_lost(sandq):
    with closing(Session(sandq.client()).open()) as session:
        for command in (
            ["run", session.name, "-c", "1"],
            ["ls", session.name],
            ["prompt", session.name],
        ):
            session.value(LOSSY)
            ok(session.step("pause"))

            said = sandq.cli("session", *command).stderr

            assert "1 background process ended; these are gone: lazy" in said
            assert "restarted" not in said


@pytest.mark.slow
def test_a_wake_waits_for_its_packages_and_one_that_fails_leaves_the_session_paused(deployment):
    with closing(Registry()) as registry:
        registry.add_wheel("tiny", "1.0")
        worker = start_worker(deployment, **registry.settings())
        session = Session(deployment.client()).open(dependencies=["tiny"])
        session.value("import tiny; n = 0")
        ok(session.step("pause"))
        assert deployment.cli("cache", "prune", "--all").returncode == 0
        download = registry.hold("tiny")
        sent = [session.send(code="n += 1; tiny.__name__") for _ in range(2)]
        await_metric(worker, "sandq_sessions", 1)

        ok(session.step("snapshot", snapshot="early"))
        download.set()

        assert [ok(each)["value"] for each in session.client.collect(sent)] == ["'tiny'"] * 2
        fork = Session(session.client)
        ok(fork.step("open", **{"from": "early"}))
        assert (session.value("n", id="count"), fork.value("n")) == ("2", "0")

    ok(session.step("pause"))
    deployment.sql("UPDATE checkpoints SET manifest = 'torn'")
    assert refusal(session.run("n")) == ("system_error", "checkpoint_damaged")
    assert (session.value("n", id="count"), state_of(deployment, session)) == ("2", "paused")
    assert deployment.cli("audit", "erase", "--id", "count").returncode == 0
    assert refusal(session.run("n")) == ("invalid", "session_lost")
