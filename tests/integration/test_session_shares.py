"""What sessions may take of a worker: its count of sessions, CPU between turns, and memory."""

import os
from contextlib import closing

import pytest

from harness import docker, wait_until
from harness.fleet import JOB_USER, PATIENCE, await_metric, metrics, name_of
from harness.processes import Process
from harness.registry import Registry
from harness.sessions import (
    Session,
    attempts,
    deafened,
    ok,
    outdate_checkpoints,
    refusal,
    start_owner,
    start_worker,
)

TOO_MANY = ("rejected", "too_many_sessions")
# Sessions may have 600 MB together, and one tenant's 480 MB.
SMALL = {"SANDQ_POOL_MEMORY_MB": 800, "SANDQ_POOL_PREWARM": "false"}
LIMITS = {"memory_mb": 170, "disk_mb": 170}
LARGE = {"memory_mb": 300, "disk_mb": 300}
AWAIT_GO = "until [ -e /tmp/go ]; do sleep 0.1; done"

BURN_LATER = """import os, threading, time
def burn():
    while not os.path.exists("/tmp/go"):
        time.sleep(0.05)
    os.remove("/tmp/go")
    while time.thread_time() < 0.6:
        pass
    open("done", "w").close()
if os.path.exists("done"):
    os.remove("done")
threading.Thread(target=burn).start()"""


def open_bash(client, limits=LIMITS, **common):
    session = Session(client, **common).open("bash", limits=limits)
    session.id = session.container()
    return session


def release(session):
    docker("exec", "--user", JOB_USER, session.id, "touch", "/tmp/go")


def fill(mb):
    return f"head -c {mb}M /dev/zero >>big"


def await_file(session, name):
    def exists():
        return name in [entry["path"] for entry in ok(session.step("list"))["files"]]

    wait_until(exists, PATIENCE, f"the file {name}")


def test_a_tenant_leaves_some_sessions_for_others(deployment):
    worker = start_worker(deployment, SANDQ_SESSIONS_MAX_SESSIONS=3)
    client = deployment.client()
    for _ in range(2):
        Session(client).open("bash").pin()

    refused = Session(client).step("open", language="bash")

    assert refusal(refused) == TOO_MANY
    assert "sessions.tenant_percent" in refused["error"]["message"]
    Session(client, tenant="b").open("bash")
    assert metrics(worker)["sandq_sessions"] == 3


@pytest.mark.slow
def test_an_open_past_the_share_goes_to_another_worker_but_not_round_in_a_circle(deployment):
    owner = start_owner(deployment, SANDQ_SESSIONS_MAX_SESSIONS=2)
    with deafened(deployment, owner):
        first = start_worker(deployment, SANDQ_SESSIONS_MAX_SESSIONS=2)
        client = deployment.client()

        holders = [Session(client).open("bash").pin().worker for _ in range(2)]
        # Each name puts the two workers in an order of its own.
        refused = [Session(client).step("open", language="bash") for _ in range(8)]

        assert holders == [name_of(first), name_of(owner)]
        assert [refusal(result) for result in refused] == [TOO_MANY] * 8
        await_metric(first, "sandq_deliveries_held", 0)


def test_cpu_between_turns_is_counted_once_in_the_next_turn_or_the_close(sandq):
    session = Session(sandq.client()).open(policy="enforce")

    def burn():
        ok(session.run(BURN_LATER, policy="off"))
        session.release()
        await_file(session, "done")

    burn()
    ok(session.write("a", b"a"))
    refused = session.run("import subprocess; subprocess.run('ls')")
    first = ok(session.run("1", limits={"timeout_ms": 400}))
    second = ok(session.run("2"))
    burn()
    closed = ok(session.step("close"))

    assert refusal(refused) == ("rejected", "policy_violation")
    assert first["usage"]["cpu_ms"] >= 550
    assert second["usage"]["cpu_ms"] < 300
    assert 550 <= closed["usage"]["cpu_ms"] < 1100
    query = "SELECT cpu_ms FROM code_executions WHERE id = %s"
    assert sandq.sql(query, [closed["id"]]) == [(closed["usage"]["cpu_ms"],)]


