"""/v1/runs: filters, pages and content, and the limits on reading the audit."""

import base64
import itertools
from contextlib import closing, contextmanager

import psycopg2
import pytest

from audited import add_run, json_lines, unique
from harness import Deployment
from harness.audit_api import Reader, keys_for
from harness.gateway import Answer, Gateway
from harness.waiting import wait_until

COLUMNS = {"user": "user_id", "agent": "agent_id"}
# Three runs start at each moment, and the order of their numbers is not that of their start.
FILL = """
INSERT INTO code_executions (tenant, id, status, holds_id, worker, started_at, language, verdict,
    user_id, agent_id, batch, task, session)
SELECT tenant, 'job-' || n % 100, (ARRAY['ok', 'error'])[1 + n % 2], false, 'w',
    '2030-01-01'::timestamptz + (n * 7 % 900 / 3) * interval '1.000001 s',
    (ARRAY['python', 'bash', 'gone'])[1 + n % 3],
    (ARRAY['accepted', 'wrong_answer'])[1 + n % 5], 'u' || n % 7, 'a' || n / 450,
    'b' || n % 11, 't' || n % 4, CASE WHEN n % 13 < 9 THEN 's' END
FROM generate_series(0, 899) AS n, unnest(ARRAY['filled', 'other']) AS tenant
"""
FILTERS = {
    **{"status": "error", "language": "gone", "verdict": "accepted", "user": "u3", "agent": "a1"},
    **{"batch": "b2", "task": "t1", "session": "s", "id": "job-5"},
}


@pytest.fixture(scope="module")
def audit(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("runs"))) as deployment:
        assert deployment.cli("migrate").returncode == 0
        deployment.sql(FILL)
        yield deployment


@pytest.fixture(scope="module")
def gateway(audit):
    return Gateway(audit, config=keys_for("default", "filled", "other"))


@pytest.fixture
def reader(gateway):
    return Reader(gateway, "default")


@pytest.fixture
def filled(gateway):
    return Reader(gateway, "filled")


def expected(audit, filters: dict) -> list[int]:
    conditions = "".join(f" AND {COLUMNS.get(name, name)} = %s" for name in filters)
    rows = audit.sql(
        f"SELECT run FROM code_executions WHERE tenant = 'filled' {conditions} "
        "ORDER BY started_at DESC, run DESC",
        list(filters.values()),
    )
    return [row.run for row in rows]


def test_each_filter_and_each_pair_gives_its_runs_in_both_orders(audit, filled):
    for names in [(), *zip(FILTERS), *itertools.combinations(FILTERS, 2)]:
        filters = {name: FILTERS[name] for name in names}
        runs = expected(audit, filters)
        limit = len(runs) // 3 + 1
        assert filled.numbers(**filters, limit=limit) == runs, names
        assert filled.numbers(**filters, limit=limit, order="oldest") == runs[::-1], names


def test_a_summary_and_a_whole_run_are_what_the_command_prints(audit, reader):
    id = unique()
    run = add_run(audit, id, job={"code": "é"}, result={"stdout": "1"}, language="python")
    assert reader.runs(id=id, language="PY") == json_lines(audit, "audit", "list", "--id", id)
    shown = json_lines(audit, "audit", "show", id)
    assert [reader.read(f"/v1/runs/{run}")] == reader.runs(id=id, content="true") == shown


def test_since_is_included_and_until_is_not(filled):
    runs = filled.runs(since="2030-01-01T00:00:00Z", until="2030-01-01T00:00:02Z")
    assert [run["started_at"][17:] for run in runs] == 3 * ["01.000001Z"] + 3 * ["00.000000Z"]
    assert filled.runs(until="2030-01-01") == []


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_times_and_a_cursor_hold_together(filled, order):
    query = {"order": order, "status": "ok"}
    times = {"since": "2030-01-01T00:01:00Z", "until": "2030-01-01T00:01:10Z"}
    runs = filled.numbers(**query, **times)
    cursor_outside = filled.read("/v1/runs", **query, limit=1)["next"]
    assert len(runs) == 15
    assert filled.numbers(**query, **times, limit=2) == runs
    assert filled.numbers(**query, **times, cursor=cursor_outside) == runs


def test_a_full_last_page_has_no_next(filled):
    page = filled.read("/v1/runs", id="job-5", limit=9)
    assert (len(page["runs"]), page["next"]) == (9, None)


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_runs_that_come_and_go_between_pages_move_no_other(audit, reader, order):
    user = unique()
    runs = [add_run(audit, unique(), user_id=user) for _ in range(6)]
    seen = []
    for page in itertools.islice(reader.pages(user=user, limit=2, order=order), 3):
        seen += [run["run"] for run in page["runs"]]
        add_run(audit, unique(), user_id=user)
        audit.sql("DELETE FROM code_executions WHERE run = %s", [seen[-1]])
    assert seen == (runs if order == "oldest" else runs[::-1])


def test_a_session_is_found_by_its_opening_among_others_of_its_name(audit, reader):
    name = unique()
    openings = [add_run(audit, unique(), session=name) for _ in range(2)]
    steps = [add_run(audit, unique(), session=name, session_run=openings[n % 2]) for n in range(6)]
    assert reader.numbers(session_run=openings[0], limit=2, order="oldest") == steps[::2]
    assert reader.numbers(session_run=f"0{openings[1]}", limit=2, status="ok") == steps[::-2]


