"""With `require_user_id`, a tenant is a user of the broker."""

import uuid
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pika
import pytest

from harness import Client, Deployment, wait_until
from harness.gateway import Gateway
from harness.users import broker_users

# The kernel reuses a namespace's number, so init's start time goes with it.
WHICH_CONTAINER = "readlink /proc/self/ns/pid; cut -d' ' -f22 /proc/1/stat"


class Sender:
    def __init__(self, user, sandq: Deployment) -> None:
        self.name, self.url = user.name, user.url
        self.client = Client(user.url, sandq.prefix)
        self._prefix = sandq.prefix

    def call(self, **job) -> dict:
        return self.client.call(job, user_id=self.name)

    def run(self, code: str, **fields) -> dict:
        return self.call(language="bash", code=code, **fields)

    def publish(self, exchange: str, key: str, body: str, **properties) -> None:
        header = pika.BasicProperties(**({"user_id": self.name} | properties))
        target = f"{self._prefix}.{exchange}"
        self.client.with_channel(lambda c: c.basic_publish(target, key, body, header))

    def close(self) -> None:
        self.client.close()


@pytest.fixture(scope="module")
def site(_services, tmp_path_factory):
    """Two workers. Ann has a secret; Bob has ceilings and a floor; the third user is trusted."""
    with ExitStack() as stack:
        users = stack.enter_context(broker_users(_services, "ann", "bob", "front"))
        sandq = Deployment(_services, tmp_path_factory.mktemp("tenants"))
        stack.callback(sandq.close)
        ann, bob, front = (stack.enter_context(closing(Sender(user, sandq))) for user in users)
        config = f"""
            access = {{ require_user_id = true; trusted_senders = ["{front.name}"]; }};
            secrets = {{ KEY = {{ env = "ANNS_KEY"; }}; }};
            tenants = {{
                ann = {{ id = "{ann.name}"; secrets = ["KEY"];
                         ceilings = {{ timeout_ms = 700000; }}; }};
                {bob.name} = {{ policy_floor = "enforce"; max_sessions = 1;
                                ceilings = {{ memory_mb = 128; }}; }}; }};"""
        for _ in range(2):
            sandq.start_worker(config, {"ANNS_KEY": "eleven-long"})
        yield SimpleNamespace(sandq=sandq, ann=ann, bob=bob, front=front)


def unique() -> str:
    return uuid.uuid4().hex


def tenants_of(site, id: str) -> list[str]:
    query = "SELECT tenant FROM code_executions WHERE id = %s ORDER BY run"
    return [row.tenant for row in site.sandq.sql(query, [id])]


def assert_forged(result: dict) -> None:
    assert (result["status"], result["error"]["code"]) == ("rejected", "tenant_not_permitted")
    assert result["stdout"] == "" and "duplicate" not in result


@pytest.mark.parametrize("named", [False, True])
def test_the_tenant_is_the_user(site, named):
    result = site.ann.run("echo ${#KEY}", secrets=["KEY"], tenant=site.ann.name if named else None)
    assert result["stdout"] == "11\n" and tenants_of(site, result["id"]) == [site.ann.name]
    assert site.bob.run("", secrets=["KEY"])["error"]["code"] == "secret_not_permitted"


def test_a_forged_tenant_is_rejected_and_audited_as_its_sender(site):
    messages = set()
    for tenant in (site.ann.name, "default", "nobody-has-this"):
        result = site.bob.run("echo ran", tenant=tenant)
        assert_forged(result)
        assert tenants_of(site, result["id"]) == [site.bob.name]
        messages.add(result["error"]["message"].replace(f'"{tenant}"', "TENANT"))
    assert len(messages) == 1 and "TENANT" in messages.pop()


def test_a_message_with_no_user_id_is_rejected(site):
    for sender in (site.ann, site.front):
        job = {"language": "bash", "code": "echo ran", "tenant": site.ann.name}
        result = sender.client.call(job, type=site.ann.name)
        assert_forged(result)
        assert "user_id" in result["error"]["message"]


def test_the_broker_refuses_a_forged_user_id(site):
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="user_id"):
        site.bob.client.send({"language": "bash", "code": ""}, user_id=site.ann.name)


def test_a_stored_result_is_its_tenants_alone(site):
    job = {"code": "echo $RANDOM$RANDOM$RANDOM", "id": unique()}
    first = site.ann.run(**job)
    assert_forged(site.bob.run(**job, tenant=site.ann.name))
    assert site.bob.run(**job)["stdout"] not in ("", first["stdout"])
    assert site.ann.run(**job) == first | {"duplicate": True}


def test_a_cancel_is_for_the_senders_tenant(site):
    ann, bob, id = site.ann, site.bob, unique()
    job = {"language": "bash", "code": "sleep 600", "id": id, "limits": {"timeout_ms": 600000}}
    sent = ann.client.send(job, user_id=ann.name)
    wait_until(lambda: tenants_of(site, id), 60)
    plain, naming = (
        f'{{"op":"cancel","id":"{id}"{rest}}}' for rest in ("", f',"tenant":"{ann.name}"')
    )
    bob.publish("control", "", plain)
    bob.publish("control", "", naming)
    bob.publish("control", "", naming, user_id=None)
    for worker in site.sandq.workers[-2:]:
        worker.wait_for_log("ignored a control message", count=2)
    ann.run("")
    query = "SELECT status FROM code_executions WHERE id = %s"
    assert site.sandq.sql(query, [id]) == [("running",)]
    assert bob.run("", id=id)["status"] == "cancelled"

    ann.publish("control", "", plain)
    assert ann.client.receive(sent)["status"] == "cancelled"


