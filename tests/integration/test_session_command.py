"""`sandq session`, and its prompt."""

import json
import os
import pty
import random
import signal
import uuid

import pytest

from harness import wait_until
from harness.process import Process
from harness.sessions import outdate_checkpoints

SMALL_MESSAGES = {"SANDQ_QUEUE_MAX_MESSAGE_MB": 1}
PIECE = 256 * 1024


@pytest.fixture(scope="module")
def name(sandq):
    chosen = f"s-{uuid.uuid4().hex}"
    assert sandq.cli("session", "open", chosen, "-e", "GREETING=hi").returncode == 0
    yield chosen
    assert sandq.cli("session", "close", chosen).returncode == 0


@pytest.fixture
def session(sandq, name):
    return lambda command, *args, **options: sandq.cli("session", command, name, *args, **options)


def listed(deployment, *flags):
    done = deployment.cli("session", "list", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return {row["name"]: row for row in map(json.loads, done.stdout.splitlines())}


def test_turns_keep_variables_and_print_the_value(session, tmp_path):
    assert session("run", "-c", "x = int(input())", input="6").stdout == ""
    assert session("run", "-c", "print('x', end=''); x * 7").stdout == "x\n42\n"
    assert json.loads(session("run", "-c", "x", "--json").stdout)["value"] == "6"
    script = tmp_path / "turn.sh"
    script.write_text("echo $GREETING > made; exit 3")
    assert session("run", script, "--save", tmp_path).returncode == 3
    assert (tmp_path / "made").read_text() == "hi\n"


@pytest.mark.parametrize("size", [0, PIECE, 5 * PIECE + 1])
def test_files_go_in_and_out_in_pieces(session, tmp_path, size):
    content = random.Random(size).randbytes(size)
    source, copies = tmp_path / "a b.bin", tmp_path / "copies"
    source.write_bytes(content)
    copies.mkdir()
    assert session("put", "-", "in/a b.bin", input=b"longer" + content).returncode == 0
    assert session("put", source, "in/", env=SMALL_MESSAGES).returncode == 0
    assert session("get", "in/a b.bin", copies, env=SMALL_MESSAGES).returncode == 0
    assert {path.name: path.read_bytes() for path in copies.iterdir()} == {"a b.bin": content}
    assert session("get", "in/a b.bin", "-", input=b"").stdout == content
    entry = json.loads(session("ls", "in", "--json").stdout)
    assert (entry["path"], entry["size"], entry["type"]) == ("in/a b.bin", size, "file")


def test_a_program_stays_executable_and_names_are_escaped(session, tmp_path):
    tool = tmp_path / "tool"
    tool.write_text("#!/bin/sh\ntouch \"$(printf 'odd\\033[2J')\"\n")
    tool.chmod(0o755)
    session("put", tool)
    assert session("run", "-l", "bash", "-c", "./tool").returncode == 0
    assert r"odd\x1b[2J" in session("ls").stdout


def test_a_failed_get_leaves_the_earlier_file(session, tmp_path):
    earlier = tmp_path / "earlier"
    earlier.write_text("precious")
    done = session("get", "absent", earlier)
    assert (done.returncode, "absent" in done.stderr) == (1, True)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(earlier, "precious")]


def test_get_replaces_what_a_link_points_to_once_the_copy_is_whole(session, tmp_path):
    earlier, link = tmp_path / "earlier", tmp_path / "link"
    earlier.write_text("precious")
    earlier.chmod(0o666)
    link.symlink_to(earlier)
    session("put", "-", "new", input="new")

    assert session("get", "absent", link).returncode == 1
    assert earlier.read_text() == "precious"
    assert session("get", "new", link).returncode == 0
    assert (link.is_symlink(), earlier.read_text()) == (True, "new")
    assert earlier.stat().st_mode & 0o777 == 0o666
    assert session("get", "new", "/dev/stdout").stdout == "new"
    earlier.unlink()
    assert "is a link to nothing" in session("get", "new", link).stderr


def test_get_leaves_a_write_protected_file(session, tmp_path):
    protected = tmp_path / "protected"
    protected.write_text("precious")
    protected.chmod(0o444)
    session("put", "-", "rival", input="new")
    # Root may write any file, unless it gives that power up.
    humbly = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] * (os.getuid() == 0)

    done = session("get", "rival", protected, under=humbly)

    assert (done.returncode, protected.read_text()) == (1, "precious")
    assert "Permission denied" in done.stderr


