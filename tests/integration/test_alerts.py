"""Which jobs raise an alert, and that it reaches the exchange and the webhook."""

import hashlib
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import wait_until

SUSPICIOUS = "import os\nos.system('true')"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.alerts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.may_answer.wait(300)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hook)
    server.alerts, server.may_answer = queue.Queue(), threading.Event()
    server.may_answer.set()
    server.settings = {"SANDQ_ALERTS_WEBHOOK": f"http://127.0.0.1:{server.server_port}/hook"}
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield server
    server.may_answer.set()
    server.shutdown()
    server.server_close()


def subscribe(deployment):
    """Returns a function that takes the next alert from the exchange: its routing key and body."""
    client = deployment.client()
    name = client.with_channel(lambda c: c.queue_declare("", exclusive=True)).method.queue
    client.with_channel(lambda c: c.queue_bind(name, f"{deployment.prefix}.alerts", "#"))

    def take():
        taken = []

        def arrived():
            taken[:] = client.with_channel(lambda c: c.basic_get(name, auto_ack=True))
            return taken[0] is not None

        wait_until(arrived, 60, "an alert")
        return taken[0].routing_key, json.loads(taken[2])

    return take


def test_an_alert_reaches_the_exchange_and_the_webhook(deployment, webhook):
    deployment.start_worker(env=webhook.settings)
    take = subscribe(deployment)
    context = {"user_id": "u1", "agent_id": "a1"}
    result = deployment.run("python", SUSPICIOUS, id="job", tenant="acme", context=context)

    key, alert = take()
    assert key == "suspicious.acme"
    assert webhook.alerts.get(timeout=60) == alert
    assert alert.items() >= {"id": "job", "tenant": "acme", "status": "ok", **context}.items()
    assert alert["code_hash"] == hashlib.sha256(SUSPICIOUS.encode()).hexdigest()
    assert alert["findings"] == result["findings"] != []


def raised_by(deployment, jobs):
    """The kinds of alert, by id. One last rejection shows that all earlier ones have come."""
    take = subscribe(deployment)
    for job in (*jobs, {"id": "last", "code": "eval('1')", "policy": "enforce"}):
        deployment.call({"language": "python", **job})
    kinds = []
    while (alert := take()[1])["id"] != "last":
        kinds.append((alert["id"], alert["kind"]))
    return kinds


def test_by_default_findings_rejections_and_system_errors_raise_one_each(deployment):
    broken = (
        'languages = { broken = { image = "sandq.local/bash"; file = "a"; run = ["absent"]; }; };'
    )
    deployment.start_worker(config=broken)
    jobs = [
        {"id": "plain", "code": "1"},
        {"id": "failing", "code": "1 / 0"},
        {"id": "typo", "code": "import no_such_module"},
        {"id": "odd", "code": SUSPICIOUS},
        {"id": "odd", "code": SUSPICIOUS},
        {"id": "refused", "code": SUSPICIOUS, "policy": "enforce"},
        {"id": "ours", "code": "", "language": "broken"},
    ]
    expected = [("odd", "suspicious"), ("refused", "rejected"), ("ours", "system_error")]
    assert raised_by(deployment, jobs) == expected


def test_the_operator_picks_rules_and_asks_for_failed_programs(deployment):
    deployment.start_worker(config='alerts = { rules = ["net*"]; failed_programs = true; };')
    jobs = [
        {"id": "process", "code": SUSPICIOUS},
        {"id": "socket", "code": "import socket"},
        {"id": "failing", "code": "1 / 0"},
    ]
    assert raised_by(deployment, jobs) == [("socket", "suspicious"), ("failing", "failed")]


def test_a_webhook_that_hangs_delays_no_job(deployment, webhook):
    webhook.may_answer.clear()
    deployment.start_worker(env={**webhook.settings, "SANDQ_ALERTS_WEBHOOK_TIMEOUT_MS": 300_000})

    statuses = [deployment.run("python", SUSPICIOUS, id=f"job{n}")["status"] for n in range(5)]

    assert statuses == ["ok"] * 5
    webhook.may_answer.set()
    assert [webhook.alerts.get(timeout=60)["id"] for _ in range(5)] == [f"job{n}" for n in range(5)]
