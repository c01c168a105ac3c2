"""Several interpreters in one session: their steps, what they share, and what they keep apart."""

from contextlib import closing

import pytest

from audited import outcomes, replay
from harness.sessions import WHOLE, Session, await_checkpoint, ok, refusal, start_worker
from harness.snapshots import fork, snapshot

WORKSPACE = "sandq.local/workspace"
DEFAULTS = ["python", "javascript", "typescript", "bash"]


def step(session: Session, op: str, name: str | None = None, **fields) -> dict:
    return session.client.receive(session.send(op=f"interpreter.{op}", interpreter=name, **fields))


def start(session: Session, name: str, language: str = "python", **fields) -> None:
    ok(step(session, "start", name, language=language, **fields))


def listed(session: Session) -> list[tuple[str, str, str]]:
    entries = ok(step(session, "list"))["interpreters"]
    return [(each["interpreter"], each["language"], each["cwd"]) for each in entries]


def names(session: Session) -> list[str]:
    return [name for name, _, _ in listed(session)]


@pytest.fixture(scope="module")
def shared(sandq):
    with closing(Session(sandq.client()).open(image=WORKSPACE)) as session:
        yield session


@pytest.fixture
def opened(sandq):
    sessions = []

    def open_one(language: str = "python", **fields) -> Session:
        sessions.append(Session(sandq.client()).open(language, **{"image": WORKSPACE} | fields))
        return sessions[-1]

    yield open_one
    for session in sessions:
        session.close()


def test_each_language_has_a_default_interpreter_and_all_share_files(shared):
    assert listed(shared)[:4] == [(name, name, "/sandbox") for name in DEFAULTS]

    shared.value("x = 'py'; open('note', 'w').write('shared')")
    shared.value("let x = require('fs').readFileSync('note', 'utf8')", language="js")
    shared.value("const x: number = 3", language="typescript")
    shared.bash("x=$(cat note)!")

    assert [shared.value("x", interpreter=name) for name in DEFAULTS[:3]] == [
        "'py'",
        "'shared'",
        "3",
    ]
    assert ok(shared.run("echo $x", interpreter="bash"))["stdout"] == "shared!\n"


def test_a_named_interpreter_has_its_own_variables_folder_and_count(shared):
    shared.bash("mkdir 'a b'")
    start(shared, "one", cwd="a b")
    start(shared, "two", "js", cwd="/tmp")
    shared.value("mine = 0")

    first = ok(shared.run("import os; y = 1; os.getcwd(), 'mine' in dir()", interpreter="one"))
    assert (first["value"], first["turn"]) == ("('/sandbox/a b', False)", 1)
    assert shared.run("1 / 0", interpreter="one")["turn"] == 2
    assert shared.value("process.cwd()", interpreter="two") == "'/tmp'"
    assert listed(shared)[4:] == [("one", "python", "/sandbox/a b"), ("two", "javascript", "/tmp")]

    ok(step(shared, "restart", "one"))
    again = ok(shared.run("import os; os.getcwd(), 'y' in dir()", interpreter="one"))
    assert (again["value"], again["turn"]) == ("('/sandbox/a b', False)", 1)
    assert "state_lost" not in again

    for name in "one", "two":
        ok(step(shared, "stop", name))
    assert names(shared) == DEFAULTS
    assert shared.value("mine") == "0"


def test_a_default_interpreter_that_is_stopped_starts_afresh(shared):
    for language, code in ("python", "'gone' in dir()"), ("javascript", "'gone' in globalThis"):
        shared.value("gone = 1", language=language)
        ok(step(shared, "stop", language))
        result = ok(shared.run(code, language=language))
        assert (result["value"].lower(), result["turn"]) == ("false", 1)


