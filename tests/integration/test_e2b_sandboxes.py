"""E2B's control calls, on two gateways that share a deployment."""

import hashlib
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime

import pytest

from harness import Deployment
from harness.e2b import INTERPRETER_PORT, Sandbox, run_sdk, start_gateway
from harness.e2b_commands import SERVICE, STREAM, frame, start
from harness.gateway import KEY, Gateway
from harness.sites import Site as WebSite
from harness.waiting import wait_until

SECOND_KEY, PARTNER_KEY = "second-key-of-default", "key-of-partner"
SETTINGS = """
access = {
    require_user_id = true; trusted_senders = ["%s"]; private_addresses = ["127.0.0.2/32"];
};
tenants = {
    default = { hosts = %s; };
    partner = { hosts = ["*.example.org", "api.example.com"]; };
};
e2b = { templates = {
    small = { language = "bash"; limits = { memory_mb = 64; }; };
    offline = { language = "bash"; offline = true; };
    unbuilt = { language = "bash"; image = "sandq.local/unbuilt"; };
}; };
images = { allowed = ["sandq.local/*"]; };
"""
KEYS = f"""
gateway = {{ keys = {{
    second = {{ tenant = "default"; key = "{SECOND_KEY}"; }};
    partner = {{ tenant = "partner"; key = "{PARTNER_KEY}"; }};
}}; }};
"""


def settings_of(deployment, *hosts: str) -> str:
    sender = deployment.services.amqp_url.split("//")[1].split(":")[0]
    return SETTINGS % (sender, json.dumps(hosts))


@dataclass
class Site:
    deployment: Deployment
    one: Gateway
    other: Gateway

    def create(self, key: str = KEY, **fields) -> Sandbox:
        return Sandbox.create(self.one, key, **{"templateID": "small"} | fields)

    def steps(self, box: Sandbox, op: str) -> list:
        query = "SELECT * FROM code_executions WHERE session LIKE %s AND op = %s ORDER BY run"
        return self.deployment.sql(query, (name_of(box) + "%", op))

    def sessions(self, box: Sandbox) -> list[str]:
        query = "SELECT state FROM sessions WHERE name LIKE %s"
        return [row.state for row in self.deployment.sql(query, (name_of(box) + "%",))]

    def snapshots(self, box: Sandbox) -> list:
        query = "SELECT name FROM checkpoints WHERE name LIKE %s"
        return self.deployment.sql(query, (name_of(box) + "%",))

    def begin_long_turn(self, box: Sandbox):
        body = {"code": "echo -n begun >note; sleep 600", "language": "bash"}
        turn = self.one.begin("POST", "/execute", body, None, box.headers(INTERPRETER_PORT))
        wait_until(lambda: read(box) == b"begun")
        return turn

    def await_nothing_left(self, box: Sandbox) -> None:
        wait_until(lambda: not self.sessions(box) and not self.snapshots(box))


@pytest.fixture(scope="module")
def site(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("e2b"))) as deployment:
        settings = settings_of(deployment)
        deployment.start_worker(settings)
        gateways = [start_gateway(deployment, config=settings + KEYS) for _ in range(2)]
        yield Site(deployment, *gateways)
        # Or else the worker would try to store each as it stops.
        deployment.sql("DELETE FROM e2b_sandboxes")
        wait_until(lambda: not deployment.sql("SELECT name FROM sessions"))


def name_of(box: Sandbox) -> str:
    return "e2b:" + hashlib.sha256(box.id.encode()).hexdigest()[:32]


def control(box: Sandbox, action: str, key: str = KEY, **fields):
    return box.gateway.post(f"/sandboxes/{box.id}/{action}", fields, key=key)


def info(box: Sandbox, key: str = KEY):
    return box.gateway.get(f"/sandboxes/{box.id}", key=key)


def health(box: Sandbox) -> int:
    return box.call("GET", "/health").status


