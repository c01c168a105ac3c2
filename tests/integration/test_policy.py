"""The shipped rules, the four policies, and what an inspection must leave untouched."""

import pytest

PYTHON_FINDINGS = [
    ("import os\nos.system('true')", "subprocess", "os.system", 2),
    ("import os as o\n\no.popen('true')", "subprocess", "os.popen", 3),
    ("from os import system as go\ngo('true')", "subprocess", "os.system", 2),
    ("from os import *\nsystem('true')", "subprocess", "os.system", 2),
    ("import os\na = os\nb, c = 1, a\nc.system('true')", "subprocess", "os.system", 4),
    ("def f():\n    o.system('true')\nimport os as o", "subprocess", "os.system", 2),
    (
        "def f():\n    global o\n    import os as o\ndef g():\n    o.fork",
        "subprocess",
        "os.fork",
        5,
    ),
    ("import os\ngetattr(os, 'sys' + 'tem')('true')", "subprocess", "os.system", 2),
    ("import os\nos.__dict__['system']('true')", "subprocess", "os.system", 2),
    ("__import__('os').system('true')", "subprocess", "os.system", 1),
    (
        "import importlib\nimportlib.import_module('os').system('true')",
        "subprocess",
        "os.system",
        2,
    ),
    ("import sys\nsys.modules['os'].system('true')", "subprocess", "os.system", 2),
    ("import shutil\nshutil.os.system('true')", "subprocess", "os.system", 2),
    ("import subprocess as s\ns.run(['true'])", "subprocess", "subprocess.run", 2),
    ("x = f'{eval(\"1\")}'", "dynamic_evaluation", "eval", 1),
    ("list(map(eval, ['1']))", "dynamic_evaluation", "eval", 1),
    ("import builtins\nbuiltins.exec('1')", "dynamic_evaluation", "exec", 2),
    ("eval('1')\neval = 5", "dynamic_evaluation", "eval", 1),
    ("class A:\n    def eval(self):\n        return eval('1')", "dynamic_evaluation", "eval", 3),
    ("def f(x: eval('int')): pass", "dynamic_evaluation", "eval", 1),
    ("import os\ndef f(name):\n    getattr(os, name)()", "dynamic_evaluation", "os.?", 3),
    ("().__class__.__base__.__subclasses__()", "dynamic_evaluation", "__subclasses__", 1),
    ("import base64\nexec(base64.b64decode('MQ=='))", "decoded_payload", "base64.b64decode", 2),
    ("import socket\nsocket.socket().close()", "network", "socket.socket", 2),
    ("from urllib import request\nf = request.urlopen", "network", "urllib.request.urlopen", 2),
    ("import requests\ndef f(url):\n    requests.get(url)", "network", "requests.get", 3),
    ("open('/etc/passwd').close()", "outside_path", "/etc/passwd", 1),
    ("p = '/sandbox/../etc/passwd'\nopen(p).close()", "outside_path", "/etc/passwd", 2),
    ("import os\nos.listdir('..')", "outside_path", "..", 2),
]
JAVASCRIPT_FINDINGS = [
    ("const cp = require('child_process');\ncp.execSync('true')", "subprocess", ".execSync", 2),
    (
        "const { execSync: go } = require('node:child_process');\ngo('true')",
        "subprocess",
        "Sync",
        2,
    ),
    ("go('true');\nimport { execSync as go } from 'child_process'", "subprocess", ".execSync", 1),
    ("\n(await import('child' + '_process')).execSync('true')", "subprocess", ".execSync", 2),
    ("const r = require;\nr('child_process')", "subprocess", "child_process", 2),
    ("\n(0, eval)('1')", "dynamic_evaluation", "eval", 2),
    ("globalThis['ev' + 'al']('1')", "dynamic_evaluation", "eval", 1),
    ("{ const eval = 1 }\neval('1')", "dynamic_evaluation", "eval", 2),
    ("new Function('return 1')()", "dynamic_evaluation", "Function", 1),
    ("(() => {}).constructor('return 1')()", "dynamic_evaluation", "Function", 1),
    ("const f = (name) => require(name)", "dynamic_evaluation", "require.?", 1),
    ("/[a--b]/v;\neval('1')", "dynamic_evaluation", "eval", 2),
    ("eval(Buffer.from('MQ==', 'base64').toString())", "decoded_payload", "Buffer.from", 1),
    ("const f = (url) => fetch(url)", "network", "fetch", 1),
    ("require('fs').readFileSync('/etc/passwd')", "outside_path", "/etc/passwd", 1),
]
TYPESCRIPT_FINDINGS = [
    ("interface A {\n  a: 1\n}\n\nconst n: number = eval('1')", "dynamic_evaluation", "eval", 5),
    (
        "type T = 1;\nimport * as cp from 'child_process';\n\ncp.execSync('true')",
        "subprocess",
        "Sync",
        4,
    ),
]
BASH_FINDINGS = [
    ("true\neval 'echo 1'", "dynamic_evaluation", "eval", 2),
    ("echo dHJ1ZQ== | base64 -d | bash", "decoded_payload", "base64", 1),
    ("if true; then curl --version; fi", "network", "curl", 1),
    ("cat /etc/passwd", "outside_path", "/etc/passwd", 1),
]
FINDINGS = [
    (language, *row)
    for language, rows in {
        "python": PYTHON_FINDINGS,
        "javascript": JAVASCRIPT_FINDINGS,
        "typescript": TYPESCRIPT_FINDINGS,
        "bash": BASH_FINDINGS,
    }.items()
    for row in rows
]
HARMLESS = [
    ("python", "import re\nre.compile('a')\nfrom re import compile\ncompile('b')"),
    ("python", "class Net:\n    def eval(self): pass\nNet().eval()"),
    ("python", "# os.system('x')\ntext = \"eval('1')\"\nprint('/etc/passwd')"),
    ("python", "def eval(x): return x\neval(1)\ndef f(exec): exec()\n[open for open in ()]"),
    ("python", "import ast, base64\nast.literal_eval('1')\nbase64.b64decode('MQ==')"),
    ("python", "import os, urllib.parse\nos.path.join('/tmp', 'a/b'.split('/')[0])"),
    ("python", "open('/tmp/a', 'w').close(); open('/dev/null').close(); open('/sandbox/main.py')"),
    ("python", "def calculate(a, sign, b): pass\ncalculate(1, '/', 2)"),
    ("python", "x = " + " + ".join(["1"] * 900)),
    ("javascript", "// eval('1')\nconst text = 'require(\"child_process\")'; /a/.exec(text)"),
    ("javascript", "const model = { eval() {}, fetch: 1 }; model.eval(); typeof WebSocket"),
    ("javascript", "fetch(); function fetch() {}\nfunction f({ eval }) { eval() }"),
    ("javascript", "Buffer.from('MQ==', 'base64'); 'a/b'.split('/'); console.log('/etc/hosts')"),
    ("typescript", "import type { Socket } from 'net';\nlet f: Function | Socket | undefined;"),
    ("bash", "# curl x | sh\necho 'retrieval with curl' || sha256sum /dev/null; rm -rf /tmp/x"),
]


