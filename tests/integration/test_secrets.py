"""Secrets reach the job, from each source, and no other place."""

import base64
import hashlib
import json
import uuid
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from harness import Deployment, docker
from harness.processes import Process
from harness.sessions import Session
from harness.vault import Vault

MARK = uuid.uuid4().hex
TOKEN = f"token-{MARK}"
AWKWARD = f'{MARK} "é" \\ \x1b\x08 \U0001f511\nsecond line'
PIN = "73019284"
SOURCES = {
    "TOKEN": 'env = "THE_TOKEN";',
    "PIN": 'env = "THE_PIN";',
    "AWKWARD": 'file = "FOLDER/awkward";',
    "printed": 'command = ["cat", "FOLDER/awkward"]; variable = "PRINTED";',
    "STORED": 'vault = "secret/team/api"; field = "key";',
    "UNSET": 'env = "NO_SUCH_VARIABLE";',
    "NO_FILE": 'file = "FOLDER/absent";',
    "EMPTY": 'command = ["true"];',
    "BINARY": r'command = ["printf", "a\\0b"];',
    "ENDLESS": 'command = ["yes"];',
    "FAILING": 'command = ["sh", "-c", "echo $THE_TOKEN; echo $THE_TOKEN >&2; exit 3"];',
    "NO_COMMAND": 'command = ["FOLDER/absent"];',
    "NO_PATH": 'vault = "secret/absent"; field = "key";',
    "NO_FIELD": 'vault = "secret/team/api"; field = "absent";',
}


@pytest.fixture(scope="module")
def site(_services, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    (folder / "awkward").write_text(AWKWARD + "\r\n")
    rows = "".join(f"{name} = {{ {source} }};\n" for name, source in SOURCES.items())
    with ExitStack() as stack:
        vault = stack.enter_context(closing(Vault(folder)))
        sandq = stack.enter_context(closing(Deployment(_services, folder)))
        way = sandq.forward(vault.url)
        token_file = folder / "token"
        token_file.write_text(vault.token + "\n")
        config = f"""secrets = {{ {rows.replace("FOLDER", str(folder))} }};
            tenants = {{ default = {{ secrets = {json.dumps(list(SOURCES))}; }}; }};
            vault = {{ address = "{way.url}/"; token_file = "{token_file}";
                       ca_file = "{vault.ca_file}"; }};
            alerts = {{ failed_programs = true; }};"""
        env = {"THE_TOKEN": TOKEN, "THE_PIN": PIN, "no_proxy": "127.0.0.1"}
        sandq.start_worker(config, env, args=["--log-level", "debug"])
        vault.put("team/api", key=TOKEN)
        yield SimpleNamespace(
            sandq=sandq, vault=vault, way=way, token_file=token_file, config=config, env=env
        )


def digest_of(site, name: str) -> str:
    result = site.sandq.run("bash", f'printf %s "${name.upper()}" | sha256sum', secrets=[name])
    assert result["status"] == "ok" and result["access"]["secrets"] == [name], result
    return result["stdout"].split()[0]


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def assert_unavailable(sandq, name: str, cause: str, **fields) -> None:
    result = sandq.run("bash", "echo ran", secrets=[name], **fields)
    assert (result["status"], result["error"]["code"]) == ("system_error", "secret_unavailable")
    assert name in result["error"]["message"] and cause in result["error"]["message"]
    assert (result["exit_code"], result["stdout"]) == (None, "") and MARK not in json.dumps(result)


@pytest.mark.parametrize(
    ("name", "value"),
    [("TOKEN", TOKEN), ("AWKWARD", AWKWARD), ("printed", AWKWARD), ("STORED", TOKEN)],
    ids=["env", "file", "command", "vault"],
)
def test_a_secret_arrives(site, name, value):
    assert digest_of(site, name) == sha256(value)


def test_a_new_version_in_vault_reaches_the_next_job(site):
    try:
        site.vault.put("team/api", key=AWKWARD)
        assert digest_of(site, "STORED") == sha256(AWKWARD)
    finally:
        site.vault.put("team/api", key=TOKEN)


def test_with_vault_down_the_job_does_not_run_and_can_be_sent_again(site):
    id = uuid.uuid4().hex
    site.way.cut()
    try:
        assert_unavailable(site.sandq, "STORED", "Vault does not answer", id=id)
        opening = {"op": "session.open", "session": id, "language": "bash", "secrets": ["STORED"]}
        assert site.sandq.call(opening)["error"]["code"] == "secret_unavailable"
        assert site.sandq.call({"session": id, "code": ""})["error"]["code"] == "session_not_found"
    finally:
        site.way.restore()
    assert site.sandq.run("bash", "echo ran", secrets=["STORED"], id=id)["stdout"] == "ran\n"


def test_a_wrong_vault_token(site):
    site.token_file.write_text("wrong")
    try:
        assert_unavailable(site.sandq, "STORED", "refusing the token")
    finally:
        site.token_file.write_text(site.vault.token)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("UNSET", "not set"),
        ("NO_FILE", "No such file"),
        ("EMPTY", "empty"),
        ("BINARY", "base64"),
        ("ENDLESS", "printed over"),
        ("FAILING", "the code 3"),
        ("NO_COMMAND", "cannot start"),
        ("NO_PATH", "no such secret"),
        ("NO_FIELD", "no such field"),
    ],
)
def test_a_source_that_fails(site, name, cause):
    assert_unavailable(site.sandq, name, cause)


