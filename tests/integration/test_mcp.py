"""`sandq mcp`, with the real client packages and with messages written out."""

import base64
import json
import re
import signal
import subprocess
from pathlib import Path

import jsonschema
import pytest

from harness import ROOT, Deployment, wait_until
from harness.mcp import FOREVER, META, TOOLS, Server
from harness.paths import sandq_binary
from harness.sessions import Session, ok, outdate_checkpoints
from harness.venvs import venv

NO_SERVERS = {"SANDQ_AMQP_URL": None, "SANDQ_DATABASE_URL": None}
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module")
def server(sandq):
    with Server(sandq) as started:
        yield started


@pytest.mark.parametrize(
    ("package", "flags", "version"),
    [("mcp==1.30.0", ["--local"], "2025-11-25"), ("mcp==2.4.1", [], "2026-07-28")],
)
def test_the_real_client(sandq, package, flags, version):
    calls = [
        ["run_code", {"code": "x = 6"}],
        ["run_code", {"code": "x * 7", "language": "python"}],
        ["run_code", {"code": "import matplotlib.pyplot as plt; plt.plot([1, x]); plt.show()"}],
        ["run_code", {"code": "print('so far'); x / 0"}],
        ["write_file", {"path": "a/é.txt", "content": "héllo"}],
        ["read_file", {"path": "a/é.txt"}],
    ]
    script = Path(__file__).with_name("clients") / "call_mcp.py"
    done = subprocess.run(
        [venv(package) / "python", script, sandq_binary(), "mcp", *flags],
        input=json.dumps(calls),
        env=sandq.environment(NO_SERVERS if flags else None),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["version"] == version
    schemas = {tool["name"]: tool["inputSchema"] for tool in seen["tools"]}
    assert list(schemas) == TOOLS
    for name, arguments in calls:
        jsonschema.validate(arguments, schemas[name])
    assert [each["isError"] for each in seen["results"]] == [False] * 3 + [True] + [False] * 2
    _, value, figure, failure, _, read = (each["content"] for each in seen["results"])
    assert (value[0]["text"], read[0]["text"]) == ("42", "héllo")
    assert (figure[1]["type"], figure[1]["mimeType"]) == ("image", "image/png")
    assert base64.b64decode(figure[1]["data"]).startswith(PNG)
    assert seen["results"][3]["progress"].startswith("so far\n")
    assert re.match(r"so far\n.*ZeroDivisionError.*exit code 1", failure[0]["text"], re.DOTALL)


@pytest.mark.parametrize(
    ("wanted", "agreed"),
    [(version, version) for version in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")]
    + [("2099-01-01", "2025-11-25")],
)
def test_the_handshake_agrees_on_a_version(server, wanted, agreed):
    result = server.ask("initialize", protocolVersion=wanted, capabilities={})["result"]
    server.send("notifications/initialized")
    assert (result["protocolVersion"], result["capabilities"]) == (agreed, {"tools": {}})


def test_an_unknown_version_in_a_request_gets_the_known_ones(server):
    meta = {META + "protocolVersion": "2099-01-01", META + "clientCapabilities": {}}
    error = server.ask("tools/list", _meta=meta)["error"]
    assert (error["code"], error["data"]["requested"]) == (-32022, "2099-01-01")
    assert "2026-07-28" in error["data"]["supported"]


def test_a_batch_gets_one_answer(server):
    call = {"name": "run_code", "arguments": {"code": "1 + 1"}}
    batch = [
        {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": call},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": "b", "method": "ping"},
    ]
    server.write(json.dumps(batch).encode() + b"\r\n")
    first, second = server.receive()
    assert (first["result"]["content"][0]["text"], second["id"]) == ("2", "b")


def test_bad_messages_are_answered_and_survived(sandq):
    with Server(sandq, env={"SANDQ_QUEUE_MAX_MESSAGE_MB": 1}) as small:
        for line, code in [(b"{\xff", -32700), (b"7", -32600), (b"x" * (5 << 20), -32600)]:
            small.write(b"\n" + line + b"\n")
            assert small.receive()["error"]["code"] == code
        assert small.ask("prompts/list")["error"]["code"] == -32601
        assert small.ask("tools/call", name="format_disk")["error"]["code"] == -32602
        assert "larger than 1 MiB" in small.text(code="#" * (2 << 20), fails=True)
        assert small.finish() == (0, b"")


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("run_code", {}, "code: is required"),
        ("run_code", {"code": 5}, "code: must be a string"),
        ("run_code", {"code": "\0"}, "NUL"),
        ("run_code", {"code": "", "lang": "js"}, "did you mean"),
        ("run_code", {"code": "", "language": "cobol"}, "python"),
        ("run_code", {"code": "", "timeout": 0}, "positive"),
        ("run_code", {"code": "while 1: pass", "timeout": 0.2}, "timed out after 200 ms"),
        ("run_code", {"code": "while 1: pass", "timeout": 0.01}, "give `timeout`"),
        ("run_code", {"code": "", "dependencies": ["--pre"]}, "dependencies"),
        ("run_code", {"code": "import os; os._exit(3)"}, "variables are gone"),
        ("write_file", {"path": "../x", "content": ""}, "/sandbox"),
        ("write_file", {"path": "x"}, "content"),
        ("write_file", {"path": "x", "content_base64": "!"}, "not base64"),
        ("read_file", {"path": "absent.txt"}, "absent.txt"),
        ("read_file", {"path": "x", "offset": -1}, "offset"),
    ],
)
def test_the_model_is_told_what_went_wrong(server, tool, arguments, said):
    assert said in server.text(tool, fails=True, **arguments)