def test_a_stop_ends_what_the_interpreter_left_running(shared):
    start(shared, "parent", "bash")
    pid = ok(shared.run("sleep 600 & echo $!", interpreter="parent"))["stdout"].strip()
    ok(step(shared, "stop", "parent"))
    shared.bash(f"while [ -e /proc/{pid} ]; do sleep 0.01; done")


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"code": "1", "interpreter": "nobody"}, "interpreter_not_found", "interpreter.start"),
        ({"op": "interpreter.stop", "interpreter": "py"}, "interpreter_not_found", '"py"'),
        ({"op": "interpreter.restart", "interpreter": "c"}, "interpreter_not_found", '"c"'),
        ({"op": "interpreter.stop"}, "invalid_job", "interpreter: is required"),
        ({"code": "1", "interpreter": "bash", "language": "js"}, "invalid_job", "runs bash"),
        (
            {"op": "interpreter.start", "interpreter": "c", "language": "c"},
            "invalid_job",
            "c has no",
        ),
        ({"code": "", "language": "bash", "env": {"a.b": ""}}, "invalid_job", '"a.b"'),
        (
            {"code": "", "language": "bash", "env": {"__sandq_turn": ""}},
            "invalid_job",
            "cannot set",
        ),
        ({"code": "", "language": "bash", "env": {"RANDOM": "a[$(id)]"}}, "invalid_job", "RANDOM"),
        ({"code": "", "language": "js", "dependencies": ["a==1"]}, "invalid_job", "dependencies"),
    ],
)
def test_a_step_that_cannot_be_served_says_why(shared, fields, code, words):
    result = shared.client.receive(shared.send(**fields))
    assert refusal(result) == ("invalid", code)
    assert words in result["error"]["message"]


def test_a_start_that_fails_leaves_no_interpreter(shared):
    result = step(shared, "start", "lost", language="python", cwd="nowhere")
    assert refusal(result) == ("invalid", "interpreter_refused")
    assert "/sandbox/nowhere" in result["error"]["message"]
    assert "lost" not in names(shared)

    start(shared, "lost", "bash")
    for taken in "lost", "typescript":
        assert refusal(step(shared, "start", taken, language="bash"))[1] == "interpreter_exists"
    ok(step(shared, "stop", "lost"))


def test_a_language_that_the_image_lacks_is_refused_and_harms_nothing(opened):
    session = opened(image=None)
    session.value("x = 1")
    file = {"path": "unwritten", "content": ""}

    for result in (
        session.run("1", language="javascript", files=[file]),
        step(session, "start", "n", language="typescript"),
    ):
        assert refusal(result) == ("invalid", "invalid_job")
        assert "has no `node`" in result["error"]["message"]
    assert names(session) == ["python", "bash"]
    assert session.value("import os; x, os.listdir()") == "(1, [])"


@pytest.mark.parametrize(
    ("language", "show", "fail"),
    [
        ("python", "import os; os.system('echo ${A-none} $HOME')", "1 / 0"),
        ("js", "process.stdout.write(child.execSync('echo ${A-none} $HOME'))", "process.exit(1)"),
        ("bash", "sh -c 'echo ${A-none} $HOME'", ": ${unset?}"),
    ],
)
def test_a_turns_variables_last_for_that_turn(shared, language, show, fail):
    shared.value("child = require('child_process'); 0", language="js")
    env = {"A": "é='1'$(x)", "HOME": "/tmp"}

    assert ok(shared.run(show, language=language, env=env))["stdout"] == "é='1'$(x) /tmp\n"
    assert ok(shared.run(show, language=language))["stdout"] == "none /home/sandbox\n"
    assert shared.run(fail, language=language, env=env)["status"] == "error"
    assert ok(shared.run(show, language=language))["stdout"] == "none /home/sandbox\n"


def test_a_list_does_not_wait_for_a_turn_and_a_cancel_spares_the_others(sandq, shared):
    shared.value("kept = 1")
    start(shared, "deaf")
    code = "import signal; signal.signal(2, signal.SIG_IGN); print('on')\nwhile True: pass"
    sent = shared.begin(code, interpreter="deaf", id="endless")

    assert names(shared)[-1] == "deaf"
    sandq.cli("cancel", "endless")
    assert shared.client.receive(sent)["status"] == "cancelled"
    spared = ok(shared.run("kept"))
    assert (spared["value"], spared.get("lost_earlier")) == ("1", None)
    assert shared.run("", interpreter="deaf")["lost_earlier"] == {}
    ok(step(shared, "stop", "deaf"))


def test_python_imports_from_its_folder_and_is_refused_once_that_is_gone(shared):
    shared.bash("mkdir app; echo n = 7 >app/beside.py")
    start(shared, "app", cwd="app")
    result = ok(shared.run("import beside; beside.n", interpreter="app"))
    assert (result["value"], result.get("findings")) == ("7", None)

    shared.run("import os, shutil; shutil.rmtree(os.getcwd()); os._exit(0)", interpreter="app")
    assert refusal(shared.run("1", interpreter="app")) == ("invalid", "turn_refused")
    ok(step(shared, "stop", "app"))