def write(box: Sandbox, text: bytes) -> None:
    raw = {"Content-Type": "application/octet-stream"}
    assert box.call("POST", "/files?path=note", text, raw).status == 200


def read(box: Sandbox) -> bytes:
    return box.call("GET", "/files?path=note").body


def admit(box: Sandbox, path: str, body: bytes, headers: dict):
    """Have a call pass the look-up. Return what sends its body, and gives the raw answer."""
    headers = box.headers() | headers | {"Content-Length": len(body), "Expect": "100-continue"}
    lines = [f"POST {path} HTTP/1.1", "Host: sandq", "Connection: close"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    connection = box.gateway.connect()
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    assert b"100 Continue" in connection.recv(1024)

    def finish() -> bytes:
        with connection, connection.makefile("rb") as answer:
            connection.sendall(body)
            return answer.read()

    return finish


def seconds_until(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp() - time.time()


def at_once(*calls) -> list:
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_the_sdk_takes_a_sandbox_through_its_life(site):
    seen = run_sdk(site.one, "call_e2b_sandboxes.py")

    assert "metrics are not supported" in seen.pop("metrics")
    assert seen == {
        "info": ["code-interpreter-v1", True, 600, "running"],
        "host": ".public-ports-are-not-supported.invalid",
        "paused": [True, False, False],
        "listed": [True, []],
        "resumed": ["42", "file"],
        "fork": ["42", "41", True],
        "snapshots": [True],
        "copy": ["12\nfile", ["2 41\n"], 600, True],
        "templates": [True, True, False],
        "deleted": [True, False],
        "killed": [True, False, False],
        "async": ["not found", False],
    }
    wait_until(
        lambda: not site.deployment.sql("SELECT 1 AS n FROM checkpoints WHERE NOT automatic")
    )


def test_any_key_of_the_tenant_finds_a_sandbox_on_any_gateway_and_no_other_does(site):
    tag = uuid.uuid4().hex
    box = replace(site.create(metadata={"tag": tag}), gateway=site.other)
    neighbour = site.create()

    def ids(key: str) -> list[str]:
        found = site.other.get(f"/v2/sandboxes?metadata=tag%3D{tag}", key=key).json
        return [each["sandboxID"] for each in found]

    assert (ids(SECOND_KEY), ids(PARTNER_KEY)) == ([box.id], [])
    assert control(box, "connect", SECOND_KEY).json["envdAccessToken"] == box.token
    for action in ("connect", "pause", "fork", "snapshots"):
        assert control(box, action, PARTNER_KEY).status == 404
    assert health(box) == 204
    assert health(replace(box, token=neighbour.token)) == 401
    assert health(replace(box, id=name_of(box))) == 502


def test_no_table_log_or_metric_has_an_id_or_a_token(site):
    box = site.create()
    write(box, b"x")
    assert [control(box, action).status for action in ("pause", "connect")] == [204, 201]

    texts = [each.log() for each in site.deployment.workers]
    texts.append(site.one.get("/metrics").body.decode())
    for table in site.deployment.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        rows = site.deployment.sql(f"SELECT t::text AS text FROM {table.tablename} AS t")
        texts += [row.text for row in rows]
    dump = "\n".join(texts)

    assert name_of(box) in dump
    for secret in (box.id, box.token, hashlib.sha256(KEY.encode()).hexdigest()):
        assert secret not in dump
        assert secret.encode().hex() not in dump


def test_a_name_from_the_audit_drives_nothing(site):
    box = site.create()
    assert [control(box, action).status for action in ("pause", "connect")] == [204, 201]
    session = info(box).json["session"]
    opened = site.steps(box, "session.open")[-1]
    steps = [
        {"session": session, "code": "true"},
        {"op": "session.close", "session": name_of(box)},
        {"op": "session.open", "session": "mcp:" + "0" * 32, "language": "bash"},
        {"op": "session.open", "session": "mine", "from": name_of(box) + ".1"},
        {"op": "session.open", "session": "mine", "from": f"checkpoint:{opened.run}"},
        {"op": "session.snapshot", "session": "mine", "snapshot": name_of(box) + ".3"},
        b'{"s\\u0065ssion":"\\u0065%s","code":"true"}' % session[1:].encode(),
    ]

    assert opened.session == session
    assert {site.one.post("/v1/jobs", step).refusal for step in steps} == {(403, "reserved_name")}
    near = {"op": "session.close", "session": "e2b:mine"}
    assert site.one.post("/v1/jobs", near).status != 403
    for template in (name_of(box) + ".1", f"checkpoint:{opened.run}"):
        assert site.one.post("/v2/sandboxes", {"templateID": template}).status == 404


def test_an_id_from_the_audit_cancels_no_turn_and_deletes_no_paused_sandbox(site):
    box = site.create()
    with closing(site.begin_long_turn(box)):
        [turn] = site.steps(box, "run")
        assert site.other.call("DELETE", f"/v1/jobs/{turn.id}").refusal == (403, "reserved_name")
        assert not site.deployment.sql("SELECT id FROM cancellations WHERE id = %s", (turn.id,))
        assert control(box, "pause").status == 204

    snapshot = name_of(box) + ".1"
    assert site.one.call("DELETE", f"/v1/snapshots/{snapshot}").refusal == (403, "reserved_name")
    assert site.one.call("DELETE", f"/templates/{snapshot}").status == 400
    assert control(box, "connect").status == 201


def test_a_sandbox_of_a_removed_key_passes_to_the_key_that_connects(site):
    box = site.create(SECOND_KEY)
    without = start_gateway(site.deployment, config=settings_of(site.deployment))
    moved = replace(box, gateway=without)

    assert health(moved) == 401
    assert box.id.encode() not in without.get("/v2/sandboxes").body
    token = control(moved, "connect").json["envdAccessToken"]

    assert [health(replace(each, token=token)) for each in (box, moved)] == [204, 204]
    assert health(box) == 401
    assert box.id.encode() in without.get("/v2/sandboxes").body
    without.stop()


def test_a_sandbox_made_without_a_key_is_served_only_where_none_is_needed(site):
    keyless = start_gateway(site.deployment, "--no-auth", config=settings_of(site.deployment))
    box = Sandbox.create(keyless, "any text", templateID="small")

    assert [health(box), health(replace(box, gateway=site.one))] == [204, 401]
    keyless.stop()


def test_a_sandbox_ends_at_its_time_and_is_closed_once_though_a_turn_runs(site):
    box = site.create(timeout=60)
    assert 50 < seconds_until(info(box).json["endAt"]) <= 60
    turn = site.begin_long_turn(box)

    assert control(box, "timeout", timeout=0).status == 204

    assert [health(box), info(box).status, control(box, "connect").status] == [502, 404, 404]
    site.await_nothing_left(box)
    assert [each.status for each in site.steps(box, "run")] == ["cancelled"]
    assert len(site.steps(box, "session.close")) == 1
    turn.close()


def test_a_sandbox_that_pauses_at_its_time_resumes_once_for_calls_that_come_together(site):
    box = site.create(autoPause=True, autoResume={"enabled": True}, pausedRetentionSeconds=200000)
    write(box, b"kept")
    control(box, "timeout", timeout=0)
    assert info(box).json["state"] == "paused"
    wait_until(lambda: not site.sessions(box))
    assert 199900 < seconds_until(info(box).json["expiresAt"]) <= 200000
    assert health(replace(box, token="wrong")) == 401

    elsewhere = replace(box, gateway=site.other)
    assert at_once(*[lambda: read(box), lambda: read(elsewhere)] * 2) == [b"kept"] * 4

    assert site.sessions(box) == ["open"]
    assert info(box).json["expiresAt"] is None
    wait_until(lambda: not site.snapshots(box))


def test_a_pause_interrupts_a_turn_and_a_resume_may_change_the_memory(site):
    box = site.create()
    with closing(site.begin_long_turn(box)):
        assert control(box, "pause").status == 204

    assert control(box, "connect", memoryMB=96).json["memoryMB"] == 96
    assert read(box) == b"begun"


def test_no_change_that_a_pause_may_have_missed_is_told_as_a_success(site):
    box = site.create()
    write(box, b"old")
    command = start(box, "read line; touch late", stdin=True)
    as_json = {"Content-Type": "application/json"}
    calls = [
        ("/files?path=late", b"x", {"Content-Type": "application/octet-stream"}),
        ("/filesystem.Filesystem/MakeDir", b'{"path": "folder"}', as_json),
        ("/filesystem.Filesystem/Move", b'{"source": "note", "destination": "n"}', as_json),
        ("/filesystem.Filesystem/Remove", b'{"path": "gone"}', as_json),
        ("/contexts", b'{"language": "bash"}', as_json),
        ("/execute", b'{"code": "touch late"}', as_json),
    ]
    sending = frame({"start": {"process": {"pid": command.pid}}})
    sending += frame({"data": {"input": {"stdin": "Cg=="}}})
    calls.append((SERVICE + "StreamInput", sending, STREAM))
    admitted = [admit(box, *call) for call in calls]
    # As between the snapshot and the close, which the sweep is kept from sending.
    query = (
        "UPDATE e2b_sandboxes SET state = 'pausing', snapshot = name || '.9' WHERE name = %s"
        " RETURNING name"
    )
    site.deployment.sql(query, (name_of(box),))

    *changes, cell, _ = [finish() for finish in admitted]

    assert [b"was not found" in answer for answer in changes] == [True] * 5
    assert b"end_of_execution" not in cell
    assert (command.finish().end, command.error["code"]) == (None, "unavailable")
    box.kill()


def test_a_paused_sandbox_goes_when_its_retention_ends(site):
    box = site.create()
    control(box, "pause")
    assert info(box).json["expiresAt"] is None

    retention = {"pausedRetentionSeconds": 1}
    assert site.one.call("PUT", f"/sandboxes/{box.id}/paused-retention", retention).status == 204

    site.await_nothing_left(box)
    assert info(box).status == 404


def test_pauses_connects_and_a_kill_that_race_lose_nothing_and_leave_nothing(site):
    box = site.create()
    write(box, b"kept")
    twins = (box, replace(box, gateway=site.other))
    calls = [lambda b=b, a=a: control(b, a).status for b in twins for a in ("pause", "connect")]

    for _ in range(4):
        assert set(at_once(*calls)) <= {200, 201, 204, 409}
        assert control(box, "connect").status in (200, 201)
        assert read(box) == b"kept"
    *_, first, second = at_once(*calls, *[lambda b=b: b.kill().status for b in twins])

    assert sorted([first, second]) == [204, 404]
    assert info(box).status == 404
    # A step that came after the kill is found by a later sweep.
    wait_until(
        lambda: (
            site.deployment.sql("UPDATE e2b_leftovers SET due_at = now() RETURNING name")
            and not (site.sessions(box) or site.snapshots(box))
        )
    )


def test_a_list_comes_in_pages_in_either_order(site):
    tag = uuid.uuid4().hex
    ids = [site.create(metadata={"tag": tag}).id for _ in range(3)]

    def pages(order: str) -> list[list[str]]:
        path = f"/v2/sandboxes?metadata=tag%3D{tag}&limit=2&order={order}"
        first = site.one.get(path)
        last = site.other.get(f"{path}&nextToken={first.headers['X-Next-Token']}")
        assert "X-Next-Token" not in last.headers
        return [[each["sandboxID"] for each in page.json] for page in (first, last)]

    assert pages("asc") == [ids[:2], ids[2:]]
    assert pages("desc") == [ids[:0:-1], ids[:1]]
    for query in ("state=gone", "limit=0", "nextToken=x", "metadata=x", "template=%FF"):
        assert site.one.get(f"/v2/sandboxes?{query}").status == 400


def test_a_create_that_is_repeated_gives_the_same_sandbox(site):
    headers = {"Idempotency-Key": uuid.uuid4().hex}

    def create(gateway: Gateway, **fields):
        return gateway.post("/sandboxes", {"templateID": "small"} | fields, headers=headers)

    first, second = at_once(lambda: create(site.one), lambda: create(site.other))

    assert first.json["sandboxID"] == second.json["sandboxID"]
    assert create(site.one, timeout=5).status == 422


def test_the_network_is_what_both_the_sdk_and_the_grant_allow(site):
    def network(box: Sandbox):
        result = json.loads(bytes(site.steps(box, "session.open")[0].result))
        return result.get("access", {}).get("network", "none")

    granted = site.create(PARTNER_KEY)
    snapshot = control(granted, "snapshots", PARTNER_KEY).json["snapshotID"]

    assert network(site.create(allow_internet_access=True)) == "none"
    assert network(granted) == {"allow": ["*.example.org", "api.example.com"]}
    assert network(site.create(PARTNER_KEY, templateID="offline")) == "none"
    closed = site.create(PARTNER_KEY, templateID=snapshot, allow_internet_access=False)
    assert network(closed) == "none"


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"templateID": "nope"}, 404, "base, code-interpreter-v1, small"),
        ({"memoryMB": 1 << 20}, 400, "memoryMB"),
        ({"timeout": 1 << 20}, 400, "sessions.max_age_s"),
        ({"metadata": {"a": 1}}, 400, "metadata"),
        ({"metadata": {"a\0": "b"}}, 400, "metadata"),
        ({"envVars": {"=": "b"}}, 400, "env"),
        ({"mcp": {}}, 400, "MCP gateways"),
        ({"volumeMounts": [{"name": "v", "path": "/v"}]}, 400, "volumes"),
        ({"autoPauseMemory": False}, 400, "filesystem"),
        ({"network": {"allowPublicTraffic": True}}, 400, "public ports"),
        ({"timout": 5}, 400, '"timeout"'),
    ],
)
def test_a_create_that_cannot_be_served_says_why_and_leaves_no_row(site, fields, status, cause):
    answer = site.one.post("/v2/sandboxes", {"templateID": "small"} | fields)

    assert (answer.status, answer.json["code"]) == (status, status)
    assert cause in answer.json["message"]
    wait_until(
        lambda: not site.deployment.sql("SELECT 1 AS n FROM e2b_sandboxes WHERE opened_run IS NULL")
    )