@pytest.mark.parametrize(
    ("args", "exit_code", "said"),
    [
        (["opn"], 2, 'did you mean "open"'),
        (["fork"], 2, 'unknown command "fork"\n'),
        (["start", "a", "web", "sleep", "5"], 2, "give the command with -c"),
        (["open"], 2, "name the session"),
        (["put", "a"], 2, "and a file"),
        (["put", "a", "-"], 2, "give standard input a name"),
        (["mv", "a", "b"], 2, "give the new path"),
        (["run", "a"], 2, "name a file"),
        (["run", "a", "-c", "1", "extra"], 2, "takes no arguments"),
        (["run", "never-opened", "-c", "1"], 125, "never-opened"),
        (["ls", "never-opened"], 1, "never-opened"),
        (["open", "a", "-l", "cobol"], 1, "python"),
        (["prompt", "--save", ""], 2, "--save is empty"),
        (["prompt", "a", "--local"], 2, "leave its name out"),
    ],
)
def test_mistakes_are_explained(sandq, args, exit_code, said):
    done = sandq.cli("session", *args)
    assert (done.returncode, done.stdout) == (exit_code, "")
    assert said in done.stderr


def test_list_shows_what_is_open_or_paused_and_what_was_lost(deployment):
    worker = deployment.start_worker()
    deployment.cli("session", "open", "mine", "-l", "sh", "--tenant", "acme")
    row = listed(deployment)["mine"]
    assert (row["tenant"], row["language"], row["state"]) == ("acme", "bash", "open")
    assert deployment.cli("session", "list").stdout.splitlines()[1].split() == list(row.values())
    assert listed(deployment, "--tenant", "other") == {}
    deployment.cli("session", "open", "resting", "-l", "sh")
    deployment.cli("session", "pause", "resting")
    outdate_checkpoints(deployment, "mine")
    worker.kill()
    wait_until(lambda: list(listed(deployment)) == ["resting"])
    assert listed(deployment)["resting"]["state"] == "paused"
    assert listed(deployment, "--all")["mine"]["state"] == "lost"


@pytest.mark.parametrize(
    ("flags", "typed", "printed"),
    [
        (["--local"], "def f(n):\n  return (n *\n7)\n\n1/0\n!echo a\nf(6)", "a\n42\n"),
        (
            [],
            "%%bash\necho '(' #\n\n%%markdown\n*b*\n",
            "(\n<IPython.core.display.Markdown object>\n*b*\n\n",
        ),
        (["-l", "js"], "function f() {\n\n  return '}'\n}\nf()\nexit\n1\n", "'}'\n"),
        (["-l", "sh"], "for a in 1 2\ndo echo $a done\ndone\n", "1 done\n2 done\n"),
    ],
)
def test_the_prompt_reads_a_pipe_and_closes_its_session(sandq, flags, typed, printed):
    done = sandq.cli("session", "prompt", *flags, input=typed)
    assert (done.stdout, done.returncode) == (printed, 0), done.stderr
    assert not [each for each in listed(sandq) if each.startswith("prompt-")]


def test_the_prompt_does_not_run_the_rest_of_an_entry_that_it_dropped(sandq):
    done = sandq.cli("session", "prompt", "-l", "sh", input=b"cat <<END\n\xe9\necho ran\nEND\n")
    assert (done.stdout, done.returncode) == (b"", 125)


def test_the_prompt_gives_an_open_session_the_flags_that_a_turn_can_have(session):
    done = session("prompt", "-d", "../here", "--memory-mb", 100, input="1\n")
    assert (done.stdout, done.returncode) == ("", 125)
    assert "keeps its own limits" in done.stderr
    assert "dependencies" in done.stderr


@pytest.mark.slow
def test_the_prompt_ends_although_no_worker_is_left_to_close_its_session(deployment):
    worker = deployment.start_worker()
    with Process(deployment, "session", "prompt") as prompt:
        prompt.write(b"6 * 7\n")
        prompt.read_until(b"42\n")
        worker.kill()
        assert prompt.finish() == (1, b"")
        assert "no worker has answered" in prompt.errors()


def test_the_prompt_on_a_terminal(sandq, name, session):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with Process(sandq, "session", "prompt", name, "--timeout-ms", 500000, **streams) as prompt:

        def enter(line, until):
            os.write(ours, line)
            return prompt.read_until(until, ours)

        prompt.read_until(b">>> ", ours)
        enter(b"typed = [\n", b"... ")
        prompt.process.send_signal(signal.SIGINT)
        prompt.read_until(b">>> ", ours)
        enter(b"import time; typed = 7; print(typed * 6); time.sleep(500)\n", b"42")
        prompt.process.send_signal(signal.SIGINT)
        prompt.read_until(b">>> ", ours)
        assert b"made noted" in enter(b"!touch noted\n", b">>> ")
        os.write(ours, b"\x04")
        assert prompt.process.wait(90) == 0
    os.close(ours)
    os.close(theirs)
    assert session("run", "-c", "typed").stdout == "7\n"
