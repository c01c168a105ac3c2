"""E2B's run_code and contexts, through its SDK and as plain requests."""

import json
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import IncompleteRead

import pytest

from harness import wait_until
from harness.e2b import INTERPRETER_PORT, Sandbox, run_sdk
from harness.fleet import PATIENCE
from harness.gateway import Gateway
from harness.sessions import attempts

MIB = 1 << 20


@pytest.fixture(scope="module")
def gateway(sandq):
    with closing(Gateway(sandq)) as started:
        yield started


@pytest.fixture(scope="module")
def sdk(gateway):
    return run_sdk(gateway, "call_e2b_code.py")


@pytest.fixture(scope="module")
def sandbox(gateway):
    created = Sandbox.create(gateway, timeout=1800)
    yield created
    created.kill()


@dataclass
class Execution:
    lines: list[dict]

    def of_type(self, kind: str) -> list[dict]:
        return [line for line in self.lines if line["type"] == kind]

    def text(self, stream: str) -> str:
        return "".join(line["text"] for line in self.of_type(stream))

    @property
    def error(self) -> dict:
        (error,) = self.of_type("error")
        return error


def begin(sandbox: Sandbox, code: str, **fields):
    headers = sandbox.headers(INTERPRETER_PORT)
    return sandbox.gateway.begin("POST", "/execute", {"code": code} | fields, None, headers)


def read(response) -> Execution:
    body = response.read().decode()
    assert response.status == 200, body
    lines = [json.loads(line) for line in body.splitlines()]
    assert lines[-1] == {"type": "end_of_execution"}
    return Execution(lines)


def run(sandbox: Sandbox, code: str, **fields) -> Execution:
    with closing(begin(sandbox, code, **fields)) as connection:
        return read(connection.getresponse())


def running_turn(deployment) -> str:
    # By its op, since an earlier test's sandbox may be closing in the background.
    query = "SELECT id FROM code_executions WHERE status = 'running' AND op = 'run'"
    return deployment.sql(query + " ORDER BY run")[-1].id


def test_the_sdk_gets_output_values_errors_and_counts(sdk):
    quiet = {"text": None, "stdout": "", "stderr": "", "error": None}

    assert sdk["first"] == quiet | {"text": "42", "stdout": "out\n", "count": 1}
    assert sdk["failed"] == quiet | {"error": "ZeroDivisionError", "count": 2}
    assert sdk["js"] == quiet | {"text": "a2", "stdout": "1\n", "count": 1}
    assert sdk["line_ends"]["stdout"] == "a\x85b\u2028c\u2029d\x1ce\rf"
    assert sdk["streamed"]["stdout"] == "started\nended\n"


def test_a_context_is_an_interpreter_of_its_own(sdk):
    seen = sdk["contexts"]

    assert seen["listed"][-1] == seen["created"]
    assert (seen["created"]["language"], seen["own"]["text"]) == ("python", "/tmp")
    assert seen["apart"]["error"] == seen["restarted"]["error"] == "NameError"
    assert seen["left"] == [each["id"] for each in seen["listed"][:-1]]
    assert seen["created"]["id"] in seen["removed"]


def test_a_clients_timeout_interrupts_the_code_and_keeps_the_variables(sdk):
    assert (sdk["interrupted"]["text"], sdk["interrupted"]["stderr"]) == ("42", "")
    assert sdk["interrupted"]["s"] < 20


def test_a_kill_ends_the_code_as_the_sdk_expects(sdk):
    assert "sandbox was killed while the request was in progress" in sdk["killed"]


@pytest.mark.parametrize(
    ("language", "show", "fail", "name"),
    [
        ("Python", "import os; print(os.getenv('V', ''))", "[][0]", "IndexError"),
        ("js", "console.log(process.env.V ?? '')", "null.a", "TypeError"),
        ("ts", "console.log((process.env.V ?? '') as string)", "let = ;", "SyntaxError"),
        ("bash", 'echo "$V"', "exit 3", "SystemExit"),
    ],
)
def test_each_language_has_variables_for_one_call_and_errors(sandbox, language, show, fail, name):
    text = "a 'b' $(c) \"é\""

    assert run(sandbox, show, language=language, env_vars={"V": text}).text("stdout") == text + "\n"
    assert run(sandbox, show, language=language, env_vars=None).text("stdout") == "\n"
    assert run(sandbox, fail, language=language).error["name"] == name