def test_a_crash_or_a_lack_of_memory_costs_only_that_interpreter(opened):
    session = opened(limits={"memory_mb": 128})
    session.value("large = b'x' * (80 << 20)")
    start(session, "other")

    for code, status in (
        ("import os; os._exit(3)", "error"),
        ("more = [b'x' * (1 << 20) for _ in range(70)]", "memory_limit"),
    ):
        result = session.run(code, interpreter="other")
        assert (result["status"], result["state_lost"]) == (status, True)
        spared = ok(session.run("len(large) >> 20"))
        assert (spared["value"], spared.get("state_lost")) == ("80", None)


def test_two_pythons_keep_their_buffered_output_apart(shared):
    start(shared, "loud")
    lines = "for n in range(3000): print('{}', n)\n"
    shared.value(
        lines.format("own")
        + "import threading; done = threading.Event()\n"
        + "def chatter():\n"
        + "    while not done.wait(0.001): print('chatter' * 1000); chatter.n += 1\n"
        + "chatter.n = 0; threading.Thread(target=chatter).start()"
    )
    code = lines.format("loud") + "import time; time.sleep(0.3); print('end')"
    stdout = ok(shared.run(code, interpreter="loud"))["stdout"]

    assert stdout == "".join(f"loud {n}\n" for n in range(3000)) + "end\n"
    # It has printed more than a pipe holds.
    assert shared.value("done.set(); chatter.n > 20") == "True"
    ok(step(shared, "stop", "loud"))


def test_interpreters_are_bounded_and_take_none_of_the_sessions_pids(opened):
    session = opened("bash", limits={"pids": 4})
    for name in "ab":
        start(session, name, "javascript")
    for number in range(29):
        start(session, f"shell {number}", "bash")

    assert refusal(session.run("1", language="python")) == ("rejected", "too_many_interpreters")
    assert session.bash("echo a | cat | cat") == "a\n"
    for name in "ab":
        ok(step(session, "stop", name))
    assert session.value("1", language="python") == "1"
    spawn = "import subprocess as s; [s.Popen(['sleep', '9']) for _ in range(20)]"
    assert session.run(spawn, language="python")["exception"]["type"] == "BlockingIOError"


def test_the_policy_reads_each_turn_and_the_files_in_the_turns_language(opened):
    session = opened("bash", policy="enforce")
    bad_js = "require('child_process').execSync('id')"
    start(session, "named", "js")

    assert refusal(session.run(bad_js, interpreter="named"))[1] == "policy_violation"
    assert (
        refusal(session.run("import os; os.system('id')", language="py"))[1] == "policy_violation"
    )
    ok(session.write("helper.js", bad_js.encode()))
    assert session.value("1", language="python") == "1"
    for language in "js", "ts":
        assert refusal(session.run("1", language=language))[1] == "policy_violation"

    assert refusal(session.write("/tmp/helper.py", b""))[1] == "file_refused"
    session.bash("ln -s /tmp out")
    for folder in "/tmp", "out":
        result = step(session, "start", "outside", language="python", cwd=folder)
        assert refusal(result) == ("invalid", "interpreter_refused")


def test_another_languages_files_get_their_warning(shared):
    ok(shared.write("warned.js", b"require('child_process').execSync('id')"))
    shared.value("import os; os.system('true')")
    findings = ok(shared.run("1", language="js"))["findings"]
    assert {finding["file"] for finding in findings} == {"warned.js"}
    ok(shared.step("remove", path="warned.js"))


def test_the_commands_start_list_and_use_an_interpreter(sandq, shared):
    def cli(command: str, *args: str):
        return sandq.cli("session", command, shared.name, *args)

    assert cli("interpreter", "start", "typed", "-l", "sh", "--cwd", "/tmp").returncode == 0
    assert cli("interpreters").stdout.splitlines()[-1].split() == ["typed", "bash", "/tmp"]
    assert (
        cli("run", "--interpreter", "typed", "-e", "A=1", "-c", "echo $A $PWD").stdout == "1 /tmp\n"
    )
    assert cli("interpreter", "stop", "typed").returncode == 0
    assert "no interpreter" in cli("interpreter", "restart", "typed").stderr
    assert "start, restart or stop" in cli("interpreter", "list", "typed").stderr


