"""What must not cost a session: a step that waits, an index that is down, or an odd object."""

from contextlib import closing

import pytest

from harness import docker, wait_until
from harness.fleet import JOB_USER, PATIENCE, await_metric
from harness.registry import Registry
from harness.sessions import (
    WHOLE,
    Session,
    attempts,
    await_checkpoint,
    ok,
    refusal,
    start_worker,
    state_of,
)

pytestmark = pytest.mark.slow

CRASHES = """import os
class Saving:
    def __reduce__(self): os.abort()
class Loading:
    def __init__(self): self.n = 1
    def __setstate__(self, state): os.abort()
class Exits:
    def __reduce__(self): return os._exit, (0,)
class Sound: pass
before = [Sound()]; saving = Saving(); loading = [Loading(), Loading()]; exits = Exits()
after = (before, Sound()); open("f", "w").write("kept")"""

MANY_CRASHES = """import os
def stop(): os.abort()
for n in range(8):
    on_save = type("S", (), {"__reduce__": lambda _: stop()})()
    on_load = type("L", (), {"__getstate__": lambda _: 1, "__setstate__": lambda *_: stop()})()
    globals()[f"v{n}"] = on_%s
del on_save, on_load; open("f", "w").write("kept")"""

NEEDS_MEMORY = """class Hungry:
    def __reduce__(self):
        try:
            bytearray(300 << 20)
        except MemoryError:
            open("refused", "w").close()
            raise
        return int, (7,)
hungry = Hungry()"""


def test_a_turn_that_still_waits_at_a_crash_costs_no_session_but_one_that_ran_does(deployment):
    with closing(Registry()) as registry:
        held = {name: registry.hold(registry.add_wheel(name)) for name in ("early", "late")}
        owner = start_worker(deployment, SANDQ_CONCURRENCY=2, **registry.settings())
        waits, runs = (Session(deployment.client()).open() for _ in range(2))
        runs.value("n = 0")
        runs.send(
            code="open('began', 'w'); __import__('time').sleep(600)",
            id="runs",
            dependencies=["early"],
            limits={"timeout_ms": 600_000},
        )
        waits.value("n = 0")
        sent = waits.send(code="n += 1; n", dependencies=["late"], id="waits")
        wait_until(lambda: len(registry.downloads) == 2, PATIENCE, "both installers")
        for session in waits, runs:
            await_checkpoint(deployment, session)
        held["early"].set()
        wait_until(lambda: runs.step("read", paths=["began"])["status"] == "ok", PATIENCE)

        owner.kill()

        held["late"].set()
        start_worker(deployment, **registry.settings())
        result = ok(waits.client.receive(sent))
        assert (result["value"], result["restored"]) == ("1", WHOLE)
        assert attempts(deployment, "waits")[0] == "abandoned"
        assert refusal(runs.run("n", id="after")) == ("invalid", "session_lost")


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", "import tiny; tiny.__version__"), ("javascript", "require('tiny').version")],
)
def test_a_wake_and_a_fork_get_their_packages_while_the_index_is_down(deployment, language, code):
    with closing(Registry()) as registry:
        for name in "tiny", "other":
            registry.add_wheel(name, "1.0.0")
            registry.add_npm(name)
        worker = start_worker(deployment, **registry.settings())
        session = Session(deployment.client()).open(language, dependencies=["tiny"])
        ok(session.step("snapshot", snapshot="base"))
        registry.faults["/"] = 403
        worker.stop()
        start_worker(deployment, **registry.settings())

        fork = Session(session.client)
        ok(fork.step("open", **{"from": "base"}))

        assert session.value(code) == fork.value(code) == "'1.0.0'"
        registry.faults.clear()
        assert fork.value(code.replace("tiny", "other"), dependencies=["other"]) == "'1.0.0'"


def test_a_session_does_not_expire_while_its_steps_fail_to_wake_it(deployment):
    with closing(Registry()) as registry:
        start_worker(deployment, **registry.settings())
        tiny = registry.add_wheel("tiny")
        session = Session(deployment.client()).open(dependencies=[tiny], idle_timeout_s=3600)
        session.value("n = 1")
        ok(session.step("pause"))
        assert deployment.cli("cache", "prune", "--all").returncode == 0
        registry.faults["/"] = 403
        deployment.sql("UPDATE code_executions SET finished_at = now() - interval '2 hours'")
        deployment.sql("UPDATE sessions SET expires_at = now() + interval '10 minutes'")

        assert refusal(session.run("n")) == ("dependency_error", "index_unavailable")

        assert deployment.sql("SELECT name FROM sessions WHERE expires_at > now() + '30 minutes'")
        registry.faults.clear()
        assert session.value("n") == "1"