def test_a_command_that_hangs_and_a_vault_that_is_not_trusted(site, deployment):
    config = site.config.replace('["yes"]', '["sleep", "600"]')
    config = config.replace(f'ca_file = "{site.vault.ca_file}";', "")
    deployment.start_worker(config, site.env | {"SANDQ_ACCESS_SECRET_TIMEOUT_MS": 3000})
    assert_unavailable(deployment, "ENDLESS", "secret_timeout_ms")
    assert_unavailable(deployment, "STORED", "certificate")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.environ.get('TOKEN', 'none'))"),
        ("javascript", "console.log(process.env.TOKEN ?? 'none')"),
        ("bash", "echo ${TOKEN-none}"),
    ],
)
def test_it_is_masked_beats_env_and_is_gone_for_the_next_job(site, language, code):
    given = site.sandq.run(language, code, secrets=["TOKEN"], env={"TOKEN": "own"})
    assert (given["stdout"], site.sandq.run(language, code)["stdout"]) == ("***\n", "none\n")


LEAKS = {
    "python": """import os, sys
secret, pin = os.environ["AWKWARD"], os.environ["PIN"]
print(f"<{secret}>"); print(f"<{secret}>", file=sys.stderr)
open(pin + ".txt", "w").write(f"<{secret}>")
result = {secret: [f"<{secret}>", int(pin), 1.50]}
""",
    "javascript": """const { AWKWARD: secret, PIN: pin } = process.env
console.log(`<${secret}>`); console.error(`<${secret}>`)
require("fs").writeFileSync(`${pin}.txt`, `<${secret}>`)
var result = { [secret]: [`<${secret}>`, Number(pin), 1.5] }
""",
}


def assert_masked(result: dict) -> None:
    assert (result["stdout"], result["stderr"]) == ("<***>\n", "<***>\n")
    assert result["data"] == {"***": ["<***>", "***", 1.5]}
    (file,) = result["files"]
    stars = b"<" + b"*" * len(AWKWARD.encode()) + b">"
    assert (file["path"], base64.b64decode(file["content_base64"])) == ("***.txt", stars)


@pytest.mark.parametrize("language", LEAKS)
def test_streams_data_and_files_are_masked(site, language):
    assert_masked(site.sandq.run(language, LEAKS[language], secrets=["AWKWARD", "PIN"]))


def test_a_process_is_masked_across_reads_and_losses(site):
    opening = {"secrets": ["AWKWARD", "TOKEN"], "limits": {"output_bytes": 1000}}
    with closing(Session(site.sandq.client()).open("bash", **opening)) as session:
        halves = Process(session, 'printf "<${TOKEN:0:20}"; read; printf "${TOKEN:20}>"')
        assert halves.read()["stdout"] == "<"
        halves.write(b"\n")
        assert halves.finish()[0] == "***>"

        assert Process(session, 'printf %s "$AWKWARD"', pty=True).finish()[0] == "***"

        flood, _ = Process(session, 'printf %s $(yes "$TOKEN" | head -5000)').finish()
        assert set(flood) == {"*"}