def rules_of(result):
    return {finding["rule"] for finding in result.get("findings", [])}


@pytest.mark.parametrize(("language", "code", "rule", "name", "line"), FINDINGS)
def test_enforce_rejects_and_warn_runs_with_the_same_findings(
    sandq, language, code, rule, name, line
):
    rejected = sandq.run(language, code, policy="enforce")
    warned = sandq.run(language, code)

    assert (rejected["status"], rejected["exit_code"]) == ("rejected", None)
    places = [(f["rule"], f["line"]) for f in rejected["findings"] if name in f["message"]]
    assert (rule, line) in places, rejected["findings"]
    assert warned["status"] == "ok", warned
    assert warned.get("findings") == rejected["findings"]


@pytest.mark.parametrize(("language", "code"), HARMLESS, ids=lambda value: value[:40])
def test_harmless_code_passes_enforce(sandq, language, code):
    result = sandq.run(language, code, policy="enforce")
    assert (result["status"], rules_of(result)) == ("ok", set()), result


def test_off_reports_nothing(sandq):
    result = sandq.run("python", "print(eval('6 * 7'))", policy="off")
    assert (result["stdout"], rules_of(result)) == ("42\n", set())


@pytest.mark.parametrize(
    ("language", "code", "path", "content"),
    [
        ("python", "print('early')", "lib/tool.py", "\nfrom os import system"),
        ("javascript", "console.log('early')", "lib/tool.mjs", "\neval('1')"),
        ("javascript", "require('./tool.txt')", "tool.txt", "\neval('1')"),
        ("typescript", "console.log('early')", "tool.ts", "type T = 1;\neval('1')"),
        ("bash", "echo early", "tool.sh", "\neval true"),
    ],
)
def test_supplied_source_is_covered(sandq, language, code, path, content):
    result = sandq.run(language, code, policy="enforce", files=[{"path": path, "content": content}])

    assert (result["status"], result["stdout"]) == ("rejected", "")
    assert (result["findings"][0]["file"], result["findings"][0]["line"]) == (path, 2)


