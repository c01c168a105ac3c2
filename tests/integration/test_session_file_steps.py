"""Where file steps reach, what they describe and change, and how they go on beside a turn."""

import hashlib
from contextlib import closing
from datetime import UTC, datetime

import pytest

from harness import wait_until
from harness.fleet import PATIENCE, metrics
from harness.sessions import Session, content, ok, refusal, start_worker

MIB = 1 << 20


@pytest.fixture(scope="module")
def shared(sandq):
    with closing(Session(sandq.client()).open(limits={"disk_mb": 8})) as session:
        yield session


@pytest.fixture
def session(shared):
    shared.bash("chmod -R u+rwx /sandbox/* /tmp/* 2>&-; rm -rf /sandbox/* /tmp/* ~/*")
    return shared


def reason(result: dict) -> str:
    assert refusal(result) == ("invalid", "file_refused"), result
    return result["error"]["reason"]


def paths(result: dict) -> list[str]:
    return [file["path"] for file in ok(result)["files"]]


def test_a_write_can_depend_on_what_the_file_holds(session):
    def write(path: str, old: bytes, **fields) -> dict:
        fields = {"files": [{"path": path, "content": "new"}]} | fields
        return session.step("write", if_sha256=hashlib.sha256(old).hexdigest(), **fields)

    session.bash("printf old > f; touch empty")

    assert [reason(write("f", b"other")), reason(write("absent", b""))] == ["changed"] * 2
    assert (
        "exactly one"
        in write("f", b"old", files=[{"path": "f", "delete": True}] * 2)["error"]["message"]
    )
    assert session.bash("echo *; cat f") == "empty f\nold"
    ok(write("f", b"old"))
    ok(write("empty", b""))
    assert session.bash("cat f empty") == "newnew"


def test_steps_reach_the_writable_folders_and_no_others(session):
    for path in ("/tmp/a/f", "~/f", "/home/sandbox/g", "/dev/shm/f", "/tmp/../sandbox/f", "./~/f"):
        ok(session.write(path, path.encode()))
        assert session.read(path) == path.encode()
    assert session.bash("cat ~/f ./~/f f; ln -s /tmp/a link") == "~/f./~/f/tmp/../sandbox/f"
    assert session.read("link/f") == b"/tmp/a/f"

    for folder in ("/etc", "/run/sandq", "/.sandq", "/build", "/proc/1", "/proc/self/fd", "/"):
        steps = [
            session.step("list", path=folder),
            session.step("stat", path=folder),
            session.write(f"{folder}/new", b""),
            session.step("mkdir", path=f"{folder}/new"),
            session.step("move", path="f", to=f"{folder}/new"),
        ]
        assert [reason(step) for step in steps] == ["denied"] * len(steps), folder
    for path in ("/etc/passwd", "/run/sandq/turn.code", "/proc/self/environ"):
        assert reason(session.step("read", paths=[path])) == "denied"
        assert reason(session.step("remove", path=path)) == "denied"


def test_entries_have_their_modes_times_and_targets(session):
    files = [
        {"path": "d/empty", "type": "folder", "mode": 0o700},
        {"path": "d/sub/f", "content": "abc", "mode": 0o640},
        {"path": "d/sub-link", "type": "link", "target": "sub"},
        {"path": "d/z", "type": "link", "target": "/etc"},
    ]
    ok(session.step("write", files=files))
    session.bash("touch -d @86400.5 d/sub/f")

    listed = ok(session.step("list", path="d", depth=2))["files"]

    shown = ("path", "type", "mode", "size", "target", "target_type")
    assert [tuple(map(entry.get, shown)) for entry in listed] == [
        ("d/empty", "folder", 0o700, 0, None, None),
        ("d/sub", "folder", 0o755, 0, None, None),
        ("d/sub/f", "file", 0o640, 3, None, None),
        ("d/sub-link", "link", 0o777, 0, "sub", "folder"),
        ("d/z", "link", 0o777, 0, "/etc", None),
    ]
    assert datetime.fromisoformat(listed[2]["modified"]) == datetime.fromtimestamp(86400.5, UTC)
    everything = [entry["path"] for entry in listed]
    for at, entry in enumerate(listed):
        assert ok(session.step("stat", path=entry["path"]))["files"] == [entry]
        rest = session.step("list", path="d", depth=2, after=entry["path"])
        assert paths(rest) == everything[at + 1 :]
    assert paths(session.step("list", depth=2)) == ["d", "d/empty", "d/sub", "d/sub-link", "d/z"]


