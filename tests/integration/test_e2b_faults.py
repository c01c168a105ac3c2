"""What E2B's calls give when a worker, the broker or their own client goes away."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.e2b import Sandbox, start_gateway
from harness.e2b_commands import SERVICE, STREAM, frame, start
from harness.gateway import Answer
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

MIB = 1 << 20
RAW = {"Content-Type": "application/octet-stream"}
JSON = {"Content-Type": "application/json"}


def test_a_worker_that_dies_ends_no_command_and_no_upload_as_a_success(deployment):
    worker = deployment.start_worker()
    box = Sandbox.create(start_gateway(deployment))
    command = start(box, "echo begun; sleep 600").read_until(b"begun")
    headers = box.headers() | RAW | {"Content-Length": str(3 * MIB)}
    upload = box.gateway.begin("POST", "/files?path=half", bytes(2 * MIB), None, headers)
    wait_until(lambda: box.call("GET", "/files?path=half").body)

    worker.kill()
    deployment.start_worker()

    assert (command.finish().end, command.error["code"]) == (None, "unavailable")
    upload.send(bytes(MIB))
    assert Answer.read(upload).status == 502


def test_a_command_is_whole_or_fails_across_an_outage_of_the_broker(deployment):
    broker = deployment.forward(deployment.services.amqp_url)
    deployment.start_worker(env={"SANDQ_AMQP_URL": broker.url})
    gateway = start_gateway(deployment, env={"SANDQ_AMQP_URL": broker.url})
    box = Sandbox.create(gateway)
    command = start(box, "for i in {1..60}; do echo $i; sleep 0.05; done").read_until(b"5\n")

    broker.cut()
    gateway.wait_for_log("lost the broker")
    broker.restore()

    whole = "".join(f"{i}\n" for i in range(1, 61)).encode()
    output = command.finish().output["stdout"]
    assert output == whole if command.end else whole.startswith(output)
    wait_until(lambda: box.call("GET", "/files?path=none").status == 404)
    box.kill()


def test_clients_that_leave_at_any_stage_leave_nothing_behind(deployment):
    deployment.start_worker()
    gateway = start_gateway(deployment)
    box = Sandbox.create(gateway, autoPause=True, autoResume={"enabled": True})
    process = {"cmd": "/bin/bash", "args": ["-c", "seq 100000"]}
    calls = [
        ("POST", "/files?path=a", bytes(2 * MIB), RAW),
        ("GET", "/files?path=a", None, {}),
        ("POST", "/filesystem.Filesystem/MakeDir", {"path": "d"}, JSON),
        ("POST", SERVICE + "Start", frame({"process": process}), STREAM),
        ("POST", "/execute", {"code": "print('x' * 100000)"}, JSON),
        ("POST", "/contexts/bash/restart", None, {}),
        ("POST", "/v2/sandboxes", {"templateID": "base"}, JSON),
        *[("POST", f"/sandboxes/{box.id}/{to}", {}, JSON) for to in ("pause", "connect", "fork")],
    ]

    def leave(number: int) -> None:
        method, path, body, headers = calls[number % len(calls)]
        inside = {} if "sandboxes" in path else box.headers()
        with suppress(ConnectionError):
            connection = gateway.begin(method, path, body, headers=inside | headers)
            time.sleep(random.Random(number).random() ** 4 / 2)
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(leave, range(20 * len(calls))))

    wait_until(lambda: gateway.post(f"/sandboxes/{box.id}/connect", {}).status in (200, 201))
    assert start(box, "echo well").stdout() == b"well\n"

    def kill_all() -> bool:
        for each in gateway.get("/v2/sandboxes").json:
            gateway.call("DELETE", f"/sandboxes/{each['sandboxID']}")
        deployment.sql("UPDATE e2b_leftovers SET due_at = now()")
        tables = ("e2b_sandboxes", "sessions", "checkpoints")
        return not any(deployment.sql(f"SELECT name FROM {table}") for table in tables)

    wait_until(kill_all, 120)