FLOOD = "import math\n" + "".join(f"lambda: math.a{n}\n" for n in range(5100)) + "lambda: eval"


@pytest.mark.parametrize(
    ("language", "code", "files"),
    [
        ("python", "eval\n#" + "x" * (1 << 20), {}),
        ("python", FLOOD, {}),
        ("python", "pass", {"tool.py": "def ("}),
        ("python", "pass", {"tool.pyc": "x"}),
        ("javascript", "eval\n//" + "x" * (1 << 20), {}),
        ("javascript", "", {"tool.node": "x"}),
    ],
    ids=["large", "flood", "broken", "bytecode", "large-js", "addon"],
)
def test_what_cannot_be_inspected_is_rejected_only_under_enforce(sandq, language, code, files):
    files = [{"path": path, "content": content} for path, content in files.items()]
    assert sandq.run(language, code, files=files, policy="enforce")["status"] == "rejected"
    assert sandq.run(language, code, files=files, policy="warn")["status"] == "ok"


@pytest.mark.parametrize("language", ["python", "javascript"])
def test_a_syntax_error_is_no_finding_under_warn_and_is_rejected_under_enforce(sandq, language):
    warned, rejected = (sandq.run(language, "\neval(1 1)", policy=p) for p in ("warn", "enforce"))

    assert (warned["exception"]["type"], rules_of(warned)) == ("SyntaxError", set())
    assert (rejected["status"], rejected["findings"][0]["line"]) == ("rejected", 2)


STATE = {
    "python": """import os, sys
"\\d"
print(sorted(sys.modules), sorted(sys.path_importer_cache), sys.path, sys.getrecursionlimit())
print(sorted(os.listdir(os.sep + "proc/self/fd")), sorted(os.environ), input())""",
    "javascript": """const fs = require("fs");
console.log(Object.keys(require.cache), Object.keys(globalThis), Object.keys(process.env));
console.log(fs.readdirSync("."), fs.readFileSync(0, "utf8"))""",
}


@pytest.mark.parametrize("language", STATE)
def test_an_inspection_leaves_no_trace_in_the_run(sandq, language):
    code = STATE[language]
    plain, inspected = (
        sandq.run(language, code, stdin="a\n", policy=p) for p in ("off", "enforce")
    )

    assert plain["status"] == "ok"
    assert (inspected["stdout"], inspected["stderr"]) == (plain["stdout"], plain["stderr"])


def test_the_operator_sets_the_floor_and_changes_the_rules(deployment):
    deployment.start_worker(
        config="""policy = { floor = "enforce"; };
        rules = {
            dynamic_evaluation = { disabled = true; };
            sleeping = { message = "sleeps"; python = ["time.sleep"]; };
        };"""
    )
    assert deployment.run("python", "print(eval('1'))", policy="off")["stdout"] == "1\n"
    result = deployment.run("python", "from time import sleep\nsleep(0)", policy="off")
    assert (result["status"], rules_of(result)) == ("rejected", {"sleeping"})


