"""Sessions that outlive a worker which is stopped or killed. No turn is undone in silence."""

import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import docker, wait_until
from harness.fleet import PATIENCE, await_metric, await_state, metrics, name_of
from harness.sessions import (
    WHOLE,
    Session,
    attempts,
    await_checkpoint,
    checkpoints,
    deafened,
    ok,
    refusal,
    start_owner,
    start_worker,
    state_of,
)

LOST = ("invalid", "session_lost")
# Its checkpoint says that it has begun, and never ends.
STUCK = """import time
class Stuck:
    def __reduce__(self):
        open("saving", "w").close()
        time.sleep(600)
stuck = Stuck()"""


def await_file(session, name):
    wait_until(lambda: session.step("read", paths=[name])["status"] == "ok", PATIENCE, name)


def named_checkpoint(result):
    assert refusal(result) == LOST
    return re.search(r'"(checkpoint:\d+)"', result["error"]["message"])[1]


class Counter:
    """Counts in a variable and in a file, turn after turn, and checks each count that it gets."""

    def __init__(self, deployment, with_ids):
        self.session = Session(deployment.client())
        self.with_ids = with_ids
        self.count = self.moves = self.losses = 0

    def take_turn(self, may_crash=False):
        fields = {"id": f"{self.session.name}-{time.monotonic_ns()}"} if self.with_ids else {}
        sent = self.session.send(code="echo >>f; echo $((++n)) $(wc -l <f)", **fields)
        result = self.session.client.receive(sent, timeout=600)
        if may_crash and refusal(result) == LOST:
            self.session.open("bash")
            self.count, self.losses = 0, self.losses + 1
            return
        self.count += 1
        assert ok(result)["stdout"] == f"{self.count} {self.count}\n"
        assert result.get("restored", WHOLE) == WHOLE
        self.moves += "restored" in result


def keep_busy(counters, disturb, pause_s, may_crash=False):
    done = threading.Event()

    def count(counter):
        while not done.wait(pause_s):
            counter.take_turn(may_crash)
        counter.take_turn(may_crash)

    with ThreadPoolExecutor(len(counters)) as threads:
        list(threads.map(lambda counter: counter.session.open("bash"), counters))
        counting = [threads.submit(count, counter) for counter in counters]
        try:
            disturb()
        finally:
            done.set()
        for each in counting:
            each.result()


@pytest.mark.parametrize(
    ("sessions", "workers"), [(4, 2), pytest.param(50, 3, marks=pytest.mark.slow)]
)
def test_every_worker_is_restarted_in_turn_under_busy_sessions(deployment, sessions, workers):
    settings = {"SANDQ_SESSIONS_DRAIN_GRACE_S": 600, "SANDQ_WORKER_DRAIN_TIMEOUT_S": 600}
    first = [start_worker(deployment, **settings) for _ in range(workers)]
    counters = [Counter(deployment, with_ids=n % 2) for n in range(sessions)]

    def restart_each():
        for worker in first:
            worker.stop(timeout=600)
            start_worker(deployment, **settings)

    keep_busy(counters, restart_each, pause_s=0.005 * sessions)

    assert all(counter.moves for counter in counters)


@pytest.mark.slow
def test_a_worker_is_killed_in_the_middle_of_a_checkpoint_under_busy_sessions(deployment):
    for _ in range(3):
        start_worker(deployment)
    counters = [Counter(deployment, with_ids=True) for _ in range(50)]
    stuck = Session(deployment.client()).open()

    def kill_its_worker():
        wait_until(lambda: all(counter.count > 1 for counter in counters), 600, "some turns")
        stuck.value(STUCK)
        await_file(stuck, "saving")
        next(each for each in deployment.workers if name_of(each) == stuck.worker).kill()
        assert refusal(stuck.run("1", id="after")) == LOST

    keep_busy(counters, kill_its_worker, pause_s=3, may_crash=True)

    assert any(counter.moves for counter in counters)