def test_the_model_reads_markup_that_has_no_plain_text(server):
    assert server.text(code="%%html\n<b>a</b>").endswith("[displayed]\n<b>a</b>\n")


def test_languages_share_files_and_keep_their_variables(server):
    server.text("write_file", path="n.txt", content="6")
    server.text(language="js", code="const n = +require('fs').readFileSync('n.txt', 'utf8')")
    server.text(language="js", code="require('fs').writeFileSync('m.txt', `${n * 7}`)")
    assert server.text(language="bash", code="cat m.txt") == "42"
    assert server.text("read_file", path="/sandbox/m.txt") == "42"


def test_too_many_figures_do_not_cost_the_files(server: Server) -> None:
    server.text("write_file", path="kept.txt", content="6")
    plots = "for n in range(21): plt.figure(figsize=(1, 1)).text(0, 0, n); plt.show()"

    result = server.call("run_code", code=f"import matplotlib.pyplot as plt\n{plots}")

    assert "Not all figures were drawn" in result["content"][0]["text"]
    assert server.text(language="bash", code="cat kept.txt") == "6"


def test_long_text_is_cut_or_comes_in_parts(server):
    printed = server.text(code="t = 'a' + '€' * 20000 + 'z'; open('t', 'w').write(t); print(t)")
    assert re.match(r"a€+\n.*cut.*\n€+z\n", printed)
    assert len(printed.encode()) < 34000
    first, note = (item["text"] for item in server.call("read_file", path="t")["content"])
    rest = server.text("read_file", path="t", offset=int(re.search(r"offset (\d+)", note)[1]))
    assert first + rest == "a" + "€" * 20000 + "z"


def test_binary_files(server):
    image = base64.b64encode(PNG + bytes(100000)).decode()
    server.text("write_file", path="picture", content_base64=image)
    assert server.call("read_file", path="picture")["content"][0]["data"] == image
    server.text("write_file", path="not.png", content_base64="AAEC")
    assert "neither UTF-8 text nor an image" in server.text("read_file", path="not.png")


def test_cancelling_stops_a_running_and_a_waiting_call(server):
    server.text(code="kept = 1")
    server.start("running", FOREVER)
    server.start(0, {"code": "kept = 2"})
    server.wait_for_status("running")
    assert server.ask("ping")["result"] == {}
    for request_id in (0, "unknown", "running"):
        server.send("notifications/cancelled", params={"requestId": request_id})
    assert server.text(code="kept") == "1"
    server.wait_for_status("cancelled")


