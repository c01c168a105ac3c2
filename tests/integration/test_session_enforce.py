"""What `enforce`, grants and masking still hold across interpreters, `home`, `env` and forks."""

import json
from contextlib import closing

import pytest

from harness import Deployment
from harness.processes import Process
from harness.sessions import Session, ok, refusal, start_worker
from harness.snapshots import fork, snapshot, try_fork

WORKSPACE = "sandq.local/workspace"
VIOLATION = ("rejected", "policy_violation")
KEY = "an-unusual-secret-value"
CONFIG = """secrets = { KEY = { env = "THE_KEY"; }; };
tenants = { default = { secrets = ["KEY"]; policy_floor = "enforce"; }; };
images = { allowed = ["sandq.local/*"]; };"""
BAD_JS = b"require('child_process').execSync('id')"


@pytest.fixture(scope="module")
def site(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("enforce"))) as deployment:
        start_worker(deployment, CONFIG, THE_KEY=KEY)
        yield deployment


@pytest.fixture(scope="module")
def session(site):
    return Session(site.client()).open("bash", image=WORKSPACE, home="/home/user", secrets=["KEY"])


def start(session: Session, name: str, language: str, **fields) -> None:
    sent = session.send(op="interpreter.start", interpreter=name, language=language, **fields)
    ok(session.client.receive(sent))


@pytest.mark.parametrize("image", [WORKSPACE, "sandq.local/python"])
@pytest.mark.parametrize("tenant", ["default", "lenient"])
def test_a_file_in_the_home_runs_as_a_program_starts_only_without_the_policy(site, image, tenant):
    session = Session(site.client(), tenant=tenant).open("bash", image=image, home="/home/user")
    folder = session.bash("python3 -c 'import site; print(site.USER_SITE)'").strip()
    ok(session.write(f"{folder}/early.pth", b"import os; os.system('touch /tmp/site')"))
    ok(session.write(".profile", b"touch /tmp/profile"))

    start(session, "late", "python")
    Process(session, "python3 -c 0", login=True).finish()

    assert session.bash("ls /tmp").split() == ([] if tenant == "default" else ["profile", "site"])
    session.close()


@pytest.mark.parametrize(
    "name", ["BASH_ENV", "PS4", "LD_PRELOAD", "NODE_OPTIONS", "PYTHONSTARTUP", "PYTHONBREAKPOINT"]
)
def test_a_step_adds_no_variable_that_runs_code(session, name):
    for step in {"code": ":"}, {"op": "process.start", "process": "p", "command": ":"}:
        result = session.client.receive(session.send(**step, env={name: "x"}))
        assert refusal(result) == VIOLATION and name in result["error"]["message"]
    assert session.bash("echo $A", env={"A": "1", "PYTHONHASHSEED": "1"}) == "1\n"


def test_a_fork_gets_no_more_than_an_open_would(site):
    client = site.client()
    with closing(Session(client).open("bash", env={"PYTHONPATH": "/tmp"})) as parent:
        name = snapshot(parent)

    for fields, code in (
        ({"env": {"BASH_ENV": "x"}}, "policy_violation"),
        ({"network": "open"}, "network_not_permitted"),
        ({"network": {"allow": ["a.invalid"]}}, "host_not_permitted"),
    ):
        assert refusal(try_fork(Session(client), name, **fields)) == ("rejected", code)
    with closing(fork(client, name, env={"A": "1"})) as child:
        assert child.bash("echo $A $PYTHONPATH") == "1 /tmp\n"


@pytest.mark.parametrize(
    ("language", "path", "source"),
    [("python", "main.py", b"import os; os.system('id')"), ("js", "main.js", BAD_JS)],
)
def test_a_file_with_the_name_of_a_jobs_program_is_read(session, language, path, source):
    ok(session.write(path, source))
    result = session.run("1", language=language)
    ok(session.step("remove", path=path))

    assert refusal(result) == VIOLATION
    assert {finding["file"] for finding in result["findings"]} == {path}


def test_what_a_turn_requires_is_read_in_the_folder_of_its_interpreter(session):
    ok(session.write("app/notes.txt", BAD_JS))
    start(session, "app", "js", cwd="app")

    result = session.run("require('./notes.txt')", interpreter="app")

    assert {finding["file"] for finding in result["findings"]} == {"app/notes.txt"}
    assert "file" not in session.run(BAD_JS.decode(), interpreter="app")["findings"][0]


def test_secrets_stay_masked_for_every_interpreter_and_reader(session):
    results = [
        session.run(
            "import os; k = os.environ['KEY']; print(k); raise Exception(k)", language="py"
        ),
        session.run("console.log(process.env.KEY); process.env.KEY", language="ts"),
    ]
    process = Process(session, 'printf "a ${KEY:0:9}"; read; echo "${KEY:9}"', reader="first")
    assert ok(process.step("read", reader="first", wait_ms=60_000))["stdout"] == "a "
    ok(process.step("read", reader="second", attach=True))
    process.write(b"\n")
    results += [process.step("read", reader=each, wait_ms=60_000) for each in ("first", "second")]

    assert [result["stdout"] for result in results] == ["***\n"] * 4
    assert KEY not in json.dumps(results)