def test_what_is_not_supported_is_refused_by_name(site):
    box = site.create()
    answers = {
        "public ports": box.call("GET", "/", headers={"E2b-Sandbox-Port": "8000"}),
        "such as 8000": box.call("GET", "/metrics", headers={"E2b-Sandbox-Port": "8000"}),
        "template builds": site.one.post("/v3/templates", {}),
        "volumes": site.one.get("/volumes"),
        "secrets": site.one.post("/secrets", {}),
        "root": box.call("GET", "/files?path=a&username=root"),
    }

    for name, answer in answers.items():
        assert answer.status >= 400
        assert name in answer.json["message"]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_metadata_names_the_user_in_the_audit_and_is_erased_but_not_pruned(site, is_pruned):
    user = uuid.uuid4().hex
    metadata = {"user_id": user, "agent_id": "helper", "note": "private"}
    box = site.create(metadata=metadata)
    bystander = site.create(metadata={"user_id": "other"})

    def remove(*args: str) -> None:
        done = site.deployment.cli("audit", *args)
        assert done.returncode == 0, done.stderr

    if is_pruned:
        write(box, b"kept")
        remove("prune", "--until", "now")
        assert [control(box, action).status for action in ("pause", "connect")] == [204, 201]
        remove("prune", "--until", "now")
        assert (read(box), info(box).json["metadata"]) == (b"kept", metadata)
    write(box, b"x")
    assert {(each.user_id, each.agent_id) for each in site.steps(box, "session.write")} == {
        (user, "helper")
    }

    remove("erase", "--user", user)

    assert info(box).json["metadata"] == {}
    assert info(bystander).json["metadata"] == {"user_id": "other"}


