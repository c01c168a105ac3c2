"""Snapshots and their forks: settings, names, the quota, erasing, and what damage leads to."""

import json
import uuid
from contextlib import closing
from urllib.parse import quote

import pytest

from harness import Deployment
from harness.gateway import Gateway
from harness.sessions import Session, ok, refusal, start_worker
from harness.snapshots import snapshot, try_fork

SECRET = "a-value-that-must-not-be-stored"
CONFIG = """
    secrets = { TOKEN = { env = "THE_TOKEN"; }; };
    sessions = { checkpoint_mb = 48; max_snapshots = 3; };
    tenants = { small = { blob_quota_mb = 3; }; default = { secrets = ["TOKEN"]; }; };"""
RANDOM_FILE = "head -c {} /dev/urandom >{}"


@pytest.fixture(scope="module")
def site(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("snapshots"))) as deployment:
        start_worker(deployment, CONFIG, THE_TOKEN=SECRET)
        yield deployment


@pytest.fixture
def open_session(site):
    """Opens Bash sessions and forks, by default for a tenant of the test's own, and closes them."""
    client, own, opened = site.client(), uuid.uuid4().hex, []

    def start(origin: str | None = None, tenant: str = own, user: str = "ada", **fields) -> Session:
        session = Session(client, tenant=tenant, context={"user_id": user})
        session.tenant = tenant
        opened.append(session)
        if origin is None:
            return session.open("bash", **fields)
        session.opening = try_fork(session, origin, **fields)
        return session

    yield start
    for session in opened:
        session.close()


def ask(site, op: str, tenant: str, **fields) -> dict:
    return site.call({"op": op, "tenant": tenant, **fields}, queue="blobs")


def names(site, tenant: str) -> list[str]:
    return [each["snapshot"] for each in ok(ask(site, "snapshot.list", tenant))["snapshots"]]


def chunks_of(site, tenant: str) -> list:
    query = "SELECT id, hash FROM blobs WHERE tenant = %s AND kind = 'checkpoint' ORDER BY size"
    return site.sql(query, [tenant])


def test_a_fork_has_the_settings_and_its_origin_is_recorded(site, open_session):
    limits = {"memory_mb": 100, "output_bytes": 12}
    parent = open_session(
        env={"GREETING": "hello"}, limits=limits, files=[{"path": "a", "content": ""}]
    )
    parent.bash("rm a; echo first >b")
    snapshot(parent, "base")
    child = open_session("base", limits={"timeout_ms": 7000})
    assert ok(child.opening)["not_kept"] == []
    assert child.bash("echo $GREETING *") == "hello b\n"
    assert "stdout" in child.run("seq 99")["truncated"]
    ok(try_fork(child, "base", limits={"timeout_ms": 7000}))
    assert refusal(try_fork(child, "base")) == ("invalid", "session_conflict")

    parent.bash("echo second >b")
    snapshot(parent, "base")
    assert (child.read("b"), open_session("base").read("b")) == (b"first\n", b"second\n")
    assert refusal(open_session("base", tenant="other").opening) == (
        "invalid",
        "snapshot_not_found",
    )
    assert "leave it out" in open_session("base", language="bash").opening["error"]["message"]
    assert refusal(parent.step("snapshot", snapshot="checkpoint:1")) == ("invalid", "invalid_job")
    for chunk in chunks_of(site, parent.tenant):
        fetched = ask(site, "blob.get", parent.tenant, blob=chunk.hash)
        named = parent.run("cat", stdin_blob=chunk.hash)
        assert {refusal(fetched), refusal(named)} == {("invalid", "blob_not_found")}

    ok(ask(site, "snapshot.delete", parent.tenant, snapshot="base"))
    ok(try_fork(child, "base", limits={"timeout_ms": 7000}))
    runs = "SELECT * FROM code_executions WHERE session = %s ORDER BY run"
    opened, _, taken = site.sql(runs, [parent.name])[:3]
    row = site.sql(runs, [child.name])[0]
    assert (row.from_session_run, row.from_last_run) == (opened.run, taken.run)
    assert (row.language, row.limits["memory_mb"], row.limits["timeout_ms"]) == ("bash", 100, 7000)


def test_snapshots_count_against_the_quota_until_they_are_deleted(site, open_session):
    session = open_session(tenant="small")
    session.bash(RANDOM_FILE.format("2M", "data"), outputs=[])
    snapshot(session, "one")
    snapshot(session, "one")
    listing = ok(ask(site, "blob.list", "small"))
    assert (listing["used"] >> 20, listing["blobs"]) == (2, [])
    assert refusal(session.step("snapshot", snapshot="two")) == ("rejected", "quota_exceeded")
    piece = {"blob": "0" * 64, "size": 2 << 20, "content_base64": "AA=="}
    assert refusal(ask(site, "blob.put", "small", **piece)) == ("rejected", "quota_exceeded")

    child = open_session("one", tenant="small")
    session.close()
    ok(ask(site, "snapshot.delete", "small", snapshot="one"))
    gone = ask(site, "snapshot.delete", "small", snapshot="one")
    assert refusal(gone) == ("invalid", "snapshot_not_found")
    site.sql("UPDATE blobs SET state = 'garbage', hash = NULL WHERE tenant = 'small'")
    snapshot(child, "two")
    assert open_session("two", tenant="small").bash("wc -c <data") == f"{2 << 20}\n"

    child.bash("rm data")
    for name in ("three", "four"):
        snapshot(child, name)
    assert "sessions.max_snapshots" in child.step("snapshot", snapshot="five")["error"]["message"]