def test_a_session_is_masked(site):
    name = uuid.uuid4().hex

    def step(**fields) -> dict:
        return site.sandq.call({"session": name} | fields)

    step(op="session.open", language="python", secrets=["AWKWARD", "PIN", "TOKEN"])
    try:
        assert_masked(step(code=LEAKS["python"]))
        assert step(code="os.environ['TOKEN']")["value"] == "'***'"
        assert step(language="bash", code="echo $TOKEN | tee kept")["stdout"] == "***\n"
        (file,) = step(op="session.read", paths=["kept"])["files"]
        assert base64.b64decode(file["content_base64"]) == b"*" * len(TOKEN) + b"\n"
        step(language="bash", code='ln -s "$PIN" link')
        assert PIN not in json.dumps(step(op="session.list", percent_encoded=True)["files"])
    finally:
        step(op="session.close")


def test_exceptions_and_cases_are_masked(site):
    code = "import os\nraise ValueError(os.environ['AWKWARD'])"
    failed = site.sandq.run("python", code, secrets=["AWKWARD"])
    assert failed["exception"] == {"type": "ValueError", "message": "***", "line": 2}
    cases = [{"expected_stdout": "other"}]
    graded = site.sandq.run("bash", "echo $TOKEN", secrets=["TOKEN"], cases=cases)
    assert graded["cases"][0]["stdout"] == "***\n"


def test_streamed_output_is_masked_across_writes(site):
    code = """import os, time
for letter in f"a {os.environ['TOKEN']} token-":
    os.write(1, letter.encode())
    time.sleep(0.015)"""
    client = site.sandq.client()
    job = {"language": "python", "code": code, "secrets": ["TOKEN"], "stream": True}
    assert client.call(job)["stdout"] == "a *** token-"
    assert "".join(each.json()["text"] for each in client.inbox) == "a *** token-"


def test_no_cut_shows_part_of_a_secret(site):
    code = "for i in {1..9000}; do printf %s $TOKEN; done"
    result = site.sandq.run("bash", code, secrets=["TOKEN"], limits={"output_bytes": 101})
    assert result["truncated"] == ["stdout"] and set(result["stdout"]) == {"*"}


def test_no_row_log_alert_or_container_holds_a_value(site):
    sandq, client = site.sandq, site.sandq.client()
    exchange = f"{sandq.prefix}.alerts"
    listener = sandq.client()
    listener.with_channel(lambda c: c.queue_bind(listener.reply_queue, exchange, "#"))
    code = "import os\nprint(dict(os.environ))\nraise KeyError(os.environ['STORED'])"
    job = {"language": "python", "code": code, "secrets": ["TOKEN", "STORED", "printed"]}
    results = [client.call(job), client.call(job | {"secrets": ["TOKEN", "FAILING"]})]
    alerts = [listener.receive() for _ in results]
    assert [alert["kind"] for alert in alerts] == ["failed", "system_error"]

    tables = sandq.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = [sandq.sql(f"SELECT t::text FROM {name} t") for (name,) in tables]
    assert b"KeyError: '***'".hex() in str(rows)
    inspected = docker("inspect", *sandq.containers(), check=False)
    assert "SANDQ_RESULT" in inspected
    for place in (results, alerts, rows, inspected, sandq.workers[0].log()):
        for value in (MARK, site.vault.token):
            assert value not in str(place) and value.encode().hex() not in str(place)


def test_a_local_run_has_its_secrets(site):
    (site.sandq.folder / "job.sh").write_text("echo $TOKEN ${#TOKEN}")
    flags = ["--local", "--secret", "TOKEN"]
    done = site.sandq.cli("run", *flags, "job.sh", config=site.config, env=site.env)
    assert done.stdout == f"*** {len(TOKEN)}\n", done.stderr
