"""The gateway's bounds, outages, settings and end."""

import json
import resource
import signal
import socket
import ssl
import subprocess
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness import Deployment, wait_until
from harness.fleet import Fleet
from harness.gateway import KEY, Answer, Gateway

HELLO = {"language": "bash", "code": "echo hello"}


@pytest.fixture(scope="module")
def bare(_services, tmp_path_factory):
    """A deployment that has never had a worker, for tests that queue nothing."""
    with closing(Deployment(_services, tmp_path_factory.mktemp("bare"))) as shared:
        yield shared


def process_status(pid: int, name: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def is_closed(connection: socket.socket) -> bool:
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_a_thousand_requests_wait_at_once_and_one_more_is_refused(idle):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gateway = Gateway(idle, "--max-waiting", "1000")
    threads = process_status(gateway.pid, "Threads")
    bodies = [{"language": "bash", "code": f"echo {n}", "run_timeout": 60} for n in range(1000)]
    waiting = [gateway.begin("POST", "/run_code", body) for body in bodies]
    gateway.wait_for_metric("waiting", 1000)
    assert process_status(gateway.pid, "Threads") == threads

    refused = gateway.post("/run_code", HELLO)
    assert refused.refusal == (504, "too_many_requests")
    assert refused.headers["Retry-After"] == "1"
    assert gateway.get("/v1/jobs/any").status == 404

    idle.start_worker()
    printed = [Answer.read(each).json["run_result"]["stdout"] for each in waiting]
    assert printed == [f"{n}\n" for n in range(1000)]
    assert gateway.post("/run_code", HELLO).json["status"] == "Success"
    gateway.wait_for_metric("buffered_bytes", 0)


def test_the_bytes_that_wait_are_bounded(idle):
    gateway = Gateway(idle, env={"SANDQ_GATEWAY_MAX_BUFFERED_MB": 16})
    large = HELLO | {"stdin": "x" * (9 << 20)}
    with closing(gateway.begin("POST", "/v1/jobs", large)):
        gateway.wait_for_metric("waiting", 1)
        assert gateway.post("/v1/jobs", large).refusal == (429, "too_many_requests")
    gateway.wait_for_metric("buffered_bytes", 0)
    assert gateway.post("/v1/jobs?wait=false", large).status == 202


def test_the_results_that_clients_leave_unread_are_bounded(sandq):
    large = {"language": "bash", "code": "head -c 9000000 /dev/zero > file"}
    with closing(Gateway(sandq, env={"SANDQ_GATEWAY_MAX_BUFFERED_MB": 16})) as gateway:
        path = "/v1/jobs/" + gateway.post("/v1/jobs", large).json["id"]
        gateway.wait_for_metric("buffered_bytes", 0)
        # All are admitted while the table is locked, when they hold nothing yet.
        with Fleet(sandq).holding("LOCK TABLE queued_jobs"):
            readers = [gateway.begin("GET", path) for _ in range(6)]
            gateway.wait_for_metric("connections", len(readers) + 1)
        statuses = sorted(each.getresponse().status for each in readers)
        for each in readers:
            each.close()
        assert statuses == [200, 200, 429, 429, 429, 429]


def test_the_tool_has_the_tenants_longest_timeout(bare):
    config = "tenants = { default = { ceilings = { timeout_ms = 2000; }; }; };"
    with closing(Gateway(bare, config=config)) as gateway:
        (tool,) = gateway.get("/v1/tools?format=anthropic").json
    timeout = tool["input_schema"]["properties"]["timeout"]
    assert (timeout["maximum"], timeout["default"]) == (2, 2)


def test_a_short_broker_outage_costs_a_waiting_request_nothing(idle):
    broker = idle.forward(idle.services.amqp_url)
    env = {"SANDQ_AMQP_URL": broker.url, "SANDQ_GATEWAY_BROKER_TIMEOUT_S": 300}
    gateway = Gateway(idle, env=env)
    waiting = gateway.begin("POST", "/v1/jobs", HELLO)
    client = idle.client()
    wait_until(lambda: client.depth() == 1)
    broker.cut()
    gateway.wait_for_metric("broker_up", 0)
    refused = gateway.post("/execute", HELLO)
    assert (refused.refusal, refused.headers["Retry-After"]) == ((503, "broker_unavailable"), "1")
    assert gateway.get("/healthz").status == 503

    broker.restore()
    idle.start_worker()
    assert Answer.read(waiting).json["stdout"] == "hello\n"
    assert idle.sql("SELECT status FROM code_executions") == [("ok",)]
    assert gateway.get("/healthz").status == 200


def test_a_long_broker_outage_ends_the_wait_with_503_and_the_id(idle):
    broker = idle.forward(idle.services.amqp_url)
    gateway = Gateway(idle, env={"SANDQ_AMQP_URL": broker.url, "SANDQ_GATEWAY_BROKER_TIMEOUT_S": 2})
    waiting = gateway.begin("POST", "/v1/jobs", HELLO | {"id": "a"})
    gateway.wait_for_metric("waiting", 1)
    broker.cut()
    answer = Answer.read(waiting)
    assert (answer.refusal, answer.json["id"]) == ((503, "broker_unavailable"), "a")
    gateway.wait_for_metric("buffered_bytes", 0)


def test_it_starts_before_any_worker_and_serves_once_there_is_one(deployment):
    gateway = Gateway(deployment)
    assert gateway.post("/execute", HELLO).refusal == (503, "broker_unavailable")
    assert "start `sandq worker`" in gateway.log()
    deployment.start_worker()
    gateway.wait_for_metric("broker_up", 1)
    assert gateway.post("/execute", HELLO).json["output"] == "hello\n"


def test_without_its_database_it_still_runs_jobs(sandq):
    database = sandq.forward(sandq.database_url)
    with closing(Gateway(sandq, env={"SANDQ_DATABASE_URL": database.url})) as gateway:
        database.cut()
        path = "/v1/jobs/" + gateway.post("/v1/jobs", HELLO).json["id"]
        refusals = [gateway.get(path), gateway.call("DELETE", path)]
        refusals.append(gateway.post("/v1/jobs?wait=false", HELLO))
        assert [each.refusal for each in refusals] == [(503, "database_unavailable")] * 3
        database.restore()
        assert gateway.get(path).json["stdout"] == "hello\n"


def test_sigterm_lets_waiting_requests_finish(idle):
    gateway = Gateway(idle)
    waiting = gateway.begin("POST", "/execute", HELLO)
    gateway.wait_for_metric("waiting", 1)
    gateway.signal(signal.SIGTERM)
    gateway.wait_for_log("stopping")
    with pytest.raises(ConnectionRefusedError):
        gateway.connect()
    idle.start_worker()
    assert Answer.read(waiting).json["output"] == "hello\n"
    assert gateway.wait() == 0


def test_a_second_signal_answers_503_and_loses_no_job(idle):
    gateway = Gateway(idle)
    waiting = gateway.begin("POST", "/execute", HELLO)
    client = idle.client()
    wait_until(lambda: client.depth() == 1)
    gateway.signal(signal.SIGTERM)
    gateway.signal(signal.SIGINT)
    answer = Answer.read(waiting)
    assert (answer.refusal, gateway.wait()) == ((503, "stopping"), 0)
    idle.start_worker()
    assert Gateway(idle).wait_for_status(answer.json["id"], "ok")["stdout"] == "hello\n"


def test_idle_and_slow_connections_are_closed_but_waiting_ones_are_not(idle):
    env = {"SANDQ_GATEWAY_IDLE_TIMEOUT_S": 2, "SANDQ_GATEWAY_TRANSFER_TIMEOUT_S": 2}
    gateway = Gateway(idle, env=env)
    waiting = gateway.begin("POST", "/execute", HELLO)
    silent, slow_headers, slow_body = (gateway.connect() for _ in range(3))
    slow_headers.sendall(b"GET /healthz HTTP/1.1\r\nX-Slow: ")
    head = f"POST /execute HTTP/1.1\r\nHost: a\r\nX-API-Key: {KEY}\r\nContent-Length: 9999\r\n\r\n"
    slow_body.sendall(head.encode())
    trickling = [slow_headers, slow_body]

    def all_are_cut() -> bool:
        for each in list(trickling):
            try:
                each.send(b" ")
            except OSError:
                trickling.remove(each)
                each.close()
        return not trickling

    wait_until(all_are_cut, 60)
    with silent:
        assert is_closed(silent)
    idle.start_worker()
    assert Answer.read(waiting).json["output"] == "hello\n"


@pytest.mark.parametrize(("network", "status"), [("127.0.0.0/9", 504), ("127.128.0.0/9", 401)])
def test_named_addresses_need_no_key_for_run_code_alone(bare, network, status):
    with closing(Gateway(bare, "--keyless", "::1", "--keyless", network)) as gateway:
        assert gateway.post("/run_code", HELLO, key=None).status == status
        assert gateway.post("/run_code", HELLO, key="wrong").status == 401
        assert gateway.post("/execute", HELLO, key=None).status == 401


def test_no_auth_lets_in_all_but_web_pages(sandq):
    env = {"SANDQ_API_KEY": None, "SANDQ_GATEWAY_KEYLESS_TENANT": "guests"}
    with closing(Gateway(sandq, "--no-auth", env=env)) as gateway:
        found = gateway.post("/execute", HELLO, key=None).json["id"]
        rows = sandq.sql("SELECT tenant FROM code_executions WHERE id = %s", [found])
        assert rows == [("guests",)]
        from_a_page = {"Origin": "https://example.com"}
        assert gateway.post("/execute", HELLO, key=None, headers=from_a_page).status == 401


def test_https(sandq, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True, timeout=60)
    trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cert))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
    large = json.dumps({"language": "bash", "code": "cat", "stdin": "x" * 500000}).encode()
    with closing(Gateway(sandq, "--cert-file", cert, "--key-file", key)) as gateway:
        assert gateway.url.startswith("https://")
        call = urllib.request.Request(gateway.url + "/v1/jobs", large, {"X-API-Key": KEY})
        with opener.open(call, timeout=120) as response:
            assert json.load(response)["stdout"] == "x" * 500000
        with gateway.connect() as plain, suppress(ConnectionResetError):
            plain.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            assert not plain.recv(100).startswith(b"HTTP")


