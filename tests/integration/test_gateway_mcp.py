"""The gateway's /mcp, with the real client packages and with messages written out."""

import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.gateway import KEY, Answer, Gateway
from harness.mcp import FOREVER, STATELESS, TOOLS, HttpHost, HttpSession, Stateless, messages_of
from harness.venvs import run_client

PAGE = "https://app.example.edu"
SETTINGS = f"""gateway = {{
    keys = {{ other = {{ tenant = "other"; key = "key-of-another-tenant"; }}; }};
    cors_origins = ["{PAGE}"];
    mcp = {{ limits = {{ memory_mb = 400; }}; }};
}};"""
RUN = {"name": "run_code", "arguments": {"code": "1"}}


@pytest.fixture(scope="module")
def gateways(sandq):
    pair = [Gateway(sandq, config=SETTINGS) for _ in range(2)]
    yield pair
    for each in pair:
        each.stop()


@pytest.fixture
def session(sandq, gateways):
    begun = HttpSession(sandq, gateways[0])
    yield begun
    begun.delete()


@pytest.fixture
def stateless(sandq, gateways):
    host = Stateless(sandq, gateways[0])
    yield host
    for name in host.sessions():
        sandq.call({"op": "session.close", "session": name})


def refusal(answer: Answer) -> tuple[int, int]:
    return answer.status, answer.json["error"]["code"]


@pytest.mark.parametrize(
    ("package", "version"), [("mcp==1.30.0", "2025-11-25"), ("mcp==2.4.1", STATELESS)]
)
def test_the_real_client(gateways, package, version):
    calls = [
        ["run_code", {"code": "x = 6; print('early')"}],
        ["run_code", FOREVER | {"code": "x = 7; print('go'); " + FOREVER["code"]}, "go"],
        ["run_code", {"code": "open('n', 'w').write(str(x * 6))"}],
        ["run_code", {"code": "+require('fs').readFileSync('n', 'utf8')", "language": "js"}],
        ["start_process", {"command": "cat n", "process": "cat"}],
        ["read_process", {"process": "cat", "wait": 90}],
    ]

    seen = run_client(
        "call_mcp.py", (package,), gateways[0].url + "/mcp", KEY, input=json.dumps(calls)
    )

    assert seen["version"] == version
    assert [tool["name"] for tool in seen["tools"]] == TOOLS
    for tool in seen["tools"]:
        assert ("sandbox" in tool["inputSchema"]["properties"]) == (version == STATELESS)
    first, _, _, node, _, read = seen["results"]
    assert (first["progress"], first["content"][0]["text"]) == ("early\n", "early\n")
    assert node["content"][0]["text"] == "42"
    assert read["content"][0]["text"].startswith("42\n[")


def test_a_session_has_no_sandbox_until_a_call_needs_one(sandq, session):
    assert session.post("notifications/initialized", request_id=None).status == 202
    assert len(session.ask("tools/list")["result"]["tools"]) == len(TOOLS)
    assert "code: is required" in session.text(fails=True)
    assert refusal(session.post("prompts/list")) == (200, -32601)

    assert sandq.sql("SELECT 1 FROM code_executions WHERE agent_id = %s", [session.agent]) == []


def test_first_calls_at_two_gateways_share_one_sandbox(sandq, gateways, session):
    begun = []
    for n in range(6):
        session.gateway = gateways[n % 2]
        arguments = {"path": f"f{n}", "content": ""}
        begun.append(session.begin("tools/call", name="write_file", arguments=arguments))
    assert [Answer.read(each).json["result"]["isError"] for each in begun] == [False] * 6

    session.headers["Sandq-User"] = "ada"
    assert session.text(language="bash", code="echo *") == "f0 f1 f2 f3 f4 f5\n"
    (name,) = session.sessions()
    assert re.fullmatch("mcp:[0-9a-f]{32}", name)
    query = "SELECT user_id FROM code_executions WHERE session = %s AND op = 'run'"
    assert sandq.sql(query, [name]) == [("ada",)]
    query = "SELECT DISTINCT job FROM code_executions WHERE session = %s AND op = 'session.open'"
    assert json.loads(bytes(sandq.sql(query, [name])[0].job))["limits"] == {"memory_mb": 400}