@pytest.mark.slow
def test_the_last_cpu_of_a_session_that_expires_is_added_to_its_open(sandq):
    session = Session(sandq.client())
    opened = ok(session.step("open", language="bash", idle_timeout_s=3))
    query = "SELECT 1 FROM code_executions WHERE id = %s AND cpu_ms >= %s"

    session.bash("while :; do :; done &")

    wait_until(lambda: sandq.sql(query, [opened["id"], opened["usage"]["cpu_ms"] + 50]), PATIENCE)
    assert refusal(session.run(":")) == ("invalid", "session_expired")


@pytest.mark.slow
def test_awaited_processes_share_one_jobs_weight_for_each_cpu_among_their_tenants(deployment):
    def await_busy_process(tenant: str) -> Session:
        session = open_bash(client, tenant=tenant)
        Process(session, "while :; do :; done", reader="a").send(
            "read", reader="a", wait_ms=600_000
        )
        return session

    def weight(sessions: list[Session]) -> int:
        ids = [session.id for session in sessions]
        return sum(map(int, docker("inspect", "--format={{.HostConfig.CpuShares}}", *ids).split()))

    start_worker(deployment, SANDQ_POOL_PREWARM="false")
    client, cpus = deployment.client(), len(os.sched_getaffinity(0))
    modest = [await_busy_process("modest")]
    many = [await_busy_process("many") for _ in range(min(8 * cpus, 32))]

    wait_until(lambda: weight(many) <= 512 * cpus, PATIENCE, "lower weights")
    assert weight(many) > 2 * len(many) and weight(modest) == min(512 * cpus, 1024)
    code = "import time\nwhile time.process_time() < 1: pass"
    ok(deployment.run("python", code, tenant="third", limits={"timeout_ms": 2000}))


def test_only_a_session_that_works_between_turns_gets_the_lowest_weight(sandq):
    def shares(session):
        return int(docker("inspect", "--format={{.HostConfig.CpuShares}}", session.id))

    def checkpoints(session):
        return sandq.sql("SELECT id FROM checkpoints WHERE session = %s", [session.name])

    read_cgroup = (
        "cd /sys/fs/cgroup; cat cpu.weight pids.max memory.max cpu.max 2>/dev/null ||"
        " cat cpu/cpu.shares pids/pids.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us"
    )
    client = sandq.client()
    with closing(open_bash(client)) as quiet, closing(open_bash(client)) as spinning:
        quiet.bash("for ((i = 0; i < 100000; i++)); do :; done")
        of_a_job = sandq.run("bash", read_cgroup)["stdout"].split()[0]
        at_first = spinning.bash(f"({read_cgroup}); while :; do echo $RANDOM >file; done &")

        # The turn's checkpoint may borrow the weight. Those of the changing file may not.
        for _ in range(2):
            seen = checkpoints(spinning)
            wait_until(lambda seen=seen: checkpoints(spinning) != seen, PATIENCE, "a checkpoint")
        wait_until(lambda: shares(spinning) == 2, PATIENCE, "the lowest weight")

        assert int(docker("exec", spinning.id, "sh", "-c", read_cgroup).split()[0]) <= 2
        assert shares(quiet) == 1024
        assert spinning.bash(f"kill %%; {read_cgroup}") == at_first
        assert at_first.split()[0] == of_a_job


def test_idle_sessions_are_charged_what_they_hold_and_can_always_be_read_and_closed(deployment):
    start_worker(deployment, **SMALL)
    client = deployment.client()
    too_large = Session(client).step("open", language="bash", limits={"memory_mb": 481})
    one, two, three = (open_bash(client).pin() for _ in range(3))
    three.bash("x=kept; echo saved >small")

    one.bash(fill(120))
    two.bash(fill(120))

    assert refusal(too_large) == TOO_MANY
    assert "limits.memory_mb" in too_large["error"]["message"]
    assert refusal(three.run("echo $x", id="turn")) == ("rejected", "session_memory_full")
    assert refusal(Session(client).step("open", language="bash", limits=LIMITS)) == TOO_MANY
    assert three.read("small") == b"saved\n"
    open_bash(client, tenant="b").close()
    ok(two.step("close"))
    assert three.bash("echo $x", id="turn") == "kept\n"
    one.close()
    three.close()
    ok(deployment.run("bash", ":", limits={"memory_mb": 780}))