@pytest.mark.slow
def test_a_grant_carries_traffic_and_a_sandbox_resumes_without_one_that_has_shrunk(deployment):
    def serve(*hosts: str) -> Gateway:
        settings = settings_of(deployment, *hosts)
        deployment.start_worker(settings)
        return start_gateway(deployment, config=settings)

    def reaches(box: Sandbox) -> bool:
        fetched = start(box, f"curl --silent --max-time 10 {web.url}").finish()
        return b"hello" in fetched.output["stdout"]

    with closing(WebSite("127.0.0.2")) as web, closing(WebSite("127.0.0.2")) as withdrawn:
        gateway = serve(web.host, withdrawn.host)
        box = Sandbox.create(gateway, templateID="small")
        closed = Sandbox.create(gateway, templateID="small", allow_internet_access=False)
        assert [reaches(box), reaches(closed)] == [True, False]
        assert [control(box, "pause").status, closed.kill().status] == [204, 204]
        wait_until(lambda: not deployment.sql("SELECT name FROM sessions"))
        for program in deployment.workers:
            program.stop()

        box = replace(box, gateway=serve(web.host))

        assert control(box, "connect").status == 201
        assert not reaches(box)
        assert reaches(Sandbox.create(box.gateway, templateID="small"))


def test_a_template_whose_image_is_missing_names_it(site):
    answer = site.one.post("/v2/sandboxes", {"templateID": "unbuilt"})

    assert answer.status == 500
    assert "sandq images build" in answer.json["message"]