def test_the_traceback_is_in_the_error_alone(sandbox):
    execution = run(sandbox, "import sys; print('own', file=sys.stderr)\nint('x')")

    assert execution.text("stderr") == "own\n"
    assert execution.error["value"].startswith("invalid literal")
    assert "int('x')" in execution.error["traceback"]


def test_results_have_each_format_and_one_is_main(sandbox):
    formats = {"text/html": "html", "text/markdown": "markdown", "image/svg+xml": "svg"}
    formats |= {"image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf"}
    formats |= {"text/latex": "latex", "application/javascript": "javascript"}
    bundle = dict.fromkeys([*formats, "x/y"], "AAAA")
    table = "pd.DataFrame({'n': [1.5, None], 'day': pd.to_datetime(['2024-01-02', None])})"
    code = f"import pandas as pd\ndisplay({bundle}, raw=True); display({{'a': [1]}})\n{table}"

    execution = run(sandbox, code)

    raw, plain, main = execution.of_type("result")
    assert [each["is_main_result"] for each in (raw, plain, main)] == [False, False, True]
    assert [raw[name] for name in formats.values()] == ["AAAA"] * len(formats)
    assert (raw["extra"], main["extra"]) == ({"x/y": "AAAA"}, {})
    assert (plain["text"], plain["json"]) == ("{'a': [1]}", {"a": [1]})
    assert main["data"] == {"n": [1.5, None], "day": ["2024-01-02T00:00:00", None]}
    assert execution.text("stdout") == ""


def test_a_long_value_and_a_long_message_are_whole(sandbox):
    assert run(sandbox, "'a' * 100_000").of_type("result")[0]["text"] == "a" * 100_000
    assert run(sandbox, f"raise OSError('b' * {2 * MIB})").error["value"] == "b" * 2 * MIB


def test_output_is_whole_past_the_usual_limit_and_past_bytes_that_are_not_text(sandbox):
    execution = run(sandbox, r"seq 400000; printf '\xff'; echo end", language="bash")

    assert execution.text("stdout") == "".join(f"{n}\n" for n in range(1, 400_001)) + "\ufffdend\n"
    assert execution.text("stderr") == ""


@pytest.mark.slow
def test_output_that_swells_as_json_does_not_break_the_connection(sandbox):
    execution = run(sandbox, r"print('\1' * 8_000_000, 'end')")

    assert execution.text("stdout").endswith("\1 end\n")
    is_whole = len(execution.text("stdout")) == 8_000_005
    assert is_whole != ("stdout was too long" in execution.text("stderr"))


def test_a_cut_is_told(sandbox):
    execution = run(sandbox, "seq 4000000", language="bash")

    head, _, tail = execution.text("stdout").partition("\n[... ")
    assert "".join(f"{n}\n" for n in range(1, 1_500_000)).startswith(head)
    assert tail.endswith("3999999\n4000000\n")
    assert "stdout was too long" in execution.text("stderr")


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import os; os._exit(7)", "ContextRestarting"),
        pytest.param(
            "[b'x' * 2**26 for _ in range(99)]", "MemoryLimitError", marks=pytest.mark.slow
        ),
    ],
)
def test_an_interpreter_that_dies_is_told(sandbox, code, name):
    execution = run(sandbox, code)

    assert execution.error["name"] == name
    assert "variables are gone" in execution.text("stderr")
    assert run(sandbox, "1").text("stderr") == ""


def test_the_next_call_is_told_if_an_interrupt_cost_the_variables(sandbox):
    code = "import signal, time; signal.signal(2, signal.SIG_IGN); print(1); time.sleep(600)"
    with closing(begin(sandbox, code)) as connection, closing(connection.getresponse()):
        pass

    assert "variables are gone" in run(sandbox, "1").text("stderr")


