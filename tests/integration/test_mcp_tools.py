"""The tools for editing, listing and processes, and `sandq mcp --session`."""

import re
import uuid

import pytest

from harness import wait_until
from harness.mcp import Server

LIST = "require('fs').readdirSync('.').join()"


@pytest.fixture(scope="module")
def server(sandq):
    with Server(sandq, "-l", "sh") as started:
        yield started


@pytest.fixture
def name(sandq):
    chosen = uuid.uuid4().hex
    yield chosen
    for each in (chosen, f"{chosen}.javascript"):
        sandq.call({"op": "session.close", "session": each})


def test_an_edit_keeps_the_mode_the_link_and_the_other_bytes(server):
    server.text(code=r"printf 'caf\xe9\r\nold\r\nend\r\n' > e; chmod 750 e; ln -s e link")

    said = server.text("edit_file", path="link", old_text="old\nend", new_text="new\nend")

    assert said == "Made 1 replacement in link."
    checks = r"printf 'caf\xe9\r\nnew\r\nend\r\n' | cmp - e; stat -c %a e; readlink link"
    assert server.text(code=checks) == "750\ne\n"


def test_an_edit_that_is_refused_changes_nothing(server):
    server.text(code="printf 'x\nx\n' > two; (echo x; head -c 5M /dev/zero) > large")
    edit = {"old_text": "x", "new_text": "y", "fails": True}

    assert "at lines 1, 2." in server.text("edit_file", path="two", **edit)
    assert "with run_code" in server.text("edit_file", path="large", **edit)
    assert "absent" in server.text("edit_file", path="absent", **edit)

    assert server.text(code="cat two; head -1 large; wc -c < large") == "x\nx\nx\n5242882\n"
    said = server.text("edit_file", path="two", old_text="x", new_text="", replace_all=True)
    assert said == "Made 2 replacements in two."


def test_a_list_shows_kinds_and_comes_in_parts(server):
    server.text(code="mkdir -p /tmp/t/a/b /tmp/n; cd /tmp/t; echo > a/b/deep; echo > $'x\\ny'")
    server.text(code="ln -s a l; cd /tmp/n; seq 100 699 | xargs touch; cd /sandbox")

    assert server.text("list_files", path="/tmp/t").splitlines() == [
        *("/tmp/t/a/", "/tmp/t/a/b/", "/tmp/t/l -> a", r"/tmp/t/x\ny (1 bytes)")
    ]
    assert "deep" in server.text("list_files", path="/tmp/t", depth=3)
    first = server.text("list_files", path="/tmp/n")
    rest = server.text("list_files", path="/tmp/n", after=re.search(r"after: (.*)", first)[1])
    assert re.findall(r"(\d+) \(", first + rest) == [str(n) for n in range(100, 700)]
    assert "depth" in server.text("list_files", depth=0, fails=True)


def test_a_list_leaves_out_what_is_in_a_tools_folder_unless_it_is_asked_for(server):
    server.text(code="mkdir -p repo/.git/objects; touch repo/.git/HEAD repo/main.c")

    listed = server.text("list_files", path="repo", depth=9)

    assert listed.splitlines() == ["repo/.git/", "repo/main.c (0 bytes)"]
    assert "HEAD" in server.text("list_files", path="repo/.git")


def test_a_process_is_written_to_read_and_stopped(server):
    said = server.text("start_process", command='read -r line; echo "$PWD $line"; cat', cwd="/tmp")
    process = re.search('"(.*)"', said)[1]

    def read(**arguments) -> str:
        return server.text("read_process", process=process, **arguments)

    assert read(wait=0) == "[running] No new output."
    assert read(stdin="hi\n", wait=90) == "/tmp hi\n[running] It may print more."
    assert read(signal="TERM", wait=90) == "[ended] exit code 143, by SIGTERM"
    assert "unknown" in server.text("read_process", process="unknown", fails=True)
    assert "wait" in read(wait=-1, fails=True)


def test_other_languages_see_what_a_process_wrote(server):
    server.text("start_process", command="cat > made", process="writer")
    assert "code 0" in server.text("read_process", process="writer", stdin="7", eof=True, wait=90)

    assert server.text(language="js", code="+require('fs').readFileSync('made')").startswith("7")