def test_a_session_wakes_with_more_packages_than_an_open_may_name(deployment):
    with closing(Registry()) as registry:
        needed = {registry.add_npm(f"part{n}"): "1.0.0" for n in range(520)}
        registry.add_npm("whole", dependencies=needed)
        start_worker(deployment, **registry.settings())
        session = Session(deployment.client()).open("javascript", dependencies=["whole"])
        ok(session.step("pause"))

        assert session.value("require('part99').version") == "'1.0.0'"


def test_a_read_that_waits_does_not_undo_a_pause(deployment):
    worker = start_worker(deployment)
    session = Session(deployment.client()).open("bash")
    ok(session.client.receive(session.send(op="process.start", process="p", command="sleep 600")))
    read = session.send(op="process.read", process="p", wait_ms=60_000, id="read")
    wait_until(lambda: attempts(deployment, "read"), PATIENCE)
    await_metric(worker, "sandq_deliveries_held", 1)

    ok(session.step("pause"))

    assert refusal(session.client.receive(read)) == ("invalid", "process_not_found")
    assert state_of(deployment, session) == "paused"
    assert ok(session.run(":"))["restored"]["processes_ended"] == 1


def test_an_object_that_crashes_the_interpreter_costs_only_what_holds_it(sandq):
    with closing(Session(sandq.client()).open()) as session:
        session.value(CRASHES)

        assert ok(session.step("pause"))["not_kept"] == ["saving"]

        woken = ok(session.run("after[0] is before, open('f').read(), os.listdir('/dev/shm')"))
        assert woken["value"] == "(True, 'kept', [])"
        assert sorted(woken["restored"]["not_kept"]) == ["exits", "loading", "saving"]


@pytest.mark.parametrize("moment", ["save", "load"])
def test_the_files_outlast_any_number_of_objects_that_crash(sandq, moment):
    with closing(Session(sandq.client()).open()) as session:
        session.value(MANY_CRASHES % moment)

        ok(session.step("pause"))

        woken = ok(session.run("open('f').read(), n"))
        assert woken["value"] == "('kept', 7)"
        assert {f"v{n}" for n in range(8)} <= {*woken["restored"]["not_kept"]}


def test_a_save_gets_the_limit_only_once_it_has_failed_with_less(sandq):
    with closing(Session(sandq.client()).open(limits={"memory_mb": 512})) as session:
        session.value(NEEDS_MEMORY)

        await_checkpoint(sandq, session)

        assert session.read("refused") == b""
        assert ok(session.step("pause"))["not_kept"] == []
        assert session.value("hungry") == "7"


@pytest.mark.parametrize("language", ["python", "javascript"])
def test_a_session_that_is_stopped_for_memory_can_be_paused(deployment, language):
    settings = {"SANDQ_POOL_MEMORY_MB": 800, "SANDQ_POOL_PREWARM": "false"}
    worker = start_worker(deployment, SANDQ_CONCURRENCY=2, **settings)
    client = deployment.client()
    stopped = Session(client, tenant="a").open(language, limits={"memory_mb": 300, "disk_mb": 300})
    container = stopped.container()
    stopped.value("n = 1")
    grow = "for i in {1..50}; do head -c 4M /dev/zero >>big; sleep 0.02; done"
    stopped.bash(f"x=2; (until [ -e /dev/shm/go ]; do sleep 0.1; done; {grow}) &")
    running = Session(client, tenant="b").open("bash", limits={"memory_mb": 430})
    turn = running.begin("echo started; until [ -e /tmp/go ]; do sleep 0.1; done")
    docker("exec", "--user", JOB_USER, container, "touch", "/dev/shm/go")
    await_metric(worker, "sandq_sessions_stopped", 1)

    ok(stopped.step("pause"))

    running.release()
    ok(client.receive(turn))
    assert (stopped.value("n"), stopped.bash("echo $x")) == ("1", "2\n")
