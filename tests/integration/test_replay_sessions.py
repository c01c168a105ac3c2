"""`sandq replay` of sessions."""

import signal

from audited import diffs, json_lines, outcomes, replay, rewrite, started, tables_holding, unique
from harness import wait_until


class Session:
    def __init__(self, deployment, **settings) -> None:
        self.deployment = deployment
        self.name = unique("session")
        self.settings = {"op": "session.open", "language": "python"} | settings
        self.ids: list[str] = []
        assert self.send(**self.settings)["status"] == "ok"

    def send(self, **fields) -> dict:
        result = self.deployment.call({"session": self.name} | fields)
        self.ids.append(result["id"])
        return result

    def turn(self, code: str, **fields) -> dict:
        return self.send(**{"language": "python", "code": code} | fields)

    def close(self) -> None:
        assert self.send(op="session.close")["status"] == "ok"


def replayed_steps(deployment, opening_run: int) -> list:
    return deployment.sql(
        "SELECT step.op, step.status FROM code_executions opening"
        " JOIN code_executions step ON step.session_run = opening.run"
        " WHERE opening.replay_of = %s ORDER BY step.run",
        [opening_run],
    )


def test_any_step_replays_the_whole_session_in_order(sandq):
    session = Session(sandq, limits={"memory_mb": 200})
    session.send(op="session.write", files=[{"path": "in", "content": "20"}])
    session.turn("n = int(open('in').read())")
    session.send(**session.settings)
    assert session.turn("n += 1; n * 2", limits={"timeout_ms": 20000})["value"] == "42"
    session.turn("cat in in >out", language="bash")
    session.send(op="session.read", paths=["out"])
    session.send(op="session.list")
    session.close()

    for flags in (["--id", session.ids[4]], ["--session", session.name]):
        lines = replay(sandq, *flags)
        assert list(lines) == session.ids
        assert outcomes(lines) == ["same"] * 9


def test_a_value_is_compared_and_the_live_session_is_left_alone(sandq):
    session = Session(sandq)
    session.turn("import random; n = globals().get('n', 0) + 1")
    session.turn("random.getrandbits(99)")

    lines = replay(sandq, "--session", session.name, exit_code=1)

    assert outcomes(lines) == ["same", "same", "different"]
    assert list(diffs(lines[session.ids[2]])) == ["value"]
    assert replayed_steps(sandq, lines[session.ids[0]]["run"])[-1] == ("session.close", "ok")
    assert session.turn("n")["value"] == "1"
    session.close()


def test_a_file_that_can_no_longer_be_read_is_a_difference(sandq):
    session = Session(sandq)
    session.turn("open('a', 'w').close()")
    session.send(op="session.read", paths=["a"])
    session.close()
    rewrite(sandq, session.ids[1], "job", code="")

    lines = replay(sandq, "--session", session.name, exit_code=1)

    assert outcomes(lines) == ["same", "different", "different", "same"]


def test_sessions_of_one_name_are_replayed_apart(sandq):
    session = Session(sandq)
    for _ in range(3):
        assert session.turn("n = globals().get('n', 0) + 1; n")["value"] == "1"
        session.close()
        session.send(**session.settings)
    session.close()

    assert outcomes(replay(sandq, "--session", session.name)) == ["same"] * 11
    assert list(replay(sandq, "--id", session.ids[4])) == session.ids[3:6]


def test_steps_after_an_erased_one_are_skipped(sandq):
    session = Session(sandq)
    for code in ("n = 1", "n += 1", "n"):
        session.turn(code)
    session.close()
    json_lines(sandq, "audit", "erase", "--id", session.ids[2])

    assert outcomes(replay(sandq, "--session", session.name)) == ["same"] * 2 + ["erased"] * 3

    json_lines(sandq, "audit", "prune", "--id", session.ids[0], "--until", "2999-01-01")
    lines = replay(sandq, "--session", session.name, exit_code=2)
    assert outcomes(lines) == ["session_incomplete"] * 4


def test_erasing_a_user_reaches_the_turns_of_their_session(sandq):
    secret, user = unique("secret"), unique("user")
    session = Session(sandq, context={"user_id": user, "email": secret})
    session.turn(f"print({secret!r})")
    replay(sandq, "--user", user)

    json_lines(sandq, "audit", "erase", "--user", user)

    assert tables_holding(sandq, secret) == []
    assert session.send(op="session.snapshot", snapshot=user)["error"]["code"] == "content_erased"
    assert tables_holding(sandq, secret) == []
    session.close()


def test_erasing_reaches_the_chunks_of_a_checkpoint_that_was_never_finished(sandq):
    secret, user = unique("secret"), unique("user")
    Session(sandq, language="bash", context={"user_id": user}).close()
    store = "SELECT store_checkpoint_chunk('default', '[]', repeat('a', 64), %s, %s, NULL)"
    sandq.sql(store, [len(secret), secret.encode()])
    assert tables_holding(sandq, secret)

    json_lines(sandq, "audit", "erase", "--user", user)

    assert tables_holding(sandq, secret) == []


def test_ctrl_c_closes_the_new_session(sandq):
    session = Session(sandq)
    session.turn("pass")
    session.close()
    rewrite(sandq, session.ids[1], "job", code="import time; time.sleep(1000)")
    [opening] = json_lines(sandq, "audit", "list", "--id", session.ids[0])

    with started(sandq, "replay", "--session", session.name) as process:
        wait_until(lambda: ("run", "running") in replayed_steps(sandq, opening["run"]))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130

    ended = [("session.open", "ok"), ("run", "cancelled"), ("session.close", "ok")]
    wait_until(lambda: replayed_steps(sandq, opening["run"]) == ended)


def test_a_refused_step_that_wrote_files_is_not_passed_over(sandq):
    session = Session(sandq)
    files = [{"path": "data", "content": "1"}]
    assert session.turn("eval('1')", policy="enforce", files=files)["status"] == "rejected"
    assert session.turn("open('data').read()")["value"] == "'1'"
    session.close()

    lines = replay(sandq, "--session", session.name)

    assert outcomes(lines) == ["same", *["no_result"] * 3]