def test_nothing_that_is_stored_or_logged_drives_a_sandbox(sandq, gateways, session, stateless):
    session.text(code="1")
    handle = stateless.open()

    tables = ("code_executions", "sessions", "mcp_sessions", "mcp_calls")
    stored = [str(sandq.sql(f"SELECT t::text FROM {table} AS t")) for table in tables]
    stored += [str(bytes(row.job or b"")) for row in sandq.sql("SELECT job FROM code_executions")]
    stored += [each.log() for each in sandq.workers]
    assert not any(session.id in text or handle in text for text in stored)
    for name in session.sessions() + stateless.sessions():
        for guess in (name, name[4:]):
            assert session.post("ping", headers={"Mcp-Session-Id": guess}).status == 404
            assert "No sandbox has" in stateless.text(code="1", sandbox=guess, fails=True)


def test_a_wrong_id_gets_no_sandbox(session):
    for method, params in [("ping", {}), ("tools/list", {}), ("tools/call", RUN)]:
        for wrong, status in [("default", 404), (session.id + "0", 404), (None, 400)]:
            assert (
                session.post(method, headers={"Mcp-Session-Id": wrong}, **params).status == status
            )
    session.key = "key-of-another-tenant"
    assert session.post("tools/call", **RUN).status == 404
    assert session.delete().status == 404
    session.key = KEY
    assert session.sessions() == []
    assert session.ask("ping")["result"] == {}


def test_a_session_ends_with_its_sandbox(sandq, session):
    session.text(code="1")
    sandq.call({"op": "session.close", "session": session.sessions()[0]})

    assert session.post("tools/call", **RUN).status == 404
    assert session.sessions() == []


def test_delete_stops_a_running_call_and_ends_the_sandbox(gateways, session):
    running = session.begin("tools/call", name="run_code", arguments=FOREVER)
    session.wait_for_status("running")
    session.gateway = gateways[1]

    assert session.delete().status == 204

    assert session.sessions() == []
    assert messages_of(Answer.read(running))[0]["result"]["isError"]
    assert (session.post("tools/call", **RUN).status, session.delete().status) == (404, 404)


def test_any_gateway_cancels_a_call_which_a_closed_stream_does_not(gateways, session):
    session.text(code="kept = 1")
    waits = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nkept += 1"
    left = session.begin("tools/call", name="run_code", arguments={"code": waits})
    session.wait_for_status("running")
    left.close()
    session.text("write_file", path="go", content="")
    assert session.text(code="kept") == "2"

    running = session.begin("tools/call", request_id="long", name="run_code", arguments=FOREVER)
    session.wait_for_status("running")
    session.gateway = gateways[1]
    for target in ("unknown", 1, "long"):
        answer = session.post("notifications/cancelled", request_id=None, requestId=target)
        assert answer.status == 202

    assert messages_of(Answer.read(running)) == []
    assert session.text(code="kept") == "2"


def test_a_call_that_the_operator_cancels_gets_its_response(sandq, session):
    running = session.begin("tools/call", name="run_code", arguments=FOREVER)
    session.wait_for_status("running")
    query = "SELECT id FROM code_executions WHERE agent_id = %s AND op = 'run'"

    sandq.cli("cancel", sandq.sql(query, [session.agent])[0].id)

    (response,) = messages_of(Answer.read(running))
    assert response["result"]["content"][0]["text"] == "The call was cancelled."


def test_progress_rises_and_comes_before_the_result(session):
    code = (
        "import os, time\nprint('a')\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint('b')"
    )
    call = {"name": "run_code", "arguments": {"code": code}, "_meta": {"progressToken": "t"}}
    stream = session.begin("tools/call", **call).getresponse()
    line = next(line for line in stream if line.startswith(b"data: "))
    session.text("write_file", path="go", content="")

    *notes, last = messages_of(Answer(200, stream.headers, line + stream.read()))

    assert "".join(note["params"]["message"] for note in notes) == "a\nb\n"
    assert [note["params"]["progress"] for note in notes] == list(range(1, len(notes) + 1))
    assert {note["params"]["progressToken"] for note in notes} == {"t"}
    assert last["result"]["content"][0]["text"] == "a\nb\n"


def test_an_event_has_no_image_that_a_client_would_refuse(session):
    code = r"import os; print(open('a.png', 'wb').write(b'\x89PNG\r\n\x1a\n' + os.urandom(900000)))"
    call = {"name": "run_code", "arguments": {"code": code}, "_meta": {"progressToken": 1}}

    content = session.ask("tools/call", **call)["result"]["content"]

    assert "a.png is too large to show here" in content[1]["text"]
    assert (
        len(base64.b64decode(session.call("read_file", path="a.png")["content"][0]["data"]))
        == 900008
    )


