"""Other people's clients, from PyPI and unchanged, against the gateway; and the schema files."""

import base64
import json
import os
import re
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonschema
import pytest

from harness import ROOT
from harness.gateway import KEY, Gateway
from harness.languages import only_default_languages
from harness.venvs import run_client, venv

CLIENTS = ("sandbox-fusion==0.3.7", "schemathesis==4.32.5")
DIRECT = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
JOB_SCHEMA = json.loads((ROOT / "docs/job.schema.json").read_text())
BYTES = bytes(range(256))

PROGRAMS = {
    "passes": {"language": "python", "code": "print(int(input()) * 7)", "stdin": "6"},
    "fails": {"language": "nodejs", "code": "console.log('so far'); throw new Error('no')"},
    "times_out": {"language": "bash", "code": "echo so far; sleep 60", "run_timeout": 2},
    "compiles": {"language": "typescript", "code": "const n: number = 42; console.log(n)"},
    "does_not_compile": {"language": "typescript", "code": "const = ;"},
    "files": {
        "language": "python",
        "code": "open('out/b.bin', 'wb').write(open('out/a.bin', 'rb').read()[::-1])",
        "files": {"out/a.bin": base64.b64encode(BYTES).decode()},
        "fetch_files": ["out/b.bin"],
    },
    "tests_pass": {"language": "pytest", "code": "def test_a(): assert 1"},
    "tests_fail": {"language": "pytest", "code": "def test_a(): assert 0"},
    "notebook": {
        "cells": [
            "n = int(open('n').read())",
            "n / 0",
            "print(n); n + 1",
            "open('m', 'w').close()",
        ],
        "files": {"n": "NDE="},
        "fetch_files": ["m", "absent", "./n"],
    },
}


@pytest.fixture(scope="module")
def gateway(sandq):
    with closing(Gateway(sandq, "--keyless", "127.0.0.1")) as started:
        yield started


@pytest.fixture(scope="module")
def fusion(gateway):
    return run_client("call_sandbox_fusion.py", CLIENTS, gateway.url, input=json.dumps(PROGRAMS))


@pytest.mark.parametrize(
    ("name", "verdict", "status", "return_code", "stdout"),
    [
        ("passes", "Success", "Finished", 0, "42\n"),
        ("fails", "RunFailed", "Finished", 1, "so far\n"),
        ("times_out", "RunTimeout", "TimeLimitExceeded", None, "so far\n"),
        ("compiles", "Success", "Finished", 0, "42\n"),
    ],
)
def test_sandbox_fusion_runs_programs(fusion, name, verdict, status, return_code, stdout):
    answer, run = fusion[name], fusion[name]["run_result"]
    assert answer["verdict"] == verdict
    assert answer["status"] == ("Success" if verdict == "Success" else "Failed")
    assert (run["status"], run["return_code"], run["stdout"]) == (status, return_code, stdout)
    assert (answer["compile_result"] is not None) == (name == "compiles")


def test_sandbox_fusion_sees_a_compile_error(fusion):
    answer = fusion["does_not_compile"]
    assert (answer["verdict"], answer["run_result"]) == ("RunFailed", answer["compile_result"])
    assert "main.ts" in answer["compile_result"]["stderr"]


def test_sandbox_fusion_sends_and_fetches_files(fusion):
    assert fusion["files"]["files"] == {"out/b.bin": base64.b64encode(BYTES[::-1]).decode()}


def test_sandbox_fusion_runs_tests(fusion):
    assert fusion["tests_pass"]["verdict"] == "Success"
    assert fusion["tests_fail"]["verdict"] == "RunFailed"


def test_sandbox_fusion_runs_a_notebook(fusion):
    answer = fusion["notebook"]
    first, raising, printing, _ = answer["cells"]
    assert (answer["status"], answer["driver"]["return_code"]) == ("Success", 0)
    assert first == {"stdout": "", "stderr": "", "display": [], "error": []}
    [error] = raising["error"]
    assert (raising["stderr"], error["ename"]) == ("", "ZeroDivisionError")
    assert error["traceback"][-1] == f"ZeroDivisionError: {error['evalue']}"
    assert (printing["stdout"], printing["display"]) == ("41\n", [{"text/plain": "42"}])
    assert answer["files"] == {"m": "", "./n": "NDE="}


@pytest.fixture
def empty_registry():
    """Stands in for PyPI and npm, so that no made-up package name leaves this machine."""

    class Nothing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Nothing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.slow
