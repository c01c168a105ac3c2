"""Reading the audit: list, show, stats and export."""

import base64
import hashlib
import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from audited import add_run, ids, json_lines, started, unique
from harness import Deployment


@pytest.fixture(scope="module")
def history(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("history"))) as d:
        assert d.cli("migrate").returncode == 0
        ada = {"user_id": "ada", "language": "python"}
        add_run(d, "a", "10 days", **ada, wall_ms=10, cpu_ms=1, memory_peak_kb=7)
        add_run(d, "b", "3 days", **ada, status="error", agent_id="bot", wall_ms=500, cpu_ms=4)
        add_run(d, "c", "3 hours", language="bash", tenant="acme", wall_ms=30, cpu_ms=2)
        add_run(d, "d", "1 hour", language="cobol", session="s", op="run", wall_ms=20, cpu_ms=3)
        add_run(d, 'e",\\{', "1 minute", status="timeout", user_id="o'hara")
        yield d


@pytest.fixture(scope="module")
def crowd(_services, tmp_path_factory):
    """Several pages of runs, many of which started at the same instant, and some 100 MB."""
    with closing(Deployment(_services, tmp_path_factory.mktemp("crowd"))) as d:
        assert d.cli("migrate").returncode == 0
        d.sql("""
            INSERT INTO code_executions (tenant, id, status, holds_id, worker, started_at, job)
            SELECT 'default', n, 'ok', false, 'w', now() - (1300 - n) / 300 * interval '1 us',
                convert_to('{"code":"' || repeat('x', (n % 13 = 0)::int * 1000000) || '"}', 'UTF8')
            FROM generate_series(1, 1300) AS n
        """)
        yield d


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "edcba"),
        (["--limit", "2"], "ed"),
        (["--id", "b"], "b"),
        (["--id", "a", "--id", 'e",\\{'], "ea"),
        (["--run", "3", "--run", "1"], "ca"),
        (["--status", "error", "--status", "timeout"], "eb"),
        (["--language", "PY"], "ba"),
        (["--language", "cobol"], "d"),
        (["--tenant", "acme"], "c"),
        (["--user", "o'hara"], "e"),
        (["--user", "' OR true --"], ""),
        (["--agent", "bot"], "b"),
        (["--session", "s"], "d"),
        (["--since", "2h"], "ed"),
        (["--until", "2d"], "ba"),
        (["--since", "1w", "--until", "1h30m"], "cb"),
        (["--since", "2001-01-01", "--user", "ada", "--status", "ok"], "a"),
        (["--until", "2001-01-01T00:00:00+02:00"], ""),
    ],
)
def test_filters_choose_runs_with_the_latest_first(history, flags, expected):
    assert "".join(id[0] for id in ids(history, "list", *flags)) == expected


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["lsit"], 'did you mean "list"'),
        (["--json"], "name a command first"),
        (["list", "a"], "use --id"),
        (["list", "--since", "soon"], "2h"),
        (["list", "--until", "2030-02-30"], "not a time"),
        (["list", "--since", "1h", "--until", "2h"], "not before"),
        (["list", "--status", "failed"], "compile_error"),
        (["list", "--language", "pyhton"], "python"),
        (["list", "--limit", "-1"], "whole number"),
        (["list", "--run", "99999999999999999999"], "whole number"),
        (["list", "--user", ""], "empty"),
        (["list", "--user", "\udcff"], "UTF-8"),
        (["show"], "name a job's id"),
        (["stats", "--by", "id; DROP"], "choose from status"),
    ],
)
def test_bad_input_names_the_way_out(history, args, complaint):
    done = history.cli("audit", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


@pytest.mark.parametrize("command", ["", "list", "show", "stats", "export", "prune", "erase"])
def test_each_command_has_help_with_examples(history, command):
    done = history.cli("audit", *command.split(), "--help")
    assert done.returncode == 0
    assert f"Examples:\n  sandq audit {command}" in done.stdout


def test_a_database_with_no_audit_says_what_to_do(deployment):
    done = deployment.cli("audit", "list")
    assert done.returncode == 1
    assert "sandq migrate" in done.stderr


def test_stats_count_and_time_each_group(history):
    groups = json_lines(history, "audit", "stats")
    assert [(g["status"], g["runs"]) for g in groups] == [("ok", 3), ("error", 1), ("timeout", 1)]
    times = {"wall_ms_p50": 20, "wall_ms_p95": 30, "wall_ms_max": 30, "cpu_ms": 6}
    assert groups[0] == {"status": "ok", "runs": 3, "ok": 3, "memory_peak_kb": 7, **times}

    users = json_lines(history, "audit", "stats", "--by", "user", "--until", "30m")
    assert [(g["user_id"], g["runs"], g["ok"]) for g in users] == [("ada", 2, 1), (None, 2, 2)]
    days = [g["day"] for g in json_lines(history, "audit", "stats", "--by", "day")]
    assert len(days) >= 3 and days == sorted(days, reverse=True)

    cut = history.cli("audit", "stats", "--limit", "1")
    assert [line.split()[:2] for line in cut.stdout.splitlines()[1:]] == [
        ["ok", "3"],
        ["(all)", "5"],
    ]
    assert "more than these" in cut.stderr
    assert json_lines(history, "audit", "stats", "--user", "nobody") == []


def test_pages_neither_lose_nor_repeat_a_run(crowd):
    everything = [str(n) for n in range(1300, 0, -1)]
    assert ids(crowd, "list", "--limit", "0") == everything
    assert ids(crowd, "list", "--limit", "1000", "--status", "ok") == everything[:1000]
    assert ids(crowd, "export", "--limit", "3") == ["1298", "1299", "1300"]


def test_a_list_that_is_cut_by_default_says_so(crowd, history):
    done = crowd.cli("audit", "list")
    assert len(done.stdout.splitlines()) == 1 + 100
    assert "--limit 0" in done.stderr
    assert history.cli("audit", "list").stderr == ""


def test_export_streams_without_holding_a_transaction(crowd):
    with started(crowd, "audit", "export") as export:
        lines = [export.stdout.readline()]
        status = Path(f"/proc/{export.pid}/status").read_text()
        in_transaction = crowd.sql(
            "SELECT 1 AS x FROM pg_stat_activity"
            " WHERE datname = current_database() AND state = 'idle in transaction'"
        )
        add_run(crowd, "late")
        lines += export.stdout.readlines()
        assert export.wait(60) == 0
    crowd.sql("DELETE FROM code_executions WHERE id = 'late'")

    sizes = [(int(run["id"]), len(run["job"]["code"])) for run in map(json.loads, lines)]
    assert sizes == [(n, 1_000_000 * (n % 13 == 0)) for n in range(1, 1301)]
    assert not in_transaction
    # The first page's runs alone hold 38 MB.
    assert int(re.search(r"RssAnon:\s+(\d+) kB", status)[1]) < 30_000


def test_export_ends_quietly_when_its_reader_leaves(crowd):
    with started(crowd, "audit", "export") as export:
        export.stdout.readline()
        export.stdout.close()
        assert (export.wait(60), export.stderr.read()) == (0, b"")


def test_a_run_is_exported_as_it_was_sent_and_answered(sandq):
    id, code = unique(), "echo hi; echo oops >&2; exit 3"
    job = {"id": id, "language": "sh", "code": code, "context": {"user_id": 7, "agent_id": "bot"}}
    digits = "0.12345678901234567890123"
    body = json.dumps(job, indent=1)[:-1] + f', "input": {digits}}}'
    result = sandq.call(b"\xef\xbb\xbf" + body.encode())

    [run] = json_lines(sandq, "audit", "export", "--id", id)

    assert run["job"] == json.loads(body) and run["result"] == result
    assert digits in sandq.cli("audit", "export", "--id", id).stdout
    assert run["code_hash"] == hashlib.sha256(code.encode()).hexdigest()
    assert (run["status"], run["exit_code"], run["language"]) == ("error", 3, "bash")
    assert (run["user_id"], run["agent_id"], run["image"]) == ("7", "bot", result["image"])
    assert (run["stdout_preview"], run["limits"]["memory_mb"]) == ("hi\n", 512)
    assert json_lines(sandq, "audit", "show", id) == [run]
    del run["job"], run["result"]
    assert json_lines(sandq, "audit", "list", "--id", id) == [run]


def test_a_message_that_is_not_json_is_kept_exactly(sandq):
    id = sandq.call(b'{"code": \xff\0')["id"]
    [run] = json_lines(sandq, "audit", "export", "--id", id)
    assert (run["job"], base64.b64decode(run["job_base64"])) == (None, b'{"code": \xff\0')
    assert '{"code": \ufffd\\x00' in sandq.cli("audit", "show", id).stdout


def test_show_and_list_print_a_run_but_no_control_characters(sandq):
    id = unique("\x1b[2J")
    code = "# \x1b]0;title\x07\nprintf 'one\\n\\ttwo \\033[31m\\n'; echo 12345 >made.txt"
    sandq.run("bash", code, id=id, context={"user_id": "a\nb", "\x1b": "\x9b"}, stdin="in\r\n")

    shown = sandq.cli("audit", "show", id).stdout
    listed = sandq.cli("audit", "list", "--id", id).stdout

    assert "Standard output\n  one\n  \ttwo \\x1b[31m\n" in shown
    assert 'path="made.txt" size=6' in shown and "content_base64" not in shown
    assert re.search(r"status +ok\n", shown) and "Code\n  # \\x1b]0;title\\x07\n" in shown
    assert len(listed.splitlines()) == 2 and "a\\nb" in listed
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", shown + listed)


def test_show_prints_findings_and_access(sandq):
    id = unique()
    access = {"network": "open", "secrets": ["TOKEN"], "reached": ["example.org"]}
    findings = [{"rule": "process", "line": n, "message": "calls os.system"} for n in (2, 5)]
    add_run(sandq, id, result={"access": access, "findings": findings})
    shown = sandq.cli("audit", "show", id).stdout
    assert re.search(r'access +\{"network":"open","secrets":\["TOKEN"\],"reached"', shown)
    assert re.findall(r'findings +rule="process" line=(\d) message="calls', shown) == ["2", "5"]


def test_showing_an_unknown_id_fails(history):
    done = history.cli("audit", "show", "nothing")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no run matches" in done.stderr