@pytest.mark.slow
def test_a_silent_call_gives_signs_of_life(sandq, gateways, session):
    call = {"name": "run_code", "arguments": {"code": "import time; time.sleep(17)"}}
    other = HttpSession(sandq, gateways[0])
    plain = other.begin("tools/call", **call)

    note, last = messages_of(session.post("tools/call", **call, _meta={"progressToken": 5}))

    assert (note["params"], last["id"]) == ({"progressToken": 5, "progress": 1}, 1)
    assert Answer.read(plain).body.startswith(b":\n\nevent: message\n")


def test_each_call_without_a_handle_gets_its_own_sandbox(gateways, stateless):
    first, second = stateless.open("x = 1"), stateless.open("x = 2")
    stateless.gateway = gateways[1]

    assert stateless.text(code="x", sandbox=first).startswith(f"1\n[sandbox] {first}\n")
    assert stateless.text(code="x", sandbox=second).startswith("2\n")
    for wrong in ("default", first[:-1], first.upper()):
        said = stateless.text(code="x", sandbox=wrong, fails=True)
        assert re.fullmatch("No sandbox has this handle.*leave `sandbox` out.*", said)
    assert "[sandbox]" not in stateless.text(fails=True)
    assert "[sandbox]" not in stateless.text(code="", timeout=4e6, fails=True)
    stateless.key = "key-of-another-tenant"
    assert "No sandbox has" in stateless.text(code="x", sandbox=first, fails=True)
    wait_until(lambda: len(stateless.sessions()) == 2, 90, "the unused sandbox to be closed")


def test_a_model_that_forgets_its_handle_is_told(stateless):
    said = stateless.text("read_file", path="mine", fails=True)
    assert "ran in a new, empty one" in said

    handle = re.search(r"\[sandbox\] (\w+)", said)[1]
    assert "new, empty" not in stateless.text("read_file", path="mine", sandbox=handle, fails=True)


def test_a_sandbox_whose_handle_nobody_got_is_closed(stateless):
    running = stateless.begin("tools/call", name="run_code", arguments=FOREVER)
    stateless.wait_for_status("running")

    running.close()

    stateless.wait_for_status("cancelled")
    wait_until(lambda: not stateless.sessions(), 90, "the sandbox to be closed")


@pytest.mark.parametrize(
    "headers",
    [
        {"MCP-Protocol-Version": None},
        {"MCP-Protocol-Version": "2025-11-25"},
        {"Mcp-Method": None},
        {"Mcp-Method": "tools/list"},
        {"Mcp-Name": None},
        {"Mcp-Name": "read_file"},
        {"Mcp-Name": "=?base64?!?="},
    ],
)
def test_headers_must_repeat_the_body(stateless, headers):
    assert refusal(stateless.post("tools/call", headers=headers, **RUN)) == (400, -32020)


def test_other_refusals(gateways, session, stateless):
    encoded = {"Mcp-Name": "=?base64?cnVuX2NvZGU=?="}
    assert stateless.ask("tools/call", headers=encoded, name="run_code")["result"]["isError"]
    assert refusal(stateless.post("prompts/list")) == (404, -32601)
    assert refusal(stateless.post("tools/call", name="format_disk")) == (400, -32602)
    for unknown in (
        stateless.post("tools/list", version="2099-01-01"),
        session.post("tools/list", headers={"MCP-Protocol-Version": "2099-01-01"}),
    ):
        assert refusal(unknown) == (400, -32022)
        assert unknown.json["error"]["data"]["requested"] == "2099-01-01"
    for body, code in [(b"{", -32700), (b"", -32600), (b"[]", -32600), (b"7", -32600)]:
        assert refusal(gateways[0].post("/mcp", body)) == (400, code)
    assert gateways[0].get("/mcp").status == 405


def post_batch(session, *messages, version="2025-03-26") -> Answer:
    body = json.dumps([{"jsonrpc": "2.0"} | each for each in messages]).encode()
    headers = session.headers | {"MCP-Protocol-Version": version}
    return session.gateway.post("/mcp", body, headers=headers)


def call_of(request_id, tool, **arguments) -> dict:
    params = {"name": tool, "arguments": arguments, "_meta": {"progressToken": request_id}}
    return {"id": request_id, "method": "tools/call", "params": params}


