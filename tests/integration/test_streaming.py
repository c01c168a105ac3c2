"""Live output: what arrives, and when. test_transport.py has how it travels."""

import pytest

from harness import wait_until
from harness.fleet import PATIENCE
from harness.sessions import attempts, await_output, ok, pieces


@pytest.fixture(scope="module")
def client(sandq):
    return sandq.client()


def stream(client, code, **fields):
    sent = client.send({"language": "python", "code": code, "stream": True, **fields})
    result = client.receive(sent)
    return pieces(client, sent), result


def text_of(arrived, name="stdout"):
    return "".join(piece["text"] for piece in arrived if piece["stream"] == name)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import time; print('first'); time.sleep(600)"),
        (
            "javascript",
            "console.log('first'); for (;;) require('child_process').execSync('sleep 9')",
        ),
        ("bash", "echo first; sleep 600"),
    ],
)
def test_the_first_line_arrives_before_the_program_ends(sandq, client, language, code):
    job_id = f"slow-{language}"
    job = {"id": job_id, "language": language, "code": code, "limits": {"timeout_ms": 600_000}}
    sent = client.send(job | {"stream": True})

    arrived = await_output(client, sent)

    assert arrived == [{"id": job_id, "seq": 0, "stream": "stdout", "text": "first\n"}]
    assert attempts(sandq, job_id) == ["running"]
    client.broadcast({"op": "cancel", "id": job_id})
    assert client.receive(sent)["stdout"] == "first\n"


def test_both_streams_come_whole_in_order_and_at_a_bounded_rate(client):
    code = """import sys, time
for i in range(1000):
    print(i, file=sys.stderr if i % 3 else sys.stdout)
    time.sleep(0.0005)"""

    arrived, result = stream(client, code)

    assert [piece["seq"] for piece in arrived] == [*range(len(arrived))]
    assert (text_of(arrived), text_of(arrived, "stderr")) == (result["stdout"], result["stderr"])
    # Two messages every 25 ms, with room for the time between the container and the worker.
    assert 2 <= len(arrived) <= 2 * (result["usage"]["wall_ms"] / 25 + 20)


def test_a_character_that_is_written_byte_by_byte_arrives_whole(client):
    code = """import os, time
for byte in "é€😀".encode() + b"\\xff!\\xf0\\x9f":
    os.write(1, bytes([byte]))
    time.sleep(0.04)"""

    arrived, result = stream(client, code)

    assert text_of(arrived) == result["stdout"] == "é€😀\ufffd!\ufffd"


def test_a_flood_is_cut_at_the_output_limit_and_the_program_runs_on(client):
    code = "print('€' * 5_000_000); print('end')"

    arrived, result = stream(client, code, limits={"output_bytes": 200_000})

    assert text_of(arrived) == "€" * (200_000 // 3)
    assert max(len(piece["text"].encode()) for piece in arrived) <= 64 * 1024
    assert ok(result)["stdout"].endswith("end\n")


def test_nothing_is_streamed_unless_asked_or_for_a_stored_result(client):
    quiet, _ = stream(client, "print(1)", id="streamed-twice", stream=False)
    again, result = stream(client, "print(1)", id="streamed-twice")

    assert (quiet, again, result["duplicate"]) == ([], [], True)


@pytest.mark.parametrize("reader", ["absent", "asleep", "full"])
def test_a_reader_that_takes_nothing_does_not_stall_the_job(sandq, client, reader):
    queue = f"{sandq.prefix}.{reader}"
    bounds = {"x-max-length": 1, "x-overflow": "reject-publish"} if reader == "full" else {}
    if reader != "absent":
        client.with_channel(lambda c: c.queue_declare(queue, exclusive=True, arguments=bounds))
    code = "for i in {1..20}; do seq 9999; sleep 0.03; done"

    client.send({"id": queue, "language": "bash", "code": code, "stream": True}, reply_to=queue)

    wait_until(lambda: attempts(sandq, queue) == ["ok"], PATIENCE)
    assert text_of(stream(client, "print('next')")[0]) == "next\n"