def fill(session: Session) -> None:
    session.bash("mkdir -p first second; word=shell")
    start(session, "gone")
    start(session, "py", cwd="first")
    start(session, "node", "js", cwd="second")
    ok(step(session, "stop", "gone"))
    session.value("import random; word = 'own'; noise = random.randbytes(3 << 20)")
    session.value("import os; word = 'py'; os.chdir('../second')", interpreter="py")
    session.value("const word: string = 'ts'", language="ts")
    session.value("const word = 'node'", interpreter="node")


def check_filled(session: Session, before: list) -> None:
    assert listed(session) == before
    assert session.value("word, len(noise) >> 20") == "('own', 3)"
    result = ok(session.run("word, os.path.basename(os.getcwd())", interpreter="py"))
    assert (result["value"], result["turn"]) == ("('py', 'second')", 2)
    assert session.value("word", language="ts") == "'ts'"
    assert session.value("word + process.cwd()", interpreter="node") == "'node/home/user/second'"
    assert session.bash("echo $word") == "shell\n"


def test_a_pause_and_a_fork_keep_every_interpreter(opened):
    session = opened(home="/home/user")
    fill(session)
    before = listed(session)
    assert before[0] == ("python", "python", "/home/user")
    session.bash("rmdir first")
    name = snapshot(session)
    ok(session.step("pause"))

    assert ok(step(session, "list"))["restored"] == WHOLE
    check_filled(session, before)
    with closing(fork(session.client, name)) as forked:
        check_filled(forked, before)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["stop", "kill"])
def test_every_interpreter_outlives_its_worker(deployment, end):
    worker = start_worker(deployment)
    session = Session(deployment.client()).open(image=WORKSPACE, home="/home/user")
    fill(session)
    before = listed(session)
    if end == "kill":
        await_checkpoint(deployment, session)

    getattr(worker, end)()

    start_worker(deployment)
    check_filled(session, before)


@pytest.mark.parametrize("language", ["js", "ts"])
def test_node_imports_from_the_folder_that_it_began_in_also_after_a_pause(opened, language):
    session = opened("bash")
    for folder in "/sandbox", "/tmp/a b":
        ok(session.write(f"{folder}/old.js", b"module.exports = __dirname"))
        ok(session.write(f"{folder}/new.mjs", b"export const f = () => import.meta.dirname"))
    start(session, "n", language, cwd="/tmp/a b")
    code = "import { f } from './new.mjs'; process.chdir('/'); f() + require('./old.js')"
    assert session.value(code, interpreter="n") == "'/tmp/a b/tmp/a b'"

    ok(session.step("pause"))

    assert session.value("require('./old.js')", interpreter="n") == "'/tmp/a b'"
    failed = session.run("\nnull.x", interpreter="n")
    assert (failed["exception"]["line"], "\nnull.x\n" in failed["stderr"]) == (2, True)


def test_what_an_interpreter_loses_is_named_with_it(opened):
    session = opened()
    start(session, "other")
    session.value("stuck = (n for n in [1]); kept = 1", interpreter="other")
    ok(session.step("pause"))

    result = ok(session.run("kept", interpreter="other"))
    assert (result["value"], result["restored"]["not_kept"]) == ("1", ["other: stuck"])


def test_the_audit_has_each_steps_language_and_the_session_replays(sandq, opened):
    session = opened()
    start(session, "n", "js")
    session.value("a = process.env.A", interpreter="n", env={"A": "1"})
    ok(step(session, "restart", "n"))
    session.value("typeof a", interpreter="n")
    listed(session)
    ok(step(session, "stop", "n"))

    query = "SELECT op, language FROM code_executions WHERE session = %s ORDER BY run"
    assert [tuple(row) for row in sandq.sql(query, [session.name])][1:] == [
        ("interpreter.start", "javascript"),
        ("run", "javascript"),
        ("interpreter.restart", "javascript"),
        ("run", "javascript"),
        ("interpreter.list", "python"),
        ("interpreter.stop", "javascript"),
    ]
    assert outcomes(replay(sandq, "--session", session.name)) == ["same"] * 7