def test_a_batch_is_served_in_order(session):
    note = {"method": "notifications/initialized"}
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 9}}
    write, read = call_of(1, "write_file", path="f", content="a"), call_of(2, "read_file", path="f")
    others = [{"id": 3, "method": "ping"}, {"id": 4, "method": "initialize"}, call_of(5, "x"), {}]

    responses = post_batch(session, note, write, cancel, read, *others).json

    assert [each["id"] for each in responses] == [1, 2, 3, 4, 5, None]
    assert responses[1]["result"]["content"][0]["text"] == "a"
    assert [each["error"]["code"] for each in responses[3:]] == [-32600, -32602, -32600]
    cat = call_of(6, "run_code", language="bash", code="cat f")
    progress, responses = messages_of(post_batch(session, cat, read))
    assert (progress["params"]["message"], [each["id"] for each in responses]) == ("a", [6, 2])
    assert post_batch(session, note, cancel).status == 202
    assert refusal(post_batch(session, read, version="2025-06-18")) == (400, -32600)
    session.delete()
    assert post_batch(session, read).status == 404
    assert session.post("notifications/cancelled", request_id=None, requestId=9).json["id"] is None


@pytest.mark.slow
def test_the_answer_to_a_batch_is_bounded(session):
    session.text(language="bash", code="(printf GIF89a; head -c 3000000 /dev/zero) > /tmp/a")
    reads = [call_of(n, "read_file", path="/tmp/a") for n in range(6)]

    responses = post_batch(session, *reads, {"id": 6, "method": "ping"}).json

    assert ["error" in each for each in responses] == [False] * 3 + [True] * 3 + [False]


def test_it_needs_a_key_and_an_allowed_origin(sandq, gateways):
    def initialize(key, origin) -> Answer:
        return HttpHost(sandq, gateways[0], key).post("initialize", headers={"Origin": origin})

    assert [initialize(key, None).status for key in (None, "wrong")] == [401, 401]
    assert [initialize(key, "https://evil.example").status for key in (None, KEY)] == [403, 403]
    allowed = initialize(KEY, PAGE)
    assert allowed.headers["Access-Control-Allow-Origin"] == PAGE
    assert "Mcp-Session-Id" in allowed.headers.get_all("Access-Control-Expose-Headers")
    asked = {"Origin": PAGE, "Access-Control-Request-Method": "DELETE"}
    assert gateways[0].call("OPTIONS", "/mcp", key=None, headers=asked).status == 204


def test_a_language_that_the_sandbox_lacks_gets_its_files_and_changes_them(sandq):
    settings = 'gateway = { mcp = { languages = ["bash"]; image = ""; }; };'
    gateway = Gateway(sandq, config=settings)
    session = HttpSession(sandq, gateway)
    session.text(
        code="mkdir a; echo 6 > a/n; touch gone; seq 300 | xargs touch; truncate -s 9M big"
    )

    said = session.text(
        language="python",
        code="import os; open('m', 'w').write(str(int(open('a/n').read()) * 7))\n"
        "os.remove('gone'); print(os.path.exists('300'))",
    )

    assert re.match("True\n.*too large or too many to be copied", said, re.DOTALL)
    assert session.text(code="cat m; echo '' [a-z]*") == "42 a big m\n"
    session.delete()
    gateway.stop()


@pytest.mark.slow
def test_a_call_outlasts_a_gateway_that_stops(sandq, gateways, session):
    session.text(code="import time")
    session.gateway = Gateway(sandq, config="gateway = { drain_timeout_s = 0; };")
    code = "time.sleep(3); done = True"
    running = session.begin("tools/call", name="run_code", arguments={"code": code})
    session.wait_for_status("running")

    session.gateway.stop()

    assert "may have run" in Answer.read(running).json["result"]["content"][0]["text"]
    session.gateway = gateways[0]
    assert session.text(code="done") == "True"


def test_edits_that_arrive_together_are_all_made(session):
    session.text("write_file", path="f", content="a b c d e f")

    with ThreadPoolExecutor(6) as pool:
        edits = [{"path": "f", "old_text": each, "new_text": each.upper()} for each in "abcdef"]
        list(pool.map(lambda edit: session.text("edit_file", **edit), edits))

    assert session.text("read_file", path="f") == "A B C D E F"


@pytest.mark.slow
def test_a_sandbox_with_edits_replays_the_same(sandq, session):
    test_edits_that_arrive_together_are_all_made(session)
    (name,) = session.sessions()
    session.delete()

    replayed = sandq.cli("replay", "--session", name, "--json")

    steps = [json.loads(line) for line in replayed.stdout.splitlines()]
    assert {step.get("reason") or step["verdict"] for step in steps} <= {"same", "timing"}, steps
    assert steps[-2]["verdict"] == "same"
