"""`replay_of`, as any sender can set it."""

from contextlib import closing

import pytest

from audited import json_lines, replay, replay_one, tables_holding, unique
from harness import Deployment
from harness.sessions import Session, ok, refusal
from harness.snapshots import snapshot, try_fork

REFUSED = ("invalid", "invalid_replay")
JOB = {
    "language": "bash",
    "code": "bash -s",
    "stdin": "echo old",
    "files": [{"path": "a", "content": "1"}],
}
JUDGED = {"language": "bash", "code": "bash -s", "cases": [{"stdin": "echo old"}]}
CHANGES = {
    "code": "echo new",
    "language": "python",
    "stdin": "echo new",
    "args": ["new"],
    "env": {"BASH_ENV": "a"},
    "input": 1,
    "files": [{"path": "a", "content": "2"}],
    "cases": [{"stdin": "echo new"}],
    "policy": "off",
    "network": "open",
}


def run_of(deployment, result: dict) -> int:
    return deployment.sql("SELECT run FROM code_executions WHERE id = %s", [result["id"]])[0].run


@pytest.fixture(scope="module")
def retired(_services, tmp_path_factory):
    """A job and a session have run on an image that today's worker does not permit."""
    with closing(Deployment(_services, tmp_path_factory.mktemp("retired"))) as deployment:
        old = deployment.start_worker('languages = { bash = { image = "sandq.local/node"; }; };')
        ok(deployment.call(JOB | {"id": "job"}))
        ok(deployment.call(JUDGED | {"id": "judged"}))
        with closing(Session(deployment.client(), "old").open("bash", id="open")) as session:
            ok(session.run("echo old", id="turn"))
        old.stop()
        deployment.start_worker()
        yield deployment


def as_replay(deployment, id: str) -> dict:
    [row] = deployment.sql("SELECT run, image FROM code_executions WHERE id = %s", [id])
    return {"replay_of": row.run} | ({} if id == "turn" else {"image": row.image})


def test_the_same_job_runs_on_its_old_image_with_any_limits(retired):
    job = JOB | as_replay(retired, "job")

    result = ok(retired.call(job | {"limits": {"memory_mb": 64}, "context": {"user_id": "ada"}}))

    assert (result["stdout"], result["image"]) == ("old\n", job["image"])
    other = retired.call(job | {"image": "sandq.local/python"})
    assert refusal(other) == ("rejected", "image_not_permitted")
    assert {line["verdict"] for line in replay(retired).values()} == {"same"}


@pytest.mark.parametrize("field", CHANGES)
def test_a_job_that_differs_is_refused(retired, field):
    job = JOB | as_replay(retired, "job") | {field: CHANGES[field]}
    if field == "cases":
        del job["stdin"]

    result = retired.call(job)

    assert refusal(result) == REFUSED
    assert f"`{'stdin' if field == 'cases' else field}`" in result["error"]["message"]


def test_a_new_checker_cannot_feed_code_to_a_program_on_its_old_image(retired):
    job = JUDGED | as_replay(retired, "judged")
    where = "command -v node && exit 42; exit 43"
    checker = {"language": "bash", "code": where}
    feeds = checker | {"code": "echo 'echo new'; exit 42", "interactive": True}

    checked = ok(retired.call(job | {"checker": checker}))

    assert (checked["image"], checked["verdict"]) == (job["image"], "wrong_answer")
    assert refusal(retired.call(job | {"checker": feeds})) == ("rejected", "image_not_permitted")


def test_packages_cannot_be_added(sandq):
    job = {"language": "python", "code": "pass"}
    run = run_of(sandq, sandq.call(job))
    assert refusal(sandq.call(job | {"replay_of": run, "dependencies": ["six"]})) == REFUSED


def test_a_run_of_another_tenant_is_as_good_as_none(retired):
    for fields in ({"tenant": "acme"}, {"replay_of": 999_999_999}):
        result = retired.call(JOB | as_replay(retired, "job") | fields)
        assert refusal(result) == REFUSED and "has no run" in result["error"]["message"]


def test_a_replayed_session_takes_only_the_steps_of_its_original(retired):
    turn = as_replay(retired, "turn")
    with closing(Session(retired.client()).open("bash", **as_replay(retired, "open"))) as session:
        assert refusal(session.run("echo new")) == REFUSED
        assert refusal(session.run("echo new", **turn)) == REFUSED
        assert refusal(session.write("a", b"new")) == REFUSED
        assert refusal(session.step("pause")) == REFUSED
        ok(session.step("pause", replay_of=as_replay(retired, "open")["replay_of"]))
        assert refusal(session.step("snapshot", snapshot="taken")) == REFUSED
        [(name,)] = retired.sql("SELECT name FROM checkpoints WHERE session = %s", [session.name])
        stranger = try_fork(Session(retired.client()), name)
        assert refusal(stranger) == ("rejected", "image_not_permitted")
        assert ok(session.run("echo old", **turn))["stdout"] == "old\n"
    with closing(Session(retired.client()).open("bash")) as session:
        assert refusal(session.run("echo old", **turn)) == REFUSED


def test_a_replayed_fork_starts_only_from_its_originals_checkpoint(sandq):
    parent, child, again = (Session(sandq.client()) for _ in range(3))
    with closing(parent.open("bash")), closing(child):
        name = snapshot(parent)
        run = run_of(sandq, ok(try_fork(child, name)))
        ok(child.step("pause"))

        assert refusal(child.step("close", replay_of=run)) == REFUSED
        assert refusal(again.step("open", language="bash", replay_of=run)) == REFUSED
        assert refusal(try_fork(again, snapshot(parent, name), replay_of=run)) == REFUSED
    ok(sandq.call({"op": "snapshot.delete", "snapshot": name}))


def test_erasing_spares_a_job_that_only_claims_to_be_a_replay(sandq):
    original = sandq.call(JOB)
    claim = JOB | {"replay_of": run_of(sandq, original)}
    strangers = [sandq.call(claim | {"code": "echo new"}), sandq.call(claim | {"code": 1})]

    [done] = json_lines(sandq, "audit", "erase", "--id", original["id"])

    strangers.append(sandq.call(claim | {"code": "echo new"}))
    assert done["erased"] == 1
    for stranger in strangers:
        [row] = json_lines(sandq, "audit", "show", stranger["id"])
        assert (row["status"], row["replay_of"], row["erased_at"]) == ("invalid", None, None)


def test_erasing_reaches_a_replay_that_was_refused_for_its_limits(sandq):
    secret = unique("secret")
    job = JOB | {"stdin": f": {secret}"}
    original = sandq.call(job)
    too_much = {"replay_of": run_of(sandq, original), "limits": {"memory_mb": 1 << 19}}
    assert refusal(sandq.call(job | too_much)) == ("invalid", "invalid_job")

    json_lines(sandq, "audit", "erase", "--id", original["id"])

    assert tables_holding(sandq, secret) == []


def test_an_image_that_has_another_id_here_is_found_by_its_content(sandq):
    """The audit is changed to what a worker on Docker's other image store would have recorded."""
    original = ok(sandq.call(JOB))
    with closing(Session(sandq.client()).open("bash")) as session:
        turn = ok(session.run("echo 1"))
    sandq.sql(
        "UPDATE code_executions SET image = %s WHERE id = %s OR session = %s",
        ["sha256:" + "0" * 64, original["id"], session.name],
    )

    for id in (original["id"], turn["id"]):
        line = replay_one(sandq, id)
        assert (line["verdict"], line["image"]) == ("same", original["image"])