def test_a_refusal_gives_its_reason(session):
    session.bash("mkdir -p d/inner; echo -n kept >f; touch locked; chmod 400 locked; mkfifo pipe")

    steps = [
        (session.step("stat", path="absent"), "not_found"),
        (session.step("remove", path="absent", recursive=True), "not_found"),
        (session.step("move", path="absent", to="new/name"), "not_found"),
        (session.step("mkdir", path="d"), "exists"),
        (session.step("mkdir", path="/tmp"), "exists"),
        (session.step("mkdir", path="f/below"), "not_a_folder"),
        (session.step("write", files=[{"path": "f", "type": "folder"}]), "not_a_folder"),
        (session.step("move", path="f", to="d"), "is_a_folder"),
        (session.step("read", paths=["."]), "is_a_folder"),
        (session.step("read", paths=["pipe"]), "not_a_file"),
        (session.step("remove", path="d"), "not_empty"),
        (session.write("f", bytes(9 * MIB)), "no_space"),
        (session.write("locked", b"x"), "denied"),
        (session.step("remove", path=".", recursive=True), "denied"),
        (session.step("move", path="/tmp", to="tmp"), "denied"),
    ]

    assert [reason(step) for step, _ in steps] == [expected for _, expected in steps]
    assert session.bash("echo *; cat f") == "d f locked pipe\nkept"


def test_a_move_between_places_is_whole_or_not_at_all(session):
    describe = "find . -printf '%p %y %m %l\\n' -type f -printf '%Ts\\n' -exec md5sum {} ';' | sort"
    before = session.bash(
        "mkdir -p /tmp/t/{empty,ro}; (cd /tmp/t; head -c 5M /dev/urandom >ro/big; mkfifo pipe;"
        f"ln -s /tmp/kept link; touch -d @5 old /tmp/kept; chmod 500 ro; {describe})"
    )
    ok(session.write("filler", bytes(4 * MIB)))

    assert reason(session.step("move", path="/tmp/t", to="t")) == "no_space"
    assert session.bash(f"ls -A; (cd /tmp/t; {describe})") == "filler\n" + before
    ok(session.step("remove", path="filler"))
    assert paths(session.step("move", path="/tmp/t", to="new/t")) == ["new/t"]

    after = ok(session.run(f"ls /tmp; (cd new/t; {describe})", language="bash"))
    assert (after["stdout"], after["files"], after.get("deleted")) == ("kept\n" + before, [], None)


def test_a_removal_takes_any_depth_and_follows_no_link(session):
    session.value(
        """import os
os.makedirs("/tmp/kept/inner")
os.mkdir("/tmp/t")
os.chdir("/tmp/t")
for number in range(1000):
    os.symlink("/tmp/kept", f"link{number}")
for _ in range(1000):
    os.mkdir("deeper")
    os.chmod(".", 0o500)
    os.chdir("deeper")
os.chdir("/sandbox")"""
    )

    ok(session.step("remove", path="/tmp/t", recursive=True))

    assert paths(session.step("list", path="/tmp", depth=9)) == ["/tmp/kept", "/tmp/kept/inner"]


def test_steps_go_on_beside_a_turn_and_are_not_its_output(session):
    session.bash("mkdir old; touch old/a gone single; ln -s old link")
    held = session.begin(
        """import os, time
print("started")
while not os.path.exists("/tmp/go"):
    time.sleep(0.005)
with open("changed", "r+") as file:
    file.write("2")"""
    )

    for path in ("given", "changed", "link/b"):
        ok(session.write(path, b"1"))
    ok(session.step("move", path="old", to="new"))
    ok(session.step("move", path="single", to="renamed"))
    ok(session.step("remove", path="gone"))
    ok(session.write("/tmp/go", b""))

    turn = session.client.receive(held)
    assert (paths(turn), turn.get("deleted")) == (["changed"], None)
    following = session.run("import shutil; shutil.rmtree('new')")
    assert (paths(following), following["deleted"]) == ([], ["new/a", "new/b"])


