"""`sandq run` shows output as it comes, and runs the blocks of a Markdown text."""

import fcntl
import json
import re
import signal
import sys
import termios
import time
import uuid

import pytest

from harness import wait_until
from harness.fleet import Fleet
from harness.process import Process

FENCE = "```"


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def status_of(deployment, job_id):
    rows = deployment.sql("SELECT status FROM code_executions WHERE id = %s", [job_id])
    return rows and rows[-1].status


@pytest.mark.parametrize("flags", [[], ["--local"]])
def test_output_comes_before_the_end_and_ctrl_c_cancels(sandq, flags):
    code = r"echo first; printf '\xffrest'; sleep 500"
    limits = ["--timeout-ms", 500000]
    with Process(sandq, "run", "-n", "-l", "sh", "-c", code, *limits, *flags) as run:
        assert run.read_until(b"\n") == b"first\n"
        run.process.send_signal(signal.SIGINT)
        exit_code, rest = run.finish()
        assert exit_code == 130
        assert b"\xffrest".startswith(rest)
        assert "cancelled" in run.errors()


def test_text_and_bytes_are_exact_across_pieces(sandq):
    pieces = [b"a\xe2\x82", b"\xac\n", "\ufffd".encode(), b"\0\xff", b"z"]
    code = f"import os, time\nfor p in {pieces}: os.write(1, p); os.write(2, p); time.sleep(0.06)"
    done = sandq.cli("run", "-l", "py", "-c", code, input=b"")
    assert done.stdout == done.stderr == b"".join(pieces)


@pytest.mark.parametrize("flags", [[], ["--no-stream"]])
@pytest.mark.parametrize("last", [300, 2000])
def test_output_past_the_limit_is_accounted_for(sandq, flags, last):
    code = f"seq 250; sleep 0.1; seq 251 {last}"
    done = sandq.cli("run", "-l", "sh", "-c", code, "--output-bytes", 1000, *flags)
    whole = "".join(f"{n}\n" for n in range(1, last + 1))
    if note := re.search(r"\n\[\.\.\. (\d+) bytes cut \.\.\.\]\n", done.stdout):
        whole = whole[: note.start()] + note[0] + whole[note.start() + int(note[1]) :]
    assert done.stdout == whole
    assert ("was cut" in done.stderr) == bool(note)


@pytest.mark.slow
def test_a_slow_reader_does_not_make_a_local_job_start_again(sandq):
    code = "seq 100000; sleep 0.3; echo end"
    with Process(
        sandq, "run", "--local", "-n", "-l", "sh", "-c", code, "--timeout-ms", 5000
    ) as run:
        first = run.read_until(b"\n")
        time.sleep(40)  # Past the timeout and the 30 s of grace that a container gets.
        exit_code, rest = run.finish()
        assert (exit_code, run.errors()) == (0, "")
        assert (first + rest).split() == [b"%d" % n for n in range(1, 100001)] + [b"end"]


def test_a_reader_that_leaves_cancels_the_job(sandq):
    job_id = uuid.uuid4().hex
    code = "while echo more; do sleep 0.1; done"
    flags = ["-n", "--id", job_id, "--timeout-ms", 500000]
    with Process(sandq, "run", "-l", "sh", "-c", code, *flags) as run:
        run.read_until(b"\n")
        run.process.stdout.close()
        assert run.process.wait(90) == 128 + signal.SIGPIPE
    wait_until(lambda: status_of(sandq, job_id) == "cancelled", 90)


def test_ctrl_c_cancels_behind_a_reader_that_has_stopped(sandq):
    job_id = uuid.uuid4().hex
    flags = ["-n", "--id", job_id, "--timeout-ms", 500000]
    with Process(sandq, "run", "-l", "sh", "-c", "seq 100000; sleep 500", *flags) as run:
        run.read_until(b"\n")
        wait_until(lambda: unread_bytes(run.process.stdout) > 60000, 90)
        run.process.send_signal(signal.SIGINT)
        assert run.process.wait(90) == 130
    assert status_of(sandq, job_id) == "cancelled"


