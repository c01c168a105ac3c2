"""Each field of a job reaches the program, or has its effect, as docs/jobs.md says."""

import base64
import hashlib
import json
import uuid
from datetime import datetime, timedelta, timezone

import pytest

EVERY_BYTE = bytes(range(256))
ECHO_STDIN = {
    "python": "import sys; sys.stdout.write(sys.stdin.read())",
    "javascript": "process.stdin.pipe(process.stdout)",
    "typescript": "const text: string = require('fs').readFileSync(0, 'utf8')\n"
    "process.stdout.write(text)",
    "bash": "cat",
}
SHOW_ARGS_AND_VARIABLE = {
    "python": "import json, os, sys; print(json.dumps([*sys.argv[1:], os.environ['WORD']]))",
    "javascript": "console.log(JSON.stringify([...process.argv.slice(2), process.env.WORD]))",
    "typescript": "console.log(JSON.stringify([...process.argv.slice(2), process.env.WORD]))",
    "bash": """jq -nc '$ARGS.positional' --args -- "$@" "$WORD" """,
}
TWO_LINES = {
    "python": "word = 'twö'\nprint(word)\n",
    "javascript": "#!/usr/bin/env node\nconsole.log('twö')\n",
    "typescript": "const word: string = 'twö'\nconsole.log(word)\n",
    "bash": "if true; then\necho twö\nfi\n",
}
LANGUAGES = list(ECHO_STDIN)


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


@pytest.mark.parametrize(
    ("name", "language"),
    [
        *[("PYTHON", "python"), ("py", "python"), ("Python3", "python")],
        *[("JS", "javascript"), ("node", "javascript"), ("ts", "typescript")],
        *[("sh", "bash"), ("Shell", "bash")],
    ],
)
def test_language_by_any_of_its_names(sandq, name, language):
    result = sandq.run(name, TWO_LINES[language])
    assert result["stdout"] == "twö\n"
    audited = sandq.sql("SELECT language FROM code_executions WHERE id = %s", [result["id"]])
    assert audited == [(language,)]


@pytest.mark.parametrize("language", LANGUAGES)
def test_code_may_be_empty(sandq, language):
    result = sandq.run(language, "")
    assert (result["status"], result["stdout"], result["stderr"]) == ("ok", "", "")


@pytest.mark.parametrize("language", LANGUAGES)
def test_code_saved_on_windows(sandq, language):
    result = sandq.run(language, "\ufeff" + TWO_LINES[language].replace("\n", "\r\n"))
    assert (result["stdout"], result["stderr"]) == ("twö\n", "")


def test_code_is_a_file_in_the_working_folder(sandq):
    code = 'pwd; echo "$0"; ls -A; cat main.sh'
    assert sandq.run("bash", code)["stdout"] == f"/sandbox\n/sandbox/main.sh\nmain.sh\n{code}"


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    "text", [None, "no last newline, 日本", "line\n" * 100_000], ids=["none", "short", "long"]
)
def test_stdin_arrives_whole_and_ends(sandq, language, text):
    result = sandq.run(language, ECHO_STDIN[language], stdin=text)
    assert (result["status"], result["stdout"] == (text or "")) == ("ok", True)


def test_stdin_base64_carries_any_bytes(sandq):
    result = sandq.run("bash", "sha256sum", stdin_base64=encoded(EVERY_BYTE))
    assert result["stdout"].split()[0] == hashlib.sha256(EVERY_BYTE).hexdigest()


def test_unread_stdin_reaches_no_later_job(sandq):
    assert sandq.run("bash", "head -c 2", stdin="ab" * 2_000_000)["stdout"] == "ab"
    assert sandq.run("bash", "wc -c")["stdout"] == "0\n"


@pytest.mark.parametrize("language", LANGUAGES)
def test_args_and_env_stay_text(sandq, language):
    args = ["", "two words", "$(echo no) `echo no` *", "--version", "'\"\\\n", "ü"]
    word = "a=b $HOME\n;"
    result = sandq.run(language, SHOW_ARGS_AND_VARIABLE[language], args=args, env={"WORD": word})
    assert json.loads(result["stdout"]) == [*args, word]


def test_env_overrides_the_defaults_for_one_job(sandq):
    code = "import os; print(os.environ['USER'], os.environ.get('EXTRA'))"
    assert sandq.run("python", code, env={"USER": "ada", "EXTRA": ""})["stdout"] == "ada \n"
    assert sandq.run("python", code)["stdout"] == "nobody None\n"