@pytest.fixture
def crowded(deployment):
    """A worker, a session, and a function that ends the turn that leaves no room for its own."""
    worker = start_worker(deployment, SANDQ_CONCURRENCY=2, **SMALL)
    client = deployment.client()
    waiting = open_bash(client, LARGE, tenant="a")
    waiting.bash(f"({AWAIT_GO}; for i in {{1..50}}; do {fill(4)}; sleep 0.02; done; touch done) &")
    running = Session(client, tenant="b").open("bash", limits={"memory_mb": 460})
    turn = running.begin(f"echo started; {AWAIT_GO}")

    def make_room():
        running.release()
        ok(client.receive(turn))

    return worker, waiting, make_room


def test_steps_wait_for_memory_without_a_slot(deployment, crowded):
    worker, session, make_room = crowded
    client = session.client

    turn = session.send(code="echo ran", id="turn")
    opening = Session(client, tenant="c").send(
        op="session.open", language="bash", limits=LIMITS, id="open"
    )
    wait_until(lambda: attempts(deployment, "turn") and attempts(deployment, "open"), PATIENCE)

    ok(deployment.run("bash", ":", limits={"memory_mb": 64}))
    assert attempts(deployment, "turn") == attempts(deployment, "open") == ["running"]
    assert metrics(worker)["sandq_sessions"] == 2
    make_room()
    assert ok(client.receive(turn))["stdout"] == "ran\n"
    ok(client.receive(opening))


def test_processes_that_outgrow_their_charge_are_stopped_until_there_is_room(crowded):
    worker, session, make_room = crowded

    release(session)

    await_metric(worker, "sandq_sessions_stopped", 1)
    wait_until(lambda: "T" in docker("top", session.id, "-o", "pid,s").split(), PATIENCE)
    assert [entry["path"] for entry in ok(session.step("list"))["files"]] == ["big"]
    make_room()
    await_file(session, "done")
    assert session.bash("stat -c %s big") == f"{200 << 20}\n"


@pytest.mark.slow
def test_a_session_is_ended_if_several_hold_much_that_there_is_no_room_for(deployment):
    worker = start_worker(deployment, **SMALL)
    client = deployment.client()
    grown = {mb: open_bash(client, LARGE, tenant=f"t{mb}") for mb in (260, 200)}
    running = Session(client, tenant="b").open("bash", limits={"memory_mb": 460})
    turn = running.begin(f"echo started; {AWAIT_GO}")

    outdate_checkpoints(deployment)
    # As root, which init cannot stop, like a process that takes it all between two samples.
    for mb, session in grown.items():
        docker("exec", session.id, "sh", "-c", f"cd /sandbox; {fill(mb)}")

    worker.wait_for_log("ending the session")
    running.release()
    ok(client.receive(turn))
    assert refusal(grown[260].run(":")) == ("invalid", "session_lost")
    assert grown[200].bash("stat -c %s big") == f"{200 << 20}\n"


def test_an_installer_waits_for_memory(deployment):
    with closing(Registry()) as registry:
        registry.add_wheel("tiny", "1.0")
        env = registry.settings(**SMALL, SANDQ_DEPENDENCIES_TIMEOUT_MS=60_000)
        worker = start_worker(deployment, **env)
        client = deployment.client()
        running = Session(client).open("bash", limits={"memory_mb": 460})
        turn = running.begin(f"echo started; {AWAIT_GO}")
        job = {"language": "python", "code": "import tiny", "dependencies": ["tiny"]}

        sent = client.send(job | {"limits": {"memory_mb": 64}})

        worker.wait_for_log("an installer waits for")
        assert "installed [" not in worker.log()
        running.release()
        ok(client.receive(turn))
        ok(client.receive(sent))