def test_steps_that_are_sent_without_waiting_keep_their_order(session):
    def write(number):
        files = [{"path": "/tmp/n", "content": str(number)}]
        padding = [{"path": f"/tmp/{each}", "content": ""} for each in range(200)]
        return session.send(op="session.write", files=padding + files)

    sent = [write(1), session.send(op="session.read", paths=["/tmp/n"]), write(2)]
    sent.append(session.send(op="session.move", path="/tmp/n", to="n"))
    sent.append(session.send(code="open('n').read()"))

    results = [ok(session.client.receive(each)) for each in sent]
    assert (content(results[1]["files"][0]), results[-1]["value"]) == (b"1", "'2'")


def test_tools_records_come_back_only_on_request(session):
    code = "mkdir -p r/.git r/.pytest_cache/v; touch r/{.git/index,.pytest_cache/v/a,.gitignore}"

    assert paths(session.run(code, language="bash")) == ["r/.gitignore"]
    assert len(paths(session.run(code, language="bash", outputs=["**"]))) == 3


def test_a_write_that_memory_cannot_hold_is_refused_and_harms_nothing(sandq):
    limits = {"memory_mb": 16, "disk_mb": 100}
    with closing(Session(sandq.client()).open("bash", limits=limits)) as session:
        session.bash("kept=yes")
        writes = (session.write(f"/tmp/{number}", bytes(2 * MIB)) for number in range(40))

        refused = next(write for write in writes if write["status"] != "ok")

        assert reason(refused) == "no_space"
        assert "limits.memory_mb" in refused["error"]["message"]
        ok(session.step("remove", path="/tmp/0"))
        assert session.bash("echo $kept") == "yes\n"


def test_under_enforce_no_source_gets_past_the_inspection(sandq):
    bad = b"import subprocess; subprocess.run('ls')"
    with closing(Session(sandq.client()).open(policy="enforce")) as session:
        ok(session.write("helper.py", b"name = 'inspected'"))
        ok(session.step("write", files=[{"path": "link", "type": "link", "target": "/tmp"}]))
        elsewhere = [
            session.write("/tmp/helper.py", bad),
            session.write("link/helper.py", bad),
            session.step("move", path="helper.py", to="~/helper.py"),
        ]
        assert [reason(step) for step in elsewhere] == ["denied"] * 3

        held = session.begin(
            """import os, time
print("started")
while not os.path.exists("go"):
    time.sleep(0.005)
import helper
helper.name"""
        )
        write = session.send(
            op="session.write", files=[{"path": "helper.py", "content": bad.decode()}]
        )
        for _ in range(5):
            assert session.read("helper.py") == b"name = 'inspected'"
        ok(session.step("mkdir", path="go"))

        assert ok(session.client.receive(held))["value"] == "'inspected'"
        ok(session.client.receive(write))
        assert refusal(session.run("1")) == ("rejected", "policy_violation")


@pytest.mark.slow
def test_a_sessions_charge_follows_its_file_steps(deployment):
    worker = start_worker(deployment)
    session = Session(deployment.client()).open("bash")

    def await_charge(low_mb, high_mb):
        def is_within():
            charged = metrics(worker)['sandq_memory_charged_bytes{use="sessions"}']
            return low_mb * MIB <= charged <= high_mb * MIB

        wait_until(is_within, PATIENCE, f"a charge of {low_mb} to {high_mb} MB")

    for number in range(5):
        ok(session.write(f"/tmp/d/{number}", bytes(8 * MIB)))
    await_charge(40 + 44, 40 + 64)
    turn = session.begin("echo started; until [ -e go ]; do sleep 0.01; done")
    for number in range(5, 10):
        ok(session.write(f"/tmp/d/{number}", bytes(8 * MIB)))
    await_charge(512, 600)
    ok(session.write("go", b""))
    ok(session.client.receive(turn))
    await_charge(80 + 44, 80 + 64)
    ok(session.step("remove", path="/tmp/d", recursive=True))
    await_charge(44, 64)
    session.close()