def test_erasing_reaches_the_snapshots_that_hold_the_runs(site, open_session):
    def erase(*flags: str) -> None:
        done = site.cli("audit", "erase", f"--tenant={first.tenant}", *flags)
        assert done.returncode == 0, done.stderr

    first = open_session()
    snapshot(first, "early")
    first.bash("echo private >notes", id="private")
    snapshot(first, "late")
    second = open_session("late", user="bob")
    snapshot(second, "of-fork")

    erase("--id=private")
    assert names(site, first.tenant) == ["early"]
    assert refusal(second.step("snapshot", snapshot="again")) == ("rejected", "content_erased")

    first.close()
    second.close()
    assert site.cli("audit", "prune", f"--tenant={first.tenant}", "--until=0s").returncode == 0
    erase("--user=bob")
    assert names(site, first.tenant) == ["early"]
    erase("--user=ada")
    assert (names(site, first.tenant), chunks_of(site, first.tenant)) == ([], [])


ROW = "UPDATE checkpoints SET {} WHERE tenant = %s"
CHUNK = "WHERE blob IN (SELECT id FROM blobs WHERE tenant = %s AND size > 50000)"
DAMAGE = [
    f"UPDATE blob_chunks SET bytes = set_byte(bytes, 999, get_byte(bytes, 999) # 1) {CHUNK}",
    f"DELETE FROM blob_chunks {CHUNK}",
    "UPDATE blobs SET state = 'garbage', hash = NULL WHERE tenant = %s AND size > 50000",
    ROW.format("manifest = substr(manifest, 1, 60)"),
    ROW.format("manifest = set_byte(manifest, 20, get_byte(manifest, 20) # 1)"),
    ROW.format("description = '[]'"),
]


def test_a_damaged_snapshot_is_refused_and_taking_it_again_mends_it(site, open_session):
    session = open_session()
    session.bash(RANDOM_FILE.format("60K", "data"), outputs=[])
    for statement in DAMAGE:
        snapshot(session, "base")
        site.sql(statement, [session.tenant])
        assert refusal(open_session("base").opening) == ("system_error", "checkpoint_damaged")
    snapshot(session, "base")
    assert open_session("base").read("data") == session.read("data")


@pytest.mark.slow
def test_what_is_too_large_is_refused_and_leaves_no_session(open_session):
    session = open_session()
    session.bash("head -c 40M /dev/zero >data", outputs=[])
    snapshot(session, "base")
    for limits in {"disk_mb": 8}, {"memory_mb": 16}, {"memory_mb": 38}:
        small = open_session("base", limits=limits)
        assert refusal(small.opening) == ("rejected", "checkpoint_too_large"), small.opening
        assert f"limits.{next(iter(limits))}" in small.opening["error"]["message"]
        assert refusal(small.run(":")) == ("invalid", "session_not_found")

    session.bash("head -c 9M /dev/zero >/tmp/more")
    refused = session.step("snapshot", snapshot="base")
    assert refusal(refused) == ("rejected", "checkpoint_too_large")
    assert "sessions.checkpoint_mb" in refused["error"]["message"]
    assert open_session("base").bash("ls /tmp; wc -c <data") == f"{40 << 20}\n"


def test_a_fork_fetches_its_secrets_anew(site, open_session):
    session = open_session(tenant="default", secrets=["TOKEN"])
    session.bash('mkfifo "$TOKEN"')
    assert ok(session.step("snapshot", snapshot="base"))["not_kept"] == ["/sandbox/***"]
    assert open_session("base", tenant="default").bash("echo $TOKEN") == "***\n"
    stored = (
        "SELECT bytes FROM blob_chunks UNION ALL SELECT description || not_kept FROM checkpoints"
    )
    assert not any(SECRET.encode() in bytes(row.bytes) for row in site.sql(stored))


@pytest.mark.slow
def test_the_commands_and_the_gateway_list_and_delete_in_pages(sandq):
    def run(*args: str) -> str:
        done = sandq.cli("session", *args)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    name = f"a/b {uuid.uuid4().hex}"
    with (
        closing(Session(sandq.client()).open("bash")) as parent,
        closing(Session(parent.client)) as child,
    ):
        parent.bash("mkfifo pipe; echo kept >file")
        assert "not kept: /sandbox/pipe" in run("snapshot", parent.name, name)
        run("open", child.name, "--from", name, "--memory-mb=64")
        assert child.read("file") == b"kept\n"
    copies = """INSERT INTO checkpoints SELECT -n, tenant, name || n, false, session, session_run,
        last_run, 0, NULL, lineage, 0, now(), '', '', '', '{}'
        FROM checkpoints, generate_series(1, 250) AS n WHERE name = %s"""
    sandq.sql(copies, [name])
    listed = [json.loads(line) for line in run("snapshots", "--json").splitlines()]
    own = [each for each in listed if each["snapshot"].startswith(name)]
    assert (len(own), own[0]["session"], own[0]["language"]) == (251, parent.name, "bash")
    assert name in run("snapshots")
    run("delete-snapshot", name)
    assert sandq.cli("session", "delete-snapshot", name).returncode != 0

    with closing(Gateway(sandq)) as gateway:
        first = gateway.get("/v1/snapshots").json
        second = gateway.get(f"/v1/snapshots?after={quote(first['next'])}").json
        assert first["snapshots"] + second["snapshots"] == [
            each for each in listed if each != own[0]
        ]
        path = f"/v1/snapshots/{quote(name + '1', safe='')}"
        assert gateway.call("DELETE", path).json == {"snapshot": name + "1"}
        assert gateway.call("DELETE", path).refusal == (404, "snapshot_not_found")
    sandq.sql("DELETE FROM checkpoints WHERE id < 0")