def test_after_a_kill_only_the_sessions_whose_last_step_was_saved_go_on(deployment):
    owner = start_worker(deployment)
    opened, quiet, writing, stuck = (Session(deployment.client()) for _ in range(4))
    opened.open("bash")
    quiet.open("bash").bash("x=kept")
    writing.open("bash").bash("(until [ -e /tmp/go ]; do sleep 0.1; done; echo late >f) &")
    writer = writing.container()
    stuck.open().value("x = 1")
    for session in opened, quiet, writing, stuck:
        await_checkpoint(deployment, session)
    written_at = deployment.sql("SELECT now()")[0].now
    docker("exec", "--user", "65534", writer, "touch", "/tmp/go")
    ok(quiet.step("list"))
    assert refusal(quiet.run("1", language="python")) == ("invalid", "invalid_job")
    stuck.value(STUCK)
    await_file(stuck, "saving")
    await_checkpoint(deployment, writing, after=written_at)
    # Without these rows, nothing in the audit shows that its last turn is not in its checkpoint.
    deployment.sql("DELETE FROM code_executions WHERE session = %s AND op = 'run'", [stuck.name])

    owner.kill()

    # So that the test need not wait the three seconds in which it could take its lock again.
    deployment.sql("UPDATE session_hosts SET missed_at = now() - interval '3 seconds'")
    start_worker(deployment)
    turns = [(opened, ":"), (quiet, "echo $x"), (writing, "cat f"), (stuck, "x")]
    sent = [(each.client, each.send(code=code, id=each.name)) for each, code in turns]
    *woken, lost = (client.receive(turn) for client, turn in sent)
    assert [ok(result)["stdout"] for result in woken] == ["", "kept\n", "late\n"]
    assert [result["restored"]["not_kept"] for result in woken] == [[]] * 3
    ok(stuck.step("open", **{"from": named_checkpoint(lost)}))
    assert stuck.value("x, 'stuck' in globals()") == "(1, False)"


@pytest.mark.slow
def test_a_session_outlives_its_container_unless_a_turn_is_running(sandq):
    session = Session(sandq.client()).open()
    session.value("n = 10")
    await_checkpoint(sandq, session)

    for _ in range(2):
        docker("kill", session.container())
        wait_until(lambda: state_of(sandq, session) == "paused", PATIENCE)
        assert ok(session.step("list"))["restored"] == WHOLE
    sent = session.begin(id=session.name)
    docker("kill", session.container())

    assert named_checkpoint(session.client.receive(sent)) == named_checkpoint(session.run("n"))
    assert attempts(sandq, session.name) == ["invalid"]
    assert refusal(session.step("close")) == LOST
    assert checkpoints(sandq, session) == 0


@pytest.mark.slow
def test_a_frozen_owner_that_wakes_neither_serves_nor_saves_its_old_copy(deployment):
    owner = start_worker(deployment, SANDQ_AMQP_HEARTBEAT_S=2, SANDQ_WORKER_LEASE_S=3)
    session = Session(deployment.client()).open("bash")
    session.bash("n=0; while sleep 0.2; do echo >>old; done &")
    await_checkpoint(deployment, session)
    owner.freeze()
    other = start_worker(deployment)
    woken = ok(session.run("rm old; echo $((++n))", id="first"))
    assert (woken["stdout"], woken["restored"]["processes_ended"]) == ("1\n", 1)

    owner.signal(signal.SIGCONT)

    await_state(owner, "running")
    results = [ok(session.run("echo $((++n))", id=f"turn-{n}")) for n in range(8)]
    assert [int(result["stdout"]) for result in results] == [*range(2, 10)]
    assert {result["worker"] for result in results} == {name_of(other)}
    await_checkpoint(deployment, session)
    await_metric(owner, "sandq_sessions", 0)
    other.kill()
    assert session.bash("echo $n; ls", id="last") == "9\n"


