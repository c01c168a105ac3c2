"""Python buffers a long output, and no program can tell: nothing is lost, late or out of order."""

from contextlib import closing

import pytest

from harness.sessions import Session, ok, pieces
from harness.waiting import wait_until

COUNT = 5000
MANY = f"import os, signal, subprocess, sys\nfor i in range({COUNT}): print(i)\n"
PRINTED = "".join(f"{i}\n" for i in range(COUNT))
WRITES = "int(open('/proc/self/io').read().split('syscw:')[1].split()[0])"


def test_many_lines_take_few_writes(sandq):
    code = f"for i in range(200_000): print(i % 10)\nresult = {WRITES}"

    assert ok(sandq.run("python", code))["data"] < 2000


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("while True: pass", "timeout"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "error"),
        ("import ctypes; ctypes.string_at(0)", "error"),
        ("os._exit(0)", "ok"),
        ("hog = b'x' * (200 << 20)", "memory_limit"),
    ],
)
def test_finished_lines_outlive_the_program(sandq, ending, status):
    code = MANY + "sys.stdout.buffer.write(b'bytes\\n')\n" + ending

    result = sandq.run("python", code, limits={"timeout_ms": 1000, "memory_mb": 64})

    assert (result["status"], result["stdout"]) == (status, PRINTED + "bytes\n")


def test_a_kill_in_mid_flood_repeats_and_skips_nothing(sandq):
    code = "i = 0\nwhile True:\n    print(i)\n    i += 1"
    limits = {"timeout_ms": 60, "output_bytes": 8 << 20}

    for _ in range(10):
        *lines, _unfinished = sandq.run("python", code, limits=limits)["stdout"].split("\n")

        assert lines == list(map(str, range(len(lines))))


@pytest.mark.parametrize(
    "middle",
    [
        "os.system('echo middle')",
        "subprocess.run(['echo', 'middle'])",
        "os.write(1, b'middle\\n')",
        "sys.stdout.buffer.write(b'middle\\n')",
        "sys.stdout.writelines(['mid', 'dle\\n'])",
        "if not os.fork(): print('middle'); os._exit(0)\nos.wait()",
        "sys.stdout = open(1, 'w'); sys.__stdout__.flush(); print('middle')",
        "kept = os.dup(1); os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 1)\n"
        + MANY
        + "os.dup2(kept, 1); print('middle')",
    ],
)
def test_other_writers_keep_their_place(sandq, middle):
    result = ok(sandq.run("python", f"{MANY}{middle}\n{MANY}print(end='end')"))

    assert result["stdout"] == f"{PRINTED}middle\n{PRINTED}end"


def test_a_destructors_last_words_are_kept(sandq):
    code = MANY + "class Noisy:\n    def __del__(self): print(end='end')\nnoisy = Noisy()"

    assert ok(sandq.run("python", code))["stdout"] == PRINTED + "end"


def test_a_write_larger_than_the_buffer_keeps_its_place(sandq):
    result = ok(sandq.run("python", f"{MANY}print('x' * 100_000)\n{MANY}"))

    assert result["stdout"] == f"{PRINTED}{'x' * 100_000}\n{PRINTED}"


def test_threads_do_not_break_each_others_lines(sandq):
    code = """import threading
def count(name):
    for i in range(500): print(name, i)
for name in range(8): threading.Thread(target=count, args=[name]).start()"""

    lines = ok(sandq.run("python", code))["stdout"].splitlines()

    assert sorted(lines) == sorted(f"{name} {i}" for name in range(8) for i in range(500))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("pass", "a\n\xe9\nb\n"),
        ("sys.stdout.reconfigure(newline='\\r\\n')", "a\r\n\xe9\r\nb\r\n"),
        ("sys.stdout.reconfigure(encoding='ascii', errors='replace')", "a\n?\nb\n"),
    ],
)
def test_the_streams_settings_still_apply(sandq, change, expected):
    result = ok(sandq.run("python", f"{MANY}{change}\nfor text in 'a\xe9b': print(text)"))

    assert result["stdout"] == PRINTED + expected


@pytest.mark.parametrize(
    ("code", "error"),
    [("sys.stdout.close(); print()", "ValueError"), ("sys.stdout.write(b'')", "TypeError")],
)
def test_a_bad_write_still_fails(sandq, code, error):
    result = sandq.run("python", MANY + code)

    assert (result["stdout"], result["exception"]["type"]) == (PRINTED, error)


def test_live_output_has_the_last_line_while_the_program_runs(sandq):
    client = sandq.client()
    job = {"language": "python", "code": MANY + "signal.pause()", "stream": True}
    sent = client.send(job | {"id": "prints-and-waits", "limits": {"timeout_ms": 600_000}})

    def has_all():
        client.poll(0.1)
        return "".join(piece["text"] for piece in pieces(client, sent)) == PRINTED

    wait_until(has_all, 60)
    cancel = sandq.cli("cancel", "prints-and-waits")
    assert cancel.returncode == 0
    assert client.receive(sent)["stdout"] == PRINTED


def test_a_session_prints_in_the_same_way(sandq):
    with closing(Session(sandq.client()).open()) as session:
        first = session.run(f"{MANY * 4}{WRITES}")
        killed = session.run(MANY + "os.kill(os.getpid(), signal.SIGKILL)")
        after = session.run(MANY + "print(end='end')")

    assert first["stdout"] == PRINTED * 4
    assert int(first["value"]) < 2000
    assert killed["stdout"] == PRINTED
    assert after["stdout"] == PRINTED + "end"