def test_schemathesis_finds_no_fault(deployment, empty_registry):
    env = {f"SANDQ_INSTALLERS_{name}_INDEX": empty_registry for name in ("PIP", "NPM")}
    env |= {"SANDQ_DEPENDENCIES_NETWORK": "host", "SANDQ_DEPENDENCIES_PROXY": None}
    # Made-up programs may never end, and made-up sessions are never closed.
    env |= {f"SANDQ_{section}_TIMEOUT_MS": 2000 for section in ("LIMITS", "CEILINGS")}
    env |= {"SANDQ_SESSIONS_DRAIN_GRACE_S": 0}
    config = only_default_languages()
    deployment.start_worker(config, env)
    keys = {"SANDQ_API_KEY": None, "SANDQ_AUDIT_KEY": KEY}
    gateway = Gateway(deployment, env=env | keys, config=config)
    done = subprocess.run(
        [
            *(venv(*CLIENTS) / "schemathesis", "run", gateway.url + "/openapi.json"),
            *("--header", f"X-API-Key: {KEY}", "--checks", "all", "--max-examples", "10"),
            *("--seed", "1", "--generation-database", "none", "--request-timeout", "120"),
            *("--suppress-health-check", "too_slow", "--no-color", "--max-response-time", "120"),
            # It takes DELETE for removal, but a cancelled job can still be fetched.
            *("--exclude-checks", "use_after_free"),
        ],
        env=DIRECT,
        cwd=deployment.folder,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert gateway.metric('requests_total{method="POST",route="/v1/jobs",code="200"}') > 10
    assert gateway.metric('requests_total{method="GET",route="/v1/runs",code="200"}') > 10


def test_a_replay_of_no_run_is_a_conflict_and_not_malformed(gateway):
    job = {"language": "bash", "code": "", "replay_of": 1 << 40}
    assert gateway.post("/v1/jobs", job).refusal == (409, "invalid_replay")


def test_the_served_document_is_whole_and_has_this_gateways_settings(sandq):
    config = """
        ceilings = { timeout_ms = 45500; };
        languages = { cpp = { aliases = ["c++"]; image = "i"; file = "a"; run = ["a"]; }; };"""
    with closing(Gateway(sandq, config=config)) as gateway:
        answer = gateway.get("/openapi.json", key=None)
    assert answer.json["paths"] == json.loads((ROOT / "docs/openapi.json").read_text())["paths"]
    assert not re.search(r'"\$ref":"(?!#/components/)|"x-setting"', answer.body.decode())
    schema = answer.json | {"$ref": "#/components/schemas/ExecuteRequest"}
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid({"code": "", "language": "C++", "timeout": 45.5})
    assert not validator.is_valid({"code": "", "language": "cc"})
    assert not validator.is_valid({"code": "", "timeout": 46})
    jobs = jsonschema.Draft202012Validator(answer.json | {"$ref": "#/components/schemas/Job"})
    assert jobs.is_valid({"code": "", "language": "bash", "live": False})
    assert not jobs.is_valid({"code": "", "language": "bash", "live": True})


UNIT_TESTS = {"framework": "unittest", "files": [{"path": "a.py", "content": "import absent"}]}


@pytest.mark.parametrize(
    ("fields", "valid"),
    [
        ({"stdin": None, "args": ["a"], "env": {"A": "b"}, "input": [1], "outputs": ["d/"]}, True),
        ({"files": [{"path": "d/a", "content_base64": "YQ", "executable": True}]}, True),
        ({"cases": [{"stdin": "", "expected_stdout": ""}], "limits": {"timeout_ms": 5e3}}, True),
        ({"cases": [{"name": "a", "weight": 0.5, "expected_stdout_base64": "YQ"}]}, True),
        ({"cases": [{"expected_stdout": "", "expected_stdout_base64": ""}]}, False),
        ({"cases": [{}], "compare": {"mode": "tokens", "float_tolerance": 0}}, True),
        ({"cases": [{}], "compare": {"ignore_case": True, "float_tolerance": 0}}, False),
        ({"compare": {}}, False),
        ({"cases": [{}], "checker": {"language": "sh", "code": "", "protocol": "testlib"}}, True),
        ({"cases": [{}], "checker": {"language": "sh", "code": "", "env": None}}, False),
        ({"cases": [{}], "checker": {"language": "sh", "code": ""}, "compare": {}}, False),
        ({"checker": {"language": "sh", "code": ""}}, False),
        ({"language": "python", "tests": UNIT_TESTS, "args": []}, True),
        ({"language": "python", "tests": UNIT_TESTS, "cases": [{}]}, False),
        ({"language": "python", "tests": UNIT_TESTS | {"files": []}}, False),
        ({"stdin": "", "stdin_base64": ""}, False),
        ({"stdin": "\0"}, False),
        ({"stdin_base64": "Y"}, False),
        ({"files": [{"path": "/etc/a", "content": ""}]}, False),
        ({"files": [{"path": "a"}]}, False),
        ({"limits": {"pids": 0}}, False),
        ({"session": None, "paths": None, "network": {"allow": ["*.example.org:443"]}}, True),
        ({"network": {"allow": ["https://example.org"]}}, False),
        ({"network": {"allow": ["[2001:db8::1]:80"]}, "deadline": "2001-01-01T00:00:00Z"}, True),
        ({"network": {"allow": ["[e:7eb38]"]}}, False),
        ({"paths": ["a"]}, False),
        ({"session": "a", "args": []}, False),
        ({"live": False, "stdin": "", "stdin_is_file": True, "merge_stderr": True}, True),
        ({"live": True, "stdin": ""}, False),
        ({"live": True, "cases": [{}]}, False),
        ({"live": True, "language": "python", "tests": UNIT_TESTS}, False),
        ({"live": True, "stdin_is_file": True}, False),
        ({"live": True, "stop_at_output_limit": True}, False),
        ({"live": True, "merge_stderr": True, "output_order": True, "stack_kb": 512}, True),
        ({"colour": "red"}, False),
    ],
)
def test_the_schema_files_agree_with_the_worker(sandq, fields, valid):
    job = {"language": "bash", "code": ""} | fields
    result = sandq.call(job)
    assert (result["status"] != "invalid") == valid
    assert jsonschema.Draft202012Validator(JOB_SCHEMA).is_valid(job) == valid
    jsonschema.validate(result, json.loads((ROOT / "docs/result.schema.json").read_text()))
