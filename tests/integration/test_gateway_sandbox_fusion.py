"""SandboxFusion's languages, test modes and notebooks."""

import base64
import json
import signal
from contextlib import closing

import pytest

from harness import wait_until
from harness.gateway import Answer, Gateway
from harness.languages import build_image

slow = pytest.mark.slow
FOREVER = {"cells": ["import time; time.sleep(600)"], "total_timeout": 600}


@pytest.fixture(scope="module")
def gateway(sandq):
    with closing(Gateway(sandq)) as started:
        yield started


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def post(gateway, path, body):
    answer = gateway.post(path, body)
    assert answer.status == 200, answer.body
    return answer.json


def run(gateway, language, code, **fields):
    body = {"language": language, "code": code, "run_timeout": 60} | fields
    return post(gateway, "/run_code", body)


def outcome(answer):
    return answer["status"], answer["run_result"]["return_code"]


def steps(deployment):
    rows = deployment.sql("SELECT op, status FROM code_executions ORDER BY run")
    return [tuple(row) for row in rows]


def test_ping_needs_no_key(gateway):
    assert gateway.get("/v1/ping", key=None).json == "pong"


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/run_code", {"language": "lean", "code": ""}, "SandboxFusion's lean is not supported"),
        ("/run_code", {"language": "pytest"}, "code: is required"),
        ("/submit", {"dataset": "mbpp"}, "/submit is not supported"),
        ("/run_jupyter", {}, "cells: is required"),
        ("/run_jupyter", {"cells": [1]}, "cells: "),
        ("/run_jupyter", {"cells": [], "kernel": "ir"}, "only python3"),
        ("/run_jupyter", {"cells": [], "total_timeout": 0}, "total_timeout: "),
        ("/run_jupyter", {"cells": [], "fetch_files": ["../a"]}, "fetch_files: "),
        ("/run_jupyter", {"cells": [], "files": {"a": "!"}}, "not base64"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(gateway, path, body, message):
    answer = gateway.post(path, body)
    assert answer.status == 400
    assert message in answer.json["error"]["message"]


@pytest.mark.parametrize("name", ["cpp", "c++"])
def test_cpp_has_sandbox_fusions_options_and_a_true_compile_result(gateway, name):
    build_image("cpp")
    code = """#warning careful
        #ifndef __OPTIMIZE__
        int main() { int concept = __cplusplus; __builtin_printf("%d", concept); }
        #endif"""
    answer = run(gateway, name, code)
    assert answer["run_result"]["stdout"] == "201703"
    compiler = answer["compile_result"]
    assert (compiler["return_code"], "careful" in compiler["stderr"]) == (0, True)
    assert compiler["execution_time"] > 0


def test_a_program_whose_child_ran_out_of_memory_has_no_return_code_of_0(gateway):
    answer = run(gateway, "bash", "tail /dev/zero; true", memory_limit_MB=32)
    assert outcome(answer) == ("Failed", 137)


@slow
@pytest.mark.parametrize(
    ("image", "language", "code", "expected", "text"),
    [
        ("rust", "rust", 'fn main() { 255 + "1".parse::<u8>().unwrap(); }', 101, "overflow"),
        ("php", "php", "echo 'untagged', 1 + 1;", 0, "untagged2"),
        ("php", "php", "\ufeff\r\n <?php echo 'tagged', 1 + 1;", 0, "tagged2"),
        ("php", "PHP", "exit(3);", 3, ""),
        ("r", "R", "cat(6 * 7)", 0, "42"),
        ("kotlin", "kotlin_script", "println(6 * 7)", 0, "42"),
        ("d", "D_ut", "unittest { assert(1 == 2); }\nvoid main() {}", 1, "FAILED"),
    ],
)
def test_languages_run_as_in_sandbox_fusion(gateway, image, language, code, expected, text):
    build_image(image)
    result = run(gateway, language, code)["run_result"]
    assert result["return_code"] == expected
    assert text in result["stdout"] + result["stderr"]


@pytest.mark.parametrize(
    ("code", "expected", "text"),
    [
        ("\ufeffdef test_a(n):\r\n    assert n == 42", 0, " 1 passed in "),
        ("def test_a(): pass\ndef test_b(n): assert n == 1", 1, " 1 failed, 1 passed in "),
        ("def test_a(:", 2, " 1 error in "),
        ("n = 1", 5, " no tests ran in "),
        ("def test_a(): __import__('os')._exit(0)", 1, "the run ended"),
    ],
)
def test_pytest_gives_its_exit_codes_and_summary(gateway, code, expected, text):
    files = {
        "conftest.py": encoded("import pytest, main\nn = pytest.fixture(name='n')(main.n)"),
        "main.py": encoded("def n(): return 42"),
        "test_other.py": encoded("def test_not_run(): assert False"),
    }
    answer = run(gateway, "pytest", code, files=files)
    assert outcome(answer) == ("Failed" if expected else "Success", expected), answer
    assert text in answer["run_result"]["stdout"]


def test_jest_gives_its_summary_and_report(gateway):
    code = """const n: number = 1;
        describe('a', () => { test('b', () => {}); test('c', () => expect(n).toBe(2)) })"""
    answer = run(gateway, "jest", code, fetch_files=["jest-report.json"])
    assert outcome(answer) == ("Failed", 1)
    assert "Tests:       1 failed, 1 passed, 2 total" in answer["run_result"]["stderr"]
    [file] = json.loads(base64.b64decode(answer["files"]["jest-report.json"]))["testResults"]
    tests = [(t["ancestorTitles"], t["fullName"], t["status"]) for t in file["testResults"]]
    assert tests == [(["a"], "a b", "passed"), (["a"], "a c", "failed")]


GO = 'package n_test\nimport "testing"\nfunc TestN(t *testing.T) { if N != 1 { t.Error("odd") } }'
JAVA = """import org.junit.jupiter.api.*;
    public class Any { @Test void n() { Assertions.assertEquals(1, N); } }"""


@slow
@pytest.mark.parametrize(
    ("image", "language", "code", "passed", "failed"),
    [
        ("go", "go_test", GO.replace("if N", "if {n}"), "ok  \t", "--- FAIL: TestN"),
        ("java", "junit", JAVA.replace("N)", "{n})"), "1 tests successful", "1 tests failed"),
    ],
)
def test_compiled_test_modes(gateway, image, language, code, passed, failed):
    build_image(image)
    right, wrong, broken = (run(gateway, language, code.replace("{n}", n)) for n in "12?")
    assert (outcome(right), outcome(wrong)) == (("Success", 0), ("Failed", 1))
    assert passed in right["run_result"]["stdout"]
    assert failed in wrong["run_result"]["stdout"]
    assert (broken["status"], broken["compile_result"]["return_code"]) == ("Failed", 1)


def test_a_notebook_shows_displays_figures_and_syntax_errors(gateway):
    plot = "import matplotlib.pyplot as plt; plt.plot([1]); plt.savefig('a.png'); plt.show()"
    cells = [plot, "1 +", "!echo a\ndisplay({'text/html': 'b', 'text/plain': 'c'}, raw=True)\n2"]
    answer = post(gateway, "/run_jupyter", {"cells": cells, "fetch_files": ["a.png"]})
    assert answer["cells"][2]["stdout"] == "a\n"
    assert answer["cells"][2]["display"] == [
        {"text/html": "b", "text/plain": "c"},
        {"text/plain": "2"},
    ]
    [figure], [error] = answer["cells"][0]["display"], answer["cells"][1]["error"]
    for image in (figure["image/png"], answer["files"]["a.png"]):
        assert base64.b64decode(image).startswith(b"\x89PNG")
    assert (error["ename"], answer["cells"][1]["stderr"]) == ("SyntaxError", "")


@pytest.mark.parametrize(
    ("fields", "driver_status"),
    [
        ({"cells": ["import time; time.sleep(0.3)"] * 9, "total_timeout": 1}, "TimeLimitExceeded"),
        ({"cells": ["import os; os._exit(0)", "1"]}, "Finished"),
        ({"cells": ["b'a' * 10**8"], "memory_limit_MB": 64}, "Finished"),
    ],
)
def test_a_notebook_fails_if_its_time_or_its_interpreter_ends(gateway, fields, driver_status):
    answer = post(gateway, "/run_jupyter", fields)
    assert (answer["status"], answer["cells"]) == ("Failed", [])
    assert answer["driver"]["status"] == driver_status


def test_a_notebooks_session_is_closed_however_the_request_ends(deployment):
    deployment.start_worker()
    gateway = Gateway(deployment, env={"SANDQ_GATEWAY_DRAIN_TIMEOUT_S": 0})

    def await_closes(count):
        wait_until(lambda: steps(deployment).count(("session.close", "ok")) == count, 60, "a close")

    def begin_endless_cell():
        connection = gateway.begin("POST", "/run_jupyter", FOREVER)
        wait_until(lambda: ("run", "running") in steps(deployment), 60, "the cell to run")
        return connection

    assert post(gateway, "/run_jupyter", {"cells": []})["status"] == "Success"
    await_closes(1)

    begin_endless_cell().close()
    await_closes(2)

    waiting = begin_endless_cell()
    gateway.signal(signal.SIGTERM)
    assert Answer.read(waiting).refusal == (504, "stopping")
    assert gateway.wait() == 0
    await_closes(3)


@slow
def test_a_session_whose_client_left_before_it_opened_is_not_left_open(idle):
    # With no database the gateway cannot cancel the open.
    gateway = Gateway(idle, env={"SANDQ_DATABASE_URL": None})
    with closing(gateway.begin("POST", "/run_jupyter", FOREVER)):
        wait_until(idle.client().depth, 60, "the open to be queued")
    gateway.wait_for_metric('requests_total{method="POST",route="/run_jupyter",code="499"}', 1)

    idle.start_worker()

    expected = [("session.open", "ok"), ("session.close", "ok")]
    wait_until(lambda: steps(idle) == expected, 60, "the close")
    gateway.wait_for_metric("waiting", 0)


def test_files_are_fetched_from_outside_the_working_folder(gateway):
    code = "printf a >/mnt/a; printf b >/tmp/b"
    answer = run(gateway, "bash", code, fetch_files=["/mnt/a", "/tmp/b", "/tmp/absent"])

    assert answer["files"] == {"/mnt/a": "YQ==", "/tmp/b": "Yg=="}
