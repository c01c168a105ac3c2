"""What a fork or a wake must not get round: masking, the policy, grants and tenants."""

import base64
import json
import sys
import uuid
from contextlib import closing

import pytest

from harness.fleet import PATIENCE, metrics
from harness.sessions import Session, ok, refusal, start_worker
from harness.snapshots import chunks, fork, snapshot, try_fork
from harness.spares import FOR_FORKS, await_spares, start_warm_worker
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

SECRET_FROM_FILE = """secrets = {{ TOKEN = {{ file = "{}"; }}; }};
    tenants = {{ default = {{ secrets = ["TOKEN"]; }}; }};"""
# For each language: keep the secret, show what was kept, and drop it.
KEEPERS = {
    "python": ("import os; kept = os.environ['TOKEN']", "print(kept)", "del kept"),
    "javascript": ("var kept = process.env.TOKEN", "console.log(kept)", "kept = null"),
    "bash": ("kept=$TOKEN", 'echo "$kept"', "unset kept"),
    "file": (
        # It lies across two pieces of the file.
        '{ head -c 1048560 /dev/zero; echo "$TOKEN"; } >/tmp/kept',
        "tail -c +1048561 /tmp/kept",
        "rm /tmp/kept",
    ),
}


def test_a_secret_that_has_changed_stays_masked(deployment, tmp_path):
    def rotate() -> str:
        mark = uuid.uuid4().hex
        source.write_text(f'it\'s "$a\\b" {mark}')
        return mark

    source = tmp_path / "token"
    rotate()
    start_worker(deployment, SECRET_FROM_FILE.format(source))
    client = deployment.client()
    for kind, (keep, show, drop) in KEEPERS.items():
        first = rotate()
        session = Session(client).open("bash" if kind == "file" else kind, secrets=["TOKEN"])
        ok(session.run(keep))
        name = snapshot(session)
        ok(session.step("pause"))
        rotate()

        child = fork(client, name)
        later = snapshot(child)
        rotate()
        grandchild = fork(client, later)
        for each in session, child, grandchild:
            assert ok(each.run(show))["stdout"] == "***\n", kind

        ok(grandchild.run(drop))
        query = "SELECT description FROM checkpoints WHERE name = %s"
        (row,) = deployment.sql(query, [snapshot(grandchild)])
        assert first.encode() not in bytes(row.description), kind
        for each in session, child, grandchild:
            each.close()


# For each language: a module, its name, a turn that loads it, and what the policy refuses.
MODULES = {
    "python": (
        "helper.py",
        "import helper, json; n = 1",
        "import os; os.system('touch /tmp/ran')",
    ),
    "javascript": (
        "helper.js",
        "const helper = require('./helper.js'), os = require('os'), n = 1",
        "require('child_process').execSync('touch /tmp/ran'); exports.f = () => 1",
    ),
}
HARMLESS = {"python": b"f = 1", "javascript": b"exports.f = () => 1"}


def has_run(session: Session) -> bool:
    return session.step("stat", path="/tmp/ran")["status"] == "ok"


@pytest.mark.parametrize("language", MODULES)
def test_a_restore_runs_no_module_that_the_policy_refuses(sandq, language):
    path, load, refused = MODULES[language]
    with closing(Session(sandq.client()).open(language, policy="enforce")) as session:
        ok(session.write(path, HARMLESS[language]))
        ok(session.run(load))
        ok(session.step("pause"))
        assert ok(session.run("helper"))["restored"]["not_kept"] == []

        ok(session.write(path, refused.encode()))
        ok(session.step("pause"))
        woken = ok(session.step("remove", path=path))

        assert not has_run(session)
        assert (woken["restored"]["not_kept"], woken["state_lost"]) == (["helper"], True)
        assert session.value("n") == "1"


def test_the_kernel_takes_no_written_file_for_a_module_of_its_own(sandq):
    names = {*sys.stdlib_module_names, "cloudpickle", "IPython", "numpy", "sitecustomize"}
    content = "open('/tmp/ran', 'a').write(__name__ + ' ')\neval('1')"
    with closing(Session(sandq.client()).open(policy="enforce")) as session:
        ok(session.run("def f(): pass\nclass C: pass\nc = C()"))
        files = [{"path": f"{name}.py", "content": content} for name in sorted(names)]
        ok(session.step("write", files=files))
        for _ in range(2):
            assert refusal(session.run("%time x = {1}\n!ls {x}")) == (
                "rejected",
                "policy_violation",
            )
            ok(session.step("pause"))
        assert not has_run(session), session.read("/tmp/ran")


def test_a_linked_file_is_inspected(sandq):
    with closing(Session(sandq.client()).open("javascript", policy="enforce")) as session:
        files = [
            {"path": "notes.txt", "content": MODULES["javascript"][2]},
            {"path": "helper.js", "type": "link", "target": "notes.txt"},
        ]
        ok(session.step("write", files=files))
        assert refusal(session.run("require('./helper')")) == ("rejected", "policy_violation")