def test_ctrl_c_names_the_command_that_makes_sure(idle):
    flags = ["-n", "--id", "a", "--tenant", "acme"]
    no_database = {"SANDQ_DATABASE_URL": None}
    with Process(idle, "run", "-l", "sh", "-c", "", *flags, env=no_database) as run:
        wait_until(lambda: idle.client().depth("jobs") == 1, 90)
        run.process.send_signal(signal.SIGINT)
        assert run.finish() == (130, b"")
        assert "`sandq cancel a --tenant acme`" in run.errors()


@pytest.mark.slow
def test_a_signal_ends_a_command_that_is_blocked(idle):
    fleet = Fleet(idle)
    with fleet.holding("LOCK TABLE code_executions"), Process(idle, "replay") as replay:
        fleet.await_blocked("")
        replay.process.terminate()
        assert replay.process.wait(90) == 130


def test_ctrl_c_holds_while_no_worker_runs(deployment):
    deployment.start_worker().stop()
    with Process(deployment, "run", "-n", "--id", "a", "-l", "sh", "-c", "echo ran") as run:
        wait_until(lambda: deployment.client().depth("jobs") == 1, 90)
        run.process.send_signal(signal.SIGINT)
        assert run.finish() == (130, b"")
    deployment.start_worker()
    wait_until(lambda: status_of(deployment, "a") == "cancelled", 90)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--policy", "enforce"], "os.system"),
        (["-d", "../here"], "dependencies"),
        (["--network", "open"], "network"),
        (["--allow", "example.invalid"], "example.invalid"),
        (["--secret", "NOT_GRANTED"], "NOT_GRANTED"),
        (["--volume", "not-granted"], "not-granted"),
        (["--pids", "1000000"], "pids"),
        (["--disk-mb", "1000000"], "disk_mb"),
    ],
)
def test_flags_reach_the_worker_which_refuses_these(sandq, flags, said):
    done = sandq.cli("run", "-l", "py", "-c", "import os; os.system('echo ran')", *flags)
    assert (done.returncode, done.stdout) == (125, "")
    assert said in done.stderr


def block(tag, code):
    return f"Some words.\n\n{FENCE}{tag}\n{code}\n{FENCE}\n"


def test_markdown_blocks_run_in_order_with_earlier_files(sandq, tmp_path):
    given = tmp_path / "given.txt"
    given.write_text("6")
    reply = (
        block("Bash", r"printf '#!/bin/sh\necho %s' $(cat given.txt) > six; chmod +x six")
        + block("text", "this is what it prints")
        + block("", "no tag")
        + block("sh", "./six > n; echo one")
        + block("python title=a.py", "print(int(open('n').read()) * 7)")
    )
    done = sandq.cli("run", "--markdown", "-", "--file", given, input=reply.replace("\n", "\r\n"))
    assert (done.stdout, done.stderr, done.returncode) == ("one\n42\n", "", 0)


def test_markdown_stops_at_the_first_failure(sandq, tmp_path):
    reply = tmp_path / "reply.md"
    reply.write_text(block("", "echo a") + block("sh", "exit 3") + block("sh", "echo b"))
    done = sandq.cli("run", "--markdown", reply, "-l", "bash")
    assert (done.stdout, done.returncode) == ("a\n", 3)
    assert "the bash block at line 8 failed; those after it were not run" in done.stderr

    name = uuid.uuid4().hex
    lines = sandq.cli("run", "--markdown", reply, "-l", "sh", "--json", "--id", name).stdout
    results = [(each["id"], each["exit_code"]) for each in map(json.loads, lines.splitlines())]
    assert results == [(f"{name}-3", 0), (f"{name}-8", 3)]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (block("json", "{}"), "no fenced block"),
        (block("sh", "echo ran") + f"{FENCE}sh\nrm -r ./", "line 6 has no closing fence"),
        (block("sh", "echo \0"), "not UTF-8 text"),
    ],
)
def test_markdown_that_cannot_be_run_whole_is_not_run(sandq, reply, said):
    done = sandq.cli("run", "--markdown", "-", input=reply)
    assert (done.stdout, done.returncode) == ("", 2)
    assert said in done.stderr