def test_a_pause_that_cannot_be_stored_fails_and_one_at_the_end_time_frees_the_container(
    deployment,
):
    deployment.start_worker("sessions = { max_snapshots = 1; };")
    gateway = start_gateway(deployment)
    box = Sandbox.create(gateway, autoPause=True)
    write(box, b"kept")
    assert control(box, "snapshots").status == 201

    assert "max_snapshots" in control(box, "pause").json["message"]
    assert health(box) == 204

    control(box, "timeout", timeout=0)
    wait_until(
        lambda: (
            deployment.sql("UPDATE e2b_sandboxes SET due_at = now() RETURNING name")
            and deployment.sql("SELECT 1 AS n FROM sessions WHERE state = 'paused'")
        )
    )
    assert 80000 < seconds_until(info(box).json["expiresAt"]) <= 86400
    assert control(box, "connect").status == 200
    assert read(box) == b"kept"


def test_what_a_dead_gateway_left_half_done_is_freed_by_the_next(idle):
    first = start_gateway(idle)
    create = first.begin("POST", "/v2/sandboxes", {"templateID": "base"})
    wait_until(lambda: idle.sql("SELECT 1 AS n FROM e2b_sandboxes"))
    wait_until(idle.client().depth)
    first.kill()
    create.close()
    idle.start_worker()
    wait_until(lambda: idle.sql("SELECT 1 AS n FROM sessions"))
    idle.sql("UPDATE e2b_sandboxes SET due_at = now()")

    start_gateway(idle)

    wait_until(lambda: not idle.sql("SELECT 1 AS n FROM sessions") and not idle.containers())
    assert not idle.sql("SELECT 1 AS n FROM e2b_sandboxes")


@pytest.mark.slow
def test_a_sandbox_outlasts_the_idle_timeout_and_by_pausing_the_age_of_a_session(deployment):
    settings = "sessions = { idle_timeout_s = 1; max_age_s = 12; };"
    deployment.start_worker(settings)
    box = Sandbox.create(start_gateway(deployment, config=settings), autoPause=True)
    write(box, b"kept")

    time.sleep(4)
    assert read(box) == b"kept"
    time.sleep(9)

    assert info(box).json["state"] == "paused"
    assert control(box, "connect").status == 201
    assert read(box) == b"kept"