def test_a_session_that_ended_is_replaced(sandq):
    with Server(sandq, "--user", "ada") as own:
        own.text(code="x = 1; open('f', 'w').write('kept');")
        (name,) = own.sessions()
        assert sandq.call({"op": "session.close", "session": name})["status"] == "ok"
        said = own.text(code="open('f').read(), 'x' in globals()")
        assert said.startswith("('kept', False)\n[note] The earlier session had ended")
        own.start("last", {"code": "6 * 7"})
        code, rest = own.finish()
        assert (code, json.loads(rest)["result"]["content"][0]["text"]) == (0, "42")
        assert own.sessions() == []
        query = "SELECT DISTINCT user_id FROM code_executions WHERE agent_id = %s"
        assert sandq.sql(query, [own.agent]) == [("ada",)]


LIST_FILES = "find . -type f | sort | xargs -r grep -H ''"


def end_session(server: Server) -> None:
    (name,) = server.sessions()
    assert server.deployment.call({"op": "session.close", "session": name})["status"] == "ok"


def test_a_new_session_gets_no_stale_or_deleted_file(sandq: Deployment) -> None:
    with Server(sandq, "-l", "sh") as own:
        for path in ("deleted", "changed", "grown", "old/moved", "late", "interrupted"):
            own.text("write_file", path=path, content="old")
        own.text(code="rm deleted; echo new > changed; mv old new; truncate -s 9M grown")
        own.text(code="(sleep 0.2; echo new > late; echo > /tmp/done) >/dev/null 2>&1 &")
        own.text(code="until [ -e /tmp/done ]; do sleep 0.1; done")
        own.text(code="echo new > interrupted; sleep 99", timeout=1, fails=True)
        end_session(own)

        *files, _, note = own.text(code=LIST_FILES).split("\n")

    assert files == ["./changed:new", "./interrupted:new", "./late:new", "./new/moved:old"]
    assert "Files put back, as the last finished call left them: 4." in note


@pytest.mark.slow
def test_no_file_is_put_back_that_a_long_list_of_changes_may_hide(sandq: Deployment) -> None:
    with Server(sandq, "-l", "sh") as own:
        own.text("write_file", path="z", content="old")
        own.text(code="mkdir a; (cd a; seq 10000 | xargs touch); echo new > z", timeout=60)
        own.text(code="rm -r a", timeout=60)
        end_session(own)

        said = own.text(code=LIST_FILES)

    assert re.fullmatch(r"\(no output\)\n\[note\] .* So are its files\.", said)


@pytest.mark.slow
def test_no_file_is_put_back_after_a_call_whose_result_never_came(deployment: Deployment) -> None:
    worker = deployment.start_worker()
    with Server(deployment, "-l", "sh") as own:
        own.text("write_file", path="f", content="old")
        own.start("unheard", {"code": "echo new > f; sleep 500", "timeout": 500})
        own.wait_for_status("running")
        worker.freeze()
        own.send("notifications/cancelled", params={"requestId": "unheard"})
        wait_until(
            lambda: deployment.sql("SELECT id FROM cancellations"), 90, "the client to give up"
        )
        worker.signal(signal.SIGCONT)
        own.wait_for_status("cancelled")
        end_session(own)

        assert own.text(code=LIST_FILES).endswith("So are its files.")


def test_deleted_and_outgrown_files_go_from_the_other_languages(sandq: Deployment) -> None:
    listing = "require('fs').readdirSync('.').join()"
    with Server(sandq, "--local", "-l", "sh") as own:
        own.text(code="touch deleted grown out")
        assert own.text(language="js", code=listing) == "'deleted,grown,out'"
        own.text(code="rm deleted out; mkdir out; touch out/a; truncate -s 9M grown")

        assert own.text(language="js", code=listing) == "'out'"
        assert own.text(code="echo * out/*") == "grown out out/a\n"