@pytest.mark.slow
def test_steps_wait_in_the_queue_while_no_worker_is_up(deployment):
    worker = start_worker(deployment, SANDQ_WORKER_DRAIN_TIMEOUT_S=600)
    session = Session(deployment.client()).open()
    running = session.begin()
    waiting = session.send(code="n += 1; n")
    await_metric(worker, "sandq_deliveries_held", 2)

    worker.signal(signal.SIGTERM)

    await_state(worker, "draining")
    session.release()
    assert (ok(session.client.receive(running))["value"], worker.wait()) == ("1", 0)
    assert (state_of(deployment, session), deployment.containers()) == ("paused", [])
    start_worker(deployment)
    result = ok(session.client.receive(waiting))
    assert (result["value"], result["restored"]) == ("2", WHOLE)


@pytest.mark.slow
def test_a_turn_that_outlasts_the_drain_is_stopped_and_its_session_goes_on(deployment):
    worker = start_worker(deployment, SANDQ_WORKER_DRAIN_TIMEOUT_S=1)
    session = Session(deployment.client()).open()
    sent = session.begin()

    worker.stop()

    result = session.client.receive(sent)
    assert (result["status"], "drain_timeout_s" in result["error"]["message"]) == ("timeout", True)
    start_worker(deployment)
    assert session.value("n") == "1"


@pytest.mark.slow
def test_a_checkpoint_that_cannot_fit_is_skipped_and_the_next_result_says_so(deployment):
    worker = start_worker(deployment, SANDQ_SESSIONS_CHECKPOINT_MB=1)
    session = Session(deployment.client()).open("bash")
    session.bash("head -c 3M /dev/urandom >large")

    wait_until(lambda: metrics(worker)["sandq_checkpoints_skipped_total"], PATIENCE)

    assert "checkpoint_mb" in ok(session.step("list"))["checkpoint_skipped"]
    assert session.step("pause")["status"] != "ok"
    assert "checkpoint_skipped" not in ok(session.run("rm large"))
    await_checkpoint(deployment, session)


@pytest.mark.slow
def test_a_worker_that_stops_waits_for_the_turn_that_it_has_passed_on(deployment):
    owner = start_owner(deployment)
    session = Session(deployment.client()).open()
    with deafened(deployment, owner):
        forwarder = start_worker(deployment, SANDQ_WORKER_DRAIN_TIMEOUT_S=600)
        running = session.begin()
        waiting = session.send(code="n += 1; n")
        await_metric(forwarder, "sandq_deliveries_held", 2)

        forwarder.signal(signal.SIGTERM)

        await_state(forwarder, "draining")
        session.release()
        results = [ok(result) for result in session.client.collect([running, waiting])]
        assert [(each["value"], "duplicate" in each) for each in results] == [
            ("1", False),
            ("2", False),
        ]
        assert forwarder.wait() == 0


@pytest.mark.slow
def test_the_database_refuses_the_claim_of_a_worker_that_has_lost_the_session(deployment):
    start_worker(deployment)
    session = Session(deployment.client()).open("bash")
    session.bash("n=1")
    await_checkpoint(deployment, session)
    # For a second after this, the worker takes the session for its own without asking.
    ok(session.step("list"))
    deployment.sql("UPDATE sessions SET state = 'lost'")

    result = ok(session.run("echo $((++n))"))

    assert (result["stdout"], result["restored"], session.bash("echo $n")) == ("2\n", WHOLE, "2\n")


@pytest.mark.slow
def test_a_drain_moves_the_files_of_a_session_whose_variables_do_not_fit(deployment):
    worker = start_worker(deployment, SANDQ_SESSIONS_CHECKPOINT_MB=1)
    few_files, many_files = (Session(deployment.client()).open() for _ in range(2))
    few_files.value("import os; large = os.urandom(3 << 20); open('f', 'w').write('kept')")
    many_files.bash("head -c 3M /dev/urandom >large")

    worker.stop()

    start_worker(deployment)
    result = ok(few_files.run("open('f').read(), 'large' in globals()"))
    assert (result["value"], result["state_lost"]) == ("('kept', False)", True)
    assert result["restored"]["not_kept"] == ["large", "os"]
    assert refusal(many_files.run("1")) == LOST
