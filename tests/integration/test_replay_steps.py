"""`sandq replay` of the steps about files and processes, and of installs from inside."""

import time
from contextlib import closing

import pytest

from audited import diffs, json_lines, outcomes, replay, rewrite
from harness.registry import Registry
from harness.sessions import Session, ok, start_worker


def process(session: Session, op: str, name: str, **fields) -> dict:
    return ok(session.client.receive(session.send(op=f"process.{op}", process=name, **fields)))


def read_to_end(session: Session, name: str) -> dict:
    while (read := process(session, "read", name, wait_ms=60_000))["running"]:
        pass
    return read


def changed(lines: dict) -> dict[str, list[str]]:
    return {id: list(diffs(line)) for id, line in lines.items() if line["verdict"] != "same"}


def test_file_steps_and_their_refusals_are_compared_without_times(sandq):
    files = [
        {"path": "d/a", "content": "1", "mode": 0o600},
        {"path": "d/link", "type": "link", "target": "a"},
    ]
    with closing(Session(sandq.client()).open("bash")) as session:
        write = ok(session.step("write", files=files))
        ok(session.step("mkdir", path="/tmp/x/y"))
        assert session.step("stat", path="absent")["error"]["reason"] == "not_found"
        assert session.step("remove", path="d")["error"]["reason"] == "not_empty"
        ok(session.step("move", path="d", to="/tmp/d"))
        stat = ok(session.step("stat", path="/tmp/d/a"))
        ok(session.step("remove", path="/tmp/x", recursive=True))
        listing = ok(session.step("list", path="/tmp/d"))
    assert outcomes(replay(sandq, "--session", session.name)) == ["same"] * 10

    files = [files[0] | {"mode": 0o644}, files[1] | {"target": "b"}]
    rewrite(sandq, write["id"], "job", files=files)
    assert changed(replay(sandq, "--session", session.name, exit_code=1)) == {
        stat["id"]: ["files//tmp/d/a"],
        listing["id"]: ["files//tmp/d/a", "files//tmp/d/link"],
    }

    json_lines(sandq, "audit", "prune", "--id", write["id"], "--until", "2999-01-01")
    lines = replay(sandq, "--session", session.name)
    assert outcomes(lines) == ["same"] + ["session_incomplete"] * 8


def test_a_server_is_started_tested_read_and_killed_again(sandq):
    server = "sleep 0.3; exec python3 -m http.server -b 127.0.0.1"
    fetch = "import urllib.request as r; r.urlopen('http://127.0.0.1:8000').status"
    with closing(Session(sandq.client()).open()) as session:
        process(session, "start", "web", command=server)
        assert "Serving" in process(session, "read", "web", wait_ms=60_000)["stdout"]
        assert session.value(fetch) == "200"
        assert "GET" in process(session, "read", "web", wait_ms=60_000)["stderr"]
        ok(session.client.receive(session.send(op="process.list")))
        process(session, "kill", "web", signal="TERM")
        read_to_end(session, "web")
        process(session, "start", "check", command="echo $SRANDOM; read x; exit $x")
        process(session, "read", "check", wait_ms=60_000)
        process(session, "write", "check", stdin="3\n")
        end = read_to_end(session, "check")

    lines = replay(sandq, "--session", session.name, exit_code=1)

    assert changed(lines) == {end["id"]: ["stdout"]}


@pytest.mark.slow
def test_a_replay_waits_as_its_client_did_and_excuses_a_step_that_ran_beside_a_turn(sandq):
    with closing(Session(sandq.client()).open("bash")) as session:
        process(session, "start", "slow", command="sleep 1; touch ready")
        time.sleep(6)
        session.bash("ls ready")
        running = session.begin("echo 1 >log; echo; until [ -e go ]; do sleep 0.1; done")
        read = ok(session.step("read", paths=["log"]))
        ok(session.write("go", b""))
        ok(session.client.receive(running))

    lines = replay(sandq, "--session", session.name)

    assert lines.pop(read["id"])["reason"] == "timing"
    assert outcomes(lines) == ["same"] * 6


@pytest.mark.slow
def test_installs_from_inside_get_the_versions_that_they_had(deployment):
    names = ["plain", "upgraded", "later", "imported"]
    config = f"installers = {{ pip = {{ more_packages = {names}; }}; }};".replace("'", '"')
    with closing(Registry()) as registry:
        for name in names:
            registry.add_wheel(name)
        start_worker(deployment, config, **registry.settings())
        with closing(Session(deployment.client()).open()) as session:
            session.value("!pip install plain upgraded")
            registry.add_wheel("upgraded", "2.0")
            assert "upgraded-2.0" in session.bash("pip install -U upgraded")
            process(session, "start", "p", command="pip install later; python -c 'import imported'")
            read_to_end(session, "p")
            ok(session.step("pause"))
            assert session.bash("pip freeze | grep -cE '^(plain|later|imported)==1.0'") == "3\n"
            session.value("import pandas; display(pandas.DataFrame({'a': [1]}))")
        for name in names:
            registry.add_wheel(name, "3.0")

        assert set(outcomes(replay(deployment, "--session", session.name))) == {"same"}