def test_a_cancelled_call_leaves_the_notice_of_a_lost_session_to_the_next(sandq):
    with Server(sandq) as own:
        own.text(code="x = 1")
        assert sandq.call({"op": "session.close", "session": own.sessions()[0]})["status"] == "ok"
        own.start("unheard", FOREVER)
        wait_until(own.sessions, 90, "the new session")
        own.wait_for_status("running")
        own.send("notifications/cancelled", params={"requestId": "unheard"})

        assert "The earlier session had ended" in own.text(code="1")
        assert own.text(code="2") == "2"


def test_a_call_whose_worker_died_is_not_repeated(deployment):
    first = deployment.start_worker()
    with Server(deployment) as own:
        own.text("write_file", path="f", content="kept")
        session = Session(deployment.client(), own.sessions()[0])
        ok(session.step("pause"))
        assert "[note] the session was restored" in own.text("read_file", path="f")
        outdate_checkpoints(deployment)
        first.kill()
        deployment.start_worker()
        result = own.call("run_code", code="print('ran')")
        assert result["isError"]
        assert "ran" not in result["content"][0]["text"].split()
        assert own.text(code="open('f').read()").startswith("'kept'\n[note] The earlier session")
    assert deployment.sql("SELECT id FROM checkpoints") == []


def test_a_language_without_sessions_gets_the_files_and_the_flags(sandq, tmp_path):
    settings = tmp_path / "plain.cfg"
    settings.write_text("""languages = { plain = {
        image = "sandq.local/bash"; file = "main.sh"; run = ["sh", "/sandbox/main.sh"]; }; };\n""")
    flags = ["--local", "--config", settings, "-l", "sh", "-e", "A=7", "--timeout-ms", 200]
    with Server(sandq, *flags, "--idle-timeout-s", 600) as own:
        own.text("write_file", path="n", content="6")
        own.text(language="plain", code="echo $(($(cat n) * A)) > m; sleep 0.3", timeout=60)
        assert own.text("read_file", path="m") == "42\n"
        for language in ("plain", "bash"):
            assert "after 200 ms" in own.text(language=language, code="sleep 99", fails=True)


def test_a_file_may_become_a_folder_and_one_that_is_not_carried_is_noted(sandq):
    with Server(sandq, "--local", "-l", "sh") as own:
        own.text(code="echo 1 > out")
        own.text(code="rm out; mkdir out; echo 2 > out/a; head -c 8000000 /dev/zero > large")
        said = own.text(language="python", code="print(open('out/a').read())")
        assert said.startswith("2\n")
        assert "too large or too many to be copied" in said
        assert "[note]" not in own.text(language="python", code="1")


def test_a_file_in_a_blob_is_named_and_reaches_other_languages(sandq):
    with Server(sandq, "-l", "sh") as own:
        assert "sandq blob get " in own.text(code="head -c 16000000 /dev/zero > large")
        assert own.text(language="python", code="len(open('large').read())") == "16000000"


@pytest.mark.slow
def test_it_ends_although_no_worker_is_left_to_close_its_session(deployment):
    worker = deployment.start_worker()
    with Server(deployment) as own:
        own.text(code="1")
        worker.kill()
        assert own.finish() == (0, b"")
        assert "left to expire" in own.errors()


@pytest.mark.parametrize("way", ["signal", "closed output"])
def test_a_host_that_leaves_takes_its_session_along(sandq, way):
    with Server(sandq) as own:
        own.start(1, FOREVER)
        own.wait_for_status("running")
        own.process.terminate() if way == "signal" else own.process.stdout.close()
        assert own.process.wait(90) == 0
        own.wait_for_status("cancelled")
        assert own.sessions() == []


def test_without_a_broker_it_starts_and_says_why_calls_fail(sandq):
    with Server(sandq, env=NO_SERVERS) as own:
        assert len(own.ask("tools/list")["result"]["tools"]) == len(TOOLS)
        assert "--local" in own.text(code="1", fails=True)


def test_the_documented_commands_start(sandq):
    blocks = re.findall(r"```json\n(.*?)```", (ROOT / "docs/mcp.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        (servers,) = json.loads(block).values()
        ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}'
        assert json.loads(sandq.cli(*servers["sandq"]["args"], input=ping).stdout)["result"] == {}