def test_files_are_the_programs_own(sandq):
    files = [
        {"path": "in/deep/é 1.txt", "content": "kept\r\n"},
        {"path": "/sandbox/raw.bin", "content_base64": encoded(EVERY_BYTE)},
        {"path": "./empty", "content": ""},
        {"path": "tool", "content": "#!/bin/bash\necho ran", "executable": True},
    ]
    code = """set -e
    cat 'in/deep/é 1.txt' empty; wc -c <raw.bin; ./tool; test ! -x raw.bin
    echo more >>empty; touch in/deep/new; rm -r in"""
    result = sandq.run("bash", code, files=files)
    assert (result["stdout"], result["exit_code"]) == ("kept\r\n256\nran\n", 0)


def test_ten_thousand_files(sandq):
    files = [{"path": f"{number}", "content": ""} for number in range(10_000)]
    assert sandq.run("bash", "ls | wc -l", files=files)["stdout"] == "10001\n"


def test_input_travels_digit_for_digit(sandq):
    value = b'{"big":123456789012345678901234567890,"real":1.10,"nul":"\\u0000"}'
    job = b'{"language":"bash","code":"cat $SANDQ_INPUT | tee $SANDQ_RESULT","input":%s}' % value
    client = sandq.client()
    reply = client.receive_message(client.send(job))
    assert reply.json()["stdout"] == value.decode()
    assert b'"data":' + value in reply.body


@pytest.mark.parametrize(
    ("outputs", "paths"),
    [
        (None, [".hidden", "a.txt", "b.csv", "out/c.txt", "out/deep/d.csv"]),
        ([], []),
        (["*.txt"], ["a.txt"]),
        (["**/*.csv"], ["b.csv", "out/deep/d.csv"]),
        (["out/"], ["out/c.txt", "out/deep/d.csv"]),
        (["/sandbox/a.txt", "?.txt", "absent"], ["a.txt"]),
    ],
)
def test_outputs_choose_the_files(sandq, outputs, paths):
    code = "mkdir -p out/deep; touch .hidden a.txt b.csv out/c.txt out/deep/d.csv"
    result = sandq.run("bash", code, outputs=outputs)
    assert sorted(file["path"] for file in result["files"]) == paths


@pytest.mark.parametrize(("hours", "status"), [(1, "ok"), (-1, "expired")])
@pytest.mark.parametrize("zone_hours", [0, 9, -7])
def test_deadline_in_any_zone(sandq, hours, status, zone_hours):
    moment = datetime.now(timezone(timedelta(hours=zone_hours))) + timedelta(hours=hours)
    result = sandq.run("bash", "echo ran", deadline=moment.isoformat())
    assert (result["status"], result["stdout"]) == (status, "ran\n" if status == "ok" else "")
    assert (result["exit_code"] is None) == (status == "expired")


def test_id_is_the_jobs_then_the_messages_then_new(sandq):
    job = {"language": "bash", "code": ""}
    own, of_message = f"é {uuid.uuid4()}", str(uuid.uuid4())
    assert sandq.call(job | {"id": own}, message_id="unused")["id"] == own
    assert sandq.call(job, message_id=of_message)["id"] == of_message
    assert uuid.UUID(sandq.call(job)["id"]) != uuid.UUID(sandq.call(job)["id"])


def test_tenant_and_context_go_to_the_audit(sandq):
    context = {"user_id": "o'brien; --", "agent_id": 7, "trace": {"step": [1, None]}}
    result = sandq.run("bash", "exit 3", tenant="acme", context=context)
    (row,) = sandq.sql("SELECT * FROM code_executions WHERE id = %s", [result["id"]])
    assert (row.tenant, row.user_id, row.agent_id) == ("acme", "o'brien; --", "7")
    assert (row.status, row.exit_code) == ("error", 3)
    assert row.code_hash == hashlib.sha256(b"exit 3").hexdigest()
    assert json.loads(bytes(row.job))["context"] == context
    assert json.loads(bytes(row.result)) == result


def test_null_means_absent(sandq):
    names = "id stdin stdin_base64 args env files input outputs limits deadline isolation image"
    absent = dict.fromkeys([*names.split(), "cases", "tenant", "context"])
    assert sandq.run("bash", "echo ran", **absent)["stdout"] == "ran\n"


def test_a_bom_and_whole_reals_are_fine(sandq):
    job = '\ufeff\r\n{"language":"sh","code":"echo ran","limits":{"timeout_ms":5.0e4}}\r\n'
    assert sandq.call(job.encode())["stdout"] == "ran\n"
