"""The audit and the replay of sessions that were forked, paused or moved."""

import signal
from contextlib import closing

import pytest

from audited import diffs, json_lines, outcomes, replay, rewrite, started, tables_holding, unique
from harness import wait_until
from harness.fleet import PATIENCE
from harness.registry import Registry
from harness.sessions import Session, attempts, await_checkpoint, ok, refusal, start_worker
from harness.snapshots import fork, snapshot

UNSAVED = "import socket; kept = 1; {name} = socket.socket()"


def stored(deployment) -> tuple[list, list]:
    """Every snapshot, and whatever else a replay has left."""
    return (
        deployment.sql(
            "SELECT id, name FROM checkpoints WHERE NOT automatic OR session LIKE %s ORDER BY id",
            ["replay-%"],
        ),
        deployment.sql("SELECT name FROM sessions WHERE name LIKE %s", ["replay-%"]),
    )


def replay_cleanly(deployment, session: Session, *flags, exit_code: int = 0) -> dict:
    before = stored(deployment)
    lines = replay(deployment, "--session", session.name, *flags, exit_code=exit_code)
    assert stored(deployment) == before
    return lines


def opening(deployment, session: Session) -> dict:
    return json_lines(deployment, "audit", "list", "--session", session.name)[-1]


def replays_of(deployment, session: Session) -> int:
    query = "SELECT run FROM code_executions WHERE replay_of = %s AND op = 'session.open'"
    return len(deployment.sql(query, [opening(deployment, session)["run"]]))


def delete(deployment, name: str) -> None:
    ok(deployment.call({"op": "snapshot.delete", "snapshot": name}))


def test_a_fork_of_a_fork_replays_from_the_nearest_checkpoint_that_is_left(sandq):
    with closing(Session(sandq.client()).open("bash")) as root:
        root.bash("x=1; echo a >f", id=root.name)
        first = snapshot(root)
        with closing(fork(sandq.client(), first, limits={"memory_mb": 99})) as child:
            child.bash("x=$((x + 10)); echo b >>f")
            second = snapshot(child)
            child.bash("x=later")
        with closing(fork(sandq.client(), second)) as leaf:
            ok(leaf.step("open", **{"from": second}))
            assert leaf.bash("echo $x $(cat f)") == "11 a b\n"

        def ancestors_run() -> tuple[int, int]:
            assert outcomes(replay_cleanly(sandq, leaf)) == ["same"] * 4
            return replays_of(sandq, root), replays_of(sandq, child)

        assert ancestors_run() == (0, 0)
        root.bash("x=newer")
        snapshot(root, second)
        assert ancestors_run() == (0, 1)
        delete(sandq, first)
        assert ancestors_run() == (1, 2)
    assert outcomes(replay_cleanly(sandq, root)) == ["same"] * 6
    delete(sandq, second)

    run, origin = opening(sandq, leaf), opening(sandq, child)["run"]
    assert origin == run["from_session_run"] < run["from_last_run"] < run["run"]
    assert f"(fork of run {origin})" in sandq.cli("audit", "list", "--id", run["id"]).stdout
    assert f"from_session_run {origin}\n" in sandq.cli("audit", "show", run["id"]).stdout

    for removal, reason in (("erase", "erased"), ("prune", "session_incomplete")):
        json_lines(sandq, "audit", removal, "--id", root.name, "--until", "2999-01-01")
        lines = replay_cleanly(sandq, leaf, exit_code=2)
        assert outcomes(lines) == [reason] * 4
        assert f"run {opening(sandq, root)['run']} opened" in lines[run["id"]]["message"]


def test_a_replay_is_paused_where_its_original_moved_and_loses_the_same(deployment):
    first, lost = start_worker(deployment), unique("socket").replace("-", "_")
    session = Session(deployment.client()).open()
    session.value(UNSAVED.format(name=lost))
    ok(session.client.receive(session.send(op="process.start", process="p", command="sleep 600")))
    waiting = session.send(op="process.read", process="p", wait_ms=600_000, id="read")
    wait_until(lambda: attempts(deployment, "read"), PATIENCE, "the read")
    first.stop()
    start_worker(deployment)
    assert refusal(session.client.receive(waiting)) == ("invalid", "process_not_found")
    assert session.run(lost)["exception"]["type"] == "NameError"
    ok(session.step("pause"))
    assert session.value("kept", id="woke") == "1"
    session.close()

    lines = json_lines(deployment, "replay", "--since", "1h")

    assert [line["verdict"] for line in lines if line["id"] != "read"] == ["same"] * 7
    assert stored(deployment) == ([], [])
    moved = json_lines(deployment, "audit", "export", "--id", "read")[-1]
    assert moved["woke_from"] == session.worker != moved["worker"]
    assert moved["restored"] == {"not_kept": [lost], "processes_ended": 1}
    listing = deployment.cli("audit", "list", "--session", session.name).stdout
    for text in ("(woke) kept", "(moved) (process.read ", "(process.start) sleep 600"):
        assert text in listing
    json_lines(deployment, "audit", "erase", "--session", session.name)
    wait_until(lambda: tables_holding(deployment, lost) == [], PATIENCE, "the erasure")