@pytest.mark.parametrize(
    ("settings", "env", "cause"),
    [
        ("", {"SANDQ_API_KEY": None}, "--no-auth"),
        ("", {"SANDQ_API_KEY": "two secret words"}, "no spaces"),
        ("", {"SANDQ_AMQP_URL": None}, "no broker is set"),
        ('keys = { a = { key = "secret"; }; };', {}, "gateway.keys.a: needs `tenant`"),
        ('keys = { a = { tenant = "a"; sha256 = "secret"; }; };', {}, "64 hex digits"),
        ('keys = { a = { tenant = "a"; key = "secret"; }; };', {}, "has the same key"),
        ('keyless_addresses = ["10.0.0.0/33"];', {}, "not an IP address"),
        ('keyless_addresses = ["10.0.0.0/"];', {}, "not an IP address"),
        ('cert_file = "a.pem";', {}, "needs both"),
        ('cert_file = "a.pem"; key_file = "a.pem";', {}, "cannot read a.pem"),
        ('cert_file = "/dev/null"; key_file = "/dev/null";', {}, "a PEM certificate"),
    ],
)
def test_a_wrong_setting_stops_it_from_starting(bare, settings, env, cause):
    done = bare.cli(
        *("gateway", "--listen", "127.0.0.1:0"),
        env={"SANDQ_API_KEY": "secret"} | env,
        config=f"gateway = {{ {settings} }};",
    )
    assert done.returncode == 2
    assert cause in done.stderr
    assert "secret" not in done.stderr
