"""`sandq batch`: order, bad lines, the forms that files take, resuming, and bounds."""

import json
import os
import pty
import re
import signal
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness import wait_until
from harness.paths import sandq_binary
from harness.sanitizers import assert_no_report


def bash(code, **fields):
    return {"language": "bash", "code": code, **fields}


def lines(*jobs):
    return "".join((job if isinstance(job, str) else json.dumps(job)) + "\n" for job in jobs)


def results_of(text):
    return [json.loads(line) for line in text.splitlines()]


def new_name():
    return uuid.uuid4().hex[:12]


def runs_of(deployment, name):
    query = "SELECT * FROM code_executions WHERE id LIKE %s ORDER BY started_at"
    return deployment.sql(query, (f"{name}-%",))


@contextmanager
def started(deployment, *args, env=None, **streams):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    command = [sandq_binary(), "batch", *map(str, args)]
    environment = deployment.environment(env)
    with subprocess.Popen(command, env=environment, cwd=deployment.folder, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    output, errors = (stream.decode() for stream in process.communicate(timeout=120))
    assert_no_report(errors, "sandq batch")
    return output, errors


def type_in(process, *jobs):
    process.stdin.write(lines(*jobs).encode())
    process.stdin.flush()


def test_results_come_in_input_order_with_a_summary(sandq):
    jobs = [bash("sleep 0.5; echo 0"), *(bash(f"echo {n}") for n in range(1, 40)), bash("exit 7")]
    done = sandq.cli("batch", input=lines(*jobs))
    results = results_of(done.stdout)
    assert [each["stdout"] for each in results] == [f"{n}\n" for n in range(40)] + [""]
    assert (results[-1]["exit_code"], done.returncode) == (7, 0)
    assert re.fullmatch(r"41 jobs in .* a second\): 40 ok, 1 error\n", done.stderr)


def test_the_summary_counts_graded_jobs(sandq):
    jobs = [bash("echo 1", cases=[{"expected_stdout": text}]) for text in "112"]
    assert "2 of 3 passed" in sandq.cli("batch", input=lines(*jobs)).stderr


JOBS = [bash("echo é"), bash("echo '}]\",{'")]
FIRST, SECOND = (json.dumps(job, ensure_ascii=False) for job in JOBS)
FORMS = {
    "bom": f"\ufeff{FIRST}\n{SECOND}\n",
    "crlf": f"{FIRST}\r\n{SECOND}\r\n",
    "cr": f"{FIRST}\r{SECOND}\r",
    "blank lines": f"\n  \n{FIRST}\n\r\n\n\t{SECOND}\n\n",
    "no last newline": f"{FIRST}\n{SECOND}",
    "joined files": f"\ufeff{FIRST}\ufeff{SECOND}\n",
    "commas at line ends": f"{FIRST},\n{SECOND},\n",
    "array": json.dumps(JOBS),
    "indented array": "\ufeff" + json.dumps(JOBS, indent=2).replace("\n", "\r\n"),
    "indented objects": "\n".join(json.dumps(job, indent=2) for job in JOBS),
}


@pytest.mark.parametrize("form", FORMS)
def test_reads_files_as_people_save_them(sandq, tmp_path, form):
    (tmp_path / "jobs").write_bytes(FORMS[form].encode())
    done = sandq.cli("batch", tmp_path / "jobs")
    assert [each["stdout"] for each in results_of(done.stdout)] == ["é\n", '}]",{\n']
    assert done.returncode == 0


@pytest.mark.parametrize("text", ["", "\n\n", "[]", "\ufeff"])
def test_an_empty_batch_succeeds(sandq, text):
    done = sandq.cli("batch", "-", input=text)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith("0 jobs")


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("hello", "not valid JSON"),
        ('{"language":"bash","code":"echo', "not valid JSON"),
        ('{"language":"bash",', "not valid JSON"),
        ('{"language":"bash","args":[', "not valid JSON"),
        ('{"language":', "not valid JSON"),
        ("[1, 2]", "must be a JSON object"),
        ('{"language":"bash","cod":""}', "code"),
        ('{"id":5,"language":"bash","code":""}', "id"),
        pytest.param(json.dumps(bash("x" * 2**20)), "larger than 1 MiB", id="too large"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_run(sandq, bad, words):
    text = lines(bash("echo before"), "", bad, bash("echo after"))
    done = sandq.cli("batch", input=text, env={"SANDQ_QUEUE_MAX_MESSAGE_MB": 1})
    before, refusal, after = results_of(done.stdout)
    assert (before["stdout"], after["stdout"], done.returncode) == ("before\n", "after\n", 3)
    assert (refusal["status"], refusal["exit_code"]) == ("invalid", None)
    assert refusal["error"]["message"].startswith("line 3: ")
    assert words in refusal["error"]["message"]


def test_an_array_that_was_cut_short_is_reported(sandq):
    first, last = results_of(sandq.cli("batch", input=f"[{FIRST},").stdout)
    assert first["status"] == "ok"
    assert "cut short" in last["error"]["message"]


def test_the_first_line_keeps_a_repeated_id(sandq):
    name = new_name()
    jobs = [bash("echo 1", id=name), bash("echo 2", id=name), bash("echo 1", id=name)]
    first, other, same = results_of(sandq.cli("batch", input=lines(*jobs)).stdout)
    assert (first["stdout"], other["status"], same["duplicate"]) == ("1\n", "invalid", True)


def test_only_edited_lines_run_again_under_one_name(sandq):
    name = new_name()
    sandq.cli("batch", "--name", name, input=lines(bash("echo a"), bash("echo a"), bash("echo b")))
    renewed = bash("echo a", deadline="2999-01-01T00:00:00Z")
    done = sandq.cli("batch", "--name", name, input=lines(bash("echo a"), renewed, bash("echo c")))
    seen = [(each["stdout"], each.get("duplicate", False)) for each in results_of(done.stdout)]
    assert seen == [("a\n", True), ("a\n", True), ("c\n", False)]
    assert len(runs_of(sandq, name)) == 4
    assert "2 had run before" in done.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_resumes_without_running_a_job_twice(sandq, tmp_path, how):
    name, output = new_name(), tmp_path / "results"
    jobs = [bash(f"echo {n}") for n in range(20)]
    with started(sandq, "--name", name, "--output", output) as process:
        type_in(process, *jobs[:10])
        wait_until(lambda: output.exists() and output.read_text(), 90)
        process.send_signal(how)
        errors = finish(process)[1]
    if how == signal.SIGINT:
        assert process.returncode == 130
        assert f"--name {name}" in errors
    assert sandq.cli("batch", "--name", name, "-o", output, input=lines(*jobs)).returncode == 0
    assert [each["stdout"] for each in results_of(output.read_text())] == [
        f"{n}\n" for n in range(20)
    ]
    assert len(runs_of(sandq, name)) == 20


def test_answers_a_line_before_the_input_ends(sandq):
    with started(sandq) as process:
        type_in(process, bash("echo early"))
        assert json.loads(process.stdout.readline())["stdout"] == "early\n"
        finish(process)
    assert process.returncode == 0


def test_survives_a_lost_connection(sandq):
    name, link = new_name(), sandq.forward(sandq.services.amqp_url)
    with started(sandq, "--name", name, env={"SANDQ_AMQP_URL": link.url}) as process:
        type_in(process, *(bash(f"sleep 0.1; echo {n}") for n in range(12)))
        wait_until(lambda: runs_of(sandq, name), 90)
        link.cut()
        link.restore()
        output, _ = finish(process)
    assert [each["stdout"] for each in results_of(output)] == [f"{n}\n" for n in range(12)]
    assert len(runs_of(sandq, name)) == 12


class StandIn:
    """Takes a worker's place at the bulk queue, to choose which job is answered when."""

    def __init__(self, deployment):
        deployment.start_worker().stop()
        self.client = deployment.client()

    def take(self, count):
        taken = [wait_until(lambda: self.client.get("jobs.bulk"), 60) for _ in range(count)]
        return {message.json()["code"]: message for message in taken}

    def answer(self, message, stdout=""):
        header = message.properties
        reply_to, header.reply_to, header.type = header.reply_to, None, "result"
        body = json.dumps({"id": message.json()["id"], "status": "ok", "stdout": stdout})
        self.client.with_channel(lambda c: c.basic_publish("", reply_to, body, header))


def test_sends_one_turn_of_a_session_at_a_time_and_no_more_than_in_flight(deployment):
    lane = StandIn(deployment)
    turns = [bash(code, session=code[0]) for code in ("a1", "a2", "a3", "b1", "b2")]
    with started(deployment, "--in-flight", 6) as process:
        type_in(process, *turns, bash("x"), bash("y"))
        sent = lane.take(3)
        assert list(sent) == ["a1", "b1", "x"]
        for answered, follower in [("x", "y"), ("b1", "b2"), ("a1", "a2"), ("a2", "a3")]:
            assert lane.client.get("jobs.bulk") is None
            lane.answer(sent.pop(answered), answered)
            sent |= lane.take(1)
            assert follower in sent
        for code, message in sent.items():
            lane.answer(message, code)
        output, _ = finish(process)
    assert " ".join(each["stdout"] for each in results_of(output)) == "a1 a2 a3 b1 b2 x y"


def peak_kib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def test_results_behind_a_slow_job_do_not_fill_the_memory(deployment):
    lane, count, size = StandIn(deployment), 100, 2**20
    # The sanitizer would hold on to what is freed.
    env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    with started(deployment, env=env) as process:
        type_in(process, *(bash(str(n)) for n in range(count)))
        sent = lane.take(count)
        before = peak_kib(process.pid)
        for code in reversed(sent):
            lane.answer(sent[code], code.ljust(size))
        for n in range(count):
            assert json.loads(process.stdout.readline())["stdout"] == str(n).ljust(size)
        # All of them would take 100 MB. ThreadSanitizer multiplies the little that is held.
        most_mb = 64 if "TSAN_OPTIONS" in os.environ else 40
        assert peak_kib(process.pid) - before < most_mb * 1024
        finish(process)


def test_draws_a_bar_on_a_terminal(sandq, tmp_path):
    (tmp_path / "jobs").write_text(lines(bash(""), bash("sleep 1")))
    ours, theirs = pty.openpty()
    with (
        started(sandq, "--in-flight", 1, tmp_path / "jobs", stderr=theirs),
        open(ours, "rb") as tty,
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # How a terminal tells of its end.
            while chunk := tty.read1():
                shown += chunk
    assert re.search(rb"\[#+-+\] +50% +1/~?2 .* jobs/s .* left", shown)
    assert b"2 ok" in shown


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["missing"], 1, "cannot read missing"),
        (["."], 1, "Is a directory"),
        (["jobs", "-o", "jobs"], 1, "the output is the input"),
        (["jobs", "-o", "/dev/full"], 1, "No space left"),
        (["utf16", "-o", "jobs"], 1, "UTF-16"),
        (["jobs", "jobs"], 2, "name one file"),
        (["jobs", "--in-flight", "0"], 2, "from 1 to 10000"),
        (["jobs", "--in-flight", "many"], 2, "from 1 to 10000"),
        (["jobs", "--name", ""], 2, "--name must be"),
    ],
)
def test_a_failure_says_why_and_loses_nothing(sandq, args, code, words):
    (sandq.folder / "jobs").write_text(FIRST)
    (sandq.folder / "utf16").write_text(FIRST, encoding="utf-16")
    done = sandq.cli("batch", *args)
    assert (done.returncode, done.stdout) == (code, "")
    assert words in done.stderr
    assert (sandq.folder / "jobs").read_text() == FIRST