@pytest.fixture
def session(site):
    """Ann's, with her secret. Its worker's name comes with it."""
    name = unique()
    opened = site.ann.call(op="session.open", session=name, language="bash", secrets=["KEY"])
    yield name, opened["worker"]
    site.ann.call(op="session.close", session=name)


def test_steps_keep_their_tenant_between_workers(site, session):
    name, worker = session
    spy = site.sandq.client()
    spy.with_channel(
        lambda c: c.queue_bind(spy.reply_queue, f"{site.sandq.prefix}.workers", worker)
    )

    def forwarded_after(step) -> bool:
        spy.inbox.clear()
        result = step()
        assert (result["stdout"], result["worker"]) == ("11\n", worker), result
        assert tenants_of(site, result["id"]) == [site.ann.name]
        spy.poll(0.05)
        return bool(spy.inbox)

    turn = {"session": name, "code": "echo ${#KEY}"}
    wait_until(lambda: forwarded_after(lambda: site.ann.call(**turn)), 60)
    wait_until(lambda: forwarded_after(lambda: site.front.call(**turn, tenant=site.ann.name)), 60)
    for _ in range(2):
        assert site.bob.call(**turn)["error"]["code"] == "session_not_found"
        assert_forged(site.bob.call(**turn, tenant=site.ann.name))


@pytest.mark.parametrize("signed", [True, False])
def test_a_user_cannot_pass_for_a_relaying_worker(site, session, signed):
    name, worker = session
    bob, id = site.bob, unique()
    step = f'{{"session":"{name}","id":"{id}","code":"echo ran"}}'
    header = {"type": site.ann.name, "reply_to": bob.client.reply_queue, "correlation_id": id}
    bob.publish("workers", worker, step, **header, user_id=bob.name if signed else None)
    assert_forged(bob.client.receive(id))
    assert site.ann.name not in tenants_of(site, id)


def test_a_gateway_names_tenants_only_if_it_is_trusted(site):
    keys = (
        f'gateway = {{ keys = {{ a = {{ tenant = "{site.ann.name}"; key = "{"k" * 24}"; }}; }}; }};'
    )
    job = {"language": "bash", "code": "echo ${#KEY}", "secrets": ["KEY"]}

    def through(sender: Sender) -> dict:
        gateway = Gateway(site.sandq, env={"SANDQ_AMQP_URL": sender.url}, config=keys)
        return gateway.post("/v1/jobs", job, key="k" * 24).json

    trusted = through(site.front)
    assert trusted["stdout"] == "11\n" and tenants_of(site, trusted["id"]) == [site.ann.name]
    assert_forged(through(site.bob))


def test_the_command_line_signs_its_jobs(site):
    flags = ["-l", "bash", "-c", "echo ${#KEY}", "--secret", "KEY"]
    assert site.sandq.cli("run", *flags, env={"SANDQ_AMQP_URL": site.ann.url}).stdout == "11\n"


def test_ceilings_are_the_tenants_own(site):
    over = site.bob.run("", limits={"memory_mb": 129})
    assert over["status"] == "invalid" and "128" in over["error"]["message"]
    assert site.ann.run("", limits={"timeout_ms": 700000})["status"] == "ok"
    assert site.bob.run("", limits={"timeout_ms": 700000})["status"] == "invalid"
    by_default = site.bob.call(language="python", code="b'x' * 200_000_000")
    assert by_default["status"] == "memory_limit" and "128" in by_default["error"]["message"]


def test_the_policy_floor_and_the_session_count_are_the_tenants_own(site):
    job = {"code": "import os; os.system('true')", "policy": "off"}
    assert site.ann.call(**job, language="python")["status"] == "ok"
    assert site.bob.call(**job, language="python")["error"]["code"] == "policy_violation"

    opening = {"op": "session.open", "language": "python", "policy": "off"}
    assert site.bob.call(**opening, session="one")["status"] == "ok"
    turn, second = site.bob.call(**job, session="one"), site.bob.call(**opening, session="two")
    site.bob.call(op="session.close", session="one")
    assert turn["error"]["code"] == "policy_violation"
    assert second["error"]["code"] == "too_many_sessions"


def test_a_container_never_serves_two_tenants(site):
    def containers(tenant: str) -> list[str]:
        results = [site.front.run(WHICH_CONTAINER, tenant=tenant) for _ in range(4)]
        assert all(result["status"] == "ok" for result in results)
        return [result["stdout"] for result in results]

    first, other, again = containers("one"), containers("two"), containers("one")
    assert not set(first + again) & set(other)
    assert len(set(first + again)) < 8, "no container was used twice, so this shows nothing"