def test_the_first_call_after_a_pause_names_the_variables_that_were_not_kept(gateway):
    paused = Sandbox.create(gateway)
    run(paused, "kept = 1; lazy = (n for n in [1])")
    assert gateway.post(f"/sandboxes/{paused.id}/pause", {}).status == 204
    assert gateway.post(f"/v2/sandboxes/{paused.id}/connect", {}).status in (200, 201)

    first, second = run(paused, "print(kept)"), run(paused, "1")

    assert (first.text("stdout"), second.text("stderr")) == ("1\n", "")
    assert "these are gone: lazy" in first.text("stderr")
    paused.kill()


def test_an_operators_cancel_is_an_error(sandq, sandbox):
    with closing(begin(sandbox, "import time; print(1); time.sleep(600)")) as connection:
        response = connection.getresponse()
        assert sandq.cli("cancel", running_turn(sandq)).returncode == 0

        assert "cancel" in read(response).error["value"]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/execute", {"code": "1", "language": "r"}, 400, '"r" is not supported'),
        ("/contexts", {"language": "java"}, 400, '"java" is not supported'),
        ("/execute", {"code": "1", "language": "js", "context_id": "a"}, 400, "not both"),
        ("/execute", {"code": "1", "env_vars": ["A"]}, 400, "env_vars"),
        ("/execute", {"code": "1", "cwd": "/tmp"}, 400, "cwd"),
        ("/execute", {}, 400, "code"),
        ("/execute", {"code": "1", "context_id": "absent"}, 404, "absent"),
        ("/contexts/absent/restart", None, 404, "absent"),
        ("/contexts", {"cwd": "/absent"}, 400, "/absent"),
    ],
)
def test_a_bad_request_is_refused_by_name(sandbox, path, body, status, words):
    answer = sandbox.call("POST", path, body)

    assert (answer.status, answer.json["code"]) == (status, status)
    assert words in answer.json["message"]


def test_code_needs_the_sandboxs_token(sandbox):
    assert sandbox.call("POST", "/execute", {"code": "1"}, {"X-Access-Token": "x"}).status == 401


def test_the_ceiling_and_the_policy_end_a_call_but_the_default_limit_does_not(deployment):
    env = {"SANDQ_LIMITS_TIMEOUT_MS": 300, "SANDQ_CEILINGS_TIMEOUT_MS": 1500}
    env["SANDQ_POLICY_FLOOR"] = "enforce"
    deployment.start_worker(env=env)
    sandbox = Sandbox.create(Gateway(deployment, env=env))

    late = run(sandbox, "import time; time.sleep(0.6); print('past'); time.sleep(600)")
    refused = run(sandbox, "\nimport subprocess; subprocess.run('ls')")

    assert (late.text("stdout"), late.error["name"]) == ("past\n", "TimeLimitError")
    assert refused.error["name"] == "PolicyError"
    assert refused.error["traceback"].startswith("line 2: ")
    sandbox.kill()


@pytest.mark.slow
def test_a_gateway_that_stops_during_a_call_says_so_and_interrupts_it(sandq, sandbox):
    other = Gateway(sandq, env={"SANDQ_GATEWAY_DRAIN_TIMEOUT_S": 0})
    there = Sandbox(other, sandbox.id, sandbox.token)
    with closing(begin(there, "import time; print('held'); time.sleep(600)")) as connection:
        response = connection.getresponse()
        turn = running_turn(sandq)
        other.stop()
        error = read(response).error

    assert (error["name"], "stopping" in error["value"]) == ("SandboxError", True)
    wait_until(lambda: attempts(sandq, turn) == ["cancelled"], PATIENCE, "the turn's cancel")


@pytest.mark.slow
def test_a_call_whose_worker_dies_does_not_end_as_a_success(deployment):
    owner = deployment.start_worker()
    sandbox = Sandbox.create(Gateway(deployment))
    with closing(begin(sandbox, "import time; print(1); time.sleep(600)")) as connection:
        response = connection.getresponse()
        deployment.start_worker()
        owner.kill()

        # A sandbox that is lost with its worker breaks the connection, as one that is killed does.
        with suppress(IncompleteRead):
            assert read(response).error["name"] == "SandboxError"
