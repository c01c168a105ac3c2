"""/mcp when there is no room, and when a worker, the broker or the database fails."""

import pytest

from harness import wait_until
from harness.gateway import Answer, Gateway
from harness.mcp import HttpSession, Stateless, messages_of

pytestmark = pytest.mark.slow

SLEEP = {"name": "run_code", "arguments": {"code": "sleep 20"}}


def start_gateway(deployment, mcp: str = "", sessions: int = 2000, **options) -> Gateway:
    config = f"""sessions = {{ max_per_tenant = {sessions}; }};
        gateway = {{ broker_timeout_s = 1;
            mcp = {{ languages = ["bash"]; image = ""; {mcp} }}; }};"""
    return Gateway(deployment, config=config, **options)


def wait_for_count(host, count: int) -> None:
    wait_until(lambda: len(host.sessions()) == count, 90, f"{count} sandboxes to be left")


def test_a_model_that_never_passes_its_handle_displaces_only_its_own_sandboxes(deployment):
    deployment.start_worker()
    gateway = start_gateway(deployment, "min_idle_s = 0;", sessions=10)
    careful, forgetful, late = (Stateless(deployment, gateway) for _ in range(3))
    kept = careful.open("x=1")

    first, *_ = [forgetful.open() for _ in range(6)]
    wait_for_count(forgetful, 4)
    late.open()

    wait_for_count(forgetful, 3)
    assert careful.text(code="echo $x", sandbox=kept).startswith("1\n")
    assert "make room for others" in forgetful.text(code="", sandbox=first, fails=True)


def test_one_caller_leaves_room_for_others(deployment):
    deployment.start_worker()
    gateway = start_gateway(deployment, sessions=8)
    host = Stateless(deployment, gateway)
    for _ in range(3):
        host.open()

    assert "used only once" in host.text(code="", fails=True)

    host.headers["Sandq-User"] = "another"
    host.open()


def test_a_sandbox_that_was_used_again_never_gives_way(deployment):
    deployment.start_worker()
    host = Stateless(deployment, start_gateway(deployment, "min_idle_s = 0;", sessions=4))
    for _ in range(2):
        host.text("list_files", sandbox=host.open())

    assert "session_percent" in host.text(code="", fails=True)

    assert len(host.sessions()) == 2


def test_processes_that_were_left_do_not_keep_a_worker_full(deployment):
    deployment.start_worker("sessions = { max_sessions = 2; tenant_percent = 100; };")
    gateway = start_gateway(deployment, "min_idle_s = 0;")
    forgetful = Stateless(deployment, gateway)
    for _ in range(2):
        forgetful.text("start_process", command="sleep 500")

    other = Stateless(deployment, gateway)
    handle = other.open("x=1")

    assert other.text(code="echo $x", sandbox=handle).startswith("1\n")
    assert len(forgetful.sessions()) == 1


def test_the_model_is_told_that_its_sandbox_has_expired(deployment):
    deployment.start_worker()
    host = Stateless(deployment, start_gateway(deployment, "idle_timeout_s = 1;"))
    handle = host.open()
    query = "SELECT 1 FROM sessions WHERE state = 'expired'"
    wait_until(lambda: deployment.sql(query), 90, "it to expire")

    assert "has expired" in host.text(code="", sandbox=handle, fails=True)


def test_a_sandbox_outlasts_a_drain(deployment):
    worker = deployment.start_worker()
    session = HttpSession(deployment, start_gateway(deployment))
    session.text(code="x=6; echo 7 > f")
    session.text("start_process", command="sleep 500")

    worker.stop()
    deployment.start_worker()

    said = session.text(code="echo $((x * $(<f)))")
    assert said.startswith("42\n")
    assert "1 background process ended" in said


def test_a_call_whose_worker_dies_is_not_repeated(deployment):
    worker = deployment.start_worker()
    gateway = start_gateway(deployment)
    session, stateless = HttpSession(deployment, gateway), Stateless(deployment, gateway)
    calls = [host.begin("tools/call", **SLEEP) for host in (session, stateless)]
    for host in (session, stateless):
        host.wait_for_status("running")

    worker.kill()
    deployment.start_worker()

    ended, told = (messages_of(Answer.read(call))[-1] for call in calls)
    assert "send initialize" in ended["error"]["message"]
    assert session.post("ping").status == 404
    assert "lost in a crash" in told["result"]["content"][0]["text"]
    assert "sandq/sandbox" not in told["result"]["_meta"]


@pytest.mark.parametrize("server", ["AMQP", "DATABASE"])
def test_an_outage_is_the_tools_error_and_ends_no_session(deployment, server):
    """Version 1 of Python's client ends the whole connection at any status but 2xx and 404."""
    deployment.start_worker()
    variable = f"SANDQ_{server}_URL"
    link = deployment.forward(deployment.environment()[variable])
    gateway = start_gateway(deployment, env={variable: link.url})
    session = HttpSession(deployment, gateway)
    session.text(code="x=1")

    link.cut()

    for host in (session, Stateless(deployment, gateway)):
        said = host.text(code="true", fails=True)
        assert ("database" if server == "DATABASE" else "broker") in said
        assert "[sandbox]" not in said
    assert session.delete().status == 503
    link.restore()
    if server == "DATABASE":
        wait_until(lambda: not session.call("list_files")["isError"], 90, "the database")
        assert session.text(code="echo $x") == "1\n"
    wait_until(lambda: session.delete().status != 503, 90, "the broker")
    wait_for_count(session, 0)
