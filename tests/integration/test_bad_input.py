"""Every message gets a result and an audit row, and the worker lives on."""

import json
import uuid

import pytest

from harness import wait_until


def job(**fields) -> bytes:
    return json.dumps({"language": "bash", "code": "echo ran", **fields}).encode()


def nested_input(depth: int) -> bytes:
    return b'{"language":"bash","code":"echo ran","input":%s}' % (b"[" * depth + b"]" * depth)


def file_at(path: str) -> bytes:
    return job(files=[{"path": path, "content": ""}])


def audited(deployment, job_id: str) -> list:
    return deployment.sql("SELECT status, error_code FROM code_executions WHERE id = %s", [job_id])


# The message, and what the error must say.
INVALID = {
    "empty": (b"", "JSON"),
    "prose": (b"please run echo", "JSON"),
    "binary": (bytes(range(256)), "JSON"),
    "UTF-16": (job().decode().encode("utf-16"), "UTF-8"),
    "Latin-1": (b'{"language":"bash","code":"echo caf\xe9"}', "UTF-8"),
    "cut short": (job()[:-5], "JSON"),
    "two jobs": (job() + b"\n" + job(), "JSON"),
    "Python's repr": (str(json.loads(job())).encode(), "JSON"),
    "NaN": (job(input=float("nan")), "JSON"),
    "an array": (b"[" + job() + b"]", "must be a JSON object"),
    "encoded twice": (json.dumps(job().decode()).encode(), "must be a JSON object"),
    "nested past the limit": (nested_input(1000), "1000"),
    "nested far past it": (nested_input(1_000_000), "1000"),
    "lone surrogate": (job(stdin="\ud83d"), "surrogate"),
    "NUL in text": (job(stdin="a\0b"), "base64"),
    "no language": (job(language=None), "language: is required"),
    "no code": (job(code=None), "code: is required"),
    "unknown language": (job(language="fortran77"), "python, javascript"),
    "unknown field": (job(output=[]), 'did you mean "outputs"'),
    "unknown limit": (job(limits={"memory": 64}), 'did you mean "memory_mb"'),
    "repeated field": (job()[:-1] + b',"code":""}', '"code" is repeated'),
    "wrong type": (job(args="--flag"), "args: must be an array"),
    "path above": (file_at("a/../../b"), "not inside /sandbox"),
    "path elsewhere": (file_at("/tmp/b"), "not inside /sandbox"),
    "path of the code": (file_at("main.sh"), "where `code` goes"),
    "output above": (job(outputs=["../**"]), "not inside /sandbox"),
    "zero limit": (job(limits={"pids": 0}), "must be positive"),
    "time above the ceiling": (job(limits={"timeout_ms": 600_001}), "ceiling of 600000"),
    "memory above the ceiling": (job(limits={"memory_mb": 2**32 + 64}), "ceiling of 4096"),
    "CPUs above the ceiling": (job(limits={"cpus": 4.5}), "ceilings.cpus"),
    "deadline with no zone": (job(deadline="2099-01-01T00:00:00"), "with its zone"),
    "long id": (job(id="i" * 256), "255 bytes"),
    "long user": (job(context={"user_id": "u" * 5000}), "255 bytes"),
}


@pytest.mark.parametrize("name", INVALID)
def test_invalid_job(sandq, name):
    body, cause = INVALID[name]
    result = sandq.call(body)
    assert (result["status"], result["error"]["code"]) == ("invalid", "invalid_job")
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (None, "", "")
    assert cause in result["error"]["message"]
    assert audited(sandq, result["id"]) == [("invalid", "invalid_job")]


def test_nesting_up_to_the_limit_is_fine(sandq):
    assert sandq.call(nested_input(999))["stdout"] == "ran\n"


def test_an_invalid_job_is_audited_under_its_own_names(sandq):
    job_id = str(uuid.uuid4())
    body = job(id=job_id, tenant="acme", context={"user_id": "ada"}, oops=1)
    assert sandq.call(body)["id"] == job_id
    (row,) = sandq.sql("SELECT * FROM code_executions WHERE id = %s", [job_id])
    assert (row.tenant, row.user_id, bytes(row.job)) == ("acme", "ada", body)


def test_an_image_that_is_not_permitted_is_rejected(sandq):
    result = sandq.call(job(image="sandq.local/node"))
    assert "images.allowed" in result["error"]["message"]
    assert audited(sandq, result["id"]) == [("rejected", "image_not_permitted")]


def test_a_message_may_be_as_large_as_the_limit_and_no_larger(deployment):
    deployment.start_worker("queue = { max_message_mb = 1; };")
    largest = job().ljust(1024 * 1024)
    refused = deployment.call(largest + b" ", message_id="large")
    assert "queue.max_message_mb" in refused["error"]["message"]
    assert audited(deployment, "large") == [("invalid", "too_large")]
    assert deployment.call(largest)["stdout"] == "ran\n"


@pytest.mark.parametrize("reply_to", ["no.such.queue", "amq.gen-gone", "q" * 255])
def test_a_result_that_cannot_be_delivered_is_kept(sandq, reply_to):
    job_id = str(uuid.uuid4())
    sandq.client().send(job(id=job_id), reply_to=reply_to)
    wait_until(lambda: audited(sandq, job_id) == [("ok", None)], 90, "the audit row")
    again = sandq.call(job(id=job_id))
    assert (again["stdout"], again["duplicate"]) == ("ran\n", True)


def test_a_result_is_never_fed_back_as_a_job(sandq):
    client = sandq.client()
    sent = client.send(job(), reply_to=f"{sandq.prefix}.jobs")

    def own_result():
        message = client.get("results")
        return message and message.properties.correlation_id == sent and message.json()

    result = wait_until(own_result, 90)
    assert "reply_to" in result["error"]["message"]
    assert audited(sandq, result["id"]) == [("invalid", "invalid_job")]