def test_a_named_sandbox_outlasts_its_process_however_that_ends(sandq, name):
    flags = ["--session", name, "-l", "sh"]
    with Server(sandq, *flags) as first:
        first.text(code="x=6; echo 1 > from-bash; touch gone")
        assert first.finish() == (0, b"")
    with Server(sandq, *flags) as second:
        assert second.text(language="js", code=f"y = 7; {LIST}") == "'from-bash,gone'"
        second.text(language="js", code="require('fs').renameSync('gone', 'from-js')")
        second.process.kill()
    with Server(sandq, *flags) as third:
        assert third.text(code="echo $x *; rm from-bash") == "6 from-bash from-js\n"
        third.process.terminate()
    with Server(sandq, *flags) as fourth:
        assert fourth.text(language="js", code=f"y + {LIST}") == "'7from-js'"


@pytest.mark.slow
def test_a_named_sandbox_lasts_overnight_and_a_killed_hosts_code_is_stopped(sandq, name):
    flags = ["--session", name, "-l", "sh"]
    with Server(sandq, *flags) as killed:
        killed.text(code="x=1")
        killed.start(9, {"code": "sleep 500", "timeout": 500})
        killed.wait_for_status("running")
        # One that starts beside a living host leaves its code alone.
        with Server(sandq, *flags) as beside:
            beside.start(1, {"code": ""})
            query = "SELECT 1 FROM code_executions WHERE agent_id = %s AND status = 'ok'"
            wait_until(lambda: sandq.sql(query, [beside.agent]), 90, "its first step")
        killed.process.kill()

    with Server(sandq, *flags) as restarted:
        assert re.match("1\n.*interrupted", restarted.text(code="echo $x"), re.DOTALL)
        assert restarted.text(code="echo $x") == "1\n"

    assert sandq.sql("SELECT idle_timeout_s FROM sessions WHERE name = %s", [name]) == [(86400,)]


@pytest.mark.slow
def test_other_flags_are_refused_until_the_named_sandbox_is_closed(sandq, name):
    with Server(sandq, "--session", name, "-l", "sh") as first:
        first.text(language="js", code="require('fs').writeFileSync('old', '')")
    with Server(sandq, "--session", name, "-l", "sh", "--memory-mb", 300) as second:
        assert f"`sandq session close {name}`" in second.text(code="", fails=True)
        sandq.call({"op": "session.close", "session": name})
        assert second.text(language="js", code=LIST) == "''"

    assert "needs workers" in sandq.cli("mcp", "--session", name, "--local").stderr


@pytest.mark.slow
def test_the_model_is_told_that_a_named_sandbox_has_expired(sandq, name):
    flags = ["--session", name, "-l", "sh", "--idle-timeout-s", 1]
    with Server(sandq, *flags) as first:
        first.text(code="touch f")
    query = "SELECT 1 FROM sessions WHERE name = %s AND state = 'expired'"
    wait_until(lambda: sandq.sql(query, [name]), 90, "it to expire")

    with Server(sandq, *flags) as second:
        assert "The earlier session had ended" in second.text("list_files")


@pytest.mark.slow
def test_a_silent_call_gives_signs_of_life(server):
    call = {"name": "run_code", "arguments": {"code": "sleep 17"}, "_meta": {"progressToken": 5}}
    server.send("tools/call", id="silent", params=call)

    assert server.receive()["params"] == {"progressToken": 5, "progress": 1}
    while "id" not in server.receive():
        pass


def test_an_edit_does_not_replace_a_secret_with_its_mask(sandq, tmp_path):
    (tmp_path / "token").write_text("a-long-secret-value")
    settings = tmp_path / "secrets.cfg"
    settings.write_text(f"""secrets = {{ TOKEN = {{ file = "{tmp_path}/token"; }}; }};
        tenants = {{ default = {{ secrets = ["TOKEN"]; }}; }};\n""")
    with Server(sandq, "--local", "--config", settings, "-l", "sh", "--secret", "TOKEN") as own:
        own.text(code='echo "old $TOKEN" > f')

        said = own.text("edit_file", path="f", old_text="old", new_text="new", fails=True)

        assert "holds a secret" in said
        own.text(code='[ "$(cat f)" = "old $TOKEN" ]')