def test_a_restore_follows_the_settings_of_today(deployment, tmp_path):
    (tmp_path / "token").write_text(uuid.uuid4().hex)
    granting = SECRET_FROM_FILE.format(tmp_path / "token")
    worker = start_worker(deployment, granting)
    client = deployment.client()
    granted, plain = Session(client).open(secrets=["TOKEN"]), Session(client).open()
    plain.value("import os; run = os.system")
    names = [snapshot(granted), snapshot(plain)]
    for each in granted, plain:
        ok(each.step("pause"))
    worker.stop()

    strict = granting.replace('secrets = ["TOKEN"];', 'policy_floor = "enforce";')
    start_worker(deployment, strict)
    for refused in try_fork(Session(client), names[0]), granted.run("1"):
        assert refusal(refused) == ("rejected", "secret_not_permitted")
    for each in fork(client, names[1]), plain:
        assert refusal(each.run("run('true')")) == ("rejected", "policy_violation")


def test_nobody_else_reaches_a_checkpoint(deployment):
    def ask(op: str, tenant: str, **fields) -> dict:
        return deployment.call({"op": op, "tenant": tenant, **fields}, queue="blobs")

    start_worker(deployment)
    client = deployment.client()
    own = Session(client, tenant="own").open("bash")
    own.bash("echo private >notes")
    snapshot(own, "base")
    ok(own.step("pause"))

    for row in deployment.sql("SELECT name FROM checkpoints"):
        other = Session(client, tenant="other")
        assert refusal(try_fork(other, row.name)) == ("invalid", "snapshot_not_found")
        assert ask("snapshot.delete", "other", snapshot=row.name)["status"] == "invalid"
    namesake = Session(client, own.name, tenant="other")
    assert refusal(namesake.run(":")) == ("invalid", "session_not_found")
    assert refusal(namesake.step("snapshot", snapshot="base")) == ("invalid", "session_not_found")
    namesake.close()
    assert ask("snapshot.list", "other")["snapshots"] == []

    assert own.read("notes") == b"private\n"
    assert chunks(deployment)
    for chunk in chunks(deployment):
        for tenant in "own", "other":
            assert refusal(ask("blob.get", tenant, blob=chunk)) == ("invalid", "blob_not_found")
            ask("blob.remove", tenant, blob=chunk)
        written = own.step("write", files=[{"path": "copy", "blob": chunk}])
        assert refusal(written) == ("invalid", "blob_not_found")
    assert fork(client, "base", tenant="own").name


def test_erasing_removes_the_spares_that_have_a_sessions_variables(deployment):
    worker = start_warm_worker(deployment)
    with closing(Session(deployment.client(), context={"user_id": "ada"})) as session:
        session.open(env={"WHO": "ada"}).value("import numpy")
        snapshot(session)
    await_spares(worker, 1, FOR_FORKS)

    assert deployment.cli("audit", "erase", "--user=ada").returncode == 0

    wait_until(lambda: metrics(worker)[FOR_FORKS] == 0, PATIENCE, "the spares' removal")


ODD_TREE = r"""
import os, socket
open("a", "w").write("first")
for name, size in ("b", 2**63 - 1), ("c", 2**62):
    with open(name, "wb", 0) as file:
        file.write(b"head")
        file.truncate(size)
os.mkfifo("pipe"), os.symlink("loop", "loop"), os.symlink("/proc/1/fd/0", "stream")
os.symlink("/proc/1/environ", "environ"), os.symlink("/run/sandq", "reports")
os.utime("a", (2**62, 2**62))
for _ in range(3000):
    os.mkdir("d"), os.chdir("d")
os.chdir("/sandbox")
del file
"""


def test_odd_files_neither_stop_init_nor_damage_others(sandq):
    with closing(Session(sandq.client()).open()) as session:
        ok(session.run(ODD_TREE, outputs=[]))
        for path in "pipe", "loop", "stream", "environ", "reports/turn.code":
            assert refusal(session.step("read", paths=[path])) == ("invalid", "file_refused")
            assert refusal(session.write(path, b"x")) == ("invalid", "file_refused")
        assert session.read("b", length=4) == b"head"
        ok(session.step("list", depth=1000))
        for path in "c", "d":
            assert refusal(session.step("move", path=path, to="/tmp/x"))[1] == "file_refused"

        not_kept = ok(session.step("pause"))["not_kept"]

        assert [name[:12] for name in not_kept] == ["/sandbox/b", "/sandbox/d/d", "/sandbox/pip"]
        assert (session.read("a"), session.read("c", length=4)) == (b"first", b"head")
        ok(session.step("remove", path="d", recursive=True))
        assert session.bash("ls /tmp; ls", outputs=[]).split() == [
            *("a", "c", "environ", "loop", "reports", "stream")
        ]


SHOWN = """import os, pandas as pd
from IPython.display import HTML, JSON, Image
token = os.environ["TOKEN"]
display(pd.DataFrame({token: [token]}), HTML(token), JSON({token: [token]}))
display(Image(b"\\x89PNG\\r\\n\\x1a\\n" + token.encode()))
token"""


def test_displays_and_their_files_are_masked(deployment, tmp_path):
    mark = uuid.uuid4().hex
    (tmp_path / "token").write_text(f"a/<&>{mark}")
    start_worker(deployment, SECRET_FROM_FILE.format(tmp_path / "token"))

    result = ok(Session(deployment.client()).open(secrets=["TOKEN"]).run(SHOWN))

    encoded = [each["image/png"] for each in result["displays"] if "image/png" in each]
    encoded += [file["content_base64"] for file in result["files"]]
    assert (len(result["displays"]), len(encoded)) == (5, 2)
    assert mark not in json.dumps(result)
    assert not any(mark.encode() in base64.b64decode(each) for each in encoded)