def test_runs_with_odd_content_are_read(audit, reader):
    user = unique()
    garbage = b'\xff\x00{"code'
    add_run(audit, unique(), user_id=user, status="invalid", job=garbage, result=b'{"a":"\xff"}')
    add_run(audit, unique(), user_id=user, status="running", job={"code": "a\0b"})
    add_run(audit, unique(), user_id=user, erased_at="2030-01-01")
    erased, running, invalid = runs = reader.runs(user=user, content="true")
    assert (erased["job"], erased["result"]) == (None, None)
    assert (running["job"], running["result"]) == ({"code": "a\0b"}, None)
    assert (base64.b64decode(invalid["job_base64"]), invalid["result"]) == (garbage, None)
    assert [reader.read(f"/v1/runs/{run['run']}") for run in runs] == runs


def test_large_runs_end_a_page_early_and_none_is_lost(audit, reader):
    user = unique()
    sizes = [10, 16_000_000, 1_500_000, 1_500_000, 1_500_000, 10]
    for size in sizes:
        add_run(audit, unique(), user_id=user, job={}, result={"stdout": "x" * size})
    pages = reader.pages(user=user, content="true", order="oldest")
    found = [[len(run["result"]["stdout"]) for run in page["runs"]] for page in pages]
    assert found == [sizes[:1], sizes[1:2], sizes[2:4], sizes[4:]]


def test_a_name_stays_text(audit, reader):
    name = "a'\"\\,{}%_ é&=+"
    run = add_run(audit, name, user_id=name, task=name)
    assert reader.numbers(user=name) == reader.numbers(user=name, task=name) == [run]
    assert reader.numbers(id=name) == [run]
    assert reader.numbers(user="%") == reader.numbers(user="NULL") == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("user=a%00b", "user is not UTF-8"),
        ("batch=%ff", "batch is not UTF-8"),
        ("user=", "user is empty"),
        ("usr=a", "did you mean `user`"),
        ("%ff=a", "unknown parameter"),
        ("status=ok&status=error", "twice"),
        ("status=fine", "timeout"),
        ("verdict=fine", "wrong_answer"),
        ("session_run=a", "whole number"),
        ("since=soon", "since"),
        ("limit=0", "1 to 500"),
        ("limit=501", "1 to 500"),
        ("order=up", "newest or oldest"),
        ("content=1", "false or true"),
        ("cursor=1", "`next`"),
        ("cursor=99999999999999999999-1", "`next`"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(reader, query, cause):
    answer = reader.get(f"/v1/runs?{query}")
    assert answer.refusal == (400, "invalid_request")
    assert cause in answer.json["error"]["message"]


@pytest.mark.parametrize("run", ["0", "-1", "a", "1%00", "99999999", "9" * 30])
def test_what_is_no_run_is_not_found(reader, run):
    assert reader.get(f"/v1/runs/{run}").refusal == (404, "run_not_found")


@contextmanager
def reads_blocked(audit):
    """Reads that filter by batch wait meanwhile."""
    with closing(psycopg2.connect(audit.database_url)) as blocker:
        blocker.cursor().execute("LOCK TABLE scoring_backfill")
        yield


@pytest.mark.slow
def test_a_slow_read_is_cut_short(audit):
    env = {"SANDQ_GATEWAY_AUDIT_TIMEOUT_S": 1}
    with closing(Gateway(audit, config=keys_for("default"), env=env)) as gateway:
        reader = Reader(gateway, "default")
        with reads_blocked(audit):
            assert reader.get("/v1/stats", batch="a").refusal == (504, "audit_timeout")
        assert reader.get("/v1/stats", batch="a").status == 200


def fill_with_reads(reader: Reader) -> list:
    """Only while reads are blocked."""
    reads = [reader.gateway.begin("GET", "/v1/runs?batch=a", key=reader.key) for _ in range(64)]
    wait_until(lambda: reader.get("/v1/runs/0").status == 429, 30, "the reads to wait")
    return reads


def test_waiting_reads_are_bounded_and_hold_up_no_job_nor_other_tenant(audit, reader, filled):
    with reads_blocked(audit):
        reads = fill_with_reads(reader)
        assert len(filled.read("/v1/runs")["runs"]) == 50
        reads += fill_with_reads(filled)
        assert Reader(reader.gateway, "other").get("/v1/runs").status == 429
        assert reader.get("/v1/jobs/a").refusal == (404, "job_not_found")
    assert {Answer.read(read).status for read in reads} == {200}


@pytest.mark.slow
def test_a_gateway_stops_while_reads_wait(audit):
    env = {"SANDQ_GATEWAY_AUDIT_TIMEOUT_S": 1, "SANDQ_GATEWAY_DRAIN_TIMEOUT_S": 0}
    gateway = Gateway(audit, config=keys_for("default"), env=env)
    with reads_blocked(audit):
        reads = fill_with_reads(Reader(gateway, "default"))
        gateway.stop()
    assert gateway.process.returncode == 0
    for read in reads:
        read.close()


def test_a_filter_that_would_miss_older_runs_waits_for_their_indexing(deployment):
    assert deployment.cli("migrate").returncode == 0
    deployment.sql("INSERT INTO scoring_backfill VALUES (1)")
    reader = Reader(Gateway(deployment, config=keys_for("default")), "default")
    for path in ("/v1/runs?task=a", "/v1/stats?verdict=accepted", "/v1/batches/a"):
        assert reader.get(path).refusal == (503, "audit_not_ready")
    assert reader.runs(user="a") == []


def test_status_does_without_the_queues(reader):
    assert reader.read("/v1/status") == {"queues": None, "workers": []}
