"""How alerts and live output travel: neither may hold up a job, and both have bounds."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import wait_until
from harness.fleet import PATIENCE, Fleet, await_metric, dropped

ALARMING = {"image": "not-permitted"}
STREAMED = {"stream": True}
TALKER = "for i in 1 2 3 4 5; do echo line $i; sleep 0.1; done"
LINES = "".join(f"line {number}\n" for number in range(1, 6))
HANG = 0


class Hook(BaseHTTPRequestHandler):
    """Answers with the server's `statuses` in turn, and then with 200."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers["Content-Type"], body))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == HANG:
            self.server.closing.wait()
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.requests, server.statuses, server.closing = [], [], threading.Event()
        url = f"http://127.0.0.1:{server.server_port}/private-token"
        server.settings = {"SANDQ_ALERTS_WEBHOOK": url, "no_proxy": "127.0.0.1"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def fleet(deployment):
    return Fleet(deployment)


def subscribe(fleet):
    exchange = f"{fleet.deployment.prefix}.alerts"
    fleet.client.with_channel(lambda c: c.queue_bind(fleet.client.reply_queue, exchange, "#"))


def of_type(fleet, kind):
    return [message for message in fleet.client.inbox if message.properties.type == kind]


def test_the_exchange_and_the_webhook_get_the_same_alert_after_retries(fleet, hook):
    hook.statuses = [503, 429]
    worker = fleet.start(**hook.settings)
    subscribe(fleet)

    fleet.send("job", fields=ALARMING)

    fleet.await_reply("job")
    (alert,) = of_type(fleet, "alert")
    assert (alert.json()["id"], alert.properties.delivery_mode) == ("job", 2)
    wait_until(lambda: len(hook.requests) == 3, PATIENCE)
    assert hook.requests == [("/private-token", "application/json", alert.body)] * 3
    assert dropped(worker, "webhook_alert") == 0


@pytest.mark.parametrize("statuses", [[307], [400], [500] * 3], ids=["redirect", "400", "500"])
def test_an_alert_that_the_webhook_will_not_take_is_dropped(fleet, hook, statuses):
    hook.statuses = list(statuses)
    worker = fleet.start(**hook.settings)

    fleet.send("job", fields=ALARMING)

    worker.wait_for_log(f"it answered {statuses[0]}")
    assert dropped(worker, "webhook_alert") == 1
    assert [request[0] for request in hook.requests] == ["/private-token"] * len(statuses)
    assert "private-token" not in worker.log()


def test_a_webhook_that_hangs_holds_up_neither_jobs_nor_the_stop(fleet, hook):
    hook.statuses = [HANG] * 10
    worker = fleet.start(SANDQ_ALERTS_WEBHOOK_TIMEOUT_MS=600_000, **hook.settings)
    fleet.send("first", fields=ALARMING)
    wait_until(lambda: hook.requests, PATIENCE)

    fleet.send("second", fields=ALARMING)

    fleet.finish(first="rejected", second="rejected")
    assert len(hook.requests) == 1
    assert "dropped an alert for the webhook" in worker.log()


@pytest.mark.parametrize("address", ["example.invalid/hook", "ftp://127.0.0.1/hook"])
def test_a_webhook_that_is_not_http_stops_the_start(deployment, address):
    done = deployment.cli("worker", env={"SANDQ_ALERTS_WEBHOOK": address})

    assert done.returncode == 1
    assert "alerts.webhook" in done.stderr


def test_a_deleted_alerts_exchange_is_declared_again(fleet, deployment):
    worker = fleet.start()
    fleet.client.with_channel(lambda c: c.exchange_delete(f"{deployment.prefix}.alerts"))

    fleet.send("job", fields=ALARMING)

    assert fleet.await_reply("job")["status"] == "rejected"
    await_metric(worker, "sandq_deliveries_held", 0)
    assert dropped(worker, "exchange_alert") == 0
    subscribe(fleet)


def test_output_is_transient_and_comes_in_order_before_its_result(fleet):
    fleet.start()

    fleet.send("job", TALKER, STREAMED)

    fleet.await_reply("job")
    *pieces, result = fleet.client.inbox
    assert result.properties.type == "result"
    headers = [piece.properties for piece in pieces]
    assert {(h.type, h.correlation_id, h.delivery_mode) for h in headers} == {("output", "job", 1)}
    assert "".join(piece.json()["text"] for piece in pieces) == LINES


def test_output_with_no_address_is_not_sent(fleet):
    fleet.start()

    fleet.send("job", TALKER, STREAMED, reply_to=None)

    fleet.finish()
    assert fleet.client.depth("results") == 1
    assert json.loads(fleet.client.get("results").body)["stdout"] == LINES


def test_output_to_the_address_of_an_unknown_node_breaks_the_connection_only_once(fleet):
    worker = fleet.start()
    chatter = "for i in $(seq 20); do echo $i; sleep 0.1; done"
    process = base64.b64encode(b"\x83Xd\0\7reply@1" + bytes(12)).decode()

    fleet.send("odd", chatter, STREAMED, reply_to=f"amq.rabbitmq.reply-to.{process}.AAAA")
    fleet.send("plain", TALKER, STREAMED)

    fleet.finish()
    # Once for its output, and four times for its result.
    assert worker.log().count("lost the connection for results") <= 5


def test_output_that_the_broker_does_not_take_is_dropped_and_the_job_goes_on(fleet, deployment):
    broker = deployment.forward(deployment.services.amqp_url)
    worker = fleet.start(SANDQ_AMQP_URL=broker.url, SANDQ_AMQP_HEARTBEAT_S=600)
    broker.stall_at(b'"seq"')
    # JSON takes six bytes for each of these.
    flood = (
        r"while [ $SECONDS -lt 600 ]; do head -c 30000 /dev/zero | tr '\0' '\1'; sleep 0.05; done"
    )

    fleet.send("job", flood, STREAMED)

    wait_until(lambda: dropped(worker, "output"), PATIENCE)
    fleet.client.broadcast({"op": "cancel", "id": "job"})
    wait_until(lambda: fleet.attempts("job") == ["cancelled"], PATIENCE)
    broker.restore()
    fleet.finish(job="cancelled")
    assert sum(len(piece.body) for piece in of_type(fleet, "output")) <= 2 * 1024 * 1024
