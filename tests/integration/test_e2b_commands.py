"""The commands and terminals of E2B's SDK."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from audited import json_lines
from harness import Deployment, docker, wait_until
from harness.e2b import Sandbox, run_sdk
from harness.e2b_commands import Stream, connect, frame, start, unary
from harness.fleet import PATIENCE, await_metric
from harness.gateway import Gateway
from harness.registry import Registry
from harness.sessions import start_worker


def start_gateway(deployment: Deployment, **env) -> Gateway:
    gateway = Gateway(deployment, env={"SANDQ_GATEWAY_DRAIN_TIMEOUT_S": 1} | env)
    gateway.wait_for_log("connected to the broker")
    return gateway


@pytest.fixture(scope="module")
def local(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("commands"))) as deployment:
        start_worker(deployment, SANDQ_POOL_PREWARM="false")
        yield deployment


@pytest.fixture(scope="module")
def gateway(local):
    return start_gateway(local)


@pytest.fixture(scope="module")
def sandbox(gateway):
    return Sandbox.create(gateway, timeout=900)


def count_steps(deployment: Deployment) -> int:
    return len(deployment.sql("SELECT run FROM code_executions WHERE op LIKE 'process.%%'"))


def find_start(deployment: Deployment, command: str):
    query = "SELECT run, session FROM code_executions WHERE code_hash = %s"
    [row] = deployment.sql(query, [hashlib.sha256(command.encode()).hexdigest()])
    return row


def test_the_sdk_runs_commands_and_terminals(gateway):
    seen = run_sdk(gateway, "call_e2b_commands.py")

    assert seen["pieces"] == ["€"]
    assert seen["setting"] == "/home/user/sub é yes /.sandq/bin/pip /dev/null\n"
    assert seen["other_shell"] == "it's $HOME\n"
    assert seen["exit"] == [3, "exit status 3", "out\n", "err\n"]
    assert seen["listed"] == ["/bin/bash", ["-l", "-c", "cat"], {"A": "b"}, "/tmp", None]
    assert seen["echoed"] == "one two three"
    assert (seen["kills"], seen["killed"]) == ([True, False], [-1, "signal: killed", "", ""])
    assert seen["terminal_exit"] == 0 and "<30 100 yes /.sandq/bin/pip>" in seen["terminal"]
    for case, exception, words in [
        ("timeout", "TimeoutException", "timeout"),
        ("no_folder", "InvalidArgumentException", "/home/user/absent"),
        ("root", "InvalidArgumentException", "root"),
        ("no_stdin", "SandboxException", "stdin=True"),
        ("connect_to_ended", "NotFoundException", "pid"),
        ("mid_command", "SandboxNotRunningException", "was killed"),
        ("after_kill", "SandboxNotRunningException", "was not found"),
    ]:
        assert seen[case][0] == exception and words in seen[case][1], (case, seen[case])


def test_clients_of_two_gateways_each_get_all_of_a_flood(local, sandbox):
    flood = "read; head -c 3M /dev/urandom | tee >(sha256sum >&2)"
    first = start(sandbox, flood, stdin=True)
    second = connect(replace(sandbox, gateway=start_gateway(local)), first.pid)
    second.send(b"\n")

    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(Stream.stdout, [first, second]))

    assert len(outputs[0]) == 3 << 20 and outputs[0] == outputs[1]
    assert first.output["stderr"].split()[0].decode() == hashlib.sha256(outputs[0]).hexdigest()


def test_a_command_ends_when_its_children_have_closed_its_output(sandbox):
    assert start(sandbox, "(sleep 0.3; echo late) & echo early").stdout() == b"early\nlate\n"

    detached = start(sandbox, "sleep 60 >/dev/null 2>&1 & echo $!", timeout_ms=1000).stdout()
    attached = start(sandbox, "sleep 60 & echo $!", timeout_ms=1000).finish()

    assert (attached.end, attached.error["code"]) == (None, "deadline_exceeded")
    start(sandbox, f"kill {int(detached)} && kill {int(attached.output['stdout'])}").stdout()


def test_the_timeout_of_a_start_kills_with_no_client_and_that_of_a_connect_does_not(sandbox):
    lasting = start(sandbox, "read; echo alive", stdin=True)
    assert (
        connect(sandbox, lasting.pid, timeout_ms=100).finish().error["code"] == "deadline_exceeded"
    )
    lasting.send(b"\n")
    assert lasting.stdout() == b"alive\n"

    left = start(sandbox, "sleep 600", timeout_ms=500)
    left.close()
    start(sandbox, f"tail --pid={left.pid} -s 0.05 -f /dev/null", timeout_ms=60_000).stdout()


def test_many_commands_run_at_once_and_outnumber_the_names_that_are_kept(sandbox):
    with ThreadPoolExecutor(12) as pool:
        outputs = pool.map(lambda i: int(start(sandbox, f"echo {i}").stdout()), range(80))
    assert list(outputs) == list(range(80))


def test_a_talkative_command_takes_few_steps(local, sandbox):
    before, began = count_steps(local), time.monotonic()

    output = start(sandbox, "for i in {1..60}; do echo $i; sleep 0.02; done").stdout()

    assert output.split() == [b"%d" % i for i in range(1, 61)]
    assert count_steps(local) - before <= 16 + 4 * (time.monotonic() - began)


def test_the_audit_has_the_command_and_the_policy_reads_it(local, sandbox):
    command = 'head -c 0 "/etc/passwd"'
    start(sandbox, command).stdout()
    [shown] = json_lines(local, "audit", "show", "--run", find_start(local, command).run)
    assert "names a path outside the sandbox" in str(shown["result"]["findings"])


@pytest.mark.parametrize(
    ("body", "headers", "words"),
    [
        (b"\0\0\0", {}, "five-byte header"),
        (frame({})[:-1], {}, "announces 2 bytes, and has 1"),
        (b"\1" + frame({})[1:], {}, "uncompressed"),
        (frame({}) * 2, {}, "only one message"),
        (frame({}), {}, "process.cmd"),
        (frame({"process": {"cmd": "ls", "args": [1]}}), {}, "process.args"),
        (frame({"process": {"cmd": "ls", "envs": {"A=B": ""}}}), {}, "A=B"),
        (frame({"process": {"cmd": "ls"}}), {"Connect-Timeout-Ms": "-1"}, "Connect-Timeout-Ms"),
    ],
)
def test_a_bad_start_is_refused_with_its_cause(sandbox, body, headers, words):
    error = Stream(sandbox, "Start", body, headers).finish().error
    assert error["code"] == "invalid_argument" and words in error["message"], error


def test_a_call_needs_the_sandboxs_token(sandbox):
    stranger = replace(sandbox, token="0" * len(sandbox.token))
    assert start(stranger, "true").error["code"] == "unauthenticated"
    assert unary(stranger, "List", {}).json["code"] == "unauthenticated"


@pytest.mark.slow
def test_a_command_outlasts_the_wait_timeout_and_its_gateway(local, sandbox):
    brief = start_gateway(local, SANDQ_GATEWAY_WAIT_TIMEOUT_S=2)
    first = start(replace(sandbox, gateway=brief), "sleep 2.5; echo on; read; exit 7", stdin=True)
    first.read_until(b"on")

    brief.stop()

    assert first.finish().end is None and "connect to it by its pid" in first.error["message"]
    second = connect(sandbox, first.pid)
    second.send(b"\n")
    assert second.finish().end["exitCode"] == 7


def test_a_pause_gives_no_exit_code(gateway):
    own = Sandbox.create(gateway)
    running = start(own, "while echo tick; do sleep 0.01; done").read_until(b"tick")

    assert gateway.post(f"/sandboxes/{own.id}/pause", {}).status == 204

    assert (running.finish().end, running.error["code"]) == (None, "unavailable")
    own.kill()


@pytest.mark.slow
def test_a_command_does_not_keep_its_sandbox_past_its_time(gateway):
    running = start(Sandbox.create(gateway, timeout=4), "sleep 100")
    assert (running.finish().end, running.error["code"]) == (None, "unavailable")


def test_commands_are_replayed(local, gateway):
    own = Sandbox.create(gateway)
    start(own, "echo same").stdout()
    start(own, "echo $SRANDOM").stdout()
    fed = start(own, "head -n 1", stdin=True)
    fed.send(b"by pid\n")
    fed.stdout()
    session = find_start(local, "echo same").session
    # As happens now and then: the read that a write wakes is recorded before that write.
    delay = "UPDATE code_executions SET finished_at = now() WHERE session = %s AND op = %s"
    local.sql(delay, [session, "process.write"])
    own.kill()

    lines = json_lines(local, "replay", "--session", session, exit_code=1)

    verdicts = [line["verdict"] for line in lines]
    assert [verdict for verdict in verdicts if verdict != "same"] == ["different"], lines


@pytest.mark.slow
def test_a_command_goes_on_without_its_client_which_learns_of_what_it_missed(sandbox):
    flood = "head -c 50M /dev/zero; touch {}"
    idle, gone = (start(sandbox, flood.format(name)) for name in ("idle", "gone"))
    gone.close()

    start(sandbox, "until [[ -e idle && -e gone ]]; do sleep 0.1; done", 60_000).stdout()

    assert (idle.finish().end, idle.error["code"]) == (None, "data_loss")
    assert len(start(sandbox, flood.format("read")).stdout()) == 50 << 20


@pytest.mark.slow
def test_input_waits_for_a_command_that_is_slow_to_take_it(local, sandbox):
    counter = start(sandbox, "until [[ -e go ]]; do sleep 0.1; done; wc -c", stdin=True)
    refused = "SELECT run FROM code_executions WHERE op = 'process.write' AND status = 'rejected'"

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(lambda: [counter.send(bytes(8 << 20)) for _ in range(9)])
        wait_until(lambda: sending.done() or local.sql(refused), PATIENCE, "a full stdin")
        start(sandbox, "touch go").stdout()
        sending.result()

    assert unary(sandbox, "CloseStdin", {"process": {"pid": counter.pid}}).status == 200
    assert int(counter.stdout()) == 72 << 20 and local.sql(refused)


@pytest.mark.slow
def test_commands_go_on_past_the_workers_waiting_reads_and_a_drain_gives_no_exit_code(deployment):
    worker = start_worker(deployment, SANDQ_WORKER_MAX_WAITING_READS=1)
    own = Sandbox.create(start_gateway(deployment))
    waiting = start(own, "sleep 600")
    await_metric(worker, "sandq_reads_waiting", 1)
    assert start(own, "sleep 1; echo polled").stdout() == b"polled\n"

    start_worker(deployment)
    worker.stop()

    assert (waiting.finish().end, waiting.error["code"]) == (None, "unavailable")
    assert start(own, "echo moved").stdout() == b"moved\n"


@pytest.mark.slow
def test_a_command_that_is_awaited_keeps_its_cpu_weight(deployment):
    start_worker(deployment, SANDQ_POOL_PREWARM="false")
    own = Sandbox.create(start_gateway(deployment))
    [container] = [
        each
        for each in deployment.containers()
        if "sandq-session-" in docker("inspect", "--format={{.Name}}", each)
    ]

    busy = start(own, "while ((SECONDS < 8)); do :; done; echo late; while :; do :; done")
    busy.read_until(b"late")

    assert int(docker("inspect", "--format={{.HostConfig.CpuShares}}", container)) != 2


@pytest.mark.slow
def test_a_command_installs_a_package(deployment):
    with closing(Registry()) as registry:
        registry.add_wheel(
            "second",
            files={"second.py": "def main(): print('ran')"},
            scripts="second = second:main",
        )
        config = 'installers = { pip = { more_packages = ["second"]; }; };'
        start_worker(deployment, config, **registry.settings())
        own = Sandbox.create(start_gateway(deployment))

        assert start(own, "pip install -q second && second").stdout() == b"ran\n"