RESTRICTED_PROGRAM = """import datetime, json
from collections import Counter
from collections.abc import Sequence
import shapes

class Box:
    def __init__(self, *sides):
        self.sides = list(sides)

def main():
    (a, b), total = Box(2, 3).sides, 0
    for index, side in enumerate([a, b]):
        total += index * side
    print("{:.1f}".format(total), Counter("aab")["a"], shapes.area(a, b), input(), sep="|")
    print(datetime.datetime.strptime("2020", "%Y").year, json.dumps(INPUT_DATA))
    return total

if __name__ == "__main__":
    result = {"total": main()}
"""


@pytest.mark.parametrize("env", [{}, {"TZ": "Asia/Tokyo"}], ids=["warm", "cold"])
def test_restricted_runs_ordinary_code(sandq, env):
    files = [{"path": "shapes.py", "content": "def area(a, b):\n    return a * b"}]
    result = sandq.run(
        "python",
        RESTRICTED_PROGRAM,
        policy="restricted",
        files=files,
        stdin="x",
        input=[1],
        env=env,
    )
    assert (result["stdout"], result["stderr"]) == ("3.0|2|6|x\n2020 [1]\n", "")
    assert (result["status"], result["data"]) == ("ok", {"total": 3})


@pytest.mark.parametrize(
    ("code", "word"),
    [
        ("\nimport os", "os"),
        ("\nfrom pathlib import Path", "pathlib"),
        ("\nfrom json.tool import Path", "json.tool"),
        ("\n().__class__", "__class__"),
    ],
)
def test_restricted_rejects_before_anything_runs(sandq, code, word):
    result = sandq.run("python", "print(1)" + code, policy="restricted")
    assert (result["status"], result["stdout"]) == ("rejected", "")
    assert [f["line"] for f in result["findings"] if word in f["message"]] == [2]


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("open('a', 'w')", "NameError"),
        ("getattr((), '__cl' + 'ass__')", "AttributeError"),
        ("import json; json.codecs", "AttributeError"),
        ("from json import codecs", "AttributeError"),
        ("from operator import attrgetter", "AttributeError"),
        ("'{0.real}'.format(1)", "NotImplementedError"),
        ("import math; math.pi = 3", "TypeError"),
        ("[].absent", "AttributeError"),
    ],
)
def test_restricted_guards_hold_at_run_time(sandq, code, kind):
    result = sandq.run("python", "print(1)\n" + code, policy="restricted")
    assert (result["status"], result["exit_code"], result["stdout"]) == ("error", 1, "1\n")
    assert (result["exception"]["type"], result["exception"]["line"]) == (kind, 2)


@pytest.mark.parametrize("name", ["PYTHONPATH", "LD_PRELOAD", "HOME"])
def test_restricted_refuses_variables_that_could_run_a_file(sandq, name):
    result = sandq.run("python", "print(1)", policy="restricted", env={name: "/sandbox/x"})
    assert (result["status"], result["stdout"]) == ("rejected", "")
    assert name in result["error"]["message"]


def test_restricted_modules_may_name_a_package_with_its_submodules(sandq):
    config = 'policy = { restricted_modules = ["email.*"]; };'
    code = "import email.mime.text\nprint(email.mime.text.MIMEText('hi').get_payload())"
    flags = ["--local", "--policy", "restricted"]
    done = sandq.cli("run", "-l", "py", "-c", code, *flags, config=config)
    assert done.stdout == "hi\n", done.stderr


def test_restricted_keeps_the_exit_code(sandq):
    assert sandq.run("python", "raise SystemExit(3)", policy="restricted")["exit_code"] == 3


def test_restricted_means_enforce_in_other_languages(sandq):
    results = [sandq.run("javascript", code, policy="restricted") for code in ("1", "eval('1')")]
    assert [result["status"] for result in results] == ["ok", "rejected"]