@pytest.mark.slow
def test_a_loss_that_the_replay_does_not_share_is_named_and_is_no_difference(sandq):
    with closing(Session(sandq.client()).open("bash")) as session:
        session.bash("x=1")
        ok(session.step("pause"))
        woke, same = ok(session.run("echo $x")), ok(session.run("echo 2"))
    # As if its worker had had to move it without its variables.
    lost = {"not_kept": ["x"], "processes_ended": 0}
    rewrite(sandq, woke["id"], "result", stdout="\n", restored=lost, state_lost=True)

    lines = replay_cleanly(sandq, session)

    assert [lines[woke["id"]]["reason"], lines[same["id"]]["verdict"]] == ["state_differs", "same"]


@pytest.mark.slow
def test_sessions_replay_after_a_crash_and_so_does_one_opened_from_a_lost_one(deployment):
    owner = start_worker(deployment)
    quiet, busy = (Session(deployment.client()).open("bash") for _ in range(2))
    for session in quiet, busy:
        session.bash("x=kept")
        await_checkpoint(deployment, session)
    running = busy.begin("x=undone; echo; sleep 600", id="running")
    owner.kill()
    start_worker(deployment)
    assert refusal(busy.client.receive(running)) == ("invalid", "session_lost")
    assert quiet.bash("echo $x") == "kept\n"
    name = f"checkpoint:{opening(deployment, busy)['run']}"
    with closing(fork(deployment.client(), name)) as heir:
        assert heir.bash("echo $x") == "kept\n"

    assert outcomes(replay_cleanly(deployment, quiet)) == ["same"] * 3
    for ancestors_run in range(2):
        assert outcomes(replay_cleanly(deployment, heir)) == ["same"] * 3
        assert replays_of(deployment, busy) == ancestors_run
        busy.close()


@pytest.mark.slow
def test_a_turn_that_a_drain_cut_short_is_no_difference(deployment):
    owner = start_worker(deployment, SANDQ_WORKER_DRAIN_TIMEOUT_S=1)
    session = Session(deployment.client()).open("bash")
    running = session.begin("echo; sleep 600")
    owner.stop()
    start_worker(deployment)
    assert session.client.receive(running)["status"] == "timeout"

    assert outcomes(replay_cleanly(deployment, session)) == ["same", "no_result"]


@pytest.mark.slow
def test_a_fork_replays_on_a_retired_image_and_on_another(deployment):
    old = start_worker(deployment, 'images = { allowed = ["sandq.local/node"]; };')
    with closing(Session(deployment.client()).open("bash", image="sandq.local/node")) as root:
        root.bash("x=$(command -v node); echo $x")
        name = snapshot(root)
    with closing(fork(deployment.client(), name)) as child:
        turn = ok(child.run("echo $x"))
        ok(child.step("pause"))
        child.bash(":")
    old.stop()
    start_worker(deployment, 'images = { allowed = ["sandq.local/python"]; };')

    assert outcomes(replay_cleanly(deployment, child)) == ["same"] * 5
    line = replay_cleanly(deployment, child, "--image", "sandq.local/python", exit_code=1)[
        turn["id"]
    ]
    assert list(diffs(line)) == ["stdout"] and "ancestors" in line["note"]
    again = json_lines(deployment, "replay", "--id", line["replay_id"])
    assert {each["verdict"] for each in again} == {"same"}


@pytest.mark.slow
def test_ctrl_c_during_an_ancestors_step_leaves_nothing(sandq):
    with closing(Session(sandq.client()).open("bash")) as root:
        turn = ok(root.run(":"))
        name = snapshot(root)
    child = fork(sandq.client(), name)
    child.close()
    delete(sandq, name)
    code = unique("sleep 600 #")
    rewrite(sandq, turn["id"], "job", code=code)
    before = stored(sandq)

    with started(sandq, "replay", "--session", child.name) as process:
        query = "SELECT run FROM code_executions WHERE code_preview = %s"
        wait_until(lambda: sandq.sql(query, [code]), PATIENCE, "the ancestor's turn")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130

    wait_until(lambda: stored(sandq) == before, PATIENCE, "the close")


@pytest.mark.slow
def test_a_turn_that_waited_for_packages_across_a_drain_replays(deployment):
    with closing(Registry()) as registry:
        name = registry.add_wheel("held")
        release = registry.hold(name)
        owner = start_worker(deployment, SANDQ_WORKER_DRAIN_TIMEOUT_S=1, **registry.settings())
        session = Session(deployment.client()).open()
        session.value("x = 1")
        sent = session.send(code="import held; x += 1", dependencies=[name], id="turn")
        wait_until(lambda: registry.downloads[name], PATIENCE, "the download")
        owner.stop()
        release.set()
        start_worker(deployment, **registry.settings())
        ok(session.client.receive(sent))
        assert session.value("x") == "2"
        assert attempts(deployment, "turn") == ["interrupted", "ok"]

        lines = json_lines(deployment, "replay", "--session", session.name)

    assert [line["verdict"] for line in lines] == ["same", "same", "skipped", "same", "same"]
