"""`sandq run` behaves as the program would, through the queue or with Docker alone."""

import json
import signal
import subprocess
import uuid

import pytest

from harness import wait_until
from harness.paths import sandq_binary
from harness.process import Process
from harness.users import broker_users

NO_SERVERS = {"SANDQ_AMQP_URL": None, "SANDQ_DATABASE_URL": None}


@pytest.fixture(params=["queued", "local"])
def run(request, sandq):
    if request.param == "queued":
        return lambda *args, **options: sandq.cli("run", *args, **options)
    return lambda *args, **options: sandq.cli("run", "--local", *args, env=NO_SERVERS, **options)


def test_streams_and_exit_code_are_the_programs(run):
    every_byte = bytes(range(256))
    done = run("-l", "bash", "-c", r"cat; printf 'err\xff' >&2; exit 7", input=every_byte)
    assert (done.stdout, done.stderr, done.returncode) == (every_byte, b"err\xff", 7)


def test_json_prints_the_result_alone(run):
    done = run("--json", "-l", "py", "-c", "print(1); result = INPUT_DATA", "--input", "[1, 2]")
    result = json.loads(done.stdout)
    assert (result["status"], result["stdout"], result["data"]) == ("ok", "1\n", [1, 2])
    assert (done.stderr, done.returncode) == ("", 0)


def test_a_file_with_arguments_variables_and_files(run, tmp_path):
    program, table, saved = tmp_path / "my prog.SH", tmp_path / "in.bin", tmp_path / "saved"
    program.write_text('echo "$A" "$@"; mkdir out; cp in.bin out/copy')
    table.write_bytes(b"\0\xff")
    done = run(program, "-e", "A=b=c", "--file", table, "--save", saved, "--", "--json", "x")
    assert (done.stdout, done.returncode) == ("b=c --json x\n", 0)
    assert (saved / "out/copy").read_bytes() == b"\0\xff"


@pytest.mark.parametrize(
    ("flags", "code", "exit_code", "said"),
    [
        (["--timeout-ms", "100"], "sleep 99", 124, "timed out after 100 ms"),
        (["--memory-mb", "32"], "hog=$(yes)", 137, "memory_limit"),
        (["--memory-mb", "99999"], "", 125, "above the ceiling"),
        (["--image", "sandq.local/node"], "", 125, "images.allowed"),
        ([], "head -c 2M /dev/zero | tr '\\0' x", 0, "the middle of stdout was cut"),
    ],
)
def test_what_sandq_did_is_said_on_stderr(sandq, flags, code, exit_code, said):
    done = sandq.cli("run", "-l", "bash", "-c", code, *flags)
    assert done.returncode == exit_code
    assert said in done.stderr


def test_names_reach_the_audit_and_an_id_runs_once(sandq):
    names = ["--id", uuid.uuid4().hex, "--tenant", "acme", "--user", "ada", "--agent", "bot"]
    first, second = (sandq.cli("run", "-l", "sh", "-c", "echo $SRANDOM", *names) for _ in range(2))
    assert first.stdout == second.stdout != ""
    query = "SELECT tenant, user_id, agent_id FROM code_executions WHERE id = %s"
    assert sandq.sql(query, [names[1]]) == [("acme", "ada", "bot")]


def test_local_keeps_no_audit(sandq):
    job_id = uuid.uuid4().hex
    assert sandq.cli("run", "--local", "--id", job_id, "-l", "sh", "-c", "echo a").stdout == "a\n"
    assert sandq.sql("SELECT 1 FROM code_executions WHERE id = %s", [job_id]) == []


def test_ctrl_c_cancels_the_job(sandq):
    job_id = uuid.uuid4().hex
    command = [sandq_binary(), "run", "-n", "--id", job_id, "-l", "sh", "-c", "sleep 999"]

    def has_status(status: str) -> bool:
        return sandq.sql("SELECT status FROM code_executions WHERE id = %s", [job_id]) == [
            (status,)
        ]

    with subprocess.Popen(command, env=sandq.environment()) as process:
        wait_until(lambda: has_status("running"), 90)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    wait_until(lambda: has_status("cancelled"), 90)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ([], "name a file"),
        (["absent.py"], "cannot read absent.py"),
        (["-c", "1"], "cannot tell the language"),
        (["-l"], "-l needs a value"),
        (["--jsno"], "did you mean --json"),
        (["-l", "py", "-c", "", "-e", "A"], "NAME=VALUE"),
        (["-l", "py", "-c", "", "--input", "{'a': 1}"], "--input"),
        (["-l", "py", "-c", "", "--timeout-ms", "5s"], "--timeout-ms needs a number"),
    ],
)
def test_a_wrong_command_line_is_explained(sandq, args, said):
    done = sandq.cli("run", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


def test_save_needs_a_folder_and_goes_on_past_a_file_that_it_cannot_write(sandq, tmp_path):
    code = "for name in a b c; do echo new > $name; done"
    (tmp_path / "a").mkdir()
    (tmp_path / "b").symlink_to("precious")
    (tmp_path / "c").write_text("old")

    empty = sandq.cli("run", "-l", "sh", "-c", "echo ran", "--save", "")
    done = sandq.cli("run", "-l", "sh", "-c", code, "--save", tmp_path)

    assert (empty.returncode, empty.stdout) == (2, "")
    assert (done.returncode, done.stderr.count("cannot write")) == (125, 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "c"]
    assert (tmp_path / "c").read_text() == "new\n"


def test_a_user_who_may_not_publish_is_told_so(sandq):
    with broker_users(sandq.services, "reader", writes="^$") as (user,):
        done = sandq.cli("run", "-l", "sh", "-c", "", env={"SANDQ_AMQP_URL": user.url})
    assert done.returncode == 125
    assert "write permission" in done.stderr
    assert "trying again" not in done.stderr


@pytest.mark.parametrize("args", [["status"], ["cancel", "any"], ["session", "list"]])
def test_output_that_is_lost_fails_a_command(sandq, args):
    with open("/dev/full", "wb") as full, Process(sandq, *args, stdout=full) as command:
        assert command.finish()[0] == 1
        assert "cannot write the output" in command.errors()


def test_a_database_that_is_not_set_is_no_mistake_in_the_flags(sandq):
    assert sandq.cli("audit", "list", env=NO_SERVERS).returncode == 1
