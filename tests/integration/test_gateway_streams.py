"""Jobs with `stream`, as server-sent events."""

import json
from contextlib import closing

import pytest

from harness.gateway import Gateway

FOREVER = {"language": "bash", "code": "echo started; sleep 600", "limits": {"timeout_ms": 600000}}


@pytest.fixture(scope="module")
def gateway(sandq):
    with closing(Gateway(sandq)) as started:
        yield started


def events_of(response):
    """Yield each server-sent event's name and data, as it arrives."""
    name = None
    for line in response:
        field, _, value = line.decode().rstrip("\n").partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


def test_output_is_streamed_while_the_job_runs(gateway):
    with closing(gateway.begin("POST", "/v1/jobs", FOREVER | {"stream": True})) as connection:
        response = connection.getresponse()
        assert response.headers["Content-Type"] == "text/event-stream"
        events = events_of(response)
        name, output = next(events)
        assert (name, output["stream"], output["text"]) == ("output", "stdout", "started\n")
        assert gateway.call("DELETE", response.headers["Location"]).status == 202
        [(name, result)] = events
    assert (name, result["status"], result["id"]) == ("result", "cancelled", output["id"])


def test_streamed_output_adds_up_to_the_result(gateway):
    job = {"language": "python", "code": "for i in range(20000): print(i, 'é')", "stream": True}
    with closing(gateway.begin("POST", "/v1/jobs", job)) as connection:
        *outputs, (_, result) = events_of(connection.getresponse())
    assert "".join(output["text"] for _, output in outputs) == result["stdout"] != ""


def test_a_client_that_reads_late_still_gets_the_result(gateway):
    code = "for i in range(80): print('x' * 100000)"
    job = {"id": "late", "language": "python", "code": code, "stream": True}
    job["limits"] = {"output_bytes": 8 << 20}
    with closing(gateway.begin("POST", "/v1/jobs", job)) as connection:
        response = connection.getresponse()
        gateway.wait_for_metric("waiting", 0)
        *_, (name, result) = events_of(response)
    assert (name, result["stdout"]) == ("result", ("x" * 100000 + "\n") * 80)
    gateway.wait_for_metric("buffered_bytes", 0)


def test_a_client_that_leaves_a_stream_frees_its_place_and_the_job_goes_on(gateway):
    with closing(gateway.begin("POST", "/v1/jobs", FOREVER | {"stream": True})) as connection:
        response = connection.getresponse()
        _, output = next(events_of(response))
    gateway.wait_for_metric("waiting", 0)
    assert gateway.call("DELETE", f"/v1/jobs/{output['id']}").json["status"] == "running"


def test_a_stream_that_cannot_go_on_ends_with_an_error_event(sandq, gateway):
    with closing(Gateway(sandq, env={"SANDQ_GATEWAY_DRAIN_TIMEOUT_S": 0})) as stopping:
        connection = stopping.begin("POST", "/v1/jobs", FOREVER | {"stream": True})
        events = events_of(connection.getresponse())
        next(events)
    with closing(connection):
        [(name, error)] = events
    assert (name, error["error"]["code"]) == ("error", "stopping")
    assert gateway.call("DELETE", f"/v1/jobs/{error['id']}").json["status"] == "running"
