"""Who the audit says took a session's steps, and how it prints users' text."""

import json

from audited import ids, json_lines, tables_holding, unique
from harness import docker
from harness.sessions import Session, ok, outdate_checkpoints, refusal

OVERRIDE = "\u202e"


def test_every_step_has_the_sessions_user_and_agent(sandq):
    user, agent, secret = unique("user"), unique("agent"), unique("secret")
    context = {"user_id": user, "agent_id": agent}
    session = Session(sandq.client()).open("bash", id=unique(), context=context)
    steps = [
        ok(session.run("echo 1")),
        ok(session.write("a", b"1")),
        ok(session.step("list")),
        ok(session.step("open", language="bash")),
        session.run(f": {secret}", args=["refused"]),
        ok(session.step("close")),
    ]

    for flags in (["--user", user], ["--agent", agent]):
        assert ids(sandq, "list", *flags)[:-1] == [step["id"] for step in reversed(steps)]
    json_lines(sandq, "audit", "erase", "--user", user)
    assert tables_holding(sandq, secret) == []


def test_a_step_may_name_its_own_and_keeps_them_when_the_session_is_lost(sandq):
    agent = unique("agent")
    session = Session(sandq.client()).open("bash", context={"user_id": "ada", "agent_id": agent})
    ok(session.run(":", context={"user_id": "bob"}))
    outdate_checkpoints(sandq, session.name)
    docker("kill", session.container())
    for _ in range(2):
        assert refusal(session.run(":")) == ("invalid", "session_lost")

    rows = json_lines(sandq, "audit", "list", "--agent", agent)

    assert [row["user_id"] for row in rows] == ["ada", "ada", "bob", "ada"]


def test_no_bidirectional_control_is_printed_as_it_is(sandq):
    id = unique(OVERRIDE)
    ok(sandq.run("bash", f"echo {OVERRIDE} $SRANDOM", id=id, context={"user_id": id}))

    for args in (
        ["audit", "list", "--id", id],
        ["audit", "show", id],
        ["audit", "stats", "--by", "user", "--id", id],
        ["replay", "--id", id],
        ["cancel", id],
    ):
        for form in ([], ["--json"]):
            shown = sandq.cli(*args, *form).stdout
            assert "\\u202e" in shown and OVERRIDE not in shown, args + form
    assert json_lines(sandq, "audit", "export", "--id", id)[0]["job"]["id"] == id
    assert "\\u202e" in sandq.cli("audit", "list", "--language", OVERRIDE).stderr


def test_results_printed_as_json_are_escaped_and_mean_the_same(sandq, tmp_path):
    code = f"echo {OVERRIDE}"
    jobs = tmp_path / "jobs.jsonl"
    jobs.write_text(json.dumps({"language": "bash", "code": code}))

    for args in (["run", "-n", "-l", "bash", "-c", code, "--json"], ["batch", str(jobs)]):
        shown = sandq.cli(*args).stdout
        assert OVERRIDE not in shown and json.loads(shown)["stdout"] == f"{OVERRIDE}\n"
